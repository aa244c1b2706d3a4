//go:build integration

package main

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/metrics/dbmanager"
)

func (u *user) dbManager() *dbmanager.Client {
	u.Helper()
	socket, err := filepath.EvalSymlinks(shared.state.Path(local.MetricsSocket))
	u.must(err)
	db, err := dbmanager.NewClient("unix:" + socket)
	u.must(err)
	u.Cleanup(func() { db.Close() })
	return db
}

// reported returns what the DB manager says of a trial.
func (u *user) reported(trial v1beta1.Trial) (text string) {
	u.Helper()
	samples, err := u.dbManager().GetSamples(u.Context(), u.namespace+"/"+trial.Name)
	u.must(err)
	for _, s := range samples {
		if text += s.Name + "=" + s.Value + " "; time.Since(s.Time) > time.Hour {
			u.Errorf("%v has no time of its own", s)
		}
	}
	return text
}

func TestPushedMetricsCountAndPrintedOnesDoNot(t *testing.T) {
	u := newUser(t)
	_, trials := u.run(experiment{
		values: "'1', none, retried", spec: "metricsCollectorSpec: {collector: {kind: Push}}", job: "backoffLimit: 1",
		container: "env: [{name: TO, value: 'katib-db-manager.kubeflow.svc.cluster.local:6789'}]",
		script:    `echo loss=-1; case @ in 1) push $TO 9 8 7 6 5 4 3 1 2;; retried) if test -e again; then push $TO 5; else push $TO 0; touch again; exit 1; fi;; esac`,
	}.String(), 0)
	u.equal("the metric", metric(u.byValue(trials, "1")), "1 9 2")
	u.equal("the metric after a retry", metric(u.byValue(trials, "retried")), "5 5 5")
	u.equal("what was reported", u.reported(u.byValue(trials, "retried")), "loss=5 undeclared=x ")
	u.containsText(message(u.byValue(trials, "none")), `"loss" was never reported`)
}

func TestACustomCollectorSharesTheTrialsDirectoryAndIsWaitedFor(t *testing.T) {
	u := newUser(t)
	_, trials := u.run(experiment{script: "echo @ 4 > /out/new; mv /out/new /out/log", spec: `metricsCollectorSpec: {source: {fileSystemPath: {path: /out/log, kind: File}},
  collector: {kind: Custom, customCollector: {name: collector, image: none,
    command: [sh, -c, 'until test -e /out/log; do sleep 0.05; done; sleep 4; push katib-db-manager.kubeflow:6789 $(cat /out/log)']}}}`}.String(), 0)
	u.equal("the metric", metric(trials[0]), "1 4 4")
}

func TestTrialsThatServeMetricsTakeTurnsAtTheirPort(t *testing.T) {
	u := newUser(t)
	free, err := new(net.ListenConfig).Listen(u.Context(), "tcp", "127.0.0.1:0")
	u.must(err)
	_, port, _ := net.SplitHostPort(free.Addr().String())
	u.must(free.Close())
	_, trials := u.run(experiment{
		values: "'1', '2'", command: []string{"serve", port, "@"},
		spec: "metricsCollectorSpec: {collector: {kind: PrometheusMetric}, source: {httpGet: {port: " + port + "}}}",
	}.String(), 0)
	u.equal("the metrics", []string{u.reported(u.byValue(trials, "1")), u.reported(u.byValue(trials, "2"))}, `["loss=1 " "loss=2 "]`)
}

func TestAWorkersReportsCountAlthoughItOutlivesItsLead(t *testing.T) {
	u := newUser(t)
	job := trainingJob{kind: "TFJob", replicas: "Chief:1 PS:1", script: `case $HOSTNAME in
*-ps-0) push katib-db-manager.kubeflow:6789 9 8 7 6 5 4 3 ${trialParameters.x}; touch reported; exec sleep 1000;;
*) until test -e reported; do sleep 0.05; done;; esac`}
	_, trials := u.run(job.asTrial("metricsCollectorSpec: {collector: {kind: Push}},", ""), 0)
	u.equal("the metric and the conditions", []any{metric(trials[0]), len(trials[0].Status.Conditions)}, `["1 9 1" 3]`)
}

func TestAPodThatOutlivesItsJobIsReadBeforeTheVerdict(t *testing.T) {
	u := newUser(t)
	job := trainingJob{replicas: "Master:1 Worker:1", policy: "cleanPodPolicy: Running", script: `case $HOSTNAME in
*-worker-0) echo loss=${trialParameters.x}; touch printed; exec sleep 1000;;
*) until test -e printed -a -e go; do sleep 0.05; done;; esac`}
	run := u.start(job.asTrial("", "primaryPodLabels: {training.kubeflow.org/replica-type: worker},"), "run", "-", "-o", "json")
	u.await("both pods show as running", func() bool {
		var pods corev1.PodList
		u.list(&pods)
		return len(pods.Items) == 2 && pods.Items[0].Status.Phase == corev1.PodRunning && pods.Items[1].Status.Phase == corev1.PodRunning
	})
	u.write("go", "")
	_, trials := run.result(0)
	u.equal("the metric", metric(trials[0]), "1 1 1")
}

// asTrial returns an Experiment whose one trial is the job, with x=1.
func (j trainingJob) asTrial(spec, template string) string {
	return fmt.Sprintf(`{apiVersion: kubeflow.org/v1beta1, kind: Experiment, metadata: {name: e}, spec: {%s
  objective: {type: minimize, objectiveMetricName: loss}, parameters: [{name: x, parameterType: int, feasibleSpace: {min: 1, max: 1}}],
  trialTemplate: {%s primaryContainerName: %s, trialParameters: [{name: x, reference: x}], trialSpec: %s}}}`,
		spec, template, j.framework().Container, strings.Replace(j.String(), "name: j,", "", 1))
}
