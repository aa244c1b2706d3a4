package parse

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// parseRun parses the output of one run, whose timestamps follow those of the runs with a lower index. It returns the log
// as restored from its checkpoint.
func parseRun(t testing.TB, runIndex int, output string) *Log {
	t.Helper()
	stream := strings.ReplaceAll(addTimestamps(output, 1), "2001-09-09T", fmt.Sprint(2002+runIndex, "-09-09T"))
	checkpoint, err := readStream(t, newLog(t, "loss"), stream, true).Checkpoint(1 << 20)
	restored := newLog(t, "loss")
	if err == nil {
		err = restored.Restore(checkpoint)
	}
	if err != nil {
		t.Fatal(err)
	}
	return restored
}

// formatEpochs prints format, which takes an epoch and a loss, for each epoch from first to last. The loss is offset plus the epoch.
func formatEpochs(format string, first, last, offset int) string {
	var out strings.Builder
	for epoch := first; epoch <= last; epoch++ {
		fmt.Fprintf(&out, format+"\n", epoch, offset+epoch)
	}
	return out.String()
}

var counterFormats = []struct{ header, line string }{
	{"", "epoch %d loss=%d"},
	{"", "Epoch %d/10 | Train loss: 0.5 | Val loss: %d | best epoch 2"},
	{"", "Epoch %d/10\n7/7 - 0s - 19ms/step - loss: %d"},
	{"", "Train Epoch: %d [0/600 (0%%)]\nTest set: Average loss: %d"},
	{"", "step %d00: train loss 0.5, val loss %d"},
	{"", `{"loss": %[2]d, "epoch": %[1]d.5}`},
	{"", "[%d]\tloss:%d"},
	{"", `wandb.log {"epoch": %d, "loss": %d}`},
	{"", "[%d,  200] loss: %d"},
	{"Resumed from epoch 4\nepoch,step,loss\n", "%d,%[1]d0,%d"},
	{"", "\rEpoch %d: 100%%|##| 4/4 [00:00<00:00, 23.2it/s, v_num=0, loss=%d]"},
}

func TestCountersDecideWhetherARunHasResumed(t *testing.T) {
	for _, format := range counterFormats {
		for _, hadOutputFiles := range []bool{false, true} {
			earlier := parseRun(t, 0, format.header+formatEpochs(format.line, 1, 6, 10))
			for firstEpoch, expected := range map[int]string{
				1: "21 22 23 24 25 26 27 28", 5: "11 12 13 14 25 26 27 28", 7: "11 12 13 14 15 16 27 28", 8: "11 12 13 14 15 16 28",
			} {
				result := Join(earlier, parseRun(t, 1, format.header+formatEpochs(format.line, firstEpoch, 8, 20)), hadOutputFiles)
				if actual := joinValues(result.Log); actual != expected || result.IsResumed != (firstEpoch > 1) {
					t.Errorf("%q from epoch %d gave %q, %+v; expected %q", format.line, firstEpoch, actual, result, expected)
				}
			}
		}
	}
}

func TestJoinOfRunsWithLittleEvidence(t *testing.T) {
	formatValues := func(values string) string { return "loss=" + strings.ReplaceAll(values, " ", "\nloss=") + "\n" }
	const smooth = "1.0 0.6 0.45 0.38 0.34 0.32"
	const richBar = "Epoch %d/9  ━━━━━━╸  3/4 0:00:00 • 0:00:01 52.34it/s v_num: 0.000\n    loss: %s\n    loss: %[2]s\n"
	for name, c := range map[string]struct {
		earlier, later, expected string
		hasEmptyDirectory        bool
	}{
		"seeded from scratch":   {earlier: formatValues(smooth), later: formatValues("1.0 0.6"), expected: "1.0 0.6"},
		"unseeded from scratch": {earlier: formatValues(smooth), later: formatValues("0.9 0.5"), expected: "0.9 0.5"},
		"seeded with overlap":   {earlier: formatValues(smooth), later: formatValues("0.34 0.32 0.31"), expected: smooth + " 0.31"},
		"unseeded with overlap": {
			earlier: formatValues(smooth), later: formatValues("0.345 0.322 0.31"), expected: "1.0 0.6 0.45 0.38 0.345 0.322 0.31"},
		"without overlap": {earlier: formatValues(smooth), later: formatValues("0.3 0.29"), expected: smooth + " 0.3 0.29"},
		"no checkpoint": {
			earlier: formatValues(smooth), later: formatValues("0.3 0.29"), expected: "0.3 0.29", hasEmptyDirectory: true},
		"a better initialisation": {earlier: formatValues("0.728 0.724 0.72"), later: formatValues("0.686 0.681"), expected: "0.686 0.681"},
		"only noise":              {earlier: formatValues("5 3 6 2 5 4"), later: formatValues("3.5 4.5"), expected: "3.5 4.5"},
		"one final value":         {earlier: formatValues("0.1"), later: formatValues("0.2"), expected: "0.2"},
		"a report at the end": {
			earlier: fmt.Sprintf(richBar, 6, "0.427"), later: fmt.Sprintf(richBar, 9, "0.524"), expected: "0.524 0.524"},
		"the second epoch": {earlier: "epoch 1 loss=3\n", later: "epoch 2 loss=2\n", expected: "3 2", hasEmptyDirectory: true},
		"reports by the clock": {
			earlier: "step 57 loss=3\nstep 114 loss=2\n", later: "step 61 loss=2.9\nstep 120 loss=2.1\n", expected: "2.9 2.1"},
		"an initial evaluation": {
			earlier: formatEpochs("epoch %d loss=%d", 0, 6, 10), later: "epoch 0 loss=24\n" + formatEpochs("epoch %d loss=%d", 5, 7, 20),
			expected: "10 11 12 13 24 25 26 27"},
		"cross-validation": {
			earlier: "epoch 1 loss=3\nepoch 2 loss=1\nepoch 1 loss=3.1\n", later: "epoch 2 loss=1.1\n", expected: "1.1", hasEmptyDirectory: true},
		"only the test after training": {
			earlier: "val loss=2\nval loss=1\ntrain loss=5\n", later: "train loss=5\n", expected: "2 1"},
	} {
		result := Join(parseRun(t, 0, c.earlier), parseRun(t, 1, c.later), !c.hasEmptyDirectory)
		if actual := joinValues(result.Log); actual != c.expected {
			t.Errorf("%s: the curve is %q; expected %q", name, actual, c.expected)
		}
	}
}

