package trainingjob

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/api/condition"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
)

// parseJob fills job as ns/j, with roles such as "Master:1 Worker:2:ExitCode" and additional fields of its spec.
func parseJob(t *testing.T, job v1.Job, roles, specFields string) v1.Job {
	t.Helper()
	framework := job.Parts().Framework
	var replicaSpecs string
	for role := range strings.FieldsSeq(roles) {
		fields := append(strings.Split(role, ":"), "Never")
		replicaSpecs += fmt.Sprintf("%s: {replicas: %s, restartPolicy: %s, template: {spec: {containers: [{name: %s, image: i}]}}},",
			fields[0], fields[1], fields[2], cmp.Or(framework.Container, "main"))
	}
	const format = "{metadata: {name: j, namespace: ns, uid: job}, spec: {%s: {%s}, %s}}"
	if err := yaml.Unmarshal(fmt.Appendf(nil, format, framework.ReplicasField, replicaSpecs, specFields), job); err != nil {
		t.Fatal(err)
	}
	return job
}

func assertEqual[T comparable](t *testing.T, subject string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: got %v, expected %v", subject, actual, expected)
	}
}

func setExitCode(pod *corev1.Pod, exitCode int32) {
	state := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: exitCode}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: state}}
}

// planFixture applies plans without a cluster. Its pods run as soon as they are created, and have no grace period.
type planFixture struct {
	observedState
	now          time.Time
	livePods     map[string]*corev1.Pod
	lastPlan     plan
	createdCount int
}

func newPlanFixture(object v1.Job) *planFixture {
	f := &planFixture{now: time.Unix(1e9, 0), livePods: map[string]*corev1.Pod{}, config: &Config{}, storedStatus: &v1.JobStatus{}}
	f.job, f.firstObservedAt = trainingpod.Resolve(object, trainingpod.NewDefaultConfig(), trainingpod.ClusterState{}), f.now
	return f.reconcile().reconcile()
}

func (f *planFixture) reconcile() *planFixture {
	f.pods = nil
	for _, pod := range f.livePods {
		f.pods = append(f.pods, summarizePod(pod, f.job.Framework))
	}
	f.lastPlan = planJob(f.observedState, f.now)
	f.storedStatus = new(f.lastPlan.status)
	if f.lastPlan.terminalStatusDeferred {
		f.deferredSince = cmp.Or(f.deferredSince, f.now)
	} else {
		f.deferredSince = time.Time{}
	}
	for _, removal := range f.lastPlan.removals {
		if removal.method == methodDelete {
			delete(f.livePods, removal.target.Name)
		}
	}
	for _, replica := range f.lastPlan.podsToCreate {
		pod := f.job.NewPod(replica, f.storedStatus.Attempt, 0)
		f.createdCount++
		pod.UID, pod.Spec.NodeName, pod.Status.Phase = types.UID(fmt.Sprint(f.createdCount)), "node", corev1.PodRunning
		f.livePods[pod.Name] = pod
	}
	return f
}

// advanceToRequeue reconciles at the time that the last plan requested, and returns the delay.
func (f *planFixture) advanceToRequeue() time.Duration {
	delay := max(f.lastPlan.requeueAt.Sub(f.now), 0)
	f.now = f.now.Add(delay)
	f.reconcile()
	return delay
}

// exitPods takes arguments such as "worker-0=137".
func (f *planFixture) exitPods(exits ...string) *planFixture {
	for _, exit := range exits {
		name, text, _ := strings.Cut(exit, "=")
		var exitCode int32
		_, _ = fmt.Sscan(text, &exitCode)
		setExitCode(f.livePods["j-"+name], exitCode)
	}
	return f.reconcile()
}

// restartContainer puts a pod's container in the state of a restart after a crash at the current time.
func (f *planFixture) restartContainer(name string) *planFixture {
	pod := f.livePods["j-"+name]
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: pod.Spec.Containers[0].Name, RestartCount: 1, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, FinishedAt: metav1.NewTime(f.now)}},
	}}
	return f.reconcile()
}

func (f *planFixture) getState() string {
	return string(condition.Last(f.storedStatus.Conditions).Type)
}

func (f *planFixture) listRemovedPods(method removalMethod) []string {
	var names []string
	for _, removal := range f.lastPlan.removals {
		if removal.method == method && removal.target.GroupVersionKind == podKind {
			names = append(names, strings.TrimPrefix(removal.target.Name, "j-"))
		}
	}
	slices.Sort(names)
	return names
}

