package workload

import (
	"strings"
	"testing"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

func TestFindBoundary(t *testing.T) {
	for _, c := range []struct {
		kind             v1beta1.ParameterType
		space            v1beta1.FeasibleSpace
		values, expected string
	}{
		{"double", v1beta1.FeasibleSpace{Min: "0", Max: "1"}, "0 0.04 0.1 0.9 0.97", "bottom,bottom,,,top"},
		{"double", v1beta1.FeasibleSpace{Min: "1e-5", Max: "1", Distribution: "logUniform"}, "1.5e-5 0.001 0.7", "bottom,,top"},
		{"double", v1beta1.FeasibleSpace{Min: "0", Max: "0.3", Step: "0.1"}, "0 0.2 0.3", "bottom,,top"},
		{"double", v1beta1.FeasibleSpace{Min: "2", Max: "2"}, "2", ""},
		{"int", v1beta1.FeasibleSpace{Min: "1", Max: "3"}, "1 2 3", "bottom,,top"},
		{"int", v1beta1.FeasibleSpace{Min: "0", Max: "1"}, "0 1", ","},
		{"int", v1beta1.FeasibleSpace{Min: "1", Max: "10", Step: "4"}, "5 9", ",top"},
		{"discrete", v1beta1.FeasibleSpace{List: []string{"64", "8", "128"}}, "8 64 128", "bottom,,top"},
		{"categorical", v1beta1.FeasibleSpace{List: []string{"1", "2", "3"}}, "1 3", ","},
		{"discrete", v1beta1.FeasibleSpace{List: []string{"1", "auto", "3"}}, "1 3 auto", ",,"},
		{"double", v1beta1.FeasibleSpace{Min: "0", Max: "1"}, "auto", ""},
	} {
		var sides []string
		for value := range strings.FieldsSeq(c.values) {
			side, _, _ := findBoundary(v1beta1.ParameterSpec{ParameterType: c.kind, FeasibleSpace: c.space}, parseNumber(value))
			sides = append(sides, side)
		}
		if actual := strings.Join(sides, ","); actual != c.expected {
			t.Errorf("%s of %+v are at %s; expected %s", c.values, c.space, actual, c.expected)
		}
	}
}
