package trialtemplate

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/metrics/sidecar"
)

const (
	argoGroup = "argoproj.io"
	// argoMainContainer is the name that Argo gives to the container of a container or script template, overriding its own.
	argoMainContainer = "main"

	tektonGroup      = "tekton.dev"
	tektonTaskLabel  = "tekton.dev/pipelineTask"
	tektonStepPrefix = "step-"
	// TektonSidecarContainer is the name of the metrics sidecar in a pod of Tekton, where it is a step.
	TektonSidecarContainer = tektonStepPrefix + wellknown.MetricsContainer
)

// workflowStep is a primary container in a workflow, whose controller builds the pod from fields other than a pod template.
type workflowStep struct {
	// owner is an Argo template or a Tekton taskSpec. Both have the field volumes.
	owner     map[string]any
	container map[string]any
	// index is the container's position in a Tekton taskSpec's steps.
	index int
}

func isTekton(job *unstructured.Unstructured) bool {
	return job.GroupVersionKind().Group == tektonGroup
}

// findWorkflowSteps returns the primary containers that an Argo or Tekton object defines inline.
func findWorkflowSteps(trial *v1beta1.TrialSpec) []workflowStep {
	switch job := trial.RunSpec; job.GroupVersionKind().Group {
	case argoGroup:
		return findArgoSteps(job.Object, trial.PrimaryContainerName, trial.PrimaryPodLabels)
	case tektonGroup:
		return findTektonSteps(job.Object, trial.PrimaryContainerName, trial.PrimaryPodLabels[tektonTaskLabel])
	}
	return nil
}

// findArgoSteps prefers the templates that have podLabels. If none has, the labels come from elsewhere and any may be primary.
func findArgoSteps(workflow map[string]any, containerName string, podLabels map[string]string) []workflowStep {
	commonLabels, _, _ := unstructured.NestedStringMap(workflow, "spec", "podMetadata", "labels")
	templates, _, _ := unstructured.NestedFieldNoCopy(workflow, "spec", "templates")
	hasContainer := func(object map[string]any) bool { return findArgoContainer(object, containerName) != nil }
	var all, labelled []workflowStep
	for _, template := range findObjects(templates, hasContainer) {
		step := workflowStep{owner: template, container: findArgoContainer(template, containerName)}
		all = append(all, step)
		ownLabels, _, _ := unstructured.NestedStringMap(template, "metadata", "labels")
		if labels.SelectorFromValidatedSet(podLabels).Matches(labels.Merge(commonLabels, ownLabels)) {
			labelled = append(labelled, step)
		}
	}
	if len(labelled) > 0 {
		return labelled
	}
	return all
}

func findArgoContainer(template map[string]any, name string) map[string]any {
	for _, container := range apiobject.GetNestedMaps(template, "containerSet", "containers") {
		if container["name"] == name {
			return container
		}
	}
	for _, field := range []string{"container", "script"} {
		if container := apiobject.GetNestedMap(template, field); container != nil && name == argoMainContainer {
			return container
		}
	}
	return nil
}

// findTektonSteps searches every inline task or, if taskName is not empty, the one of that name.
func findTektonSteps(run map[string]any, containerName, taskName string) (steps []workflowStep) {
	hasSteps := func(object map[string]any) bool { return len(apiobject.GetNestedMaps(object, "taskSpec", "steps")) > 0 }
	for _, task := range findObjects(run, hasSteps) {
		if taskName != "" && task["name"] != taskName {
			continue
		}
		for index, step := range apiobject.GetNestedMaps(task, "taskSpec", "steps") {
			name, _ := step["name"].(string)
			if name == "" {
				name = fmt.Sprintf("unnamed-%d", index)
			}
			// A step that refers to a StepAction cannot have volumeMounts.
			if tektonStepPrefix+name == containerName && step["ref"] == nil {
				steps = append(steps, workflowStep{owner: apiobject.GetNestedMap(task, "taskSpec"), container: step, index: index})
			}
		}
	}
	return steps
}

// insertTektonStep adds the metrics sidecar as the step that follows this one.
func (s workflowStep) insertTektonStep(sidecarContainer map[string]any) {
	// Tekton stops a sidecar by replacing its image, after the run has been reported as succeeded. A step has no such race.
	command, _ := sidecarContainer["command"].([]any)
	command[1] = sidecar.OnceCommand
	delete(sidecarContainer, "restartPolicy")
	delete(sidecarContainer, "resources") // The name of this field depends on Tekton's API version.
	steps, _ := s.owner["steps"].([]any)
	s.owner["steps"] = slices.Insert(steps, s.index+1, any(sidecarContainer))
}
