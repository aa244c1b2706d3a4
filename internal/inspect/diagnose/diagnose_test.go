package diagnose

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	fakecorev1 "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	cachev1 "github.com/regatta-ml/regatta/api/cache/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/kube/kueue"
	"github.com/regatta-ml/regatta/internal/kube/scheme"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/workload"
)

var (
	testScheme = scheme.New()
	testTime   = time.Date(2030, 1, 1, 0, 1, 0, 0, time.UTC)
)

// formatObject returns the YAML of an object that was created a minute before testTime. Its UID is its name.
func formatObject(apiVersion, kind, name, metadata, body string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, uid: %[3]s, namespace: ns, "+
		"creationTimestamp: '2030-01-01T00:00:00Z', %s}, %s}", apiVersion, kind, name, metadata, body)
}

func formatCondition(conditionType, status, reason string) string {
	return fmt.Sprintf("{type: %s, status: '%s', reason: '%s', message: details}", conditionType, status, reason)
}

func formatConditions(conditionType, reason string) string {
	return "conditions: [" + formatCondition(conditionType, "True", reason) + "]"
}

// childMetadata makes an object a child of the workload x, whatever its kind.
const childMetadata = "ownerReferences: [{apiVersion: v1, kind: K, name: x, uid: x, controller: true}], labels: {job: x, " +
	"training.kubeflow.org/job-name: x, training.kubeflow.org/operator-name: pytorchjob-controller, " +
	v1beta1.LabelTrial + ": t, " + regatta.LabelJobRunUID + ": x}"

func formatPod(name, status string) string {
	return formatObject("v1", "Pod", name, childMetadata+", annotations: {regatta.run/elements: '0'}",
		"spec: {containers: [{name: main, resources: {requests: {cpu: '2'}}}]}, status: {"+status+"}")
}

func formatWaitingPod(reason string) string {
	return formatPod("p", "phase: Pending, containerStatuses: [{name: main, state: {waiting: {reason: "+reason+", message: details}}}]")
}

func formatFailedPod(name string, second int) string {
	return formatPod(name, fmt.Sprintf("phase: Failed, containerStatuses: [{name: main, containerID: c, "+
		"state: {terminated: {exitCode: 3, finishedAt: '2030-01-01T00:00:%02dZ'}}}]", second))
}

func formatEvent(uid, reason, message string) string {
	return formatObject("v1", "Event", "e", "",
		fmt.Sprintf("type: Warning, involvedObject: {name: %s, uid: %[1]s}, reason: %s, message: %s", uid, reason, message))
}

func formatJob(metadata, spec, status string) string {
	return formatObject("batch/v1", "Job", "x", metadata, "spec: {selector: {matchLabels: {job: x}}, "+spec+"}, status: {"+status+"}")
}

func formatTrainingJob(runPolicy, status string) string {
	return formatObject("kubeflow.org/v1", "PyTorchJob", "x", "", "spec: {runPolicy: {"+runPolicy+"}, "+
		"pytorchReplicaSpecs: {Worker: {template: {spec: {containers: [{name: pytorch}]}}}}}, status: {"+status+"}")
}

func formatJobRun(spec, status string) string {
	return formatObject("regatta.run/v1alpha1", "JobRun", "x", "", "spec: {"+spec+"}, status: {"+status+"}")
}

const objective = "objective: {type: minimize, objectiveMetricName: loss}"

func formatExperiment(status string) string {
	return formatObject("kubeflow.org/v1beta1", "Experiment", "x", "", "spec: {"+objective+", code: {digest: new}}, status: {"+status+"}")
}

func formatTrial(spec, status string) string {
	return formatObject("kubeflow.org/v1beta1", "Trial", "t", childMetadata, "spec: {"+objective+", "+spec+"}, status: {"+status+"}")
}

func formatLease(renewTime string) string {
	return formatObject("coordination.k8s.io/v1", "Lease", "regatta-operator", "",
		"spec: {holderIdentity: a, leaseDurationSeconds: 15, renewTime: '2030-01-01T"+renewTime+".000000Z'}")
}

