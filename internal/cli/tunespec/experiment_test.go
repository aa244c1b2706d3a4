package tunespec

import (
	"fmt"
	"strings"
	"testing"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// newOptions returns the options for a command whose arguments are separated by |.
func newOptions(t *testing.T, command string, parameters ...string) Options {
	t.Helper()
	o := Options{Command: strings.Split(command, "|"), Objectives: []v1beta1.Objective{{}}}
	for _, text := range parameters {
		p, err := ParseParameter(text)
		if err != nil {
			t.Fatal(err)
		}
		o.Parameters = append(o.Parameters, p)
	}
	return o
}

func TestConvertCommand(t *testing.T) {
	for command, expected := range map[string]string{
		"python|t.py|--lr|{lr}":                    "python|t.py|--lr|<lr>",
		`t|--a=${lr}|{"a": {"b": 1}}|${HOME}|a{b}`: `t|--a=<lr>|{"a": {"b": 1}}|${HOME}|a{b}`,
		"t|{lr}|{{lr}}x|--name={{other}}|f'{{a}}'": "t|<lr>|{lr}x|--name={other}|f'{{a}}'",
		"t --lr {lr} && u":                         "sh|-c|t --lr <lr> && u",
		"LR={lr}|t":                                "env|LR=<lr>|t",
		"t|{output_dir}|runs/{trial}|a{{trial}}":   "t|<output_dir>|runs/<trial>|a{trial}",
		"t|log=${output_dir}/x|${trial}":           "t|log=${output_dir}/x|${trial}",
		"t|{ema:--ema}|{ema:+ema=on}|{ema}":        "t|<ema:--ema>|<ema:+ema=on>|<ema>",
		"t|{lr:.3f}|${ema:--x}|{a:1}":              "t|{lr:.3f}|${ema:--x}|{a:1}",
		"t|{lr:--fast}":                            "the command has the switch {lr:--fast}, which needs --param lr=true,false",
		"t|{amp:--amp}":                            "the command has the switch {amp:--amp}, which needs --param amp=true,false",
		"t|{ema:--decay 0.9}":                      "the command has {ema:--decay 0.9}, but a switch is one argument; write one {ema:…} for each",
		"t|{config}": "the command has {config}, but there is no --config FILE; " +
			"add it, or write {{config}} for the text itself",
		"t|{lr}|--wd={wd}": "the command has {wd}, but there is no --param wd; " +
			"add one, or write {{wd}} for the text itself",
	} {
		items, err := newOptions(t, command, "lr=1..8", "ema=true,false").convertCommand()
		actual := templatePlaceholderPattern.ReplaceAllString(strings.Join(items, "|"), "<$1>")
		if err != nil {
			actual = err.Error()
		}
		if actual != expected {
			t.Errorf("%s: expected %s, actual %s", command, expected, actual)
		}
	}
}

func TestOnlyUsedPlaceholdersAreDeclared(t *testing.T) {
	for _, c := range []struct {
		command    string
		parameters []string
		expected   string
	}{
		{"t|{b}|{a}|{a}", []string{"a=1..8", "b=1..8"}, "[{a  a } {b  b }]"},
		{"t|{output_dir}|{a:--on}", []string{"a=True,False"}, "[{a:--on  a --on} {output_dir  ${trialSpec.OutputDir} }]"},
		{"t|{trial}", []string{"trial=1..8"}, "[{trial  trial }]"},
		{"t|--clip|{b}", []string{"a=true,false", "b=1..8 if a=true"}, "[{b  b }]"},
		{"t|{b}", []string{"a=x,y", "b=1..8 if a=x"}, "the command never uses a; add it where the program takes it, as in --a {a}"},
		{"t|{a}", []string{"a=x,y", "a=1..8"}, "--param a is given twice; remove one"},
	} {
		e, err := newOptions(t, c.command, c.parameters...).NewExperiment()
		actual := fmt.Sprint(err)
		if err == nil {
			actual = fmt.Sprint(e.Spec.TrialTemplate.TrialParameters)
		}
		if actual != c.expected {
			t.Errorf("%s: expected %s, actual %s", c.command, c.expected, actual)
		}
	}
}

func TestUnknownPlaceholderInsideAnArgumentDrawsAWarning(t *testing.T) {
	const typo = `{trail} in "runs/{trail}" is not filled in, so every trial gets that text; the placeholders are {lr}, {output_dir}, {trial}`
	for command, expected := range map[string]string{
		"t|{lr}|--out|runs/{trail}":                   typo,
		"t {lr} --out 'runs/{trail}'":                 typo,
		"t|{lr}|runs/{trial}|${HOME}/x|{{a}}|{x:.2f}": "",
		"python|-c|print(f'{x}', {lr})":               "",
		"t {lr} && awk '{print}' log":                 "",
	} {
		if actual := strings.Join(newOptions(t, command, "lr=1..8").GetWarnings(), "\n"); actual != expected {
			t.Errorf("%s: expected %q, actual %q", command, expected, actual)
		}
	}
}

func TestGeneratedName(t *testing.T) {
	for command, expected := range map[string]string{
		"python3 -u src/Train_Net.py --conf b.py": "train-net", "A=1 python -m pkg.fit": "fit",
		"./01_run --x": "run", "./训练": "tune", "A=1": "tune",
	} {
		if actual := getCommandStem(strings.Fields(command)); actual != expected {
			t.Errorf("%s: expected the stem %s, actual %s", command, expected, actual)
		}
	}
	getName := func(trials int32, command ...string) string {
		e, err := Options{Command: command, Trials: trials, Parallel: trials, Objectives: []v1beta1.Objective{{}}}.NewExperiment()
		if err != nil {
			t.Fatal(err)
		}
		return e.Name
	}
	if getName(5, "t") != getName(9, "t") || getName(5, "t") == getName(5, "t", "--fast") {
		t.Error("the name must depend on the command, and not on the budget")
	}
}
