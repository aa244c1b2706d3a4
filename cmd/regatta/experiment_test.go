//go:build integration

package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

func conditionsOf[C condition.Like](conditions []C) (all []string) {
	for _, c := range conditions {
		c := condition.Condition(c)
		all = append(all, fmt.Sprint(c.Type, "=", c.Status, ":", strings.Split(c.Reason, ".")[0]))
	}
	return all
}

func TestAnExperimentLooksAsItDoesOnKatib(t *testing.T) {
	u := newUser(t)
	e, trials := u.run(experiment{
		values: "'3', '1', '2'", script: `echo "$KATIB_TRIAL_NAME" >> names; echo loss=9 acc=@; echo loss=@ acc=0 >&2`,
		objective: "additionalMetricNames: [acc, absent], metricStrategies: [{name: acc, value: latest}]",
		spec:      "maxTrialCount: 3", template: "retain: true",
	}.String(), 0)
	u.equal("the conditions", conditionsOf(e.Status.Conditions), "[Created=True:ExperimentCreated Running=False:ExperimentRunning Succeeded=True:ExperimentMaxTrialsReached]")
	u.equal("the counts", []int32{e.Status.Trials, e.Status.TrialsSucceeded, e.Status.TrialsRunning}, "[3 3 0]")
	best := u.byValue(trials, "1")
	u.equal("the best trial", e.Status.CurrentOptimalTrial, fmt.Sprintf(`{%s [{x 1}] {[{loss 1 9 1 "" "" 0} {acc 0 1 0 "" "" 0} {absent unavailable unavailable unavailable "" "" 0}]} false}`, best.Name))
	u.equal("its conditions", conditionsOf(best.Status.Conditions), "[Created=True:TrialCreated Running=False:TrialRunning Succeeded=True:TrialSucceeded]")
	u.equal("its labels", best.Labels, "map[katib.kubeflow.org/experiment:e team:a]")
	u.equal("the names that trials saw", slices.Sorted(slices.Values(u.lines("names"))), e.Status.SucceededTrialList)

	var pods corev1.PodList
	u.must(shared.client.List(u.Context(), &pods, client.InNamespace(u.namespace),
		client.MatchingLabels{v1beta1.LabelTrial: best.Name, v1beta1.LabelExperiment: "e", "team": "a"}))
	u.equal("the retained pods", len(pods.Items), 1)
	u.await("the Suggestion mirrors the search", func() bool {
		var s v1beta1.Suggestion
		return shared.client.Get(u.Context(), client.ObjectKeyFromObject(e), &s) == nil &&
			s.Spec.Requests == 3 && len(s.Status.Suggestions) == 3 && condition.IsTrue(s.Status.Conditions, v1beta1.ConditionSucceeded)
	})
}

func TestJobsGoUnlessRetainedAndATTLWaitsForTheMetrics(t *testing.T) {
	u := newUser(t)
	_, trials := u.run(experiment{script: "echo loss=@"}.String(), 0)
	_, expiring := u.run(experiment{name: "ttl", script: "echo loss=@", template: "retain: true", job: "ttlSecondsAfterFinished: 0"}.String(), 0)
	u.equal("the metric under a TTL", metric(expiring[0]), "1 1 1")
	u.await("the jobs and pods have gone", func() bool {
		var jobs batchv1.JobList
		var pods corev1.PodList
		u.list(&jobs)
		u.list(&pods)
		return len(jobs.Items)+len(pods.Items) == 0
	})
	u.equal("the log", u.start("", "logs", trials[0].Name).exits(0).stdout.String(), "loss=1\n")
}

func TestADivergedTrialIsRecordedButNeverBest(t *testing.T) {
	u := newUser(t)
	// One at a time, so that each comes first once.
	for name, script := range map[string]string{
		"first": "if test -e first; then echo loss=0.5; else : > first; echo loss=nan; fi; : @",
		"last":  "if test -e last; then echo loss=nan; else : > last; echo loss=0.5; fi; : @",
	} {
		e, trials := u.run(experiment{
			name: name, values: "a, b", script: script, objective: "goal: 0.1",
			spec: "maxTrialCount: 2, parallelTrialCount: 1, maxFailedTrialCount: 0",
		}.String(), 0)
		u.equal("the reason", reason(e), v1beta1.ReasonMaxTrialsReached)
		u.equal("the best", e.Status.CurrentOptimalTrial.Observation.Metrics[0].Min, "0.5")
		u.equal("the metrics", slices.Sorted(slices.Values([]string{metric(trials[0]), metric(trials[1])})), `["0.5 0.5 0.5" "unavailable unavailable nan"]`)
	}
	e, _ := u.run(experiment{name: "only", values: "nan, inf", script: "echo loss=@"}.String(), 1)
	u.containsText(condition.Last(e.Status.Conditions).Message, "no trial succeeded with a finite value of loss")
}

