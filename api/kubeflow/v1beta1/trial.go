package v1beta1

import (
	"cmp"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/regatta-ml/regatta/api/condition"
)

// Trial is one run of an Experiment's job with one set of parameters.
//
// +genclient
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=all;kubeflow;katib
// +kubebuilder:printcolumn:name=Type,type=string,JSONPath=`.status.conditions[-1:].type`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[-1:].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Trial struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   TrialSpec   `json:"spec"`
	Status TrialStatus `json:"status,omitzero"`
}

// TrialList is a list of Trials.
//
// +kubebuilder:object:root=true
type TrialList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Trial `json:"items"`
}

// TrialSpec is the job to run and how to judge it. Most fields come from the Experiment's TrialTemplate.
//
// +kubebuilder:pruning:PreserveUnknownFields
type TrialSpec struct {
	Objective            *ObjectiveSpec        `json:"objective,omitempty"`
	ParameterAssignments []ParameterAssignment `json:"parameterAssignments,omitempty"`
	EarlyStoppingRules   []EarlyStoppingRule   `json:"earlyStoppingRules,omitempty"`
	// RunSpec is the template with the parameters filled in.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	// +kubebuilder:validation:Type=object
	RunSpec              *unstructured.Unstructured `json:"runSpec,omitempty"`
	RetainRun            bool                       `json:"retainRun,omitempty"`
	MetricsCollector     MetricsCollectorSpec       `json:"metricsCollector,omitzero"`
	PrimaryPodLabels     map[string]string          `json:"primaryPodLabels,omitempty"`
	PrimaryContainerName string                     `json:"primaryContainerName,omitempty"`
	SuccessCondition     string                     `json:"successCondition,omitempty"`
	FailureCondition     string                     `json:"failureCondition,omitempty"`
	Labels               map[string]string          `json:"labels,omitempty"`
	// Index is the trial's place in its Experiment, from 1. Katib lacks this field.
	Index int32 `json:"index,omitempty"`
	// Kill stops the trial gracefully and has it marked Killed. Katib lacks this field.
	Kill bool `json:"kill,omitempty"`
	// KilledByUser, together with Kill, keeps the trial's point from running again. Katib lacks this field.
	KilledByUser bool `json:"killedByUser,omitempty"`
	// MaxDurationSeconds stops the trial once it has run that long, not counting waits and pauses. Katib lacks this field.
	// +kubebuilder:validation:Minimum=1
	MaxDurationSeconds *int64 `json:"maxDurationSeconds,omitempty"`
	// Output locates the trial's output directory, if it has one. Katib lacks this field.
	Output *TrialOutput `json:"output,omitempty"`
	// EarlyStopping is the rule that compares the trial with its Experiment's others. Katib lacks this field.
	EarlyStopping *EarlyStoppingSpec `json:"earlyStopping,omitempty"`
	// Lineage is the trial's place in the schedule of hyperband or pbt. Katib lacks this field.
	Lineage *Lineage `json:"lineage,omitempty"`
	// Code is the version of the code when the Trial was created. Katib lacks this field.
	Code *CodeVersion `json:"code,omitempty"`
	// MetricLabels maps a metric's name to the only label that counts for it. Katib lacks this field.
	MetricLabels map[string]string `json:"metricLabels,omitempty"`
	// Reread, when it is raised, has the trial's log read again under the current spec. Katib lacks this field.
	Reread int32 `json:"reread,omitempty"`

	// DecodeError says why a stored spec could not be read in full. Validate reports it.
	DecodeError string `json:"-"`
}

// Lineage is a trial's place in a schedule.
type Lineage struct {
	// Round is the bracket or the generation, from 1.
	Round int32 `json:"round"`
	// Place is the rung or the member of the population, from 0.
	Place int32 `json:"place"`
	// Parent names the trial that was promoted, or whose checkpoint this one starts from.
	Parent string `json:"parent,omitempty"`
}

// The labels of a trial of pbt. Its generation counts from 0.
const (
	LabelGeneration = "pbt.suggestion.katib.kubeflow.org/generation"
	LabelParent     = "pbt.suggestion.katib.kubeflow.org/parent"
)

// Milestone sums up a trial's objective up to a step at which early stopping looks at it.
type Milestone struct {
	Step int64  `json:"step"`
	Best string `json:"best"`
	Mean string `json:"mean"`
}

// EarlyStoppingRule is Katib's frozen form of a rule. Nothing here sets or follows one.
type EarlyStoppingRule struct {
	Name       string         `json:"name,omitempty"`
	Value      string         `json:"value,omitempty"`
	Comparison ComparisonType `json:"comparison,omitempty"`
	StartStep  int32          `json:"startStep,omitempty"`
}

// ComparisonType is how an EarlyStoppingRule compares.
type ComparisonType string

// The comparisons.
const (
	ComparisonTypeEqual   ComparisonType = "equal"
	ComparisonTypeLess    ComparisonType = "less"
	ComparisonTypeGreater ComparisonType = "greater"
)

