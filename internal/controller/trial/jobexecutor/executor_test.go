package jobexecutor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	restfake "k8s.io/client-go/rest/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/source"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	trialcontroller "github.com/regatta-ml/regatta/internal/controller/trial"
	"github.com/regatta-ml/regatta/internal/controller/trial/executortest"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/katib"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/reconcileerror"
	"github.com/regatta-ml/regatta/internal/kube/trialpod"
	"github.com/regatta-ml/regatta/internal/metrics/observation"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

var batchJobKind = batchv1.SchemeGroupVersion.WithKind("Job")

const trialManifest = `
metadata: {name: t, namespace: ns, uid: trial, generation: 1}
spec:
  objective: {type: minimize, objectiveMetricName: loss}
  primaryContainerName: main
  runSpec:
    apiVersion: batch/v1
    kind: Job
    spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: main}]}}}
`

// fakeCluster runs one Trial's Job on a fake client. It acts as the Job controller, the kubelet and the garbage collector.
type fakeCluster struct {
	*testing.T
	// api bypasses the interceptors of the executor's client.
	api      client.WithWatch
	executor *Executor
	trial    *v1beta1.Trial
	options  *trialcontroller.MetricsOptions

	logsByContainer map[string]string
	createErr       error
	writeCount      int
}

type fakeCache struct {
	cache.Cache
	reader client.Reader
}

func (c fakeCache) Get(ctx context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	return c.reader.Get(ctx, key, object)
}

type fakePods struct {
	corev1client.PodInterface
	cluster *fakeCluster
}

func (p fakePods) Pods(string) corev1client.PodInterface { return p }

func (p fakePods) GetLogs(_ string, options *corev1.PodLogOptions) *rest.Request {
	var body strings.Builder
	for i, line := range strings.Fields(p.cluster.logsByContainer[options.Container]) {
		fmt.Fprintf(&body, "2027-01-01T00:00:0%dZ %s\n", i, line)
	}
	response := &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body.String()))}
	return (&restfake.RESTClient{Resp: response}).Request()
}

func newFakeCluster(t *testing.T) *fakeCluster {
	c, scheme := &fakeCluster{T: t, trial: &v1beta1.Trial{}, logsByContainer: map[string]string{}}, runtime.NewScheme()
	c.checkError(errors.Join(corev1.AddToScheme(scheme), batchv1.AddToScheme(scheme), regatta.AddToScheme(scheme)))
	c.checkError(yaml.Unmarshal([]byte(trialManifest), c.trial))
	c.trial.Spec.SuccessCondition, c.trial.Spec.FailureCondition = v1beta1.JobSuccessCondition, v1beta1.JobFailureCondition
	c.api = fake.NewClientBuilder().WithScheme(scheme).WithRESTMapper(testrestmapper.TestOnlyStaticRESTMapper(scheme)).
		WithObjectTracker(clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())).
		WithIndex(&corev1.Pod{}, trialpod.IndexName, trialpod.GetIndexKeys).Build()
	intercepted := interceptor.NewClient(c.api, interceptor.Funcs{
		Create: func(ctx context.Context, api client.WithWatch, object client.Object, _ ...client.CreateOption) error {
			c.writeCount++
			if c.createErr != nil {
				return c.createErr
			}
			object.SetUID(types.UID(fmt.Sprint("job-", c.writeCount)))
			return api.Create(ctx, object)
		},
		Patch: func(ctx context.Context, api client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
			c.writeCount++
			return api.Patch(ctx, object, patch)
		},
		Delete: func(ctx context.Context, api client.WithWatch, object client.Object, _ ...client.DeleteOption) error {
			c.writeCount++
			return errors.Join(client.IgnoreNotFound(api.Delete(ctx, object)), api.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace("ns")))
		},
	})
	config := Config{Render: trialtemplate.NewDefaultConfig(scheme), Clock: clock.RealClock{}}
	c.executor = newExecutor(t.Context(), config, intercepted, intercepted, fakePods{cluster: c})
	c.executor.managerCache, c.executor.labelledCache = fakeCache{reader: c.api}, fakeCache{reader: c.api}
	c.checkError(c.executor.RegisterWatches(func(source.Source) error { return nil }))
	return c
}

func (c *fakeCluster) checkError(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// get returns the Job or its pod, which both have the Trial's name.
func (c *fakeCluster) get[T client.Object](object T) T {
	c.Helper()
	c.checkError(c.api.Get(c.Context(), client.ObjectKeyFromObject(c.trial), object))
	return object
}

func (c *fakeCluster) CountWrites() int { return c.writeCount }

func (c *fakeCluster) RunProgram(output string) {
	c.logsByContainer["main"] = output
	job := c.get(&batchv1.Job{})
	pod := &corev1.Pod{
		Name: job.Name, Namespace: job.Namespace, UID: "pod-" + job.UID, Labels: job.Spec.Template.Labels, Spec: job.Spec.Template.Spec,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(job, batchJobKind)},
		Status:          corev1.PodStatus{Phase: corev1.PodRunning, StartTime: new(metav1.Now())},
	}
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, ContainerID: container.Name, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		})
	}
	c.checkError(c.api.Create(c.Context(), pod))
}

