//go:build integration

package main

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// pod creates a pod from its fields, with DIR standing for the user's directory.
func (u *user) pod(fields string) *corev1.Pod {
	u.Helper()
	if !strings.HasPrefix(fields, "metadata:") {
		fields = "metadata: {generateName: p-}, " + fields
	}
	object, err := u.create(`{apiVersion: v1, kind: Pod, ` + strings.ReplaceAll(fields, "DIR", u.dir) + `}`)
	u.must(err)
	pod := &corev1.Pod{}
	pod.Namespace, pod.Name = object.GetNamespace(), object.GetName()
	return pod
}

func (u *user) awaitPod(pod *corev1.Pod, phases ...corev1.PodPhase) *corev1.Pod {
	u.Helper()
	u.await("the pod is "+string(phases[0]), func() bool {
		u.must(shared.client.Get(u.Context(), client.ObjectKeyFromObject(pod), pod))
		return slices.Contains(phases, pod.Status.Phase)
	})
	return pod
}

func (u *user) awaitEnd(pod *corev1.Pod) *corev1.Pod {
	u.Helper()
	return u.awaitPod(pod, corev1.PodSucceeded, corev1.PodFailed)
}

func (u *user) log(pod *corev1.Pod, opts corev1.PodLogOptions) string {
	u.Helper()
	text, err := shared.clientset.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &opts).DoRaw(u.Context())
	u.must(err)
	return string(text)
}

func TestInitContainersAndSidecarsRunInOrder(t *testing.T) {
	u := newUser(t)
	pod := u.awaitEnd(u.pod(`spec: {restartPolicy: Never,
  initContainers: [
    {name: first, image: x, workingDir: DIR, command: [sh, -c, 'echo first >> order']},
    {name: side, image: x, workingDir: DIR, restartPolicy: Always,
      command: [sh, -c, 'trap "echo stopped >> order; exit 1" TERM; echo side >> order; sleep 1000 & wait']},
    {name: second, image: x, workingDir: DIR, command: [sh, -c, 'until grep -q side order; do sleep 0.02; done; echo second >> order']}],
  containers: [{name: main, image: x, workingDir: DIR, command: [sh, -c, 'echo main >> order']}]}`))
	u.equal("the pod", []any{pod.Status.Phase, u.lines("order")}, "[Succeeded [first side second main stopped]]")

	pod = u.awaitEnd(u.pod(`spec: {restartPolicy: Never, initContainers: [{name: first, image: x, command: ['false']}],
  containers: [{name: main, image: x, command: [touch, DIR/ran]}]}`))
	_, err := os.Stat(filepath.Join(u.dir, "ran"))
	u.equal("the pod whose init failed", []any{pod.Status.Phase, os.IsNotExist(err)}, "[Failed true]")
}

