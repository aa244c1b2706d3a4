package parse

import (
	"slices"
	"strings"
	"time"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
)

// Sample is one value of a metric that a trial pushes, as opposed to one parsed from its log.
type Sample struct {
	Time        time.Time
	Name, Value string
}

const maxNameLength = 256

// AppendSamples returns the curves of source extended by samples, encoded within byteBudget as by Log.Checkpoint.
// It keeps the metrics in metricNames, and others up to a total of v1beta1.MaxMetrics.
func AppendSamples(source regatta.Source, metricNames []string, samples []Sample, byteBudget int) ([]regatta.Curve, error) {
	metricNames = slices.Clone(metricNames)
	addName := func(name string) {
		if !slices.Contains(metricNames, name) && len(metricNames) < v1beta1.MaxMetrics && len(name) <= maxNameLength {
			metricNames = append(metricNames, name)
		}
	}
	for _, curve := range source.Curves {
		addName(curve.Name)
	}
	samples = sanitizeSamples(samples)
	for _, sample := range samples {
		addName(sample.Name)
	}
	format, _ := NewFormat(metricNames, nil) // Only a filter can be invalid.
	l := NewLog(format)
	if err := l.Restore(source); err != nil {
		return nil, err
	}
	for _, sample := range samples {
		if index := slices.Index(metricNames, sample.Name); index >= 0 {
			m := &l.scanner.metrics[index]
			m.add(m.unqualified, originOrdinary, sample.Value, nil, sample.Time, counter{})
		}
	}
	extended, err := l.Checkpoint(byteBudget)
	return extended.Curves, err
}

// sanitizeSamples returns the samples that have a name and a value, as valid UTF-8 of bounded length.
func sanitizeSamples(samples []Sample) (sanitized []Sample) {
	for _, sample := range samples {
		value := strings.TrimSpace(sample.Value)
		// Katib's collectors send the value Unavailable when they find no metric.
		if sample.Name != "" && value != "" && value != v1beta1.Unavailable {
			value = strings.ToValidUTF8(value[:min(len(value), maxValueLength)], "")
			sanitized = append(sanitized, Sample{sample.Time, strings.ToValidUTF8(sample.Name, "?"), value})
		}
	}
	return sanitized
}

// GetSamples returns the points stored in the curves of sources.
func GetSamples(sources []regatta.Source) (samples []Sample, err error) {
	for _, source := range sources {
		for _, curve := range source.Curves {
			points, err := curve.Points()
			if err != nil {
				return nil, err
			}
			for _, p := range points {
				samples = append(samples, Sample{p.Time, curve.Name, p.Value})
			}
		}
	}
	return samples, nil
}
