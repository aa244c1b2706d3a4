package trialtemplate

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/kube/scheme"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

func parseTrial(t *testing.T, fields, job string) *v1beta1.Trial {
	t.Helper()
	var trial v1beta1.Trial
	text := "spec: {objective: {objectiveMetricName: loss}, metricsCollector: {collector: {kind: File}}, " +
		fields + ", runSpec: {" + job + "}}"
	if err := yaml.Unmarshal([]byte(text), &trial); err != nil {
		t.Fatal(err)
	}
	return &trial
}

func TestSidecarGoesOnlyIntoThePrimaryStep(t *testing.T) {
	const argo = `apiVersion: argoproj.io/v1alpha1, kind: Workflow, spec: {templates: [
  {name: prepare, container: {image: i}},
  {name: all, dag: {tasks: [{name: t, inline: {name: train, metadata: {labels: {stage: train}}, script: {image: i}}}]}}]}`
	const tekton = `apiVersion: tekton.dev/v1, kind: PipelineRun, spec: {pipelineSpec: {tasks: [
  {name: prepare, taskSpec: {steps: [{name: run}]}}, {name: train, taskSpec: {steps: [{name: run}, {name: upload}]}},
  {name: shared, taskRef: {name: t}}]}}`
	for _, c := range []struct{ fields, job, expected string }{
		{"primaryContainerName: main, primaryPodLabels: {stage: train}", argo,
			`"inline":{"initContainers":[{"command":["","relay","text"`},
		{"primaryContainerName: step-run, primaryPodLabels: {tekton.dev/pipelineTask: train}", tekton, `}]},{"name":"upload"}],"volumes"`},
		{"primaryContainerName: step-run, primaryPodLabels: {tekton.dev/pipelineTask: shared}", tekton, "no pod template or inline step"},
	} {
		trial, config := parseTrial(t, c.fields, c.job), Config{Scheme: runtime.NewScheme()}
		var problems problem.List
		config.checkCollector(&problems, "collector", &trial.Spec)
		job, _ := json.Marshal(config.RenderJob(trial).Object)
		sidecarCount := strings.Count(string(job), wellknown.MetricsContainer)
		if actual := string(job) + problems.String(); !strings.Contains(actual, c.expected) || sidecarCount+len(problems) != 1 {
			t.Errorf("%s: got %s, expected %s and one sidecar or one problem", c.fields, actual, c.expected)
		}
	}
}

func TestOnlyAPodWithASidecarNamesItsMetricsSource(t *testing.T) {
	const source, inPlace = wellknown.AnnotationMetricsSource, wellknown.AnnotationMetricsInPlace
	const pod = `template: {metadata: {annotations: {a: b}}, spec: {containers: [{name: main, command: [t, "${trialParameters.x}"]}]}}`
	const header = "{metadata: {name: e}, spec: {objective: {type: minimize, objectiveMetricName: loss}, " +
		`parameters: [{name: p, parameterType: categorical, feasibleSpace: {list: ["2"]}}], `
	jobs := []string{
		"{apiVersion: batch/v1, kind: Job, spec: {" + pod + "}}",
		"{apiVersion: kubeflow.org/v1, kind: PyTorchJob, spec: {pytorchReplicaSpecs: {Master: {" + pod + "}, Worker: {" + pod + "}}}}",
	}
	config := NewDefaultConfig(scheme.New())
	config.RunsLocally = true
	for metrics, expected := range map[string]map[string]string{
		"{collector: {kind: StdOut}}": {"a": "b"},
		"{collector: {kind: File}}":   {"a": "b", source: ""},
		"{collector: {kind: PrometheusMetric}, source: {httpGet: {port: 9090}}}": {"a": "b", source: "localhost:9090"},
		`{collector: {kind: File}, source: {fileSystemPath: {path: "out/${trialParameters.x}", inPlace: true}}}`: {
			"a": "b", source: "out/2", inPlace: "true"},
	} {
		for _, job := range jobs {
			var e v1beta1.Experiment
			text := header + "metricsCollectorSpec: " + metrics +
				", trialTemplate: {primaryContainerName: main, trialParameters: [{name: x, reference: p}], trialSpec: " + job + "}}}"
			if err := yaml.Unmarshal([]byte(text), &e); err != nil {
				t.Fatal(err)
			}
			template, problems := config.NewTemplate(&e, nil)
			if len(problems) > 0 {
				t.Fatal(problems)
			}
			rendered, err := template.SampleJobs(1)
			if err != nil {
				t.Fatal(err)
			}
			for i, podTemplate := range findPodTemplates(rendered[0].Object) {
				actual := (&unstructured.Unstructured{Object: podTemplate}).GetAnnotations()
				if i == 0 && !maps.Equal(actual, expected) {
					t.Errorf("%s: the primary pod of a %s has %v, expected %v", metrics, rendered[0].GetKind(), actual, expected)
				}
				if i > 0 && len(actual) != 1 {
					t.Errorf("%s: a worker has %v, expected only its own annotation", metrics, actual)
				}
			}
		}
	}
}
