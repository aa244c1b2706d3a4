package parse

import (
	"slices"
)

// JoinResult is the outcome of Join.
type JoinResult struct {
	// Log has the curves that count. It is the later log itself unless IsResumed is set, and must not be read into.
	Log *Log
	// IsResumed is set if the later run continues the earlier one.
	IsResumed bool
	// InheritedCount is how many values of the objective are the earlier run's.
	InheritedCount int64
	// IsTentative is set if the later run's next values may change which of the earlier ones count.
	IsTentative bool
}

// HasValues reports whether the log has a value of any metric, under any label.
func (l *Log) HasValues() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.scanner.metrics, func(m metricState) bool { return len(m.series) > 0 })
}

// Join returns the curves of two consecutive runs of a program, whose logs have the same Format. If the later run has
// resumed from a checkpoint, they are the earlier values up to that checkpoint, followed by the later values.
//
// hadOutputFiles means that the later run may have found a checkpoint in its output directory. Without that, only
// epoch or step counters can show that it has resumed.
func Join(earlier, later *Log, hadOutputFiles bool) JoinResult {
	earlierMetrics, hasEarlierGap := earlier.cloneMetrics()
	metrics, hasLaterGap := later.cloneMetrics()
	pairs := listSeriesPairs(earlierMetrics, metrics)
	for i := range pairs {
		if pairs[i].hasSharedLines() { // The stream that passed into the later run's log has reported that as a gap.
			pairs[i].dropSharedLines()
			hasEarlierGap = false
		}
	}
	overall := alignPairs(pairs, hadOutputFiles)
	objective := earlierMetrics[0].selected
	objectiveIndex := slices.IndexFunc(pairs, func(p seriesPair) bool { return p.earlier == objective })
	skipsObjective := hadOutputFiles && objective != nil && objectiveIndex < 0
	if overall.start == startFromScratch || overall.start == startUnknown && !skipsObjective {
		return JoinResult{Log: later, IsTentative: slices.ContainsFunc(pairs, func(p seriesPair) bool { return p.isTentative })}
	}

	result := JoinResult{Log: NewLog(later.scanner.format), IsResumed: true}
	if objectiveIndex >= 0 {
		result.InheritedCount, result.IsTentative = pairs[objectiveIndex].keptCount, pairs[objectiveIndex].isTentative
	} else if objective != nil {
		result.InheritedCount = objective.latest.Step
	}
	for _, pair := range pairs {
		*pair.earlier = *concatSeries(pair.earlier, pair.later, pair.keptCount)
	}
	for i := range earlierMetrics {
		earlierMetrics[i].addMissingSeries(metrics[i].series)
	}
	result.Log.scanner.hints.nearestLine = later.GetSummary().NearestLine
	result.Log.scanner.metrics, result.Log.hasGap = earlierMetrics, hasEarlierGap || hasLaterGap
	return result
}

func (l *Log) cloneMetrics() (metrics []metricState, hasGap bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.scanner.clone().metrics, l.hasGap
}

func (m *metricState) addMissingSeries(others []*series) {
	for _, s := range others {
		if m.findSeries(s.label, s.origin) == nil {
			m.series = append(m.series, s)
		}
	}
	m.selectSeries()
}

// seriesPair holds the series that two runs have reported under one label.
type seriesPair struct {
	earlier, later *series
	alignment
}

// listSeriesPairs returns the pairs in the order of the metrics. Those of the series that count come first.
func listSeriesPairs(earlier, later []metricState) []seriesPair {
	var selected, others []seriesPair
	for i, m := range earlier {
		for _, s := range m.series {
			switch pair := (seriesPair{earlier: s, later: later[i].findSeries(s.label, s.origin)}); {
			case pair.later == nil:
			case s == m.selected:
				selected = append(selected, pair)
			default:
				others = append(others, pair)
			}
		}
	}
	return append(selected, others...)
}

// findSharedLine returns the index of the later series' first point among those of the earlier series, or -1. A kubelet
// serves a container's latest run, so a stream that reconnects just after a restart reads lines of the next run.
func (p *seriesPair) findSharedLine() int {
	first := p.later.getPoints()[0]
	isSameLine := func(other point) bool { return other.Time.Equal(first.Time) && other.Value == first.Value }
	return slices.IndexFunc(p.earlier.getPoints(), isSameLine)
}

func (p *seriesPair) hasSharedLines() bool { return p.findSharedLine() > 0 }

