package parse

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

var (
	// validationForms each report a validation loss, and some a training loss of 9.5.
	validationForms = []string{
		"Epoch 3 | Train loss: 9.5 | Val loss: %s", "step 250: train loss 9.5, val loss %s", "[validation] loss=%s", "phase=val loss = %s",
		`{"train": {"loss": 9.5}, "val": {"loss": %s}}`, "10:00:00 INFO valid loss: tensor(%s)", "\x1b[1mVal loss\x1b[0m: %s\r",
	}
	// distractions mention the loss without reporting the validation loss.
	distractions = []string{
		"", "Namespace(loss=1)", "t.py:6: RuntimeWarning: overflow\n  loss = 0.5 * mse(x)", "+ echo loss=7",
		"val loss did not improve from 0.3",
		"Traceback (most recent call last):\n  File \"t.py\", line 3\n    loss = 0\nValueError: bad loss=3", "best loss=inf", "box_loss=7",
		"\rValidation: 100%|##| 9/9 [00:01<00:00, 9.1it/s, loss=7.5]", "python train.py loss=2", "Config:\n  loss: 1",
	}
)

func TestValidationLossIsFoundAmongDistractions(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		var lines, expected []string
		for range rapid.IntRange(1, 12).Draw(rt, "report count") {
			format := rapid.SampledFrom([]string{"%.4f", "%.3e"}).Draw(rt, "format")
			value := fmt.Sprintf(format, rapid.Float64Range(-5, 5).Draw(rt, "value"))
			lines = append(lines, rapid.SliceOfN(rapid.SampledFrom(distractions), 0, 3).Draw(rt, "distractions")...)
			lines = append(lines, fmt.Sprintf(rapid.SampledFrom(validationForms).Draw(rt, "form"), value))
			expected = append(expected, value)
		}
		l := parseWithRestarts(t, MetricSpec{Name: "loss"}, strings.Join(lines, "\n"), rapid.IntRange(4, 40).Draw(rt, "restart interval"))
		if actual := joinValues(l); actual != strings.Join(expected, " ") {
			rt.Fatalf("%q gave %q; expected %q", lines, describeReading(l), expected)
		}
	})
}

func TestStreamThatBreaksInsideALongBarCountsEachEpochOnce(t *testing.T) {
	var output strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&output, "\rEpoch %d:  50%%|#  | %d/1000 [00:01<00:00, loss=%d.5]", i/1000, i%1000+1, i)
	}
	stream := addTimestamps("start\n"+output.String()+"\n", 1)
	l := readStream(t, newLog(t, "loss"), stream[:len(stream)*9/10], false)
	if actual := joinValues(readStream(t, l, stream, true)); actual != "999.5 1999.5 2999.5" {
		t.Errorf("got %q", actual)
	}
}

func TestStateIsBoundedForEndlessDistinctLines(t *testing.T) {
	var output strings.Builder
	for i := range 5000 {
		word := "q" + strings.Map(func(r rune) rune { return r - '0' + 'k' }, fmt.Sprint(i))
		fmt.Fprintf(&output, "%s%s:\n%[2]s loss=1.5\rx%[2]s loss=2.5\r\n", strings.Repeat(" ", i%50), word)
	}
	l := parseOutput(t, MetricSpec{Name: "loss"}, output.String())
	s := l.scanner
	if len(s.metrics[0].series) > maxSeriesCount || s.cache.size > 2*maxCacheSize || s.samples.size > maxSampleSize {
		t.Errorf("kept %d series, %d bytes of shapes and %d of samples", len(s.metrics[0].series), s.cache.size, s.samples.size)
	}
	if !l.GetSummary().Metrics[0].Ambiguous {
		t.Error("one of many labels was selected")
	}
}

// The cache of shapes must be invisible: a line is read the same after an earlier line of its shape as after none.
func FuzzShapeCacheChangesNothing(f *testing.F) {
	f.Add("valid_0's loss: 1\nvalid_1's loss: 2\ntop 1 loss 0.5\ntop 5 loss 0.6\n", "loss")
	f.Add("Acc@5 0.9\nAcc@1 0.7\n{\"0\": {\"Acc@1\": 1}}\n{\"1\": {\"Acc@1\": 2}}", "Acc@1")
	f.Add("epoch  a b\n1  2\n[1/2] a b 0.5 (0.6)\n 5%|#| 1/2 [00:01<00:00, a b=3]a b: 4\n| x/ | |\n|  a b | 1 |", "a b")
	f.Fuzz(func(t *testing.T, output, name string) {
		cached, uncached := newLog(t, name), newLog(t, name)
		for line := range strings.Lines(output) {
			uncached.scanner.cache.entries = nil
			for _, l := range []*Log{cached, uncached} {
				l.scanner.write([]byte(strings.TrimSuffix(line, "\n")), time.Time{}, false)
				l.scanner.endLine(time.Time{}, false)
			}
		}
		if diff := cmp.Diff(uncached.GetSummary().Metrics, cached.GetSummary().Metrics); diff != "" {
			t.Error(diff)
		}
	})
}

func FuzzTimestampsAreParsedAsByTheStandardLibrary(f *testing.F) {
	f.Add("2026-01-09T10:00:00.5Z", "2026-01-09T10:00:00.000012345Z")
	f.Add("2026-01-09T10:00:00.5Z", "2026-01-09T10:00:00.1x2Z")
	f.Add("2026-01-09T10:00:00.5+01:00", "2026-01-09T10:00:00.25Z")
	f.Fuzz(func(t *testing.T, first, second string) {
		var parser timestampParser
		for _, text := range []string{first, second} {
			var expected time.Time
			expectedErr := expected.UnmarshalText([]byte(text))
			actual, err := parser.parse([]byte(text))
			if (err == nil) != (expectedErr == nil) || !actual.Equal(expected) {
				t.Errorf("%q gave %v, %v; expected %v, %v", text, actual, err, expected, expectedErr)
			}
		}
	})
}

// fragments are the pieces of syntax that the parser gives a meaning to.
var fragments = strings.Split("loss~loss~loss~ ~ ~ ~  ~=~: ~:~1~0.5~12~,~;~val~Train~_~/~epoch~top~"+
	`1/2~[~]~(~)~{~}~"~'~|~│~-~.~e~ab12cd34~%~nan~`+
	"\n~\n~\n~\r~\t~\b~\x1b[A~\xff~config~seed~ on ~ is ~50%|#| ~ [00:01<00:00, ~"+
	"epoch  loss\n~epoch,loss\n~Traceback (most recent call last)", "~")

func TestAnyMixOfSyntaxIsReadTheSameAcrossRestarts(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		output := strings.Join(rapid.SliceOfN(rapid.SampledFrom(fragments), 20, 120).Draw(rt, "fragments"), "")
		spec := MetricSpec{Name: rapid.SampledFrom([]string{"loss", "val loss", "val/loss"}).Draw(rt, "name")}
		// A restart also empties the cache of shapes.
		whole, restarted := parseOutput(t, spec, output), parseWithRestarts(t, spec, output, 1)
		if diff := cmp.Diff(whole.GetSummary().Metrics, restarted.GetSummary().Metrics); diff != "" {
			rt.Fatalf("%q: %s", output, diff)
		}
	})
}
