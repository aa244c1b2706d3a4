package parse

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
)

// corpusReading is an entry of an expected.json. testdata/corpus/README.md describes the fields.
type corpusReading struct {
	File, Metric, Note string
	Values             []float64
	Tolerance          float64
	Ambiguous, Absent  bool

	path, output string
}

func loadCorpus(t *testing.T) []corpusReading {
	t.Helper()
	paths, err := filepath.Glob("testdata/corpus/*/expected.json")
	if err != nil || len(paths) < 15 {
		t.Fatalf("found %d tools, expected at least 15: %v", len(paths), err)
	}
	var readings []corpusReading
	for _, path := range paths {
		var tool struct{ Readings []corpusReading }
		if err := json.Unmarshal(readTestFile(t, path), &tool); err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		for _, reading := range tool.Readings {
			reading.path = filepath.Join(filepath.Dir(path), reading.File)
			reading.output = string(readTestFile(t, reading.path))
			readings = append(readings, reading)
		}
	}
	return readings
}

func readTestFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func (r corpusReading) matches(points []regatta.Point) bool {
	return slices.EqualFunc(points, r.Values, func(point regatta.Point, expected float64) bool {
		actual, err := strconv.ParseFloat(point.Value, 64)
		return err == nil && math.Abs(actual-expected) <= r.Tolerance+1e-12
	})
}

// A reading is wrong if it has any value and its series differs from the expected one, even by one repeated point.
func TestCorpusHasNoWrongReadingAndFewMisses(t *testing.T) {
	var rightCount, missedCount, wrongCount int
	readings := loadCorpus(t)
	for _, r := range readings {
		l := parseOutput(t, MetricSpec{Name: r.Metric}, r.output)
		summary, points := l.GetSummary(), l.GetObjectiveCurve()
		switch {
		case !r.matches(points) && len(points) > 0:
			wrongCount++
			t.Errorf("%s: %s (%s)\n  actual %.300s\nexpected %.6v", r.path, r.Metric, r.Note, describeReading(l), r.Values)
		case !r.matches(points) || r.Ambiguous != summary.Metrics[0].Ambiguous:
			missedCount++
			t.Logf("%s: missed %s (%s); labels %q, candidates %q", r.path, r.Metric, r.Note, summary.Metrics[0].Labels, summary.Candidates)
		default:
			rightCount++
		}
	}
	t.Logf("%d right, %d missed, %d wrong", rightCount, missedCount, wrongCount)
	if 100*rightCount < 95*len(readings) {
		t.Errorf("%d of %d readings are right; expected at least 95%%", rightCount, len(readings))
	}
}

func TestCorpusLabelsWorkAsNames(t *testing.T) {
	for _, r := range loadCorpus(t) {
		checkLabelsWorkAsNames(t, r.Metric, r.output)
	}
}

func TestCorpusCandidatesWorkAsNames(t *testing.T) {
	isChecked := map[string]bool{}
	for _, r := range loadCorpus(t) {
		if isChecked[r.path] || len(r.Values) == 0 {
			continue
		}
		isChecked[r.path] = true
		candidates := parseOutput(t, MetricSpec{Name: r.Metric + "x"}, r.output).GetSummary().Candidates
		if len(candidates) == 0 {
			t.Errorf("%s has no candidates", r.path)
		}
		for _, name := range candidates {
			if len(parseOutput(t, MetricSpec{Name: name}, r.output).GetObjectiveCurve()) == 0 {
				t.Errorf("%s: the candidate %q has no value", r.path, name)
			}
		}
	}
}

func TestCorpusIsReadTheSameAcrossRestarts(t *testing.T) {
	for _, r := range loadCorpus(t) {
		spec := MetricSpec{Name: r.Metric}
		expected := describeReading(parseOutput(t, spec, r.output))
		if actual := describeReading(parseWithRestarts(t, spec, r.output, 17)); actual != expected {
			t.Errorf("%s: %s is %q after restarts; expected %q", r.path, r.Metric, actual, expected)
		}
	}
}
