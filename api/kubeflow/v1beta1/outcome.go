package v1beta1

import (
	"fmt"
	"slices"

	"github.com/regatta-ml/regatta/api/condition"
)

// HasDiverged reports whether the trial would be ranked, were it not that an objective ended as nan or inf.
func (t *Trial) HasDiverged() bool {
	state := t.State()
	hasResult := state == ConditionSucceeded || state == ConditionEarlyStopped
	return hasResult && t.Spec.Objective != nil && t.Spec.Objective.HasDiverged(t.Status.Observation)
}

// GetScores returns the values by which the Experiment ranks one of its trials, or nil if it does not rank it.
func (e *Experiment) GetScores(trial *Trial) []float64 {
	if e.IsOutdated(trial) {
		return nil
	}
	return trial.Scores()
}

// IsCancelled reports whether a finished trial's point is to run again. Such a trial uses no budget and teaches the search nothing.
func (e *Experiment) IsCancelled(trial *Trial) bool {
	precedesRestart := e.Status.RestartedAfter > 0 && trial.Spec.Index <= e.Status.RestartedAfter
	wasInterrupted := precedesRestart && trial.State() == ConditionKilled && !trial.Spec.KilledByUser
	if wasInterrupted || e.IsRetried(trial) {
		return true
	}
	return trial.Status.Reread > 0 && condition.Find(trial.Status.Conditions, ConditionMetricsUnavailable).Reason == ReasonLogUnavailable
}

// HasFailed reports whether the trial failed or gave no metric.
func (t *Trial) HasFailed() bool {
	state := t.State()
	return state == ConditionFailed || state == ConditionMetricsUnavailable
}

// IsRetried reports whether RerunFailedThrough or RerunTrials cancels a trial.
func (e *Experiment) IsRetried(trial *Trial) bool {
	if e.Spec.RerunFailedThrough > 0 && trial.Spec.Index <= e.Spec.RerunFailedThrough && trial.HasFailed() {
		return true
	}
	return slices.Contains(e.Spec.RerunTrials, trial.Name) && (trial.HasFailed() || trial.State() == ConditionKilled)
}

// UsesBudget reports whether a finished trial counts towards MaxTrialCount.
func (e *Experiment) UsesBudget(trial *Trial) bool {
	if e.IsOutdated(trial) {
		return trial.Spec.Index > e.Spec.Code.SubmittedAfter
	}
	return !e.IsCancelled(trial)
}

// GetKnownTrials presents each point of the warm start that has metrics as a trial that has succeeded.
func (e *Experiment) GetKnownTrials() (trials []*Trial) {
	for i, known := range e.Spec.WarmStart.GetPoints() {
		if len(known.Metrics) == 0 {
			continue
		}
		trial := &Trial{Name: fmt.Sprintf("warmStart.points[%d]", i), CreationTimestamp: e.CreationTimestamp}
		trial.Spec = TrialSpec{Objective: e.Spec.Objective, ParameterAssignments: known.ParameterAssignments}
		trial.Status = TrialStatus{Observation: &Observation{}, CompletionTime: &trial.CreationTimestamp}
		for _, m := range known.Metrics {
			metric := Metric{Name: m.Name, Min: m.Value, Max: m.Value, Latest: m.Value}
			trial.Status.Observation.Metrics = append(trial.Status.Observation.Metrics, metric)
		}
		condition.Set(&trial.Status.Conditions, ConditionSucceeded, true, "", "", e.CreationTimestamp.Time)
		trials = append(trials, trial)
	}
	return trials
}

// GetSpentTrialCount returns how much of MaxTrialCount the finished and deleted trials have used.
func (s *ExperimentStatus) GetSpentTrialCount() int32 {
	return s.Trials - s.TrialsPending - s.TrialsRunning - s.TrialsUncounted + s.TrialsDeleted
}

// Resumable reports whether the finished Experiment goes on if MaxTrialCount leaves room. One that ran out of
// time needs a longer MaxDurationSeconds too, and one that had too many failures a higher MaxFailedTrialCount.
func (e *Experiment) Resumable() bool {
	if e.Spec.ResumePolicy != LongRunning && e.Spec.ResumePolicy != FromVolume {
		return false
	}
	spec, status := &e.Spec, &e.Status
	hasTime := spec.MaxDurationSeconds == nil || status.Clock != nil && status.Clock.Elapsed.Seconds() < float64(*spec.MaxDurationSeconds)
	if succeeded := condition.Find(status.Conditions, ConditionSucceeded); succeeded.IsTrue() {
		return succeeded.Reason == ReasonMaxTrialsReached || succeeded.Reason == ReasonMaxDurationReached && hasTime
	}
	switch status.FailureCause {
	case CauseMaxDuration:
		return hasTime
	case CauseMaxFailedTrials:
		return spec.MaxFailedTrialCount == nil || *spec.MaxFailedTrialCount > status.TrialsFailed+status.TrialMetricsUnavailable
	default:
		return false
	}
}

// IsRestartPending reports whether an edit has reopened the Experiment, and its status does not show that yet.
func (e *Experiment) IsRestartPending() bool {
	status := &e.Status
	if e.Spec.Rerun > status.Rerun {
		return true
	}
	used := status.Trials - status.TrialsUncounted + status.TrialsDeleted
	if condition.Find(status.Conditions, ConditionSucceeded).Reason != ReasonMaxTrialsReached {
		used -= status.TrialsKilled // They were killed by the end of the Experiment, and a restart cancels them.
	}
	return e.Resumable() && (e.Spec.MaxTrialCount == nil || used < *e.Spec.MaxTrialCount)
}
