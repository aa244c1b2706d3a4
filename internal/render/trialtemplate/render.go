package trialtemplate

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/manifest"
	"github.com/regatta-ml/regatta/internal/text/shell"
	"github.com/regatta-ml/regatta/search"
)

var (
	placeholder   = regexp.MustCompile(`\$\{trialParameters\.([^{}]*)\}`)
	specReference = regexp.MustCompile(`^\$\{trialSpec\.(\w+)(?:\[(.*)\])?\}$`)
)

// renderer copies a parsed template and substitutes values in its strings, so that a value is never parsed as syntax.
type renderer struct {
	*Template
	// values is indexed by the name of a trial parameter.
	values map[string]string
	// isInactive holds the names of the trial parameters that refer to a parameter whose condition is false.
	isInactive map[string]bool
	// isUnset holds those whose parameter was added after the trial had run. Only RenderArguments sets it.
	isUnset map[string]bool
}

// newRenderer takes the values of a trial, which has none for an inactive parameter.
func (t *Template) newRenderer(trialName string, params search.Params) renderer {
	r := renderer{Template: t, values: map[string]string{}, isInactive: map[string]bool{}}
	completed := t.space.Complete(params)
	inactive := completed[len(params):]
	for _, p := range t.experiment.Spec.TrialTemplate.TrialParameters {
		value := completed.Text(p.Reference)
		isInactive := slices.ContainsFunc(inactive, func(other search.Value) bool { return other.Name == p.Reference })
		isTrue, _ := v1beta1.ParseBoolean(value)
		switch {
		case specReference.MatchString(p.Reference):
			value, _ = t.resolveSpecReference(p.Reference, trialName) // NewTemplate has validated the reference.
		case p.Switch != "" && isTrue && !isInactive:
			value = p.Switch
		case p.Switch != "":
			value = ""
		case isInactive:
			r.isInactive[p.Name] = true
		}
		r.values[p.Name] = value
	}
	return r
}

// resolveSpecReference returns the value of a ${trialSpec.X} reference.
func (t *Template) resolveSpecReference(reference, trialName string) (string, error) {
	match := specReference.FindStringSubmatch(reference)
	field, key := match[1], match[2]
	scalars := map[string]string{
		"Name": trialName, "Namespace": t.experiment.Namespace, "Kind": t.job.GetKind(), "APIVersion": t.job.GetAPIVersion(),
		"ConfigPath": t.getConfigPath(), "OutputDir": t.getOutputMountPath(),
	}
	if value, ok := scalars[field]; ok && key == "" {
		return value, nil
	}
	entries, ok := map[string]map[string]string{"Labels": t.job.GetLabels(), "Annotations": t.job.GetAnnotations()}[field]
	if !ok {
		return "", fmt.Errorf("%s is unknown; use Name, Namespace, Kind, APIVersion, Labels[key] or Annotations[key]", reference)
	}
	value, ok := entries[key]
	if !ok {
		return "", fmt.Errorf("the template's metadata.%s has no key %q; add it there", strings.ToLower(field), key)
	}
	return value, nil
}

// renderValue renders one node. path locates it for manifest.ValueFor, and field for a message.
func (r renderer) renderValue(node any, path []string, field string) (any, error) {
	switch node := node.(type) {
	case map[string]any:
		return r.renderObject(node, path, field)
	case []any:
		// Only a container outside a pod template, such as a step of a workflow, has its arguments rendered here.
		isArguments := isArgumentsField(path[len(path)-1])
		rendered := make([]any, 0, len(node))
		for i, item := range node {
			if text, _ := item.(string); isArguments && r.isAbsentFlag(text) {
				continue
			}
			value, err := r.renderValue(item, append(path, ""), problem.Item(field, i, ""))
			if err != nil {
				return nil, err
			}
			rendered = append(rendered, value)
		}
		return rendered, nil
	case string:
		if !strings.Contains(node, "${") {
			return node, nil
		}
		if n := len(path); n >= 3 && path[n-3] == "env" && path[n-1] == "value" {
			return r.substitute(node, shell.EscapeDollars), nil
		}
		value, err := manifest.ValueFor(r.config.Scheme, r.Kind(), path, r.substitute(node, identity))
		if err != nil {
			return nil, problem.Problem{Field: field, Message: err.Error()}
		}
		return value, nil
	}
	return node, nil
}

func (r renderer) renderObject(node map[string]any, path []string, field string) (map[string]any, error) {
	rendered := make(map[string]any, len(node))
	isContainer := len(path) >= 2 && slices.Contains([]string{"containers", "initContainers"}, path[len(path)-2])
	if isContainer {
		if err := r.renderCommand(node, rendered); err != nil {
			return nil, problem.Problem{Field: field + ".command", Message: err.Error()}
		}
	}
	for key, child := range node {
		if isContainer && isArgumentsField(key) {
			continue
		}
		value, err := r.renderValue(child, append(path, key), strings.TrimPrefix(field+"."+key, "."))
		if err != nil {
			return nil, err
		}
		rendered[key] = value
	}
	return rendered, nil
}

