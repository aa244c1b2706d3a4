package parse

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
)

func formatSeries(length int, valueAt func(index int) float64) string {
	var output strings.Builder
	for i := range length {
		fmt.Fprintf(&output, "loss=%.4f\n", valueAt(i))
	}
	return output.String()
}

func replaceValue(index int, value float64, valueAt func(int) float64) func(int) float64 {
	return func(i int) float64 {
		if i == index {
			return value
		}
		return valueAt(i)
	}
}

func computeAggregate(t *testing.T, aggregation Aggregation, output string) Metric {
	t.Helper()
	return parseOutput(t, MetricSpec{Name: "loss", Aggregation: aggregation}, output).GetSummary().Metrics[0]
}

func TestRobustBestKeepsTheBestPrintedValueOfOrdinaryCurves(t *testing.T) {
	decay := func(i int) float64 { return 0.2 + math.Exp(-float64(i)/40) }
	for name, output := range map[string]string{
		"short and noisy": formatSeries(49, func(i int) float64 { return float64(i*7%13) + 1 }),
		"decreasing":      formatSeries(100, decay),
		"converged":       formatSeries(900, decay),
		"increasing":      formatSeries(100, func(i int) float64 { return float64(i) }),
		"overfitting":     formatSeries(200, func(i int) float64 { return 0.3 + math.Pow(float64(i-120)/100, 2) }),
		"thinned":         formatSeries(5000, func(i int) float64 { return 0.3 + math.Abs(float64(i-3003)) }),
		"rounded":         formatSeries(101, func(i int) float64 { return float64(20 - i/10) }),
		"constant":        formatSeries(100, func(int) float64 { return 0.5 }),
	} {
		if m := computeAggregate(t, Aggregation{Kind: AggregateRobustBest}, output); m.Aggregate != m.Min || m.AggregateCount != 1 {
			t.Errorf("%s: the aggregate is %s of %d values; expected %s", name, m.Aggregate, m.AggregateCount, m.Min)
		}
	}
}

func TestRobustBestIgnoresALuckyValue(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	flat := func(int) float64 { return 0.5 }
	noisy := func(int) float64 { return 0.5 + 0.05*random.NormFloat64() }
	falling := func(i int) float64 { return 0.7 - 0.001*float64(i) }
	for name, output := range map[string]string{
		"flat":            formatSeries(200, replaceValue(90, 0.01, flat)),
		"flat, first":     formatSeries(200, replaceValue(0, 0.01, flat)),
		"flat, last":      formatSeries(50, replaceValue(49, 0.01, flat)),
		"smooth, last":    formatSeries(200, replaceValue(199, 0.01, falling)),
		"noisy":           formatSeries(500, replaceValue(300, 0.01, noisy)),
		"noisy, thinned":  formatSeries(5000, replaceValue(3001, 0.01, noisy)),
		"flat, then nan ": formatSeries(200, replaceValue(199, math.NaN(), replaceValue(198, 0.01, flat))),
	} {
		m := computeAggregate(t, Aggregation{Kind: AggregateRobustBest}, output)
		if value, _ := parseFinite(m.Aggregate); math.Abs(value-0.5) > 0.03 || m.Min != "0.0100" {
			t.Errorf("%s: the aggregate is %s and the minimum %s; expected about 0.5 and 0.0100", name, m.Aggregate, m.Min)
		}
	}
	m := computeAggregate(t, Aggregation{Kind: AggregateRobustBest, Maximize: true}, formatSeries(200, replaceValue(90, 0.99, flat)))
	if m.Aggregate != "0.5" || m.AggregateCount != 20 {
		t.Errorf("the maximum is %s of %d values; expected 0.5 of 20", m.Aggregate, m.AggregateCount)
	}
}

func TestMeanCoversTheLastFiniteValues(t *testing.T) {
	for _, c := range []struct{ output, expected string }{
		{"loss=9\nloss=0.1\nloss=0.2\nloss=0.3", "0.2 of 3, latest 0.3"},
		{"loss=0.50", "0.50 of 1, latest 0.50"},
		{"loss=1\nloss=2\nloss=nan", "1.5 of 2, latest nan"},
		{"loss=inf", " of 0, latest inf"},
	} {
		m := computeAggregate(t, Aggregation{Kind: AggregateMean, Count: 3}, c.output)
		if actual := fmt.Sprintf("%s of %d, latest %s", m.Aggregate, m.AggregateCount, m.Latest.Value); actual != c.expected {
			t.Errorf("%q gave %q; expected %q", c.output, actual, c.expected)
		}
	}
	for _, count := range []int{0, MaxMeanCount + 1} {
		spec := MetricSpec{Name: "loss", Aggregation: Aggregation{Kind: AggregateMean, Count: count}}
		if _, err := NewFormatForMetrics([]MetricSpec{spec}, nil); err == nil {
			t.Errorf("a count of %d was accepted", count)
		}
	}
}

func TestAggregatesAreExactAcrossRestarts(t *testing.T) {
	mean := MetricSpec{Name: "loss", Aggregation: Aggregation{Kind: AggregateMean, Count: MaxMeanCount}}
	if actual := parseWithRestarts(t, mean, formatLosses(5000), 700).GetSummary().Metrics[0].Aggregate; actual != "4500.5" {
		t.Errorf("the mean is %s; expected 4500.5", actual)
	}
	robust := MetricSpec{Name: "loss", Aggregation: Aggregation{Kind: AggregateRobustBest}}
	output := formatSeries(5000, func(i int) float64 { return float64(i * 7919 % 101) })
	expected := parseOutput(t, robust, output).GetSummary().Metrics[0].Aggregate
	if actual := parseWithRestarts(t, robust, output, 700).GetSummary().Metrics[0].Aggregate; actual != expected {
		t.Errorf("the robust best is %s; expected %s", actual, expected)
	}
}

func TestPushedSamplesAreAggregated(t *testing.T) {
	var source regatta.Source
	for batch := range 6 {
		var samples []Sample
		for i := range 500 {
			samples = append(samples, Sample{Time: time.Unix(1, 0), Name: "loss", Value: strconv.Itoa(500*batch + i + 1)})
		}
		var err error
		source.Curves, err = AppendSamples(source, []string{"loss"}, samples, 1<<20)
		if err != nil {
			t.Fatal(err)
		}
	}
	l := newSpecLog(t, MetricSpec{Name: "loss", Label: "loss", Aggregation: Aggregation{Kind: AggregateMean, Count: 10}})
	if err := l.Restore(source); err != nil {
		t.Fatal(err)
	}
	if m := l.GetSummary().Metrics[0]; m.Aggregate != "2995.5" || m.Label != "loss" {
		t.Errorf("got %+v; expected the mean 2995.5", m)
	}
}
