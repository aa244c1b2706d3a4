package tunespec

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

func FuzzSuggestedValueIsInParsedSpace(f *testing.F) {
	for _, text := range []string{"lr=log:1e-5..0.1", "n=32..256:32", "x=-1.5..2:0.25", `opt=adam, "a,""b"`, "k=1,2.0", "m=1..8 if opt=a,b"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := ParseParameter(text)
		if err != nil {
			return
		}
		p.When = nil
		spec := v1beta1.ExperimentSpec{Parameters: []v1beta1.ParameterSpec{p}, Objective: &v1beta1.ObjectiveSpec{}}
		study, err := spec.NewStudy(1)
		if err != nil {
			t.Fatal(err)
		}
		trial, err := study.Ask()
		minimum, _ := strconv.ParseFloat(p.FeasibleSpace.Min, 64)
		maximum, _ := strconv.ParseFloat(p.FeasibleSpace.Max, 64)
		isInSpace := minimum <= trial.Params.Float(p.Name) && trial.Params.Float(p.Name) <= maximum
		if list := p.FeasibleSpace.List; list != nil {
			isInSpace = slices.Contains(list, trial.Params.Text(p.Name))
		}
		if err != nil || !isInSpace {
			t.Errorf("%q: the study suggested %v, with the error %v", text, trial.Params, err)
		}
	})
}

func FuzzQuotedListRoundTrips(f *testing.F) {
	f.Add(`1..2`, ` a,"b" `)
	f.Fuzz(func(t *testing.T, a, b string) {
		quote := func(entry string) string { return `"` + strings.ReplaceAll(entry, `"`, `""`) + `"` }
		if strings.Contains(a+b, "\r\n") { // The CSV reader converts CRLF to LF.
			return
		}
		if _, list, err := parseList(quote(a) + "," + quote(b)); err != nil || !slices.Equal(list, []string{a, b}) {
			t.Errorf("expected %q and %q, actual %q with the error %v", a, b, list, err)
		}
	})
}

func FuzzConvertCommandChangesOnlyPlaceholders(f *testing.F) {
	f.Add("python -m a.b", "{other} {{x}} ${x}")
	f.Fuzz(func(t *testing.T, program, arg string) {
		command := []string{program, arg, "--x={x}"}
		if violations := validation.IsDNS1035Label(getCommandStem(command)); violations != nil {
			t.Errorf("%q has the invalid stem %q", command, getCommandStem(command))
		}
		actual, err := Options{Command: command, Parameters: []v1beta1.ParameterSpec{{Name: "x"}}}.convertCommand()
		if err != nil {
			return
		}
		hasPlaceholder := regexp.MustCompile(`\{(x|trial|output_dir)\}`).MatchString(arg) || wholeArgumentPattern.MatchString(arg)
		isWronglyChanged := actual[len(actual)-2] != arg && !hasPlaceholder
		if actual[len(actual)-1] != "--x=${trialParameters.x}" || isWronglyChanged {
			t.Errorf("%q became %q", command, actual)
		}
	})
}
