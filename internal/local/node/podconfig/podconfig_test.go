package podconfig

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/internal/local"
)

// fakeClient has one ConfigMap, named settings, and one Secret, named token.
type (
	fakeClient     struct{ corev1client.CoreV1Interface }
	fakeConfigMaps struct {
		corev1client.ConfigMapInterface
	}
	fakeSecrets struct{ corev1client.SecretInterface }
)

func (fakeClient) ConfigMaps(string) corev1client.ConfigMapInterface { return fakeConfigMaps{} }

func (fakeClient) Secrets(string) corev1client.SecretInterface { return fakeSecrets{} }

func (fakeConfigMaps) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.ConfigMap, error) {
	if name != "settings" {
		return &corev1.ConfigMap{}, apierrors.NewNotFound(corev1.Resource("configmaps"), name)
	}
	return &corev1.ConfigMap{Data: map[string]string{"dir": "/data/in"}}, nil
}

func (fakeSecrets) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Secret, error) {
	if name != "token" {
		return &corev1.Secret{}, apierrors.NewNotFound(corev1.Resource("secrets"), name)
	}
	return &corev1.Secret{Data: map[string][]byte{"key": []byte("/data/secret")}}, nil
}

func checkNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newPod returns a pod with the YAML fields of spec.
func newPod(t *testing.T, spec string) *Pod {
	t.Helper()
	pod := &corev1.Pod{Namespace: "default", Name: "p", UID: "uid", Labels: map[string]string{"role": "worker"}}
	checkNoError(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &pod.Spec))
	host := &Host{
		State: local.State(t.TempDir()), Client: fakeClient{}, MetricsAddress: "unix:/metrics.sock",
		Capacity: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8")},
	}
	t.Cleanup(host.Close)
	return &Pod{Pod: pod, Host: host, SubmitterDir: t.TempDir(), ExpandPorts: func(_ context.Context, value string) (string, error) {
		return strings.ReplaceAll(value, "$(REGATTA_PORT_A)", "20000"), nil
	}}
}

func TestGetEnvResolvesEverySource(t *testing.T) {
	pod := newPod(t, `containers: [{resources: {requests: {cpu: 1500m}},
  envFrom: [{prefix: MAP_, configMapRef: {name: settings}}, {secretRef: {name: token}}, {secretRef: {name: absent, optional: true}}],
  env: [
    {name: DIR, valueFrom: {configMapKeyRef: {name: settings, key: dir}}},
    {name: SECRET, valueFrom: {secretKeyRef: {name: token, key: key}}},
    {name: OPTIONAL, valueFrom: {secretKeyRef: {name: token, key: absent, optional: true}}},
    {name: ROLE, valueFrom: {fieldRef: {fieldPath: "metadata.labels['role']"}}},
    {name: REQUEST, valueFrom: {resourceFieldRef: {resource: requests.cpu}}},
    {name: LIMIT, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}},
    {name: LITERAL, value: '/data:$(REGATTA_PORT_A) $(ROLE) $$(ROLE) $(LATER)'},
    {name: LATER, value: x}]}]`)
	paths := &PathMapper{mappings: []pathMapping{{mountPath: "/data", hostPath: "/$$host"}}, IsReferenced: map[string]bool{}}
	actual, err := pod.GetEnv(t.Context(), &pod.Spec.Containers[0], paths)
	checkNoError(t, err)
	expected := map[string]string{
		"MAP_dir": "/$$host/in", "DIR": "/$$host/in", "key": "/data/secret", "SECRET": "/data/secret", "ROLE": "worker",
		"REQUEST": "2", "LIMIT": "8000", "LITERAL": "/$$host:20000 worker $(ROLE) $(LATER)", "LATER": "x",
	}
	if !maps.Equal(actual, expected) {
		t.Errorf("got %v; expected %v", actual, expected)
	}
}