func TestNoPointRepeats(t *testing.T) {
	u := newUser(t)
	for _, algorithm := range []string{"random", "tpe"} {
		e, trials := u.run(experiment{
			name: algorithm, space: "parameterType: int, feasibleSpace: {min: 1, max: 60}", script: "echo loss=@",
			spec: "algorithm: {algorithmName: " + algorithm + "}, maxTrialCount: 60, parallelTrialCount: 8",
		}.String(), 0)
		seen := map[string]bool{}
		for _, trial := range trials {
			seen[valueOf(trial)] = true
		}
		u.equal("the distinct points", len(seen), 60)
		u.equal("the trials", e.Status.Trials, 60)
	}
}

func TestAnExhaustedSpaceEndsTheExperiment(t *testing.T) {
	u := newUser(t)
	e, _ := u.run(experiment{space: "parameterType: double, feasibleSpace: {min: 0.2, max: 0.7, step: 0.1}", script: "echo loss=@", spec: "maxTrialCount: 10"}.String(), 0)
	u.equal("the end", []any{reason(e), e.Status.TrialsSucceeded}, "[ExperimentSuggestionEndReached 6]")
	e, trials := u.run(experiment{name: "constant", space: "parameterType: double, feasibleSpace: {min: 0.5, max: 0.5}", script: "echo loss=@", spec: "algorithm: {}"}.String(), 0)
	u.equal("the end of a constant", []any{reason(e), len(trials), valueOf(trials[0])}, "[ExperimentSuggestionEndReached 1 0.5]")
}

func TestOnlyASeedMakesARunRepeat(t *testing.T) {
	u := newUser(t)
	points := func(settings string) (all []string) {
		_, trials := u.start(experiment{
			space: "parameterType: double, feasibleSpace: {min: 0, max: 1}", script: "echo loss=@",
			spec: "maxTrialCount: 5, algorithm: {algorithmName: random, algorithmSettings: [" + settings + "]}",
		}.String(), "run", "-", "-o", "json", "--replace").result(0)
		for _, trial := range trials {
			all = append(all, valueOf(trial))
		}
		return all
	}
	if first, second := points(""), points(""); slices.Equal(first, second) {
		t.Errorf("two unseeded runs both tried %v", first)
	}
	u.equal("a seeded run", points("{name: random_state, value: 7}"), points("{name: random_state, value: 7}"))
}

func TestNamesakesInTwoNamespacesStayApart(t *testing.T) {
	u := newUser(t)
	other := *u
	other.namespace += "-b"
	manifest := experiment{values: "'1', '2', '3', '4'", script: "echo loss=@"}
	low := u.start(manifest.String(), "run", "-", "-o", "json")
	manifest.objective = "type: maximize"
	high := other.start(manifest.String(), "run", "-", "-o", "json")
	for c, want := range map[*command]string{low: "1", high: "4"} {
		e, trials := c.result(0)
		u.equal("the result", []any{len(trials), e.Status.CurrentOptimalTrial.ParameterAssignments[0].Value}, []any{4, want})
	}
}

func TestParallelismIsReachedAndNeverPassed(t *testing.T) {
	u := newUser(t)
	u.run(experiment{
		space: "parameterType: int, feasibleSpace: {min: 1, max: 9}", spec: "parallelTrialCount: 3",
		script: `echo start >> events; until test $(grep -c start events) -ge 3; do sleep 0.05; done; echo end >> events; echo loss=@`,
	}.String(), 0)
	running, most := 0, 0
	for _, event := range u.lines("events") {
		running += map[string]int{"start": 1, "end": -1}[event]
		most = max(most, running)
	}
	u.equal("the most trials at once", most, 3)
}

// goalScript lets x=good reach the goal once the other two trials wait for the file go.
const goalScript = `
if test @ = good; then until test -e a -a -e b; do sleep 0.05; done; echo loss=0; exit; fi
trap 'echo loss=-1; exit 0' TERM
echo loss=5; : > @
until test -e go; do sleep 0.05; done`

