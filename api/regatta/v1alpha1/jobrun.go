package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/api/condition"
	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	"github.com/regatta-ml/regatta/api/internal/lenient"
)

// The labels of a JobRun's Jobs and pods.
const (
	LabelJobRun    = "regatta.run/jobrun"
	LabelJobRunUID = "regatta.run/jobrun-uid"
)

// AnnotationIndependent is "true" on a pod that need not start together with the others of its Job.
const AnnotationIndependent = "regatta.run/independent"

// JobRun runs a JobTemplate: each element of its array, on one node or several.
//
// +genclient
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name can have at most 63 characters"
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.conditions[-1:].type`
// +kubebuilder:printcolumn:name=Elements,type=integer,JSONPath=`.status.elements`
// +kubebuilder:printcolumn:name=Succeeded,type=integer,JSONPath=`.status.succeeded`
// +kubebuilder:printcolumn:name=Failed,type=integer,JSONPath=`.status.failed`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type JobRun struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   JobRunSpec   `json:"spec"`
	Status JobRunStatus `json:"status,omitempty"`
}

// JobRunList is a list of JobRuns.
//
// +kubebuilder:object:root=true
type JobRunList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []JobRun `json:"items"`
}

// JobRunSpec says what to run, and gives it what a template lacks. The template and the overrides are read
// when the run starts and at each rerun. An edit to the rest reaches the Jobs that are made afterwards.
type JobRunSpec struct {
	// TemplateRef names a JobTemplate in the same namespace. Without it, the overrides are the whole template.
	TemplateRef *corev1.LocalObjectReference `json:"templateRef,omitempty"`
	// Overrides replaces fields of the template. Its variables are added to the template's.
	Overrides *ehpc.JobTemplateSpecResource `json:"overrides,omitempty"`

	// Image is required on a cluster. It must have /bin/sh, and tee, mkdir, sleep and cat.
	Image              string                        `json:"image,omitempty"`
	ImagePullSecrets   []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	ServiceAccountName string                        `json:"serviceAccountName,omitempty"`
	// WorkingDir is what a relative packagePath starts from. Without it, that is the image's.
	WorkingDir   string               `json:"workingDir,omitempty"`
	Volumes      []corev1.Volume      `json:"volumes,omitempty"`
	VolumeMounts []corev1.VolumeMount `json:"volumeMounts,omitempty"`
	// Env is for variables from Secrets and ConfigMaps. It wins over the template's.
	Env             []corev1.EnvVar         `json:"env,omitempty"`
	SecurityContext *corev1.SecurityContext `json:"securityContext,omitempty"`
	NodeSelector    map[string]string       `json:"nodeSelector,omitempty"`
	Tolerations     []corev1.Toleration     `json:"tolerations,omitempty"`

	// Parallelism is how many elements may run at once, in place of the %N of arrayRequest.
	// +kubebuilder:validation:Minimum=1
	Parallelism *int32 `json:"parallelism,omitempty"`
	// Retries is how often an element that fails runs again. Without it, that is 3 if reRunable is true and otherwise 0.
	// +kubebuilder:validation:Minimum=0
	Retries *int32 `json:"retries,omitempty"`
	// Suspend stops the running elements, which start afresh when it is unset.
	Suspend bool `json:"suspend,omitempty"`
	// Rerun has the failed elements run again, each time that it is raised.
	Rerun int32 `json:"rerun,omitempty"`

	// DecodeError says why a stored spec could not be read in full.
	DecodeError string `json:"-"`
}

// UnmarshalJSON never fails: one spec that does not decode would otherwise fail every list that holds it.
func (s *JobRunSpec) UnmarshalJSON(data []byte) error {
	type plain JobRunSpec
	s.DecodeError = lenient.Decode(data, (*plain)(s))
	return nil
}

// JobRunStatus counts the elements. A job that is no array has one, numbered 0.
type JobRunStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions has the one that holds.
	Conditions     []condition.Condition `json:"conditions,omitempty"`
	StartTime      *metav1.Time          `json:"startTime,omitempty"`
	CompletionTime *metav1.Time          `json:"completionTime,omitempty"`

	// +optional
	Elements int32 `json:"elements"`
	// +optional
	Running int32 `json:"running"`
	// +optional
	Succeeded int32 `json:"succeeded"`
	// +optional
	Failed int32 `json:"failed"`
	// FailedElements names them as arrayRequest would, such as 3,10-20:5.
	FailedElements string `json:"failedElements,omitempty"`

	// Rerun is the latest value in the spec that has been acted on.
	Rerun int32 `json:"rerun,omitempty"`
	// Round is the work in hand, if there is any.
	Round *Round `json:"round,omitempty"`
}

// Round is the first run of all the elements, or a rerun of some. They are divided into batches, each an Indexed Job.
type Round struct {
	// Template has the overrides in it.
	Template  ehpc.JobTemplateSpecResource `json:"template"`
	Elements  string                       `json:"elements"`
	BatchSize int32                        `json:"batchSize"`
	// Ended names the batches whose results are in the status.
	Ended string `json:"ended,omitempty"`
}

// The condition types of a JobRun.
const (
	JobRunRunning   condition.Type = "Running"
	JobRunWaiting   condition.Type = "Waiting"
	JobRunSuspended condition.Type = "Suspended"
	JobRunSucceeded condition.Type = "Succeeded"
	JobRunFailed    condition.Type = "Failed"
)

// ReasonRefused is why a JobRun has failed if it could not be started.
const ReasonRefused = "Refused"

// Finished reports whether nothing is left to run, and no rerun has been asked for.
func (r *JobRun) Finished() bool {
	return r.Status.CompletionTime != nil && r.Status.Rerun >= r.Spec.Rerun
}
