package v1beta1

import (
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// MetricsCollectorSpec says where trials report their metrics.
//
// +kubebuilder:pruning:PreserveUnknownFields
type MetricsCollectorSpec struct {
	Source *SourceSpec `json:"source,omitempty"`
	// +kubebuilder:default={}
	Collector *CollectorSpec `json:"collector,omitempty"`
}

// SourceSpec locates metrics and gives their format.
//
// +kubebuilder:pruning:PreserveUnknownFields
type SourceSpec struct {
	// HTTPGet is the endpoint of the PrometheusMetric collector.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	// +kubebuilder:validation:Type=object
	HTTPGet *corev1.HTTPGetAction `json:"httpGet,omitempty"`
	// FileSystemPath is what the File and TensorFlowEvent collectors read.
	FileSystemPath *FileSystemPath `json:"fileSystemPath,omitempty"`
	Filter         *FilterSpec     `json:"filter,omitempty"`
}

// FilterSpec replaces the built-in ways of finding metrics in text.
//
// +kubebuilder:pruning:PreserveUnknownFields
type FilterSpec struct {
	// MetricsFormat holds regular expressions whose first group is a metric's name and whose second is its value.
	MetricsFormat []string `json:"metricsFormat,omitempty"`
}

// FileSystemPath is a file or directory in the primary container.
//
// +kubebuilder:pruning:PreserveUnknownFields
type FileSystemPath struct {
	// Path may hold the placeholders of the trial template, ${trialParameters.NAME}.
	Path   string         `json:"path,omitempty"`
	Kind   FileSystemKind `json:"kind,omitempty"`
	Format FileFormat     `json:"format,omitempty"`
	// InPlace reads the path where a local process writes it, with no volume, and excludes what was there before the trial
	// started. The path may then be relative to the working directory, and hold the wildcard *. In an image or on a cluster,
	// it must be in the trial's output directory. Katib lacks this field.
	InPlace bool `json:"inPlace,omitempty"`
}

// isLocatable reports whether a collector can find the path, which for a volume must be absolute. A placeholder, such as
// that of the output directory, can make it so, and each Trial is validated again.
func (p *FileSystemPath) isLocatable() bool {
	return p.InPlace || path.IsAbs(p.Path) || strings.HasPrefix(p.Path, "${trialParameters.")
}

// FileSystemKind tells a file from a directory.
type FileSystemKind string

// The kinds of path.
const (
	FileKind      FileSystemKind = "File"
	DirectoryKind FileSystemKind = "Directory"
)

// FileFormat is the format of a metrics file.
type FileFormat string

// The file formats.
const (
	TextFormat FileFormat = "TEXT"
	JSONFormat FileFormat = "JSON"
)

// CollectorSpec chooses a collector.
//
// +kubebuilder:pruning:PreserveUnknownFields
type CollectorSpec struct {
	// Kind is StdOut if unset.
	Kind CollectorKind `json:"kind,omitempty"`
	// CustomCollector is the container of the Custom collector.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	// +kubebuilder:validation:Type=object
	CustomCollector *corev1.Container `json:"customCollector,omitempty"`
}

// CollectorKind names a collector.
type CollectorKind string

// The collectors.
const (
	StdOutCollector           CollectorKind = "StdOut"
	FileCollector             CollectorKind = "File"
	TensorFlowEventCollector  CollectorKind = "TensorFlowEvent"
	PrometheusMetricCollector CollectorKind = "PrometheusMetric"
	PushCollector             CollectorKind = "Push"
	CustomCollector           CollectorKind = "Custom"
)

// Filters returns the regular expressions that find metrics, if any are given.
func (m *MetricsCollectorSpec) Filters() []string {
	if m == nil || m.Source == nil || m.Source.Filter == nil {
		return nil
	}
	return m.Source.Filter.MetricsFormat
}
