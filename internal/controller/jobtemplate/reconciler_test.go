package jobtemplate

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	"github.com/regatta-ml/regatta/test/compare"
	"github.com/regatta-ml/regatta/test/fakeehpc"
)

const listAction, createAction = "ListJobTemplates", "CreateJobTemplate"

type fixture struct {
	*testing.T
	*reconciler
	server *fakeehpc.Server
	clock  *clocktesting.FakeClock
	events chan string
	// patchErr and statusErr, if set, fail the controller's patches and status updates.
	patchErr, statusErr error
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, server: fakeehpc.Start(t), clock: clocktesting.NewFakeClock(time.Unix(1e9, 0)), events: make(chan string, 10)}
	scheme := runtime.NewScheme()
	f.checkNoError(errors.Join(corev1.AddToScheme(scheme), ehpc.AddToScheme(scheme)))
	// The default tracker maintains managed fields, which makes each fixture slow to build.
	tracker := clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjectTracker(tracker).
		WithStatusSubresource(&ehpc.JobTemplate{}).WithInterceptorFuncs(interceptor.Funcs{
		Patch: func(ctx context.Context, c client.WithWatch, o client.Object, patch client.Patch, _ ...client.PatchOption) error {
			if f.patchErr != nil {
				return f.patchErr
			}
			return c.Patch(ctx, o, patch)
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, _ string, o client.Object, _ ...client.SubResourceUpdateOption) error {
			if f.statusErr != nil {
				return f.statusErr
			}
			return c.Status().Update(ctx, o)
		},
	}).Build()
	config := NewDefaultConfig()
	config.Enabled, config.Endpoints = true, []string{f.server.URL}
	f.reconciler = &reconciler{c, c, &events.FakeRecorder{Events: f.events}, config, f.clock}
	f.setSecret("account", "provider", f.server.FormatProvider(""))
	return f
}

func (f *fixture) checkNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) setSecret(name, key, value string) {
	secret := &corev1.Secret{Name: name, Data: map[string][]byte{key: []byte(value)}}
	f.checkNoError(client.IgnoreNotFound(f.client.Delete(f.Context(), secret)))
	f.checkNoError(f.client.Create(f.Context(), secret))
}

// createTemplate stores a JobTemplate with a provider, a name and a command, in addition to spec.
func (f *fixture) createTemplate(name string, spec ehpc.JobTemplateSpec) {
	spec.ProviderRef.Name, spec.Resource.JobTemplateName, spec.Resource.CommandLine = "account", &name, new("train")
	f.checkNoError(f.client.Create(f.Context(), &ehpc.JobTemplate{Name: name, UID: types.UID("uid-" + name), Spec: spec}))
}

// getTemplate returns nil if the JobTemplate does not exist.
func (f *fixture) getTemplate(name string) *ehpc.JobTemplate {
	template := &ehpc.JobTemplate{}
	err := f.client.Get(f.Context(), client.ObjectKey{Name: name}, template)
	if apierrors.IsNotFound(err) {
		return nil
	}
	f.checkNoError(err)
	return template
}

func (f *fixture) editSpec(edit func(*ehpc.JobTemplateSpec)) {
	template := f.getTemplate("job")
	edit(&template.Spec)
	f.checkNoError(f.client.Update(f.Context(), template))
}

func (f *fixture) reconcileOnce(name string) (reconcile.Result, error) {
	result, err := f.Reconcile(f.Context(), reconcile.Request{Name: name})
	fakeehpc.CheckNoCredentials(f, fmt.Sprint(err, f.getTemplate(name)))
	return result, err
}

// expectPhase reconciles once, checks the phase and a part of the condition's message, and returns status.id.
func (f *fixture) expectPhase(name string, phase ehpc.Phase, message string) string {
	f.Helper()
	_, err := f.reconcileOnce(name)
	status := f.getTemplate(name).Status
	if status.Phase != phase || !strings.Contains(fmt.Sprint(status.Conditions), message) {
		f.Fatalf("%s is %s with %v and the error %v; expected %s with %q", name, status.Phase, status.Conditions, err, phase, message)
	}
	return status.ID
}

func (f *fixture) expectCurrent(name string) (id string) {
	f.Helper()
	return f.expectPhase(name, ehpc.PhaseCurrent, "[]")
}

func (f *fixture) requestDeletion(name string) {
	f.checkNoError(f.client.Delete(f.Context(), &ehpc.JobTemplate{Name: name}))
}

