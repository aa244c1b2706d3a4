//go:build integration

package main

// These tests play Kueue, which admits and pre-empts a job by its suspend field. make kueue-test has the real one.

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/kueue"
)

func TestAQueuedTrialIsPendingAndAPreemptedOneStartsAfresh(t *testing.T) {
	const (
		stopping = "earlyStopping: {algorithmName: medianstop, algorithmSettings: [{name: start_step, value: 2}]},"
		printed  = "if test -e again; then echo loss=5; echo loss=${trialParameters.x}; exit; fi; echo loss=0; echo loss=9; "
		hang     = "trap 'exit 143' TERM; sleep 1000 & wait"
		waitFor  = "until test -e again; do sleep 0.05; done; until test -e end; do sleep 0.05; done"
		pushed   = "if test -e again; then push $to 5 ${trialParameters.x}; exit; fi; push $to 0 9; "
	)
	for name, manifest := range map[string]string{
		"job":  experiment{job: "suspend: true", spec: stopping, script: printed + hang}.String(),
		"push": trainingJob{policy: "suspend: true", replicas: "Master:1", script: "to=katib-db-manager.kubeflow:6789; " + pushed + hang}.asTrial(stopping+"metricsCollectorSpec: {collector: {kind: Push}},", ""),
		"a rank that had finished": trainingJob{
			policy: "suspend: true", replicas: "Master:1 Worker:1", script: "case $HOSTNAME in *-worker-0) " + printed + ";; *) " + waitFor + ";; esac",
		}.asTrial(stopping, "primaryPodLabels: {training.kubeflow.org/replica-type: worker},"),
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			run := u.start(manifest, "run", "-", "-o", "json", "--queue", "gpus")
			isPending := func(trial v1beta1.Trial) bool {
				return trial.State() == v1beta1.ConditionCreated && strings.Contains(message(trial), "waits for quota in the queue gpus")
			}
			job := u.awaitTrial("it waits", isPending).Spec.RunSpec
			suspend := func(suspend bool) {
				spec := fmt.Sprintf(`{"suspend": %t}`, suspend)
				if job.GetKind() != "Job" {
					spec = `{"runPolicy": ` + spec + `}`
				}
				u.must(shared.client.Patch(u.Context(), job, client.RawPatch(types.MergePatchType, []byte(`{"spec": `+spec+`}`))))
			}
			suspend(false)
			u.equal("the job's queue", kueue.GetQueueName(job), "gpus")
			u.awaitTrial("it has reported", func(trial v1beta1.Trial) bool { return metric(trial) == "0 9 9" && len(trial.Status.Milestones) > 0 })
			suspend(true)
			u.awaitTrial("it waits again", isPending)
			u.await("its pods have gone", func() bool { var pods corev1.PodList; u.list(&pods); return len(pods.Items) == 0 })
			u.write("again", "")
			suspend(false)
			u.awaitTrial("it has reported again", func(trial v1beta1.Trial) bool { return strings.HasSuffix(metric(trial), " 1") })
			u.write("end", "")

			_, trials := run.result(0)
			s := trials[0].Status
			u.equal("the trial", []any{len(trials), trials[0].State(), s.FailedAttempts, metric(trials[0]), s.Milestones}, `[1 Succeeded 0 "1 5 1" [{2 1 3}]]`)
			u.equal("its curve", strings.ReplaceAll(u.reported(trials[0]), "undeclared=x ", ""), "loss=5 loss=1 ")
			u.contains(&run.stderr, "this machine has no queues", "is waiting: its job waits for quota in the queue gpus")
		})
	}
}