func isArgumentsField(name string) bool { return name == "command" || name == "args" }

// substitute replaces each placeholder in text with its encoded value.
func (r renderer) substitute(text string, encode func(string) string) string {
	return placeholder.ReplaceAllStringFunc(text, func(match string) string {
		return encode(r.values[getPlaceholderName(match)])
	})
}

func getPlaceholderName(text string) string { return text[len("${trialParameters.") : len(text)-1] }

func identity(value string) string { return value }

var (
	commandLineFlag    = regexp.MustCompile(`^--?[A-Za-z]`)
	variableReference  = regexp.MustCompile(`\$?\$\([\w.-]+\)`)
	lowerCaseReference = regexp.MustCompile(`^\$\([a-z]+\)$`)
)

// renderCommand sets the command and args of rendered from those of container. Those of the primary container may be shell text.
func (r renderer) renderCommand(container, rendered map[string]any) error {
	command, _, _ := unstructured.NestedStringSlice(container, "command")
	args, _, _ := unstructured.NestedStringSlice(container, "args")
	argv, err := r.renderArgv(container, slices.Concat(command, args), len(command) > 0)
	if err != nil {
		return err
	}
	commandLength := min(len(command), len(argv))
	if len(args) == 0 {
		commandLength = len(argv)
	}
	for key, items := range map[string][]string{"command": argv[:commandLength], "args": argv[commandLength:]} {
		if len(items) > 0 {
			_ = unstructured.SetNestedStringSlice(rendered, items, key) // Setting a top-level field cannot fail.
		}
	}
	return nil
}

// renderArgv substitutes values in items, which start with the program if hasProgram is true.
func (r renderer) renderArgv(container map[string]any, items []string, hasProgram bool) ([]string, error) {
	spec := r.experiment.Spec.TrialTemplate
	isPrimary := container["name"] == spec.PrimaryContainerName
	if isPrimary && spec.LiteralCommand {
		items = r.omitInactiveArguments(items)
		values := &shell.Values{}
		for i, item := range items {
			items[i] = r.markValues(item, values)
		}
		argv, err := values.BuildLiteralCommand(items)
		for i, arg := range argv {
			argv[i] = shell.EscapeDollars(arg)
		}
		return argv, err
	}
	values := &shell.Values{Escape: shell.EscapeDollars}
	for i, item := range items {
		items[i] = variableReference.ReplaceAllStringFunc(r.markValues(item, values), func(reference string) string {
			if lowerCaseReference.MatchString(reference) && !hasEnv(container, reference[2:len(reference)-1]) {
				return reference // Kubernetes leaves a command substitution such as $(nproc) for the shell.
			}
			return values.MarkVerbatim(reference)
		})
	}
	switch {
	case !isPrimary:
		return values.BuildLiteralCommand(items)
	case hasProgram:
		return values.BuildCommand(items)
	}
	return values.BuildArguments(items)
}

// isFlagParameter reports whether a trial parameter is a switch, or else whether each of its values is a command-line flag or empty
// and at least one is a flag. An empty value then means that the flag is absent.
func isFlagParameter(e *v1beta1.Experiment, declared v1beta1.TrialParameterSpec) bool {
	index := slices.IndexFunc(e.Spec.Parameters, func(p v1beta1.ParameterSpec) bool { return p.Name == declared.Reference })
	if index < 0 || declared.Switch != "" {
		return index >= 0
	}
	values := e.Spec.Parameters[index].FeasibleSpace.List
	isOtherValue := func(value string) bool { return value != "" && !commandLineFlag.MatchString(value) }
	return slices.ContainsFunc(values, commandLineFlag.MatchString) && !slices.ContainsFunc(values, isOtherValue)
}

// isAbsentFlag reports whether a placeholder stands for the empty value of a flag parameter.
func (r renderer) isAbsentFlag(placeholderText string) bool {
	return slices.ContainsFunc(r.experiment.Spec.TrialTemplate.TrialParameters, func(p v1beta1.TrialParameterSpec) bool {
		return placeholderText == "${trialParameters."+p.Name+"}" && r.values[p.Name] == "" && isFlagParameter(r.experiment, p)
	})
}

// markValues replaces each placeholder in an item of a command with a mark for its value.
func (r renderer) markValues(item string, values *shell.Values) string {
	return placeholder.ReplaceAllStringFunc(item, func(match string) string {
		if r.isAbsentFlag(match) {
			return values.MarkAbsent()
		}
		return r.substitute(match, values.Mark)
	})
}
