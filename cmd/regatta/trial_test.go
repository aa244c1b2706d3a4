//go:build integration

package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/metrics/sidecar"
)

func (u *user) curve(trial v1beta1.Trial) (values []string) {
	u.Helper()
	var curves regatta.TrialCurves
	u.must(shared.client.Get(u.Context(), client.ObjectKeyFromObject(&trial), &curves))
	points, err := curves.Sources[0].Curves[0].Points()
	u.must(err)
	for _, p := range points {
		values = append(values, p.Value)
	}
	return values
}

// awaitTrial returns the namespace's one trial once something holds for it.
func (u *user) awaitTrial(what string, holds func(v1beta1.Trial) bool) v1beta1.Trial {
	u.Helper()
	var trials v1beta1.TrialList
	u.await(what, func() bool {
		u.list(&trials)
		trials.Items = slices.DeleteFunc(trials.Items, func(trial v1beta1.Trial) bool { return !holds(trial) })
		return len(trials.Items) == 1
	})
	return trials.Items[0]
}

func TestMetricsAreReadAsScriptsPrintThem(t *testing.T) {
	u := newUser(t)
	printed := map[string]string{
		`loss=-7.5e-05\n`: "-7.5e-05", `loss=888.33\n`: "888.33", `loss=.98\n`: ".98", `loss=12e2\n`: "12e2", `loss=1.e-5`: "1.e-5",
		`loss: 0.5\r\n`: "0.5", `train/loss=0.1 loss=0.6 val_loss=0.2\n`: "0.6", `\033[32mloss\033[0m = tensor(0.31)\n`: "0.31",
		`{"loss": 0.7}\n`: "0.7", `loss=0.1\rloss=0.8\n`: "0.8", `Namespace(loss=1)\nloss: 0.9\n`: "0.9",
	}
	var list []string
	for output := range printed {
		list = append(list, strconv.Quote(output))
	}
	_, trials := u.run(experiment{values: strings.Join(list, ", "), command: []string{"printf", "@"}}.String(), 0)
	for output, want := range printed {
		u.equal("the metric of "+output, metric(u.byValue(trials, output)), want+" "+want+" "+want)
	}
}

func TestAFilterReplacesTheBuiltInForms(t *testing.T) {
	u := newUser(t)
	_, trials := u.run(experiment{
		script: "echo loss=@; echo '{metricName: loss, metricValue: -7.5e-05}'",
		spec:   `metricsCollectorSpec: {source: {filter: {metricsFormat: ['{metricName: ([\w|-]+), metricValue: ((-?\d+)(\.\d+)?)']}}}`,
	}.String(), 0)
	u.equal("the metric", metric(trials[0]), "-7.5e-05 -7.5e-05 -7.5e-05")
}

func TestAMissingMetricIsExplained(t *testing.T) {
	u := newUser(t)
	run := u.start(experiment{script: "echo epoch @; echo Accuracy: 71.59%; echo saved", objective: "objectiveMetricName: accuracy"}.String(), "run", "-", "-o", "json")
	_, trials := run.result(1)
	u.equal("the state", trials[0].State(), v1beta1.ConditionMetricsUnavailable)
	u.containsText(message(trials[0]), `"accuracy"`, "The nearest line was: Accuracy: 71.59%")
	u.contains(&run.stderr, "Accuracy: 71.59%")
}

func TestHugeOutput(t *testing.T) {
	u := newUser(t)
	_, trials := u.run(experiment{values: "'17000', '1000000', bar", script: `
case @ in
bar) awk 'BEGIN { for (i = 0; i < 2000000; i++) printf "\r%89s loss=0.001", "###"; printf "\rloss=0.25" }' ;;
*) awk 'BEGIN { for (i = 1; i <= '@'; i++) print "loss=" i }' ;;
esac`}.String(), 0)
	for value, want := range map[string]string{"17000": "1 17000 17000", "1000000": "1 1000000 1000000", "bar": "0.25 0.25 0.25"} {
		u.equal("the metric", metric(u.byValue(trials, value)), want)
	}
	curve := u.curve(u.byValue(trials, "1000000"))
	u.equal("the thinned curve", []any{len(curve), curve[:2], curve[len(curve)-1]}, "[978 [1 1025] 1000000]")
}

