package parse

import (
	"math"
	"slices"
)

// startKind is how the later of two runs has started, as far as their series of one label show.
type startKind uint8

const (
	startUnknown startKind = iota
	startFromScratch
	startFromCheckpoint
)

// alignment is the position of a later run's series relative to the earlier one.
type alignment struct {
	start startKind
	// keptCount is the number of earlier values that precede the later run's first. It is 0 unless the run has resumed.
	keptCount int64
	// isTentative is set if the later run's next values may change the alignment.
	isTentative bool
}

// alignByCounters compares the epochs or steps of two series. hadOutputFiles is as for Join.
func alignByCounters(earlier, later *series, hadOutputFiles bool) alignment {
	earlierPoints, laterPoints := getCountedPoints(earlier), getCountedPoints(later)
	if len(earlierPoints) == 0 || len(laterPoints) == 0 || !isOrdered(earlierPoints) {
		return alignment{}
	}
	first, last, start := earlierPoints[0].counter, earlierPoints[len(earlierPoints)-1].counter, laterPoints[0].counter
	order, isComparable := start.compare(first)
	switch {
	case !isComparable, order == 0 && !first.isBefore(last):
		return alignment{}
	case order <= 0 && hadOutputFiles && isInitialEvaluation(earlierPoints, laterPoints):
		return alignAt(earlierPoints, laterPoints[1])
	case order <= 0:
		return alignment{start: startFromScratch}
	case !first.isBefore(last) && !start.isBefore(laterPoints[len(laterPoints)-1].counter) && !isSecondOfTraining(first, start):
		return alignment{isTentative: true} // A program that reports only when it ends shows this even after a restart.
	case len(earlierPoints) > 1 && start.isBefore(earlierPoints[1].counter) && earlierPoints[1].Step == 2:
		return alignment{start: startFromScratch} // A program that reports by the clock never repeats its first step exactly.
	}
	return alignAt(earlierPoints, laterPoints[0])
}

func getCountedPoints(s *series) []point {
	return slices.DeleteFunc(slices.Clone(s.getPoints()), func(p point) bool { return p.counter == counter{} })
}

// isOrdered is false for counters that start again within one run, as in cross-validation.
func isOrdered(points []point) bool {
	for i := 1; i < len(points); i++ {
		if points[i].counter.isBefore(points[i-1].counter) {
			return false
		}
	}
	return true
}

// isSecondOfTraining reports whether first is the first epoch or step, counted from 0 or 1, and second is the next.
func isSecondOfTraining(first, second counter) bool {
	if first.Epoch > 0 && second.Epoch > 0 {
		return first.Epoch-1 <= epochScale && second.Epoch-first.Epoch <= epochScale
	}
	return first.Step-1 <= 1 && second.Step-first.Step <= 1
}

// isInitialEvaluation reports whether the later run's first value has a fixed counter, such as epoch 0, and its second
// is well ahead of where the earlier run was after as many values.
func isInitialEvaluation(earlier, later []point) bool {
	if len(later) < 2 {
		return false
	}
	index := slices.IndexFunc(earlier, func(p point) bool { return p.Step > later[1].Step })
	return index >= 0 && earlier[index].counter.isBefore(later[1].counter)
}

// alignAt makes the later run's point anchor replace the first of earlier that has its counter or a higher one.
func alignAt(earlier []point, anchor point) alignment {
	index := slices.IndexFunc(earlier, func(p point) bool { return !p.counter.isBefore(anchor.counter) })
	if index < 0 {
		return alignment{start: startFromCheckpoint, keptCount: earlier[len(earlier)-1].Step}
	}
	return alignment{start: startFromCheckpoint, keptCount: max(earlier[index].Step-anchor.Step, 0)}
}

const (
	// minProgressRatio is how many times larger than its noise the progress of a curve must be to show where a run continues.
	minProgressRatio = 3
	// minResumedProgress is the part of that progress that the first value of a resumed run must have kept.
	minResumedProgress = 2.0 / 3
	// overlapTolerance is how far a repeated value may be from the original, relative to the step into the original.
	overlapTolerance = 0.25
	// maxJumpRatio bounds the step into a resumed run, relative to the largest step before it.
	maxJumpRatio = 2
	// maxLevelCount bounds the last values whose median is the level at which a curve has ended.
	maxLevelCount = 5
)

