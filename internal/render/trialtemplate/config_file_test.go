package trialtemplate

import (
	"strings"
	"testing"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/api/problem"
)

// parseConfigTemplate returns a template with more parameters beside p, which only the command uses, and a config of some fields.
func parseConfigTemplate(t *testing.T, parameters, configFields string) (*Template, problem.List) {
	t.Helper()
	return parseTemplate(t,
		`{list: ["2"]}}]`, `{list: ["2"]}}, `+parameters+`]`,
		"reference: p}]", `reference: p}, {name: c, reference: "${trialSpec.ConfigPath}"}]`+"\n    config: {"+configFields+"}",
		"command: [t, ", `command: [t, "${trialParameters.c}", `)
}

func TestConfigHasTheActiveValues(t *testing.T) {
	template, problems := parseConfigTemplate(t, `
    {name: o.name, parameterType: categorical, feasibleSpace: {list: [adam, sgd]}},
    {name: o.momentum, parameterType: double, feasibleSpace: {min: 0, max: 1}, when: {parameter: o.name, values: [sgd]}},
    {name: depth, parameterType: int, feasibleSpace: {min: 1, max: 9}}`,
		`name: c.yaml, content: "o: {name: adam, momentum: 0.9}", addKeys: [depth]`)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	for expected, assignments := range map[string][]v1beta1.ParameterAssignment{
		"o: {name: adam, momentum: 0.9}\ndepth: 3": {{Name: "o.name", Value: "adam"}},
		"o: {name: sgd, momentum: 0.5}\ndepth: 3":  {{Name: "o.name", Value: "sgd"}, {Name: "o.momentum", Value: "0.5"}},
	} {
		unconditional := []v1beta1.ParameterAssignment{{Name: "p", Value: "2"}, {Name: "depth", Value: "3"}}
		trial, err := template.RenderTrial(append(unconditional, assignments...))
		if err != nil {
			t.Fatal(err)
		}
		if name, actual := GetTrialConfig(trial); name != "c.yaml" || actual != expected {
			t.Errorf("expected c.yaml with %q, actual %s with %q", expected, name, actual)
		}
	}
}

func TestInvalidConfigsAreRejected(t *testing.T) {
	const optimizer = `name: c.yaml, content: "optimizer: {lr: 1}"`
	for _, c := range [][3]string{
		{"optimiser.lr", optimizer, "did you mean optimizer.lr?"},
		{"lr", optimizer, "did you mean optimizer.lr?"},
		{"depth", optimizer, "give --add-key depth"},
		{"optimizer.lr", optimizer + ", addKeys: [wd]", `there is no parameter "wd"`},
		{"optimizer.lr", optimizer + ", includes: [{path: /etc/a.yaml, content: a}]", "needs a relative path"},
		{"optimizer.lr", optimizer + ", includes: [{path: ./c.yaml, content: a}]", "needs a relative path"},
		{"optimizer.lr", optimizer + ", includes: [{path: a.yaml, content: " + strings.Repeat("a", 128<<10) + "}]", "the limit is 128 KiB"},
		{"lr", `name: ../c.yaml, content: "lr: 1"`, "with no directory"},
		{"lr", `name: c.toml, content: "lr = 1"`, "TOML has no null"},
	} {
		_, problems := parseConfigTemplate(t, `{name: `+c[0]+`, parameterType: categorical, feasibleSpace: {list: ["1", "null"]}}`, c[1])
		if !strings.Contains(problems.String(), c[2]) {
			t.Errorf("%s with %.80s: expected a problem with %q, actual %q", c[0], c[1], c[2], problems)
		}
	}
	_, problems := parseTemplate(t, "reference: p}]", "reference: p}]\n    config: {"+optimizer+"}")
	if !strings.Contains(problems.String(), "never names the file") {
		t.Errorf("a file that no trial reads gave the problems %q", problems)
	}
}

func TestWandBCommandRunsOutsideATrial(t *testing.T) {
	template, problems := parseConfigTemplate(t, `{name: lr, parameterType: double, feasibleSpace: {min: 0, max: 1}}`,
		`name: c.json, content: '{"lr": 0.1}', wandb: true`)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	trial, err := template.RenderTrial([]v1beta1.ParameterAssignment{{Name: "p", Value: "2"}, {Name: "lr", Value: "1e-05"}})
	if err != nil {
		t.Fatal(err)
	}
	command, err := template.config.FormatCommand(trial)
	hasParameters := strings.Contains(command, "lr: {value: 1.0e-05}") && strings.Contains(command, "WANDB_SWEEP_PARAM_PATH=")
	if err != nil || !hasParameters || strings.Contains(command, "launch.sh") || strings.Contains(command, "sitecustomize") {
		t.Errorf("expected the values for wandb.config and no script, actual %s with the error %v", command, err)
	}
}
