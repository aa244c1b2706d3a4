package trialtemplate

import (
	"slices"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
)

// MentionsOutput reports whether a trial's job names its output directory anywhere but in what addOutputs added.
func MentionsOutput(trial *v1beta1.Trial) bool {
	output := trial.Spec.Output
	if output == nil {
		return false
	}
	stripped := trial.DeepCopy()
	RemoveOutput(stripped)
	job := stripped.Spec.RunSpec.Object
	return containsText(job, output.MountPath) || containsText(job, v1beta1.EnvOutputDirectory)
}

// RemoveOutput takes the output directory out of a trial's job, if it has one.
func RemoveOutput(trial *v1beta1.Trial) {
	output := trial.Spec.Output
	if output == nil {
		return
	}
	RemoveInheritance(trial)
	for _, primary := range findPrimaryContainers(&trial.Spec) {
		deleteItems(primary.container, "volumeMounts", "subPath", output.SubPath)
		deleteItems(primary.podSpec, "volumes", "name", outputVolume, checkpointVolume)
		isAdded := func(v map[string]any) bool {
			return v["name"] == v1beta1.EnvOutputDirectory && v["value"] == output.MountPath
		}
		if slices.ContainsFunc(apiobject.GetNestedMaps(primary.container, "env"), isAdded) {
			deleteItems(primary.container, "env", "name", v1beta1.EnvOutputDirectory)
		}
	}
	trial.Spec.Output = nil
}

// RemoveInheritance reverses InheritOutput.
func RemoveInheritance(trial *v1beta1.Trial) {
	for _, primary := range findPrimaryContainers(&trial.Spec) {
		deleteItems(primary.podSpec, "initContainers", "name", installContainer, inheritContainer)
		deleteItems(primary.podSpec, "volumes", "name", programVolume, parentVolume)
	}
}

// deleteItems removes from the list in a field the items whose key has one of values, and then the field if the list is empty.
func deleteItems(object map[string]any, field, key string, values ...string) {
	items, _ := object[field].([]any)
	items = slices.DeleteFunc(items, func(item any) bool {
		fields, _ := item.(map[string]any)
		value, _ := fields[key].(string)
		return slices.Contains(values, value)
	})
	object[field] = items
	if len(items) == 0 {
		delete(object, field)
	}
}
