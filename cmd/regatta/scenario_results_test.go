//go:build integration && scenario

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
)

func (u *user) getOutput(args ...string) string {
	u.Helper()
	return u.start("", args...).exits(0).stdout.String()
}

func TestScenarioMetricsFileIsReadInPlace(t *testing.T) {
	for name, c := range map[string]struct{ path, script string }{
		"append":       {"log.txt", "echo loss=@ >> log.txt"},
		"truncate":     {"log.txt", "echo loss=@ > log.txt"},
		"replace":      {"log.txt", "echo loss=@ > new.txt; mv new.txt log.txt"},
		"placeholder":  {"runs/${trialParameters.x}/log.txt", "mkdir -p runs/@; echo loss=@ > runs/@/log.txt"},
		"subdirectory": {"runs/*/log.txt", "mkdir -p runs/$KATIB_TRIAL_NAME; echo loss=@ > runs/$KATIB_TRIAL_NAME/log.txt"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.must(os.MkdirAll(filepath.Join(u.dir, "runs/old"), 0o700))
			u.write("log.txt", "loss=0\n")
			u.write("runs/old/log.txt", "loss=0\n")
			// The three trials are submitted at once, so those with the same path have to run one after another.
			_, trials := u.run(experiment{
				values: "'1', '2', silent", script: "echo loss=-1; test @ != silent || exit 0; " + c.script,
				spec: "metricsCollectorSpec: {collector: {kind: File}, source: {fileSystemPath: {inPlace: true, path: '" + c.path + "'}}}",
			}.String(), 0)
			actual := []string{metric(u.byValue(trials, "1")), metric(u.byValue(trials, "2")), metric(u.byValue(trials, "silent"))}
			u.equal("the metrics", actual, `["1 1 1" "2 2 2" none]`)
			u.equal("the earlier run's file", u.lines("runs/old/log.txt"), "[loss=0]")
		})
	}
}

func TestScenarioReportWithoutLogsHoldsNoOutput(t *testing.T) {
	u := newUser(t)
	const secret = "tok3n-abcdef"
	u.write("secret", secret)
	u.run(experiment{
		values: "good, missing, failing",
		script: "case @ in good) echo loss=1 $(cat secret);; missing) echo loss is $(cat secret);; *) cat secret; exit 3;; esac",
	}.String(), 0)
	u.getOutput("report", "e", "-o", "full.html")
	u.getOutput("report", "e", "--no-logs", "-o", "redacted.html")
	u.containsText(strings.Join(u.lines("full.html"), ""), secret)
	redacted := strings.Join(u.lines("redacted.html"), "")
	u.containsText(redacted, "MetricsUnavailable", `"failing"`)
	u.equal("the number of occurrences of the secret", strings.Count(redacted, secret), 0)
}

// crashingWorker fails twice. Its third run is still starting when the job reaches its backoffLimit.
const crashingWorker = `test $RANK = 1 || exec sleep 1000
echo run >> runs; echo loading data
test $(wc -l < runs) -lt 3 || exec sleep 1000
echo ValueError: bad shape; exit 7`

func TestScenarioWorkerThatReachesBackoffLimitIsShownAsFailed(t *testing.T) {
	for name, policy := range map[string]string{"kept": "", "deleted": ", cleanPodPolicy: All"} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			job := trainingJob{replicas: "Master:1 Worker:1", restart: "OnFailure", policy: "backoffLimit: 2" + policy, script: crashingWorker}
			u.contains(&u.start(job.String(), "run", "-").exits(1).stdout, "Worker: 1 failed")
			u.containsText(u.getOutput("logs", "j"), "[j-worker-0] ValueError: bad shape")
			u.containsText(u.getOutput("why", "j"), "exit code 7", "| ValueError: bad shape")
			if policy != "" {
				return
			}
			u.containsText(u.getOutput("get", "j-worker-0"), "Failed, exit code 7")
			u.containsText(u.getOutput("get", "j-master-0"), "Stopped, no longer needed")
			u.containsText(u.getOutput("why", "j-worker-0"), "| ValueError: bad shape")
			u.getOutput("report", "j", "-o", "j.html")
			u.containsText(strings.Join(u.lines("j.html"), ""), `"lines":["loading data","ValueError: bad shape"],"note"`)
		})
	}
}