func TestJoinIsTentativeWithinAnOverlap(t *testing.T) {
	earlier := parseRun(t, 0, "loss=9\nloss=5\nloss=3\nloss=2\nloss=1.5\n")
	for later, expected := range map[string]bool{"loss=2\n": true, "loss=2\nloss=1.5\n": false, "loss=1\n": false} {
		if actual := Join(earlier, parseRun(t, 1, later), true).IsTentative; actual != expected {
			t.Errorf("after %q, IsTentative is %t", later, actual)
		}
	}
}

func TestJoinDropsTheLinesThatAStreamReadFromTheNextRun(t *testing.T) {
	first, second := addTimestamps("loss=9\nloss=5\nloss=3\n", 1), strings.ReplaceAll(addTimestamps("loss=2\nloss=1\n", 1), "2001-", "2002-")
	earlier := readStream(t, readStream(t, newLog(t, "loss"), first, false), second, true)
	result := Join(earlier, readStream(t, newLog(t, "loss"), second, true), true)
	if actual := joinValues(result.Log); actual != "9 5 3 2 1" || result.Log.GetSummary().Gap {
		t.Errorf("the curve is %q, with the summary %+v", actual, result.Log.GetSummary())
	}
}

func TestJoinDropsTheExtremeOfARepeatedEpoch(t *testing.T) {
	const line = "step %d loss=%d"
	for _, count := range []int{6, 2500} {
		earlier := parseRun(t, 0, formatEpochs(line, 1, count-1, 10)+fmt.Sprintf(line, count, -1))
		joined := Join(earlier, parseRun(t, 1, formatEpochs(line, count-3, count+500, 10)), false).Log
		metric, pointCount := joined.GetSummary().Metrics[0], len(joined.GetObjectiveCurve())
		if metric.Min != "11" || metric.Latest.Step != int64(count+500) || pointCount > 1001 {
			t.Errorf("after %d steps, the metric is %+v with %d points", count, metric, pointCount)
		}
	}
}

func TestInterruptionsDoNotChangeACurve(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		format := rapid.SampledFrom(counterFormats).Draw(rt, "format")
		printEpochs := func(first, last int) string { return format.header + formatEpochs(format.line, first, last, 100) }
		last := rapid.IntRange(2, 9).Draw(rt, "last epoch")
		joined := parseRun(t, 0, printEpochs(1, last))
		for runIndex := range rapid.IntRange(1, 3).Draw(rt, "interruptions") {
			first := rapid.IntRange(1, last+1).Draw(rt, "first epoch")
			last = first + rapid.IntRange(1, 5).Draw(rt, "epoch count")
			joined = Join(joined, parseRun(t, runIndex+1, printEpochs(first, last)), rapid.Bool().Draw(rt, "files")).Log
		}
		expected := joinValues(parseOutput(t, MetricSpec{Name: "loss"}, printEpochs(1, last)))
		if actual := joinValues(joined); actual != expected {
			rt.Fatalf("the curve is %q; expected %q", actual, expected)
		}
	})
}

func FuzzJoinEndsWithTheLaterRun(f *testing.F) {
	f.Add("epoch 1 loss=3\nepoch 2 loss=nan\nstep,loss\n1,2\n", "epoch 2.5 [1/4] loss=1\n", true)
	f.Add("loss=3\nloss=2\nloss=1\n", "loss=1\nloss=inf\n", true)
	f.Fuzz(func(t *testing.T, earlierOutput, laterOutput string, hadOutputFiles bool) {
		later := parseRun(t, 1, laterOutput)
		joined := Join(parseRun(t, 0, earlierOutput), later, hadOutputFiles).Log
		own, actual := later.scanner.metrics[0].selected, joined.scanner.metrics[0].selected
		if own == nil || actual == nil || own.label != actual.label || own.origin != actual.origin {
			return
		}
		if diff := cmp.Diff(own.latest.Value, actual.latest.Value); diff != "" || actual.latest.Step < own.latest.Step {
			t.Errorf("the joined curve ends with %+v, and the later run with %+v", actual.latest, own.latest)
		}
		if !slices.IsSortedFunc(actual.getPoints(), func(a, b point) int { return int(a.Step - b.Step) }) {
			t.Errorf("the steps of %+v are not in order", actual.getPoints())
		}
	})
}
