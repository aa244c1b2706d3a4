//go:build integration

package main

import (
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/test/faults"
)

// trialScript is what the pods of one trial do.
type trialScript struct {
	prints  string
	crashes int
	hangs   bool // until it is stopped or released
	after   int  // it ends only once so many pods run
}

const suspendSpec = "spec: {suspend: %t}"

var tuningScenarios = []scenario{
	tuningScenario(scenario{
		name: "budget",
		want: "ExperimentMaxTrialsReached, best 2, 3 points, 0 jobs, 1 curves: Succeeded 3 3 3, 1 of 2 failed; Succeeded 1 2 1, 0 of 1 failed; Succeeded 5 5 5, 0 of 1 failed",
		races: map[faults.Kind]race{
			"suspend": {act: suspending(suspendSpec)},
			"grow":    {act: editing("spec: {parallelTrialCount: 3}")},
		},
		quick: []faults.Schedule{{Kind: faults.Mix, N: 1}, {Kind: faults.Overlap, N: 1}},
	}, experiment{spec: "maxTrialCount: 3, parallelTrialCount: 2", job: "backoffLimit: 1"},
		trialScript{prints: "loss=3", crashes: 1}, trialScript{prints: "loss=2 loss=1"}, trialScript{prints: "loss=5"}),
	tuningScenario(scenario{
		name: "stopping",
		want: "ExperimentMaxTrialsReached, best 1, 2 points, 0 jobs, 2 curves: Succeeded 1 2 1, 0 of 1 failed; EarlyStopped 8 9 8, 0 of 1 failed",
		races: map[faults.Kind]race{"complete": {
			func(w *world) { w.release.Store(true); w.edit("metadata: {labels: {released: 'yes'}}") },
			"ExperimentMaxTrialsReached, best 1, 2 points, 0 jobs, 2 curves: Succeeded 1 2 1, 0 of 1 failed; (EarlyStopped|Succeeded) 8 9 8, 0 of 1 failed",
		}},
		quick: []faults.Schedule{{Kind: faults.Mix, N: 2}},
	}, experiment{spec: `maxTrialCount: 2, parallelTrialCount: 1,
  earlyStopping: {algorithmName: medianstop, algorithmSettings: [{name: start_step, value: 2}, {name: min_trials_required, value: 1}]}`},
		trialScript{prints: "loss=2 loss=1"}, trialScript{prints: "loss=9 loss=8", hangs: true}),
	tuningScenario(scenario{
		name:  "goal",
		want:  "ExperimentGoalReached, best 1, 2 points, 2 jobs, 0 curves: Succeeded 1 1 1, 0 of 1 failed; Killed 7 7 7, 0 of 1 failed",
		quick: []faults.Schedule{{Kind: faults.Mix, N: 3}},
	}, experiment{spec: "maxTrialCount: 3, parallelTrialCount: 2", objective: "goal: 1", template: "retain: true", job: "backoffLimit: 1"},
		trialScript{prints: "loss=1", after: 2}, trialScript{prints: "loss=7", hangs: true}),
}

// tuningScenario completes one with an Experiment whose trials, in order, follow some scripts.
func tuningScenario(s scenario, e experiment, scripts ...trialScript) scenario {
	e.values, e.script = "a, b, c, d", "train @"
	s.manifest, s.outcome = e.String(), tuningOutcome
	s.lists = []client.ObjectList{
		&v1beta1.ExperimentList{}, &v1beta1.TrialList{}, &v1beta1.SuggestionList{}, &regatta.TrialCurvesList{}, &batchv1.JobList{}, &corev1.PodList{},
	}
	s.watched = []string{"experiments", "trials", "jobs", "pods"}
	if s.name == "budget" {
		s.undecodable = []string{
			experiment{name: faults.Undecodable, values: "true", script: "train @"}.String(),
			"{apiVersion: kubeflow.org/v1beta1, kind: Trial, metadata: {name: undecodable}, spec: {parameterAssignments: [{name: x, value: true}]}}",
		}
	}
	scriptOf := func(w *world, pod *corev1.Pod) trialScript {
		for _, trial := range w.Latest.Every[*v1beta1.Trial]() {
			if trial.Name == rankOf(pod).of && int(trial.Spec.Index) <= len(scripts) {
				return scripts[trial.Spec.Index-1]
			}
		}
		return trialScript{hangs: true}
	}
	s.step = func(w *world) {
		e, _ := w.owner().(*v1beta1.Experiment)
		w.resumeOnce(suspendSpec, e.Spec.Suspend, e.Finished() || condition.Find(e.Status.Conditions, v1beta1.ConditionRunning).Reason == v1beta1.ReasonExperimentSuspended)
	}
	s.prints = func(w *world, pod *corev1.Pod) string { return scriptOf(w, pod).prints }
	s.program = func(w *world, pod *corev1.Pod) (int32, bool) {
		script := scriptOf(w, pod)
		if slices.Index(w.podsOf(rankOf(pod)), pod.UID) < script.crashes {
			return crash, true
		}
		peers := slices.DeleteFunc(livePods(w.Latest), func(p *corev1.Pod) bool { return p.Status.Phase != corev1.PodRunning || scriptOf(w, p).prints == "" })
		return 0, (!script.hangs || w.release.Load()) && len(peers) >= script.after
	}
	return s
}

func trialsOf(state faults.Objects, e *v1beta1.Experiment) []*v1beta1.Trial {
	trials := slices.DeleteFunc(state.Every[*v1beta1.Trial](), func(trial *v1beta1.Trial) bool { return ownerOf(trial) != e.UID })
	slices.SortFunc(trials, v1beta1.CompareTrials)
	return trials
}

func tuningOutcome(w *world) string {
	e, _ := w.owner().(*v1beta1.Experiment)
	var results []string
	best, points := 0, sets.New[string]()
	for i, trial := range trialsOf(w.Latest, e) {
		if points.Insert(valueOf(*trial)); trial.Name == e.Status.CurrentOptimalTrial.BestTrialName {
			best = i + 1
		}
		results = append(results, fmt.Sprintf("%s %s, %d of %d failed", trial.State(), metric(*trial), trial.Status.FailedAttempts, len(w.podsOf(rank{of: trial.Name}))))
	}
	state, suggestions := reason(e), w.Latest.Every[*v1beta1.Suggestion]()
	if s := e.Status; int(s.Trials) != len(results) || s.TrialsRunning+s.TrialsPending > 0 {
		state += " with other counts"
	}
	if len(suggestions) != 1 || !condition.IsTrue(suggestions[0].Status.Conditions, v1beta1.ConditionSucceeded) {
		state += " with no finished Suggestion"
	}
	// A crashed attempt's curve is stored for its retry to continue, unless that has already ended, so such curves are not counted.
	curves := slices.DeleteFunc(w.Latest.Every[*regatta.TrialCurves](), func(curves *regatta.TrialCurves) bool {
		return slices.ContainsFunc(trialsOf(w.Latest, e), func(trial *v1beta1.Trial) bool {
			return trial.Name == curves.Name && trial.Status.FailedAttempts > 0
		})
	})
	return fmt.Sprintf("%s, best %d, %d points, %d jobs, %d curves: %s",
		state, best, len(points), len(w.Latest.Every[*batchv1.Job]()), len(curves), strings.Join(results, "; "))
}
