package tunespec

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

func TestParseAlgorithm(t *testing.T) {
	for text, expected := range map[string]string{
		"asha": "asha []",
		"asha:start_step=3, reduction_factor = 2": "asha [{start_step 3} {reduction_factor 2}]",
		"asha,start_step=3":                       "settings follow the name and a colon",
		"asha:3":                                  `"3" is not NAME=VALUE`,
		"asha:a=1,a=2":                            "a is given twice",
	} {
		name, settings, err := ParseAlgorithm(text)
		actual := fmt.Sprint(name, " ", settings)
		if err != nil {
			actual = err.Error()
		}
		if !strings.HasPrefix(actual, expected) {
			t.Errorf("%s: expected %s, actual %s", text, expected, actual)
		}
	}
}

func TestStartPointMustLieInTheSpace(t *testing.T) {
	for text, expected := range map[string]string{
		"opt=sgd,m=0.9":  "&{[] [{[{opt sgd} {m 0.9}] []}]}",
		"opt=adam":       "&{[] [{[{opt adam}] []}]}",
		"opt=sgd":        "--start needs a value within the range of each parameter",
		"opt=sgd,m=2":    "--start needs a value within the range of each parameter",
		"opt=adam,mom=1": "--start has mom, but there is no --param mom",
		"":               "it is empty",
	} {
		o := newOptions(t, "t|{opt}|{m}", "opt=sgd,adam", "m=0.0..0.99 if opt=sgd")
		point, err := ParseStartPoint(text)
		o.StartPoints = []v1beta1.WarmPoint{point}
		var e *v1beta1.Experiment
		if err == nil {
			e, err = o.NewExperiment()
		}
		actual := fmt.Sprint(err)
		if err == nil {
			actual = fmt.Sprint(e.Spec.WarmStart)
		}
		if !strings.HasPrefix(actual, expected) {
			t.Errorf("%q: expected %s, actual %s", text, expected, actual)
		}
	}
}

func checkAssignmentsRoundTrip(t *testing.T, a, b string) {
	t.Helper()
	quote := func(value string) string { return `"` + strings.ReplaceAll(value, `"`, `""`) + `"` }
	expected := []v1beta1.ParameterAssignment{{Name: "a", Value: a}, {Name: "b.c", Value: b}}
	actual, err := parseAssignments("a=" + quote(a) + ", b.c=" + quote(b))
	if err != nil || !slices.Equal(actual, expected) {
		t.Errorf("expected %q, actual %q with the error %v", expected, actual, err)
	}
}

func TestQuotedAssignmentsRoundTrip(t *testing.T) {
	random, fragments := rand.New(rand.NewPCG(1, 2)), []string{`"`, ",", "=", " ", "b.c=", "\n", "é", "1"}
	generateValue := func() (value string) {
		for range random.IntN(6) {
			value += fragments[random.IntN(len(fragments))]
		}
		return value
	}
	for range 1000 {
		checkAssignmentsRoundTrip(t, generateValue(), generateValue())
	}
}

func FuzzQuotedAssignmentsRoundTrip(f *testing.F) {
	f.Add(`64,64`, `", b="`)
	f.Fuzz(checkAssignmentsRoundTrip)
}
