package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/api/condition"
)

// Experiment is a search for the parameters that give a training job its best metric.
//
// +genclient
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=all;kubeflow;katib
// +kubebuilder:printcolumn:name=Type,type=string,JSONPath=`.status.conditions[-1:].type`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[-1:].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:pruning:PreserveUnknownFields
type Experiment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   ExperimentSpec   `json:"spec"`
	Status ExperimentStatus `json:"status,omitzero"`
}

// ExperimentList is a list of Experiments.
//
// +kubebuilder:object:root=true
type ExperimentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Experiment `json:"items"`
}

// ExperimentSpec says what to search, how, and for how long. Once it is stored, only the three
// counts, resumePolicy and the fields that Katib lacks, apart from warmStart, can be edited. The objective,
// metricsCollectorSpec, the parameters and the points of warmStart can be edited together with a higher rerun. No parameter
// can be removed, and trialSpec can change only when one is added.
//
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule="!has(self.maxTrialCount) || self.parallelTrialCount == 3 || self.parallelTrialCount <= self.maxTrialCount",message="parallelTrialCount is above maxTrialCount"
// +kubebuilder:validation:XValidation:rule="has(self.parameters) == has(oldSelf.parameters) && has(self.algorithm) == has(oldSelf.algorithm) && has(self.earlyStopping) == has(oldSelf.earlyStopping) && has(self.nasConfig) == has(oldSelf.nasConfig) && (has(self.warmStart) && has(self.warmStart.experiments) ? has(oldSelf.warmStart) && has(oldSelf.warmStart.experiments) && self.warmStart.experiments == oldSelf.warmStart.experiments : !has(oldSelf.warmStart) || !has(oldSelf.warmStart.experiments))",message="only the trial counts can be edited"
// +kubebuilder:validation:XValidation:rule="self.objective == oldSelf.objective && self.metricsCollectorSpec == oldSelf.metricsCollectorSpec || self.?rerun.orValue(0) > oldSelf.?rerun.orValue(0)",message="only the trial counts can be edited, unless rerun is raised"
// +kubebuilder:validation:XValidation:rule="(!has(self.parameters) || !has(oldSelf.parameters) || self.parameters == oldSelf.parameters) && (has(self.warmStart) && has(self.warmStart.points) ? has(oldSelf.warmStart) && has(oldSelf.warmStart.points) && self.warmStart.points == oldSelf.warmStart.points : !has(oldSelf.warmStart) || !has(oldSelf.warmStart.points)) || self.?rerun.orValue(0) > oldSelf.?rerun.orValue(0)",message="only the trial counts can be edited, unless rerun is raised"
// +kubebuilder:validation:XValidation:rule="!has(self.parameters) || !has(oldSelf.parameters) || size(self.parameters) >= size(oldSelf.parameters)",message="a parameter cannot be removed; give it a single value"
// +kubebuilder:validation:XValidation:rule="self.trialTemplate == oldSelf.trialTemplate || has(self.parameters) && has(oldSelf.parameters) && (size(self.parameters) > size(oldSelf.parameters) || self.parameters != oldSelf.parameters && (has(self.trialTemplate.trialSpec) ? has(oldSelf.trialTemplate.trialSpec) && self.trialTemplate.trialSpec == oldSelf.trialTemplate.trialSpec : !has(oldSelf.trialTemplate.trialSpec)) && (has(self.trialTemplate.config) ? has(oldSelf.trialTemplate.config) && self.trialTemplate.config == oldSelf.trialTemplate.config : !has(oldSelf.trialTemplate.config)) && (has(self.trialTemplate.trialParameters) ? has(oldSelf.trialTemplate.trialParameters) && self.trialTemplate.trialParameters == oldSelf.trialTemplate.trialParameters : !has(oldSelf.trialTemplate.trialParameters)))",message="only the trial counts can be edited; trialTemplate can change only to take a new parameter"
// +kubebuilder:validation:XValidation:rule="(!has(self.parameters) || !has(oldSelf.parameters) || self.parameters == oldSelf.parameters) || !(self.?algorithm.?algorithmName.orValue('auto') in ['hyperband', 'pbt'])",message="the parameters of hyperband and pbt cannot be edited"
type ExperimentSpec struct {
	// Parameters is the search space.
	Parameters []ParameterSpec `json:"parameters,omitempty"`
	// Objective is the metric to optimize.
	// +required
	Objective *ObjectiveSpec `json:"objective,omitempty"`
	// Algorithm chooses the parameters of each trial.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="only the trial counts can be edited"
	Algorithm *AlgorithmSpec `json:"algorithm,omitempty"`
	// EarlyStopping ends unpromising trials.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="only the trial counts can be edited"
	EarlyStopping *EarlyStoppingSpec `json:"earlyStopping,omitempty"`
	// TrialTemplate is the job that each trial runs.
	// +required
	// +kubebuilder:validation:XValidation:rule="(has(self.retain) ? has(oldSelf.retain) && self.retain == oldSelf.retain : !has(oldSelf.retain)) && (has(self.configMap) ? has(oldSelf.configMap) && self.configMap == oldSelf.configMap : !has(oldSelf.configMap)) && (has(self.primaryPodLabels) ? has(oldSelf.primaryPodLabels) && self.primaryPodLabels == oldSelf.primaryPodLabels : !has(oldSelf.primaryPodLabels)) && (has(self.primaryContainerName) ? has(oldSelf.primaryContainerName) && self.primaryContainerName == oldSelf.primaryContainerName : !has(oldSelf.primaryContainerName)) && (has(self.literalCommand) ? has(oldSelf.literalCommand) && self.literalCommand == oldSelf.literalCommand : !has(oldSelf.literalCommand)) && (has(self.successCondition) ? has(oldSelf.successCondition) && self.successCondition == oldSelf.successCondition : !has(oldSelf.successCondition)) && (has(self.failureCondition) ? has(oldSelf.failureCondition) && self.failureCondition == oldSelf.failureCondition : !has(oldSelf.failureCondition))",message="only the trial counts can be edited"
	TrialTemplate *TrialTemplate `json:"trialTemplate,omitempty"`
	// ParallelTrialCount is how many trials run at once.
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=10000
	ParallelTrialCount *int32 `json:"parallelTrialCount,omitempty"`
	// MaxTrialCount is how many trials run in all. Unset means no limit.
	// +kubebuilder:validation:Minimum=1
	MaxTrialCount *int32 `json:"maxTrialCount,omitempty"`
	// MaxFailedTrialCount fails the Experiment once this many trials, and at least one, have failed
	// or reported no objective. Unset means no limit.
	// +kubebuilder:validation:Minimum=0
	MaxFailedTrialCount *int32 `json:"maxFailedTrialCount,omitempty"`
	// MetricsCollectorSpec says where trials report their metrics.
	// +kubebuilder:default={collector: {kind: StdOut}}
	MetricsCollectorSpec *MetricsCollectorSpec `json:"metricsCollectorSpec,omitempty"`
	// NasConfig is the space of a neural architecture search, in place of Parameters.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="only the trial counts can be edited"
	NasConfig *NasConfig `json:"nasConfig,omitempty"`
	// ResumePolicy says whether raising the budget that ended an Experiment continues it.
	// +kubebuilder:default=Never
	ResumePolicy ResumePolicyType `json:"resumePolicy,omitempty"`
	// KeepRunningTrials lets trials run to their end after the Experiment has finished, as Katib
	// does. By default they are stopped and marked Killed. Katib lacks this field, and those below.
	KeepRunningTrials bool `json:"keepRunningTrials,omitempty"`
	// MaxDurationSeconds ends the Experiment once it has run that long, not counting pauses.
	// +kubebuilder:validation:Minimum=1
	MaxDurationSeconds *int64 `json:"maxDurationSeconds,omitempty"`
	// MaxTrialDurationSeconds stops each trial once it has run that long, not counting waits and pauses.
	// +kubebuilder:validation:Minimum=1
	MaxTrialDurationSeconds *int64 `json:"maxTrialDurationSeconds,omitempty"`
	// Outputs configures the directory in which each trial keeps its files.
	Outputs *OutputsSpec `json:"outputs,omitempty"`
	// Suspend lets running trials finish, and starts no more.
	Suspend bool `json:"suspend,omitempty"`
	// WarmStart gives the search earlier results, or points to try first.
	WarmStart *WarmStart `json:"warmStart,omitempty"`
	// MaxInitialTrialsWithoutMetric fails the Experiment once this many trials have run to their end without the
	// objective, if no trial has reported it. Unset means no limit.
	// +kubebuilder:validation:Minimum=1
	MaxInitialTrialsWithoutMetric *int32 `json:"maxInitialTrialsWithoutMetric,omitempty"`
	// Rerun, when it is raised, has the Experiment evaluated again under its current spec, whatever its ResumePolicy. A finished
	// one continues if its budgets allow. After an edit to the objective, the logs of finished trials are read again.
	// +kubebuilder:validation:Minimum=0
	Rerun int32 `json:"rerun,omitempty"`
	// RerunFailedThrough cancels the trials up to this index that failed or gave no metric: they use no budget,
	// and their points run again.
	// +kubebuilder:validation:Minimum=0
	RerunFailedThrough int32 `json:"rerunFailedThrough,omitempty"`
	// RerunTrials names further trials to cancel in that way, if they failed, gave no metric or were killed. regatta retry adds to it.
	RerunTrials []string `json:"rerunTrials,omitempty"`
	// EarlierValues holds, for parameters that were added by an edit, the value with which the trials before it ran.
	// regatta run and regatta tune infer it from the template.
	EarlierValues []EarlierValue `json:"earlierValues,omitempty"`
	// DeletedTrials records what regatta delete has removed. Each keeps its share of MaxTrialCount, and its point does not run again.
	DeletedTrials []DeletedTrial `json:"deletedTrials,omitempty"`
	// Code identifies the code that trials run, and may name an archive of it. regatta run and regatta tune set it.
	Code *CodeSpec `json:"code,omitempty"`

	// DecodeError says why a stored spec could not be read in full. Validate reports it.
	DecodeError string `json:"-"`
}