// alignByValues compares the first values of the later series with the earlier series.
func alignByValues(earlier, later *series) alignment {
	earlierPoints, laterPoints := earlier.getPoints(), later.getPoints()
	if len(earlierPoints) < 2 {
		return alignment{}
	}
	if earlierPoints[0].Value == laterPoints[0].Value { // A seeded run that starts from scratch repeats itself.
		return alignment{start: startFromScratch}
	}
	values := getFiniteValues(earlierPoints)
	start, isFinite := parseFinite(laterPoints[0].Value)
	keptCount, isOverlapComplete := findOverlap(earlier, later, 0)
	switch {
	case keptCount > 0 && isOverlapComplete:
		return alignment{start: startFromCheckpoint, keptCount: keptCount}
	case !isFinite || !hasKeptProgress(values, start):
		return alignment{start: startFromScratch, isTentative: keptCount > 0}
	}
	keptCount, isOverlapComplete = findOverlap(earlier, later, overlapTolerance)
	if keptCount > 0 && isOverlapComplete {
		return alignment{start: startFromCheckpoint, keptCount: keptCount}
	}
	return alignment{start: startFromCheckpoint, keptCount: earlier.latest.Step, isTentative: keptCount > 0}
}

func getFiniteValues(points []point) (values []float64) {
	for _, p := range points {
		if value, isFinite := parseFinite(p.Value); isFinite {
			values = append(values, value)
		}
	}
	return values
}

// findOverlap returns the number of earlier values before those that the later series repeats within tolerance, or 0 if
// it repeats none. The overlap is complete if it reaches the end of the earlier series. A complete one is preferred.
func findOverlap(earlier, later *series, tolerance float64) (keptCount int64, isComplete bool) {
	values, laterPoints := earlier.getLastValues(MaxMeanCount), later.getPoints()
	lastOffset := len(values) - 1
	if tolerance > 0 { // One similar value is no evidence, since the steps of a curve shrink as it converges.
		lastOffset--
	}
	for offset := 1; offset <= lastOffset; offset++ {
		hasMismatch := false
		for _, p := range laterPoints {
			index := offset + int(p.Step) - 1
			if index >= len(values) || hasMismatch {
				break
			}
			value, isFinite := parseFinite(p.Value)
			hasMismatch = !isFinite || math.Abs(value-values[index]) > tolerance*math.Abs(values[index]-values[index-1])
		}
		if hasMismatch {
			continue
		}
		overlapCount := int64(len(values) - offset)
		keptCount = earlier.latest.Step - overlapCount
		if overlapCount <= later.latest.Step {
			return keptCount, true
		}
	}
	return keptCount, false
}

// hasKeptProgress reports whether a curve has clearly moved away from its first value, and start is near where it ended.
func hasKeptProgress(values []float64, start float64) bool {
	if len(values) < 2 {
		return false
	}
	levelCount := min(max(len(values)/4, 1), maxLevelCount)
	progress := computeMedian(values[len(values)-levelCount:]) - values[0]
	var reversals []float64
	var largestStep float64
	for i := 1; i < len(values); i++ {
		step := values[i] - values[i-1]
		largestStep = max(largestStep, math.Abs(step))
		if step*progress < 0 {
			reversals = append(reversals, math.Abs(step))
		}
	}
	isNoise := len(reversals) > 0 && math.Abs(progress) < minProgressRatio*computeMedian(reversals)
	isJump := math.Abs(start-values[len(values)-1]) > maxJumpRatio*largestStep // A better initialisation can be far ahead of a slow curve.
	if progress == 0 || isNoise || isJump {
		return false
	}
	keptPart := (start - values[0]) / progress
	if len(values) == 2 { // Two values show nothing of the noise.
		return keptPart > 1
	}
	return keptPart >= minResumedProgress
}

func computeMedian(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[(len(sorted)-1)/2]/2 + sorted[len(sorted)/2]/2
}
