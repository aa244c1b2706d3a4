//go:build integration && container

package main

import (
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/local"
)

// serve creates a pod from the fields of its spec, with IMAGE for the test image, and lets it run through the engine.
func (u engineUser) serve(spec string) *corev1.Pod {
	u.Helper()
	pod := u.pod(`metadata: {generateName: p-, annotations: {` + wellknown.AnnotationAttached + `: "true"}},
  spec: {restartPolicy: Never, ` + strings.ReplaceAll(spec, "image: IMAGE", "image: "+testImage) + `}`)
	u.must(shared.client.Get(u.Context(), client.ObjectKeyFromObject(pod), pod))
	connection, err := local.Connect(u.Context(), shared.state, func(string) {})
	u.must(err)
	u.Cleanup(connection.Close)
	u.must(connection.ServeWith(u.Context(), u.engine, []metav1.Object{pod}, false))
	return pod
}

// logs waits for a pod to succeed, and returns what its containers printed.
func (u engineUser) logs(pod *corev1.Pod) (all string) {
	u.Helper()
	u.awaitEnd(pod)
	for _, c := range pod.Spec.Containers {
		if pod.Status.Phase != corev1.PodSucceeded {
			u.Errorf("the pod has failed: %v", &pod.Status)
		}
		all += u.log(pod, corev1.PodLogOptions{Container: c.Name})
	}
	return all
}

func endOf(pod *corev1.Pod, container int) *corev1.ContainerStateTerminated {
	return pod.Status.ContainerStatuses[container].State.Terminated
}

func commands(u engineUser) {
	u.equal("what ran", u.logs(u.serve(`containers: [
  {name: neither, image: IMAGE},
  {name: args, image: IMAGE, args: [--rm, '$(A)', '$$(A)'], env: [{name: A, value: a}]},
  {name: command, image: IMAGE, command: [pwd]},
  {name: both, image: IMAGE, command: [sh, -c], args: ['touch new; pwd'], workingDir: /not/in/the/image}]`)),
		"entrypoint cmd\nentrypoint --rm a $(A)\n/app\n/not/in/the/image\n")
}

func environment(u engineUser) {
	_, err := u.create(`{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {KEY: "hush-hush\n\"two\"\n", WORD: " hush-hush # 'x' "}}`)
	u.must(err)
	pod := u.awaitPod(u.serve(`containers: [{name: main, image: IMAGE, envFrom: [{secretRef: {name: s}}], command: [sleep, '1000'],
  env: [{name: HOME, value: /elsewhere}, {name: DOCKER_HOST, value: 'unix://DIR/none'}]}]`), corev1.PodRunning)
	u.equal("what ps shows of the Secret", commandLinesWith("hush-hush"), "[]")
	options := &corev1.PodExecOptions{Stdin: true, Stdout: true, Command: []string{
		"sh", "-c", `read -r line; echo "$line|$KEY|$WORD|$HOME|$FROM_IMAGE|$ONLY_ON_THE_HOST|$HOSTNAME|$(hostname -i)"`,
	}}
	request := shared.clientset.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec")
	executor, err := remotecommand.NewSPDYExecutor(shared.config, "POST", request.VersionedParams(options, scheme.ParameterCodec).URL())
	u.must(err)
	var out output
	u.must(executor.StreamWithContext(u.Context(), remotecommand.StreamOptions{Stdin: strings.NewReader("typed\n"), Stdout: &out}))
	u.contains(&out, "typed|hush-hush\n\"two\"\n| hush-hush # 'x' |/elsewhere|baked||"+pod.Name+"|127.0.0.1")
}

