package submit

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/workload"
)

// addParameter returns the edits that give experimentManifest the parameter y, passed by arguments.
func addParameter(arguments string) []string {
	return []string{
		"parameters: [", "parameters: [{name: y1, parameterType: int, feasibleSpace: {min: '0', max: '5'}}, ",
		"trialParameters: [", "trialParameters: [{name: y1, reference: y1}, ", "command: [first,", "command: [first, " + arguments + ",",
	}
}

func (f *fixture) createFinishedTrial(e *v1beta1.Experiment, index int32, state string) {
	trial := f.createTrial(e, index)
	trial.Spec.ParameterAssignments = []v1beta1.ParameterAssignment{{Name: "x", Value: fmt.Sprint(index)}}
	f.requireNoError(f.Update(f.Context(), trial))
	f.setStatus(trial, "{conditions: [{type: "+state+", status: 'True'}]}")
}

func TestExperimentContinuesWithAnEditedSpace(t *testing.T) {
	const start = "warmStart: {points: [{parameterAssignments: [{name: x, value: '3'}, {name: y1, value: '4'}]}]}, maxTrialCount: 3"
	withNewParameter := addParameter("--y, '${trialParameters.y1}'")
	for expected, edits := range map[string][]string{
		"x=0..99 (was 0..9); 2 trials carry over.\nIts budget of 2 trials is spent, so no new trial runs; maxTrialCount: 12": {"'9'", "'99'"},
		"x=0..1:1 (was 0..9); 2 trials carry over, 1 of them outside the new ranges":                                         {"'9'", "'1'"},
		"y1=0..5 (new; its value in earlier trials is unknown); 2 trials":                                                    withNewParameter,

		"assumed to have run with 4), the start point x=3 y1=4": append([]string{"maxTrialCount: 2", start}, withNewParameter...),
	} {
		f := newFixture(t)
		first := f.mustSubmit[*v1beta1.Experiment](options{}, experimentManifest)
		f.setStatus(first, exhaustedStatus)
		f.createFinishedTrial(first, 1, "Succeeded")
		f.createFinishedTrial(first, 2, "Succeeded")
		edited := f.mustSubmit[*v1beta1.Experiment](options{}, editManifest(experimentManifest, edits...))
		if edited.UID != first.UID || edited.Spec.Rerun != 1 || !strings.Contains(f.output.String(), expected) {
			t.Errorf("spec.rerun is %d and the output is %q; expected 1 and %q", edited.Spec.Rerun, f.output.String(), expected)
		}
		resubmitted := f.mustSubmit[*v1beta1.Experiment](options{}, editManifest(experimentManifest, edits...))
		f.expectEqual("the spec after the same manifest again", resubmitted.Spec, edited.Spec)
	}
}

func TestRemovedParameterBecomesAConstant(t *testing.T) {
	f := newFixture(t)
	first := f.mustSubmit[*v1beta1.Experiment](options{}, editManifest(experimentManifest, addParameter("--y, '${trialParameters.y1}'")...))
	f.expectUsageError(f.getSubmitError(options{}, experimentManifest), "y1 is no longer a parameter, and no literal replaces it")
	withLiteral := editManifest(experimentManifest, "command: [first,", "command: [first, --y, '4',")
	for range 2 {
		e := f.mustSubmit[*v1beta1.Experiment](options{}, withLiteral)
		f.expectEqual("the template", e.Spec.TrialTemplate, first.Spec.TrialTemplate)
		f.expectEqual("the parameter and spec.rerun", fmt.Sprint(workload.FormatParameter(e.Spec.Parameters[1]), " ", e.Spec.Rerun), "y1=4 1")
	}
}

func TestSpaceEditIsRejectedIfResultsWouldBeIncomparable(t *testing.T) {
	f := newFixture(t)
	f.mustSubmit[*v1beta1.Experiment](options{}, experimentManifest)
	otherImage := append(addParameter("'${trialParameters.y1}'"), "image: i", "image: j")
	f.expectUsageError(f.getSubmitError(options{}, editManifest(experimentManifest, otherImage...)), "containers[0] (main).image;")
	otherArgument := editManifest(experimentManifest, addParameter("--fast, --y, '${trialParameters.y1}'")...)
	f.expectUsageError(f.getSubmitError(options{}, otherArgument), "Its command is: first {x}")

	hyperband := editManifest(experimentManifest, "e-1", "e-2", "resumePolicy", `algorithm: {algorithmName: hyperband,
    algorithmSettings: [{name: resource_name, value: x}, {name: r_l, value: '9'}]}, resumePolicy`)
	f.mustSubmit[*v1beta1.Experiment](options{}, hyperband)
	f.expectUsageError(f.getSubmitError(options{}, editManifest(hyperband, "min: '0'", "min: '1'")), "because hyperband")
}

func TestMarkForRetry(t *testing.T) {
	f := newFixture(t)
	stored := f.mustSubmit[*v1beta1.Experiment](options{}, experimentManifest)
	for i, state := range []string{"Succeeded", "Failed", "Killed", "MetricsUnavailable", "Running"} {
		f.createFinishedTrial(stored, int32(i+1), state)
	}
	mark := func(e *v1beta1.Experiment, references ...string) error {
		_, err := workload.Adapt(e).(workload.Retrier).MarkForRetry(t.Context(), f.Client, references)
		return err
	}
	for reference, fragment := range map[string]string{"1": "is Succeeded", "5": "has not finished", "6": `has no trial "6"`} {
		f.expectUsageError(mark(stored.DeepCopy(), reference), fragment)
	}
	e := stored.DeepCopy()
	f.requireNoError(mark(e, "3", "2", "3"))
	f.expectUsageError(mark(e, e.Spec.RerunTrials[0]), "scheduled again already")
	f.requireNoError(mark(e))
	f.expectEqual("the fields", []int32{int32(len(e.Spec.RerunTrials)), e.Spec.RerunFailedThrough, e.Spec.Rerun}, []int32{2, 4, 2})
	if err := mark(e); !errors.Is(err, workload.ErrNothingToRetry) {
		t.Errorf("a repeated retry gives %v", err)
	}
}