// newCluster returns a fake cluster with the objects of manifests, and the first of them. Every log is "fake logs".
func newCluster(t *testing.T, hasKueue bool, manifests ...string) (*inspect.Cluster, client.Object) {
	t.Helper()
	var objects []client.Object
	for _, manifest := range manifests {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(manifest), object); err != nil {
			t.Fatal(err)
		}
		typed, err := workload.DecodeObject(testScheme, object)
		if err != nil {
			t.Fatal(err)
		}
		objects = append(objects, typed)
	}
	kueueWorkloadKind := kueue.WorkloadKind.WithVersion("v1")
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{kueueWorkloadKind.GroupVersion()})
	if hasKueue {
		mapper.Add(kueueWorkloadKind, meta.RESTScopeNamespace)
	}
	c := fake.NewClientBuilder().WithScheme(testScheme).WithRESTMapper(mapper).WithObjects(objects...).
		WithIndex(&coordinationv1.Lease{}, "metadata.name", func(o client.Object) []string { return []string{o.GetName()} }).
		WithIndex(&corev1.Pod{}, "status.phase", func(o client.Object) []string { return []string{string(o.(*corev1.Pod).Status.Phase)} }).
		WithIndex(&corev1.Event{}, "involvedObject.name", func(o client.Object) []string {
			return []string{o.(*corev1.Event).InvolvedObject.Name}
		}).
		Build()
	return &inspect.Cluster{WithWatch: c, Core: &fakecorev1.FakeCoreV1{Fake: &clienttesting.Fake{}}}, objects[0]
}

type testCase struct {
	// objects starts with the one to diagnose.
	objects []string
	// reasons lists the expected findings, and fragment is expected in their text.
	reasons, fragment      string
	hasKueue, hasNoSession bool
}

func runCases(t *testing.T, cases map[string]testCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			cluster, object := newCluster(t, c.hasKueue, c.objects...)
			if c.hasNoSession {
				cluster.ListSessions = func(context.Context) (local.Sessions, error) { return nil, nil }
			}
			object, err := cluster.MarkInterruption(t.Context(), object)
			if err != nil {
				t.Fatal(err)
			}
			findings, err := Explain(t.Context(), cluster, object, Options{Now: testTime})
			var reasons []string
			for _, finding := range findings {
				reasons = append(reasons, finding.Reason)
			}
			if err != nil || strings.Join(reasons, " ") != c.reasons || !strings.Contains(fmt.Sprint(findings), c.fragment) {
				t.Errorf("Explain returned %v and %v, expected the reasons %q and the text %q", findings, err, c.reasons, c.fragment)
			}
		})
	}
}

func newCase(reasons, fragment string, objects ...string) testCase {
	return testCase{objects: objects, reasons: reasons, fragment: fragment}
}

func TestClassifyFailure(t *testing.T) {
	for _, c := range []struct {
		failure  v1beta1.Failure
		expected string
	}{
		{v1beta1.Failure{ExitCode: 137, Reason: "OOMKilled"}, "OutOfMemory"},
		{v1beta1.Failure{Reason: "Evicted", Message: "The node was low on resource: memory."}, "OutOfMemory"},
		{v1beta1.Failure{ExitCode: 1, LastLines: []string{"torch.OutOfMemoryError"}}, "OutOfMemory"},
		{v1beta1.Failure{ExitCode: 137, Reason: "DeadlineExceeded"}, "Deadline"},
		{v1beta1.Failure{ExitCode: 137}, "Killed"},
		{v1beta1.Failure{Reason: "ErrImagePull"}, "Image"},
		{v1beta1.Failure{Reason: "JobRefused", Message: "failed quota: q"}, "Quota"},
		{v1beta1.Failure{Reason: "JobRefused"}, "Refused"},
		{v1beta1.Failure{Reason: "Evicted", Message: "The node was low on resource: ephemeral-storage."}, "Evicted"},
		{v1beta1.Failure{Reason: "OutOfcpu"}, "NoRoom"},
		{v1beta1.Failure{Reason: "CreateContainerConfigError"}, "Missing"},
		{v1beta1.Failure{}, "NeverStarted"},
		{v1beta1.Failure{ExitCode: 127}, "NeverStarted"},
		{v1beta1.Failure{ExitCode: 1}, "Failed"},
	} {
		if actual := new(diagnoser).ClassifyFailure("p failed", "p", &c.failure); actual.Reason != c.expected || actual.Fix == "" {
			t.Errorf("%+v gave %+v, expected the reason %s", c.failure, actual, c.expected)
		}
	}
	failure := &v1beta1.Failure{ExitCode: 1, LastLines: strings.Fields("1 2 3 4 5 6 7 8 9 10")}
	if actual := strings.Join(new(diagnoser).ClassifyFailure("", "", failure).Lines, " "); actual != "3 4 5 6 7 8 9 10" {
		t.Errorf("the finding has the lines %s, expected the last 8", actual)
	}
}

