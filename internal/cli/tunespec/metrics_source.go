package tunespec

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

var (
	fileExtensionPattern = regexp.MustCompile(`\.[A-Za-z]\w*$`)
	// unseparatedPattern matches a placeholder next to another or to a wildcard. There, different values can select the same file.
	unseparatedPattern = regexp.MustCompile(`\$\{trialParameters\.[^{}]*\}(\*|\$\{trialParameters\.)|\*\$\{trialParameters\.`)
)

// systemDirectories would break any image if an empty volume were mounted over them.
var systemDirectories = []string{"/", "/bin", "/dev", "/etc", "/lib", "/opt", "/proc", "/sbin", "/sys", "/usr", "/usr/local"}

// getMetricsCollector returns the collector for --metrics-from, whose value is metricsPath. Each {NAME} in it becomes the
// placeholder of the trial parameter NAME, so the trial template needs no change. The result depends neither on parallel
// nor on the files that exist, so the same command always gives the same spec. builtinNames are the placeholders that are no parameters.
func getMetricsCollector(
	metricsPath string, parameterNames []string, parallel int32, usesImage bool, builtinNames ...string,
) (*v1beta1.MetricsCollectorSpec, error) {
	if metricsPath == "" {
		return nil, errors.New("--metrics-from is empty; give the file or the TensorBoard directory that the command writes")
	}
	pathTemplate, unusedNames, err := convertPathPlaceholders(metricsPath, slices.Concat(parameterNames, builtinNames))
	if err != nil {
		return nil, err
	}
	usesBuiltin := func(name string) bool {
		return slices.Contains(builtinNames, name) && !slices.Contains(unusedNames, name)
	}
	isInOutput := usesBuiltin(outputDirectoryPlaceholder)
	needsVolume := usesImage && !isInOutput
	source := &v1beta1.FileSystemPath{Path: pathTemplate, Kind: v1beta1.FileKind, InPlace: !needsVolume}
	kind := v1beta1.FileCollector
	// In place, the sidecar detects whether the path is a directory. For a volume, that has to be inferred from the name.
	isInferredDirectory := needsVolume && !fileExtensionPattern.MatchString(metricsPath)
	if strings.HasSuffix(metricsPath, "/") || isInferredDirectory {
		kind, source.Kind = v1beta1.TensorFlowEventCollector, v1beta1.DirectoryKind
	}
	unusedParameters := slices.DeleteFunc(slices.Clone(unusedNames), func(name string) bool { return slices.Contains(builtinNames, name) })
	switch {
	case usesBuiltin(configPlaceholder):
		err = errors.New("{config} is the trial's configuration file; give the file or the directory to which the command writes its metrics")
	case isInOutput:
		err = checkPathInOutput(metricsPath)
	case needsVolume:
		err = checkPathInImage(metricsPath, source.Kind)
	case parallel > 1 && !usesBuiltin(trialPlaceholder):
		err = checkPathIsUnshared(pathTemplate, unusedParameters)
	}
	if err != nil {
		return nil, fmt.Errorf("--metrics-from %s: %w", metricsPath, err)
	}
	return &v1beta1.MetricsCollectorSpec{
		Collector: &v1beta1.CollectorSpec{Kind: kind}, Source: &v1beta1.SourceSpec{FileSystemPath: source},
	}, nil
}

// convertPathPlaceholders returns metricsPath with the placeholders of a trial template, and the parameters that it lacks.
func convertPathPlaceholders(metricsPath string, parameterNames []string) (pathTemplate string, unusedNames []string, err error) {
	unusedNames = slices.Clone(parameterNames)
	pathTemplate = placeholderPattern.ReplaceAllStringFunc(metricsPath, func(match string) string {
		groups := placeholderPattern.FindStringSubmatch(match)
		escapedName, name := groups[1], groups[2]
		if escapedName != "" {
			return "{" + escapedName + "}"
		}
		if !slices.Contains(parameterNames, name) {
			err = newUnknownParameterError("--metrics-from", name)
		}
		unusedNames = slices.DeleteFunc(unusedNames, func(other string) bool { return other == name })
		return "${trialParameters." + name + "}"
	})
	return pathTemplate, unusedNames, err
}

// checkPathInOutput returns an error unless metricsPath is the output directory or a path below it.
func checkPathInOutput(metricsPath string) error {
	const root = "{" + outputDirectoryPlaceholder + "}"
	if !strings.HasPrefix(path.Clean(strings.TrimPrefix(metricsPath, "$"))+"/", root+"/") {
		return fmt.Errorf("a path with %s must start with it and stay inside it, as in %[1]s/metrics.csv", root)
	}
	return nil
}

// checkPathIsUnshared returns an error if local trials with different values could write to the same files.
func checkPathIsUnshared(pathTemplate string, unusedNames []string) error {
	if len(unusedNames) > 0 {
		return fmt.Errorf("parallel trials would share this path; use -j 1, or have the command write to a path that contains {%s}, "+
			"or to {output_dir}", strings.Join(unusedNames, "} and {"))
	}
	if unseparatedPattern.MatchString(pathTemplate) {
		return errors.New("parallel trials could share this path; use -j 1, or put a separator such as _ between a {NAME} and a * or {NAME}")
	}
	return nil
}

// checkPathInImage returns an error if a volume cannot be mounted at the directory of metricsPath.
func checkPathInImage(metricsPath string, kind v1beta1.FileSystemKind) error {
	directory := path.Clean(metricsPath)
	if kind == v1beta1.FileKind {
		directory = path.Dir(directory)
	}
	switch {
	case !path.IsAbs(metricsPath):
		return errors.New("in an image the path must be absolute, in a directory that holds only output, such as /output/metrics.csv")
	case strings.Contains(metricsPath, "*"):
		return errors.New("in an image the path cannot contain *; give one file, or a directory of TensorBoard events")
	case slices.Contains(systemDirectories, directory):
		return fmt.Errorf("in an image an empty volume would hide %s; have the command write to a directory such as /output", directory)
	}
	return nil
}

// ParseMetricRegex returns the filter for a --metric-regex. A group inside another, as in (\d+(\.\d+)?), is
// made non-capturing, or a filter would take the outer one for a metric's name.
func ParseMetricRegex(text string) (string, error) {
	parsed, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return "", err
	}
	groupCount := parsed.MaxCap()
	if groupCount == 0 {
		return "", errors.New(`the pattern has no capture group; put the value in parentheses, as in 'score is (\S+)'`)
	}
	flattened, outerCount := removeNestedGroups(parsed, false)
	if outerCount == groupCount {
		return text, nil
	}
	return flattened.String(), nil
}

// removeNestedGroups also returns the number of groups that remain.
func removeNestedGroups(node *syntax.Regexp, isInGroup bool) (*syntax.Regexp, int) {
	isGroup := node.Op == syntax.OpCapture
	if isGroup && isInGroup {
		return removeNestedGroups(node.Sub[0], true)
	}
	groupCount := 0
	if isGroup {
		groupCount++
	}
	for i, child := range node.Sub {
		flattened, childCount := removeNestedGroups(child, isInGroup || isGroup)
		node.Sub[i], groupCount = flattened, groupCount+childCount
	}
	return node, groupCount
}
