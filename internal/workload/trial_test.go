package workload

import (
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

func TestPreviousRunIsShownOnlyIfContainersRestart(t *testing.T) {
	pytorchJob := func(fields string) string {
		return "apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: j}, spec: {pytorchReplicaSpecs: {Master: {" + fields +
			"template: {spec: {containers: [{name: pytorch, image: i}]}}}}}"
	}
	for job, expected := range map[string]bool{
		"apiVersion: batch/v1, kind: Job, spec: {template: {spec: {restartPolicy: Never}}}":     false,
		"apiVersion: batch/v1, kind: Job, spec: {template: {spec: {restartPolicy: OnFailure}}}": true,
		pytorchJob("restartPolicy: ExitCode, "):                                                 false,
		pytorchJob(""):                                                                          true,
	} {
		var trial v1beta1.Trial
		if err := yaml.Unmarshal([]byte("{spec: {runSpec: {"+job+"}}, status: {pods: [p], lastFailure: {pod: p}}}"), &trial); err != nil {
			t.Fatal(err)
		}
		condition.Set(&trial.Status.Conditions, v1beta1.ConditionFailed, true, "", "", time.Time{})
		if actual := ListTrialLogSources(&trial, "")[0].WasInCrashLoop; actual != expected {
			t.Errorf("%s: got %t, expected %t", job, actual, expected)
		}
	}
}