func TestPodRules(t *testing.T) {
	pending := formatPod("p", "phase: Pending")
	unschedulable := formatPod("p", "phase: Pending, conditions: ["+formatCondition("PodScheduled", "False", "Unschedulable")+"]")
	runCases(t, map[string]testCase{
		"starting":               newCase("", "", pending),
		"no session":             newCase("NotAttended", "regatta up", formatWaitingPod("NoSession")),
		"insufficient resources": newCase("NoRoom", "It asks for cpu=2.", formatWaitingPod("InsufficientResources")),
		"unschedulable":          newCase("NoRoom", "No node has room", unschedulable),
		"image":                  newCase("Image", "p is waiting: details", formatWaitingPod("ImagePullBackOff")),
		"missing Secret":         newCase("Missing", "namespace ns", formatWaitingPod("CreateContainerConfigError")),
		"another reason":         newCase("Waiting", "details", formatWaitingPod("Other")),
		"failed mount":           newCase("Missing", "no volume", pending, formatEvent("p", "FailedMount", "no volume")),
		"obsolete event":         newCase("", "", pending, formatEvent("p", "FailedScheduling", "no node")),
		"failed":                 newCase("Failed", "p failed: exit code 3 [fake logs]", formatFailedPod("p", 1)),
	})
}

func TestJobRules(t *testing.T) {
	queued := formatJob("labels: {"+kueue.LabelQueueName+": gpus}", "suspend: true", "")
	kueueWorkload := formatObject("kueue.x-k8s.io/v1", "Workload", "w", "labels: {"+kueue.LabelJobUID+": x}",
		"status: {conditions: ["+formatCondition("QuotaReserved", "False", "Pending")+"]}")
	runCases(t, map[string]testCase{
		"complete": newCase("", "", formatJob("", "", formatConditions("Complete", "")), formatFailedPod("p", 1)),
		"deadline": newCase("Deadline", "details", formatJob("", "", formatConditions("Failed", "DeadlineExceeded"))),
		"first failure": newCase("Failed", "b was the first to fail",
			formatJob("", "", ""), formatFailedPod("a", 2), formatFailedPod("b", 1)),
		"pending pod": newCase("Image", "", formatJob("", "", "active: 1"), formatWaitingPod("ErrImagePull")),
		"quota":       newCase("Quota", "x is waiting", formatJob("", "", ""), formatEvent("x", "FailedCreate", "exceeded quota")),
		"all pods":    newCase("", "", formatJob("", "", "active: 1"), formatEvent("x", "FailedCreate", "exceeded quota")),
		"suspended":   newCase("Suspended", "regatta resume x", formatJob("", "suspend: true", "")),
		"no Kueue":    newCase("Queued", "has no Kueue", queued),
		"no Workload": {objects: []string{queued}, hasKueue: true, reasons: "Queued", fragment: "no Workload"},
		"queued":      {objects: []string{queued, kueueWorkload}, hasKueue: true, reasons: "Queued", fragment: "Kueue says: details"},
		"no session":  {objects: []string{formatJob("", "", "")}, hasNoSession: true, reasons: "NotAttended", fragment: "`regatta resume x`"},

		"suspended with no session": {objects: []string{formatJob("", "suspend: true", "")}, hasNoSession: true, reasons: "Suspended"},

		"done": {objects: []string{formatJob("", "", formatConditions("Complete", ""))}, hasNoSession: true},
	})
}

