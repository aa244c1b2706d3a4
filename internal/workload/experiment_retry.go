package workload

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// markFailedTrialsForRerun sets spec.rerunFailedThrough to cover the trials that failed or gave no metric.
func (a experimentAdapter) markFailedTrialsForRerun(ctx context.Context, c *Client, in *Input) error {
	e := a.Object
	trials, err := c.ListTrials(ctx, e)
	if err != nil {
		return err
	}
	failed := listFailedTrials(e, trials)
	if len(failed) == 0 {
		in.Printf("%s has no failed trial to run again.", in.GetTitle())
		return nil
	}
	e.Spec.RerunFailedThrough = max(failed[len(failed)-1].Spec.Index, 1) // Katib's trials have the index 0.
	in.Printf("%s", describeReruns(e, failed))
	return nil
}

func listFailedTrials(e *v1beta1.Experiment, trials []*v1beta1.Trial) []*v1beta1.Trial {
	return slices.DeleteFunc(slices.Clone(trials), func(trial *v1beta1.Trial) bool {
		return !trial.HasFailed() || e.IsOutdated(trial) || e.IsCancelled(trial)
	})
}

func describeReruns(e *v1beta1.Experiment, trials []*v1beta1.Trial) string {
	outsideCount := 0
	for _, trial := range trials {
		if len(listValuesOutsideRanges(e, trial.Spec.ParameterAssignments)) > 0 {
			outsideCount++
		}
	}
	text := fmt.Sprintf("Running again the points of %s that failed: %d.", GetTitle(e), len(trials)-outsideCount)
	if outsideCount > 0 {
		text += fmt.Sprintf(" New points replace the %d outside the current ranges.", outsideCount)
	}
	return text
}

// MarkForRetry takes the names or indexes of trials.
func (a experimentAdapter) MarkForRetry(ctx context.Context, c *Client, references []string) (string, error) {
	e := a.Object
	trials, err := c.ListTrials(ctx, e)
	if err != nil {
		return "", err
	}
	selected := listFailedTrials(e, trials)
	if len(references) > 0 {
		selected = nil
	}
	for _, reference := range references {
		trial, err := findRetryableTrial(e, trials, reference)
		if err != nil {
			return "", err
		}
		if !slices.Contains(selected, trial) {
			selected = append(selected, trial)
		}
	}
	if len(selected) == 0 {
		return "", ErrNothingToRetry
	}
	if err := checkCanRunTrials(e); err != nil {
		return "", err
	}
	e.Spec.Suspend, e.Spec.Rerun = false, max(e.Spec.Rerun, e.Status.Rerun)+1
	if len(references) == 0 {
		e.Spec.RerunFailedThrough = max(selected[len(selected)-1].Spec.Index, 1) // Katib's trials have the index 0.
		return describeReruns(e, selected), nil
	}
	for _, trial := range selected {
		e.Spec.RerunTrials = append(e.Spec.RerunTrials, trial.Name)
	}
	return fmt.Sprintf("Running again %s of %s.", formatTrialCount(len(selected)), GetTitle(e)), nil
}

func findRetryableTrial(e *v1beta1.Experiment, trials []*v1beta1.Trial, reference string) (*v1beta1.Trial, error) {
	trialIndex, err := strconv.Atoi(reference)
	isIndex := err == nil && trialIndex > 0
	position := slices.IndexFunc(trials, func(trial *v1beta1.Trial) bool {
		return trial.Name == reference || GetTitle(trial) == reference || isIndex && int(trial.Spec.Index) == trialIndex
	})
	if position < 0 {
		return nil, UsageErrorf("%s has no trial %q; regatta trials %s lists them", GetTitle(e), reference, e.Name)
	}
	trial := trials[position]
	outside := listValuesOutsideRanges(e, trial.Spec.ParameterAssignments)
	switch {
	case !trial.Finished():
		return nil, UsageErrorf("%s has not finished; regatta kill %[1]s stops it", trial.Name)
	case !trial.HasFailed() && trial.State() != v1beta1.ConditionKilled:
		return nil, UsageErrorf("%s is %s; only a trial that failed, gave no metric or was killed can run again", trial.Name, trial.State())
	case e.IsCancelled(trial):
		return nil, UsageErrorf("the point of %s has been scheduled again already; if that trial failed too, retry it instead", trial.Name)
	case len(outside) > 0:
		return nil, UsageErrorf("%s ran with %s, which is outside the current ranges; widen them first", trial.Name, formatAssignments(outside))
	}
	return trial, nil
}

// describeFix returns the advice for an Experiment that has failed, or "".
func describeFix(e *v1beta1.Experiment) string {
	return strings.ReplaceAll(failureFixes[e.Status.FailureCause], "NAME", e.Name)
}

func hasReachedGoal(e *v1beta1.Experiment) bool {
	return condition.Find(e.Status.Conditions, v1beta1.ConditionSucceeded).Reason == v1beta1.ReasonGoalReached
}

func isOutOfTime(e *v1beta1.Experiment) bool {
	limit, clock := e.Spec.MaxDurationSeconds, e.Status.Clock
	return limit != nil && clock != nil && clock.Elapsed.Seconds() >= float64(*limit)
}

// checkCanRunTrials rejects an Experiment that would finish again before it had created a trial.
func checkCanRunTrials(e *v1beta1.Experiment) error {
	switch {
	case hasReachedGoal(e):
		return UsageErrorf("%s has reached its goal, so no trial can run; give its command another --goal (objective.goal) and --rerun-failed",
			GetTitle(e))
	case isOutOfTime(e):
		return UsageErrorf("%s has used up its time, so no trial can run; give its command a longer --timeout (maxDurationSeconds) "+
			"and --rerun-failed", GetTitle(e))
	}
	return nil
}
