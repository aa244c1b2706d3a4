package sidecar

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

const splitPattern = `(train|training|val|valid|validation|dev|eval|evaluation|test|testing)`

var (
	// splitDirectory matches the directory of one data split's events, as Keras and add_scalars name it.
	splitDirectory = regexp.MustCompile(`(?i)(?:^|[^a-z])` + splitPattern + `[^a-z]*$`)
	splitSuffix    = regexp.MustCompile(`(?i)^[/_. -]` + splitPattern + `$`)
	nonWord        = regexp.MustCompile(`[^\pL\pN]+`)
)

// seriesKey identifies a series of scalars.
type seriesKey struct{ directory, tag string }

// seriesLabels holds the labels under which a series is printed. Different series get different labels, so that the parser
// chooses between them as it does between printed metrics.
type seriesLabels struct {
	labels []string
	// prefixLabels maps the name of each metric that the tag only starts with to a label for it.
	prefixLabels map[string]string
	// ownLabel names the series itself. It is among labels only if the parser could match it to a metric.
	ownLabel string
}

// labelSeries computes the labels of a new series, and records the metrics that it matches exactly.
func (e *eventPrinter) labelSeries(key seriesKey) seriesLabels {
	directory, tag := key.directory, key.tag
	var section, qualifier string
	split := splitDirectory.FindStringSubmatch(path.Base(directory))
	if split != nil && directory != e.root && !strings.Contains(tag, "/") {
		section, qualifier = split[1]+"/", split[1]+" "
	}
	series := seriesLabels{ownLabel: section + strings.Join(strings.Fields(tag), " "), prefixLabels: map[string]string{}}
	tagWord := nonWord.ReplaceAllString(tag, "_")
	for _, name := range e.metricNames {
		isInNamedDirectory := strings.Contains(name, "/") && strings.HasSuffix("/"+directory, "/"+path.Dir(name))
		suffix, hasPrefix := strings.CutPrefix(tag, name)
		switch {
		case name == tag:
			e.hasExactTag[name] = true
		case len(name) > len(tag) && strings.HasSuffix("/"+directory+"/"+tag, "/"+name):
			e.hasExactTag[name] = true
			series.labels = append(series.labels, name)
		case hasPrefix && splitSuffix.MatchString(suffix):
			series.labels = append(series.labels, suffix[1:]+"/"+name)
		case e.matchesPrefixes && hasPrefix:
			series.prefixLabels[name] = qualifier + tagWord + " " + name
		case e.matchesPrefixes && isInNamedDirectory && strings.HasPrefix(tag, path.Base(name)):
			series.prefixLabels[name] = tagWord + " " + name
		}
	}
	if e.isRelated(series.ownLabel) && !slices.Contains(series.labels, series.ownLabel) {
		series.labels = append(series.labels, series.ownLabel)
	}
	return series
}

// isRelated reports whether the parser could match a label to one of the metrics, so that it needs all of that label's values.
func (e *eventPrinter) isRelated(label string) bool {
	return slices.ContainsFunc(e.metricNames, func(name string) bool {
		words := strings.Fields(nonWord.ReplaceAllString(strings.ToLower(name), " "))
		return len(words) == 0 || strings.Contains(strings.ToLower(label), words[len(words)-1])
	})
}