// DeletedTrial is what an Experiment keeps of a Trial that was deleted on purpose.
type DeletedTrial struct {
	Name                 string                `json:"name"`
	Index                int32                 `json:"index"`
	ParameterAssignments []ParameterAssignment `json:"parameterAssignments,omitempty"`
	Lineage              *Lineage              `json:"lineage,omitempty"`
	// IsUncounted is set if the trial used none of MaxTrialCount.
	IsUncounted bool `json:"uncounted,omitempty"`
}

// ResumePolicyType says whether a finished Experiment can be continued.
//
// +kubebuilder:validation:Enum=Never;LongRunning;FromVolume
type ResumePolicyType string

// The resume policies. The last two mean the same here, since a search is rebuilt from its Trials.
const (
	NeverResume ResumePolicyType = "Never"
	LongRunning ResumePolicyType = "LongRunning"
	FromVolume  ResumePolicyType = "FromVolume"
)

// MaxListedTrials caps each list of trials in a status. The lists hold the newest; the counts are exact.
const MaxListedTrials = 1000

// ExperimentStatus is the progress and the result of an Experiment.
type ExperimentStatus struct {
	StartTime      *metav1.Time `json:"startTime,omitempty"`
	CompletionTime *metav1.Time `json:"completionTime,omitempty"`
	// LastReconcileTime is never set.
	LastReconcileTime *metav1.Time `json:"lastReconcileTime,omitempty"`
	// Conditions holds the one that changed last at its end.
	Conditions []ExperimentCondition `json:"conditions,omitempty"`
	// CurrentOptimalTrial is the best trial so far.
	// +optional
	CurrentOptimalTrial OptimalTrial `json:"currentOptimalTrial"`
	// ParetoTrialList names, if there are several objectives, the trials that no other beats in all of them. Katib lacks this field.
	ParetoTrialList []string `json:"paretoTrialList,omitempty"`
	// Baseline is the trial of the first point to try, once it exists. Katib lacks this field.
	Baseline *Baseline `json:"baseline,omitempty"`
	// Clock is how much of MaxDurationSeconds has been spent. Katib lacks this field.
	Clock *Clock `json:"clock,omitempty"`
	// FailureCause says why a failed Experiment has failed. Katib lacks this field.
	FailureCause FailureCause `json:"failureCause,omitempty"`
	// Rerun is the value of spec.rerun that this status reflects. Katib lacks this field.
	Rerun int32 `json:"rerun,omitempty"`
	// RestartedAfter is the highest index of a trial when the Experiment last continued after an end. The killed
	// trials up to it are cancelled: they use no budget, and their points run again. Katib lacks this field.
	RestartedAfter int32 `json:"restartedAfter,omitempty"`
	// CodeDigest identifies the code whose results are ranked. Katib lacks this field.
	CodeDigest string `json:"codeDigest,omitempty"`
	// MetricLabels maps a metric's name to the label by which all trials are ranked, such as loss to "Val loss".
	// It leaves out a metric that no trial has printed with a qualifier. Katib lacks this field.
	MetricLabels map[string]string `json:"metricLabels,omitempty"`
	// Outputs is the state of the trials' output directories. Katib lacks this field.
	Outputs OutputsStatus `json:"outputs,omitzero"`

	RunningTrialList            []string `json:"runningTrialList,omitempty"`
	PendingTrialList            []string `json:"pendingTrialList,omitempty"`
	FailedTrialList             []string `json:"failedTrialList,omitempty"`
	SucceededTrialList          []string `json:"succeededTrialList,omitempty"`
	KilledTrialList             []string `json:"killedTrialList,omitempty"`
	EarlyStoppedTrialList       []string `json:"earlyStoppedTrialList,omitempty"`
	MetricsUnavailableTrialList []string `json:"metricsUnavailableTrialList,omitempty"`

	Trials                  int32 `json:"trials,omitempty"`
	TrialsSucceeded         int32 `json:"trialsSucceeded,omitempty"`
	TrialsFailed            int32 `json:"trialsFailed,omitempty"`
	TrialsKilled            int32 `json:"trialsKilled,omitempty"`
	TrialsPending           int32 `json:"trialsPending,omitempty"`
	TrialsRunning           int32 `json:"trialsRunning,omitempty"`
	TrialsEarlyStopped      int32 `json:"trialsEarlyStopped,omitempty"`
	TrialMetricsUnavailable int32 `json:"trialMetricsUnavailable,omitempty"`

	// TrialsDiverged counts the finished trials whose objective ended as nan or inf. Katib lacks this field.
	TrialsDiverged int32 `json:"trialsDiverged,omitempty"`
	// TrialsOutdated counts the finished trials that ran other code than the current. Katib lacks this field.
	TrialsOutdated int32 `json:"trialsOutdated,omitempty"`
	// TrialsUncounted counts the finished and deleted trials that use none of MaxTrialCount. Katib lacks this field.
	TrialsUncounted int32 `json:"trialsUncounted,omitempty"`
	// TrialsRereading counts the finished trials whose logs are being read again. Katib lacks this field.
	TrialsRereading int32 `json:"trialsRereading,omitempty"`
	// TrialsDeleted is the length of spec.deletedTrials that this status reflects. Katib lacks this field.
	TrialsDeleted int32 `json:"trialsDeleted,omitempty"`
}