func TestScenarioTrialShowsTheErrorOfItsCrashedWorker(t *testing.T) {
	u := newUser(t)
	job := trainingJob{replicas: "Master:1 Worker:1", restart: "OnFailure", policy: "backoffLimit: 2"}
	job.script = ": ${trialParameters.x}; " + crashingWorker
	_, trials := u.run(job.asTrial("", ""), 1)
	u.containsText(u.getOutput("why", trials[0].Name), "-worker-0: exit code 7", "| ValueError: bad shape")
	u.containsText(u.getOutput("logs", trials[0].Name), "-worker-0] ValueError: bad shape")
}

// savingWorker has each worker wait for the file go, and then run the commands that follow.
const savingWorker = "echo loss=1; test $RANK != 0 || exit 0; until test -e go; do sleep 0.05; done; "

func TestScenarioWorkersThatOutliveTheMasterAreWaitedFor(t *testing.T) {
	for name, c := range map[string]struct {
		restart, ending string
		status          int
		expected        string
	}{
		"saves":      {"OnFailure", "touch shard-$RANK", 0, "Worker: 2 succeeded"},
		"fails":      {"Never", "echo disk full; exit 4", 1, "its lead replica succeeded, but Worker 0-1 failed"},
		"crash loop": {"OnFailure", "echo disk full; exit 4", 1, "its lead replica succeeded, but Worker 0-1 failed"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			run := u.start(trainingJob{restart: c.restart, script: savingWorker + c.ending}.String(), "run", "-")
			u.await("the wait is announced", func() bool { return strings.Contains(run.stderr.String(), "Waiting for Worker 0-1 to finish") })
			u.containsText(u.getOutput("why", "j"), "is waiting for Worker 0-1")
			u.write("go", "")
			u.contains(&run.exits(c.status).stdout, c.expected)
			if c.status != 0 {
				u.containsText(u.getOutput("why", "j"), "j-worker-0 failed, although the lead replica succeeded: exit code 4", "| disk full")
			}
		})
	}
}

func TestScenarioCleanPodPolicyThatStopsAWorkerIsReported(t *testing.T) {
	u := newUser(t)
	run := u.start(trainingJob{policy: "cleanPodPolicy: Running", script: savingWorker}.String(), "run", "-").exits(0)
	u.contains(&run.stdout, "Warning: Worker 0-1 had not finished")
}

func TestScenarioTrialWaitsForItsWorkers(t *testing.T) {
	u := newUser(t)
	job := trainingJob{script: savingWorker + "echo ${trialParameters.x} >> shards"}
	run := u.start(job.asTrial("", ""), "run", "-", "-o", "json")
	u.await("why names the workers", func() bool {
		why := u.start("", "why", "e")
		return why.Wait() == nil && strings.Contains(why.stdout.String(), "is waiting for Worker 0-1")
	})
	u.write("go", "")
	_, trials := run.result(0)
	u.equal("the state and the shards", []any{trials[0].State(), u.lines("shards")}, "[Succeeded [1 1]]")
}

func TestScenarioPodDeadlineOfOneSecondIsAFailure(t *testing.T) {
	u := newUser(t)
	_, trials := u.run(experiment{script: "exec sleep 100@", pod: "activeDeadlineSeconds: 1"}.String(), 1)
	status := trials[0].Status
	u.equal("the state and the number of reruns", []any{trials[0].State(), len(status.LostJobs)}, "[Failed 0]")
	u.equal("the reason", status.LastFailure.Reason, "DeadlineExceeded")
}

func TestScenarioBestPrintsTheCommandsOwnArguments(t *testing.T) {
	u := newUser(t)
	u.write("train.sh", `test $# -le 4 -a "${4---augment}" = --augment || exit 2; echo loss=$(($2 + $#))`)
	const tune = `exec regatta tune "$@" -p lr=1,5 -p 'aug=--augment,""' --minimize loss --algorithm grid -- ` +
		`sh train.sh --learning-rate {lr} 'my data' {aug}`
	u.write("tune.sh", tune)
	command := exec.CommandContext(u.Context(), "sh", "tune.sh", "--name", "e", "-n", u.namespace, "--state", u.state)
	command.Dir = u.dir
	output, err := command.CombinedOutput()
	u.containsText(string(output), "Trials: 4 succeeded", "loss=4")
	u.must(err)
	u.equal("the flags", u.getOutput("best", "e", "-o", "flags"), "--learning-rate 1\n")
	u.equal("the command", u.getOutput("best", "e", "-o", "command"), "sh train.sh --learning-rate 1 'my data'\n")
}

