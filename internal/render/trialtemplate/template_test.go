package trialtemplate

import (
	"encoding/json"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/search"
)

const validExperiment = `
metadata: {name: e, namespace: ns}
spec:
  objective: {type: minimize, objectiveMetricName: loss}
  parameters: [{name: p, parameterType: categorical, feasibleSpace: {list: ["2"]}}]
  trialTemplate:
    primaryContainerName: main
    trialParameters: [{name: x, reference: p}]
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      spec: {template: {spec: {containers: [{name: main, command: [t, "${trialParameters.x}"]}]}}}
`

// parseTemplate returns the template of validExperiment after replacing each pair of old and new text in edits.
func parseTemplate(t *testing.T, edits ...string) (*Template, problem.List) {
	t.Helper()
	var e v1beta1.Experiment
	if err := yaml.Unmarshal([]byte(strings.NewReplacer(edits...).Replace(validExperiment)), &e); err != nil {
		t.Fatal(err)
	}
	if problems := Check(&e); len(problems) > 0 {
		return nil, problems
	}
	kinds := []schema.GroupVersionKind{batchJobKind, {Group: "example.org", Version: "v1", Kind: "Fleet"}}
	config := Config{Scheme: runtime.NewScheme(), Kinds: kinds}
	if err := batchv1.AddToScheme(config.Scheme); err != nil {
		t.Fatal(err)
	}
	return config.NewTemplate(&e, nil)
}

func TestInvalidExperimentsAreRejected(t *testing.T) {
	const list, spec = `categorical, feasibleSpace: {list: ["2"]}`, "spec:\n  objective"
	withField := func(field string) string { return "spec:\n  " + field + "\n  objective" }
	for _, c := range [][3]string{
		{"name: e,", "name: E,", "metadata.name"},
		{"name: e,", "name: " + strings.Repeat("e", 41) + ",", "at most 40"},
		{spec, withField("maxTrialCount: 0"), "spec.maxTrialCount: 0 would run nothing"},
		{spec, withField("maxTrialCount: 2\n  parallelTrialCount: 4"), "4 is above maxTrialCount 2"},
		{spec, withField("maxFailedTrialCount: -1"), "-1 is negative"},
		{spec, withField("resumePolicy: Always"), "unknown policy"},
		{spec, withField("algorithm: {algorithmName: best}"), `unknown algorithm "best"`},
		{spec, withField("algorithm: {algorithmName: tpe, algorithmSettings: [{name: gamma, value: 2}]}"), "setting gamma"},
		{spec, withField("metricsCollectorSpec: {collector: {kind: Stdout}}"), "unknown collector"},
		{spec, withField("metricsCollectorSpec: {collector: {kind: File}, source: {fileSystemPath: {path: x}}}"), "an absolute path"},
		{spec, withField("metricsCollectorSpec: {source: {filter: {metricsFormat: ['loss=.*']}}}"), "needs a group"},
		{spec, withField("metricsCollectorSpec: {source: {filter: {metricsFormat: ['(?<=a)(b)(c)']}}}"), "RE2"},
		{"type: minimize", "type: min", "use minimize or maximize"},
		{"Name: loss", "Name: loss, additionalMetricNames: [loss]", "is the objective"},
		{"Name: loss", "Name: loss, metricStrategies: [{name: loss, value: last}]", "unknown strategy"},
		{list, `double, feasibleSpace: {min: "0,1", max: "1"}`, `spec.parameters[0] (p): min "0,1" is not a number`},
		{list, `double, feasibleSpace: {min: 2, max: 1}`, "min 2 is above max 1"},
		{list, `double, feasibleSpace: {min: 2}`, "needs both"},
		{list, `double, feasibleSpace: {min: 0, max: 1, step: 0}`, "step is 0"},
		{list, `categorical, feasibleSpace: {list: []}`, "the list is empty"},
		{list, list + "}, {name: p, parameterType: " + list, "spec.parameters[1] (p): the name is used twice"},
		{"ContainerName: main", "ContainerName: nope", `no container "nope"; use one of main`},
		{"ContainerName: main", "ContainerName: main\n    primaryPodLabels: {role: lead}", "no pod has the label role=lead"},
		{"reference: p", "reference: q", `there is no parameter "q"; refer to one of p`},
		{"reference: p", `reference: "${trialSpec.Labels[k]}"`, `has no key "k"`},
		{"reference: p", `reference: "${trialSpec.Colour}"`, "is unknown"},
		{"[t, ", `["${trialParameters.y}", `, "containers[0].command[0]: ${trialParameters.y} is not declared"},
		{"[t, ", `["${trialSpec.Name}", `, "would not be filled in"},
		{"[t, ", `["${trialParameter.x}", `, "would not be filled in"},
		{"${trialParameters.x}", "x", "the template never uses it"},
		{"kind: Job", "kind: CronJob", "batch/v1 CronJob cannot be a trial"},
		{"kind: Job", "kind: Job\n      metadata: {namespace: other}", "remove name and namespace"},
		{"kind: Job", "kind: Job\n      metadata: {labels: {'${trialParameters.x}': a}}", "cannot be a field's name"},
		{"{template:", "{paralelism: 1, template:", "did you mean parallelism?"},
		{"batch/v1\n      kind: Job", "example.org/v1\n      kind: Fleet", "give successCondition and failureCondition"},
	} {
		if _, problems := parseTemplate(t, c[0], c[1]); !strings.Contains(problems.String(), c[2]) {
			t.Errorf("with %q: got %q; expected %q", c[1], problems, c[2])
		}
	}
	_, problems := parseTemplate(t, `["2"]`, `["2", "many"]`, "{template:", `{parallelism: "${trialParameters.x}", template:`)
	if !strings.Contains(problems.String(), `spec.parallelism: "many" is not a whole number`) {
		t.Errorf("a list entry that does not suit its field gave %q", problems)
	}
}

