package parse

import (
	"bytes"
	"slices"
	"strings"
)

// settingEvidence ranks how likely text is to be an echoed setting.
type settingEvidence uint8

const (
	settingNone    settingEvidence = iota
	settingNearby                  // other keys around it are settings
	settingLikely                  // it follows a word such as "config:", whose scope has no clear end
	settingStrong                  // it is indented under such a word, or is a target
	settingCertain                 // it is an argument of Namespace(...) or of a command
)

// classifySetting returns the origin of a report that may be a setting. It is false if the report is one.
func (p *parser) classifySetting(r *report, evidence settingEvidence) (origin, bool) {
	isAfterPreamble := p.Context.HasTrained || p.metrics[r.metric].findSeries(r.label, originOrdinary) != nil
	switch {
	case evidence == settingStrong:
		return originSetting, !isRound(r.value)
	case evidence == settingLikely && isInteger(r.value):
		return originSetting, false
	case !isRound(r.value), evidence == settingNearby && isAfterPreamble:
		return r.origin, true
	default:
		return originSetting, true
	}
}

// startTraining discards what may have been settings, since a program echoes those before it trains and prints results after.
func (p *parser) startTraining() {
	p.Context.HasTrained = true
	for i := range p.metrics {
		p.metrics[i].discardSettings()
	}
}

// markAsSetting reclassifies a series whose only value has turned out to be next to settings.
func (m *metricState) markAsSetting(l label) {
	s := m.findSeries(l, originOrdinary)
	if s != nil && s.latest.Step == 1 && isRound(s.latest.Value) && m.findSeries(l, originSetting) == nil {
		s.origin = originSetting
		m.selectSeries()
	}
}

func (m *metricState) discardSettings() {
	m.series = slices.DeleteFunc(m.series, func(s *series) bool { return s.origin == originSetting && s.min.number == s.max.number })
	m.selectSeries()
}

// discardIntegerSetting takes a new report. If its value has a fraction, an earlier unqualified series that is one
// integer from another kind of line was a setting, as "loss=1" is before "epoch 1 loss: 2.3".
func (m *metricState) discardIntegerSetting(r *report) {
	const maxEchoCount = 8 // each process of a job may echo the setting
	s := m.findSeries(m.unqualified, originOrdinary)
	if s == nil || s.latest.Step > maxEchoCount || s.min.text != s.max.text || !isInteger(s.latest.Value) {
		return
	}
	_, isFinite := parseFinite(r.value)
	_, wasCounted := findNumberAfter(s.line, stepWords)
	_, isCounted := findNumberAfter(r.line, stepWords)
	isSameQuantity := r.label.Key == s.label.Key || isCounted || findSplit(trimName(m.spec.Name, r.label.Text)) != ""
	isSameStatement := removeNumbers(s.line) == removeNumbers(r.line)
	if isFinite && !isInteger(r.value) && isSameQuantity && !wasCounted && !isSameStatement {
		m.series = slices.DeleteFunc(m.series, func(other *series) bool { return other == s })
		m.selectSeries()
	}
}

// removeNumbers returns what two lines from one print statement have in common.
func removeNumbers(line []byte) string {
	dropNumeric := func(r rune) rune {
		if strings.ContainsRune("0123456789.+-eE \t", r) {
			return -1
		}
		return r
	}
	return formatLine(bytes.Map(dropNumeric, line))
}
