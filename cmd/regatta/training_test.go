//go:build integration

package main

// These tests run training jobs as processes, through regatta run.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
)

func (u *user) train(job trainingJob, status int) (*command, v1.JobStatus) {
	u.Helper()
	return u.start(job.String(), "run", "-", "-o", "json").trained(status)
}

func (c *command) trained(status int) (*command, v1.JobStatus) {
	c.user.Helper()
	var job struct{ Status v1.JobStatus }
	c.user.must(json.Unmarshal([]byte(c.exits(status).stdout.String()), &job))
	return c, job.Status
}

func TestEachKindRunsWithItsOutputPrefixed(t *testing.T) {
	for kind, c := range map[string][2]string{
		v1.TFJobKind:      {"$TF_CONFIG", `"task":{"type":"worker","index":1}`},
		v1.PyTorchJobKind: {"$RANK of $WORLD_SIZE at $MASTER_ADDR", "2 of 3 at 127.0.0.1"},
		v1.XGBoostJobKind: {"$RANK $WORKER_ADDRS", "2 127.0.0.1,127.0.0.1"},
		v1.PaddleJobKind:  {"$PADDLE_NNODES $PADDLE_MASTER", "3 127.0.0.1:"},
		v1.JAXJobKind:     {"$PROCESS_ID $COORDINATOR_ADDRESS", "1 127.0.0.1"},
	} {
		t.Run(kind, func(t *testing.T) {
			u := newUser(t)
			run := u.start(trainingJob{kind: kind, script: "echo " + c[0], policy: "waitForAllReplicas: true, cleanPodPolicy: All"}.String(), "run", "-").exits(0)
			u.contains(&run.stdout, strings.ToLower(kind)+"/j has succeeded", "Worker: 2 succeeded")
			for _, text := range []fmt.Stringer{&run.stderr, &u.start("", "logs", "j").exits(0).stdout} {
				lines := matching(strings.Split(text.String(), "\n"), "[j-worker-1] ")
				u.equal("the lines of worker 1 in "+text.String(), len(lines), 1)
				u.containsText(fmt.Sprint(lines), c[1])
			}
		})
	}
}

func TestJobsAtOnceGetPortsOfTheirOwn(t *testing.T) {
	u := newUser(t)
	script := "echo $MASTER_PORT >> ports; until test $(wc -l < ports) -eq 6; do sleep 0.02; done"
	u.start(trainingJob{name: "a", script: script}.String()+"---\n"+trainingJob{name: "b", script: script}.String(), "run", "-").exits(0)
	ports := slices.Sorted(slices.Values(u.lines("ports")))
	u.equal("the ports", []bool{ports[0] == ports[2], ports[2] == ports[3], ports[3] == ports[5]}, "[true false true]")
}

func TestAGroupRestartHasNoOverlap(t *testing.T) {
	u := newUser(t)
	_, status := u.train(trainingJob{replicas: "Master:1 Worker:3", restart: "OnFailure", policy: "groupRestart: true, waitForAllReplicas: true", script: `
if test -e again; then echo new >> order; exit 0; fi
trap 'sleep 0.3; echo stopped >> order; exit 1' TERM
echo old >> order
if test $RANK = 3; then until test $(wc -l < order) -eq 4; do sleep 0.02; done; touch again; kill -9 $$$$; fi
sleep 1000 & wait`}, 0)
	u.equal("the order", u.lines("order"), "[old old old old stopped stopped stopped new new new new]")
	u.equal("the retries and the first failure", []any{status.Retries, status.FirstFailure}, `[1 "j-worker-2 exited with code 137"]`)
}

func TestAFailedJobLeavesItsLogsAndNoProcess(t *testing.T) {
	u := newUser(t)
	run, _ := u.train(trainingJob{replicas: "Master:1 Worker:1", script: `
if test $RANK = 0; then echo $$$$ > pids; exec sleep 1000; fi
until test -s pids; do sleep 0.02; done; echo out of memory; exit 1`}, 1)
	u.contains(&run.stderr, "[j-worker-0] out of memory", "pytorchjob/j has failed because j-worker-0 exited with code 1", "Master: 1 stopped")
	u.equal("what still runs", u.alive(), "[]")
	u.contains(&u.start("", "logs", "j-worker-0").exits(0).stdout, "out of memory")
	u.contains(&u.start("", "get").exits(0).stdout, "pytorchjob/j", "exit code 1")
	u.start("", "delete", "j").exits(0)
	var pods corev1.PodList
	u.list(&pods)
	u.equal("the pods that are left", len(pods.Items), 0)
}

