package trial

import (
	"fmt"
	"testing"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// newPeer returns a Trial that has succeeded with one value of loss.
func newPeer(name, loss string) *v1beta1.Trial {
	trial := newTrial(name)
	trial.Status.Observation = &v1beta1.Observation{Metrics: []v1beta1.Metric{{Name: "loss", Min: loss, Max: loss, Latest: loss}}}
	trial.Status.Milestones = []v1beta1.Milestone{{Step: 1, Best: loss, Mean: loss}}
	condition.Set(&trial.Status.Conditions, v1beta1.ConditionSucceeded, true, "", "", now)
	return trial
}

func TestEarlyStoppingComparesOnlyLikeTrials(t *testing.T) {
	var index milestoneIndex
	var trials []*v1beta1.Trial
	for i, edit := range []func(*v1beta1.Trial){
		func(*v1beta1.Trial) {}, // This trial is evaluated.
		func(*v1beta1.Trial) {}, // This one is its only peer.
		func(trial *v1beta1.Trial) { trial.OwnerReferences[0].UID = "other" },
		func(trial *v1beta1.Trial) { trial.Spec.Code = &v1beta1.CodeVersion{Digest: "other"} },
		func(trial *v1beta1.Trial) { trial.Status.Observation.Metrics[0].Label = "Train loss" },
		func(trial *v1beta1.Trial) { trial.Status.Observation.Metrics[0].Latest = "nan" },
	} {
		trial := newPeer(fmt.Sprint("t", i), fmt.Sprint(i+1))
		edit(trial)
		index.update(nil, trial)
		trials = append(trials, trial)
	}
	if peers := index.getPeers(trials[0], "loss", ""); len(peers) != 1 || peers[0].Milestones[0].Best != 2 {
		t.Errorf("the peers are %v; expected only the second trial", peers)
	}
	for _, trial := range trials {
		index.update(trial, nil)
	}
	if len(index.byExperiment) != 0 {
		t.Errorf("after every trial was deleted, the index holds %v", index.byExperiment)
	}
}
