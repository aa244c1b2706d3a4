// Package collector resolves a MetricsCollectorSpec to the source of a trial's metrics: the log of its primary container,
// the log of a sidecar that prints files or scrapes a port, or reports that the trial pushes.
package collector

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/metrics/sidecar"
)

// Spec is a MetricsCollectorSpec with its defaults and the settings that follow from it.
type Spec struct {
	*v1beta1.MetricsCollectorSpec
	// SidecarMode is empty if there is no sidecar. SidecarSource is the path or URL that the sidecar reads.
	SidecarMode, SidecarSource string
	// SharedSource is the address or path that the sidecar reads, if other pods on a local node can use it too.
	SharedSource string
	// Directory, if set, is mounted as a volume of its own in the primary container.
	Directory string
	// IsInOutput is set if the files are in the trial's output directory, and so need no other volume.
	IsInOutput bool
}

// Resolve expects a spec that has passed validation. The spec may be nil.
func Resolve(spec *v1beta1.MetricsCollectorSpec) Spec {
	s := Spec{MetricsCollectorSpec: spec.Defaulted()}
	var file *v1beta1.FileSystemPath
	if s.Source != nil {
		file = s.Source.FileSystemPath
	}
	switch s.Collector.Kind {
	case v1beta1.FileCollector:
		s.SidecarMode, s.SidecarSource = strings.ToLower(string(file.Format)), path.Clean(file.Path)
	case v1beta1.TensorFlowEventCollector:
		s.SidecarMode, s.SidecarSource = sidecar.ModeEvents, path.Clean(file.Path)
	case v1beta1.PrometheusMetricCollector:
		s.SharedSource = fmt.Sprintf("localhost:%d", s.Source.HTTPGet.Port.IntValue())
		s.SidecarMode, s.SidecarSource = sidecar.ModePrometheus, "http://"+s.SharedSource+s.Source.HTTPGet.Path
		return s
	case v1beta1.StdOutCollector, v1beta1.PushCollector:
		return s
	}
	switch {
	case file == nil:
	case file.InPlace && s.HasSidecar():
		s.SidecarMode, s.SharedSource = sidecar.ModeInPlace, s.SidecarSource
	case file.Kind == v1beta1.FileKind:
		s.Directory = path.Dir(path.Clean(file.Path))
	default:
		s.Directory = path.Clean(file.Path)
	}
	return s
}

// ResolveForTrial is like Resolve, and also considers the trial's output directory.
func ResolveForTrial(trial *v1beta1.TrialSpec) Spec {
	s := Resolve(&trial.MetricsCollector)
	if IsInOutput(cmp.Or(s.Directory, s.SidecarSource), trial.Output) {
		s.IsInOutput, s.Directory, s.SharedSource = true, "", ""
	}
	return s
}

// IsInOutput reports whether a clean path in the primary container is output or below it. output may be nil.
func IsInOutput(cleanPath string, output *v1beta1.TrialOutput) bool {
	return output != nil && strings.HasPrefix(cleanPath+"/", output.MountPath+"/")
}

// ReadsHostPath reports whether the sidecar reads a path of the submitter's machine, which only a local process can write.
func (s Spec) ReadsHostPath() bool { return s.SidecarMode == sidecar.ModeInPlace && !s.IsInOutput }

// HasSidecar reports whether the metrics are in the log of Regatta's sidecar.
func (s Spec) HasSidecar() bool { return s.SidecarMode != "" }

// IsPushed reports whether the metrics arrive by the DB manager's protocol.
func (s Spec) IsPushed() bool {
	return s.Collector.Kind == v1beta1.PushCollector || s.Collector.Kind == v1beta1.CustomCollector
}

// GetLogFilters returns the filters that apply to the log that holds the metrics.
func (s Spec) GetLogFilters() []string {
	if s.Collector.Kind == v1beta1.TensorFlowEventCollector || s.SidecarMode == sidecar.ModePrometheus {
		return nil
	}
	return s.Filters()
}