func TestTrainingJobRules(t *testing.T) {
	const times = "startTime: '2030-01-01T00:00:00Z', completionTime: '2030-01-01T00:00:10Z', "
	failed, succeeded := formatConditions("Failed", "PyTorchJobFailed"), formatConditions("Succeeded", "")
	exceeded := "conditions: [" + formatCondition("FailureTarget", "True", "DeadlineExceeded") + ", " +
		formatCondition("Failed", "True", "") + "]"
	firstFailure := "firstFailure: {pod: p, container: main, exitCode: 3}, "
	failedWorker := "replicaStatuses: {Worker: {failed: 1, failedIndexes: '0'}}, "
	runCases(t, map[string]testCase{
		"invalid spec": newCase("Refused", "details",
			formatTrainingJob("", formatConditions("Failed", "PyTorchJobFailedValidation"))),
		"deadline":              newCase("Deadline", "details", formatTrainingJob("", exceeded)),
		"deadline and failure":  newCase("Failed Deadline", "", formatTrainingJob("", firstFailure+exceeded)),
		"deadline, old release": newCase("Deadline", "details", formatTrainingJob("activeDeadlineSeconds: 10", times+failed)),
		"evicted before it":     newCase("Evicted", "details", formatTrainingJob("activeDeadlineSeconds: 11", times+failed)),
		"first failure": newCase("Failed", "p was the first to fail",
			formatTrainingJob("activeDeadlineSeconds: 10", times+firstFailure+failed)),
		"suspended":  newCase("Suspended", "", formatTrainingJob("", formatConditions("Suspended", ""))),
		"waiting":    newCase("Waiting", "{Waiting details", formatTrainingJob("", formatConditions("Waiting", "PodStuck"))),
		"no session": newCase("NotAttended", "", formatTrainingJob("", formatConditions("Waiting", "NoSession"))),
		"pod precedes condition": newCase("Image", "",
			formatTrainingJob("", formatConditions("Waiting", "Other")), formatWaitingPod("ErrImagePull")),
		"succeeded":      newCase("", "", formatTrainingJob("", firstFailure+succeeded)),
		"worker deleted": newCase("Failed", "x-worker-0 was deleted", formatTrainingJob("", failedWorker+succeeded)),
		"worker failed": newCase("Failed", "succeeded: exit code 3",
			formatTrainingJob("", failedWorker+succeeded), formatFailedPod("x-worker-0", 1)),
		"worker running": newCase("Finishing", "",
			formatTrainingJob("", "replicaStatuses: {Worker: {active: 1, unfinishedIndexes: '0'}}, "+succeeded)),
		"worker stopped": newCase("Unfinished", "",
			formatTrainingJob("", "replicaStatuses: {Worker: {unfinishedIndexes: '0'}}, "+succeeded)),
	})
}

func TestJobRunRules(t *testing.T) {
	waiting := formatJobRun("", formatConditions("Waiting", "Other"))
	failed := formatJobRun("", "elements: 2, failed: 1, failedElements: '0', "+formatConditions("Failed", ""))
	runCases(t, map[string]testCase{
		"invalid spec":   newCase("Refused", "details", formatJobRun("", formatConditions("Failed", "Refused"))),
		"suspended":      newCase("Suspended", "", formatJobRun("suspend: true", formatConditions("Suspended", ""))),
		"failed element": newCase("Failed", "--rerun-failed", failed, formatFailedPod("p", 1)),
		"waiting":        newCase("Waiting", "x is waiting: details", waiting),
		"pending pod":    newCase("Image", "", waiting, formatWaitingPod("ErrImagePull")),
		"suspended Job":  newCase("Suspended", "", waiting, formatJob(childMetadata, "suspend: true", "")),
	})
}

func TestTrialRules(t *testing.T) {
	const jobSpec = "runSpec: {apiVersion: batch/v1, kind: Job}"
	running, failed := formatConditions("Running", "TrialRunning"), formatConditions("Failed", "")
	succeeded, waiting := formatConditions("Succeeded", ""), "conditions: ["+formatCondition("Running", "False", "TrialWaiting")+"]"
	job := strings.Replace(formatJob("", "suspend: true", ""), "name: x", "name: t", 1)
	workflow := formatObject("example.org/v1", "Workflow", "t", "", "spec: {}")
	runCases(t, map[string]testCase{
		"succeeded":      newCase("", "", formatTrial("", succeeded)),
		"missing metric": newCase("MetricMissing", "docs/metrics.md", formatTrial("", formatConditions("MetricsUnavailable", ""))),
		"missing log":    newCase("MetricMissing", "retain", formatTrial("", formatConditions("MetricsUnavailable", "LogUnavailable"))),
		"ambiguous metric": newCase("MetricAmbiguous", "t: details",
			formatTrial("", formatConditions("MetricsUnavailable", "MetricAmbiguous"))),
		"diverged": newCase("NotFinite", "loss=nan",
			formatTrial("", "observation: {metrics: [{name: loss, min: '1', latest: nan}]}, "+succeeded)),
		"killed":            newCase("Killed", "keepRunningTrials", formatTrial("", formatConditions("Killed", ""))),
		"failed":            newCase("Failed", "t: details", formatTrial("", failed)),
		"failed attempt":    newCase("Failed", "t failed: exit code 3", formatTrial("", "lastFailure: {exitCode: 3}, "+running)),
		"secondary failure": newCase("Failed", "t failed in b", formatTrial("", "pods: [a], lastFailure: {pod: b, exitCode: 3}, "+failed)),
		"outdated": newCase("Outdated", "--keep-results",
			formatTrial("", "code: {digest: old}, "+succeeded), formatExperiment("codeDigest: new")),
		"no job":        newCase("Waiting", "t is waiting: details", formatTrial(jobSpec, waiting)),
		"suspended job": newCase("Suspended", "", formatTrial(jobSpec, waiting), job),
		"third-party job": newCase("Image", "",
			formatTrial("runSpec: {apiVersion: example.org/v1, kind: Workflow}", running), workflow, formatWaitingPod("ErrImagePull")),
	})
}

