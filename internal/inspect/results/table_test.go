package results

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// newTrials returns a trial for each "state accuracy lr", where - is no value.
func newTrials(rows ...string) (*v1beta1.Experiment, []*v1beta1.Trial) {
	e := &v1beta1.Experiment{Spec: v1beta1.ExperimentSpec{
		Objective:  &v1beta1.ObjectiveSpec{Type: v1beta1.ObjectiveTypeMaximize, ObjectiveMetricName: "acc"},
		Parameters: []v1beta1.ParameterSpec{{Name: "lr"}},
	}}
	var trials []*v1beta1.Trial
	for i, row := range rows {
		words, t := strings.Fields(row), &v1beta1.Trial{Spec: v1beta1.TrialSpec{Objective: e.Spec.Objective}}
		t.Name = string(rune('a' + i))
		condition.Set(&t.Status.Conditions, condition.Type(words[0]), true, "", "", time.Time{})
		if words[1] != "-" {
			t.Status.Observation = &v1beta1.Observation{Metrics: []v1beta1.Metric{{Name: "acc", Max: words[1]}}}
		}
		if words[2] != "-" {
			t.Spec.ParameterAssignments = []v1beta1.ParameterAssignment{{Name: "lr", Value: words[2]}}
		}
		trials = append(trials, t)
	}
	return e, trials
}

func TestSortingAndFiltering(t *testing.T) {
	e, trials := newTrials("Succeeded 9 1e-05", "Failed 99 0.10", "Succeeded nan auto", "Running - 0.01", "EarlyStopped 10 -")
	for query, expected := range map[string]string{
		"sort best": "eabcd", "sort -best": "aebcd", "sort acc": "aebcd", "sort -acc": "beacd", "sort lr": "adbce", "sort STATE": "ebdac",
		"where lr<0.01": "a", "where lr <= 0.01": "ad", "where lr=0.1": "b", "where lr!=auto": "abde",
		"where acc>=10": "be", "where acc>10": "b",
		"where state=failed": "b", "where state!=Succeeded": "bde",
		"sort loss":        `there is no column "loss"; use one of acc, lr, trial, state, time or best`,
		"where lr<small":   `< compares numbers, and "small" is not one`,
		"where state=done": `there is no state "done"`,
		"where lr":         `"lr" is no comparison`,
	} {
		table := NewTable(e, trials, time.Time{})
		operation, argument, _ := strings.Cut(query, " ")
		err := map[string]func(string) error{"sort": table.Sort, "where": table.Filter}[operation](argument)
		var actual string
		for _, row := range table.Rows {
			actual += row.Name
		}
		if err == nil && actual != expected || err != nil && !strings.HasPrefix(err.Error(), expected) {
			t.Errorf("%s gave %s, %v; expected %s", query, actual, err, expected)
		}
	}
}

func TestParseArchitecture(t *testing.T) {
	layers := ParseArchitecture([]v1beta1.ParameterAssignment{
		{Name: "architecture", Value: "[[7], [0, 0], [7, 0, 1]]"},
		{Name: "nn_config", Value: "{'embedding': {'7': {'opt_type': 'conv', 'opt_params': {'size': '3', 'n': 8}}, " +
			"'0': {'opt_type': 'pool', 'opt_params': {}}}}"},
	})
	if actual, expected := fmt.Sprint(layers), "[{conv map[n:8 size:3] []} {pool map[] []} {conv map[n:8 size:3] [1]}]"; actual != expected {
		t.Errorf("actual %s; expected %s", actual, expected)
	}
}
