package tunespec

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

const sweepHeader = "program: t.py\nmethod: random\nrun_cap: 5\nmetric: {name: loss}\n"

// loadSweepText applies a sweep file to options. flagNames are the flags that count as given.
func loadSweepText(t *testing.T, o *Options, text string, flagNames ...string) (notes string, err error) {
	t.Helper()
	filePath := filepath.Join(t.TempDir(), "s.yaml")
	if err := os.WriteFile(filePath, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	o.UsesImage, o.Parallel = true, 1
	list, err := o.LoadSweep(filePath, func(name string) bool { return slices.Contains(flagNames, name) })
	return strings.Join(list, "\n"), err
}

// renderFileTrial returns the command and the configuration file of the trial with some values, each given as NAME=VALUE.
func renderFileTrial(t *testing.T, o Options, values ...string) (command []string, config string) {
	t.Helper()
	e, err := o.NewExperiment()
	if err != nil {
		t.Fatal(err)
	}
	scheme := runtime.NewScheme()
	if err := batchv1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	if problems := trialtemplate.Check(e); len(problems) > 0 {
		t.Fatal(problems)
	}
	template, problems := trialtemplate.NewDefaultConfig(scheme).NewTemplate(e, nil)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	var assignments []v1beta1.ParameterAssignment
	for _, value := range values {
		name, text, _ := strings.Cut(value, "=")
		assignments = append(assignments, v1beta1.ParameterAssignment{Name: name, Value: text})
	}
	trial, err := template.RenderTrial(assignments)
	if err != nil {
		t.Fatal(err)
	}
	containers, _, _ := unstructured.NestedSlice(trial.Spec.RunSpec.Object, "spec", "template", "spec", "containers")
	command, _, _ = unstructured.NestedStringSlice(containers[0].(map[string]any), "command")
	_, config = trialtemplate.GetTrialConfig(trial)
	if o.Config.WandB {
		command = command[2:] // The launcher comes first.
	}
	return command, strings.TrimSpace(config)
}

func TestSweepMacros(t *testing.T) {
	const parameters = `parameters:
  lr: {min: 1e-5, max: 0.1}
  ema: {values: [yes, false]}
  tag: {value: "{lr}"}
  opt: {parameters: {name: {values: [adam, sgd]}, decay: {value: null}}}
`
	const group = "{'decay': None, 'name': 'sgd'}"
	for macro, expected := range map[string][]string{
		"${args}":                  {"--ema=True", "--lr=1e-05", "--opt=" + group, "--tag={lr}"},
		"${args_no_hyphens}":       {"ema=True", "lr=1e-05", "opt=" + group, "tag={lr}"},
		"${args_append_hydra}":     {"+ema=True", "+lr=1e-05", "+opt=" + group, "+tag={lr}"},
		"${args_override_hydra}":   {"++ema=True", "++lr=1e-05", "++opt=" + group, "++tag={lr}"},
		"${args_no_equals}":        {"--ema", "True", "--lr", "1e-05", "--opt", group, "--tag", "{lr}"},
		"${args_no_boolean_flags}": {"--ema", "--lr=1e-05", "--opt=" + group, "--tag={lr}"},
		"${args_json}":             {`{"ema": true, "lr": 1e-05, "opt": {"decay": null, "name": "sgd"}, "tag": "{lr}"}`},
		"${args_json_file}":        {"/regatta-config/config.json"},
		"${unknown}":               nil,
		"--name={other}":           {"--name={other}"},
	} {
		var o Options
		if _, err := loadSweepText(t, &o, sweepHeader+parameters+"command: ['${env}', '${interpreter}', '${program}', '"+macro+"']"); err != nil {
			t.Fatalf("%s: %v", macro, err)
		}
		command, config := renderFileTrial(t, o, "lr=1e-05", "opt.name=sgd", "ema="+o.findParameter("ema").FeasibleSpace.List[0])
		if diff := cmp.Diff(append([]string{"python", "t.py"}, expected...), command); diff != "" {
			t.Errorf("%s: the command differs (-expected +actual):\n%s", macro, diff)
		}
		if expected := `{"lr": 1.0e-05, "ema": true, "tag": "{lr}", "opt": {"name": "sgd", "decay": null}}`; config != expected {
			t.Errorf("%s: expected the file %s, actual %s", macro, expected, config)
		}
	}
}

func TestSweepLeavesVariablesToTheTrial(t *testing.T) {
	t.Setenv("DATA_TOKEN", "secret")
	var o Options
	const rest = "command: [t, 'a b=${envvar:DATA_TOKEN}', '${args_no_boolean_flags}']\nparameters: {ema: {values: [true, false]}}"
	if _, err := loadSweepText(t, &o, sweepHeader+rest); err != nil {
		t.Fatal(err)
	}
	command, _ := renderFileTrial(t, o, "ema=False")
	actual := strings.TrimSpace(strings.ReplaceAll(strings.Join(command, "|"), "$$", "$"))
	if expected := `sh|-c|exec t 'a b='"${DATA_TOKEN-DATA_TOKEN}"`; actual != expected {
		t.Errorf("expected %s, actual %s", expected, actual)
	}
}

func TestSweepValuesKeepTheirTypes(t *testing.T) {
	for values, expected := range map[string][]string{
		`[0, 0.5]`:            {"0", "0", "0.5", "0.5"},
		`[1e3, 1e-5]`:         {"1000", "1000", "1e-05", "1.0e-05"},
		`["16", "no"]`:        {"16", `"16"`, "no", `"no"`},
		`[sqrt, null, 0.5]`:   {"sqrt", `"sqrt"`, "None", "null", "0.5", "0.5"},
		`["None", batch]`:     {"None", `"None"`, "batch", `"batch"`},
		`["True", "False"]`:   {"True", `"True"`, "False", `"False"`},
		`[[1, a], {b: true}]`: {"[1, 'a']", `[1, "a"]`, "{'b': True}", `{"b": true}`},
		`[1.0, .inf]`:         {"1.0", "1.0", "inf", "Infinity"},
		`["it's", "[1]"]`:     {"it's", `"it's"`, "[1]", `"[1]"`},
	} {
		var o Options
		if _, err := loadSweepText(t, &o, sweepHeader+"parameters: {+x/y: {values: "+values+"}}"); err != nil {
			t.Errorf("%s: %v", values, err)
			continue
		}
		var actual []string
		for _, text := range o.Parameters[0].FeasibleSpace.List {
			command, config := renderFileTrial(t, o, "+x/y="+text)
			actual = append(actual, strings.TrimPrefix(command[2], "--+x/y="), config[len(`{"+x/y": `):len(config)-1])
		}
		if diff := cmp.Diff(expected, actual); diff != "" {
			t.Errorf("%s: the arguments and the values in the file differ (-expected +actual):\n%s", values, diff)
		}
	}
}

func TestSweepDistributions(t *testing.T) {
	for _, c := range []struct{ fields, expected, note string }{
		{"min: 1, max: 8", "int 1..8", ""},
		{"min: 0, max: 1.0", "double 0..1", ""},
		{"distribution: uniform, min: 1, max: 8", "double 1..8", ""},
		{"distribution: log_uniform_values, min: 1e-5, max: '0.1'", "double 1e-05..0.1 logUniform", ""},
		{"distribution: inv_log_uniform_values, min: 0.1, max: 10", "double 0.1..10 logUniform", ""},
		{"distribution: log_uniform, min: -1, max: 0", "double 0.36787944117144..1 logUniform", "exponents of e"},
		{"distribution: inv_log_uniform, min: -1, max: 0", "double 1..2.718281828459 logUniform", "exponents of e"},
		{"distribution: q_uniform, min: 10, max: 100, q: 8", "int 8..96:8", ""},
		{"distribution: q_uniform, min: 0.1, max: 0.3, q: 0.1", "double 0.1..0.3:0.1", ""},
		{"distribution: q_log_uniform_values, min: 2, max: 256, q: 8", "int 8..256:8 logUniform", "round some values to 0"},
		{"distribution: q_log_uniform, min: 0, max: 2", "int 1..7:1 logUniform", "exponents of e"},
		{"distribution: normal, mu: 1, sigma: 0.1", "double 0.7..1.3 normal", "truncated"},
		{"distribution: q_normal, sigma: 2, q: 2", "int -6..6:2 normal", "truncated"},
		{"distribution: log_normal", "double 0.049787068367864..20.085536923188 logNormal", "truncated"},
		{"distribution: q_beta, a: 2, q: 0.25", "double 0..1:0.25", "beta(2, 1) is not honoured"},
		{"values: [1, 2, 3], probabilities: [0.9, 0, 0.1]", "discrete [1 3]", "probabilities: not honoured"},
		{"values: [a, b], probabilities: [0.5, 0.5]", "categorical [a b]", ""},
		{"min: 1, max: 8, q: 2", "int 1..8", "x.q: ignored"},
	} {
		var o Options
		notes, err := loadSweepText(t, &o, sweepHeader+"parameters: {x: {"+c.fields+"}}")
		if err != nil {
			t.Errorf("%s: %v", c.fields, err)
			continue
		}
		if actual := describeSweepParameter(o.Parameters[0]); actual != c.expected {
			t.Errorf("%s: expected %s, actual %s", c.fields, c.expected, actual)
		}
		if !strings.Contains(notes, c.note) || c.note == "" && notes != "" {
			t.Errorf("%s: expected the note %q, actual %q", c.fields, c.note, notes)
		}
	}
}

func describeSweepParameter(p v1beta1.ParameterSpec) string {
	space := p.FeasibleSpace
	if space.List != nil {
		return fmt.Sprint(p.ParameterType, " ", space.List)
	}
	bounds := strings.TrimSuffix(space.Min+".."+space.Max+":"+space.Step, ":")
	return strings.TrimSpace(fmt.Sprint(p.ParameterType, " ", bounds, " ", space.Distribution))
}

func TestSweepSettings(t *testing.T) {
	const text = `
name: 7 Big_Sweeps
program: t.py
method: grid
metric: {name: acc, goal: maximize, target: 0.9}
early_terminate: {type: hyperband, max_iter: 27, s: 2}
parameters:
  a: &list {values: [1, 2]}
  b: {distribution: q_uniform, min: 1, max: 7, q: 2}
  c: *list
  d: {value: 3}
`
	describe := func(o Options) string {
		parameters := make([]string, len(o.Parameters))
		for i, p := range o.Parameters {
			parameters[i] = p.Name + " " + describeSweepParameter(p)
		}
		return fmt.Sprintln(o.Name, o.Algorithm, o.Trials, o.Objectives, o.Aggregate, o.Goal != nil,
			o.EarlyStopping, o.EarlyStoppingSettings, parameters)
	}
	var fromFile Options
	if _, err := loadSweepText(t, &fromFile, text); err != nil {
		t.Fatal(err)
	}
	expected := "sweep-7-big-sweeps grid 12 [{maximize acc}] last true asha [{start_step 3} {reduction_factor 3}] " +
		"[a discrete [1 2] b int 1..5:2 c discrete [1 2]]\n"
	if actual := describe(fromFile); actual != expected {
		t.Errorf("expected %sactual   %s", expected, actual)
	}

	overridden := Options{
		Name: "n", Algorithm: "tpe", Trials: 2, Aggregate: v1beta1.AggregateBest, Command: []string{"run", "{d}", "${args_no_hyphens}"},
		Objectives: []v1beta1.Objective{{Type: v1beta1.ObjectiveTypeMinimize, ObjectiveMetricName: "loss"}},
	}
	for _, flag := range []string{"e=true,false", "a=5..9"} {
		p, err := ParseParameter(flag)
		if err != nil {
			t.Fatal(err)
		}
		overridden.Parameters = append(overridden.Parameters, p)
	}
	if _, err := loadSweepText(t, &overridden, text, "algorithm", "trials", "early-stop"); err != nil {
		t.Fatal(err)
	}
	expected = "n tpe 2 [{minimize loss}] best false  [] " +
		"[a int 5..9 b int 1..5:2 c discrete [1 2] d discrete [3] e categorical [True False]]\n"
	if actual := describe(overridden); actual != expected {
		t.Errorf("with flags: expected %sactual   %s", expected, actual)
	}
	command, _ := renderFileTrial(t, overridden, "a=6", "b=1", "c=2", "d=3", "e=True")
	if strings.Join(command, " ") != "run 3 a=6 b=1 c=2 d=3 e=True" {
		t.Errorf("with flags, the command is %q", command)
	}
}

func TestSweepNamesInOtherScriptsStayApart(t *testing.T) {
	getName := func(title string) string {
		var o Options
		if _, err := loadSweepText(t, &o, sweepHeader+"parameters: {x: {values: [1, 2]}}\nname: "+title); err != nil {
			t.Fatal(err)
		}
		return o.Name
	}
	if getName("训练 lr") == getName("测试 lr") || getName("caf\u00e9") != getName("cafe\u0301") {
		t.Error("a name must depend on each letter, and not on how an accent is encoded")
	}
}

func TestInvalidSweepsAreRejected(t *testing.T) {
	const valid = sweepHeader + "parameters: {x: {min: 1, max: 2}}\n"
	for _, c := range [][3]string{
		{"parameters", "apiVersion: v1\nkind: Job\nspec", "use regatta run"},
		{"parameters", "model", "give it as --config"},
		{"program: t.py", "", "program: missing"},
		{"random", "custom", "method: a custom scheduler"},
		{"random", "bayesian", `method: "bayesian" is unknown`},
		{"run_cap: 5", "run_cap: 0", "run_cap: 0 must be"},
		{"metric: {name: loss}", "", "metric: missing"},
		{"name: loss", "name: loss, goal: max", `metric.goal: "max" is unknown`},
		{"{min: 1, max: 2}", "3", "parameters.x: write a constant as"},
		{"min: 1, max: 2", "value: 3", "nothing to tune"},
		{"min: 1, ", "", "parameters.x.min: missing"},
		{"min: 1", "min: '0,1'", `parameters.x.min: "0,1" is not a number`},
		{"min: 1", "min: 3", "swap min and max"},
		{"min: 1", "values: [1], min: 1", "more than one of"},
		{"min: 1", "distribution: loguniform, min: 1", `"loguniform" is unknown`},
		{"min: 1", "distribution: log_uniform_values, min: 0", "parameters.x: min 0 cannot be log-scaled"},
		{"min: 1, max: 2", "distribution: q_log_uniform_values, min: 0.01, max: 0.1", "rounded to 0"},
		{"min: 1, max: 2", "values: [1, '1']", "cannot all keep their types"},
		{"min: 1, max: 2", "values: [1, 2], probabilities: [1]", "one number for each of the 2 values"},
		{"min: 1, max: 2}}", "min: 1, max: 2.0}}\nmethod: grid", "a grid cannot enumerate"},
		{"min: 1, max: 2}}", "values: [true, 2]}}\ncommand: [t, '${args_no_boolean_flags}']", "cannot mix booleans"},
		{"min: 1, max: 2}}", "values: [true, false]}}\ncommand: [t, '${args}', '${args_json}']", "spelled in two ways"},
		{"program: t.py", "command: [sh, -c, 't ${args}']", "only as an item of its own"},
		{"run_cap: 5", "early_terminate: {type: envelope}", "only hyperband"},
		{"run_cap: 5", "early_terminate: {type: hyperband, max_iter: 9}", "needs min_iter"},
	} {
		_, err := loadSweepText(t, &Options{}, strings.Replace(valid, c[0], c[1], 1))
		if err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %q: expected an error with %q, actual %v", c[1], c[2], err)
		}
	}
}

func FuzzAcceptedSweepGivesAValidSpace(f *testing.F) {
	f.Add("parameters: {a: {distribution: q_log_normal, q: 2}, b: {parameters: {c: {values: [1, x, [null]]}}}}\n" +
		"early_terminate: {type: hyperband, max_iter: 9, s: 2}\ncommand: [t, '${args_json}', '${envvar:A}']")
	f.Fuzz(func(t *testing.T, text string) {
		var o Options
		if _, err := loadSweepText(t, &o, sweepHeader+text); err != nil {
			return
		}
		e, err := o.NewExperiment()
		if err != nil {
			return
		}
		if _, err := e.Spec.Space(); err != nil {
			t.Errorf("%q was accepted, but its space is invalid: %v", text, err)
		}
	})
}
