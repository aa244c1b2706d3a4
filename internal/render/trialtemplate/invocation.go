package trialtemplate

import (
	"errors"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/text/shell"
)

var (
	errNoPrimaryContainer = errors.New("the job does not define its primary container's command; use -o job or -o json")
	// kubernetesExpansion matches what the kubelet replaces in a command: an escaped dollar, or a reference to a variable.
	kubernetesExpansion = regexp.MustCompile(`\$\$|\$\([^)]*\)`)
)

// findPrimaryContainer returns the primary container of a job's primary pod, or nil.
func (c Config) findPrimaryContainer(trial *v1beta1.TrialSpec) map[string]any {
	for _, container := range findContainers(c.findPrimaryReplicas(trial), trial.PrimaryContainerName) {
		return container
	}
	if steps := findWorkflowSteps(trial); len(steps) > 0 {
		return steps[0].container
	}
	return nil
}

// invocation is how a container starts its program, after Kubernetes has expanded $(VAR).
type invocation struct {
	// variables holds NAME=VALUE for each variable that has a literal value.
	variables []string
	argv      []string
	// usesEntrypoint is true if argv holds only the arguments for the image's entrypoint.
	usesEntrypoint bool
}

func getInvocation(container map[string]any) invocation {
	var result invocation
	values := map[string]string{}
	expand := func(text string) string {
		return kubernetesExpansion.ReplaceAllStringFunc(text, func(match string) string {
			if match == "$$" {
				return "$"
			}
			if value, isDefined := values[match[2:len(match)-1]]; isDefined {
				return value
			}
			return match
		})
	}
	for _, variable := range apiobject.GetNestedMaps(container, "env") {
		name, _ := variable["name"].(string)
		if value, isLiteral := variable["value"].(string); isLiteral {
			values[name] = expand(value)
			result.variables = append(result.variables, name+"="+values[name])
		}
	}
	command, _, _ := unstructured.NestedStringSlice(container, "command")
	args, _, _ := unstructured.NestedStringSlice(container, "args")
	for _, item := range append(command, args...) {
		result.argv = append(result.argv, expand(item))
	}
	result.usesEntrypoint = len(command) == 0
	return result
}

// FormatCommand returns a shell command that does what a trial's primary container does, with its variables and working directory.
// The command first creates new directories in place of the trial's output directory and configuration volume.
func (c Config) FormatCommand(trial *v1beta1.Trial) (string, error) {
	container := c.findPrimaryContainer(&trial.Spec)
	call := getInvocation(container)
	if container == nil || container["source"] != nil { // An Argo script has its program in that field.
		return "", errNoPrimaryContainer
	}
	if call.usesEntrypoint {
		return "", errors.New("the job runs its image's entrypoint, which is not known here; use -o flags or -o job")
	}
	call.replaceWandBLauncher(getProjectedFiles(trial))
	directories := getShellDirectories(trial)
	argv, err := directories.markCommand(call.argv)
	if err != nil {
		return "", err
	}
	var steps, words []string
	for _, directory := range directories {
		steps = append(steps, directory.setupCommands...)
	}
	if workingDir, _ := container["workingDir"].(string); workingDir != "" {
		steps = append(steps, "cd "+directories.quoteMarked(directories.markText(workingDir), shell.Quote))
	}
	if len(call.variables) > 0 {
		words = append(words, "env")
	}
	for _, variable := range call.variables {
		words = append(words, directories.quoteMarked(directories.markText(variable), shell.QuoteArgument))
	}
	for _, argument := range argv {
		words = append(words, directories.quoteMarked(argument, shell.QuoteArgument))
	}
	return strings.Join(append(steps, strings.Join(words, " ")), " && "), nil
}

// LocalizeArguments replaces the output directory in the result of RenderArguments with the working directory, which always exists.
func (t *Template) LocalizeArguments(arguments []string) {
	for i, argument := range arguments {
		arguments[i] = replaceMountPath(argument, t.getOutputMountPath(), ".")
	}
}

// GetArgv returns the command and the arguments of a trial's primary container.
func (c Config) GetArgv(trial *v1beta1.Trial) []string {
	return getInvocation(c.findPrimaryContainer(&trial.Spec)).argv
}
