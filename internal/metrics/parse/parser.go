package parse

import (
	"bytes"
	"slices"
	"strings"
	"time"
)

// report is one value of a metric found in text.
type report struct {
	metric int
	label  label
	origin origin
	value  string
	line   []byte // valid only until the next segment is parsed
}

// segment is the text between two line ends or carriage returns, without escape sequences.
type segment struct {
	text []byte
	// isOverwritten is set if more text follows on the same line, or the cursor moves back up.
	isOverwritten bool
	time          time.Time
}

// parser turns segments into series.
type parser struct {
	parserState
	format  *Format
	cache   shapeCache
	cells   []cell // storage for a row
	samples lineSamples
	counter counter // of the values in the current segment
}

func newParser(format *Format) *parser {
	return &parser{format: format, metrics: newMetricStates(format.specs), cache: shapeCache{format: format}}
}

func (p *parser) parseSegment(s segment) {
	if len(p.format.filters) > 0 {
		p.parseFiltered(s, 0, len(s.text))
		return
	}
	hasLoggedObjective := p.parseLogged(s)
	if hasLoggedObjective {
		return
	}
	a := p.analyze(s.text)
	if a.traits.bar.end == noOffset {
		p.parseAnalyzed(s, a)
		return
	}
	// A bar leaves the cursor at its end, so that what the program prints next continues its line.
	end := p.cache.runs.resolve(a.traits.bar.end)
	bar, rest := s, s
	bar.text, rest.text = s.text[:end], s.text[end:]
	p.parseAnalyzed(bar, p.analyze(bar.text))
	p.parseAnalyzed(rest, p.analyze(rest.text))
}

func (p *parser) analyze(text []byte) *analysis {
	a, isNew := p.cache.analyze(text)
	if isNew && p.metrics[0].selected == nil {
		p.samples.add(text, p.Context.Sections)
	}
	return a
}

// parseAnalyzed parses the segment that was last passed to analyze.
func (p *parser) parseAnalyzed(s segment, a *analysis) {
	t := &a.traits
	if t.showsTraining && !p.Context.HasTrained {
		p.startTraining()
	}
	if t.bar.isBar {
		p.observeBar(t.bar.readPosition(s.text, p.cache.runs, redrawBar))
	} else if !s.isOverwritten {
		if p.Context.consumeSource(t) {
			return
		}
		p.enterLine(t)
	}
	if t.isEmpty && t.lacksNames {
		return
	}
	p.observeCounter(t.counter, s.text, p.cache.runs)
	matches := p.cache.getMatches(a, s.text, p.Context.getQualifiers())
	for i := range matches {
		p.parseMatch(s, t, &matches[i], p.cache.runs)
	}
	if p.Table.layout != nil || t.mayBeHeader {
		p.parseTable(s, t, len(matches) > 0)
	}
	if t.heading != nil && !s.isOverwritten {
		p.Context.openSection(t)
	}
}

// enterLine updates the context for an ordinary line.
func (p *parser) enterLine(t *lineTraits) {
	p.Context.enterLine(t)
	if t.startsEpoch {
		p.startEpoch()
	}
	if !t.hasSettingKey || p.Context.HasTrained || p.format.namesSettingKey {
		return
	}
	p.Context.RunHasSettingKey = true
	for _, item := range p.Context.RunReports {
		p.metrics[item.Metric].markAsSetting(item.Label)
	}
}

// parsePart parses text[from:to] of a line that is too long to be held whole, and so is neither a bar nor a table.
func (p *parser) parsePart(s segment, from, to int) {
	if len(p.format.filters) > 0 {
		p.parseFiltered(s, from, to)
		return
	}
	m := matcher{format: p.format, text: s.text, runs: digitRuns{0}}
	t := lineTraits{bar: barLayout{epoch: noOffset, counter: noOffset}}
	p.counter = p.Counter
	for _, found := range m.findMatches(from, to) {
		p.parseMatch(s, &t, &found, m.runs)
	}
}

func (p *parser) parseFiltered(s segment, from, to int) {
	for i, c := range p.format.findCaptures(s.text, from, to) {
		if i == 0 { // Under a filter, the lines that it does not match are not analysed.
			p.counter = findCounterLayout(s.text, digitRuns{0}).read(s.text, digitRuns{0})
		}
		r := report{metric: c.metric, label: p.metrics[c.metric].unqualified, value: c.value, line: getExcerpt(s.text, c.offset)}
		if !s.isOverwritten && !p.isRedrawingStatus(r.metric, r.label) {
			p.metrics[r.metric].add(r.label, r.origin, r.value, r.line, s.time, p.counter)
			continue
		}
		a, _ := p.cache.analyze(s.text[:min(len(s.text), maxShapeLength)])
		p.updatePending(&r, a.traits.bar.readPosition(s.text, p.cache.runs, redrawStatus), s.time)
	}
}