func TestATypoFailsAJobThatWouldRetryForEver(t *testing.T) {
	u := newUser(t)
	run, _ := u.train(trainingJob{restart: "OnFailure", script: "pyhton train.py"}, 1)
	u.contains(&run.stderr, "pyhton", "exited with code 127")
}

func TestAFailedInitContainersOutputIsShown(t *testing.T) {
	u := newUser(t)
	run, _ := u.train(trainingJob{replicas: "Master:1", pod: "initContainers: [{name: fetch, image: none, command: [sh, -c, 'echo no data; exit 4']}]"}, 1)
	u.contains(&run.stderr, "[j-master-0] no data", "exited with code 4")
}

func TestAJobThatDeletesItselfStillReports(t *testing.T) {
	u := newUser(t)
	run, _ := u.train(trainingJob{replicas: "Master:1", script: "echo done", policy: "ttlSecondsAfterFinished: 0"}, 0)
	u.contains(&run.stderr, "[j-master-0] done")
}

func TestASidecarIsNamedOrIgnored(t *testing.T) {
	u := newUser(t)
	job := trainingJob{replicas: "Master:1", script: "true", otherContainer: "{name: proxy, image: none, command: [sleep, '1000']}"}
	run := u.start(job.String(), "run", "-")
	u.await("it warns", func() bool { return strings.Contains(run.stderr.String(), "has exited, but another is still running") })
	job.policy = "ignoreSidecars: true"
	u.start(job.String(), "run", "-", "--replace").exits(0)
	run.exits(1)
}

func TestAnInterruptedJobResumesWithNoRetrySpent(t *testing.T) {
	u := newUser(t).alone()
	// A rank whose peer goes fails, as under any collective.
	job := trainingJob{replicas: "Master:1 Worker:2", policy: "activeDeadlineSeconds: 600, waitForAllReplicas: true", script: `
echo $RANK >> starts; echo started
if test $RANK != 2 && ! test -e go; then trap 'exit 1' TERM; echo $$$$ >> pids; sleep 1000 & wait; fi`}
	run := u.start(job.String(), "run", "-")
	u.await("one has finished", func() bool {
		return len(u.lines("pids")) == 2 && strings.Contains(u.start("", "get", "j").exits(0).stdout.String(), "Worker: 1 succeeded")
	})
	u.must(run.Process.Signal(os.Interrupt))
	run.exits(130)
	u.equal("what still runs", u.alive(), "[]")
	u.write("go", "")
	run, status := u.train(job, 0)
	u.equal("the starts and retries", []any{slices.Sorted(slices.Values(u.lines("starts"))), status.Retries}, "[[0 0 1 1 2] 0]")
	u.equal("the master's lines", strings.Count(run.stderr.String(), "[j-master-0] started"), 1)
}

func TestAnMPILauncherStartsOnceAfterItsWorkersAndReachesThem(t *testing.T) {
	u := newUser(t)
	run := u.start(trainingJob{
		kind: v1.MPIJobKind, spec: "slotsPerWorker: 2",
		pod: `initContainers: [{name: late, image: none, command: [sh, -c, 'test $HOSTNAME != j-worker-1 || until test -e go; do sleep 0.02; done']}]`,
		// Open MPI splits its remote shell's path at spaces, as this does.
		script: `test $HOSTNAME = j-launcher || exec sleep 1000
test -e go && echo launcher >> order
for host in $(cut -d' ' -f1 "$OMPI_MCA_orte_default_hostfile"); do $OMPI_MCA_plm_rsh_agent $host echo in '$HOSTNAME'; done
$OMPI_MCA_plm_rsh_agent j-worker-0 exit 7; echo status $?
/etc/mpi/discover_hosts.sh`,
	}.String(), "run", "-")
	u.await("the launcher waits", func() bool {
		text, _ := shared.clientset.CoreV1().Pods(u.namespace).GetLogs("j-launcher", &corev1.PodLogOptions{Container: "mpi-setup"}).DoRaw(u.Context())
		return strings.Contains(string(text), "1 of 2 workers are running")
	})
	u.write("go", "")
	u.contains(&run.exits(0).stderr, "[j-launcher] in j-worker-0\n[j-launcher] in j-worker-1\n[j-launcher] status 7\n[j-launcher] j-worker-0:2\n[j-launcher] j-worker-1:2\n")
	u.equal("the launcher's starts", u.lines("order"), "[launcher]")
}

