package tunespec

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

const (
	outputDirectoryPlaceholder = "output_dir"
	trialPlaceholder           = "trial"
	configPlaceholder          = "config"

	// switchSeparator joins a parameter's name and a switch's text in the name of a trial parameter, as it does in {NAME:TEXT}.
	switchSeparator = ":"
)

// builtinReferences holds the placeholders that need no --param. A parameter of the same name takes precedence.
var builtinReferences = map[string]string{
	outputDirectoryPlaceholder: v1beta1.ReferenceOutputDirectory,
	trialPlaceholder:           v1beta1.ReferenceTrialName,
	configPlaceholder:          v1beta1.ReferenceConfigPath,
}

var templatePlaceholderPattern = regexp.MustCompile(`\$\{trialParameters\.([^{}]*)\}`)

func formatPlaceholder(name string) string { return "${trialParameters." + name + "}" }

func (o Options) findParameter(name string) *v1beta1.ParameterSpec {
	index := slices.IndexFunc(o.Parameters, func(p v1beta1.ParameterSpec) bool { return p.Name == name })
	if index < 0 {
		return nil
	}
	return &o.Parameters[index]
}

func (o Options) isSwitch(name string) bool {
	parameter := o.findParameter(name)
	return parameter != nil && parameter.IsBoolean()
}

// getPlaceholderNames returns the names of the parameters, followed by those of the built-in placeholders that are available.
func (o Options) getPlaceholderNames() (names []string) {
	for _, p := range o.Parameters {
		names = append(names, p.Name)
	}
	for _, name := range []string{outputDirectoryPlaceholder, trialPlaceholder, configPlaceholder} {
		isAvailable := name != configPlaceholder || o.Config != nil
		if isAvailable && o.findParameter(name) == nil {
			names = append(names, name)
		}
	}
	return names
}

// declareTrialParameters returns the declaration of each placeholder in templateText. Those of the parameters keep their order,
// which is part of a stored search's identity.
func (o Options) declareTrialParameters(templateText string) (declared []v1beta1.TrialParameterSpec) {
	var usedNames []string
	for _, groups := range templatePlaceholderPattern.FindAllStringSubmatch(templateText, -1) {
		usedNames = append(usedNames, groups[1])
	}
	slices.Sort(usedNames)
	usedNames = slices.Compact(usedNames)
	for _, name := range o.getPlaceholderNames() {
		reference := name
		if o.findParameter(name) == nil {
			reference = builtinReferences[name]
		}
		for _, usedName := range usedNames {
			if prefix, switchText, _ := strings.Cut(usedName, switchSeparator); prefix == name {
				declared = append(declared, v1beta1.TrialParameterSpec{Name: usedName, Reference: reference, Switch: switchText})
			}
		}
	}
	return declared
}

// checkParametersAreUsed rejects a parameter that cannot reach the program through jobText. One that only selects among
// conditional parameters reaches it through those, and any can reach it through a configuration file.
func (o Options) checkParametersAreUsed(jobText string) error {
	if o.Config != nil {
		return nil
	}
	declared := o.declareTrialParameters(jobText)
	for _, p := range o.Parameters {
		isReferenced := slices.ContainsFunc(declared, func(other v1beta1.TrialParameterSpec) bool { return other.Reference == p.Name })
		isOnOff := p.IsBoolean() && slices.ContainsFunc(o.Parameters, func(other v1beta1.ParameterSpec) bool { return other.DependsOn(p.Name) })
		if !isReferenced && !isOnOff {
			return fmt.Errorf("the command never uses %s; add it where the program takes it, as in --%[1]s {%[1]s}", p.Name)
		}
	}
	return nil
}
