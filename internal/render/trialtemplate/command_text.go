package trialtemplate

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/text/shell"
)

// builtinPlaceholders holds the names that regatta tune has for references.
var builtinPlaceholders = map[string]string{
	v1beta1.ReferenceOutputDirectory: "output_dir", v1beta1.ReferenceTrialName: "trial", v1beta1.ReferenceConfigPath: "config",
}

// FormatTemplateCommand returns the primary container's command in the notation of regatta tune, quoted for a shell, after the variables
// that hold a placeholder. It returns "" unless the template is inline and has a pod template with a command or arguments.
func FormatTemplateCommand(template *v1beta1.TrialTemplate) string {
	if template == nil || template.TrialSpec == nil {
		return ""
	}
	var selected []string
	maxPlaceholderCount := -1
	for _, container := range findContainers(template.TrialSpec.Object, template.PrimaryContainerName) {
		words := formatContainerWords(template, container)
		// Replicas can differ, so the one with the highest count of placeholders is shown.
		count := len(placeholder.FindAllString(strings.Join(words, " "), -1))
		if count > maxPlaceholderCount || count == maxPlaceholderCount && slices.Compare(words, selected) < 0 {
			selected, maxPlaceholderCount = words, count
		}
	}
	for i, word := range selected {
		text := placeholder.ReplaceAllStringFunc(word, func(match string) string { return formatUserPlaceholder(template, match) })
		selected[i] = shell.QuoteUnlessBraces(text)
	}
	return strings.Join(selected, " ")
}

func formatContainerWords(template *v1beta1.TrialTemplate, container map[string]any) (words []string) {
	for _, variable := range apiobject.GetNestedMaps(container, "env") {
		name, _ := variable["name"].(string)
		if value, _ := variable["value"].(string); placeholder.MatchString(value) {
			words = append(words, name+"="+value)
		}
	}
	command, _, _ := unstructured.NestedStringSlice(container, "command")
	args, _, _ := unstructured.NestedStringSlice(container, "args")
	if len(command) == 0 && len(args) > 0 {
		command = []string{"ENTRYPOINT"}
	}
	for _, item := range slices.Concat(command, args) {
		if template.LiteralCommand {
			item = escapePlaceholderText(template, item)
		}
		words = append(words, item)
	}
	return words
}

// escapePlaceholderText doubles the braces of literal text that would read as a parameter's placeholder.
func escapePlaceholderText(template *v1beta1.TrialTemplate, item string) string {
	for _, declared := range template.TrialParameters {
		item = strings.ReplaceAll(item, "{"+declared.Name+"}", "{{"+declared.Name+"}}")
	}
	return item
}

func formatUserPlaceholder(template *v1beta1.TrialTemplate, text string) string {
	name := getPlaceholderName(text)
	index := slices.IndexFunc(template.TrialParameters, func(p v1beta1.TrialParameterSpec) bool { return p.Name == name })
	if index < 0 {
		return text
	}
	switch declared := template.TrialParameters[index]; {
	case builtinPlaceholders[declared.Reference] != "":
		return "{" + builtinPlaceholders[declared.Reference] + "}"
	case specReference.MatchString(declared.Reference):
		return declared.Reference
	case declared.Switch != "":
		return "{" + declared.Reference + ":" + declared.Switch + "}"
	default:
		return "{" + declared.Reference + "}"
	}
}
