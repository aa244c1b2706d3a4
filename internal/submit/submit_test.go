package submit

import (
	"errors"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/kube/kueue"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/workload"
)

type options = workload.SubmitOptions

const templateManifest = `{apiVersion: ehpc.alicloud.kubeform.com/v1alpha1, kind: JobTemplate, metadata: {name: t},
  spec: {resource: {jobTemplateName: t, commandLine: first}}}`

// Stored workloads hold these digests, so any change to their computation would make them conflict with their own manifests.
func TestDigestsAreThoseOfEarlierReleases(t *testing.T) {
	f := newLocalFixture(t)
	job := f.mustSubmit[*batchv1.Job](options{}, jobManifest, configMapManifest)
	run := f.mustSubmit[*regatta.JobRun](options{}, templateManifest)
	f.expectEqual("the Job's digests", job.Annotations[workload.AnnotationDigests],
		`{"configmap/code":"d28e10988be93c26","spec":"4135b9bcf662c838"}`)
	f.expectEqual("the JobRun's digests", run.Annotations[workload.AnnotationDigests],
		`{"spec":"ea3cead8456c066c","template":"9dba66139e311585"}`)
	f.expectEqual("the attached annotation", job.Annotations[wellknown.AnnotationAttached], "true")
}

func TestOnlyAnUnchangedManifestContinuesAJob(t *testing.T) {
	f := newFixture(t)
	first := f.mustSubmit[*batchv1.Job](options{}, jobManifest, configMapManifest)
	f.expectEqual("the resubmitted Job", f.mustSubmit[*batchv1.Job](options{}, jobManifest, configMapManifest), first)

	otherSpec, otherConfigMap := editManifest(jobManifest, "first", "second"), editManifest(configMapManifest, "version1", "version2")
	f.expectUsageError(f.getSubmitError(options{}, otherSpec), "job/j was run before with another spec")
	f.expectUsageError(f.getSubmitError(options{}, jobManifest, otherConfigMap), "another configmap/code")
	f.expectUsageError(f.getSubmitError(options{}, otherConfigMap), "the unfinished job/j uses configmap/code")
	var configMap corev1.ConfigMap
	f.requireNoError(f.Get(t.Context(), client.ObjectKey{Namespace: "ns", Name: "code"}, &configMap))
	f.expectEqual("the ConfigMap after the rejections", configMap.Data["file"], "version1")

	replacement := f.mustSubmit[*batchv1.Job](options{Replace: true}, otherSpec, otherConfigMap)
	if replacement.UID == first.UID || replacement.Spec.Template.Spec.Containers[0].Command[0] != "second" {
		t.Errorf("Replace gave %+v", replacement)
	}
	f.setStatus(replacement, completeStatus)
	f.requireNoError(f.getSubmitError(options{}, configMapManifest))
}

func TestOneRejectedInputPreventsAllWrites(t *testing.T) {
	f := newFixture(t)
	f.createErr = apierrors.NewForbidden(schema.GroupResource{Resource: "jobs"}, "j", errors.New("exceeded quota"))
	f.expectUsageError(f.getSubmitError(options{}, configMapManifest, jobManifest), "exceeded quota")
	var configMaps corev1.ConfigMapList
	f.requireNoError(f.List(t.Context(), &configMaps))
	f.expectEqual("the number of ConfigMaps", len(configMaps.Items), 0)

	f.createErr = apierrors.NewTimeoutError("slow", 1)
	if err := f.getSubmitError(options{}, jobManifest); !apierrors.IsTimeout(err) || errors.As(err, new(workload.UsageError)) {
		t.Errorf("a timeout gave %v", err)
	}
}

func TestJobRunIsRerunOnlyIfRequestedOrNeverStarted(t *testing.T) {
	const failed = "completionTime: '2030-01-01T00:00:00Z', conditions: [{type: Failed, status: 'True'}]"
	edited := editManifest(jobRunManifest, "first", "second")
	for name, c := range map[string]struct {
		status, manifest        string
		rerunFailed, isRejected bool
		expectedRerun           int32
	}{
		"failed":                  {status: "elements: 2, failed: 1, " + failed, manifest: jobRunManifest},
		"failed, edited":          {status: "elements: 2, failed: 1, " + failed, manifest: edited, isRejected: true},
		"failed, edited, rerun":   {status: "elements: 2, failed: 1, " + failed, manifest: edited, rerunFailed: true, expectedRerun: 1},
		"running, rerun":          {status: "elements: 2, failed: 1", manifest: jobRunManifest, rerunFailed: true, expectedRerun: 1},
		"running, edited, rerun":  {status: "elements: 2, failed: 1", manifest: edited, rerunFailed: true, isRejected: true},
		"no failed element":       {status: "elements: 2", manifest: jobRunManifest, rerunFailed: true},
		"never started and fixed": {status: failed, manifest: edited, expectedRerun: 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.setStatus(f.mustSubmit[*regatta.JobRun](options{}, jobRunManifest), "{"+c.status+"}")
			if c.isRejected {
				f.expectUsageError(f.getSubmitError(options{RerunFailed: c.rerunFailed}, c.manifest), "another spec")
				return
			}
			run := f.mustSubmit[*regatta.JobRun](options{RerunFailed: c.rerunFailed}, c.manifest)
			f.expectEqual("spec.rerun", run.Spec.Rerun, c.expectedRerun)
			f.expectEqual("whether the edit was applied", *run.Spec.Overrides.CommandLine == "second", c.manifest == edited)
			f.requireNoError(f.getSubmitError(options{}, c.manifest))
		})
	}
}