func TestGetEnvNamesWhatIsMissing(t *testing.T) {
	for fields, expected := range map[string]string{
		"envFrom: [{configMapRef: {name: absent}}]":                          "the ConfigMap absent does not exist in the namespace default",
		"env: [{name: A, valueFrom: {secretKeyRef: {name: token, key: b}}}]": `env A: the key "b" does not exist in the Secret token`,
		"env: [{name: A, valueFrom: {fieldRef: {fieldPath: spec.other}}}]":   "env A: the fieldPath spec.other is not supported",
	} {
		synctest.Test(t, func(t *testing.T) {
			pod := newPod(t, "containers: [{"+fields+"}]")
			if _, err := pod.GetEnv(t.Context(), &pod.Spec.Containers[0], nil); !strings.HasPrefix(fmt.Sprint(err), expected) {
				t.Errorf("got the error %v; expected %s", err, expected)
			}
		})
	}
}

func TestExpandCommandRedirectsTheDBManager(t *testing.T) {
	argv := []string{"-s=$(HOST):6789", "katib-db-manager.kubeflow.svc.cluster.local:6789", "katib-db-manager.other:6789"}
	actual := newPod(t, "").ExpandCommand(argv, map[string]string{"HOST": "katib-db-manager.kubeflow"})
	if expected := []string{"-s=unix:/metrics.sock", "unix:/metrics.sock", argv[2]}; !slices.Equal(actual, expected) {
		t.Errorf("got %q; expected %q", actual, expected)
	}
}

func TestCreateVolumesKeepsOnlyClaimsAndHostPaths(t *testing.T) {
	pod := newPod(t, `containers: [{}], volumes: [
  {name: scratch, emptyDir: {}}, {name: claim, persistentVolumeClaim: {claimName: data}}, {name: host, hostPath: {path: relative}},
  {name: map, configMap: {name: settings}}, {name: secret, secret: {secretName: token, items: [{key: key, path: a/b, mode: 256}]}},
  {name: info, downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}]`)
	checkNoError(t, pod.CreateVolumes(t.Context()))
	for _, name := range []string{"scratch", "claim", "host"} {
		checkNoError(t, os.WriteFile(filepath.Join(pod.VolumePaths[name], "file"), []byte("kept"), 0o600))
	}
	checkNoError(t, pod.CreateVolumes(t.Context()))
	for path, expected := range map[string]struct {
		content string
		mode    fs.FileMode
	}{
		pod.VolumePaths["scratch"] + "/file":        {},
		pod.State.Path("volumes/default/data/file"): {"kept", 0o600},
		pod.SubmitterDir + "/relative/file":         {"kept", 0o600},
		pod.VolumePaths["map"] + "/dir":             {"/data/in", 0o644},
		pod.VolumePaths["secret"] + "/a/b":          {"/data/secret", 0o400},
		pod.VolumePaths["info"] + "/labels":         {`role="worker"`, 0o644},
	} {
		var mode fs.FileMode
		if info, err := os.Stat(path); err == nil {
			mode = info.Mode()
		}
		if content, _ := os.ReadFile(path); string(content) != expected.content || mode != expected.mode {
			t.Errorf("%s: got %q with the mode %v; expected %+v", path, content, mode, expected)
		}
	}
}

func TestPathsAreRewrittenOnTheirBoundaries(t *testing.T) {
	paths := &PathMapper{
		mappings:     []pathMapping{{mountPath: "/data/sets", hostPath: "/v/2"}, {mountPath: "/data", hostPath: "/data/1"}},
		IsReferenced: map[string]bool{},
	}
	for text, expected := range map[string]string{
		"/data":                           "/data/1",
		"--in=/data/a,/data/sets/b":       "--in=/data/1/a,/v/2/b",
		`open("/data/x"); /bin:/data`:     `open("/data/1/x"); /bin:/data/1`,
		"file:///data/sets2":              "file:///data/1/sets2",
		"/database /data.csv /data-2":     "/database /data.csv /data-2",
		"/x/data ./data ~/data ${A}/data": "/x/data ./data ~/data ${A}/data",
		"s3://data/x http://host/data":    "s3://data/x http://host/data",
	} {
		if actual := paths.Rewrite(text); actual != expected {
			t.Errorf("%q became %q; expected %q", text, actual, expected)
		}
	}
}

