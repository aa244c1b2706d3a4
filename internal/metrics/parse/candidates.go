package parse

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

const (
	maxCandidateCount = 12
	// maxTestedNameCount bounds the words that are tried as names.
	maxTestedNameCount = 48
	maxSampleSize      = 96 << 10
	sampleOverhead     = 48 // bytes
)

// lineSamples keeps one line of each shape while the objective is missing, to find the names that the output does report.
type lineSamples struct {
	lines      []lineSample
	size       int
	totalCount int  // of the lines ever added
	isComplete bool // the output has ended

	candidates   []string
	checkedCount int // totalCount when candidates was computed
}

// lineSample is a line with the sections that were open before it, whose headings may have an old shape.
type lineSample struct {
	text     []byte
	sections []section
}

func (s *lineSamples) add(text []byte, sections []section) {
	line := lineSample{slices.Clone(text[:min(len(text), maxShapeLength)]), slices.Clone(sections)}
	s.lines, s.size, s.totalCount = append(s.lines, line), s.size+len(line.text)+sampleOverhead, s.totalCount+1
	for s.size > maxSampleSize {
		s.lines, s.size = s.lines[1:], s.size-len(s.lines[0].text)-sampleOverhead
	}
}

// getCandidates returns the candidates for an objective. While the output continues, they are computed again only
// after the samples have grown by an eighth, so that polling a verbose trial stays cheap.
func (s *lineSamples) getCandidates(objective MetricSpec) []string {
	addedCount := s.totalCount - s.checkedCount
	isDue := s.isComplete || addedCount > s.checkedCount/8
	if addedCount > 0 && isDue {
		s.candidates, s.checkedCount = findCandidates(objective, s.lines), s.totalCount
	}
	return slices.Clone(s.candidates)
}

// findCandidates parses lines with their own words as the metrics, so that each candidate is known to work as a name.
func findCandidates(objective MetricSpec, lines []lineSample) []string {
	names := sortBySimilarity(objective.Name, findPossibleNames(lines))
	if len(names) == 0 {
		return nil
	}
	specs := make([]MetricSpec, min(len(names), maxTestedNameCount))
	for i := range specs {
		specs[i] = MetricSpec{Name: names[i], ParameterValues: objective.ParameterValues}
	}
	format, _ := NewFormatForMetrics(specs, nil) // only a filter or an aggregation can be invalid
	format.namesSettingKey = false
	p := newParser(format)
	for _, line := range lines {
		p.Context.Sections = slices.Clone(line.sections)
		p.parseSegment(segment{text: line.text})
	}
	p.flushPending()
	var labels []string
	for _, m := range p.metrics {
		for _, s := range m.series {
			text := m.getLabel(s).Text
			if s.origin <= originProgress && !slices.Contains(labels, text) && !mayHoldSecret(text) {
				labels = append(labels, text)
			}
		}
	}
	labels = sortBySimilarity(objective.Name, labels)
	return labels[:min(len(labels), maxCandidateCount)]
}

// possibleName matches a word such as "Acc@1", "val/loss" or "metrics/mAP50(B)".
var possibleName = regexp.MustCompile(`\pL[\pL\d_@/.-]*[\pL\d](?:\(\pL\))?|\pL`)

// findPossibleNames returns the distinct words that precede a number or can be the title of a column.
func findPossibleNames(lines []lineSample) []string {
	var names []string
	seen := map[string]bool{}
	for i, sample := range lines {
		line := sample.text
		hasColumns := findDelimiter(line) != delimiterBlanks || len(appendAlignedCells(nil, line, 2)) > 1
		precedesRow := i+1 < len(lines) && hasNumberWord(lines[i+1].text)
		isHeader := (hasColumns || precedesRow) && !hasNumberWord(getTableText(line, true))
		for _, location := range possibleName.FindAllIndex(line, -1) {
			name := string(line[location[0]:location[1]])
			hasValue := isHeader || precedesNumber(line, location[0], location[1])
			if hasValue && !seen[name] && mayBeMetricName(name) {
				seen[name] = true
				names = append(names, name)
			}
		}
	}
	return names
}

func mayBeMetricName(name string) bool {
	lower := strings.ToLower(name)
	isCounter := counterWords[lower] || identifierWords[lower] || isNumberedCounter(lower)
	isOther := settingKeys[lower] || isSentenceWord(lower) || strings.HasSuffix(lower, ".py")
	return !isCounter && !isOther && !mayHoldSecret(name)
}

func precedesNumber(line []byte, start, end int) bool {
	_, end = readSuffix(line, end)
	_, next, hasSeparator := readSeparator(line, start, end)
	_, isNumber := findNumberStart(line, next)
	return hasSeparator && isNumber
}

// mayHoldSecret reports whether text has a word that is more like a key or a digest than a name.
// Candidates are shown to users who may not read the log.
func mayHoldSecret(text string) bool {
	const maxPartLength = 20
	parts := strings.FieldsFunc(text, func(r rune) bool { return r < 0x80 && !isLetter(byte(r)) && !isDigit(byte(r)) })
	hasLongPart := slices.ContainsFunc(parts, func(part string) bool { return len(part) > maxPartLength })
	return hasLongPart || isDigest(text) || len(text) > 2*maxWordLength
}

// sortBySimilarity sorts names by decreasing similarity to objective.
func sortBySimilarity(objective string, names []string) []string {
	objective = strings.ToLower(objective)
	similarity := map[string]float64{}
	for _, name := range names {
		lower := strings.ToLower(name)
		similarity[name] = computeSimilarity(lower, objective)
		if strings.Contains(lower, objective) || isAbbreviation(lower, objective) {
			similarity[name]++
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(similarity[b], similarity[a]) })
	return names
}
