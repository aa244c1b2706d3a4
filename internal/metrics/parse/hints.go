package parse

import (
	"bytes"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	lastLineCount = 10
	maxLineLength = 300
	// maxScoredLineCount bounds the slow edit-distance search in the output of a trial that never prints its objective.
	maxScoredLineCount = 20_000
)

// hints keeps the lines that explain a failure or a missing metric: the last ones, and the one most similar to a report
// of the objective.
type hints struct {
	lowerObjective string
	currentLine    []byte                // This is the line as a terminal would show it now.
	lastLines      [lastLineCount][]byte // This is a ring buffer that starts at oldestIndex.
	oldestIndex    int
	nearestLine    string
	nearestScore   float64
	scoredCount    int
}

// observeSegment records a redraw of the current line.
func (h *hints) observeSegment(text []byte, isObjectiveMissing bool) {
	if len(bytes.TrimSpace(text)) == 0 {
		return
	}
	h.currentLine = append(h.currentLine[:0], text[:min(len(text), maxLineLength)]...)
	if !isObjectiveMissing {
		return
	}
	lower := bytes.ToLower(h.currentLine)
	h.scoredCount++
	if h.scoredCount > maxScoredLineCount && !bytes.Contains(lower, []byte(h.lowerObjective)) {
		return
	}
	if score := h.scoreLine(string(lower)); score >= h.nearestScore {
		h.nearestLine, h.nearestScore = string(h.currentLine), score
	}
}

// scoreLine returns the highest similarity between the objective and a word of line, plus a bonus if line has a digit.
func (h *hints) scoreLine(line string) float64 {
	const abbreviationScore, digitBonus = 0.7, 0.25
	score := 0.0
	if strings.Contains(line, h.lowerObjective) {
		score = 1
	} else if h.nearestScore < 1 {
		for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return r < 0x80 && !isWord(byte(r)) }) {
			score = max(score, computeSimilarity(word, h.lowerObjective))
			if isAbbreviation(word, h.lowerObjective) {
				score = max(score, abbreviationScore)
			}
		}
	}
	if strings.ContainsAny(line, "0123456789") {
		score += digitBonus
	}
	return score
}

// computeSimilarity returns 1 for equal words, and 0 for words with nothing in common.
func computeSimilarity(a, b string) float64 {
	return 1 - float64(levenshtein.ComputeDistance(a, b))/float64(max(len(a), len(b)))
}

func isAbbreviation(word, name string) bool { return len(word) >= 3 && strings.Contains(name, word) }

// endLine moves the current line into the ring buffer, and reuses the storage of the line that it replaces.
func (h *hints) endLine() {
	if len(h.currentLine) > 0 {
		h.lastLines[h.oldestIndex], h.currentLine = h.currentLine, h.lastLines[h.oldestIndex][:0]
		h.oldestIndex = (h.oldestIndex + 1) % lastLineCount
	}
}

func (h *hints) getLastLines() []string {
	var lines []string
	for _, line := range slices.Concat(h.lastLines[h.oldestIndex:], h.lastLines[:h.oldestIndex]) {
		if line != nil {
			lines = append(lines, strings.ToValidUTF8(string(line), ""))
		}
	}
	return lines
}
