package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	// Program is the name of the add-on controller, and of what belongs to it on a cluster.
	Program = "regatta-addons"
	// Namespace is where that runs, and the only one in which it honours a KueueOperator.
	Namespace = Program
	// Finalizer keeps a KueueOperator until its components have been uninstalled.
	Finalizer = "regatta.run/uninstall-addons"
)

// KueueOperator installs and keeps Kueue, JobSet and LeaderWorkerSet.
//
// +genclient
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Kueue,type=string,JSONPath=`.status.kueueVersion`
// +kubebuilder:printcolumn:name=JobSet,type=string,JSONPath=`.status.jobSetVersion`
// +kubebuilder:printcolumn:name=LWS,type=string,JSONPath=`.status.leaderWorkerSetVersion`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type KueueOperator struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   KueueOperatorSpec   `json:"spec,omitempty"`
	Status KueueOperatorStatus `json:"status,omitempty"`
}

// KueueOperatorList is a list of KueueOperators.
//
// +kubebuilder:object:root=true
type KueueOperatorList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []KueueOperator `json:"items"`
}

// KueueOperatorSpec has a section for each component that is to be installed. Removing one uninstalls it.
type KueueOperatorSpec struct {
	JobSet          *JobSetSpec      `json:"jobSet,omitempty"`
	LeaderWorkerSet *LeaderWorkerSet `json:"leaderWorkerSet,omitempty"`
	Kueue           *Kueue           `json:"kueue,omitempty"`
}

// Kueue installs Kueue, in the namespace kueue-system.
type Kueue struct {
	// Image is the controller's, with a tag that names its version.
	// +kubebuilder:validation:MinLength=1
	Image        string `json:"image"`
	Installation `json:",inline"`
}

// JobSetSpec installs JobSet, in the namespace jobset-system.
type JobSetSpec struct {
	// JobSetImage is the controller's image, with a tag that names its version.
	// +kubebuilder:validation:MinLength=1
	JobSetImage string `json:"jobSetImage"`
	// Proxy is the image of the kube-rbac-proxy sidecar, which JobSet had before v0.8.0.
	Proxy        string `json:"proxy,omitempty"`
	Installation `json:",inline"`
}

// LeaderWorkerSet installs LeaderWorkerSet, in the namespace lws-system.
type LeaderWorkerSet struct {
	// Image is the controller's, with a tag that names its version.
	// +kubebuilder:validation:MinLength=1
	Image        string `json:"image"`
	Installation `json:",inline"`
}

// Installation says how a component is installed. The original operator lacks these fields.
type Installation struct {
	// Chart replaces the project's published Helm chart: an oci:// reference, the URL of an archive, or a
	// path in the add-on controller's pod. {version} stands for the image's tag without its v.
	Chart string `json:"chart,omitempty"`
	// Values are given to the chart.
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Values *runtime.RawExtension `json:"values,omitempty"`
	// TakeOver allows changing an installation that something else has made.
	TakeOver bool `json:"takeOver,omitempty"`
}

// KueueOperatorStatus says what is installed. A version is set once it has rolled out.
type KueueOperatorStatus struct {
	// +optional
	JobSetVersion string `json:"jobSetVersion"`
	// +optional
	KueueVersion           string `json:"kueueVersion"`
	LeaderWorkerSetVersion string `json:"leaderWorkerSetVersion,omitempty"`
	// ObservedGeneration is the latest for which every component has been looked at.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// The condition types.
const (
	// ConditionReady holds when the cluster is as the spec says.
	ConditionReady                = "Ready"
	ConditionKueueReady           = "KueueReady"
	ConditionJobSetReady          = "JobSetReady"
	ConditionLeaderWorkerSetReady = "LeaderWorkerSetReady"
	// ConditionProxyUnused is there if a proxy is given and JobSet has no such sidecar.
	ConditionProxyUnused = "ProxyUnused"
)

// The reasons of the conditions.
const (
	ReasonAvailable    = "Available"
	ReasonNotInstalled = "NotInstalled"
	ReasonProgressing  = "Progressing"
	ReasonUninstalling = "Uninstalling"
	ReasonInUse        = "InUse"

	ReasonInvalidSpec         = "InvalidSpec"
	ReasonChartUnavailable    = "ChartUnavailable"
	ReasonChartInvalid        = "ChartInvalid"
	ReasonForeignInstallation = "ForeignInstallation"
	ReasonWouldStrandObjects  = "WouldStrandObjects"
	ReasonRequestFailed       = "RequestFailed"

	ReasonWrongNamespace = "WrongNamespace"
	ReasonDuplicate      = "Duplicate"
	ReasonNoSidecar      = "NoSidecar"
)
