package tunespec

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// assignmentListPattern captures the name, the quoted or the plain value, and the rest of a list of NAME=VALUE.
var assignmentListPattern = regexp.MustCompile(`(?s)^\s*(` + namePattern + `)\s*=\s*(?:"((?:[^"]|"")*)"|([^,"]*?))\s*(?:,(.*))?$`)

// parseAssignments parses NAME=VALUE,NAME=VALUE. A value with a comma or a quote is quoted as in CSV.
func parseAssignments(text string) (assignments []v1beta1.ParameterAssignment, err error) {
	for rest := text; strings.TrimSpace(rest) != ""; {
		groups := assignmentListPattern.FindStringSubmatch(rest)
		if groups == nil {
			return nil, fmt.Errorf("%q is not NAME=VALUE; separate several with commas, and put a value with a comma in double quotes", rest)
		}
		name := groups[1]
		if slices.ContainsFunc(assignments, func(other v1beta1.ParameterAssignment) bool { return other.Name == name }) {
			return nil, fmt.Errorf("%s is given twice; remove one", name)
		}
		assignments = append(assignments, v1beta1.ParameterAssignment{Name: name, Value: strings.ReplaceAll(groups[2], `""`, `"`) + groups[3]})
		rest = groups[4]
	}
	return assignments, nil
}

// ParseAlgorithm parses the NAME or NAME:SETTING=VALUE,… of --algorithm or --early-stop.
func ParseAlgorithm(text string) (name string, settings []v1beta1.AlgorithmSetting, err error) {
	name, list, _ := strings.Cut(text, ":")
	if strings.ContainsAny(name, ",=") {
		return "", nil, errors.New("settings follow the name and a colon, as in NAME:SETTING=VALUE,SETTING=VALUE")
	}
	assignments, err := parseAssignments(list)
	for _, assignment := range assignments {
		settings = append(settings, v1beta1.AlgorithmSetting(assignment))
	}
	return strings.TrimSpace(name), settings, err
}

// ParseStartPoint parses the NAME=VALUE,… of --start.
func ParseStartPoint(text string) (v1beta1.WarmPoint, error) {
	assignments, err := parseAssignments(text)
	if err == nil && len(assignments) == 0 {
		err = errors.New("it is empty; write NAME=VALUE for each parameter, as in lr=0.1,depth=3")
	}
	return v1beta1.WarmPoint{ParameterAssignments: assignments}, err
}

// checkStartPoints returns an error unless each of StartPoints is a point of spec's search. It leaves an invalid search to validation.
func (o Options) checkStartPoints(spec v1beta1.ExperimentSpec) error {
	spec.WarmStart = nil
	_, searchErr := spec.NewStudy(0)
	isSearchValid := searchErr == nil
	for _, point := range o.StartPoints {
		for _, assignment := range point.ParameterAssignments {
			if o.findParameter(assignment.Name) == nil {
				return fmt.Errorf("--start has %s, but there is no --param %[1]s; add one, or remove it", assignment.Name)
			}
		}
		spec.WarmStart = &v1beta1.WarmStart{Points: []v1beta1.WarmPoint{point}}
		if _, err := spec.NewStudy(0); err != nil && isSearchValid {
			return fmt.Errorf("--start needs a value within the range of each parameter: %w", err)
		}
	}
	return nil
}