const exhaustedStatus = `{trials: 2, trialsSucceeded: 2, currentOptimalTrial: {bestTrialName: best},
  conditions: [{type: Succeeded, status: 'True', reason: ExperimentMaxTrialsReached}]}`

func TestExperimentAcceptsOnlyEditableFields(t *testing.T) {
	f := newFixture(t)
	f.setStatus(f.mustSubmit[*v1beta1.Experiment](options{}, experimentManifest), exhaustedStatus)
	f.expectEqual("spec.rerun with no edit", f.mustSubmit[*v1beta1.Experiment](options{}, experimentManifest).Spec.Rerun, 0)

	otherImage := editManifest(experimentManifest, "image: i", "image: j")
	f.expectUsageError(f.getSubmitError(options{}, otherImage), "containers[0] (main).image; change metadata.name")
	f.expectUsageError(f.getSubmitError(options{IsFromFlags: true}, otherImage), "give another --name")
	neverResumed := editManifest(experimentManifest, "maxTrialCount: 2", "maxTrialCount: 3", "LongRunning", "Never")
	f.expectUsageError(f.getSubmitError(options{}, neverResumed), "its resumePolicy is Never")

	e := f.mustSubmit[*v1beta1.Experiment](options{}, editManifest(experimentManifest, "maxTrialCount: 2", "maxTrialCount: 3"))
	f.expectEqual("the budget and spec.rerun", []int32{*e.Spec.MaxTrialCount, e.Spec.Rerun}, []int32{3, 1})
}

func TestRerunFailedCoversTheFailedTrials(t *testing.T) {
	f := newFixture(t)
	e := f.mustSubmit[*v1beta1.Experiment](options{}, experimentManifest)
	f.setStatus(f.createTrial(e, 1), "{lastFailure: {exitCode: 1}, conditions: [{type: Failed, status: 'True'}]}")
	f.createTrial(e, 2)
	e = f.mustSubmit[*v1beta1.Experiment](options{RerunFailed: true}, experimentManifest)
	f.expectEqual("spec.rerunFailedThrough and spec.rerun", []int32{e.Spec.RerunFailedThrough, e.Spec.Rerun}, []int32{1, 1})
}

func TestUnusableQueueIsAnErrorOnlyIfRequired(t *testing.T) {
	f := newFixture(t)
	inputs := f.mustLoad(jobManifest, configMapManifest)
	f.expectUsageError(SetQueueLabel(inputs, "Not Valid"), "cannot be a LocalQueue")
	f.requireNoError(SetQueueLabel(inputs, "gpus"))
	f.expectEqual("the queues", []string{kueue.GetQueueName(inputs[0].Object), kueue.GetQueueName(inputs[1].Object)}, []string{"gpus", ""})

	_, err := f.Submit(t.Context(), inputs, options{RequireQueue: true})
	f.expectUsageError(err, "the cluster has no Kueue")
	objects, err := f.Submit(t.Context(), inputs, options{})
	f.requireNoError(err)
	f.expectEqual("whether there was a warning", strings.Contains(f.output.String(), "the cluster has no Kueue"), true)
	f.expectUsageError(f.SetSuspended(t.Context(), objects[0], true), "Kueue would undo that")
}

func TestSetSuspended(t *testing.T) {
	f := newFixture(t)
	job := f.mustSubmit[*batchv1.Job](options{}, jobManifest)
	for _, expected := range []string{"Suspended", "Running"} {
		f.requireNoError(f.SetSuspended(t.Context(), job, expected == "Suspended"))
		f.expectEqual("the state", workload.GetStatus(job).State, expected)
	}
	f.setStatus(job, completeStatus)
	f.expectUsageError(f.SetSuspended(t.Context(), job, true), "job/j has finished")

	queued := editManifest(experimentManifest, "name: e-1", "name: e-1, labels: {"+kueue.LabelQueueName+": gpus}")
	e := f.mustSubmit[*v1beta1.Experiment](options{}, queued)
	f.requireNoError(f.SetSuspended(t.Context(), e, true))
	f.expectEqual("spec.suspend of a queued Experiment", e.Spec.Suspend, true)
}

func TestLoadReportsEveryProblem(t *testing.T) {
	f := newFixture(t)
	_, err := f.loadInputs(jobManifest, jobManifest, editManifest(jobRunManifest, "name: r", "name: R"),
		"{apiVersion: v1, kind: Pod, metadata: {name: p}}", "{apiVersion: v2, kind: Secret}", "{apiVersion: v1, kind: Secret}")
	for _, fragment := range []string{
		"job/j is also defined", `metadata.name: Invalid value: "R"`, "cannot run the kind Pod", "v2 is not served for Secret; use v1",
		"missing; give the Secret a name",
	} {
		f.expectUsageError(err, fragment)
	}
	f.expectUsageError(SetImage(f.mustLoad(jobManifest), "other"), "--image is for a batch script")
}

func TestScriptLosesItsDefaultOutputFileInAnImage(t *testing.T) {
	f := newLocalFixture(t)
	inputs := f.mustLoad("#!/bin/sh\n#SBATCH -t 1\ntrue\n")
	hasOutputFile := func() bool { return inputs[0].Decode().(*regatta.JobRun).Spec.Overrides.StdoutRedirectPath != nil }
	f.expectEqual("whether it has an output file as a process", hasOutputFile(), true)
	f.requireNoError(SetImage(inputs, "image"))
	f.expectEqual("whether it has an output file in an image", hasOutputFile(), false)
}
