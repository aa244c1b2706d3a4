package cli

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	"pgregory.net/rapid"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/cli/tunespec"
	"github.com/regatta-ml/regatta/internal/workload"
)

func TestTuneSwitchesAreThoseOfTheCommand(t *testing.T) {
	var actual []string
	new(app).newTuneCommand().Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.NoOptDefVal != "" {
			actual = append(actual, "--"+flag.Name)
		}
	})
	if diff := cmp.Diff(workload.TuneSwitches, slices.Sorted(slices.Values(actual))); diff != "" {
		t.Errorf("workload.TuneSwitches differs from the flags that take no value (-listed +actual):\n%s", diff)
	}
}

func drawParameter(t *rapid.T) v1beta1.ParameterSpec {
	parameter, entries := v1beta1.ParameterSpec{Name: "p.q"}, rapid.StringOf(rapid.RuneFrom([]rune(`ab1.,:" =[]if`)))
	space, lower := &parameter.FeasibleSpace, rapid.IntRange(-3, 50).Draw(t, "lower")
	upper := lower + rapid.IntRange(1, 50).Draw(t, "width")
	parameter.ParameterType = rapid.SampledFrom([]v1beta1.ParameterType{"int", "double", "discrete", "categorical"}).Draw(t, "type")
	switch parameter.ParameterType {
	case "categorical":
		space.List = append(rapid.SliceOfN(entries, 1, 3).Draw(t, "list"), "text")
	case "discrete":
		space.List = []string{strconv.Itoa(lower), strconv.Itoa(upper) + "e-3"}
	default:
		space.Min, space.Max, space.Step = strconv.Itoa(lower), strconv.Itoa(upper), rapid.SampledFrom([]string{"", "2"}).Draw(t, "step")
		if parameter.ParameterType == "double" {
			space.Max += ".5"
		} else if lower == 0 && upper == 1 {
			space.Step = "1"
		}
		if lower > 0 && rapid.Bool().Draw(t, "isLogScaled") {
			space.Distribution = v1beta1.DistributionLogUniform
		}
	}
	if rapid.Bool().Draw(t, "isConditional") {
		parameter.When = &v1beta1.ParameterCondition{Parameter: "opt", Values: rapid.SliceOfN(entries, 1, 2).Draw(t, "values")}
	}
	return parameter
}

func TestFormatParameterRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		expected := drawParameter(t)
		text := workload.FormatParameter(expected)
		actual, err := tunespec.ParseParameter(text)
		if diff := cmp.Diff(expected, actual); diff != "" || err != nil {
			t.Fatalf("%s gives the error %v and differs (-expected +actual):\n%s", text, err, diff)
		}
	})
}

func TestFormatParameterKeepsADoubleFractional(t *testing.T) {
	parameter := v1beta1.ParameterSpec{Name: "x", ParameterType: "double", FeasibleSpace: v1beta1.FeasibleSpace{Min: "0", Max: "1"}}
	if actual := workload.FormatParameter(parameter); actual != "x=0.0..1.0" {
		t.Errorf("the text is %s", actual)
	}
}

func FuzzFormatParameter(f *testing.F) {
	f.Add(`x="a,b",c if y=1`)
	f.Add("x=log:1e-5..1.:0.5")
	f.Fuzz(func(t *testing.T, text string) {
		parameter, err := tunespec.ParseParameter(text)
		if err != nil || strings.Contains(text, "\r") { // A CSV reader drops a carriage return before a newline.
			return
		}
		formatted := workload.FormatParameter(parameter)
		parsed, err := tunespec.ParseParameter(formatted)
		if err != nil || parsed.ParameterType != parameter.ParameterType || workload.FormatParameter(parsed) != formatted {
			t.Errorf("%q is formatted as %q, which gives %+v and the error %v", text, formatted, parsed, err)
		}
	})
}
