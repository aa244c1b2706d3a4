package trialtemplate

import (
	"path"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/metrics/collector"
	"github.com/regatta-ml/regatta/internal/metrics/sidecar"
	"github.com/regatta-ml/regatta/internal/text/shell"
)

const (
	// envPodName is expanded in the subPathExpr of a directory that each of a trial's pods has its own of.
	envPodName = "REGATTA_POD_NAME"
	// snapshotDirectory is where the sidecar mounts the metrics volume, if the metrics are in the output directory instead.
	snapshotDirectory = "/regatta/relay"
)

// metricsFiles locates the files of one trial's collector.
type metricsFiles struct {
	collector.Spec
	output *v1beta1.TrialOutput
	// isKept is true if Directory is a subdirectory of the output directory, and not an empty volume.
	isKept, isPerPod bool
}

// newMetricsFiles keeps the files only for a sidecar that can exclude those of an earlier attempt. A custom collector and
// a Tekton step cannot, since they read whole files once the program has ended.
func newMetricsFiles(trial *v1beta1.TrialSpec) metricsFiles {
	files := metricsFiles{Spec: collector.ResolveForTrial(trial), output: trial.Output}
	files.isKept = trial.Output != nil && files.Directory != "" && files.HasSidecar() && !isTekton(trial.RunSpec)
	files.isPerPod = files.isKept && hasSeveralPods(trial)
	return files
}

// getCollectorSpec returns the unrendered spec of a trial with its output directory, whose placeholder in the metrics path is filled in.
func (t *Template) getCollectorSpec() *v1beta1.TrialSpec {
	spec := t.getUnrenderedSpec()
	if source := spec.MetricsCollector.Source; source == nil || source.FileSystemPath == nil || !t.HasOutputs() {
		return spec
	}
	spec.Output, spec.MetricsCollector = &v1beta1.TrialOutput{MountPath: t.getOutputMountPath()}, *spec.MetricsCollector.DeepCopy()
	file := spec.MetricsCollector.Source.FileSystemPath
	for _, p := range t.experiment.Spec.TrialTemplate.TrialParameters {
		if p.Reference == v1beta1.ReferenceOutputDirectory {
			file.Path = strings.ReplaceAll(file.Path, "${trialParameters."+p.Name+"}", spec.Output.MountPath)
		}
	}
	return spec
}

// hasSeveralPods reports whether a trial may have more than one pod with a primary container.
func hasSeveralPods(trial *v1beta1.TrialSpec) bool {
	if IsThirdPartyKind(trial.RunSpec.GroupVersionKind()) || len(findPrimaryContainers(trial)) > 1 {
		return true
	}
	isReplicated := func(object map[string]any) bool {
		for _, field := range []string{"replicas", "maxReplicas", "parallelism"} {
			if count := object[field]; count != nil && count != int64(0) && count != int64(1) { // A placeholder is a string.
				return true
			}
		}
		return false
	}
	return len(findObjects(trial.RunSpec.Object, isReplicated)) > 0
}

// addMetricsVolume mounts an empty volume at directory, which may be "", in the primary containers of trial.RunSpec.
// It never hides the output directory.
func addMetricsVolume(trial *v1beta1.TrialSpec, directory string) {
	if directory == "" || collector.IsInOutput(directory, trial.Output) {
		return
	}
	for _, primary := range findPrimaryContainers(trial) {
		metricsFiles{Directory: directory}.mount(primary.container, primary.container)
		addEmptyMetricsVolume(primary.podSpec)
	}
}

func addEmptyMetricsVolume(podSpec map[string]any) {
	appendItem(podSpec, "volumes", map[string]any{"name": wellknown.MetricsVolume, "emptyDir": map[string]any{}})
}

// mountInPrimaries gives the primary containers of trial the directory of the files.
func (f metricsFiles) mountInPrimaries(trial *v1beta1.TrialSpec) {
	if !f.isKept {
		addMetricsVolume(trial, f.Directory)
		return
	}
	for _, primary := range findPrimaryContainers(trial) {
		f.mount(primary.container, primary.container)
	}
}

// mount gives container the directory in which primary writes the files. Its subPath keeps the names of the parent directories,
// for a node that rewrites paths and mounts nothing.
func (f metricsFiles) mount(container, primary map[string]any) {
	mount := map[string]any{"name": f.findOutputVolume(primary), "mountPath": f.Directory}
	switch {
	case f.IsInOutput:
		mount["mountPath"], mount["subPath"] = f.output.MountPath, f.output.SubPath
	case f.Directory == "":
		return
	case f.isPerPod: // Replicas that write to the same path would otherwise write to one file.
		fieldRef := map[string]any{"fieldRef": map[string]any{"fieldPath": "metadata.name"}}
		appendItem(container, "env", map[string]any{"name": envPodName, "valueFrom": fieldRef})
		mount["subPathExpr"] = path.Join(f.output.SubPath, "$("+envPodName+")", shell.EscapeDollars(f.Directory))
	case f.isKept:
		mount["subPath"] = path.Join(f.output.SubPath, f.Directory)
	default:
		mount["name"], mount["subPath"] = wellknown.MetricsVolume, f.Directory[1:]
	}
	appendItem(container, "volumeMounts", mount)
}

// findOutputVolume returns the volume of the output directory in primary. A pod cannot have two volumes for one claim.
func (f metricsFiles) findOutputVolume(primary map[string]any) any {
	for _, mount := range apiobject.GetNestedMaps(primary, "volumeMounts") {
		if f.output != nil && mount["mountPath"] == f.output.MountPath {
			return mount["name"]
		}
	}
	return outputVolume
}

// addSnapshot makes a native sidecar exclude what an earlier attempt has left in the files.
func (c Config) addSnapshot(files metricsFiles, podSpec, relay map[string]any) {
	if !files.isKept && !files.IsInOutput {
		return
	}
	addEmptyMetricsVolume(podSpec)
	appendItem(relay, "volumeMounts", map[string]any{"name": wellknown.MetricsVolume, "mountPath": snapshotDirectory})
	addEnv(relay, sidecar.EnvSnapshotPath, path.Join(snapshotDirectory, "snapshot.json"))
	if c.RunsLocally { // The local node starts the program only after the sidecar's first output.
		return
	}
	// A kubelet starts the next container once this hook has returned, and does not wait for the sidecar's own process.
	command := []any{c.Program, sidecar.SnapshotCommand, files.SidecarMode, files.SidecarSource}
	relay["lifecycle"] = map[string]any{"postStart": map[string]any{"exec": map[string]any{"command": command}}}
}
