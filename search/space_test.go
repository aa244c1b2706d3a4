package search

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestLevels(t *testing.T) {
	for want, p := range map[string]Parameter{
		"0.1 0.2 0.3 0.4 0.5 0.6 0.7": {Type: Double, Min: 0.1, Max: 0.7, Step: 0.1},
		"-0.3 0.0 0.3":                {Type: Double, Min: -0.3, Max: 0.5, Step: 0.3},
		"1e-05 2e-05 3e-05":           {Type: Double, Min: 1e-5, Max: 3e-5, Step: 1e-5, Distribution: LogUniform},
		"16.0":                        {Type: Double, Min: 16, Max: 16},
		"0.25":                        {Type: Double, Min: 0.25, Max: 0.25, Distribution: LogNormal},
		"1e+20":                       {Type: Double, Min: 1e20, Max: 1e20},
		"1 4 7":                       {Type: Int, Min: 1, Max: 9, Step: 3},
		"4000000000000000":            {Type: Int, Min: 4e15, Max: 4e15},
		"0.10 1e-5":                   {Type: Discrete, List: []string{"1e-5", "0.10"}},
	} {
		p.Name = "x"
		var got []string
		for _, ps := range drive(t, open(t, Options{Algorithm: "grid"}, p), 100, sumOfSquares) {
			got = append(got, ps.Text("x"))
		}
		slices.Sort(got)
		if diff := cmp.Diff(want, strings.Join(got, " ")); diff != "" {
			t.Error(diff)
		}
	}
}

func TestBadParameters(t *testing.T) {
	for want, p := range map[string]Parameter{
		"min 2 is above max 1":       {Type: Double, Min: 2, Max: 1},
		"min 0 cannot be log-scaled": {Type: Double, Max: 1, Distribution: LogUniform},
		"1.5 is not a whole number":  {Type: Int, Min: 1.5, Max: 3},
		"must be finite":             {Type: Double, Max: math.Inf(1)},
		"is negative":                {Type: Double, Max: 1, Step: -1},
		"too fine":                   {Type: Double, Max: 1, Step: 1e-30},
		"too large":                  {Type: Int, Max: 1e18},
		"the list is empty":          {Type: Categorical},
		"a range takes no list":      {Type: Int, Max: 1, List: []string{"1"}},
		"a list takes no min":        {Type: Discrete, Max: 1, List: []string{"1"}},
		"unknown type":               {Type: "float"},
		"unknown distribution":       {Type: Double, Distribution: "log"},
	} {
		p.Name = "x"
		if _, err := NewSpace(p); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v; want %q", p, err, want)
		}
	}
}

func TestBadOptions(t *testing.T) {
	space, err := NewSpace(Parameter{Name: "x", Type: Double, Max: 1})
	if err != nil {
		t.Fatal(err)
	}
	for want, opts := range map[string]Options{
		`unknown algorithm "tep"; use one of`:                   {Algorithm: "tep"},
		`no setting "seed"; it takes random_state`:              {Algorithm: "random", Settings: map[string]string{"seed": "1"}},
		`gamma is "1"; use a number above 0 and below`:          {Algorithm: "tpe", Settings: map[string]string{"gamma": "1"}},
		`random_state is "-1"`:                                  {Settings: map[string]string{"random_state": "-1"}},
		`restart_strategy is "x"; use one of none, ipop, bipop`: {Algorithm: "cmaes", Settings: map[string]string{"restart_strategy": "x"}},
		`hyperband needs the settings resource_name, r_l`:       {Algorithm: "hyperband"},
		`resource_name is "y"`:                                  {Algorithm: "hyperband", Settings: map[string]string{"resource_name": "y", "r_l": "9"}},
		`n_population is "4"`:                                   {Algorithm: "pbt", Settings: map[string]string{"n_population": "4", "truncation_threshold": "0.2"}},
		`give a nasConfig`:                                      {Algorithm: "enas"},
		`cmaes takes one objective`:                             {Algorithm: "cmaes", Directions: []Direction{Minimize, Minimize}},
		`"x" cannot be "2"`:                                     {First: []Params{{{"x", "2"}}}},
		`give it a step`:                                        {Algorithm: "grid"},
	} {
		if _, err := New(space, opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v; want %q", opts, err, want)
		}
	}
}
