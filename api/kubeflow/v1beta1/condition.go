package v1beta1

import "github.com/regatta-ml/regatta/api/condition"

// ExperimentCondition is one aspect of the state of an Experiment.
type ExperimentCondition condition.Condition

// TrialCondition is one aspect of the state of a Trial.
type TrialCondition condition.Condition

// SuggestionCondition is one aspect of the state of a Suggestion.
type SuggestionCondition condition.Condition

// ConditionType names an aspect of an object's state.
type ConditionType = condition.Type

// ExperimentConditionType is Katib's name for the type of an Experiment's condition.
type ExperimentConditionType = condition.Type

// The condition types. All three kinds use the first four.
const (
	ConditionCreated   ConditionType = "Created"
	ConditionRunning   ConditionType = "Running"
	ConditionSucceeded ConditionType = "Succeeded"
	ConditionFailed    ConditionType = "Failed"

	ConditionRestarting ConditionType = "Restarting" // Experiment

	ConditionKilled             ConditionType = "Killed"             // Trial
	ConditionEarlyStopped       ConditionType = "EarlyStopped"       // Trial
	ConditionMetricsUnavailable ConditionType = "MetricsUnavailable" // Trial
	ConditionMetricsIncomplete  ConditionType = "MetricsIncomplete"  // Trial; Katib lacks it

	ConditionDeploymentReady ConditionType = "DeploymentReady" // Suggestion
)

// The reasons of an Experiment's conditions.
const (
	ReasonExperimentCreated    = "ExperimentCreated"
	ReasonExperimentRunning    = "ExperimentRunning"
	ReasonExperimentWaiting    = "ExperimentWaiting"            // Katib lacks it
	ReasonExperimentSuspended  = "ExperimentSuspended"          // Katib lacks it
	ReasonMaxDurationReached   = "ExperimentMaxDurationReached" // Katib lacks it
	ReasonExperimentRestarting = "ExperimentRestarting"
	ReasonGoalReached          = "ExperimentGoalReached"
	ReasonMaxTrialsReached     = "ExperimentMaxTrialsReached"
	ReasonSuggestionEndReached = "ExperimentSuggestionEndReached"
	ReasonExperimentFailed     = "ExperimentFailed"
)

// The reasons of a Trial's conditions. Where the job gives a reason of its own, ". Job reason: " and that follow.
const (
	ReasonTrialCreated       = "TrialCreated"
	ReasonTrialRunning       = "TrialRunning"
	ReasonTrialWaiting       = "TrialWaiting" // Katib lacks it
	ReasonTrialSucceeded     = "TrialSucceeded"
	ReasonTrialFailed        = "TrialFailed"
	ReasonTrialKilled        = "TrialKilled"
	ReasonTrialEarlyStopped  = "TrialEarlyStopped"
	ReasonMetricsUnavailable = "MetricsUnavailable"
	ReasonMetricAmbiguous    = "MetricAmbiguous" // Katib lacks it
	ReasonLogUnavailable     = "LogUnavailable"  // Katib lacks it
	ReasonLogGap             = "LogGap"          // Katib lacks it
)
