package container

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
)

// newConfig returns the config of a pod's only container, given the YAML fields of that container and of the pod's spec.
func newConfig(t *testing.T, container, spec string) *config {
	t.Helper()
	pod := &corev1.Pod{}
	manifest := fmt.Appendf(nil, "{metadata: {name: p}, spec: {containers: [{%s}], %s}}", container, spec)
	if err := yaml.UnmarshalStrict(manifest, pod); err != nil {
		t.Fatal(err)
	}
	main := &pod.Spec.Containers[0]
	c := &config{pod: pod, spec: main, image: &image{ID: "ID"}, command: main.Command, args: main.Args}
	c.image.Config.User = "app:staff"
	if err := c.mountVolumes(map[string]string{"v": `/it's "a", b:c`}, 8<<30); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestGetCreateArguments(t *testing.T) {
	docker, podman := local.Engine{CPUs: 4, LimitsCPU: true, LimitsMemory: true}, local.Engine{Podman: true, CPUs: 4}
	const shm, emptyDir = "volumeMounts: [{name: v, mountPath: /dev/shm}]", "volumes: [{name: v, emptyDir: {}}]"
	const restricted = "allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL], add: [IPC_LOCK]}"
	for name, test := range map[string]struct {
		engine          local.Engine
		container, spec string
		gpus            []string
		expected        string // after the arguments that every container gets
	}{
		"arguments alone": {docker, "args: [-x]", "", nil, "ID -x"},
		"a command":       {docker, "command: [a, b], args: [c]", "", nil, "--entrypoint=a ID b c"},
		"limits": {docker, "resources: {limits: {cpu: 1500m, memory: 1Gi}}", "", nil,
			"--cpus=1.5 --memory=1073741824 --memory-swap=1073741824 ID"},
		"limits that are too low": {docker, "resources: {limits: {cpu: 1m, memory: 1}}", "", nil,
			"--cpus=0.01 --memory=6291456 --memory-swap=6291456 ID"},
		"more CPUs than there are": {docker, "resources: {limits: {cpu: 64}}", "", nil, "ID"},
		"limits with no cgroups":   {podman, "resources: {limits: {cpu: 1, memory: 1Gi}}", "", nil, "ID"},
		"Docker's GPUs":            {docker, "", "", []string{"5", "7"}, `--gpus="device=5,7" ID`},
		"Podman's GPUs":            {podman, "", "", []string{"5", "7"}, "--device=nvidia.com/gpu=5 --device=nvidia.com/gpu=7 ID"},
		"shared memory":            {podman, shm, emptyDir, nil, "--shm-size=8589934592 ID"},
		"shared memory in a limit": {podman, shm + ", resources: {limits: {memory: 1Gi}}", emptyDir, nil, "--shm-size=1073741824 ID"},
		"shared memory for two": {podman, shm, emptyDir + ", initContainers: [{" + shm + "}]", nil,
			`--mount=type=bind,"source=/it's ""a"", b:c","target=/dev/shm" ID`},
		"a Secret": {docker, "volumeMounts: [{name: v, mountPath: s/}]", "volumes: [{name: v, secret: {}}]", nil,
			`--mount=type=bind,"source=/it's ""a"", b:c","target=/s",readonly ID`},
		"its user overrides the pod's": {docker, "securityContext: {runAsUser: 0}", "securityContext: {runAsUser: 1, runAsGroup: 2}", nil,
			"--user=0:2 ID"},
		"a group alone": {docker, "securityContext: {runAsGroup: 2}", "", nil, "--user=app:2 ID"},
		"a restricted container": {docker, "securityContext: {" + restricted + "}", "", nil,
			"--cap-drop=ALL --cap-add=IPC_LOCK --read-only --security-opt=no-new-privileges ID"},
	} {
		c := newConfig(t, test.container, test.spec)
		c.gpus = test.gpus
		var sources []string
		for _, mount := range c.mounts {
			sources = append(sources, mount.hostPath)
		}
		commonCount := len(newConfig(t, "", "").getCreateArguments(test.engine, nil)) - 1
		if actual := strings.Join(c.getCreateArguments(test.engine, sources)[commonCount:], " "); actual != test.expected {
			t.Errorf("%s: got %s; expected %s", name, actual, test.expected)
		}
	}
}

func TestRunAsNonRootChecksTheImageUnlessAUserIsSet(t *testing.T) {
	for _, test := range []struct {
		imageUser, container string
		isRejected           bool
	}{
		{"", "", true}, {"root:staff", "", true}, {"app", "", false},
		{"", "securityContext: {runAsUser: 1}", false}, {"app", "securityContext: {runAsUser: 0}", true},
	} {
		c := newConfig(t, test.container, "securityContext: {runAsNonRoot: true}")
		c.image.Config.User = test.imageUser
		if err := c.checkUser(); (err != nil) != test.isRejected {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestVariablesThatAnEnvFileWouldCorruptAreInherited(t *testing.T) {
	file, inherited, err := splitEnvironment(map[string]string{
		"HOME": ` "a" #b `, "EMPTY": "", "KEY": "a\nb", "CR": "a\r", "#name": "a", "two words": "a",
		"LONG": strings.Repeat("a", 70_000), "BYTES": "\xff",
	})
	names, expectedNames := slices.Sorted(maps.Keys(inherited)), []string{"#name", "BYTES", "CR", "KEY", "LONG", "two words"}
	if err != nil || file != "EMPTY=\nHOME= \"a\" #b \n" || !slices.Equal(names, expectedNames) {
		t.Errorf("the file is %q, and %v are inherited, with the error %v", file, names, err)
	}
	for name, value := range map[string]string{"PATH": "a\nb", "A*": "a\nb", "NUL": "a\x00"} {
		if _, _, err := splitEnvironment(map[string]string{name: value}); err == nil {
			t.Errorf("%s=%q was accepted", name, value)
		}
	}
}

func TestSubPathStaysInItsVolume(t *testing.T) {
	volume, outside := t.TempDir(), t.TempDir()
	if err := os.Symlink(outside, filepath.Join(volume, "link")); err != nil {
		t.Fatal(err)
	}
	for subPath, isAllowed := range map[string]bool{"new/dir": true, "link": false, "link/new": false} {
		if _, err := (bindMount{hostPath: volume, subPath: subPath}).resolveSource(); (err == nil) != isAllowed {
			t.Errorf("%s: got the error %v", subPath, err)
		}
	}
}

func TestPrepareRejectsMetricsThatAreReadInPlace(t *testing.T) {
	pod := &corev1.Pod{
		UID: "p", Annotations: map[string]string{wellknown.AnnotationMetricsInPlace: "true"},
		Spec: corev1.PodSpec{InitContainers: []corev1.Container{{Name: wellknown.MetricsContainer}}},
	}
	runtime := new(Engine).NewRuntime(&podconfig.Pod{Pod: pod, Host: &podconfig.Host{State: local.State(t.TempDir())}}, "", nil)
	if err := runtime.Prepare(t.Context()); err == nil || !strings.Contains(err.Error(), "fileSystemPath.inPlace") {
		t.Errorf("got the error %v; expected one that names fileSystemPath.inPlace", err)
	}
}

func TestStopDuringTheExitDelayReportsARunningContainer(t *testing.T) {
	c := &engineContainer{}
	c.terminateOnce.Do(func() {}) // No engine is called.
	// Wait runs as early as it can, which is as soon as the request has ended its delay.
	c.stopRequested.Set = func() { c.hasExited.Store(true) }
	if wasRunning := c.Stop(false); !wasRunning {
		t.Error("Stop returned false; expected true for a container whose exit was not final")
	}
	if wasRunning := c.Stop(false); wasRunning {
		t.Error("Stop returned true; expected false for a container that has exited")
	}
}
