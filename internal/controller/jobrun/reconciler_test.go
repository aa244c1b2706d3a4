package jobrun

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	clienttesting "k8s.io/client-go/testing"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/regatta-ml/regatta/api/condition"
	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/hpc/batch"
)

var errQuota = apierrors.NewForbidden(batchv1.Resource("jobs"), "job", errors.New("exceeded quota"))

// fixture reconciles the JobRun "run". Each test has one batch, so the controller sends no concurrent requests.
type fixture struct {
	*testing.T
	*reconciler
	clock *clocktesting.FakeClock
	// createErr and statusErr, if set, fail each create request and each status update.
	createErr, statusErr error
	createCount          int // It excludes dry runs.
	isCacheStale         bool
}

func newFixture(t *testing.T, spec regatta.JobRunSpec) *fixture {
	f := &fixture{T: t, clock: clocktesting.NewFakeClock(time.Unix(1e9, 0))}
	scheme := runtime.NewScheme()
	f.checkNoError(errors.Join(corev1.AddToScheme(scheme), batchv1.AddToScheme(scheme), ehpc.AddToScheme(scheme), regatta.AddToScheme(scheme)))
	spec.Image = "image"
	// The default tracker maintains managed fields, which makes each fixture slow to build.
	tracker := clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjectTracker(tracker).
		WithObjects(&regatta.JobRun{Name: "run", UID: "uid", Spec: spec}).
		WithStatusSubresource(&regatta.JobRun{}).WithIndex(&batchv1.Job{}, ownerUIDIndex, getOwnerUIDs).WithInterceptorFuncs(interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, o client.Object, options ...client.CreateOption) error {
			if len(options) == 0 {
				f.createCount++
			}
			if f.createErr != nil {
				return f.createErr
			}
			return c.Create(ctx, o, options...)
		},
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			if f.isCacheStale {
				return nil
			}
			return c.List(ctx, list, options...)
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, _ string, o client.Object, _ ...client.SubResourceUpdateOption) error {
			if f.statusErr != nil {
				return f.statusErr
			}
			return c.Status().Update(ctx, o)
		},
	}).Build()
	f.reconciler = &reconciler{client: c, apiReader: c, jobCache: c, clock: f.clock}
	return f
}

func newSpec(template batch.Template) regatta.JobRunSpec {
	template.CommandLine = new("train")
	return regatta.JobRunSpec{Overrides: &template}
}

func (f *fixture) checkNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) getRun() *regatta.JobRun {
	run := &regatta.JobRun{}
	f.checkNoError(f.client.Get(f.Context(), client.ObjectKey{Name: "run"}, run))
	return run
}

func (f *fixture) editSpec(edit func(*regatta.JobRunSpec)) {
	run := f.getRun()
	edit(&run.Spec)
	f.checkNoError(f.client.Update(f.Context(), run))
}

func (f *fixture) listJobs() []batchv1.Job {
	var list batchv1.JobList
	f.checkNoError(f.client.List(f.Context(), &list))
	return list.Items
}

// expectCondition reconciles once, checks the only condition and a part of its message, and returns the requeue delay.
func (f *fixture) expectCondition(expected condition.Type, message string) time.Duration {
	f.Helper()
	result, err := f.Reconcile(f.Context(), reconcile.Request{Name: "run"})
	f.checkNoError(err)
	actual := f.getRun().Status.Conditions
	if len(actual) != 1 || actual[0].Type != expected || !strings.Contains(actual[0].Message, message) {
		f.Fatalf("the conditions are %+v; expected %s with %q", actual, expected, message)
	}
	return result.RequeueAfter
}

func (f *fixture) expectCreateCount(expected int) {
	f.Helper()
	if f.createCount != expected {
		f.Fatalf("%d create requests were sent; expected %d", f.createCount, expected)
	}
}

func TestARunWaitsForItsTemplate(t *testing.T) {
	f := newFixture(t, regatta.JobRunSpec{TemplateRef: &corev1.LocalObjectReference{Name: "t"}})
	if delay := f.expectCondition(regatta.JobRunWaiting, `JobTemplate "t" does not exist`); delay != retryInterval {
		t.Errorf("the retry is after %v", delay)
	}
	resource := batch.Template{CommandLine: new("x"), ArrayRequest: new("1-5")}
	f.checkNoError(f.client.Create(t.Context(), &ehpc.JobTemplate{Name: "t", Spec: ehpc.JobTemplateSpec{Resource: resource}}))
	f.expectCondition(regatta.JobRunRunning, "")
	if status := f.getRun().Status; status.Elements != 5 || status.Round == nil || len(f.listJobs()) > 0 {
		t.Errorf("expected a stored round of 5 elements and no Job yet; the status is %+v", status)
	}
}