// FailureCause says why an Experiment has failed. The reason of its condition is always Katib's ExperimentFailed.
type FailureCause string

// The causes of an Experiment's failure.
const (
	CauseInvalidSpec       FailureCause = "InvalidSpec"
	CauseMaxFailedTrials   FailureCause = "MaxFailedTrialsReached"
	CauseTrialsCannotStart FailureCause = "TrialsCannotStart"
	CauseMaxDuration       FailureCause = "MaxDurationReached"
	CauseNoResult          FailureCause = "NoResult"
	CauseCodeUnstable      FailureCause = "CodeUnstable"
	CauseMetricMissing     FailureCause = "MetricMissing"
	CauseMetricAmbiguous   FailureCause = "MetricAmbiguous"
)

// Clock is a stopwatch.
type Clock struct {
	Elapsed metav1.Duration `json:"elapsed"`
	// Since is when it began to count time that is not in Elapsed yet. It is unset while the clock stands still.
	Since *metav1.MicroTime `json:"since,omitempty"`
}

// OptimalTrial is the best trial of an Experiment. Before any result it has an empty observation and nothing else.
type OptimalTrial struct {
	BestTrialName        string                `json:"bestTrialName,omitempty"`
	ParameterAssignments []ParameterAssignment `json:"parameterAssignments,omitempty"`
	// +optional
	Observation Observation `json:"observation"`
	// Inherited is set if the result comes from the warm start. BestTrialName is then a Trial of
	// another Experiment, or warmStart.points[INDEX]. Katib lacks this field.
	Inherited bool `json:"inherited,omitempty"`
}

// Finished reports whether the Experiment has succeeded or failed. Trials may still be winding down.
func (e *Experiment) Finished() bool {
	return condition.IsTrue(e.Status.Conditions, ConditionSucceeded) || condition.IsTrue(e.Status.Conditions, ConditionFailed)
}