func (p *parser) parseMatch(s segment, t *lineTraits, m *match, runs digitRuns) {
	start := runs.resolve(m.value)
	value, ok := parseValue(s.text, start, m.isAssignment)
	isPlaceholder := m.isSummary && strings.HasSuffix(strings.ToLower(value.text), "inf") // best loss=inf
	if !ok || isPlaceholder || !p.acceptsValue(m.metric, m.label, value) {
		return
	}
	r := report{metric: m.metric, label: m.label, origin: m.origin, value: value.text, line: getExcerpt(s.text, start)}
	isRepeated := t.isPair && !p.Context.recordPair(runItem{m.metric, m.label})
	evidence := m.setting
	if !t.bar.isBar {
		evidence = max(evidence, p.Context.getSetting(isRepeated))
	}
	if evidence != settingNone {
		r.origin, ok = p.classifySetting(&r, evidence)
	}
	if !ok {
		return
	}
	if r.origin == originOrdinary {
		p.metrics[r.metric].discardIntegerSetting(&r)
	}
	p.record(s, t, &r, m.isMeter)
}

// acceptsValue rejects a value such as 1,234, unless earlier values show that the program prints no decimal commas.
func (p *parser) acceptsValue(metric int, l label, value parsedValue) bool {
	return !value.mayBeDecimalComma || p.metrics[metric].findSeries(l, originOrdinary) != nil
}

// record adds a report to its series or, if it is part of a bar, keeps it until the bar ends.
func (p *parser) record(s segment, t *lineTraits, r *report, isMeter bool) {
	var kind redrawKind
	switch isOrdinary := r.origin == originOrdinary; {
	case t.bar.isBar:
		kind = redrawBar
	case isOrdinary && s.isOverwritten, isOrdinary && p.isRedrawingStatus(r.metric, r.label):
		kind = redrawStatus
	case isMeter:
		kind = redrawMeter
	default:
		p.metrics[r.metric].add(r.label, r.origin, r.value, r.line, s.time, p.counter)
		return
	}
	p.updatePending(r, t.bar.readPosition(s.text, p.cache.runs, kind), s.time)
}

func (p *parser) parseTable(s segment, t *lineTraits, hasMatches bool) {
	text := getTableText(s.text, t.bar.isBar)
	isBareBar := t.bar.isBar && len(text) == len(s.text)
	if t.isEmpty || isBareBar {
		return
	}
	if layout := p.Table.layout; layout != nil && !hasMatches && !t.isDiagnostic && len(text) <= maxShapeLength {
		r, isRow := layout.readRow(text, &p.cells)
		if isRow && !bytes.Equal(text, layout.header) {
			p.parseRow(s, t, r)
			return
		}
	}
	if t.mayBeHeader && !hasMatches {
		p.Table.observeHeader(p.format, text, !t.lacksNames)
	} else if !s.isOverwritten {
		p.Table.observeOtherLine()
	}
}

func (p *parser) parseRow(s segment, t *lineTraits, r row) {
	if p.Table.startsNextTable(p.format, r.text) {
		p.Table = tableState{}
		return
	}
	p.Table.HasRows, p.Table.Gap, p.Table.NextHeader = true, 0, p.Table.NextHeader[:0]
	layout := p.Table.layout
	if layout.delimiter != delimiterBlanks {
		s.isOverwritten = false // some CSV files end their lines with a carriage return alone
	}
	p.counter = p.counter.update(r.readCounter())
	rowQualifiers, section := layout.getRowQualifiers(r), p.Context.getQualifiers()
	for _, c := range r.split.columns {
		valueCell := r.cells[c.index]
		value, ok := layout.parseCell(valueCell.getText(r.text))
		found := report{metric: c.metric, label: c.label, value: value.text, line: getExcerpt(s.text, valueCell.start)}
		if len(rowQualifiers) > 0 || section != "" {
			qualifiers := addSection(strings.Fields(section), slices.Concat(rowQualifiers, c.qualifiers), c.printed)
			found.label, _ = p.format.names[c.metric].resolveLabel(c.printed, qualifiers)
		}
		if ok && found.label.Key != "" && p.acceptsValue(c.metric, found.label, value) {
			p.record(s, t, &found, false)
		}
	}
}
