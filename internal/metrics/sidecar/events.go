package sidecar

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/regatta-ml/regatta/internal/metrics/proto/tensorboardpb"
)

// eventPrinter prints the scalars in TensorBoard events as metrics.
type eventPrinter struct {
	root        string // This is the directory that is polled.
	metricNames []string
	// matchesPrefixes treats a tag that only starts with a metric's name as that metric, as Katib does.
	matchesPrefixes bool
	series          map[seriesKey]seriesLabels
	hasExactTag     map[string]bool // The key is a metric name.
	// prefixLines holds this poll's output for the tags that only start with a metric's name, by that name.
	prefixLines map[string][]byte
	// unrelatedCount is how many scalars have had a tag that is none of the metrics.
	unrelatedCount int
}

// scalarFormat prints a scalar's step, label and value. The step shows where a resumed trial continues, and has no name
// that a metric could have.
const scalarFormat = "[%d] %s=%s\n"

// maxSeriesCount bounds the memory for labels.
const maxSeriesCount = 1000

// maxUnrelatedCount bounds the scalars that are printed only so that a wrong objective can be corrected from the log.
const maxUnrelatedCount = 100_000

// OmissionMetric is printed once the sidecar has begun to omit the tags that are none of its metrics.
const OmissionMetric = "regatta_omitted_tags"

func newEventPrinter(root string, metricNames []string, matchesPrefixes bool) *eventPrinter {
	return &eventPrinter{
		root: root, metricNames: metricNames, matchesPrefixes: matchesPrefixes,
		series: map[seriesKey]seriesLabels{}, hasExactTag: map[string]bool{}, prefixLines: map[string][]byte{},
	}
}

// printScalars prints the scalars in an event from a file in directory.
func (e *eventPrinter) printScalars(out io.Writer, directory string, event *tensorboardpb.Event) {
	for _, value := range event.GetSummary().GetValue() {
		number := formatScalar(value)
		if number == "" {
			continue
		}
		key := seriesKey{directory, value.GetTag()}
		series, isKnown := e.series[key]
		if !isKnown {
			series = e.labelSeries(key)
		}
		if !isKnown && len(e.series) < maxSeriesCount {
			e.series[key] = series
		}
		if len(series.labels) == 0 {
			e.printUnrelated(out, event.GetStep(), series.ownLabel, number)
		}
		for _, label := range series.labels {
			fmt.Fprintf(out, scalarFormat, event.GetStep(), label, number)
		}
		for name, label := range series.prefixLabels {
			e.prefixLines[name] = fmt.Appendf(e.prefixLines[name], scalarFormat, event.GetStep(), label, number)
		}
	}
}

func (e *eventPrinter) printUnrelated(out io.Writer, step int64, label, number string) {
	e.unrelatedCount++
	switch {
	case e.unrelatedCount <= maxUnrelatedCount:
		fmt.Fprintf(out, scalarFormat, step, label, number)
	case e.unrelatedCount == maxUnrelatedCount+1:
		fmt.Fprintf(out, "%s=1\n", OmissionMetric)
	}
}

// flushPrefixMatches ends a poll. It prints the scalars whose tag only starts with a metric's name, unless a tag is that name.
func (e *eventPrinter) flushPrefixMatches(out io.Writer) error {
	defer clear(e.prefixLines)
	for _, name := range e.metricNames {
		if !e.hasExactTag[name] {
			if _, err := out.Write(e.prefixLines[name]); err != nil {
				return err
			}
		}
	}
	return nil
}

// formatScalar returns the number in a summary value, or "" unless it holds exactly one floating-point number.
func formatScalar(value *tensorboardpb.Summary_Value) string {
	tensor := value.GetTensor()
	isDouble := tensor.GetDtype() == tensorboardpb.DataType_DT_DOUBLE
	isFloatingPoint := isDouble || tensor.GetDtype() == tensorboardpb.DataType_DT_FLOAT
	switch content := tensor.GetTensorContent(); {
	case value.SimpleValue != nil:
		return formatFloat32(value.GetSimpleValue())
	case isDouble && len(tensor.GetDoubleVal()) == 1:
		return formatFloat64(tensor.GetDoubleVal()[0])
	case isDouble && len(content) == 8:
		return formatFloat64(math.Float64frombits(binary.LittleEndian.Uint64(content)))
	case isFloatingPoint && len(tensor.GetFloatVal()) == 1:
		return formatFloat32(tensor.GetFloatVal()[0])
	case isFloatingPoint && len(content) == 4:
		return formatFloat32(math.Float32frombits(binary.LittleEndian.Uint32(content)))
	default:
		return ""
	}
}

func formatFloat32(number float32) string { return strconv.FormatFloat(float64(number), 'g', -1, 32) }
func formatFloat64(number float64) string { return strconv.FormatFloat(number, 'g', -1, 64) }
