package workload

import (
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
	"github.com/regatta-ml/regatta/internal/text/sanitize"
	"github.com/regatta-ml/regatta/internal/text/shell"
)

var (
	// plainEntryPattern matches an entry of a list that --param reads back without quotes.
	plainEntryPattern = regexp.MustCompile(`^[\w+/@%~-]+(\.[\w+/@%~-]+)*$`)
	integerPattern    = regexp.MustCompile(`^[-+]?\d+$`)
)

// FormatParameter returns a parameter as the NAME=VALUES of --param. That flag has no notation for a normal distribution,
// which is named in parentheses, nor for a list of one entry.
func FormatParameter(parameter v1beta1.ParameterSpec) string {
	return parameter.Name + "=" + formatParameterValues(parameter)
}

func formatParameterValues(parameter v1beta1.ParameterSpec) string {
	text := formatList(parameter.FeasibleSpace.List)
	if len(parameter.FeasibleSpace.List) == 0 {
		text = formatRange(parameter)
	}
	if when := parameter.When; when != nil {
		text += " if " + when.Parameter + "=" + formatList(when.Values)
	}
	return text
}

func formatRange(parameter v1beta1.ParameterSpec) string {
	space := parameter.FeasibleSpace
	lower, upper, step := formatBound(space.Min), formatBound(space.Max), strings.TrimSpace(space.Step)
	looksIntegral := integerPattern.MatchString(lower) && integerPattern.MatchString(upper) && (step == "" || integerPattern.MatchString(step))
	switch {
	case parameter.ParameterType == v1beta1.ParameterTypeDouble && looksIntegral:
		lower, upper = lower+".0", upper+".0"
	case parameter.ParameterType == v1beta1.ParameterTypeInt && lower == "0" && upper == "1" && step == "":
		step = "1" // 0..1 is ambiguous.
	}
	text := strings.TrimSuffix(lower+".."+upper+":"+step, ":")
	if IsLogScaled(parameter) {
		text = "log:" + text
	}
	if hasNormalDistribution(parameter) {
		text += " (normal)"
	}
	return text
}

// formatBound writes a digit on both sides of a point, which would otherwise merge with the dots of a range.
func formatBound(text string) string {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, ".") {
		text = "0" + text
	}
	if strings.HasSuffix(text, ".") {
		text += "0"
	}
	return text
}

// formatList quotes all entries if any needs it, since the parser then trims none.
func formatList(entries []string) string {
	if !slices.ContainsFunc(entries, func(entry string) bool { return !plainEntryPattern.MatchString(entry) }) {
		return strings.Join(entries, ",")
	}
	quoted := make([]string, len(entries))
	for i, entry := range entries {
		quoted[i] = `"` + strings.ReplaceAll(entry, `"`, `""`) + `"`
	}
	return strings.Join(quoted, ",")
}

// DescribeInFull is like Adapter.Describe, and adds what the user submitted where that is short.
func DescribeInFull(object client.Object) string {
	report := Adapt(object).Describe()
	if e, isExperiment := object.(*v1beta1.Experiment); isExperiment {
		return report + describeSearch(e)
	}
	return report
}

// describeSearch returns the lines that show an Experiment's command and the ranges of its parameters.
func describeSearch(e *v1beta1.Experiment) string {
	var out strings.Builder
	template := e.Spec.TrialTemplate
	if command := trialtemplate.FormatTemplateCommand(template); command != "" {
		out.WriteString("Command: " + strings.ReplaceAll(command, "\n", "\n  ") + "\n")
	} else if template != nil && template.ConfigMap != nil {
		out.WriteString("Command: in the ConfigMap " + sanitize.QuoteIfNeeded(template.ConfigMap.ConfigMapName) + "\n")
	}
	if template != nil && template.Config != nil && !template.Config.WandB {
		out.WriteString("Config: " + sanitize.QuoteIfNeeded(template.Config.Name) + "\n")
	}
	if len(e.Spec.Parameters) > 0 {
		out.WriteString("Ranges:\n")
	}
	for _, parameter := range e.Spec.Parameters {
		out.WriteString("  " + strings.ReplaceAll(shell.QuoteArgument(FormatParameter(parameter)), "\n", "\n  ") + "\n")
	}
	return out.String()
}