func TestReachingTheGoalStopsTheOtherTrialsGracefully(t *testing.T) {
	for _, retain := range []string{"false", "true"} {
		t.Run("retain="+retain, func(t *testing.T) {
			u := newUser(t)
			e, trials := u.run(experiment{values: "a, good, b", script: goalScript, objective: "goal: 0", template: "retain: " + retain, job: "backoffLimit: 6"}.String(), 0)
			u.equal("the end", []any{reason(e), e.Status.TrialsSucceeded, e.Status.TrialsKilled}, "[ExperimentGoalReached 1 2]")
			u.equal("the best", e.Status.CurrentOptimalTrial.BestTrialName, u.byValue(trials, "good").Name)
			killed := u.byValue(trials, "a")
			u.equal("a killed trial", []any{killed.State(), metric(killed), killed.Status.FailedAttempts}, `[Killed "-1 5 -1" 0]`)
			if retain == "true" {
				var pods corev1.PodList
				u.list(&pods)
				u.equal("the retained pods", len(pods.Items), 3)
			}
		})
	}
}

func TestKeepRunningTrialsLetsThemFinish(t *testing.T) {
	u := newUser(t)
	run := u.start(experiment{values: "a, good, b", script: goalScript, objective: "goal: 0", spec: "keepRunningTrials: true"}.String(), "run", "-", "-o", "json")
	u.await("the goal is reached", func() bool {
		var all v1beta1.ExperimentList
		u.list(&all)
		return len(all.Items) == 1 && all.Items[0].Finished()
	})
	u.write("go", "")
	e, _ := run.result(0)
	u.equal("the end", []any{reason(e), e.Status.TrialsSucceeded}, "[ExperimentGoalReached 3]")
}

func TestFailedTrials(t *testing.T) {
	u := newUser(t)
	e, trials := u.run(experiment{values: "'1', '2'", script: "echo loss=@; test @ = 2"}.String(), 0)
	failed := u.byValue(trials, "1")
	u.equal("the failed trial", []any{failed.State(), metric(failed)}, `[Failed "1 1 1"]`)
	u.equal("the best", e.Status.CurrentOptimalTrial.ParameterAssignments, "[{x 2}]")

	e, _ = u.run(experiment{name: "all", values: "'1', '2'", script: "exit @", spec: "maxTrialCount: 2"}.String(), 1)
	u.equal("the end when all fail", []any{reason(e), e.Status.TrialsFailed}, "[ExperimentFailed 2]")

	e, _ = u.run(experiment{
		name: "limit", space: "parameterType: int, feasibleSpace: {min: 1, max: 99}", script: "test -e once || { : > once; exit 0; }; exit @",
		spec: "maxFailedTrialCount: 3, parallelTrialCount: 1",
	}.String(), 1)
	u.equal("the trials up to the limit", []int32{e.Status.Trials, e.Status.TrialMetricsUnavailable, e.Status.TrialsFailed}, "[3 1 2]")
}

func TestRaisingTheBudgetContinuesOnlyAResumableExperiment(t *testing.T) {
	u := newUser(t)
	manifest := func(name, policy string, budget int) string {
		return experiment{name: name, values: "a, b, c, d, e", script: ": @; echo loss=1", spec: fmt.Sprintf("resumePolicy: %s, maxTrialCount: %d", policy, budget)}.String()
	}
	u.run(manifest("long", "LongRunning", 2), 0)
	e, _ := u.run(manifest("long", "LongRunning", 4), 0)
	u.equal("the end", []any{reason(e), e.Status.TrialsSucceeded}, "[ExperimentMaxTrialsReached 4]")
	u.run(manifest("never", "Never", 2), 0)
	u.contains(&u.start(manifest("never", "Never", 4), "run", "-").exits(2).stderr, "set it to LongRunning to continue with the new spec.maxTrialCount")
}

func TestAConfigMapTemplate(t *testing.T) {
	u := newUser(t)
	manifest, err := os.ReadFile("testdata/configmap-template.yaml")
	u.must(err)
	_, trials := u.run(strings.ReplaceAll(string(manifest), "NAMESPACE", u.namespace), 0)
	u.equal("the metric of both pods", metric(trials[0]), "0 1 "+trials[0].Status.Observation.Metrics[0].Latest)
	u.equal("the pods", len(trials[0].Status.Pods), 2)
	line := fmt.Sprint(trials[0].Name, " ", u.namespace, " Job batch/v1 blue")
	u.equal("what they were given", u.lines("given"), []string{line, line})
}
