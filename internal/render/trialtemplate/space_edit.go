package trialtemplate

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/render/configfile"
)

// AlignSpaces gives stored the parameters of desired, and makes their templates equal as far as those differ only in passing added or
// removed parameters. It modifies both. A removed parameter stays, with the literal that replaces it as its only value, so that the
// template can still render every trial. The result holds the values that stored had in place of the added parameters, where known.
func AlignSpaces(stored, desired *v1beta1.Experiment) (earlierValues []v1beta1.EarlierValue, err error) {
	before, after := stored.Spec.TrialTemplate, desired.Spec.TrialTemplate
	added, removed := listOwnParameters(desired, stored), listOwnParameters(stored, desired)
	aligner := &jobAligner{stored: newJobVersion(stored, removed), desired: newJobVersion(desired, added)}
	if len(added)+len(removed) > 0 && before.TrialSpec != nil && after.TrialSpec != nil {
		original := before.TrialSpec.DeepCopy()
		aligner.alignObjects(before.TrialSpec.Object, after.TrialSpec.Object)
		if len(added) == 0 && equality.Semantic.DeepEqual(before.TrialSpec, after.TrialSpec) {
			before.TrialSpec, after.TrialSpec = original, original
		}
	}
	for _, parameter := range added {
		if value, isKnown := aligner.findFixedValue(parameter.Name, before.Config); isKnown {
			earlierValues = append(earlierValues, v1beta1.EarlierValue{Name: parameter.Name, Value: value})
		}
	}
	for _, parameter := range removed {
		value, isKnown := aligner.findFixedValue(parameter.Name, after.Config)
		if !isKnown {
			return nil, fmt.Errorf("%s is no longer a parameter, and no literal replaces it; write one where its placeholder was",
				parameter.Name)
		}
		addConstant(&desired.Spec, parameter, value)
	}
	alignDeclarations(before, after, aligner)
	if before.Config != nil && after.Config != nil {
		alignAddedKeys(before.Config, after.Config, slices.Concat(added, removed))
		alignSweepConfigs(before.Config, after.Config, desired.Spec.Parameters, len(added) > 0)
	}
	if !slices.ContainsFunc(desired.Spec.Parameters, isConditional) {
		after.OmitInactive = before.OmitInactive
	} else if !slices.ContainsFunc(stored.Spec.Parameters, isConditional) {
		before.OmitInactive = after.OmitInactive
	}
	stored.Spec.Parameters = desired.Spec.Parameters
	return earlierValues, nil
}

// findUnsetParameters returns the names of the trial parameters that refer to a parameter which is active but has no assignment.
func (t *Template) findUnsetParameters(assignments []v1beta1.ParameterAssignment) map[string]bool {
	isUnset := map[string]bool{}
	for _, declared := range t.experiment.Spec.TrialTemplate.TrialParameters {
		parameter := findParameter(t.experiment.Spec.Parameters, declared.Reference)
		isAssigned := slices.ContainsFunc(assignments, func(a v1beta1.ParameterAssignment) bool { return a.Name == declared.Reference })
		isUnset[declared.Name] = parameter != nil && !isAssigned && parameter.IsActive(assignments)
	}
	return isUnset
}

func isConditional(parameter v1beta1.ParameterSpec) bool { return parameter.When != nil }

func findParameter(parameters []v1beta1.ParameterSpec, name string) *v1beta1.ParameterSpec {
	if index := slices.IndexFunc(parameters, func(p v1beta1.ParameterSpec) bool { return p.Name == name }); index >= 0 {
		return &parameters[index]
	}
	return nil
}

// listOwnParameters returns the parameters of e that other lacks.
func listOwnParameters(e, other *v1beta1.Experiment) []v1beta1.ParameterSpec {
	return slices.DeleteFunc(slices.Clone(e.Spec.Parameters), func(p v1beta1.ParameterSpec) bool {
		return findParameter(other.Spec.Parameters, p.Name) != nil
	})
}

func newJobVersion(e *v1beta1.Experiment, ownParameters []v1beta1.ParameterSpec) jobVersion {
	version := jobVersion{experiment: e, ownPlaceholders: map[string]v1beta1.TrialParameterSpec{}}
	for _, declared := range e.Spec.TrialTemplate.TrialParameters {
		if findParameter(ownParameters, declared.Reference) != nil {
			version.ownPlaceholders["${trialParameters."+declared.Name+"}"] = declared
		}
	}
	return version
}