func TestADeniedDryRunWaitsAndAnInvalidOneFails(t *testing.T) {
	for createErr, expected := range map[error]condition.Type{
		errQuota: regatta.JobRunWaiting,
		apierrors.NewBadRequest(`admission webhook "policy" denied the request`): regatta.JobRunWaiting,
		apierrors.NewBadRequest("malformed volume"):                              regatta.JobRunFailed,
	} {
		f := newFixture(t, newSpec(batch.Template{}))
		f.createErr = createErr
		f.expectCondition(expected, createErr.Error())
		if run := f.getRun(); run.Finished() != (expected == regatta.JobRunFailed) || run.Status.Round != nil {
			t.Errorf("after %v, the status is %+v", createErr, run.Status)
		}
	}
}

func TestADeniedJobIsRetriedAfterAnInterval(t *testing.T) {
	f := newFixture(t, newSpec(batch.Template{}))
	f.expectCondition(regatta.JobRunRunning, "")
	f.createErr = errQuota
	f.expectCondition(regatta.JobRunWaiting, "exceeded quota")
	f.createErr = nil
	f.expectCondition(regatta.JobRunWaiting, "exceeded quota")
	f.expectCreateCount(1)
	f.clock.Step(retryInterval)
	f.expectCondition(regatta.JobRunRunning, "")
	f.expectCreateCount(2)
}

func TestAStaleCacheRepeatsNoCreationUntilTheExpectationExpires(t *testing.T) {
	f := newFixture(t, newSpec(batch.Template{}))
	f.isCacheStale = true
	for range 3 {
		f.expectCondition(regatta.JobRunRunning, "")
	}
	f.expectCreateCount(1)
	f.clock.Step(retryInterval)
	f.expectCondition(regatta.JobRunRunning, "")
	f.expectCreateCount(2)
}

func TestCountsAreThrottledButConditionsAreNot(t *testing.T) {
	f := newFixture(t, newSpec(batch.Template{ArrayRequest: new("1-2")}))
	f.expectCondition(regatta.JobRunRunning, "")
	f.expectCondition(regatta.JobRunRunning, "")
	job := &f.listJobs()[0]
	job.Status.CompletedIndexes = "0"
	f.checkNoError(f.client.Status().Update(t.Context(), job))
	if delay := f.expectCondition(regatta.JobRunRunning, ""); delay != statusInterval || f.getRun().Status.Succeeded != 0 {
		t.Errorf("the count was not throttled; the retry is after %v", delay)
	}
	finishJob(job, batchv1.JobFailed, "")
	f.checkNoError(f.client.Status().Update(t.Context(), job))
	f.expectCondition(regatta.JobRunFailed, "1 of 2 elements have failed")

	f.editSpec(func(spec *regatta.JobRunSpec) { spec.Rerun++ })
	f.expectCondition(regatta.JobRunRunning, "")
	if status := f.getRun().Status; status.Round.Elements != "2" || status.CompletionTime != nil {
		t.Errorf("the rerun has the status %+v; expected only element 2", status)
	}
}

func TestSuspensionPatchesAnArrayJob(t *testing.T) {
	f := newFixture(t, newSpec(batch.Template{ArrayRequest: new("1-2")}))
	f.expectCondition(regatta.JobRunRunning, "")
	f.expectCondition(regatta.JobRunRunning, "")
	for _, expected := range []condition.Type{regatta.JobRunSuspended, regatta.JobRunRunning} {
		suspend := expected == regatta.JobRunSuspended
		f.editSpec(func(spec *regatta.JobRunSpec) { spec.Suspend = suspend })
		f.expectCondition(expected, "")
		if actual := *f.listJobs()[0].Spec.Suspend; actual != suspend {
			t.Errorf("while the JobRun is %s, its Job has suspend: %t", expected, actual)
		}
	}
}

func TestNoJobIsDeletedBeforeTheStatusIsStored(t *testing.T) {
	f := newFixture(t, newSpec(batch.Template{Node: new(int64(2))}))
	f.expectCondition(regatta.JobRunRunning, "")
	f.expectCondition(regatta.JobRunRunning, "")
	f.expectCreateCount(2) // These are the Service and the Job.
	f.editSpec(func(spec *regatta.JobRunSpec) { spec.Suspend = true })
	f.statusErr = apierrors.NewServiceUnavailable("injected")
	if _, err := f.Reconcile(t.Context(), reconcile.Request{Name: "run"}); err == nil || len(f.listJobs()) != 1 {
		t.Errorf("after a failed status update, the error is %v and %d Jobs exist", err, len(f.listJobs()))
	}
	f.statusErr = nil
	f.expectCondition(regatta.JobRunSuspended, "")
	if jobs := f.listJobs(); len(jobs) > 0 {
		t.Errorf("%s was not deleted", jobs[0].Name)
	}
}