func TestExperimentRules(t *testing.T) {
	running, failed := formatConditions("Running", "ExperimentRunning"), formatConditions("Failed", "ExperimentFailed")
	failedTrial := formatTrial("", "lastFailure: {exitCode: 3}, "+formatConditions("Failed", ""))
	outdatedTrial := formatTrial("", "code: {digest: old}, lastFailure: {exitCode: 3}, "+formatConditions("Failed", ""))
	runCases(t, map[string]testCase{
		"running": newCase("", "", formatExperiment(running)),
		"waiting": newCase("Waiting", "x is waiting: details",
			formatExperiment(formatConditions("Running", "ExperimentWaiting"))),
		"suspended":                 newCase("Suspended", "", formatExperiment(formatConditions("Running", "ExperimentSuspended"))),
		"invalid spec":              newCase("Refused", "details", formatExperiment("trials: 1, failureCause: InvalidSpec, "+failed)),
		"invalid spec, old release": newCase("Refused", "details", formatExperiment(failed)),
		"failed, old release": newCase("ExperimentFailed Failed", "details",
			formatExperiment("trials: 1, failedTrialList: [t], "+failed), failedTrial),
		"failed trial": newCase("Failed", "t failed",
			formatExperiment("failureCause: NoResult, failedTrialList: [t], "+failed), failedTrial),
		"outdated failure": newCase("", "", formatExperiment("codeDigest: new, failedTrialList: [t], "+running), outdatedTrial),
		"unranked trials": newCase("NotFinite Outdated", "of 1 trial ended",
			formatExperiment("trialsDiverged: 1, trialsOutdated: 2, "+running)),
	})
}

func TestOperatorAndAuxiliaryRules(t *testing.T) {
	running := formatExperiment(formatConditions("Running", "ExperimentRunning"))
	template := formatObject("ehpc.alicloud.kubeform.com/v1alpha1", "JobTemplate", "x", "", "status: {"+formatConditions("Stalled", "")+"}")
	addon := formatObject(cachev1.KueueOperatorKind.GroupVersion().String(), "KueueOperator", "x", "",
		"status: {conditions: ["+formatCondition(cachev1.ConditionReady, "False", "Progressing")+"]}")
	runCases(t, map[string]testCase{
		"no Lease":      newCase("NoOperator", "No operator seems to be running", formatExperiment("")),
		"expired Lease": newCase("NoOperator", "nothing holds the Lease", running, formatLease("00:00:29")),
		"held Lease":    newCase("", "", running, formatLease("00:00:31")),
		"unobserved":    newCase("NoOperator", "The operator is running", formatExperiment(""), formatLease("00:00:59")),
		"new":           newCase("", "", strings.Replace(formatExperiment(""), "00:00:00Z", "00:00:58Z", 1)),
		"stalled":       newCase("Stalled", "details", template),
		"not ready":     newCase("NotReady", "details", addon),
	})
}

func TestOnlyUnexpectedReadErrorsAreReturned(t *testing.T) {
	forbidden, unavailable := apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")), errors.New("unavailable")
	for listErr, expected := range map[error]error{forbidden: nil, unavailable: unavailable} {
		cluster, job := newCluster(t, false, formatJob("", "suspend: true", ""))
		cluster.WithWatch = interceptor.NewClient(cluster.WithWatch, interceptor.Funcs{
			List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { return listErr },
		})
		if findings, err := Explain(t.Context(), cluster, job, Options{}); !errors.Is(err, expected) || len(findings) != 1 {
			t.Errorf("%v gave the findings %v and the error %v", listErr, findings, err)
		}
	}
}