func (c *fakeCluster) EndProgram(exitCode int32, isEvicted bool) {
	pod, job := c.get(&corev1.Pod{}), c.get(&batchv1.Job{})
	for i := range pod.Status.ContainerStatuses {
		pod.Status.ContainerStatuses[i].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: exitCode}}
	}
	if isEvicted {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}
	}
	result := batchv1.JobCondition{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}
	pod.Status.Phase = corev1.PodSucceeded
	if exitCode != 0 {
		pod.Status.Phase, result.Type, result.Reason = corev1.PodFailed, batchv1.JobFailed, batchv1.JobReasonBackoffLimitExceeded
	}
	job.Status.Conditions = []batchv1.JobCondition{result}
	c.checkError(errors.Join(c.api.Status().Update(c.Context(), pod), c.api.Status().Update(c.Context(), job)))
}

// observe calls Observe before and after the executor's goroutines have read the logs.
func (c *fakeCluster) observe() trialcontroller.Execution {
	c.Helper()
	if c.options == nil {
		format, err := observation.NewFormat(c.trial)
		c.checkError(err)
		c.options = &trialcontroller.MetricsOptions{Format: format, Notify: func(bool) {}}
	}
	_, err := c.executor.Observe(c.Context(), c.trial, c.options)
	c.checkError(err)
	synctest.Wait()
	execution, err := c.executor.Observe(c.Context(), c.trial, c.options)
	c.checkError(err)
	return execution
}

// testWithRunningPod starts the Job of a Trial that edit has changed, and its pod.
func testWithRunningPod(t *testing.T, edit func(*v1beta1.Trial), test func(*fakeCluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t)
		edit(c.trial)
		c.checkError(c.executor.Start(t.Context(), c.trial))
		c.RunProgram("loss=9")
		test(c)
	})
}

func addContainer(trial *v1beta1.Trial, name string) {
	podSpec := apiobject.GetNestedMap(trial.Spec.RunSpec.Object, "spec", "template", "spec")
	podSpec["containers"] = []any{map[string]any{"name": "main"}, map[string]any{"name": name}}
}

func TestContract(t *testing.T) {
	executortest.TestContract(t, func(t *testing.T) (trialcontroller.Executor, executortest.Backend, *v1beta1.Trial) {
		c := newFakeCluster(t)
		return c.executor, c, c.trial
	})
}

func TestStartClassifiesCreateErrors(t *testing.T) {
	denial := apierrors.NewBadRequest(`admission webhook "policy" denied the request`)
	quota := apierrors.NewForbidden(schema.GroupResource{}, "t", errors.New("exceeded quota"))
	c := newFakeCluster(t)
	for createErr, hasExpectedClass := range map[error]func(error) bool{
		denial: reconcileerror.IsBlocked, quota: reconcileerror.IsBlocked,
		apierrors.NewInvalid(batchJobKind.GroupKind(), "t", nil): reconcileerror.IsInvalidSpec,
		apierrors.NewTimeoutError("slow", 1):                     reconcileerror.IsTransient,
	} {
		c.createErr = createErr
		if err := c.executor.Start(t.Context(), c.trial); !hasExpectedClass(err) {
			t.Errorf("for %v, Start returned %#v", createErr, err)
		}
	}
	c.createErr = nil
	c.checkError(c.api.Create(t.Context(), &batchv1.Job{Name: "t", Namespace: "ns"}))
	if err := c.executor.Start(t.Context(), c.trial); !reconcileerror.IsBlocked(err) {
		t.Errorf("with another owner's Job of that name, Start returned %#v", err)
	}
}

func TestObserveRejectsAKindThatIsNotAllowed(t *testing.T) {
	c := newFakeCluster(t)
	c.trial.Spec.RunSpec.SetKind("CronJob")
	if _, err := c.executor.Observe(t.Context(), c.trial, nil); !reconcileerror.IsInvalidSpec(err) {
		t.Errorf("Observe returned %#v", err)
	}
}

func TestOnlySyncLabelsTheJobAndPodsOfKatib(t *testing.T) {
	markAsKatibs := func(trial *v1beta1.Trial) { trial.Labels = map[string]string{katib.LabelMetrics: katib.MetricsPending} }
	testWithRunningPod(t, markAsKatibs, func(c *fakeCluster) {
		c.EndProgram(0, false)
		for _, object := range []client.Object{c.get(&batchv1.Job{}), c.get(&corev1.Pod{})} {
			object.SetLabels(nil)
			c.checkError(c.api.Update(c.Context(), object))
		}
		writeCount := c.writeCount
		if execution := c.observe(); execution.Phase != trialcontroller.PhaseUnknown || !execution.NeedsSync || c.writeCount != writeCount {
			c.Fatalf("before Sync, the execution is %+v after %d writes", execution, c.writeCount-writeCount)
		}
		c.checkError(c.executor.Sync(c.Context(), c.trial))
		if execution := c.observe(); execution.Phase != trialcontroller.PhaseSucceeded || len(execution.Attempts) != 1 || execution.NeedsSync {
			c.Errorf("after Sync, the execution is %+v", execution)
		}
	})
}

