package trialtemplate

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/scheme"
	"github.com/regatta-ml/regatta/internal/metrics/sidecar"
)

func TestMetricsFilesAreKeptInTheOutputDirectory(t *testing.T) {
	const manifest = `{metadata: {name: e}, spec: {objective: {type: minimize, objectiveMetricName: loss}, outputs: {},
  parameters: [{name: p, parameterType: categorical, feasibleSpace: {list: ["2"]}}],
  metricsCollectorSpec: {collector: {kind: File}, source: {fileSystemPath: {path: "%s", inPlace: %t}}},
  trialTemplate: {primaryContainerName: main, trialParameters: [{name: x, reference: p}, {name: out, reference: "${trialSpec.OutputDir}"}],
    trialSpec: {apiVersion: batch/v1, kind: Job, spec: {parallelism: %d, template: {spec: {restartPolicy: Never,
      containers: [{name: main, command: [t, "${trialParameters.x}", "${trialParameters.out}"]}]}}}}}}}`
	for _, c := range []struct {
		path     string
		podCount int
		// expected is the mount that the primary container and the sidecar share.
		expected string
	}{
		{"/logs/a/m.log", 1, `{"mountPath":"/logs/a","name":"regatta-output","subPath":"e/TRIAL/logs/a"}`},
		{"/logs/m.log", 2, `{"mountPath":"/logs","name":"regatta-output","subPathExpr":"e/TRIAL/$(REGATTA_POD_NAME)/logs"}`},
		{"${trialParameters.out}/*.csv", 1, `{"mountPath":"/regatta/output","name":"regatta-output","subPath":"e/TRIAL"}`},
		{"${trialParameters.out}/a/m.log", 1, `{"mountPath":"/regatta/output","name":"regatta-output","subPath":"e/TRIAL"}`},
	} {
		var e v1beta1.Experiment
		if err := yaml.Unmarshal(fmt.Appendf(nil, manifest, c.path, strings.Contains(c.path, "*"), c.podCount), &e); err != nil {
			t.Fatal(err)
		}
		config := NewDefaultConfig(scheme.New())
		template, problems := config.NewTemplate(&e, nil)
		if len(problems) > 0 {
			t.Fatal(problems)
		}
		trial, err := template.RenderTrial([]v1beta1.ParameterAssignment{{Name: "p", Value: "2"}})
		if err != nil {
			t.Fatal(err)
		}
		encoded, _ := json.Marshal(config.RenderJob(trial).Object)
		job := strings.ReplaceAll(string(encoded), trial.Name, "TRIAL")
		hasSnapshot := strings.Contains(job, sidecar.SnapshotCommand) && strings.Contains(job, sidecar.EnvSnapshotPath)
		if strings.Count(job, c.expected) != 2 || strings.Count(job, "claimName") != 1 || !hasSnapshot {
			t.Errorf("for %s the job is %s; expected one claim, a snapshot, and twice %s", c.path, job, c.expected)
		}
	}
}
