package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Suggestion mirrors an Experiment's search for clients that read it. Nothing acts on it.
//
// +genclient
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=all;kubeflow;katib
// +kubebuilder:printcolumn:name=Type,type=string,JSONPath=`.status.conditions[-1:].type`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[-1:].status`
// +kubebuilder:printcolumn:name=Requested,type=string,JSONPath=`.spec.requests`
// +kubebuilder:printcolumn:name=Assigned,type=string,JSONPath=`.status.suggestionCount`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Suggestion struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   SuggestionSpec   `json:"spec,omitzero"`
	Status SuggestionStatus `json:"status,omitzero"`
}

// SuggestionList is a list of Suggestions.
//
// +kubebuilder:object:root=true
type SuggestionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Suggestion `json:"items"`
}

// SuggestionSpec is what the Experiment has asked of its algorithm.
type SuggestionSpec struct {
	Algorithm     *AlgorithmSpec     `json:"algorithm,omitempty"`
	EarlyStopping *EarlyStoppingSpec `json:"earlyStopping,omitempty"`
	// Requests is the number of trials asked for so far.
	Requests     int32            `json:"requests,omitempty"`
	ResumePolicy ResumePolicyType `json:"resumePolicy,omitempty"`
}

// SuggestionStatus is what the algorithm has answered.
type SuggestionStatus struct {
	AlgorithmSettings []AlgorithmSetting `json:"algorithmSettings,omitempty"`
	SuggestionCount   int32              `json:"suggestionCount,omitempty"`
	// Suggestions holds the newest assignments. The Trials hold them all.
	Suggestions    []TrialAssignment `json:"suggestions,omitempty"`
	StartTime      *metav1.Time      `json:"startTime,omitempty"`
	CompletionTime *metav1.Time      `json:"completionTime,omitempty"`
	// LastReconcileTime is never set.
	LastReconcileTime *metav1.Time          `json:"lastReconcileTime,omitempty"`
	Conditions        []SuggestionCondition `json:"conditions,omitempty"`
}

// TrialAssignment is one answer of the algorithm.
type TrialAssignment struct {
	Name                 string                `json:"name,omitempty"`
	ParameterAssignments []ParameterAssignment `json:"parameterAssignments,omitempty"`
	EarlyStoppingRules   []EarlyStoppingRule   `json:"earlyStoppingRules,omitempty"`
	Labels               map[string]string     `json:"labels,omitempty"`
}
