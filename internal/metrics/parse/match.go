package parse

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

// match is a name with a number after it. It holds everything that does not depend on the number's digits.
type match struct {
	metric       int
	label        label
	origin       origin
	setting      settingEvidence
	isAssignment bool // the separator is "="
	isSummary    bool // the label is like "best loss"
	isMeter      bool // the value is a running average
	value        runOffset
}

// matcher finds the matches in one line.
type matcher struct {
	format     *Format
	text       []byte
	runs       digitRuns
	section    []string
	hasCounter bool // the line counts batches, as in [10/40]
	clause     clauseReader

	// In "train_loss: 0.1 acc: 0.9 val_loss: 0.4 acc: 0.8", only the keys before them distinguish the two "acc".
	keySplits                     map[string]string // by label
	needsKeySplits, usesKeySplits bool
}

// findMatches returns the matches whose name ends in text[from:to]. The rest of text is their context.
func (m *matcher) findMatches(from, to int) []match {
	occurrences := m.format.findOccurrences(m.text, from, to)
	if len(occurrences) == 0 {
		return nil
	}
	whole := clauseReader{text: m.text}
	whole.advance(len(m.text))
	if whole.keyedSplit == "" {
		whole.keyedSplit = findTrailingSplit(m.text)
	}
	if whole.isProseWarning() {
		return nil
	}
	lineSetting := whole.getLineSetting()
	if lineSetting == settingNearby && m.format.namesSettingKey {
		lineSetting = settingNone
	}
	m.clause = clauseReader{text: m.text, split: whole.keyedSplit}
	var matches []match
	for _, o := range occurrences {
		found, ok := m.readMatch(o)
		if !ok {
			continue
		}
		found.setting = max(found.setting, lineSetting)
		matches = append(matches, found)
	}
	if m.needsKeySplits && !m.usesKeySplits {
		m.usesKeySplits = true
		return m.findMatches(from, to)
	}
	return matches
}

// noteKeySplit records the split of the nearest key before a label, to find a label that follows keys of two splits.
func (m *matcher) noteKeySplit(labelText string) {
	split := m.clause.keySplit
	if split == "" {
		return
	}
	if m.keySplits == nil {
		m.keySplits = map[string]string{}
	}
	if earlier := m.keySplits[labelText]; earlier != "" && earlier != split {
		m.needsKeySplits = true
	}
	m.keySplits[labelText] = split
}

// splitAfterValue captures the "test" of "0.8 on the test set".
var splitAfterValue = regexp.MustCompile(`^%? (?:on (?:the )?(\w+)|\((\w+)\))`)

// readSplitAfterValue returns the data split that directly follows the number at offset start, if there is one.
func readSplitAfterValue(text []byte, start int) []string {
	end := scanNumber(text, start)
	groups := splitAfterValue.FindSubmatch(text[end:min(len(text), end+maxWordLength)])
	if groups == nil {
		return nil
	}
	if word := string(groups[1]) + string(groups[2]); isSplitWord(strings.ToLower(word)) {
		return []string{word}
	}
	return nil
}

// findTrailingSplit returns the "val" of a line that ends with "(val)" or "[val]", or "".
func findTrailingSplit(text []byte) string {
	end := skipBack(text, len(text), isBlank) - 1
	if !isOneOf(at(text, end), ")]") {
		return ""
	}
	word, start := getWordBefore(text, end)
	isOnlyTag := bytes.Count(text, []byte{at(text, start-1)}) == 1
	if !isOneOf(at(text, start-1), "([") || !isOnlyTag || !isSplitWord(strings.ToLower(word)) {
		return ""
	}
	return word
}

