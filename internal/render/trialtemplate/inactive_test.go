package trialtemplate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// newConditionalTemplate returns a template for a command whose arguments are separated by |. In those, <m> stands for a parameter
// that counts only if <opt> is sgd, and <ema> for the switch --ema.
func newConditionalTemplate(t *testing.T, command string) *Template {
	t.Helper()
	base := parseCommandTemplate(t, `["2"]`, `command: [t, "@"]`)
	e := base.experiment.DeepCopy()
	newList := func(name string, values ...string) v1beta1.ParameterSpec {
		space := v1beta1.FeasibleSpace{List: values}
		return v1beta1.ParameterSpec{Name: name, ParameterType: v1beta1.ParameterTypeCategorical, FeasibleSpace: space}
	}
	e.Spec.Parameters = []v1beta1.ParameterSpec{newList("opt", "sgd", "adam"), newList("m", "0.5", "0.9"), newList("ema", "True", "False")}
	e.Spec.Parameters[1].When = &v1beta1.ParameterCondition{Parameter: "opt", Values: []string{"sgd"}}
	spec := e.Spec.TrialTemplate
	spec.LiteralCommand, spec.OmitInactive, spec.TrialParameters = true, true, nil
	for _, p := range []v1beta1.TrialParameterSpec{
		{Name: "opt", Reference: "opt"}, {Name: "m", Reference: "m"}, {Name: "ema", Reference: "ema", Switch: "--ema"},
	} {
		if strings.Contains(command, "<"+p.Name+">") {
			spec.TrialParameters = append(spec.TrialParameters, p)
			command = strings.ReplaceAll(command, "<"+p.Name+">", "${trialParameters."+p.Name+"}")
		}
	}
	var items []any
	for item := range strings.SplitSeq(command, "|") {
		items = append(items, item)
	}
	for _, container := range findContainers(spec.TrialSpec.Object, spec.PrimaryContainerName) {
		container["command"] = items
	}
	template, problems := base.config.NewTemplate(e, nil)
	problems = append(problems, Check(e)...)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	return template
}

var (
	activeAssignments   = []v1beta1.ParameterAssignment{{Name: "opt", Value: "sgd"}, {Name: "m", Value: "0.9"}, {Name: "ema", Value: "True"}}
	inactiveAssignments = []v1beta1.ParameterAssignment{{Name: "opt", Value: "adam"}, {Name: "ema", Value: "False"}}
)

func renderPrimaryArgv(t *testing.T, template *Template, assignments []v1beta1.ParameterAssignment) string {
	t.Helper()
	trial, err := template.RenderTrial(assignments)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(getInvocation(template.config.findPrimaryContainer(&trial.Spec)).argv, "|")
}

func TestInactiveArgumentsAndFalseSwitchesAreOmitted(t *testing.T) {
	for command, expected := range map[string]string{
		"t|--momentum|<m>|--opt|<opt>":                            "t|--opt|adam",
		"t|--momentum=<m>|<ema>|data":                             "t|data",
		"t|-v|model.m=<m>|model.opt=<opt>":                        "t|-v|model.opt=adam",
		"t|--betas|0.9|<m>|--size|3":                              "t|--size|3",
		"t|--set|m=<m>|--size|3":                                  "t|--size|3",
		"t|--cfg-options|m=<m>|opt=<opt>":                         "t|--cfg-options|opt=adam",
		"t|SOLVER.MOMENTUM|<m>|SOLVER.OPT|<opt>":                  "t|SOLVER.OPT|adam",
		"env|M=<m>|t":                                             "env|t",
		"t|<opt>|<m>|--verbose":                                   "t|adam|--verbose",
		"t|<m>|<opt>":                                             "t|0.5|adam",
		"t|--out|runs/<opt>_<m>":                                  "t|--out|runs/adam_0.5",
		`sh|-c|cd $D && M=<m> t --m "<m>" <ema>> log; echo <opt>`: "sh|-c|cd $D && t > log; echo adam",
		"sh|-c|M=<m>; t $M":                                       "sh|-c|M=0.5; t $M",
	} {
		template := newConditionalTemplate(t, command)
		if actual := renderPrimaryArgv(t, template, inactiveAssignments); actual != expected {
			t.Errorf("%s: expected %s, actual %s", command, expected, actual)
		}
		expected = strings.NewReplacer("<m>", "0.9", "<opt>", "sgd", "<ema>", "--ema").Replace(command)
		if actual := renderPrimaryArgv(t, template, activeAssignments); actual != expected {
			t.Errorf("%s: expected %s, actual %s", command, expected, actual)
		}
	}
}

func TestArgumentsFollowSwitchesAndConditions(t *testing.T) {
	template := newConditionalTemplate(t, "t|--verbose|<ema>|--opt|<opt>|--momentum|<m>")
	for expected, assignments := range map[string][]v1beta1.ParameterAssignment{
		"[--ema --opt sgd --momentum 0.9] []": activeAssignments, "[--opt adam] []": inactiveAssignments,
	} {
		arguments, omitted, err := template.RenderArguments(assignments)
		if actual := fmt.Sprint(arguments, omitted); err != nil || actual != expected {
			t.Errorf("expected %s, actual %s with the error %v", expected, actual, err)
		}
	}
}
