package parse

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
)

func TestSelectLabel(t *testing.T) {
	for labels, expected := range map[string]string{
		"":                                  "",
		"Val loss,loss":                     "loss",
		"Train loss":                        "Train loss",
		"Train loss,[eval] loss":            "[eval] loss",
		"val loss,Validation loss":          "val loss",
		"train loss,best val loss,val loss": "val loss",
		"train loss,final test loss":        "final test loss",
		"train loss,best loss":              "",
		"val loss,test loss":                "",
		"val loss,policy loss":              "",
	} {
		actual, ok := SelectLabel("loss", strings.FieldsFunc(labels, func(r rune) bool { return r == ',' }))
		if actual != expected || ok != (expected != "") {
			t.Errorf("%q gave %q, %v; expected %q", labels, actual, ok, expected)
		}
	}
	if IsTrainingLabel("train_loss", "train_loss") || !IsTrainingLabel("l2", "training's l2") || !IsValidationLabel("l2", "valid_1's l2") {
		t.Error("only the words that a label adds to the name must decide its split")
	}
}

func TestPinnedLabelIsTheOnlyOneThatCounts(t *testing.T) {
	const output = "loss=0.1\ntrain loss=0.2\nValidation loss=0.3\n"
	m := parseOutput(t, MetricSpec{Name: "loss", Label: "val loss"}, output).GetSummary().Metrics[0]
	if m.Latest.Value != "0.3" || m.Label != "val loss" || m.Line != "Validation loss=0.3" || len(m.Labels) != 3 {
		t.Errorf("got %+v", m)
	}
	m = parseOutput(t, MetricSpec{Name: "loss", Label: "test loss"}, output).GetSummary().Metrics[0]
	if m.Latest.Step != 0 || m.Label != "" || m.Ambiguous {
		t.Errorf("a label that was not printed gave %+v", m)
	}
}

func TestLineIsShortPlainTextWithTheValue(t *testing.T) {
	output := "\x1b[1m" + strings.Repeat("é", 400) + " \xff\x07 loss=0.25\x1b[0m " + strings.Repeat("x", 400)
	line := parseOutput(t, MetricSpec{Name: "loss"}, output).GetSummary().Metrics[0].Line
	if len(line) > 300 || !utf8.ValidString(line) || strings.ContainsAny(line, "\x1b\x07") || !strings.Contains(line, "loss=0.25") {
		t.Errorf("got %q", line)
	}
}

func TestMergeNeverCombinesLabels(t *testing.T) {
	summarize := func(output string) Metric {
		return parseOutput(t, MetricSpec{Name: "loss", Aggregation: Aggregation{Kind: AggregateRobustBest}}, output).GetSummary().Metrics[0]
	}
	for _, c := range []struct{ first, second, expected string }{
		{"loss=0.2", "\nloss=0.4", "loss 0.2 0.4 0.2"},
		{"train loss=0.1", "val loss=0.4", "val loss 0.4 0.4 0.4"},
		{"val loss=0.4", "nothing", "val loss 0.4 0.4 0.4"},
		{"policy loss=0.1", "value loss=0.4", "ambiguous"},
		{"policy loss=0.1 value loss=0.4", "nothing", "ambiguous"},
		{"policy loss=0.1 value loss=0.4", "loss=0.5", "loss 0.5 0.5 0.5"},
	} {
		for _, pair := range [][2]string{{c.first, c.second}, {c.second, c.first}} {
			m := Metric{}.Merge(summarize(pair[0])).Merge(summarize(pair[1]))
			actual := strings.TrimSpace(strings.Join([]string{m.Label, m.Min, m.Latest.Value, m.Aggregate}, " "))
			if m.Ambiguous {
				actual += "ambiguous"
			}
			if actual != c.expected {
				t.Errorf("%q gave %q; expected %q", pair, actual, c.expected)
			}
		}
	}
}

func TestCheckpointHasOneCurveForEachMetric(t *testing.T) {
	source, err := parseOutput(t, MetricSpec{Name: "loss"}, "train loss=0.1 val loss=0.4\n").Checkpoint(1 << 20)
	if err != nil {
		t.Fatal(err)
	}
	samples, err := GetSamples([]regatta.Source{source})
	if err != nil || len(samples) != 1 || samples[0].Name != "loss" || samples[0].Value != "0.4" || len(source.OtherCurves) != 1 {
		t.Errorf("got %+v and %d other curves: %v", samples, len(source.OtherCurves), err)
	}
}

func TestCheckpointWithoutLabelsContinues(t *testing.T) {
	var source regatta.Source
	if err := json.Unmarshal([]byte(`{"curves": [{"name": "loss", "assigned": true, "min": "0.5", "max": "0.5"}]}`), &source); err != nil {
		t.Fatal(err)
	}
	if err := source.Curves[0].SetPoints([]regatta.Point{{Step: 1, Time: time.Unix(1, 0), Value: "0.5"}}); err != nil {
		t.Fatal(err)
	}
	l := newLog(t, "loss")
	if err := l.Restore(source); err != nil {
		t.Fatal(err)
	}
	if actual := describeReading(l); actual != "0.5" {
		t.Errorf("restored %q; expected 0.5", actual)
	}
	if actual := describeReading(readStream(t, l, addTimestamps("Val loss=0.4\n", 1), true)); actual != "Val loss: 0.5 0.4" {
		t.Errorf("continued as %q", actual)
	}
}

func TestCandidatesAreNamesThatHaveValues(t *testing.T) {
	const output = "key sk-9f8a7b6c5d4e3f2a1b 1\nNamespace(depth=3)\nepoch 1 | time 3.5 | Train acc: 0.9 | val_acc: 0.8\nstep  f1\n1  0.7\n"
	actual := parseOutput(t, MetricSpec{Name: "val_accuracy"}, output).GetSummary().Candidates
	expected := []string{"Train acc", "f1", "time", "val_acc"}
	if !slices.Equal(slices.Sorted(slices.Values(actual)), expected) || actual[0] != "val_acc" {
		t.Errorf("got %q", actual)
	}
	if actual := parseOutput(t, MetricSpec{Name: "val_acc"}, output).GetSummary().Candidates; actual != nil {
		t.Errorf("got %q although the objective has a value", actual)
	}
}