func TestHarmlessSpecsThatKatibRejectsAreAccepted(t *testing.T) {
	template, problems := parseTemplate(t, "spec:\n  objective", "spec:\n  maxTrialCount: 2\n  maxFailedTrialCount: 3\n  objective",
		"parameters: [", "parameters: [{name: unused, parameterType: int, feasibleSpace: {min: 1, max: 1}}, ")
	if len(problems) > 0 || len(template.Warnings) != 1 {
		t.Errorf("got %v", problems)
	}
}

func renderJobSpec(t *testing.T, value string, edits ...string) string {
	t.Helper()
	template, problems := parseTemplate(t, edits...)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	trial, err := template.NewTrial(1, Point{Params: search.Params{{Name: "p", Text: value}}})
	if err != nil {
		t.Fatal(err)
	}
	text, _ := json.Marshal(trial.Spec.RunSpec.Object["spec"])
	return string(text)
}

func TestValuesAreSubstitutedInStrings(t *testing.T) {
	const x = `"${trialParameters.x}"`
	fleet := []string{"batch/v1", "example.org/v1", "kind: Job", "kind: Fleet",
		"ContainerName: main", "ContainerName: main\n    successCondition: a\n    failureCondition: b"}
	for _, c := range []struct {
		value    string
		edits    []string
		expected string
	}{
		{`a", "namespace": "b`, nil, `"command":["t","a\", \"namespace\": \"b"]`},
		{"${trialParameters.x} $(A)", nil, `"command":["t","$${trialParameters.x} $$(A)"]`},
		{"2", []string{"{template:", "{parallelism: " + x + ", template:"}, `"parallelism":2,`},
		{"2", []string{"name: main,", "name: main, env: [{name: A, value: " + x + "}],"}, `"value":"2"`},
		{"2", append([]string{"{template:", "{replicas: " + x + ", note: " + x + ", template:"}, fleet...), `"note":"2","replicas":2,`},
		{"a b", []string{"[t, ", "[t, $(A), $(nproc), "}, `"command":["sh","-c","exec t '$(A)' $(nproc) 'a b'"]`},
		{"a b", []string{"command: [t, ", "command: [t], args: [--a 1, "}, `"args":["--a","1","a b"],"command":["t"]`},
		{"a b", []string{"containers: [", `containers: [{name: other, command: [t, $HOME, --a 1, sh, -c, "t ${trialParameters.x}"]}, `},
			`["t","$HOME","--a 1","sh","-c","t 'a b'"]`},
	} {
		if actual := renderJobSpec(t, c.value, c.edits...); !strings.Contains(actual, c.expected) {
			t.Errorf("got %s; expected %s in it", actual, c.expected)
		}
	}
}

func TestEmptyValueOfAFlagParameterIsDropped(t *testing.T) {
	const command, x = `[t, "${trialParameters.x}"]`, "${trialParameters.x}"
	for _, c := range []struct{ list, value, command, expected string }{
		{`["--augment", ""]`, "", `[t, "` + x + `", last]`, `["t","last"]`},
		{`["--augment", ""]`, "--augment", `[t, "` + x + `", last]`, `["t","--augment","last"]`},
		{`["-a", "--b=1", ""]`, "", `[sh, -c, "t ` + x + ` last"]`, `["sh","-c","t  last"]`},
		{`["--augment", ""]`, "", `[t, "--name=a` + x + `"]`, `["t","--name=a"]`},
		{`["_v2", ""]`, "", `[t, --suffix, "` + x + `"]`, `["t","--suffix",""]`},
		{`["-1", ""]`, "", `[sh, -c, "t --suffix ` + x + `"]`, `["sh","-c","t --suffix ''"]`},
	} {
		for _, literal := range []string{"false", "true"} {
			actual := renderJobSpec(t, c.value, `["2"]`, c.list, command, c.command,
				"ContainerName: main", "ContainerName: main\n    literalCommand: "+literal)
			if !strings.Contains(actual, `"command":`+c.expected) {
				t.Errorf("%s with %q and literalCommand %s: got %s, expected %s", c.command, c.value, literal, actual, c.expected)
			}
		}
	}
	actual := renderJobSpec(t, "", `["2"]`, `["--augment", ""]`, command, `[t, "--epochs 3 `+x+`"]`)
	if !strings.Contains(actual, `["t","--epochs","3"]`) {
		t.Errorf("an item that holds several arguments gave %s", actual)
	}
}

func TestCollectorPathGetsTheTrialsValues(t *testing.T) {
	withPath := func(path string) []string {
		return []string{"  objective", "  metricsCollectorSpec: {collector: {kind: File}, source: {fileSystemPath: " + path + "}}\n  objective"}
	}
	template, problems := parseTemplate(t, withPath(`{path: "/out/${trialParameters.x}/log"}`)...)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	for _, value := range []string{"2", "3"} {
		trial, err := template.NewTrial(1, Point{Params: search.Params{{Name: "p", Text: value}}})
		if err != nil || trial.Spec.MetricsCollector.Source.FileSystemPath.Path != "/out/"+value+"/log" {
			t.Errorf("the value %s gave the Trial %v and the error %v", value, trial, err)
		}
	}
	for path, expected := range map[string]string{
		`{path: "/out/${trialParameters.y}"}`: "${trialParameters.y} is not declared",
		`{path: log, inPlace: true}`:          "only a local process can be read in place",
	} {
		if _, problems := parseTemplate(t, withPath(path)...); !strings.Contains(problems.String(), expected) {
			t.Errorf("%s gave %q, expected %q", path, problems, expected)
		}
	}
}