func (f *planFixture) describeFinalStates() string {
	return fmt.Sprintf("awaited=%q failed=%q terminated=%v crashLoop=%v", f.storedStatus.DescribeAwaitedReplicas(),
		f.storedStatus.DescribeFailedReplicas(), f.listRemovedPods(methodTerminate), f.listRemovedPods(methodTerminateCrashLoop))
}

func TestJobStateAfterExits(t *testing.T) {
	for _, test := range []struct {
		kind                     v1.Job
		roles, specFields, exits string
		// expected holds the state, the terminated pods and the deleted pods.
		expected string
	}{
		{&v1.TFJob{}, "Chief:1 Worker:1", "", "worker-0=0", "Running [] []"},
		{&v1.TFJob{}, "Chief:1 PS:1 Worker:1 Evaluator:1", "", "chief-0=0", "Succeeded [ps-0 worker-0] []"},
		{&v1.TFJob{}, "Chief:1 Evaluator:1", "", "evaluator-0=1", "Failed [chief-0] []"},
		{&v1.TFJob{}, "Worker:2", "", "worker-1=0", "Running [] []"},
		{&v1.TFJob{}, "Worker:2", "", "worker-0=0", "Succeeded [] []"},
		{&v1.TFJob{}, "Worker:2", "successPolicy: AllWorkers", "worker-0=0", "Running [] []"},
		{&v1.TFJob{}, "PS:1 Worker:2", "enableDynamicWorker: true", "worker-1=1", "Running [] []"},
		{&v1.TFJob{}, "PS:1 Worker:2", "enableDynamicWorker: true", "worker-0=1 worker-1=1", "Failed [ps-0] []"},
		{&v1.TFJob{}, "PS:1 Worker:1", "cleanPodPolicy: Running", "worker-0=0", "Succeeded [] [ps-0]"},
		{&v1.PyTorchJob{}, "Master:1 Worker:1", "runPolicy: {cleanPodPolicy: All}", "master-0=0", "Succeeded [] [master-0 worker-0]"},
		{&v1.PyTorchJob{}, "Master:1 Worker:1", "runPolicy: {cleanPodPolicy: None}", "master-0=1", "Failed [] []"},
		{&v1.PyTorchJob{}, "Worker:2", "", "worker-0=0", "Running [] []"},
		{&v1.PyTorchJob{}, "Worker:2", "elasticPolicy: {}", "worker-1=0", "Succeeded [worker-0] []"},
		{&v1.PyTorchJob{}, "Master:1:ExitCode", "", "master-0=127", "Failed [] []"},
		{&v1.PyTorchJob{}, "Master:1:ExitCode", "", "master-0=128", "Restarting [] [master-0]"},
		{&v1.PyTorchJob{}, "Master:1:ExitCode", "runPolicy: {backoffLimit: 0}", "master-0=128", "Failed [] []"},
		{&v1.PyTorchJob{}, "Master:1", "runPolicy: {backoffLimit: 3}", "master-0=137", "Failed [] []"},
		{&v1.JAXJob{}, "Worker:2", "", "worker-0=0", "Running [] []"},
		{&v1.JAXJob{}, "Worker:2", "", "worker-0=0 worker-1=0", "Succeeded [] []"},
		{&v1.MPIJob{}, "Launcher:1 Worker:1", "", "launcher=0", "Succeeded [worker-0] []"},
		{&v1.MPIJob{}, "Launcher:1:ExitCode Worker:1", "", "launcher=137", "Restarting [] [launcher]"},
	} {
		f := newPlanFixture(parseJob(t, test.kind, test.roles, test.specFields)).exitPods(strings.Fields(test.exits)...)
		if f.lastPlan.terminalStatusDeferred || f.storedStatus.Backoff != nil {
			f.advanceToRequeue()
		}
		actual := fmt.Sprint(f.getState(), " ", f.listRemovedPods(methodTerminate), f.listRemovedPods(methodDelete))
		assertEqual(t, fmt.Sprintf("%T with %s and {%s} after %s", test.kind, test.roles, test.specFields, test.exits), actual, test.expected)
	}
}

func TestSimultaneousExitsGiveTheSameResultInAnyOrder(t *testing.T) {
	for specFields, expected := range map[string]string{"": "Succeeded", "runPolicy: {waitForAllReplicas: true}": "Failed"} {
		random, job := rand.New(rand.NewPCG(1, 2)), parseJob(t, &v1.PyTorchJob{}, "Master:1 Worker:1", specFields)
		for range 100 {
			f, exits := newPlanFixture(job), []string{"master-0=0", "worker-0=1"}
			random.Shuffle(2, func(i, j int) { exits[i], exits[j] = exits[j], exits[i] })
			if random.IntN(2) == 0 { // The two exits are observed in different reconciles.
				f.exitPods(exits[0])
				f.now = f.now.Add(time.Duration(random.IntN(900)) * time.Millisecond)
			}
			assertEqual(t, fmt.Sprintf("state with {%s} after %v", specFields, exits), f.exitPods(exits...).getState(), expected)
		}
	}
}