func TestEnvironmentAndVolumes(t *testing.T) {
	u := newUser(t)
	for _, manifest := range []string{
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {A: from-map, file: "in-file\n"}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {B: from-secret}}`,
	} {
		_, err := u.create(manifest)
		u.must(err)
	}
	pod := u.awaitEnd(u.pod(`metadata: {name: p, labels: {l: label}}, spec: {restartPolicy: Never,
  volumes: [{name: c, configMap: {name: c}}, {name: e, emptyDir: {}}, {name: claim, persistentVolumeClaim: {claimName: data}}, {name: h, hostPath: {path: DIR}}],
  initContainers: [{name: fill, image: x, command: [sh, -c, 'echo shared > /scratch/f'], volumeMounts: [{name: e, mountPath: /scratch}]}],
  containers: [{name: main, image: x, workingDir: /host,
    resources: {limits: {cpu: 1500m}},
    volumeMounts: [{name: c, mountPath: /data/conf, subPath: file}, {name: e, mountPath: /data}, {name: claim, mountPath: /kept}, {name: h, mountPath: /host}],
    envFrom: [{prefix: M_, configMapRef: {name: c}}, {secretRef: {name: absent, optional: true}}],
    env: [
      {name: B, valueFrom: {secretKeyRef: {name: s, key: B}}},
      {name: L, valueFrom: {fieldRef: {fieldPath: "metadata.labels['l']"}}},
      {name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}},
      {name: BOTH, value: '$(M_A)+$(B)+$(UNSET)+$$(B)'},
      {name: OUT, value: /kept/out}],
    command: [sh, -c, 'echo "$BOTH" $(L) $CPUS $HOSTNAME /database x/data; cat /data/conf "/data/f"; echo kept > "$OUT"; echo here > cwd']}]}`))
	u.equal("the log", u.log(pod, corev1.PodLogOptions{}), "from-map+from-secret+$(UNSET)+$(B) label 2 p /database x/data\nin-file\nshared\n")
	u.equal("the file in its working directory", u.lines("cwd"), "[here]")

	u.must(shared.client.Delete(u.Context(), pod))
	later := u.awaitEnd(u.pod(`spec: {restartPolicy: Never, volumes: [{name: v, persistentVolumeClaim: {claimName: data}}],
  containers: [{name: main, image: x, command: [cat, /v/out], volumeMounts: [{name: v, mountPath: /v}]}]}`))
	u.equal("what the claim kept", u.log(later, corev1.PodLogOptions{}), "kept\n")
}

func TestRestartsAndExitCodes(t *testing.T) {
	u := newUser(t)
	pod := u.awaitEnd(u.pod(`spec: {restartPolicy: OnFailure, containers: [{name: main, image: x, workingDir: DIR,
  command: [sh, -c, 'test -e tried && { echo second; exit; }; : > tried; echo first; kill -USR1 $$$$']}]}`))
	s := pod.Status.ContainerStatuses[0]
	u.equal("the pod", []any{pod.Status.Phase, s.RestartCount, s.LastTerminationState.Terminated.ExitCode > 128}, "[Succeeded 1 true]")
	u.equal("the logs", u.log(pod, corev1.PodLogOptions{Previous: true})+u.log(pod, corev1.PodLogOptions{}), "first\nsecond\n")
}

func TestDeadlinesAndGracePeriods(t *testing.T) {
	u := newUser(t)
	late := u.pod(`spec: {restartPolicy: Always, activeDeadlineSeconds: 1, containers: [{name: main, image: x, command: [sleep, '1000']}]}`)
	stubborn := u.pod(`spec: {terminationGracePeriodSeconds: 1, containers: [{name: main, image: x, workingDir: DIR,
  command: [sh, -c, 'trap "echo term > got" TERM; echo $$$$ > pids; while :; do sleep 0.05; done']}]}`)
	u.await("it has started", func() bool { return len(u.lines("pids")) == 1 })
	u.must(shared.client.Delete(u.Context(), stubborn))
	u.await("it has gone", func() bool {
		return apierrors.IsNotFound(shared.client.Get(u.Context(), client.ObjectKeyFromObject(stubborn), stubborn))
	})
	u.equal("the stubborn pod", []any{u.lines("got"), u.alive()}, "[[term] []]")
	u.awaitEnd(late)
	u.equal("the late pod", []any{late.Status.Reason, late.Status.ContainerStatuses[0].State.Terminated.ExitCode}, "[DeadlineExceeded 143]")
}

func TestWhatCannotBeHonouredFailsWithTheReason(t *testing.T) {
	u := newUser(t)
	for fields, want := range map[string]string{
		`containers: [{name: c, image: x}]`:                                                                  "has no command, and the process runtime does not read images; use --runtime container",
		`containers: [{name: c, image: x, command: ['true'], workingDir: /only/in/the/image}]`:               "workingDir /only/in/the/image is not a directory",
		`containers: [{name: c, image: x, command: ['true'], envFrom: [{configMapRef: {name: absent}}]}]`:    "ConfigMap absent does not exist",
		`containers: [{name: c, image: x, command: ['true'], resources: {limits: {nvidia.com/gpu: 99}}}]`:    "requests 99 of nvidia.com/gpu",
		`containers: [{name: c, image: x, command: ['true'], resources: {limits: {xilinx.com/fpga: 1}}}]`:    "a limit for xilinx.com/fpga",
		`containers: [{name: c, image: x, command: ['true']}], volumes: [{name: v, csi: {driver: example}}]`: "volume v: only emptyDir",
	} {
		pod := u.awaitEnd(u.pod(`spec: {` + fields + `}`))
		u.equal("the phase", pod.Status.Phase, corev1.PodFailed)
		u.containsText(pod.Status.Message, want)
	}
}

func TestACommandThatIsMissingNamesTheOtherRuntime(t *testing.T) {
	u := newUser(t)
	for _, command := range []string{"only-in-the-image", "/only/in/the/image", "sh, -c, only-in-the-image"} {
		pod := u.awaitEnd(u.pod(`spec: {restartPolicy: Never, containers: [{name: c, image: x, command: [` + command + `]}]}`))
		u.containsText(pod.Status.ContainerStatuses[0].State.Terminated.Message, "use --runtime container")
	}
}

func TestARuntimeThatCannotBeUsedIsRefused(t *testing.T) {
	u := newUser(t).alone()
	u.write("docker", "#!/bin/sh\necho the daemon is asleep >&2; exit 1\n")
	u.env = []string{"PATH=" + u.dir, "REGATTA_ENGINE="}
	for args, want := range map[string]string{
		"run - --runtime container":                 "docker info failed (the daemon is asleep); podman is not installed; install or start one",
		"up --runtime vm":                           "use process or container",
		"run - --runtime process --kubeconfig none": "--runtime is for this machine",
	} {
		u.contains(&u.start(experiment{script: "echo loss=@"}.String(), strings.Fields(args)...).exits(2).stderr, want)
	}
	_, err := os.Stat(u.state)
	u.equal("that nothing was submitted", os.IsNotExist(err), true)
}

func TestLogsCanBeFollowedAndCut(t *testing.T) {
	u := newUser(t)
	pod := u.awaitPod(u.pod(`spec: {restartPolicy: Never, containers: [{name: main, image: x, workingDir: DIR,
  command: [sh, -c, 'echo one; until test -e go; do sleep 0.02; done; echo two >&2; printf three']}]}`), corev1.PodRunning)
	stream, err := shared.clientset.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Follow: true}).Stream(u.Context())
	u.must(err)
	defer stream.Close()
	lines := bufio.NewReader(stream)
	first, err := lines.ReadString('\n')
	u.must(err)
	u.write("go", "")
	rest, err := io.ReadAll(lines)
	u.must(err)
	u.equal("the followed log", first+string(rest), "one\ntwo\nthree")
	u.equal("its tail", u.log(pod, corev1.PodLogOptions{TailLines: new(int64(2))}), "two\nthree")
	u.equal("its start", u.log(pod, corev1.PodLogOptions{LimitBytes: new(int64(5))}), "one\nt")
}

func TestGPUsAreHandedOutExclusivelyWithinTheInheritedOnes(t *testing.T) {
	u := newUser(t)
	u.env = []string{"CUDA_VISIBLE_DEVICES=5,7"}
	_, trials := u.run(experiment{
		space: "parameterType: int, feasibleSpace: {min: 1, max: 6}", spec: "parallelTrialCount: 4", container: "resources: {limits: {nvidia.com/gpu: 1}}",
		script: `mkdir "held-$CUDA_VISIBLE_DEVICES" || exit 1; echo $CUDA_VISIBLE_DEVICES >> used