func TestAValueReachesTheProgramAsOneArgument(t *testing.T) {
	u := newUser(t)
	values := []string{"two words", "a;touch injected", `say "hi"`, "it's", "$HOME $(A) `id` $$", "*", ""}
	list, _ := json.Marshal(values)
	u.write("train", "#!/bin/sh\nprintf '%s\\n' \"$#:$1:$2\" >> \"$OUT\"; echo loss=1\n")
	for name, command := range map[string][]string{
		"plain":  {"./train", "@", "$(A)"},
		"shell":  {"true", "&&", "./train", "@", "$A"},
		"quoted": {"./train", `"@"`, "$(A)"},
		"inner":  {"/bin/sh", "-c", "cd . && ./train @ $A"},
	} {
		u.run(experiment{
			name: name, values: string(list[1 : len(list)-1]), command: command,
			container: "env: [{name: A, value: a}, {name: OUT, value: " + name + "}]",
		}.String(), 0)
		var want []string
		for _, value := range values {
			want = append(want, "2:"+value+":a")
		}
		u.equal("the arguments under "+name, slices.Sorted(slices.Values(u.lines(name))), slices.Sorted(slices.Values(want)))
	}
}

func TestCommandsThatRelyOnKatibsShell(t *testing.T) {
	u := newUser(t)
	u.write("train", "#!/bin/sh\nprintf '%s\\n' \"$@\" > arguments; echo loss=$N\n")
	_, trials := u.run(experiment{command: []string{
		"echo", "loss=7", "&&", "N=@", "./train", `--architecture="[[1], [2, 0]]"`, "--a 1 --b=2", "tr*", "&&", "echo", "done",
	}}.String(), 0)
	u.equal("the arguments", strings.Join(u.lines("arguments"), "|"), "--architecture=[[1], [2, 0]]|--a|1|--b=2|train")
	u.equal("the metric of every command", metric(trials[0]), "1 7 1")
}

func TestAContainerThatNeverExitsDoesNotHoldATrial(t *testing.T) {
	for _, retain := range []string{"false", "true"} {
		t.Run("retain="+retain, func(t *testing.T) {
			u := newUser(t)
			_, trials := u.run(experiment{
				values: "'0', '3'", script: "echo loss=1; exit @", template: "retain: " + retain,
				otherContainer: "{name: proxy, image: none, command: [sleep, '1000']}",
			}.String(), 0)
			u.equal("the states", []any{new(u.byValue(trials, "0")).State(), new(u.byValue(trials, "3")).State()}, "[Succeeded Failed]")
			u.containsText(message(u.byValue(trials, "3")), "exit code 3")
		})
	}
}

func TestAnotherContainersFailureFailsTheTrial(t *testing.T) {
	u := newUser(t)
	_, trials := u.run(experiment{
		script:         "until test -e failed; do sleep 0.05; done; echo loss=@",
		otherContainer: "{name: upload, image: none, command: [sh, -c, ': > failed; exit 4']}",
	}.String(), 1)
	u.equal("the failure", []any{trials[0].Status.LastFailure.Container, trials[0].Status.LastFailure.ExitCode}, "[upload 4]")
}

func TestCustomConditions(t *testing.T) {
	u := newUser(t)
	_, trials := u.run(experiment{
		values: "'0', '1'", script: "echo loss=2; exit @",
		template: `successCondition: 'status.conditions.#(type=="Failed")', failureCondition: 'status.[@this].#(succeeded==1)#'`,
	}.String(), 0)
	u.equal("the states", []any{new(u.byValue(trials, "0")).State(), new(u.byValue(trials, "1")).State()}, "[Failed Succeeded]")
	u.containsText(condition.Last(u.byValue(trials, "1").Status.Conditions).Reason, "TrialSucceeded. Job reason: BackoffLimitExceeded")
}