func (m *matcher) readMatch(o occurrence) (match, bool) {
	suffix, next := readSuffix(m.text, o.end)
	kind, next, hasSeparator := readSeparator(m.text, o.start, next)
	if !hasSeparator {
		return match{}, false
	}
	start, isNumber := findNumberStart(m.text, next)
	if !isNumber || !isSingleValue(m.text, start, kind) {
		return match{}, false
	}
	m.clause.advance(o.start)
	before := readPrefix(m.text[:o.start], m.clause.hasLogPrefix)
	qualifiers := slices.Concat(before.qualifiers, suffix)
	printed := m.text[o.start:o.end]
	qualifiers = addSection(readSplitAfterValue(m.text, start), qualifiers, printed)
	found := match{metric: o.metric, setting: m.clause.getSetting(), isAssignment: kind == separatorEquals}
	for _, word := range qualifiers {
		found.isSummary = found.isSummary || summaryWords[strings.ToLower(word)]
		if targetWords[strings.ToLower(word)] {
			found.setting = max(found.setting, settingStrong)
		}
	}
	var isReport, hasLabel bool
	found.origin, isReport = classifySentence(before.stopWord, kind, string(m.text[start:scanNumber(m.text, start)]))
	if m.clause.isRecalled {
		found.origin = originProse
	}
	qualifiers = m.addContext(qualifiers, printed)
	m.noteKeySplit(joinLabel(qualifiers, string(printed)))
	found.label, hasLabel = m.format.names[o.metric].resolveLabel(printed, qualifiers)
	if m.hasCounter {
		start, found.isMeter = findRunningAverage(m.text, start)
	}
	found.value = m.runs.locate(start)
	return found, isReport && hasLabel && found.setting != settingCertain
}

// addContext puts the qualifiers from the rest of the line and from its section before those next to a name.
func (m *matcher) addContext(qualifiers []string, name []byte) []string {
	qualifiers = slices.Concat(m.clause.getKeyPath(), qualifiers)
	if m.clause.split != "" {
		qualifiers = addSection([]string{m.clause.split}, qualifiers, name)
	}
	if m.usesKeySplits && m.clause.keySplit != "" {
		qualifiers = addSection([]string{m.clause.keySplit}, qualifiers, name)
	}
	return addSection(m.section, qualifiers, name)
}

// findRunningAverage returns the offset of the average in "0.5 (0.6)", or start and false if the value has none.
func findRunningAverage(text []byte, start int) (int, bool) {
	isUnit := func(c byte) bool { return isLetter(c) || c == '%' }
	opener := skip(text, skip(text, scanNumber(text, start), isUnit), isBlank)
	if at(text, opener) != '(' {
		return start, false
	}
	average := skip(text, opener+1, isBlank)
	average += len(averagePrefix.Find(text[average:min(len(text), average+maxWordLength)]))
	end := scanNumber(text, average)
	if end == average || at(text, skip(text, end, isUnit)) != ')' {
		return start, false
	}
	return average, true
}

var averagePrefix = regexp.MustCompile(`^(?i:avg|average|mean)[ :=]+`)

// findExactMatch recognises a line that is exactly NAME=NUMBER, as the sidecar prints it, whatever characters NAME has.
func (f *Format) findExactMatch(text []byte) (metric, valueStart int, ok bool) {
	valueStart = bytes.LastIndexByte(text, '=') + 1
	if valueStart == 0 || valueStart == len(text) || scanNumber(text, valueStart) != len(text) {
		return 0, 0, false
	}
	metric = f.findMetric(text[:valueStart-1])
	return metric, valueStart, metric >= 0
}

// findLineMatches returns the matches of a whole line.
func (m *matcher) findLineMatches(isExcluded bool) []match {
	metric, valueStart, isExact := m.format.findExactMatch(m.text)
	if isExcluded && !isExact {
		return nil
	}
	matches := m.findMatches(0, len(m.text))
	if !isExact {
		return matches
	}
	// The line also reports another metric only if it names a data split, as "val loss=1" does for loss.
	matches = slices.DeleteFunc(matches, func(other match) bool {
		return other.metric == metric || findSplit(trimName(m.format.specs[other.metric].Name, other.label.Text)) == ""
	})
	p := &m.format.names[metric]
	exact := match{metric: metric, isAssignment: true, value: m.runs.locate(valueStart)}
	exact.label, _ = p.resolveLabel(p.name, addSection(m.section, nil, p.name))
	return append(matches, exact)
}
