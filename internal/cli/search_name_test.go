package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/cli/tunespec"
	"github.com/regatta-ml/regatta/internal/workload"
)

func TestResolveSearchName(t *testing.T) {
	const storedName, generatedName = "e-0001", "e-00000002"
	const manifest = `{apiVersion: kubeflow.org/v1beta1, kind: Experiment, metadata: {name: ` + generatedName + `}, spec: {maxTrialCount: 2,
  objective: {type: minimize, objectiveMetricName: loss}, parameters: [{name: x, parameterType: int, feasibleSpace: {min: '0', max: '9'}}],
  trialTemplate: {retain: true, primaryContainerName: main, trialParameters: [{name: x, reference: x}], trialSpec: {
    apiVersion: batch/v1, kind: Job,
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: i, command: [run, '${trialParameters.x}']}]}}}}}}}`
	for name, c := range map[string]struct {
		edits                  []string
		isRunning, isReplacing bool
		expected               string
	}{
		"another budget":                {edits: []string{"maxTrialCount: 2", "maxTrialCount: 3"}, expected: storedName},
		"another range":                 {edits: []string{"'9'", "'99'"}, expected: generatedName},
		"another range, name taken":     {edits: []string{"'9'", "'99'", generatedName, storedName}, expected: tunespec.GetNextName(storedName)},
		"another stem":                  {edits: []string{generatedName, "f-0002"}, expected: "f-0002"},
		"corrected objective":           {edits: []string{"loss", "val_loss"}, expected: storedName},
		"corrected objective, running":  {edits: []string{"loss", "val_loss"}, isRunning: true, expected: generatedName},
		"corrected objective, replaced": {edits: []string{"loss", "val_loss"}, isReplacing: true, expected: generatedName},
		"unrelated objective":           {edits: []string{"loss", "latency"}, expected: generatedName},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			loadInput := func(edits ...string) *workload.Input {
				edited := strings.NewReplacer(edits...).Replace(manifest)
				inputs, err := f.app.newLoader().LoadFiles(t.Context(), []string{"-"}, strings.NewReader(edited))
				f.requireNoError(err)
				return inputs[0]
			}
			stored := loadInput(generatedName, storedName).Decode().(*v1beta1.Experiment)
			if !c.isRunning {
				stored.Status.CurrentOptimalTrial.BestTrialName = "best"
				condition.Set(&stored.Status.Conditions, v1beta1.ConditionSucceeded, true, v1beta1.ReasonMaxTrialsReached, "", time.Time{})
			}
			f.requireNoError(f.cluster.Create(t.Context(), stored))

			in := loadInput(c.edits...)
			f.requireNoError(f.cluster.resolveSearchName(t.Context(), in, c.isReplacing))
			if actual := in.Object.GetName(); actual != c.expected {
				t.Errorf("the name is %s, expected %s", actual, c.expected)
			}
		})
	}
}