func TestParentsOfTheMetricsMountAreRewritten(t *testing.T) {
	pod := newPod(t, `volumes: [{name: metrics-volume, emptyDir: {}}], containers: [{volumeMounts: [
  {name: metrics-volume, mountPath: /var/log/katib, subPath: var/log/katib}, {name: metrics-volume, mountPath: /unused}]}]`)
	checkNoError(t, pod.CreateVolumes(t.Context()))
	paths, err := pod.NewPathMapper(&pod.Spec.Containers[0], nil)
	checkNoError(t, err)
	const text = "/var/log /var/log/other"
	if actual, expected := paths.Rewrite(text), pod.VolumePaths["metrics-volume"]+text; actual != expected {
		t.Errorf("got %s; expected %s", actual, expected)
	}
	if expected := map[string]bool{"/var/log/katib": true, "/unused": false}; !maps.Equal(paths.IsReferenced, expected) {
		t.Errorf("got the references %v; expected %v", paths.IsReferenced, expected)
	}
}

func TestContainersDivideThePodsGPUs(t *testing.T) {
	const one, two = "resources: {limits: {nvidia.com/gpu: 1}}", "resources: {limits: {nvidia.com/gpu: 2}}"
	pod := newPod(t, fmt.Sprintf(`initContainers: [{name: init, %s}, {name: sidecar, restartPolicy: Always, %s}],
  containers: [{name: cpu}, {name: main, %[1]s}]`, two, one))
	pod.GPUs = GPUAssignment{Devices: []string{"4", "5", "6"}, HidesOthers: true}
	getVisibleDevices := func(specEnv map[string]string) (values []string) {
		for _, c := range GetContainers(pod.Pod) {
			env := map[string]string{EnvVisibleDevices: "inherited"}
			pod.SetVisibleDevices(env, &c, specEnv)
			values = append(values, env[EnvVisibleDevices])
		}
		return values
	}
	checkDevices := func(specEnv map[string]string, expected ...string) {
		t.Helper()
		if actual := getVisibleDevices(specEnv); !slices.Equal(actual, expected) {
			t.Errorf("%+v: got %q; expected %q", pod.GPUs, actual, expected)
		}
	}
	checkDevices(nil, "4,5", "4", "", "5,6")
	checkDevices(map[string]string{EnvVisibleDevices: "1"}, "5", "", "", "6")
	pod.GPUs.IsShared = true
	checkDevices(nil, "4,5,6", "4,5,6", "4,5,6", "4,5,6")
	pod.GPUs.HidesOthers = false
	checkDevices(nil, "inherited", "inherited", "inherited", "inherited")
}

func TestCheckSupportedNamesTheFeature(t *testing.T) {
	for spec, expected := range map[string]string{
		"initContainers: [{name: c, restartPolicy: Always}], containers: [{name: d, startupProbe: {}}]": "<nil>",
		"resourceClaims: [{name: a}]":                                         "resourceClaims are not supported",
		"containers: [{name: c, lifecycle: {}}]":                              "container c has a lifecycle hook",
		"initContainers: [{name: c, startupProbe: {}}]":                       "container c has a startupProbe",
		"containers: [{name: c, restartPolicy: Always}]":                      "container c has a restart policy of its own",
		"containers: [{name: c, volumeDevices: [{name: a}]}]":                 "container c has a volumeDevices entry",
		"containers: [{name: c, resources: {limits: {example.com/fpga: 1}}}]": "container c has a limit for example.com/fpga",
	} {
		if err := CheckSupported(newPod(t, spec).Pod); !strings.HasPrefix(fmt.Sprint(err), expected) {
			t.Errorf("%s: got the error %v; expected %s", spec, err, expected)
		}
	}
}
