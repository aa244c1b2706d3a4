// Package parse extracts metrics from the output of trials, and stores them as curves from which parsing can resume.
package parse

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// MetricSpec specifies how to read one metric.
type MetricSpec struct {
	Name string
	// Label, if set, is the only label whose series counts. An Experiment pins one label for all its trials.
	Label       string
	Aggregation Aggregation
	// ParameterValues lists the values of the trial's parameters. They never become part of a label, so that
	// "adam loss=0.3" and "sgd loss=0.4" are the same metric in two trials.
	ParameterValues []string
}

// Format finds the named metrics in text. It is immutable, so logs can share one.
type Format struct {
	specs   []MetricSpec // The objective is first.
	names   []namePattern
	filters []*regexp.Regexp
	// namesSettingKey is set if a metric has a name such as batch_size, which then does not indicate a configuration.
	namesSettingKey bool
}

// NewFormat returns the format for metrics that have only a name.
func NewFormat(names, filters []string) (*Format, error) {
	metrics := make([]MetricSpec, len(names))
	for i, name := range names {
		metrics[i].Name = name
	}
	return NewFormatForMetrics(metrics, filters)
}

// NewFormatForMetrics returns the format for metrics, of which the first is the objective. A filter has a capture group for
// the name and then one for the value, or a single group for the objective's value. With no filter, the forms that scripts
// commonly print are read.
func NewFormatForMetrics(metrics []MetricSpec, filters []string) (*Format, error) {
	f := &Format{specs: slices.Clone(metrics)}
	for _, metric := range metrics {
		if err := metric.Aggregation.validate(); err != nil {
			return nil, fmt.Errorf("metric %q: %w", metric.Name, err)
		}
		f.names = append(f.names, newNamePattern(metric))
		f.namesSettingKey = f.namesSettingKey || settingKeys[strings.ToLower(metric.Name)]
	}
	for _, filter := range filters {
		re, err := regexp.Compile(filter)
		if err != nil {
			return nil, fmt.Errorf("filter %q is not a valid regular expression: %w", filter, err)
		}
		if re.NumSubexp() == 0 {
			return nil, fmt.Errorf("filter %q has no capture group; put parentheses around the value", filter)
		}
		f.filters = append(f.filters, re)
	}
	return f, nil
}