func TestRetryBackoffDoubles(t *testing.T) {
	f := newPlanFixture(parseJob(t, &v1.PyTorchJob{}, "Master:1:ExitCode", "runPolicy: {backoffLimit: 12}"))
	var delays []time.Duration
	for !f.exitPods("master-0=137").storedStatus.Finished() {
		delays = append(delays, f.advanceToRequeue())
		f.reconcile()
	}
	assertEqual(t, "created pods", f.createdCount, 13)
	assertEqual(t, "delays", fmt.Sprint(delays), "[250ms 500ms 1s 2s 4s 8s 16s 32s 1m4s 2m8s 4m16s 5m0s]")
}

func TestContainerRestartsCountWithReplacedPods(t *testing.T) {
	f := newPlanFixture(parseJob(t, &v1.PyTorchJob{}, "Master:1:OnFailure Worker:1:ExitCode", "runPolicy: {backoffLimit: 3}"))
	setRestartCount := func(count int32) string {
		f.livePods["j-master-0"].Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "pytorch", RestartCount: count}}
		status := f.reconcile().reconcile().storedStatus
		return fmt.Sprintf("retries=%d finished=%t", status.Retries, status.Finished())
	}
	assertEqual(t, "after one restart", setRestartCount(1), "retries=1 finished=false")
	f.exitPods("worker-0=137")
	assertEqual(t, "after a replacement and another restart", setRestartCount(2), "retries=3 finished=true")
}

func TestFailedMessageNamesTheFirstFailureOnce(t *testing.T) {
	for roles, expected := range map[string]string{
		"Master:1": "PyTorchJob j has failed because j-master-0 exited with code 137",
		"Master:1:ExitCode": "Job j has failed because it has reached the specified backoff limit. " +
			"The first failure: j-master-0 exited with code 137",
	} {
		status := newPlanFixture(parseJob(t, &v1.PyTorchJob{}, roles, "runPolicy: {backoffLimit: 0}")).exitPods("master-0=137").storedStatus
		assertEqual(t, "message", condition.Last(status.Conditions).Message, expected)
		assertEqual(t, "FailureTarget without a deadline", status.Is("FailureTarget"), false)
	}
}

func TestFailedMessageOmitsAFirstFailureThatReadsTheSame(t *testing.T) {
	f := newPlanFixture(parseJob(t, &v1.PyTorchJob{}, "Master:1", ""))
	f.storedStatus.FirstFailure = &v1.ReplicaFailure{Pod: "j-master-0", Container: "logger", ExitCode: 1}
	actual := condition.Last(f.exitPods("master-0=1").storedStatus.Conditions).Message
	assertEqual(t, "message", actual, "PyTorchJob j has failed because j-master-0 exited with code 1")
}

func TestDeadlineAndTTLRequeueAtExactTimes(t *testing.T) {
	f := newPlanFixture(parseJob(t, &v1.PyTorchJob{}, "Master:1", "runPolicy: {activeDeadlineSeconds: 3, ttlSecondsAfterFinished: 2}"))
	assertEqual(t, "delay until the deadline", f.advanceToRequeue(), 3*time.Second)
	assertEqual(t, "conditions", formatConditions(f.storedStatus),
		"Created=True:PyTorchJobCreated Running=False:PyTorchJobRunning FailureTarget=True:DeadlineExceeded Failed=True:PyTorchJobFailed")
	assertEqual(t, "delay until the TTL", f.advanceToRequeue(), 2*time.Second)
	expected := []removal{{methodDelete, trainingpod.ChildKey{GroupVersionKind: f.job.GroupVersionKind(), Name: "j"}, "job"}}
	if !slices.Equal(f.lastPlan.removals, expected) {
		t.Errorf("got removals %v, expected %v", f.lastPlan.removals, expected)
	}
}

func formatConditions(status *v1.JobStatus) string {
	var items []string
	for _, c := range status.Conditions {
		items = append(items, fmt.Sprintf("%s=%s:%s", c.Type, c.Status, c.Reason))
	}
	return strings.Join(items, " ")
}