// findFixedValue returns the one value that stands for a parameter in the version of the job that lacks it, or else in its config.
func (a *jobAligner) findFixedValue(name string, config *v1beta1.ConfigFile) (text string, isKnown bool) {
	values := slices.Compact(slices.DeleteFunc(slices.Clone(a.values), func(value fixedValue) bool { return value.name != name }))
	if len(values) > 0 {
		return values[0].text, values[0].isKnown && len(values) == 1
	}
	if config == nil {
		return "", false
	}
	return configfile.GetValue(config.Name, config.Content, name)
}

// addConstant adds a removed parameter to spec, with one value.
func addConstant(spec *v1beta1.ExperimentSpec, removed v1beta1.ParameterSpec, value string) {
	constant := v1beta1.ParameterSpec{
		Name: removed.Name, ParameterType: v1beta1.ParameterTypeCategorical, FeasibleSpace: v1beta1.FeasibleSpace{List: []string{value}},
	}
	if _, err := strconv.ParseFloat(value, 64); err == nil && removed.ParameterType != v1beta1.ParameterTypeCategorical {
		constant.ParameterType = v1beta1.ParameterTypeDiscrete
	}
	spec.Parameters = append(spec.Parameters, constant)
	points := spec.WarmStart.GetPoints()
	for i := range points {
		points[i].ParameterAssignments = append(points[i].ParameterAssignments, v1beta1.ParameterAssignment{Name: removed.Name, Value: value})
	}
}

// alignDeclarations gives each template the other's own trial parameters, and ignores their order.
func alignDeclarations(before, after *v1beta1.TrialTemplate, aligner *jobAligner) {
	addOwn := func(from, into *v1beta1.TrialTemplate, version jobVersion) {
		for _, declared := range from.TrialParameters {
			_, isOwn := version.ownPlaceholders["${trialParameters."+declared.Name+"}"]
			if isOwn && !slices.Contains(into.TrialParameters, declared) {
				into.TrialParameters = append(into.TrialParameters, declared)
			}
		}
	}
	addOwn(after, before, aligner.desired)
	addOwn(before, after, aligner.stored)
	isMissing := func(declared v1beta1.TrialParameterSpec) bool {
		return !slices.Contains(after.TrialParameters, declared)
	}
	if len(before.TrialParameters) == len(after.TrialParameters) && !slices.ContainsFunc(before.TrialParameters, isMissing) {
		after.TrialParameters = before.TrialParameters
	}
}

// alignAddedKeys makes two lists of AddKeys equal if they differ only in the added or removed parameters.
func alignAddedKeys(before, after *v1beta1.ConfigFile, editedParameters []v1beta1.ParameterSpec) {
	isEdited := func(name string) bool { return findParameter(editedParameters, name) != nil }
	addedKeys := slices.DeleteFunc(slices.Clone(after.AddKeys), func(name string) bool { return !isEdited(name) })
	before.AddKeys = append(before.AddKeys, addedKeys...)
	isMissing := func(name string) bool { return !isEdited(name) && !slices.Contains(after.AddKeys, name) }
	isNew := func(name string) bool { return !slices.Contains(before.AddKeys, name) }
	if !slices.ContainsFunc(before.AddKeys, isMissing) && !slices.ContainsFunc(after.AddKeys, isNew) {
		after.AddKeys = before.AddKeys
	}
}

// alignSweepConfigs makes the generated configuration files of two W&B sweeps equal if they differ only in the keys of parameters,
// whose values there follow the ranges.
func alignSweepConfigs(before, after *v1beta1.ConfigFile, parameters []v1beta1.ParameterSpec, hasAdded bool) {
	if !before.WandB || before.Content == after.Content {
		return
	}
	decodeFixedKeys := func(config *v1beta1.ConfigFile) (values any) {
		file, err := configfile.Parse(config.Name, config.Content)
		for i := 0; i < len(parameters) && err == nil; i++ {
			err = file.Set(parameters[i].Name, configfile.Value{Text: "0"})
		}
		var text string
		if err == nil {
			text, err = file.Format()
		}
		if err != nil || json.Unmarshal([]byte(text), &values) != nil {
			return config.Content
		}
		return values
	}
	if !equality.Semantic.DeepEqual(decodeFixedKeys(before), decodeFixedKeys(after)) {
		return
	}
	if hasAdded {
		before.Content = after.Content
	} else {
		after.Content = before.Content
	}
}