func (f *fixture) expectDeleted(name string) {
	f.Helper()
	if _, err := f.reconcileOnce(name); err != nil || f.getTemplate(name) != nil {
		f.Fatalf("%s still exists, or the reconcile failed: %v", name, err)
	}
}

func (f *fixture) getRemoteIDs(name string) []string {
	ids := []string{}
	for _, template := range f.server.GetTemplates(name) {
		ids = append(ids, template["Id"])
	}
	return ids
}

func TestASyncedTemplateCausesNoWritesUntilItDrifts(t *testing.T) {
	f := newFixture(t)
	f.createTemplate("job", ehpc.JobTemplateSpec{Resource: ehpc.JobTemplateSpecResource{Mem: new("1gb")}}) // E-HPC stores 1GB.
	id, version := f.expectCurrent("job"), f.getTemplate("job").ResourceVersion
	result, err := f.reconcileOnce("job")
	checkEqual(t, "the error, the version and the edits", []any{nil, version, 0},
		[]any{err, f.getTemplate("job").ResourceVersion, f.server.CountCalls("EditJobTemplate")})
	if result.RequeueAfter < f.config.ResyncInterval {
		t.Errorf("the next resync is after %v", result.RequeueAfter)
	}

	f.server.WithData(func(data *fakeehpc.Data) { data.Templates[0]["Name"], data.Templates[0]["Gpu"] = "renamed", "8" })
	checkEqual(t, "the ID after the repair", id, f.expectCurrent("job"))
	checkEqual(t, "the repaired Gpu", "0", f.server.GetTemplates("job")[0]["Gpu"])
}

func TestNoFailedRequestCreatesADuplicate(t *testing.T) {
	f := newFixture(t)
	existingID := f.server.AddTemplate(fakeehpc.Template{"Name": "job", "CommandLine": "train"})
	f.server.SetFaults(createAction, "400 Throttling", "500 UnknownError", fakeehpc.LostResponse)
	f.createTemplate("job", ehpc.JobTemplateSpec{})
	f.expectPhase("job", ehpc.PhaseInProgress, "Throttling")
	f.expectPhase("job", ehpc.PhaseInProgress, "UnknownError")
	f.clock.Step(f.config.ConsistencyTimeout)
	f.expectPhase("job", ehpc.PhaseInProgress, "the result of CreateJobTemplate is unknown; waiting 60s")
	checkEqual(t, "the creations before the timeout", 2, f.server.CountCalls(createAction))

	f.clock.Step(time.Second)
	f.expectPhase("job", ehpc.PhaseInProgress, "no complete response")
	id := f.expectCurrent("job")
	checkEqual(t, "the templates in E-HPC", []string{existingID, id}, f.getRemoteIDs("job"))

	f.server.SetFaults("DeleteJobTemplates", "409 PartFailure", fakeehpc.LostResponse)
	f.requestDeletion("job")
	f.expectPhase("job", ehpc.PhaseTerminating, "PartFailure")
	f.expectPhase("job", ehpc.PhaseTerminating, "no complete response")
	f.expectDeleted("job")
	checkEqual(t, "the remaining templates", []string{existingID}, f.getRemoteIDs("job"))
}

func TestNothingIsCreatedUnlessTheIntentIsStored(t *testing.T) {
	f := newFixture(t)
	f.createTemplate("job", ehpc.JobTemplateSpec{})
	f.statusErr = apierrors.NewServiceUnavailable("injected")
	_, err := f.reconcileOnce("job")
	checkEqual(t, "the error and the creations", []any{"injected", 0}, []any{fmt.Sprint(err), f.server.CountCalls(createAction)})
}

func TestOnlyOneJobTemplateAdoptsAnID(t *testing.T) {
	f := newFixture(t)
	for i := range 120 { // The template to adopt is on the third page.
		f.server.AddTemplate(fakeehpc.Template{"Name": fmt.Sprint("job", i), "CommandLine": "train"})
	}
	f.createTemplate("job", ehpc.JobTemplateSpec{})
	checkEqual(t, "the new template", []string{f.expectCurrent("job")}, f.getRemoteIDs("job"))

	id := f.server.AddTemplate(fakeehpc.Template{"Name": "manual", "CommandLine": "old", "Queue": "q"})
	for name, id := range map[string]string{"adopted": id, "copied": id, "typo": "no-such"} {
		f.createTemplate(name, ehpc.JobTemplateSpec{Resource: ehpc.JobTemplateSpecResource{ID: id}})
	}
	checkEqual(t, "the adopted ID", id, f.expectCurrent("adopted"))
	checkEqual(t, "the adopted queue", "", f.server.GetTemplates("adopted")[0]["Queue"])
	f.expectPhase("typo", ehpc.PhaseFailed, "no template with the ID no-such")
	f.expectPhase("copied", ehpc.PhaseFailed, "another JobTemplate has this ID")
	f.requestDeletion("copied")
	f.expectDeleted("copied")
	checkEqual(t, "the adopted template", []string{id}, f.getRemoteIDs("adopted"))
	checkEqual(t, "the creations", 1, f.server.CountCalls(createAction))
}

