package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Finalizer keeps a JobTemplate until its copy in E-HPC has been deleted.
const Finalizer = "alicloud.kubeform.com/finalizer"

// JobTemplate describes an HPC batch job. A JobRun runs it, and with a provider it is also kept in Alibaba Cloud E-HPC.
//
// +genclient
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=ID,type=string,JSONPath=`.status.id`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type JobTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   JobTemplateSpec   `json:"spec,omitempty"`
	Status JobTemplateStatus `json:"status,omitempty"`
}

// JobTemplateList is a list of JobTemplates.
//
// +kubebuilder:object:root=true
type JobTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []JobTemplate `json:"items"`
}

// JobTemplateSpec is a template, and where it is kept.
//
// +kubebuilder:validation:XValidation:rule="!has(self.updatePolicy) || self.updatePolicy != 'DoNotDestroy' || !has(self.resource.id) || !has(oldSelf.resource.id) || oldSelf.resource.id.size() == 0 || self.resource.id.size() == 0 || self.resource.id == oldSelf.resource.id",message="resource.id cannot change while updatePolicy is DoNotDestroy"
type JobTemplateSpec struct {
	// State is what E-HPC held after the last sync. The controller writes it, unless there is a backend.
	State *JobTemplateSpecResource `json:"state,omitempty" tf:"-"`
	// +kubebuilder:validation:XValidation:rule="has(self.commandLine) && has(self.jobTemplateName)",message="commandLine and jobTemplateName are required"
	Resource          JobTemplateSpecResource `json:"resource" tf:"resource"`
	UpdatePolicy      UpdatePolicy            `json:"updatePolicy,omitempty" tf:"-"`
	TerminationPolicy TerminationPolicy       `json:"terminationPolicy,omitempty" tf:"-"`
	// ProviderRef names a Secret with credentials under the key provider. Without it, nothing is synced.
	// +optional
	ProviderRef corev1.LocalObjectReference `json:"providerRef,omitzero" tf:"-"`
	// BackendRef names a Secret that says where to keep the state, as a Terraform state file.
	BackendRef *corev1.LocalObjectReference `json:"backendRef,omitempty" tf:"-"`
}

// UpdatePolicy says whether the template in E-HPC may be replaced by one with another id.
//
// +kubebuilder:validation:Enum=Destroy;DoNotDestroy
type UpdatePolicy string

// TerminationPolicy says whether a JobTemplate may be deleted.
//
// +kubebuilder:validation:Enum=Delete;DoNotTerminate
type TerminationPolicy string

// The policies. The first of each pair is the default.
const (
	UpdatePolicyDestroy      UpdatePolicy = "Destroy"
	UpdatePolicyDoNotDestroy UpdatePolicy = "DoNotDestroy"

	TerminationPolicyDelete         TerminationPolicy = "Delete"
	TerminationPolicyDoNotTerminate TerminationPolicy = "DoNotTerminate"
)

// JobTemplateSpecResource has E-HPC's fields. An empty text or a 0 counts as unset.
type JobTemplateSpecResource struct {
	// ID is E-HPC's. The controller sets it; give it to adopt a template that is there.
	ID string `json:"id,omitempty" tf:"id,omitempty"`
	// ArrayRequest is FIRST-LAST:STEP. To run it, it may also be a list, and end in %N to run N at a time.
	ArrayRequest *string `json:"arrayRequest,omitempty" tf:"array_request"`
	// ClockTime limits each element: hh:mm:ss, mm:ss or seconds.
	ClockTime *string `json:"clockTime,omitempty" tf:"clock_time"`
	// CommandLine is for sh, or a whole script that begins with #!.
	CommandLine *string `json:"commandLine,omitempty" tf:"command_line"`
	// Gpu is for each node.
	Gpu             *int64  `json:"gpu,omitempty" tf:"gpu"`
	JobTemplateName *string `json:"jobTemplateName,omitempty" tf:"job_template_name"`
	// Mem is for each node, in GB, MB or KB.
	Mem  *string `json:"mem,omitempty" tf:"mem"`
	Node *int64  `json:"node,omitempty" tf:"node"`
	// PackagePath is the directory to run in.
	PackagePath *string `json:"packagePath,omitempty" tf:"package_path"`
	// Priority is from 0 to 9, and higher goes first.
	Priority *int64  `json:"priority,omitempty" tf:"priority"`
	Queue    *string `json:"queue,omitempty" tf:"queue"`
	// ReRunable has an element that fails run again. If it is false, not even one that is evicted does.
	ReRunable          *bool   `json:"reRunable,omitempty" tf:"re_runable"`
	RunasUser          *string `json:"runasUser,omitempty" tf:"runas_user"`
	StderrRedirectPath *string `json:"stderrRedirectPath,omitempty" tf:"stderr_redirect_path"`
	StdoutRedirectPath *string `json:"stdoutRedirectPath,omitempty" tf:"stdout_redirect_path"`
	// Task is the number of processes on each node.
	Task *int64 `json:"task,omitempty" tf:"task"`
	// Thread is the number of CPUs for each task.
	Thread *int64 `json:"thread,omitempty" tf:"thread"`
	// Variables is [{Name:a,Value:1},{Name:b,Value:2}], or the same as JSON.
	Variables *string `json:"variables,omitempty" tf:"variables"`
}

// JobTemplateStatus says how the sync stands.
type JobTemplateStatus struct {
	// ObservedGeneration is the latest that has reached the phase Current.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	Phase              Phase `json:"phase,omitempty"`
	// Conditions is empty in the phase Current.
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// ID outlasts a manifest that lacks it. Kubeform lacks this field and the rest.
	ID string `json:"id,omitempty"`
	// Applied is the resource as it was last sent.
	Applied *JobTemplateSpecResource `json:"applied,omitempty"`
	// Creating is stored before E-HPC is asked for a new template, and until that has been seen there.
	Creating *Creation `json:"creating,omitempty"`
}

// Creation has what it takes to recognise a template whose creation may have worked.
type Creation struct {
	Time     metav1.Time             `json:"time"`
	Resource JobTemplateSpecResource `json:"resource"`
	// Before has the ids of the templates that had its name already.
	Before []string `json:"before,omitempty"`
}

// Phase sums up a status.
type Phase string

// The phases.
const (
	PhaseInProgress  Phase = "InProgress"
	PhaseCurrent     Phase = "Current"
	PhaseFailed      Phase = "Failed"
	PhaseTerminating Phase = "Terminating"
)

// The condition types. Each is also its own reason, except that Reconciling may have the reason FieldNotCleared:FIELD.
const (
	ConditionReconciling = "Reconciling"
	ConditionStalled     = "Stalled"
)
