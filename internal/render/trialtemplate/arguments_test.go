package trialtemplate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// parseCommandTemplate returns a template whose container has some fields, in which @ stands for the placeholder of the parameter p.
func parseCommandTemplate(t *testing.T, list, fields string) *Template {
	t.Helper()
	fields = strings.ReplaceAll(fields, "@", "${trialParameters.x}")
	template, problems := parseTemplate(t, `["2"]`, list, `command: [t, "${trialParameters.x}"]`, fields)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	return template
}

func TestArgumentsAreThoseThatTheCommandUsed(t *testing.T) {
	for fields, expected := range map[string]string{
		`command: [python, train.py, --epochs, "3", --learning-rate, "@", data]`:    `["--learning-rate" "a b"] []`,
		`command: [python, train.py, "--lr=@", --verbose]`:                          `["--lr=a b"] []`,
		`command: [python, -m, train, --config-name, base, "model.lr=@", epochs=3]`: `["model.lr=a b"] []`,
		`command: [./train, data, "@"]`:                                             `["a b"] []`,
		`command: [train, --betas, "0.9", "@", --size, "@", "32", out]`:             `["--betas" "0.9" "a b" "--size" "a b" "32"] []`,
		`command: [train, --set, "lr=@", SOLVER.BASE_LR, "@"]`:                      `["--set" "lr=a b" "SOLVER.BASE_LR" "a b"] []`,
		`command: [python, train.py], args: ["--epochs 3 --lr @"]`:                  `["--lr" "a b"] []`,
		`args: [--lr, "@"]`: `["--lr" "a b"] []`,
		`command: [sh, -c, "cd $HOME && python train.py --lr '@' --out $D/@ > log; echo @"]`: `["--lr" "a b"] []`,
		`command: [sh, -c, "train \"$\x40\"", sh, --lr, "@"]`:                                `["--lr" "a b"] []`,
		`command: [train, --lr, $(LR)], env: [{name: LR, value: "@"}]`:                       `["--lr" "a b"] []`,
		`command: [train], env: [{name: LR, value: "@"}]`:                                    `[] ["p"]`,
		`command: [env, "LR=@", python, train.py]`:                                           `[] ["p"]`,
		`command: [torchrun, --nproc-per-node, "@", train.py, --lr, "1"]`:                    `[] ["p"]`,
	} {
		template := parseCommandTemplate(t, `["2"]`, fields)
		arguments, omitted, err := template.RenderArguments([]v1beta1.ParameterAssignment{{Name: "p", Value: "a b"}})
		if actual := fmt.Sprintf("%q %q", arguments, omitted); err != nil || actual != expected {
			t.Errorf("%s: got %s and the error %v, expected %s", fields, actual, err, expected)
		}
	}
}

func TestArgumentsOfAnOnOffFlag(t *testing.T) {
	template := parseCommandTemplate(t, `["--augment", ""]`, `command: [train, --verbose, "@"]`)
	for value, expected := range map[string]string{"--augment": `["--augment"] []`, "": `[] []`} {
		arguments, omitted, err := template.RenderArguments([]v1beta1.ParameterAssignment{{Name: "p", Value: value}})
		if actual := fmt.Sprintf("%q %q", arguments, omitted); err != nil || actual != expected {
			t.Errorf("%q: got %s and the error %v, expected %s", value, actual, err, expected)
		}
	}
}

func TestCommandIsQuotedForAShell(t *testing.T) {
	for fields, expected := range map[string]string{
		`command: [train, model.depth=3, --name, "@"]`:                        `train model.depth=3 --name 'it'\''s $1'`,
		`command: [train], workingDir: /my app, env: [{name: A, value: "@"}]`: `cd '/my app' && env 'A=it'\''s $1' train`,
		`command: [sh, -c, 'train "@" | tee log']`:                            `sh -c 'train "it'\''s \$1" | tee log'`,
		`args: ["@"]`: "the job runs its image's entrypoint, which is not known here; use -o flags or -o job",
	} {
		template := parseCommandTemplate(t, `["2"]`, fields)
		trial, err := template.RenderTrial([]v1beta1.ParameterAssignment{{Name: "p", Value: "it's $1"}})
		if err != nil {
			t.Fatal(err)
		}
		actual, err := template.config.FormatCommand(trial)
		if err != nil {
			actual = err.Error()
		}
		if actual != expected {
			t.Errorf("%s: got %s, expected %s", fields, actual, expected)
		}
	}
}