func (p *seriesPair) dropSharedLines() {
	*p.earlier = *p.earlier.truncate(p.earlier.getPoints()[p.findSharedLine()].Step - 1)
}

// alignPairs aligns each pair, and returns the alignment with the best evidence. Counters are better evidence than values.
func alignPairs(pairs []seriesPair, hadOutputFiles bool) alignment {
	isDecided := func(p seriesPair) bool { return p.start != startUnknown }
	for i, p := range pairs {
		pairs[i].alignment = alignByCounters(p.earlier, p.later, hadOutputFiles)
	}
	best := slices.IndexFunc(pairs, isDecided)
	if best < 0 && !hadOutputFiles {
		return alignment{}
	}
	for i, p := range pairs {
		if !isDecided(p) {
			pairs[i].alignment = alignByValues(p.earlier, p.later)
			pairs[i].isTentative = pairs[i].isTentative || p.isTentative
		}
	}
	if best < 0 {
		best = slices.IndexFunc(pairs, isDecided)
	}
	if best < 0 {
		return alignment{}
	}
	for i, p := range pairs {
		if p.start != startFromCheckpoint {
			pairs[i].keptCount = p.countValuesBeforeCut(pairs[best])
		}
	}
	return pairs[best].alignment
}

// countValuesBeforeCut aligns a pair that has no evidence of its own. It keeps the values that were reported before the
// first that reference drops, but not a single value, which is usually a final result that the later run has repeated.
func (p *seriesPair) countValuesBeforeCut(reference seriesPair) int64 {
	points, referencePoints := p.earlier.getPoints(), reference.earlier.getPoints()
	cut := slices.IndexFunc(referencePoints, func(other point) bool { return other.Step > reference.keptCount })
	if len(points) == 1 && !points[0].counter.isBefore(p.later.getPoints()[0].counter) {
		return 0
	}
	for _, own := range points {
		if cut >= 0 && !own.Time.Before(referencePoints[cut].Time) {
			return own.Step - 1
		}
	}
	return p.earlier.latest.Step
}

// truncate returns the first count values of the series, which must be at least one. If the series is downsampled, its
// latest point is the last that is known, under the step count.
func (s *series) truncate(count int64) *series {
	if count >= s.latest.Step {
		return s
	}
	droppedCount, points := s.latest.Step-count, s.getPoints()
	cut := slices.IndexFunc(points, func(p point) bool { return p.Step > count })
	truncated := &series{label: s.label, origin: s.origin, points: slices.Clone(points[:cut]), latest: points[cut-1]}
	truncated.latest.Step = count
	dropped := getFiniteValues(points[cut:])
	if isDownsampled := int64(len(points)) < s.latest.Step; isDownsampled {
		dropped = s.getLastValues(int(min(droppedCount, MaxMeanCount)))
		recent := s.getLastValues(MaxMeanCount)
		truncated.recent = slices.Clone(recent[:len(recent)-len(dropped)])
	} else {
		truncated.recent = getFiniteValues(truncated.points)
	}
	for _, p := range truncated.points {
		truncated.includeInExtremes(p.Value)
	}
	for _, known := range []extreme{s.min, s.max} { // An extreme may lie between the points of a downsampled series.
		if droppedCount <= MaxMeanCount && !slices.Contains(dropped, known.number) {
			truncated.includeInExtremes(known.text)
		}
	}
	return truncated
}

// concatSeries returns the first keptCount values of earlier, followed by later. It is downsampled as if it were one series.
func concatSeries(earlier, later *series, keptCount int64) *series {
	if keptCount == 0 {
		return later
	}
	kept := earlier.truncate(keptCount)
	joined := &series{label: later.label, origin: later.origin, min: kept.min, max: kept.max, line: later.line}
	joined.includeInExtremes(later.min.text)
	joined.includeInExtremes(later.max.text)
	joined.recent = slices.Concat(kept.getLastValues(MaxMeanCount), later.getLastValues(MaxMeanCount))
	points := slices.Clone(kept.getPoints())
	for _, p := range later.getPoints() {
		p.Step += keptCount
		if p.counter.isBefore(kept.latest.counter) { // The counter of an initial evaluation would put the series out of order.
			p.counter = counter{}
		}
		points = append(points, p)
	}
	joined.latest = points[len(points)-1]
	stride := computeStride(joined.latest.Step)
	joined.points = slices.CompactFunc(points, func(a, b point) bool { return (a.Step-1)/stride == (b.Step-1)/stride })
	return joined
}
