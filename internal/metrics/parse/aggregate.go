package parse

import (
	"fmt"
	"slices"
	"strconv"
)

// AggregationKind selects how a series is reduced to the one value that ranks a trial.
type AggregationKind int

const (
	// AggregateNone computes nothing beyond the minimum, maximum and latest value.
	AggregateNone AggregationKind = iota
	// AggregateMean is the mean of the last Count finite values.
	AggregateMean
	// AggregateRobustBest is the best printed value, unless the series is long and noisy around that value.
	// Then it is the best trimmed mean over windows of a tenth of the series.
	AggregateRobustBest
)

// MaxMeanCount is the largest Count of an AggregateMean.
const MaxMeanCount = 1000

// Aggregation specifies how to reduce a series to one value.
type Aggregation struct {
	Kind     AggregationKind
	Count    int  // for AggregateMean
	Maximize bool // for AggregateRobustBest
}

func (a Aggregation) validate() error {
	isInRange := a.Count >= 1 && a.Count <= MaxMeanCount
	if a.Kind == AggregateMean && !isInRange {
		return fmt.Errorf("cannot take the mean of the last %d values; use a count from 1 to %d", a.Count, MaxMeanCount)
	}
	return nil
}

// aggregate is the result of an aggregation, with the number of values that it covers.
type aggregate struct {
	value string
	count int
}

const (
	// minNoisyLength is the length below which a series keeps its best printed value.
	minNoisyLength = 50
	// smoothRunLength is the number of monotonic steps next to the best value that show a curve to be smooth.
	// Independent noise is that well ordered once in 8! = 40,320 times.
	smoothRunLength = 8
	// maxStepRatio bounds the step into the best value of a smooth curve, relative to the median of the steps before it.
	maxStepRatio = 4
)

// getAggregate returns the aggregate of the series, which is computed at most once for each step.
func (s *series) getAggregate(a Aggregation) aggregate {
	if a.Kind == AggregateNone || s.min.text == "" {
		return aggregate{}
	}
	if s.aggregateStep == s.latest.Step {
		return s.aggregate
	}
	s.aggregateStep = s.latest.Step
	if a.Kind == AggregateMean {
		s.aggregate = s.computeRecentMean(a.Count)
	} else {
		s.aggregate = s.computeRobustBest(a.Maximize)
	}
	return s.aggregate
}

func (s *series) computeRecentMean(count int) aggregate {
	values := s.getLastValues(count)
	if len(values) == 0 {
		return aggregate{}
	}
	if _, isFinite := parseFinite(s.latest.Value); isFinite && len(values) == 1 {
		return aggregate{s.latest.Value, 1}
	}
	return aggregate{formatComputed(computeMean(values)), len(values)}
}

// computeRobustBest works on the downsampled curve, which a checkpoint holds, so that a restart does not change the result.
func (s *series) computeRobustBest(maximize bool) aggregate {
	sign, best := 1.0, s.min
	if maximize {
		sign, best = -1, s.max
	}
	var costs []float64 // lower is better
	for _, point := range s.getPoints() {
		if number, ok := parseFinite(point.Value); ok {
			costs = append(costs, sign*number)
		}
	}
	if len(costs) < minNoisyLength || isSmoothAround(costs, sign*best.number) {
		return aggregate{best.text, 1}
	}
	width := len(costs) / 10
	return aggregate{formatComputed(sign * findLowestTrimmedMean(costs, width)), width * int(computeStride(s.latest.Step))}
}

// isSmoothAround reports whether the curve approaches the cost best gradually from at least one side.
// If the curve is downsampled, best may be lower than all of costs.
func isSmoothAround(costs []float64, best float64) bool {
	index := slices.Index(costs, slices.Min(costs))
	before := slices.Clone(costs[:index+1])
	slices.Reverse(before)
	return risesGradually(before, best) || risesGradually(costs[index:], best)
}

// risesGradually reports whether costs rises monotonically from its first element, and best is no outlier below it.
func risesGradually(costs []float64, best float64) bool {
	if len(costs) <= smoothRunLength || !slices.IsSorted(costs[:smoothRunLength+1]) {
		return false
	}
	firstStep := costs[1] - best
	if firstStep == 0 {
		return true // a plateau
	}
	// Rounding makes many steps of a slow curve zero, so only the others give its scale.
	var steps []float64
	for i := 2; i < len(costs) && costs[i] >= costs[i-1] && len(steps) < smoothRunLength; i++ {
		if costs[i] > costs[i-1] {
			steps = append(steps, costs[i]-costs[i-1])
		}
	}
	slices.Sort(steps)
	return len(steps) >= 3 && firstStep <= maxStepRatio*steps[len(steps)/2]
}

// findLowestTrimmedMean returns the lowest mean of width consecutive costs, without the lowest and highest fifth of each window.
func findLowestTrimmedMean(costs []float64, width int) float64 {
	trim := width / 5
	sorted := slices.Sorted(slices.Values(costs[:width]))
	lowest := computeMean(sorted[trim : width-trim])
	for i := width; i < len(costs); i++ {
		oldest, _ := slices.BinarySearch(sorted, costs[i-width])
		sorted = slices.Delete(sorted, oldest, oldest+1)
		newest, _ := slices.BinarySearch(sorted, costs[i])
		sorted = slices.Insert(sorted, newest, costs[i])
		lowest = min(lowest, computeMean(sorted[trim:width-trim]))
	}
	return lowest
}

// computeMean divides before it adds, so that large values do not overflow.
func computeMean(values []float64) float64 {
	mean, weight := 0.0, 1/float64(len(values))
	for _, value := range values {
		mean += value * weight
	}
	return mean
}

// formatComputed prints a computed value without the rounding errors in its last digits.
func formatComputed(value float64) string {
	if value == 0 {
		return "0" // never -0
	}
	return strconv.FormatFloat(value, 'g', 12, 64)
}
