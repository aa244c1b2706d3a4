package workload

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

// Merge applies the editable fields of the submitted Experiment, and restarts a finished one if the edit can change its result.
func (a experimentAdapter) Merge(ctx context.Context, c *Client, in *Input, changedPart string, opts SubmitOptions) error {
	e, stored, desired := a.Object, a.Object.DeepCopy(), in.Decode().(*v1beta1.Experiment)
	if err := a.applyEditableFields(in, desired, changedPart, opts); err != nil {
		return err
	}

	hasNewSpace := !haveSameParameters(stored, e) || !haveSamePoints(stored, e)
	hasNewReading := !equality.Semantic.DeepEqual(stored.Spec.Objective, e.Spec.Objective) ||
		!equality.Semantic.DeepEqual(stored.Spec.MetricsCollectorSpec, e.Spec.MetricsCollectorSpec)
	hasMoreBudget := stored.Finished() && hasRaisedBudget(&stored.Spec, &e.Spec)
	invalidatesResult := hasNewReading && stored.Status.CurrentOptimalTrial.BestTrialName != ""
	needsResume := hasMoreBudget || invalidatesResult || hasNewSpace
	forbidsResume := stored.Finished() && e.Spec.ResumePolicy == v1beta1.NeverResume && !opts.RerunFailed
	if needsResume && forbidsResume {
		return in.Rejectf("spec.resumePolicy",
			"%s has finished, and its resumePolicy is Never; set it to LongRunning to continue with the new %s",
			in.GetTitle(), findDifferingField(stored, e))
	}
	if hasNewReading && stored.Status.Trials > 0 {
		in.Printf("%s now reads its metrics in another way. The logs of its finished trials are read again.", in.GetTitle())
	}

	hasNewCode, err := a.mergeCode(ctx, c, in, desired.Spec.Code, opts.KeepResults)
	if err != nil {
		return err
	}
	if opts.RerunFailed {
		if err := a.markFailedTrialsForRerun(ctx, c, in); err != nil {
			return err
		}
	}
	if hasNewSpace {
		if err := a.reportSpaceEdit(ctx, c, in, stored, opts); err != nil {
			return err
		}
	}
	for _, name := range desired.Spec.RerunTrials {
		if !slices.Contains(e.Spec.RerunTrials, name) {
			e.Spec.RerunTrials = append(e.Spec.RerunTrials, name)
		}
	}
	hasNewReruns := e.Spec.RerunFailedThrough != stored.Spec.RerunFailedThrough || len(e.Spec.RerunTrials) > len(stored.Spec.RerunTrials)
	hasNewTrials := hasMoreBudget || hasNewCode || hasNewSpace || hasNewReruns
	if hasNewReading || hasNewTrials {
		e.Spec.Rerun = max(e.Spec.Rerun, e.Status.Rerun) + 1
	}

	for _, key := range []string{wellknown.AnnotationSharedGPUs, wellknown.AnnotationTuneArguments} {
		delete(e.Annotations, key)
		if value, isSet := desired.Annotations[key]; isSet {
			metav1.SetMetaDataAnnotation(&e.ObjectMeta, key, value)
		}
	}
	return nil
}

// applyEditableFields edits the stored Experiment to match desired, or rejects a difference that would make its results incomparable.
func (a experimentAdapter) applyEditableFields(in *Input, desired *v1beta1.Experiment, changedPart string, opts SubmitOptions) error {
	e, stored := a.Object, a.Object.DeepCopy()
	fix := fmt.Sprintf("change metadata.name to start another search; with warmStart: {experiments: [%s]} it builds on these results", e.Name)
	if opts.IsFromFlags {
		fix = "give another --name, or none, to start another search"
	}
	if err := copySpace(e, desired); err != nil {
		return in.Rejectf("", "%s cannot continue: %v, or %s. Nothing is deleted that way", in.GetTitle(), err, fix)
	}
	copyEditableFields(e, desired)
	if field := cmp.Or(changedPart, findDifferingField(e, desired)); field != "" {
		var storedCommand string
		command := trialtemplate.FormatTemplateCommand(stored.Spec.TrialTemplate)
		if command != "" && command != trialtemplate.FormatTemplateCommand(desired.Spec.TrialTemplate) {
			storedCommand = ". Its command is: " + command
		}
		return in.Rejectf("", "%s was run before with another %s; %s. Nothing is deleted that way%s", in.GetTitle(), field, fix, storedCommand)
	}
	if haveSameParameters(stored, e) {
		return nil
	}
	if hasSchedule(e) {
		return in.Rejectf("", "%s cannot continue with other ranges, because %s compares and promotes the trials of one space; %s",
			in.GetTitle(), e.Spec.Algorithm.AlgorithmName, fix)
	}
	return in.Reject(trialtemplate.Check(e))
}