func TestEachKindCanBeATrial(t *testing.T) {
	for _, kind := range allKinds {
		t.Run(kind, func(t *testing.T) {
			u := newUser(t)
			job := trainingJob{kind: kind, policy: "cleanPodPolicy: All, ttlSecondsAfterFinished: 3600", script: `
case $HOSTNAME in *-worker-1) echo loss=-1 ;; *) echo loss=${trialParameters.x} ;; esac`}
			labels := ""
			if kind == v1.MPIJobKind {
				job.script, labels = "case $HOSTNAME in *-worker-*) exec sleep 1000 ;; esac; "+job.script, "mpi-job-role: launcher" // as in Katib's example
			}
			e, trials := u.run(fmt.Sprintf(`{apiVersion: kubeflow.org/v1beta1, kind: Experiment, metadata: {name: e}, spec: {
  objective: {type: minimize, objectiveMetricName: loss}, algorithm: {algorithmName: grid},
  parameters: [{name: x, parameterType: int, feasibleSpace: {min: 1, max: 2}}],
  trialTemplate: {retain: true, primaryPodLabels: {%s}, primaryContainerName: %s, trialParameters: [{name: x, reference: x}], trialSpec: %s}}}`,
				labels, cmp.Or(job.framework().Container, "mpi"), strings.Replace(job.String(), "name: j,", "", 1)), 0)
			u.equal("the results", []any{e.Status.TrialsSucceeded, metric(u.byValue(trials, "1")), metric(u.byValue(trials, "2"))}, `[2 "1 1 1" "2 2 2"]`)
			u.await("the clean-up fields have been given back and followed", func() bool {
				retained, _ := apiobject.New(shared.client.Scheme(), job.framework().GroupVersionKind()).(v1.Job)
				u.must(shared.client.Get(u.Context(), client.ObjectKeyFromObject(&trials[0]), retained))
				var pods corev1.PodList
				u.list(&pods)
				return retained.Parts().RunPolicy.TTLSecondsAfterFinished != nil && len(pods.Items) == 0
			})
		})
	}
}

func TestATrialFailsWithItsJobsFirstFailure(t *testing.T) {
	u := newUser(t)
	job := trainingJob{script: "test $RANK = 2 && exit ${trialParameters.x}; exec sleep 1000"}
	_, trials := u.run(`{apiVersion: kubeflow.org/v1beta1, kind: Experiment, metadata: {name: e}, spec: {
  objective: {type: minimize, objectiveMetricName: loss}, parameters: [{name: x, parameterType: int, feasibleSpace: {min: 5, max: 5}}],
  trialTemplate: {primaryContainerName: pytorch, trialParameters: [{name: x, reference: x}], trialSpec: `+strings.Replace(job.String(), "name: j,", "", 1)+`}}}`, 1)
	u.equal("the trial", trials[0].State(), v1beta1.ConditionFailed)
	u.containsText(message(trials[0]), "-worker-1 exited with code 5")
}

func TestANamespaceCanBeDeleted(t *testing.T) {
	u := newUser(t)
	u.train(trainingJob{replicas: "Master:1", script: "true"}, 0)
	namespace := &corev1.Namespace{Name: u.namespace}
	u.must(shared.client.Delete(u.Context(), namespace))
	u.await("it has gone", func() bool {
		return apierrors.IsNotFound(shared.client.Get(u.Context(), client.ObjectKeyFromObject(namespace), namespace))
	})
}
