package cluster

import (
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/podlog"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

// newTrialLogLister returns the function that lists the node's log files for a container of a trial's pod.
func newTrialLogLister(state local.State) store.LogFileLister {
	return func(trial *v1beta1.Trial, pod, container string) (files []store.LogFile) {
		directory := state.Logs(trial.Namespace, v1beta1.TrialKind.Kind, trial.Name)
		if owner := metav1.GetControllerOfNoCopy(trial); owner != nil {
			directory = state.Logs(trial.Namespace, owner.Kind, owner.Name)
		}
		runs := podlog.ListRuns(filepath.Join(directory, pod), container)
		for i, run := range runs {
			// An older file is from a deleted Trial of this name. The latest is kept, since a file's time can be coarse.
			if i == len(runs)-1 || !run.ModifiedAt.Before(trial.CreationTimestamp.Time) {
				files = append(files, store.LogFile{Path: run.Path, HadOutputFiles: run.HadOutputFiles})
			}
		}
		return files
	}
}