// CanContinueAs reports whether two Experiments have the same parameters, and otherwise differ only in editable fields.
func CanContinueAs(stored, desired *v1beta1.Experiment) bool {
	edited, desired := &v1beta1.Experiment{Spec: *stored.Spec.DeepCopy()}, desired.DeepCopy()
	if err := copySpace(edited, desired); err != nil {
		return false
	}
	copyEditableFields(edited, desired)
	return haveSameParameters(stored, edited) && findDifferingField(edited, desired) == ""
}

func getDefaultedSpec(e *v1beta1.Experiment) v1beta1.ExperimentSpec {
	defaulted := &v1beta1.Experiment{Spec: *e.Spec.DeepCopy()}
	defaulted.Default()
	return defaulted.Spec
}

// copyEditableFields gives e the budgets, the outputs, the objective and the metric filters of desired.
func copyEditableFields(e, desired *v1beta1.Experiment) {
	spec, current, next := &e.Spec, getDefaultedSpec(e), getDefaultedSpec(desired)
	spec.MaxTrialCount, spec.MaxFailedTrialCount = next.MaxTrialCount, next.MaxFailedTrialCount
	spec.MaxDurationSeconds, spec.MaxInitialTrialsWithoutMetric = next.MaxDurationSeconds, next.MaxInitialTrialsWithoutMetric
	spec.ParallelTrialCount, spec.KeepRunningTrials = next.ParallelTrialCount, next.KeepRunningTrials
	spec.Suspend, spec.ResumePolicy = next.Suspend, next.ResumePolicy
	spec.MaxTrialDurationSeconds, spec.Outputs = next.MaxTrialDurationSeconds, next.Outputs
	if !equality.Semantic.DeepEqual(current.Objective, next.Objective) {
		spec.Objective = desired.Spec.Objective.DeepCopy()
	}
	if filters := next.MetricsCollectorSpec.Filters(); !slices.Equal(current.MetricsCollectorSpec.Filters(), filters) {
		spec.MetricsCollectorSpec = copyWithFilters(spec.MetricsCollectorSpec, filters)
	}
}

func copyWithFilters(collector *v1beta1.MetricsCollectorSpec, filters []string) *v1beta1.MetricsCollectorSpec {
	edited := ptr.Deref(collector.DeepCopy(), v1beta1.MetricsCollectorSpec{})
	source := ptr.Deref(edited.Source, v1beta1.SourceSpec{})
	source.Filter, edited.Source = nil, &source
	if len(filters) > 0 {
		source.Filter = &v1beta1.FilterSpec{MetricsFormat: filters}
	} else if source == (v1beta1.SourceSpec{}) {
		edited.Source = nil
	}
	return &edited
}

// findDifferingField returns the path of the first field in which two specs differ, or "". It ignores those that only commands set.
func findDifferingField(a, b *v1beta1.Experiment) string {
	getFields := func(e *v1beta1.Experiment) map[string]any {
		spec := getDefaultedSpec(e)
		spec.Rerun, spec.RerunFailedThrough, spec.DeletedTrials, spec.Code = 0, 0, nil, nil
		spec.RerunTrials, spec.EarlierValues = nil, nil
		spec.MetricsCollectorSpec = copyWithFilters(spec.MetricsCollectorSpec, spec.MetricsCollectorSpec.Filters())
		return toFields(&spec)
	}
	return findDifference("spec", getFields(a), getFields(b))
}

// findDifference returns the path of the first difference between two JSON values, or "".
func findDifference(path string, a, b any) string {
	if equality.Semantic.DeepEqual(a, b) {
		return ""
	}
	fieldsA, isObjectA := a.(map[string]any)
	fieldsB, isObjectB := b.(map[string]any)
	if isObjectA && isObjectB {
		for _, key := range sets.List(sets.KeySet(fieldsA).Union(sets.KeySet(fieldsB))) {
			if difference := findDifference(path+"."+key, fieldsA[key], fieldsB[key]); difference != "" {
				return difference
			}
		}
	}
	itemsA, _ := a.([]any)
	itemsB, _ := b.([]any)
	if len(itemsA) != len(itemsB) {
		return path
	}
	for i := range itemsA {
		item, _ := itemsB[i].(map[string]any)
		name, _ := item["name"].(string)
		if difference := findDifference(problem.Item(path, i, name), itemsA[i], itemsB[i]); difference != "" {
			return difference
		}
	}
	return path
}

// hasRaisedBudget reports whether any limit that can end an Experiment is higher in after than in before.
func hasRaisedBudget(before, after *v1beta1.ExperimentSpec) bool {
	allowsMoreWork := isRaised(before.MaxTrialCount, after.MaxTrialCount) || isRaised(before.MaxDurationSeconds, after.MaxDurationSeconds)
	return allowsMoreWork || isRaised(before.MaxFailedTrialCount, after.MaxFailedTrialCount) ||
		isRaised(before.MaxInitialTrialsWithoutMetric, after.MaxInitialTrialsWithoutMetric)
}

// isRaised treats nil as no limit.
func isRaised[T int32 | int64](before, after *T) bool {
	return ptr.Deref(after, math.MaxInt32) > ptr.Deref(before, math.MaxInt32)
}
