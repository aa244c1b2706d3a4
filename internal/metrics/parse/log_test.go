package parse

import (
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
)

// addTimestamps returns output as the log API serves it, with perSecond lines sharing each timestamp.
func addTimestamps(output string, perSecond int) string {
	var stream strings.Builder
	prefix, index := "", 0
	for line := range strings.Lines(output) {
		if index%perSecond == 0 {
			prefix = time.Unix(1e9+int64(index/perSecond), 5).UTC().Format(time.RFC3339Nano) + " "
		}
		stream.WriteString(prefix)
		stream.WriteString(line)
		index++
	}
	return stream.String()
}

func newLog(t testing.TB, name string, filters ...string) *Log {
	t.Helper()
	format, err := NewFormat([]string{name}, filters)
	if err != nil {
		t.Fatal(err)
	}
	return NewLog(format)
}

func readStream(t testing.TB, l *Log, stream string, isFinal bool) *Log {
	t.Helper()
	if err := l.Read(strings.NewReader(stream), isFinal, func() {}); err != nil {
		t.Fatal(err)
	}
	return l
}

func joinValues(l *Log) string {
	var texts []string
	for _, p := range l.GetObjectiveCurve() {
		texts = append(texts, p.Value)
	}
	return strings.Join(texts, " ")
}

// formatLosses returns lines that report the losses 1 to count.
func formatLosses(count int) string {
	var out strings.Builder
	for i := 1; i <= count; i++ {
		fmt.Fprintf(&out, "loss=%d\n", i)
	}
	return out.String()
}

func TestMillionPointsAreSummarizedExactlyAndDownsampledEvenly(t *testing.T) {
	l := readStream(t, newLog(t, "loss"), addTimestamps("loss=5\nloss=-1\n"+formatLosses(999_997)+"loss=7", 1000), true)
	if m := l.GetSummary().Metrics[0]; m.Min != "-1" || m.Max != "999997" || m.Latest.Value != "7" || m.Latest.Step != 1e6 {
		t.Errorf("got %+v", m)
	}
	source, err := l.Checkpoint(1)
	if err != nil {
		t.Fatal(err)
	}
	points, err := source.Curves[0].Points()
	if err != nil || len(points) < regatta.MaxPoints/2 || len(points) > regatta.MaxPoints+1 || points[len(points)-1].Step != 1e6 {
		t.Fatalf("got %d points: %v", len(points), err)
	}
	for i, p := range points[:len(points)-1] {
		if p.Step != int64(1+1024*i) {
			t.Fatalf("point %d is step %d", i, p.Step)
		}
	}
}

func TestCurveIsCompleteUpToMaxPoints(t *testing.T) {
	if actual := readStream(t, newLog(t, "loss"), addTimestamps(formatLosses(1000), 7), true).GetObjectiveCurve(); len(actual) != 1000 {
		t.Errorf("got %d points", len(actual))
	}
}

func TestUnboundedLineIsNotHeldInMemory(t *testing.T) {
	for _, filler := range []string{"\r 42%|####      | 420/1000 [00:01<00:02, loss=0.9]", "xxxxxxxx "} {
		block := strings.Repeat(filler, 1e6/len(filler))
		parts := []io.Reader{strings.NewReader(addTimestamps("start ", 1))}
		for range 8 {
			parts = append(parts, strings.NewReader(block))
		}
		l := newLog(t, "loss")
		if err := l.Read(io.MultiReader(append(parts, strings.NewReader(filler[:1]+" loss=0.25"))...), true, func() {}); err != nil {
			t.Fatal(err)
		}
		if capacity := cap(l.scanner.text); joinValues(l) != "0.25" || capacity > 2*windowLength {
			t.Errorf("%q: actual %q, holding %d bytes", filler, joinValues(l), capacity)
		}
	}
}

func TestEveryReportOfALongLineIsFoundOnce(t *testing.T) {
	const n = 120_000
	l := readStream(t, newLog(t, "loss"), addTimestamps(strings.Repeat("val_loss=0 loss=12.5 ", n), 1), true)
	if m := l.GetSummary().Metrics[0]; m.Latest.Step != n || m.Min != "12.5" || m.Max != "12.5" {
		t.Errorf("got %+v", m)
	}
}

// getStreamSinceCursor returns what the kubelet would serve for the log's sinceTime.
func getStreamSinceCursor(l *Log, stream string) string {
	if l.GetCursorTime().IsZero() {
		return stream
	}
	second := l.GetCursorTime().UTC().Format("2006-01-02T15:04:05")
	_, rest, _ := strings.Cut(stream, second)
	return second + rest
}

func TestBrokenStreamsAndRestartsChangeNothing(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		stream := addTimestamps(formatLosses(rapid.IntRange(1, 2500).Draw(rt, "lines"))+"loss=0.125", rapid.IntRange(1, 50).Draw(rt, "ties"))
		l := newLog(t, "loss")
		for range rapid.IntRange(1, 4).Draw(rt, "breaks") {
			rest := getStreamSinceCursor(l, stream)
			readStream(t, l, rest[:rapid.IntRange(0, len(rest)).Draw(rt, "cut")], false)
			if source, _ := l.Checkpoint(1); rapid.Bool().Draw(rt, "restart") {
				l = newLog(t, "loss")
				if err := l.Restore(source); err != nil {
					rt.Fatal(err)
				}
			}
		}
		actual, _ := readStream(t, l, getStreamSinceCursor(l, stream), true).Checkpoint(1)
		expected, _ := readStream(t, newLog(t, "loss"), stream, true).Checkpoint(1)
		if !reflect.DeepEqual(expected, actual) { // cmp.Diff is slow on long byte slices, even equal ones.
			rt.Fatal(cmp.Diff(expected, actual))
		}
	})
}

func TestRotationIsAGap(t *testing.T) {
	lines := strings.SplitAfter(addTimestamps(formatLosses(9), 1), "\n")
	l := readStream(t, newLog(t, "loss"), strings.Join(lines[:3], ""), false)
	readStream(t, l, strings.Join(lines[6:], ""), true)
	if actual := joinValues(l); actual != "1 2 3 7 8 9" || !l.GetSummary().Gap {
		t.Errorf("got %q, gap %v", actual, l.GetSummary().Gap)
	}
}
