//go:build integration

package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// withParameter adds a parameter, y, which # stands for in the script.
func (e experiment) withParameter(fields string) string {
	return strings.NewReplacer(
		"}],\n  trialTemplate", "}, {name: y, "+fields+"}],\n  trialTemplate",
		"reference: x}", "reference: x}, {name: y, reference: y}",
		"#", "${trialParameters.y}").Replace(e.String())
}

const unitRange = "parameterType: double, feasibleSpace: {min: 0, max: 1}"

func TestHyperbandPromotesThroughAFailure(t *testing.T) {
	u := newUser(t)
	e, trials := u.run(experiment{
		space: unitRange, script: "case $KATIB_TRIAL_NAME in *00002) exit 1; esac; echo loss=@ epochs=#",
		spec: "parallelTrialCount: 4, algorithm: {algorithmName: hyperband, algorithmSettings: [{name: resource_name, value: y}, {name: r_l, value: 9}]}",
	}.withParameter("parameterType: int, feasibleSpace: {min: 1, max: 1}"), 0)
	counts := map[string]int{}
	for _, trial := range trials {
		counts[fmt.Sprint(trial.Spec.Lineage.Round, "@", trial.Spec.ParameterAssignments[1].Value)]++
	}
	u.equal("the trials by bracket and budget", counts, "map[1@1:9 1@3:3 1@9:1 2@3:5 2@9:1 3@9:3]")
	u.equal("the end", reason(e), v1beta1.ReasonSuggestionEndReached)
}

func TestPBTHandsOnCheckpoints(t *testing.T) {
	u := newUser(t)
	_, trials := u.run(experiment{
		space:  unitRange,
		script: "echo $KATIB_TRIAL_NAME >> /checkpoint/history; cp /checkpoint/history $KATIB_TRIAL_NAME; echo loss=@",
		spec: `maxTrialCount: 15, algorithm: {algorithmName: pbt, algorithmSettings: [
  {name: suggestion_trial_dir, value: /checkpoint/}, {name: n_population, value: 5}, {name: truncation_threshold, value: 0.4}]}`,
	}.String(), 0)
	takeovers := 0
	for _, trial := range trials {
		parent := trial.Labels[v1beta1.LabelParent]
		var want []string
		if i := slices.IndexFunc(trials, func(t v1beta1.Trial) bool { return t.Name == parent }); i >= 0 {
			if want = u.lines(parent); trials[i].Spec.Lineage.Place != trial.Spec.Lineage.Place {
				takeovers++
			}
		}
		u.equal("the checkpoint of "+trial.Name, u.lines(trial.Name), append(want, trial.Name))
		u.equal("its generation", trial.Labels[v1beta1.LabelGeneration], len(want))
	}
	u.equal("the claim, and that a loser took over", []any{trials[0].Spec.Output.ClaimName, takeovers > 0}, "[e-pbt true]")
}

func TestArchitectureSearchesReachTheirTrials(t *testing.T) {
	u := newUser(t)
	manifest := func(algorithm, reference, filter string) string {
		return fmt.Sprintf(`{apiVersion: kubeflow.org/v1beta1, kind: Experiment, metadata: {name: %[1]s}, spec: {
  maxTrialCount: 2, objective: {type: maximize, goal: 1000, objectiveMetricName: Best}, algorithm: {algorithmName: %[1]s},
  metricsCollectorSpec: {source: {filter: {metricsFormat: ['(Best)=%[3]s']}}},
  nasConfig: {graphConfig: {numLayers: 2}, operations: [{operationType: pool, parameters: [{name: size, parameterType: categorical, feasibleSpace: {list: [3, 5]}}]}]},
  trialTemplate: {primaryContainerName: main, trialParameters: [{name: x, reference: %[2]s}], trialSpec: {apiVersion: batch/v1, kind: Job, spec: {template: {spec: {
    restartPolicy: Never, containers: [{name: main, image: none, command: [echo, 'Best="${trialParameters.x}"']}]}}}}}}}`, algorithm, reference, filter)
	}
	e, _ := u.run(manifest("darts", "search-space", "(.*)"), 0)
	u.equal("the text objective", []any{reason(e), e.Status.CurrentOptimalTrial.Observation.Metrics[0].Latest}, `[ExperimentMaxTrialsReached "['pool_3x3', 'pool_5x5']"]`)
	e, _ = u.run(manifest("enas", "nn_config", ".*num_layers.: (\\d)"), 0)
	u.equal("what enas handed over", e.Status.CurrentOptimalTrial.Observation.Metrics[0].Latest, 2)
}