func TestAFailureShowsAtOnceAndOnlyTheFinalAttemptIsRanked(t *testing.T) {
	for _, policy := range []string{"Never", "OnFailure"} {
		t.Run(policy, func(t *testing.T) {
			u := newUser(t)
			run := u.start(experiment{job: "backoffLimit: 6", pod: "restartPolicy: " + policy, script: `
test -e tried || { : > tried; echo loss=0; echo boom; exit 3; }
until test -e go; do sleep 0.05; done; echo loss=@`}.String(), "run", "-", "-o", "json")
			u.await("the failure is shown", func() bool { return strings.Contains(run.stderr.String(), "exit code 3") })
			u.awaitTrial("it is in the status", func(trial v1beta1.Trial) bool {
				return strings.Contains(message(trial), "Attempt 1 failed: exit code 3")
			})
			u.write("go", "")
			_, trials := run.result(0)
			u.contains(&run.stderr, "  | boom")
			u.equal("the trial", []any{metric(trials[0]), trials[0].Status.FailedAttempts}, `["1 1 1" 1]`)
		})
	}
}

func TestRetriesAreSpentExactly(t *testing.T) {
	u := newUser(t)
	_, trials := u.run(experiment{script: "echo >> attempts x; echo loss=@; exit 1", job: "backoffLimit: 2"}.String(), 1)
	u.equal("the attempts", []any{len(u.lines("attempts")), trials[0].Status.FailedAttempts, len(trials[0].Status.LostJobs)}, "[3 3 0]")
	_, trials = u.run(experiment{name: "restart", script: "echo loss=@; exit 1", job: "backoffLimit: 2", pod: "restartPolicy: OnFailure"}.String(), 1)
	u.equal("the restarted trial", []any{trials[0].State(), metric(trials[0]), len(trials[0].Status.LostJobs)}, `[Failed "1 1 1" 0]`)
}

func TestAPodThatIsTakenAwayCostsNothing(t *testing.T) {
	remove := func(u *user, pod *corev1.Pod) error { return shared.client.Delete(u.Context(), pod) }
	evict := func(u *user, pod *corev1.Pod) error {
		return shared.client.SubResource("eviction").Create(u.Context(), pod, &policyv1.Eviction{})
	}
	for name, c := range map[string]struct {
		takeAway func(*user, *corev1.Pod) error
		onTerm   string
	}{"deleted": {remove, "exit 143"}, "evicted": {evict, "exit 143"}, "exits-0": {remove, "exit 0"}} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			run := u.start(experiment{spec: "maxFailedTrialCount: 0", script: `
test -e tried && { echo loss=@; exit; }
trap '` + c.onTerm + `' TERM; : > tried; echo loss=0; sleep 1000 & wait`}.String(), "run", "-", "-o", "json")
			trial := u.awaitTrial("it has reported", func(trial v1beta1.Trial) bool { return metric(trial) == "0 0 0" })
			pod := &corev1.Pod{}
			pod.Namespace, pod.Name = u.namespace, trial.Status.Pods[0]
			u.must(c.takeAway(u, pod))
			_, trials := run.result(0)
			u.equal("the trial", []any{len(trials), trials[0].State(), metric(trials[0]), trials[0].Status.FailedAttempts}, `[1 Succeeded "1 1 1" 0]`)
		})
	}
}