// TrialStatus is the progress and the result of a Trial.
type TrialStatus struct {
	StartTime      *metav1.Time `json:"startTime,omitempty"`
	CompletionTime *metav1.Time `json:"completionTime,omitempty"`
	// LastReconcileTime is never set.
	LastReconcileTime *metav1.Time `json:"lastReconcileTime,omitempty"`
	// Conditions holds the one that changed last at its end.
	Conditions []TrialCondition `json:"conditions,omitempty"`
	// Observation sums up the metrics of the latest attempt and of those that it has resumed from, also while it runs.
	Observation *Observation `json:"observation,omitempty"`
	// Pods names the primary pods of the latest attempt. Katib lacks this field.
	Pods []string `json:"pods,omitempty"`
	// EarlierPods maps each of those to the pods of other names that it has replaced, oldest first. Katib lacks this field.
	EarlierPods map[string][]string `json:"earlierPods,omitempty"`
	// Resumed is set if the latest attempt continues the curves of an earlier one. Katib lacks this field.
	Resumed bool `json:"resumed,omitempty"`
	// RunTime is how long the program has run. It is set only under spec.maxDurationSeconds. Katib lacks this field.
	RunTime *RunTime `json:"runTime,omitempty"`
	// FailedAttempts counts the times that the trial's own program has failed. Katib lacks this field.
	FailedAttempts int32 `json:"failedAttempts,omitempty"`
	// LastFailure describes the latest of those. Katib lacks this field.
	LastFailure *Failure `json:"lastFailure,omitempty"`
	// LostJobs holds the UID of each job that failed only because its pods were evicted or deleted,
	// and was made again. Katib lacks this field.
	LostJobs []string `json:"lostJobs,omitempty"`
	// Milestones holds what early stopping has looked at. Katib lacks this field.
	Milestones []Milestone `json:"milestones,omitempty"`
	// MilestonesOf is the UID of the pod that those are from, with a suffix after a restart. Katib lacks this field.
	MilestonesOf types.UID `json:"milestonesOf,omitempty"`
	// StopReason says why early stopping or the timeout is ending the trial. Katib lacks this field.
	StopReason string `json:"stopReason,omitempty"`
	// TimedOut is set if that is the timeout, spec.maxDurationSeconds. Katib lacks this field.
	TimedOut bool `json:"timedOut,omitempty"`
	// Code is the version of the code when the program started, if that differs from spec.code. Katib lacks this field.
	Code *CodeVersion `json:"code,omitempty"`
	// Reading says where in the output the metrics were found. Katib lacks this field.
	Reading *MetricReading `json:"reading,omitempty"`
	// Reread is the value of spec.reread that this status reflects. Katib lacks this field.
	Reread int32 `json:"reread,omitempty"`
}

// RunTime is the time for which a trial's program has run, over all its attempts.
type RunTime struct {
	Elapsed metav1.Duration `json:"elapsed"`
	// CountedUntil is the time up to which Elapsed counts.
	CountedUntil metav1.MicroTime `json:"countedUntil"`
}

// ReasonTrialTimedOut is the reason of the EarlyStopped or Failed condition of a trial that spec.maxDurationSeconds has stopped.
const ReasonTrialTimedOut = "TrialTimedOut"

// MetricReading says where in a finished trial's output its metrics were found.
type MetricReading struct {
	// Line is the line from which the objective's latest value was read.
	Line string `json:"line,omitempty"`
	// Labels maps a metric's name to every label that matched it. It leaves out a metric that was printed only by its bare name.
	Labels map[string][]string `json:"labels,omitempty"`
	// Candidates lists, if the objective is missing, the names under which the output reports numbers.
	Candidates []string `json:"candidates,omitempty"`
}

// Failure is one failed attempt at a trial.
type Failure struct {
	Pod       string `json:"pod,omitempty"`
	Container string `json:"container,omitempty"`
	// ExitCode is 128 plus the signal's number if a signal ended the program, and 0 if it never ran.
	ExitCode int32  `json:"exitCode,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Message  string `json:"message,omitempty"`
	// LastLines is the end of the primary container's output.
	LastLines []string `json:"lastLines,omitempty"`
}

// states lists the states of a trial, in the order in which State tries them.
var states = []ConditionType{
	ConditionKilled, ConditionFailed, ConditionSucceeded, ConditionEarlyStopped, ConditionRunning, ConditionMetricsUnavailable,
}

// State returns the condition under which the Experiment counts the trial. A pending trial is ConditionCreated.
func (t *Trial) State() ConditionType {
	for _, state := range states {
		if condition.IsTrue(t.Status.Conditions, state) {
			return state
		}
	}
	return ConditionCreated
}

// Finished reports whether the trial has its verdict.
func (t *Trial) Finished() bool {
	state := t.State()
	return state != ConditionCreated && state != ConditionRunning
}

// Scores returns the values by which the trial is ranked. It is nil unless the trial succeeded, or
// was stopped early, with finite objectives, and has not diverged.
func (t *Trial) Scores() []float64 {
	if state := t.State(); t.Spec.Objective == nil || state != ConditionSucceeded && state != ConditionEarlyStopped {
		return nil
	}
	return t.Spec.Objective.Scores(t.Status.Observation)
}

// HasTimedOut reports whether the trial has finished because of spec.maxDurationSeconds.
func (t *Trial) HasTimedOut() bool {
	return t.Status.TimedOut && condition.Find(t.Status.Conditions, t.State()).Reason == ReasonTrialTimedOut
}

// CompareTrials orders trials oldest first.
func CompareTrials(a, b *Trial) int {
	return cmp.Or(
		cmp.Compare(a.Spec.Index, b.Spec.Index),
		a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
		cmp.Compare(a.Name, b.Name))
}

// Summary says in a few words how the attempt failed.
func (f *Failure) Summary() string {
	var parts []string
	if f.ExitCode != 0 {
		parts = append(parts, fmt.Sprintf("exit code %d", f.ExitCode))
	}
	if f.Message != "" {
		parts = append(parts, f.Message)
	} else if f.Reason != "" && f.Reason != "Error" {
		parts = append(parts, f.Reason)
	}
	return strings.Join(parts, ": ")
}
