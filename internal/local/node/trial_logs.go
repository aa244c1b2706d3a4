package node

import (
	"io/fs"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/podlog"
)

// isTrialPod reports whether a pod keeps the log of every run, since a trial's curve can span them all.
func isTrialPod(pod *corev1.Pod) bool { return pod.Labels[v1beta1.LabelTrial] != "" }

// createLog starts the log of a container's new run.
func (e *execution) createLog(container string) (*podlog.Writer, error) {
	if !isTrialPod(e.pod) {
		return podlog.Create(e.worker.root.podLogDir, container)
	}
	directory := findOutputDirectory(e.worker.node.State, e.pod)
	return podlog.CreateKeepingRuns(e.worker.root.podLogDir, container, directory != "" && containsFile(directory))
}

// findOutputDirectory returns the host path of the output directory that a trial's pod mounts, or "".
func findOutputDirectory(state local.State, pod *corev1.Pod) string {
	for _, c := range pod.Spec.Containers {
		envIndex := slices.IndexFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == v1beta1.EnvOutputDirectory })
		for _, mount := range c.VolumeMounts {
			if envIndex < 0 || mount.MountPath != c.Env[envIndex].Value {
				continue
			}
			for _, volume := range pod.Spec.Volumes {
				if claim := volume.PersistentVolumeClaim; claim != nil && volume.Name == mount.Name {
					return state.Path(local.VolumesDir, pod.Namespace, claim.ClaimName, mount.SubPath)
				}
			}
		}
	}
	return ""
}

// containsFile reports whether there is anything but directories below directory. A subdirectory that cannot be read counts.
func containsFile(directory string) (isFound bool) {
	_ = filepath.WalkDir(directory, func(path string, entry fs.DirEntry, err error) error { // The function returns no error.
		isFound = err != nil && path != directory || err == nil && !entry.IsDir()
		if isFound {
			return filepath.SkipAll
		}
		return nil
	})
	return isFound
}