func TestMetricsAreLiveAndSurviveAKill(t *testing.T) {
	u := newUser(t)
	run := u.start(experiment{script: "echo $$$$ > pid; echo loss=3; echo loss=@; echo loss=2; exec sleep 1000"}.String(), "run", "-", "-o", "json")
	u.awaitTrial("it shows its metric while it runs", func(trial v1beta1.Trial) bool {
		return trial.State() == v1beta1.ConditionRunning && metric(trial) == "1 3 2"
	})
	pid, err := strconv.Atoi(u.lines("pid")[0])
	u.must(err)
	u.must(syscall.Kill(pid, syscall.SIGKILL))
	_, trials := run.result(1)
	u.equal("the trial", []any{trials[0].State(), trials[0].Status.LastFailure.ExitCode, u.curve(trials[0])}, "[Failed 137 [3 1 2]]")
}

func TestAMissingCommandIsNamedAndEndsEvenAnEndlessSearch(t *testing.T) {
	u := newUser(t)
	for i, command := range [][]string{{"no-such-program", "@"}, {"sh", "-c", "no-such-program @"}} {
		run := u.start(experiment{
			name: fmt.Sprint("e", i), space: "parameterType: double, feasibleSpace: {min: 0, max: 1}", command: command,
			spec: "algorithm: {algorithmName: random}", job: "backoffLimit: 1",
		}.String(), "run", "-").exits(1)
		u.contains(&run.stderr, "no-such-program")
		u.contains(&run.stdout, "none of its trials can start")
	}
}

func TestMetricsAreReadFromFiles(t *testing.T) {
	for name, c := range map[string]struct{ source, script, want string }{
		"text": {"{}", "echo loss=-1; printf 'loss=9\\nloss=@' > /var/log/katib/metrics.log", "1 9 1"},
		// Only a parent of the file's directory is mentioned.
		"json": {"{fileSystemPath: {path: /results/run/m.json, format: JSON}}",
			`cd /results/; printf '{"loss":0.3}\n{"loss":"0.@"}\n{"loss":0.0' > run/m.json`, "0.1 0.3 0.1"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			_, trials := u.run(experiment{script: c.script, spec: "metricsCollectorSpec: {collector: {kind: File}, source: " + c.source + "}"}.String(), 0)
			u.equal("the metric", metric(trials[0]), c.want)
		})
	}
}

func TestATrialWithAFileIsStillJudgedByItsOwnContainer(t *testing.T) {
	u := newUser(t)
	_, trials := u.run(experiment{
		values: "'0', '3'", script: "echo loss=5 > /var/log/katib/metrics.log; echo last words; exit @",
		otherContainer: "{name: proxy, image: none, command: [sleep, '1000']}", spec: "metricsCollectorSpec: {collector: {kind: File}}",
	}.String(), 0)
	good, bad := u.byValue(trials, "0"), u.byValue(trials, "3")
	u.equal("the trials", []any{good.State(), metric(good), bad.State(), metric(bad), bad.Status.LastFailure.LastLines}, `[Succeeded "5 5 5" Failed "5 5 5" ["last words"]]`)
}

func TestAnExactTensorBoardTagWinsOverAPrefix(t *testing.T) {
	u := newUser(t)
	// The scalars acc_top5=0.75, acc=0.5 and acc_top5=1.
	record := func(tag, float32Bytes string) string {
		value := fmt.Sprintf("\x0a%c%s\x15%s", len(tag), tag, float32Bytes)
		event := fmt.Sprintf("\x2a%c\x0a%c%s", len(value)+2, len(value), value)
		return string(sidecar.FrameRecord([]byte(event)))
	}
	u.write("events", record("acc_top5", "\x00\x00\x40\x3f")+record("acc", "\x00\x00\x00\x3f")+record("acc_top5", "\x00\x00\x80\x3f"))
	_, trials := u.run(experiment{
		script: "cp events /var/log/katib/tfevent/events.out.tfevents.@", objective: "objectiveMetricName: acc",
		spec: "metricsCollectorSpec: {collector: {kind: TensorFlowEvent}}",
	}.String(), 0)
	u.equal("the metric", metric(trials[0]), "0.5 0.5 0.5")
}
