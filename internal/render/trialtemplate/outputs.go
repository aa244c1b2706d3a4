package trialtemplate

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/search"
)

const (
	defaultOutputMountPath = "/regatta/output"
	outputVolume           = "regatta-output"
	// checkpointVolume is Katib's name for the volume at suggestion_trial_dir.
	checkpointVolume = "suggestion-volume"

	outputClaimSuffix, checkpointClaimSuffix = "-outputs", "-pbt"
)

// IsPBT reports whether an Experiment's algorithm is population based training.
func IsPBT(e *v1beta1.Experiment) bool {
	return e.Spec.Algorithm != nil && e.Spec.Algorithm.AlgorithmName == "pbt"
}

func getCheckpointPath(e *v1beta1.Experiment) string {
	return e.Spec.Algorithm.Setting(search.CheckpointSetting)
}

// GetDefaultClaimName returns the claim that holds an Experiment's output directories unless spec.outputs names one.
func GetDefaultClaimName(e *v1beta1.Experiment) string {
	if getCheckpointPath(e) != "" {
		return e.Name + checkpointClaimSuffix
	}
	return e.Name + outputClaimSuffix
}

// ListDefaultClaimNames returns each name that GetDefaultClaimName can return for an Experiment called experimentName.
func ListDefaultClaimNames(experimentName string) []string {
	return []string{experimentName + outputClaimSuffix, experimentName + checkpointClaimSuffix}
}

// GetOutputClaimName returns the claim that holds the output directories of an Experiment's new trials.
func GetOutputClaimName(e *v1beta1.Experiment) string {
	return cmp.Or(e.Spec.Outputs.GetClaimName(), GetDefaultClaimName(e))
}

// GetOutput returns the location of the output directory of one of e's trials, or nil. A trial of pbt that Katib or an earlier
// release created has a directory that its spec does not record. e may be nil.
func GetOutput(e *v1beta1.Experiment, trial *v1beta1.Trial) *v1beta1.TrialOutput {
	if trial.Spec.Output != nil || e == nil || getCheckpointPath(e) == "" {
		return trial.Spec.Output
	}
	return &v1beta1.TrialOutput{ClaimName: GetDefaultClaimName(e), SubPath: path.Join(e.Name, trial.Name), MountPath: getCheckpointPath(e)}
}

// getOutputMountPath returns the path of a trial's output directory in its primary containers.
func (t *Template) getOutputMountPath() string {
	return path.Clean(cmp.Or(getCheckpointPath(t.experiment), defaultOutputMountPath))
}

// HasOutputs reports whether the trials get output directories. On a cluster that takes a claim, so the Experiment must ask for them.
func (t *Template) HasOutputs() bool {
	canMount := len(findPrimaryContainers(t.getUnrenderedSpec())) > 0
	return canMount && (t.config.RunsLocally || IsPBT(t.experiment) || t.requestsOutputs())
}

// CheckOutputs returns a problem if the Experiment asks for output directories that its job cannot mount.
func (t *Template) CheckOutputs() (problems problem.List) {
	if t.requestsOutputs() && !t.HasOutputs() {
		problems.Addf(t.Field("kind"), "this %s has no pod template or inline step that can mount an output directory; "+
			"remove spec.outputs and each reference to that directory, and mount a volume in the job", t.job.GetKind())
	}
	return problems
}

func (t *Template) requestsOutputs() bool {
	spec := t.experiment.Spec.TrialTemplate
	isReference := func(p v1beta1.TrialParameterSpec) bool { return p.Reference == v1beta1.ReferenceOutputDirectory }
	if t.experiment.Spec.Outputs != nil || slices.ContainsFunc(spec.TrialParameters, isReference) {
		return true
	}
	isInConfig := spec.Config != nil && strings.Contains(spec.Config.Content, v1beta1.EnvOutputDirectory)
	return isInConfig || containsText(t.job.Object, v1beta1.EnvOutputDirectory)
}

// containsText reports whether any string in a JSON value contains text.
func containsText(node any, text string) (isFound bool) {
	walkStrings(node, "", func(_, value string) { isFound = isFound || strings.Contains(value, text) })
	return isFound
}

// primaryContainer is a primary container, with the object that has its volumes and init containers.
type primaryContainer struct {
	podSpec, container map[string]any
}

// findPrimaryContainers returns the primary containers of all replicas, or of a workflow's steps.
func findPrimaryContainers(trial *v1beta1.TrialSpec) (found []primaryContainer) {
	for template, container := range findContainers(trial.RunSpec.Object, trial.PrimaryContainerName) {
		found = append(found, primaryContainer{apiobject.GetNestedMap(template, "spec"), container})
	}
	for _, step := range findWorkflowSteps(trial) {
		found = append(found, primaryContainer{step.owner, step.container})
	}
	return found
}

// addOutputs gives a trial its output directory, if the template has outputs.
func (t *Template) addOutputs(trial *v1beta1.Trial) {
	e := t.experiment
	if lineage := trial.Spec.Lineage; lineage != nil && IsPBT(e) {
		trial.Labels[v1beta1.LabelGeneration] = fmt.Sprint(lineage.Round - 1)
		if lineage.Parent != "" {
			trial.Labels[v1beta1.LabelParent] = lineage.Parent
		}
	}
	if !t.HasOutputs() {
		return
	}
	output := &v1beta1.TrialOutput{ClaimName: GetOutputClaimName(e), SubPath: path.Join(e.Name, trial.Name), MountPath: t.getOutputMountPath()}
	trial.Spec.Output = output
	volumeName := outputVolume
	if getCheckpointPath(e) != "" {
		volumeName = checkpointVolume
	}
	for _, primary := range findPrimaryContainers(&trial.Spec) {
		appendItem(primary.container, "volumeMounts", map[string]any{
			"name": ensureClaimVolume(primary.podSpec, volumeName, output.ClaimName), "mountPath": output.MountPath, "subPath": output.SubPath,
		})
		if !hasEnv(primary.container, v1beta1.EnvOutputDirectory) { // It comes first, so that the other variables can refer to it.
			variables, _ := primary.container["env"].([]any)
			primary.container["env"] = append([]any{map[string]any{"name": v1beta1.EnvOutputDirectory, "value": output.MountPath}}, variables...)
		}
	}
}

// ensureClaimVolume returns the name of podSpec's writable volume for claimName, which it adds as volumeName if there is none.
// The kubelet cannot mount two volumes of one pod from the same claim.
func ensureClaimVolume(podSpec map[string]any, volumeName, claimName string) string {
	for _, volume := range apiobject.GetNestedMaps(podSpec, "volumes") {
		source := apiobject.GetNestedMap(volume, "persistentVolumeClaim")
		if name, _ := volume["name"].(string); source["claimName"] == claimName && source["readOnly"] != true {
			return name
		}
	}
	appendItem(podSpec, "volumes", map[string]any{"name": volumeName, "persistentVolumeClaim": map[string]any{"claimName": claimName}})
	return volumeName
}

// MoveOutput changes the subPath of a trial's output directory. The trial must have one.
func MoveOutput(trial *v1beta1.Trial, subPath string) {
	isOutputMount := func(object map[string]any) bool { return object["subPath"] == trial.Spec.Output.SubPath }
	for _, mount := range findObjects(trial.Spec.RunSpec.Object, isOutputMount) {
		mount["subPath"] = subPath
	}
	trial.Spec.Output.SubPath = subPath
}