until grep -q 5 used && grep -q 7 used; do sleep 0.02; done; rmdir "held-$CUDA_VISIBLE_DEVICES"; echo loss=@`,
	}.String(), 0)
	for _, trial := range trials {
		u.equal("the state", trial.State(), "Succeeded")
	}
	u.equal("the GPUs used", slices.Compact(slices.Sorted(slices.Values(u.lines("used")))), "[5 7]")

	run := u.start(experiment{name: "none", script: `echo "[$CUDA_VISIBLE_DEVICES]" > seen; echo loss=@`}.String(), "run", "-").exits(0)
	u.equal("what a pod without a request sees", u.lines("seen"), `["[]"]`)
	u.contains(&run.stderr, "sees no GPU unless it requests")
}

func TestAMountThatNothingMentionsDrawsAWarning(t *testing.T) {
	u := newUser(t)
	run := u.start(experiment{
		values: "'1', '2'", script: "echo loss=@", pod: "volumes: [{name: v, emptyDir: {}}]", container: "volumeMounts: [{name: v, mountPath: /checkpoints}]",
	}.String(), "run", "-").exits(0)
	u.equal("the warnings", strings.Count(run.stderr.String(), "mentions the mount /checkpoints"), 1)
}

// A Job that an earlier release stored has the metrics sidecar, but no annotation with its source.
func TestUnannotatedSidecarsReadOnlyTheirOwnMetricsInPlace(t *testing.T) {
	u := newUser(t)
	pods := map[string]*corev1.Pod{}
	for _, metric := range []string{"loss=1", "loss=2"} {
		pods[metric] = u.pod(`spec: {restartPolicy: Never,
  initContainers: [{name: metrics-relay, image: x, workingDir: DIR, restartPolicy: Always,
    command: [regatta-operator, relay, in-place, metrics.txt, loss]}],
  containers: [{name: main, image: x, workingDir: DIR, command: [sh, -c, 'sleep 0.2; echo ` + metric + ` >> metrics.txt; sleep 0.2']}]}`)
	}
	for expected, pod := range pods {
		log := u.log(u.awaitEnd(pod), corev1.PodLogOptions{Container: "metrics-relay"})
		u.containsText(log, expected)
		u.equal("the number of metrics in the sidecar's log", strings.Count(log, "loss="), 1)
	}
}
