package trialtemplate

import (
	"path"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/outputdir"
)

const (
	installContainer = "install-regatta"
	inheritContainer = "copy-checkpoint"
	programVolume    = "regatta-program"
	parentVolume     = "regatta-parent-output"

	programMountPath = "/regatta/bin"
	parentMountPath  = "/regatta/parent"
	claimMountPath   = "/regatta/claim"
)

// newHelperContainer returns a container that runs a subcommand of outputdir as the user of primary, who can read and remove
// what the trial wrote. Unless the spec gives that user's id, only the trial's image has it, so the container runs in that
// image, and primary.podSpec gets an init container that delivers the program.
func (c Config) newHelperContainer(primary primaryContainer, name string, arguments ...any) map[string]any {
	helper := map[string]any{"name": name, "image": c.Image, "command": append([]any{c.Program}, arguments...)}
	helper["terminationMessagePolicy"] = "FallbackToLogsOnError"
	copyFields(helper, primary.container, "securityContext", "resources")
	hasUserID := apiobject.GetNestedMap(primary.container, "securityContext")["runAsUser"] != nil ||
		apiobject.GetNestedMap(primary.podSpec, "securityContext")["runAsUser"] != nil
	if hasUserID && !c.RunsLocally {
		return helper
	}
	copyFields(helper, primary.container, "image", "imagePullPolicy")
	if c.RunsLocally { // The local node provides the program.
		return helper
	}
	program := path.Join(programMountPath, c.Program)
	installer := map[string]any{"name": installContainer, "image": c.Image, "command": []any{c.Program, outputdir.InstallCommand, program}}
	copyFields(installer, primary.container, "securityContext", "resources")
	for _, container := range []map[string]any{installer, helper} {
		appendItem(container, "volumeMounts", map[string]any{"name": programVolume, "mountPath": programMountPath})
	}
	appendItem(primary.podSpec, "volumes", map[string]any{"name": programVolume, "emptyDir": map[string]any{}})
	appendItem(primary.podSpec, "initContainers", installer)
	helper["command"] = append([]any{program}, arguments...)
	return helper
}

// InheritOutput makes a trial's output directory start as a copy of parent. The trial must have one.
func (c Config) InheritOutput(trial *v1beta1.Trial, parent *v1beta1.TrialOutput) {
	if isTekton(trial.Spec.RunSpec) { // A task has no init containers.
		return
	}
	output := trial.Spec.Output
	for _, primary := range findPrimaryContainers(&trial.Spec) {
		destination := path.Join(claimMountPath, path.Base(output.SubPath))
		copier := c.newHelperContainer(primary, inheritContainer, outputdir.InheritCommand, parentMountPath, destination)
		appendItem(copier, "volumeMounts", map[string]any{
			"name": ensureClaimVolume(primary.podSpec, outputVolume, output.ClaimName), "mountPath": claimMountPath,
			"subPath": path.Dir(output.SubPath),
		})
		appendItem(copier, "volumeMounts", map[string]any{
			"name": ensureClaimVolume(primary.podSpec, parentVolume, parent.ClaimName), "mountPath": parentMountPath,
			"subPath": parent.SubPath, "readOnly": true,
		})
		appendItem(primary.podSpec, "initContainers", copier)
	}
}