func TestEarlyStoppingEndsLosersGracefullyAndKeepsTheirMetrics(t *testing.T) {
	for name, rule := range map[string]string{
		"medianstop": "{algorithmName: medianstop, algorithmSettings: [{name: start_step, value: 2}]}",
		"asha":       "{algorithmName: asha, algorithmSettings: [{name: start_step, value: 2}, {name: min_trials_required, value: 3}, {name: reduction_factor, value: 2}]}",
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			var points []string
			for _, x := range []string{"0.1", "0.2", "9", "0.3", "nan", "0.15"} {
				points = append(points, "{parameterAssignments: [{name: x, value: '"+x+"'}]}")
			}
			// A loser never ends by itself. Its program is part of a pipeline.
			u.write("train", `#!/bin/sh
trap 'echo $1 >> graceful; exit 0' TERM
echo loss=$1; echo loss=$1
case $1 in 0.3|nan) sleep 1000 & wait; esac`)
			e, trials := u.run(experiment{
				values: "'0.1', '0.2', '9', '0.3', 'nan', '0.15'", script: "./train @ | cat", template: fmt.Sprint("retain: ", name == "asha"),
				spec: "maxTrialCount: 6, parallelTrialCount: 1, earlyStopping: " + rule + ", warmStart: {points: [" + strings.Join(points, ", ") + "]}",
			}.String(), 0)
			u.equal("the counts", []any{e.Status.TrialsSucceeded, e.Status.TrialsEarlyStopped, u.lines("graceful")}, "[4 2 [0.3 nan]]")
			u.equal("a stopped trial's metric", metric(trials[3]), "0.3 0.3 0.3")
			u.containsText(message(trials[3]), " pruned the trial at step 2: best loss 0.3, threshold 0.2")
		})
	}
}

func TestAConditionalParameterIsSearchedOnlyWhereItApplies(t *testing.T) {
	u := newUser(t)
	u.run(experiment{values: "sgd, adam", script: "echo @ # >> seen; echo loss=1"}.
		withParameter("parameterType: discrete, feasibleSpace: {list: [0, 0.5, 0.9]}, when: {parameter: x, values: [sgd]}"), 0)
	u.equal("the trials", slices.Sorted(slices.Values(u.lines("seen"))), `["adam 0" "sgd 0" "sgd 0.5" "sgd 0.9"]`)
}

func TestSeveralObjectivesGiveAParetoSet(t *testing.T) {
	u := newUser(t)
	e, trials := u.run(experiment{
		space: "parameterType: int, feasibleSpace: {min: -2, max: 4}", script: "x=@; echo loss=$((x*x)) gain=$((-(x-2)*(x-2)))",
		objective: "type: minimize, objectiveMetricName: loss, additionalObjectives: [{type: maximize, objectiveMetricName: gain}]", spec: "algorithm: {}",
	}.String(), 0)
	zero := u.byValue(trials, "0").Name
	u.equal("the set", e.Status.ParetoTrialList, []string{zero, u.byValue(trials, "1").Name, u.byValue(trials, "2").Name})
	u.equal("the optimal trial", e.Status.CurrentOptimalTrial.BestTrialName, zero)
	u.equal("the lines of regatta best", strings.Count(u.start("", "best", "e").exits(0).stdout.String(), "\n"), 4)
}

func TestAWarmStartLearnsFromAnEarlierExperiment(t *testing.T) {
	u := newUser(t)
	first := experiment{name: "first", space: "parameterType: int, feasibleSpace: {min: 1, max: 100}", script: "x=@; echo $x >> seen; echo loss=$(((x-80)*(x-80)))",
		spec: "maxTrialCount: 30, parallelTrialCount: 8, algorithm: {algorithmName: sobol, algorithmSettings: [{name: random_state, value: 1}]}"}
	second := first
	second.name, second.spec = "second", "maxTrialCount: 2, parallelTrialCount: 1, algorithm: {algorithmSettings: [{name: random_state, value: 1}]}, warmStart: {experiments: [first]}"
	u.start(second.String()+"---\n"+first.String(), "run", "-").exits(0)
	seen := u.lines("seen")
	var x int
	_, _ = fmt.Sscan(seen[30], &x)
	u.equal("that it began near the optimum, at "+seen[30], 70 < x && x < 90, true)
	u.equal("the distinct points", len(slices.Compact(slices.Sorted(slices.Values(seen)))), 32)

	var shares map[string]float64
	u.must(json.Unmarshal([]byte(u.start("", "importance", "first", "-o", "json").exits(0).stdout.String()), &shares))
	u.equal("the importance", shares, "map[x:1]")
}

func TestATimeBudgetEndsAnExperimentOnceItIsResumed(t *testing.T) {
	u := newUser(t)
	run := u.start(experiment{
		space: unitRange, spec: "algorithm: {}, parallelTrialCount: 1, maxDurationSeconds: 600",
		script: "echo @ >> seen; case $KATIB_TRIAL_NAME in *1) until test -e go; do sleep 0.02; done ;; *) sleep 1000; esac; echo loss=@",
	}.String(), "run", "-", "-o", "json")
	u.await("a trial runs", func() bool { return len(u.lines("seen")) == 1 })
	u.start("", "suspend", "e").exits(0)
	u.await("it is suspended", func() bool { return strings.Contains(run.stderr.String(), "is suspended") })
	u.write("go", "")
	var all v1beta1.ExperimentList
	u.await("the trial has finished", func() bool { u.list(&all); return all.Items[0].Status.TrialsSucceeded == 1 })
	u.equal("the trials, and that the clock stands still", []any{all.Items[0].Status.Trials, all.Items[0].Status.Clock.Since == nil}, "[1 true]")

	u.start("", "resume", "e").exits(0)
	u.await("another runs", func() bool { return len(u.lines("seen")) == 2 })
	u.must(shared.client.Patch(u.Context(), &all.Items[0], client.RawPatch(types.MergePatchType, []byte(`{"spec":{"maxDurationSeconds":3}}`))))
	e, _ := run.result(0)
	u.equal("the end", []any{reason(e), e.Status.TrialsKilled}, "[ExperimentMaxDurationReached 1]")
}