// newUnclearedFixture returns a fixture in which the spec of "job" has dropped queue, and E-HPC does not clear it.
func newUnclearedFixture(t *testing.T, policy ehpc.UpdatePolicy) (f *fixture, id string) {
	f = newFixture(t)
	f.server.WithData(func(data *fakeehpc.Data) { data.IgnoresBlanks = true })
	resource := ehpc.JobTemplateSpecResource{Queue: new("q"), Mem: new("1GB")}
	f.createTemplate("job", ehpc.JobTemplateSpec{UpdatePolicy: policy, Resource: resource})
	id = f.expectCurrent("job")
	f.editSpec(func(spec *ehpc.JobTemplateSpec) { spec.Resource.Queue = nil })
	return f, id
}

func TestAnUnclearedFieldReplacesTheTemplateAfterAnUninterruptedTimeout(t *testing.T) {
	for name, interrupt := range map[string]func(*fixture){
		"a transient error": func(f *fixture) {
			f.server.SetFaults(listAction, "400 Throttling")
			f.expectPhase("job", ehpc.PhaseInProgress, "Throttling")
		},
		"a permanent error": func(f *fixture) {
			f.server.SetFaults(listAction, "403 Forbidden")
			f.expectPhase("job", ehpc.PhaseFailed, "Forbidden")
		},
		"another field": func(f *fixture) {
			f.editSpec(func(spec *ehpc.JobTemplateSpec) { spec.Resource.Mem = nil })
			f.expectPhase("job", ehpc.PhaseInProgress, "not cleared Mem")
			f.editSpec(func(spec *ehpc.JobTemplateSpec) { spec.Resource.Mem = new("1GB") })
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, oldID := newUnclearedFixture(t, ehpc.UpdatePolicyDestroy)
			f.expectPhase("job", ehpc.PhaseInProgress, "not cleared Queue")
			f.clock.Step(time.Hour)
			interrupt(f)
			for _, delay := range []time.Duration{time.Hour, f.config.ConsistencyTimeout - time.Second} {
				f.clock.Step(delay)
				f.expectPhase("job", ehpc.PhaseInProgress, "not cleared Queue")
			}
			checkEqual(t, "the templates before the timeout", []string{oldID}, f.getRemoteIDs("job"))

			f.clock.Step(time.Second)
			newID := f.expectCurrent("job")
			checkEqual(t, "the templates after the timeout", []string{newID}, f.getRemoteIDs("job"))
			if newID == oldID || f.server.GetTemplates("job")[0]["Queue"] != "" {
				t.Errorf("the template was not replaced: %v", f.server.GetTemplates("job"))
			}
		})
	}
}

func TestDoNotDestroyForbidsANewID(t *testing.T) {
	f, id := newUnclearedFixture(t, ehpc.UpdatePolicyDoNotDestroy)
	for range 2 {
		f.expectPhase("job", ehpc.PhaseFailed, "an edit did not clear Queue")
		f.clock.Step(time.Hour)
	}
	checkEqual(t, "the templates", []string{id}, f.getRemoteIDs("job"))
	f.server.WithData(func(data *fakeehpc.Data) { data.Templates = nil })
	f.expectPhase("job", ehpc.PhaseFailed, "is no longer in E-HPC")
	checkEqual(t, "the creations", 1, f.server.CountCalls(createAction))
}