func volumes(u engineUser) {
	_, err := u.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {file: "configured\n"}}`)
	u.must(err)
	u.equal("the log", u.logs(u.serve(`securityContext: {runAsUser: 1000, runAsGroup: 2000, fsGroup: 3000},
  volumes: [{name: c, configMap: {name: c, defaultMode: 256}}, {name: e, emptyDir: {}}, {name: k, persistentVolumeClaim: {claimName: k}},
    {name: shm, emptyDir: {medium: Memory, sizeLimit: 1Gi}}],
  initContainers: [{name: fill, image: IMAGE, command: [sh, -c, 'echo filled > /e/made'], volumeMounts: [{name: e, mountPath: /e}]}],
  containers: [{name: main, image: IMAGE,
    volumeMounts: [{name: c, mountPath: /etc/conf, subPath: file}, {name: e, mountPath: /made, subPath: made}, {name: e, mountPath: /ro, readOnly: true},
      {name: k, mountPath: /kept, subPath: new/dir}, {name: shm, mountPath: /dev/shm}],
    command: [sh, -ec, 'cat /etc/conf /made; touch /ro/x 2>&1 || id -G; echo kept > /kept/f; df -m /dev/shm | awk "END {print \$2}"']}]`)),
		"configured\nfilled\ntouch: /ro/x: Read-only file system\n2000 3000\n1024\n")
	kept, err := os.ReadFile(shared.state.Path(local.VolumesDir, u.namespace, "k/new/dir/f"))
	u.must(err)
	u.equal("what the claim kept", string(kept), "kept\n")
}

// oddPaths is for Podman's own client, since its socket for Docker's splits a mount at any comma.
func oddPaths(u engineUser) {
	const name = `a b,c:d="e"`
	u.must(os.Mkdir(filepath.Join(u.dir, name), 0o700))
	u.write(name+"/f", "found\n")
	u.equal("the log", u.logs(u.serve(`volumes: [{name: v, hostPath: {path: 'DIR/`+name+`'}}],
  containers: [{name: main, image: IMAGE, command: [cat, '/x, "y"/f'], volumeMounts: [{name: v, mountPath: '/x, "y"'}]}]`)), "found\n")
}

func exits(u engineUser) {
	pod := u.awaitEnd(u.serve(`containers: [{name: own, image: IMAGE, command: [sh, -c, 'seq 200000; exit 125']}, {name: absent, image: IMAGE, command: [pyhton]}]`))
	u.equal("the exits", []any{endOf(pod, 0).ExitCode, endOf(pod, 0).Reason, endOf(pod, 1).ExitCode, endOf(pod, 1).Reason}, "[125 Error 128 StartError]")
	if u.engine.Podman { // whose socket does not tell Docker's client why
		u.containsText(endOf(pod, 1).Message, `"pyhton": executable file not found`)
	}
	u.equal("the lines of output", strings.Count(u.log(pod, corev1.PodLogOptions{Container: "own"}), "\n"), 200000)
}

func limits(u engineUser) {
	pod := u.awaitEnd(u.serve(`containers: [
  {name: memory, image: IMAGE, command: [tail, /dev/zero], resources: {limits: {memory: 32Mi}}},
  {name: cpu, image: IMAGE, command: [sh, -c, 'cd /sys/fs/cgroup; cat cpu.max || cat cpu/cpu.cfs_quota_us'], resources: {limits: {cpu: 250m}}}]`))
	u.equal("the exit", []any{endOf(pod, 0).ExitCode, endOf(pod, 0).Reason}, "[137 OOMKilled]")
	u.containsText(u.log(pod, corev1.PodLogOptions{Container: "cpu"}), "25000")
}

func signals(u engineUser) {
	container := func(name, onTerm, more string) string {
		return `{name: ` + name + `, image: IMAGE, volumeMounts: [{name: v, mountPath: /v}], ` + more + `
  command: [sh, -c, 'trap "echo ` + name + ` >> /v/stopped; ` + onTerm + `" TERM; echo >&2 up; echo up >> /v/ready; while :; do sleep 0.05; done']}`
	}
	const volume = `volumes: [{name: v, hostPath: {path: 'DIR'}}], `
	polite := u.serve(volume + `initContainers: [` + container("side", "exit", "restartPolicy: Always,") + `], containers: [` + container("main", "exit 7", "") + `]`)
	stubborn := u.serve(volume + `terminationGracePeriodSeconds: 1, containers: [` + container("stubborn", ":", "") + `]`)
	u.await("all have started", func() bool { return len(u.lines("ready")) == 3 })
	u.must(podstatus.TerminateByDeadline(u.Context(), shared.client, client.ObjectKeyFromObject(polite), polite.UID))
	u.equal("the polite pod", []any{endOf(u.awaitEnd(polite), 0).ExitCode, u.lines("stopped")}, "[7 [main side]]")
	u.must(podstatus.TerminateByDeadline(u.Context(), shared.client, client.ObjectKeyFromObject(stubborn), stubborn.UID))
	u.equal("the stubborn pod", []any{endOf(u.awaitEnd(stubborn), 0).ExitCode, endOf(stubborn, 0).Reason}, "[137 Error]")

	idle := u.awaitEnd(u.serve(`activeDeadlineSeconds: 2, terminationGracePeriodSeconds: 1000, containers: [{name: c, image: IMAGE, command: [sleep, 365d]}]`))
	u.equal("why the idle pod ended", idle.Status.Reason, "DeadlineExceeded")
}

func pulls(u engineUser) {
	repository := u.registry + "/" + strings.ToLower(u.engine.String())
	u.call("podman", "push", testImage, repository+"/published:1")
	u.call("podman", "tag", testImage, repository+"/built:1", repository+"/built:latest")
	serve := func(image, policy string) *corev1.Pod {
		return u.serve(`containers: [{name: c, image: '` + repository + image + `', imagePullPolicy: '` + policy + `'}]`)
	}
	for pod, want := range map[*corev1.Pod]string{
		serve("/published:1", ""):   "",
		serve("/built:1", "Never"):  "",
		serve("/built", ""):         "",
		serve("/built:1", "Always"): "ErrImagePull",
		serve("/absent:1", ""):      "ErrImagePull",
		serve("/absent:1", "Never"): "ErrImageNeverPull",
	} {
		if want == "" {
			u.equal("the log", u.logs(pod), "entrypoint cmd\n")
			continue
		}
		status := u.awaitEnd(pod).Status
		u.equal("the status", []any{status.Phase, status.Reason, status.ContainerStatuses[0].State.Waiting.Reason}, []any{"Failed", want, want})
		u.containsText(status.Message, pod.Spec.Containers[0].Image)
	}
}