func TestSyncTerminatesAFailedPodThatASidecarKeepsRunning(t *testing.T) {
	testWithRunningPod(t, func(trial *v1beta1.Trial) { addContainer(trial, "proxy") }, func(c *fakeCluster) {
		pod := c.get(&corev1.Pod{})
		pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1}}
		c.checkError(c.api.Status().Update(c.Context(), pod))
		if execution := c.observe(); execution.NeedsSync || execution.RequeueAfter != sidecarExitTimeout {
			c.Errorf("before the timeout, the execution is %+v", execution)
		}
		time.Sleep(sidecarExitTimeout)
		needsSync := c.observe().NeedsSync
		c.checkError(c.executor.Sync(c.Context(), c.trial))
		if !needsSync || !podstatus.IsTerminatedByController(c.get(&corev1.Pod{})) {
			c.Errorf("NeedsSync is %t, and the pod is %+v", needsSync, c.get(&corev1.Pod{}))
		}
	})
}

func TestStopKeepsARetainedJobUnlessItIsQueued(t *testing.T) {
	for _, isQueued := range []bool{false, true} {
		testWithRunningPod(t, func(trial *v1beta1.Trial) { trial.Spec.Kill, trial.Spec.RetainRun = true, true }, func(c *fakeCluster) {
			job := c.get(&batchv1.Job{})
			job.Spec.Suspend, job.Spec.BackoffLimit = &isQueued, nil
			c.checkError(c.api.Update(c.Context(), job))
			c.observe()
			_, err := c.executor.Stop(c.Context(), c.trial)
			c.checkError(err)
			if isDeleted := c.observe().Phase == trialcontroller.PhaseNotStarted; isDeleted != isQueued {
				c.Fatalf("with isQueued=%t, isDeleted is %t", isQueued, isDeleted)
			}
			if isQueued {
				return
			}
			if !podstatus.IsTerminatedByController(c.get(&corev1.Pod{})) || ptr.Deref(c.get(job).Spec.BackoffLimit, 1) != 0 {
				c.Errorf("the pod is not terminated, or the Job would replace it: %+v", job.Spec)
			}
		})
	}
}

func TestAKillWaitsForTheLogUntilATimeout(t *testing.T) {
	testWithRunningPod(t, func(trial *v1beta1.Trial) { trial.Spec.Kill = true }, func(c *fakeCluster) {
		pod := c.get(&corev1.Pod{})
		pod.Spec.NodeName = "node"
		c.checkError(c.api.Update(c.Context(), pod))
		pod.Status.ContainerStatuses = nil
		c.checkError(c.api.Status().Update(c.Context(), pod))
		for _, expected := range []trialcontroller.Phase{trialcontroller.PhaseRunning, trialcontroller.PhaseNotStarted} {
			c.observe()
			_, err := c.executor.Stop(c.Context(), c.trial)
			if actual := c.observe().Phase; err != nil || actual != expected {
				c.Errorf("Stop returned %v and left the phase %d; expected %d", err, actual, expected)
			}
			time.Sleep(logOpenTimeout)
		}
	})
}

func TestDeleteIsSentOnceUntilItsExpectationExpires(t *testing.T) {
	testWithRunningPod(t, func(*v1beta1.Trial) {}, func(c *fakeCluster) {
		c.observe()
		c.writeCount = 0
		for i, delay := range []time.Duration{0, time.Second, deletionTimeout} {
			time.Sleep(delay)
			c.checkError(c.executor.Delete(c.Context(), c.trial))
			if expected := max(i, 1); c.writeCount != expected {
				c.Errorf("after call %d there are %d requests; expected %d", i, c.writeCount, expected)
			}
		}
	})
}

func TestMetricsComeFromTheTektonSidecarStep(t *testing.T) {
	edit := func(trial *v1beta1.Trial) {
		addContainer(trial, trialtemplate.TektonSidecarContainer)
		trial.Spec.MetricsCollector.Collector = &v1beta1.CollectorSpec{Kind: v1beta1.FileCollector}
	}
	testWithRunningPod(t, edit, func(c *fakeCluster) {
		c.logsByContainer[trialtemplate.TektonSidecarContainer] = "loss=0.5"
		c.EndProgram(0, false)
		attempt := c.observe().Attempts[0]
		if metric := attempt.Metrics.Metrics[0]; !attempt.IsRead || metric.Min != "0.5" || metric.Max != "0.5" {
			c.Errorf("the attempt is %+v; expected only the sidecar's value", attempt)
		}
	})
}
