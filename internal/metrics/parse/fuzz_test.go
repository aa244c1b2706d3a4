package parse

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
)

func FuzzResultIsIndependentOfStreamBreaks(f *testing.F) {
	f.Add("loss=1\nloss: 2\rloss=0.25\r\n{'loss': 3}\nloss=4", uint16(45), false)
	f.Add("a loss=1\n\rloss=2\x1b[A\n\rloss=3\x1b[A\nloss=4\n", uint16(85), true)
	f.Fuzz(func(t *testing.T, output string, cut uint16, filtered bool) {
		var filters []string
		if filtered {
			filters = []string{`([\w|-]+)\s*=\s*([+-]?\d*(\.\d+)?([Ee][+-]?\d+)?)`}
		}
		stream := addTimestamps(output, 2)
		whole := readStream(t, newLog(t, "loss", filters...), stream, true)
		broken := readStream(t, newLog(t, "loss", filters...), stream[:int(cut)%(len(stream)+1)], false)
		if err := broken.Read(iotest.OneByteReader(strings.NewReader(stream)), true, func() {}); err != nil {
			t.Fatal(err)
		}
		curveDiff := cmp.Diff(whole.GetObjectiveCurve(), broken.GetObjectiveCurve())
		if diff := curveDiff + cmp.Diff(whole.GetSummary().Metrics, broken.GetSummary().Metrics); diff != "" {
			t.Error(diff)
		}
	})
}

func FuzzPrintedNumberIsRead(f *testing.F) {
	forms := []string{"loss=%v", "epoch 1, loss: %e, acc: 1", `{"loss": %v}`, "loss=tensor(%f)", "\x1b[1mloss\x1b[0m = %G\r"}
	f.Add(-7.5e-05, uint8(0), uint32(0))
	f.Add(0.25, uint8(4), uint32(windowLength+1))
	f.Fuzz(func(t *testing.T, x float64, form uint8, indent uint32) {
		format := forms[int(form)%len(forms)]
		verb := format[strings.IndexByte(format, '%'):][:2]
		expected, _ := strconv.ParseFloat(fmt.Sprintf(verb, x), 64)
		line := strings.Repeat(" ", int(indent%(2*windowLength))) + fmt.Sprintf(format, x)
		latest := readStream(t, newLog(t, "loss"), addTimestamps(line, 1), true).GetSummary().Metrics[0].Latest
		actual, err := strconv.ParseFloat(latest.Value, 64)
		isEqual := actual == expected || math.IsNaN(expected)
		if err != nil || latest.Step != 1 || !isEqual {
			t.Errorf("%q was read as %+v", fmt.Sprintf(format, x), latest)
		}
	})
}
