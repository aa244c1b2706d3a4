package v1beta1

import (
	"fmt"
	"strconv"
	"strings"
)

// Aggregate says which value of an objective stands for a trial. Besides the constants, it may be mean:N.
type Aggregate string

// The aggregates that take no count.
const (
	// AggregateAuto is the best value or, in a long and noisy series, the best mean of consecutive values.
	AggregateAuto Aggregate = "auto"
	// AggregateBest is the minimum or the maximum, by the objective's direction.
	AggregateBest Aggregate = "best"
	// AggregateLast is the latest value.
	AggregateLast Aggregate = "last"
)

// MaxMeanCount is the highest N in mean:N.
const MaxMeanCount = 1000

// GetMeanCount returns the N of mean:N, or 0 for any other aggregate.
func (a Aggregate) GetMeanCount() int {
	text, isMean := strings.CutPrefix(string(a), "mean:")
	if !isMean {
		return 0
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < 1 || count > MaxMeanCount {
		return 0
	}
	return count
}

// Validate accepts the empty aggregate, which leaves the choice to the metric's strategy.
func (a Aggregate) Validate() error {
	if a == "" || a == AggregateBest || a == AggregateLast || a.isComputed() {
		return nil
	}
	return fmt.Errorf("unknown aggregate %q; use auto, best, last, or mean:N with N from 1 to %d", a, MaxMeanCount)
}

// isComputed reports whether the value may be Metric.Aggregate, and not one that the trial printed.
func (a Aggregate) isComputed() bool { return a == AggregateAuto || a.GetMeanCount() > 0 }

// getStrategy returns the strategy that applies where a metric has no computed value.
func (a Aggregate) getStrategy(direction ObjectiveType) MetricStrategyType {
	switch {
	case a == AggregateLast || a.GetMeanCount() > 0:
		return ExtractByLatest
	case direction == ObjectiveTypeMaximize:
		return ExtractByMax
	default:
		return ExtractByMin
	}
}