func TestScenarioUnknownFieldInATrainingTemplateOnlyWarns(t *testing.T) {
	u := newUser(t)
	job := trainingJob{replicas: "Master:1", script: "echo loss=${trialParameters.x}", pod: "imagePullPolicy: Always"}
	run := u.start(job.asTrial("", ""), "run", "-", "-o", "json")
	_, trials := run.result(0)
	u.contains(&run.stderr, "warning: ", "imagePullPolicy: unknown field, which is ignored")
	u.equal("the state", trials[0].State(), v1beta1.ConditionSucceeded)
}

// The test stands in for each project's controller: it builds a Job from the fields that the controller copies into a pod.
func TestScenarioRelayReadsFilesInWorkflows(t *testing.T) {
	const train = `image: none, command: [sh, -c, "echo loss=${trialParameters.x} > /out/m.log"]`
	for name, c := range map[string]struct {
		containerName, workflow string
		buildPod                func(spec map[string]any) map[string]any
	}{
		"Argo": {
			"main", "apiVersion: argoproj.io/v1alpha1, kind: Workflow, spec: {templates: [{name: t, container: {" + train + "}}]}",
			func(spec map[string]any) map[string]any {
				template := apiobject.GetNestedMaps(spec, "templates")[0]
				main := apiobject.GetNestedMap(template, "container")
				main["name"] = "main"
				return map[string]any{"initContainers": template["initContainers"], "containers": []any{main}, "volumes": template["volumes"]}
			},
		},
		"Tekton": {
			"step-t", "apiVersion: tekton.dev/v1, kind: TaskRun, spec: {taskSpec: {steps: [{name: t, " + train + "}]}}",
			func(spec map[string]any) map[string]any {
				task := apiobject.GetNestedMap(spec, "taskSpec")
				steps := apiobject.GetNestedMaps(task, "steps")
				return map[string]any{"initContainers": steps[:1], "containers": steps[1:], "volumes": task["volumes"]}
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.write("e.yaml", fmt.Sprintf(`{apiVersion: kubeflow.org/v1beta1, kind: Experiment, metadata: {name: e}, spec: {
  objective: {type: minimize, objectiveMetricName: loss}, parameters: [{name: x, parameterType: int, feasibleSpace: {min: 3, max: 3}}],
  metricsCollectorSpec: {collector: {kind: File}, source: {fileSystemPath: {path: /out/m.log}}},
  trialTemplate: {primaryContainerName: %s, successCondition: a, failureCondition: b, trialParameters: [{name: x, reference: x}],
    trialSpec: {%s}}}}`, c.containerName, c.workflow))
			var workflow map[string]any
			u.must(yaml.Unmarshal([]byte(u.getOutput("validate", "--render", "e.yaml")), &workflow))
			pod := c.buildPod(apiobject.GetNestedMap(workflow, "spec"))
			pod["restartPolicy"] = "Never"
			podText, err := json.Marshal(pod)
			u.must(err)
			job := fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: %s}}}", podText)
			u.start(job, "run", "-").exits(0)
			u.containsText(u.getOutput("logs", "j", "-c", "metrics-relay"), "\nloss=3\n")
		})
	}
}

func TestScenarioBestRendersInheritedValuesFromItsOwnTemplate(t *testing.T) {
	u := newUser(t)
	u.run(experiment{name: "first", values: "'1'", command: []string{"sh", "-c", "echo loss=$2", "old", "--size", "@"}}.String(), 0)
	second := experiment{name: "second", values: "'1', '2'", spec: "warmStart: {experiments: [first]}"}
	second.command = []string{"sh", "-c", "echo loss=$1", "new", "@"}
	u.run(second.String(), 0)
	u.equal("the command", u.getOutput("best", "second", "-o", "command"), "sh -c 'echo loss=$1' new 1\n")
	u.containsText(u.getOutput("best", "second", "-o", "job"), "name: second-best", "- new")
	u.getOutput("report", "second", "--no-logs")
	u.containsText(strings.Join(u.lines("second.html"), ""), `"inheritedBest":{"name":"first-`)
}