func TestTheStateIsStoredInABackend(t *testing.T) {
	f := newFixture(t)
	f.setSecret("backend", "s3", "{}")
	f.createTemplate("job", ehpc.JobTemplateSpec{BackendRef: &corev1.LocalObjectReference{Name: "backend"}})
	f.expectPhase("job", ehpc.PhaseFailed, `secret "backend": the backend s3 is not supported`)

	// While the state is locked, only status.creating has the ID, and it must outlast the timeout and a rename.
	f.setSecret("backend", "http", f.server.FormatBackend())
	f.server.WithData(func(data *fakeehpc.Data) { data.LockID = "other" })
	f.expectPhase("job", ehpc.PhaseInProgress, "locked")
	f.clock.Step(time.Hour)
	f.server.WithData(func(data *fakeehpc.Data) { data.Templates[0]["Name"] = "renamed" })
	f.expectPhase("job", ehpc.PhaseInProgress, "locked")

	f.server.WithData(func(data *fakeehpc.Data) { data.LockID = "uid-job" }) // A crash during a write leaves this lock.
	id := f.expectCurrent("job")
	file, lockID := f.server.GetState()
	if !strings.Contains(file, id) || !strings.Contains(file, `"regatta__job"`) || lockID != "" {
		t.Errorf("the state file is %s, and the lock %q", file, lockID)
	}
	f.expectCurrent("job")
	laterFile, _ := f.server.GetState()
	checkEqual(t, "the file after a resync, whether spec.state is nil, and the creations", []any{file, true, 1},
		[]any{laterFile, f.getTemplate("job").Spec.State == nil, f.server.CountCalls(createAction)})

	f.requestDeletion("job")
	f.expectDeleted("job")
	file, _ = f.server.GetState()
	checkEqual(t, "the remaining state and templates", []any{"", 0}, []any{file, len(f.getRemoteIDs("job"))})
}

func TestDeletionOrphansATemplateThatCannotBeReached(t *testing.T) {
	for expected, disconnect := range map[string]func(*fixture){
		`secret "account": not found`: func(f *fixture) { f.checkNoError(f.client.Delete(f.Context(), &corev1.Secret{Name: "account"})) },
		"syncing to E-HPC is off":     func(f *fixture) { f.config.Enabled = false },
	} {
		f := newFixture(t)
		f.createTemplate("job", ehpc.JobTemplateSpec{})
		id := f.expectCurrent("job")
		disconnect(f)
		f.requestDeletion("job")

		// A status update enqueues nothing, so only the returned error makes the controller retry.
		f.patchErr = apierrors.NewServiceUnavailable("injected")
		if _, err := f.reconcileOnce("job"); err == nil {
			t.Errorf("%s: the failed removal of the finalizer is not retried", expected)
		}
		f.patchErr = nil
		f.expectDeleted("job")
		if event := <-f.events; !strings.Contains(event, "Orphaned Template "+id+" is left in E-HPC: "+expected) {
			t.Errorf("the event is %q", event)
		}
		checkEqual(t, "the templates", []string{id}, f.getRemoteIDs("job"))
	}
}

func TestDoNotTerminateKeepsTheFinalizer(t *testing.T) {
	f := newFixture(t)
	f.createTemplate("job", ehpc.JobTemplateSpec{TerminationPolicy: ehpc.TerminationPolicyDoNotTerminate})
	id := f.expectCurrent("job")
	f.requestDeletion("job")
	f.expectPhase("job", ehpc.PhaseTerminating, ehpc.ProtectedMessage)
	checkEqual(t, "the templates", []string{id}, f.getRemoteIDs("job"))
}

func TestATemplateWithoutAProviderIsOnlyValidated(t *testing.T) {
	f := newFixture(t)
	f.createTemplate("job", ehpc.JobTemplateSpec{Resource: ehpc.JobTemplateSpecResource{ClockTime: new("soon")}})
	id := f.expectCurrent("job")
	f.editSpec(func(spec *ehpc.JobTemplateSpec) { spec.ProviderRef.Name = "" })
	f.expectPhase("job", ehpc.PhaseFailed, "the template cannot run: clockTime")
	result, err := f.reconcileOnce("job")
	checkEqual(t, "the retry, the finalizers and the templates", []any{true, nil, 0, []string{id}},
		[]any{result.IsZero(), err, len(f.getTemplate("job").Finalizers), f.getRemoteIDs("job")})

	f.editSpec(func(spec *ehpc.JobTemplateSpec) { spec.Resource.ClockTime = nil })
	f.expectCurrent("job")
}

func checkEqual(t *testing.T, subject string, expected, actual any) {
	t.Helper()
	if diff := compare.Diff(expected, actual); diff != "" {
		t.Errorf("%s (-expected +actual):\n%s", subject, diff)
	}
}