func TestDeadlineCountsOnlyWhilePodsAreRunnable(t *testing.T) {
	f := newPlanFixture(parseJob(t, &v1.PyTorchJob{}, "Master:1", "runPolicy: {activeDeadlineSeconds: 60}"))
	f.isPaused, f.now = true, f.now.Add(24*time.Hour)
	f.reconcile()
	f.isPaused, f.runnableSince = false, f.now
	assertEqual(t, "delay after resuming", f.reconcile().advanceToRequeue(), time.Minute)
	assertEqual(t, "state", f.getState(), "Failed")
}

func TestJobDoesNotSucceedWhileItsLeaderIsPending(t *testing.T) {
	f := newPlanFixture(parseJob(t, &v1.PyTorchJob{}, "Master:1", ""))
	f.livePods["j-master-0"].Status.Phase = corev1.PodPending
	f.exitPods("master-0=0").advanceToRequeue()
	assertEqual(t, "finished while the log cannot be read", f.storedStatus.Finished(), false)
	f.livePods["j-master-0"].Status.Phase = corev1.PodSucceeded
	f.reconcile().advanceToRequeue()
	assertEqual(t, "state", f.getState(), "Succeeded")
}

// newSucceededFixture returns a local job whose leader has just succeeded.
func newSucceededFixture(t *testing.T, kind v1.Job, roles, specFields, leader string) *planFixture {
	t.Helper()
	f := newPlanFixture(parseJob(t, kind, roles, specFields))
	f.config.StopAfter = 10 * time.Second
	f.exitPods(leader + "=0").advanceToRequeue()
	return f
}

func TestOnlyReplicasThatExitByThemselvesAreAwaited(t *testing.T) {
	for _, test := range []struct {
		kind                                v1.Job
		roles, specFields, leader, expected string
	}{
		{&v1.PyTorchJob{}, "Master:1 Worker:2", "", "master-0", `awaited="Worker 0-1" failed="" terminated=[] crashLoop=[]`},
		{&v1.TFJob{}, "Chief:1 Worker:1 Evaluator:1", "", "chief-0", `awaited="Worker 0" failed="" terminated=[evaluator-0] crashLoop=[]`},
		{&v1.TFJob{}, "Chief:1 Worker:1 PS:1", "", "chief-0", `awaited="" failed="" terminated=[ps-0 worker-0] crashLoop=[]`},
		{&v1.MPIJob{}, "Launcher:1 Worker:1", "", "launcher", `awaited="" failed="" terminated=[worker-0] crashLoop=[]`},
		{
			&v1.PyTorchJob{}, "Master:1 Worker:1", "runPolicy: {stopReplicasAfterSeconds: 60}", "master-0",
			`awaited="Worker 0" failed="" terminated=[worker-0] crashLoop=[]`,
		},
	} {
		f := newSucceededFixture(t, test.kind, test.roles, test.specFields, test.leader)
		f.now = f.now.Add(time.Hour)
		assertEqual(t, fmt.Sprintf("%s with {%s}", test.roles, test.specFields), f.reconcile().describeFinalStates(), test.expected)
	}
}

func TestRetryAfterLeaderSuccessIsBounded(t *testing.T) {
	f := newSucceededFixture(t, &v1.PyTorchJob{}, "Master:1 Worker:2:OnFailure", "", "master-0")
	f.restartContainer("worker-0").restartContainer("worker-1").exitPods("worker-1=0")
	assertEqual(t, "after the restarts", f.describeFinalStates(), `awaited="Worker 0" failed="" terminated=[] crashLoop=[]`)
	assertEqual(t, "delay", f.advanceToRequeue(), lateRetryTimeout)
	assertEqual(t, "after the timeout", f.describeFinalStates(), `awaited="" failed="Worker 0" terminated=[] crashLoop=[worker-0]`)
}

func TestOnlyRecentlyCrashedReplicasFailWithTheBackoffLimit(t *testing.T) {
	f := newPlanFixture(parseJob(t, &v1.PyTorchJob{}, "Master:1:OnFailure Worker:3:OnFailure", "runPolicy: {backoffLimit: 3}"))
	f.restartContainer("worker-2")
	f.now = f.now.Add(time.Hour)
	f.restartContainer("worker-0").restartContainer("master-0")
	assertEqual(t, "state", f.getState(), "Failed")
	assertEqual(t, "crash-looping pods", fmt.Sprint(f.listRemovedPods(methodTerminateCrashLoop)), "[master-0 worker-0]")
	assertEqual(t, "other terminated pods", fmt.Sprint(f.listRemovedPods(methodTerminate)), "[worker-1 worker-2]")
	assertEqual(t, "failed workers", f.storedStatus.ReplicaStatuses["Worker"].Failed, 1)
}
