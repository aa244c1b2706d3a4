package parse

import (
	"bytes"
	"slices"
	"strings"
)

// A training loop prints a few kinds of line over and over, with other digits. The shape of a line is its text with
// each run of digits replaced by "0". A line is analysed once for each shape, so that only its numbers are read each time.

const (
	maxShapeLength  = 4 << 10
	maxCacheSize    = 256 << 10 // an estimate, in bytes
	cacheEntrySize  = 256       // an estimate of what an entry or a match needs beside its key
	maxVariantCount = 32
)

// digitRuns holds 0, and then the end of each run of digits in a line.
type digitRuns []int

// runOffset is an offset that is valid in every line of a shape: a distance from the end of a run of digits.
type runOffset struct{ run, distance int }

// noOffset marks what a line does not have.
var noOffset = runOffset{run: -1}

func (r digitRuns) locate(offset int) runOffset {
	following, _ := slices.BinarySearch(r, offset+1)
	return runOffset{following - 1, offset - r[following-1]}
}

func (r digitRuns) resolve(o runOffset) int { return r[o.run] + o.distance }

// appendShape appends the shape of text to shape, and its runs of digits to runs.
func appendShape(shape []byte, runs digitRuns, text []byte) ([]byte, digitRuns) {
	runs = append(runs, 0)
	length := len(shape)
	shape = slices.Grow(shape, len(text))[:length+len(text)]
	for i := 0; i < len(text); length++ {
		c := text[i]
		i++
		if isDigit(c) {
			for i < len(text) && isDigit(text[i]) {
				i++
			}
			if isHexLetter(at(text, i)) {
				letterCount, end := findDigest(text, i, runs[len(runs)-1])
				length, i = length-letterCount, end
			}
			c, runs = '0', append(runs, i)
		}
		shape[length] = c
	}
	return shape[:length], runs
}

// findDigest extends the digits that end at offset end to a whole digest or UUID, which would otherwise give each line
// a new shape. It returns the number of letters that this adds before the digits, down to offset limit, and the new end.
func findDigest(text []byte, end, limit int) (letterCount, digestEnd int) {
	const minDigestLength = 8
	digitsStart := limit + skipBack(text[limit:], end-limit, isDigit)
	start := limit + skipBack(text[limit:], digitsStart-limit, isHexLetter)
	digestEnd = skip(text, end, isDigestByte)
	if digestEnd-start < minDigestLength {
		return 0, end
	}
	return digitsStart - start, digestEnd
}

func isHexLetter(c byte) bool  { return 'a' <= c && c <= 'f' }
func isDigestByte(c byte) bool { return isDigit(c) || isHexLetter(c) || c == '-' }

// analysis is what is known about every line of one shape.
type analysis struct {
	traits lineTraits
	// labelRuns lists the runs of digits that can be part of a name or a label, as in "Acc@5" and "valid_1's".
	labelRuns []int
	variants  []variant
}

// variant holds the matches of the lines that have one section and the same digits in labelRuns.
type variant struct {
	key     string
	matches []match
}

// shapeCache analyses lines.
type shapeCache struct {
	format  *Format
	entries map[string]*analysis
	size    int

	// These describe the line that was last passed to analyze.
	shape   []byte
	runs    digitRuns
	variant []byte
}

// analyze returns the analysis of text, and whether its shape is new.
func (c *shapeCache) analyze(text []byte) (a *analysis, isNew bool) {
	if len(text) > maxShapeLength {
		c.runs = append(c.runs[:0], 0)
		return &analysis{traits: classifyLine(text, c.runs)}, true
	}
	c.shape, c.runs = appendShape(c.shape[:0], c.runs[:0], text)
	if cached := c.entries[string(c.shape)]; cached != nil {
		return cached, false
	}
	if c.entries == nil || c.size > maxCacheSize {
		c.entries, c.size = map[string]*analysis{}, 0
	}
	a = &analysis{traits: classifyLine(text, c.runs)}
	if c.mayHoldName() {
		a.labelRuns = c.findLabelRuns(text)
	} else {
		a.traits.lacksNames = true
	}
	c.entries[string(c.shape)] = a
	c.size += len(c.shape) + cacheEntrySize
	return a, true
}

func (c *shapeCache) mayHoldName() bool {
	return slices.ContainsFunc(c.format.names, func(p namePattern) bool {
		return bytes.Contains(c.shape, p.wordShapes[len(p.wordShapes)-1])
	})
}

// findLabelRuns returns the runs of digits in text on which its matches can depend.
func (c *shapeCache) findLabelRuns(text []byte) []int {
	inName := make([]bool, len(c.shape))
	for _, p := range c.format.names {
		for _, word := range p.wordShapes {
			markOccurrences(inName, c.shape, word)
		}
	}
	var labelRuns []int
	run := 0
	for i, b := range c.shape {
		if b != '0' {
			continue
		}
		run++
		if inName[i] || mayQualify(text, c.runs[run]) {
			labelRuns = append(labelRuns, run)
		}
	}
	return labelRuns
}

// markOccurrences sets marks for the bytes of shape that are part of an occurrence of word, if that has a digit.
func markOccurrences(marks []bool, shape, word []byte) {
	if bytes.IndexByte(word, '0') < 0 {
		return
	}
	for start := range shape {
		if bytes.HasPrefix(shape[start:], word) {
			for i := range word {
				marks[start+i] = true
			}
		}
	}
}

// mayQualify reports whether the run of digits that ends at offset end is part of a word, an index or a quoted key.
func mayQualify(text []byte, end int) bool {
	text = text[max(end-maxLookBehind, 0):min(len(text), end+2)]
	end = min(end, maxLookBehind)
	word, start := getWordBefore(text, end)
	if word == "" || !isDigit(word[0]) {
		return isPlainWord(strings.ToLower(word)) && at(text, start-1) != '='
	}
	previous, _ := getWordBefore(text, max(start-1, 0))
	return indexWords[strings.ToLower(previous)] || isQuote(at(text, end)) && at(text, end+1) == ':'
}

// getMatches returns the matches of the line that was last passed to analyze.
func (c *shapeCache) getMatches(a *analysis, text []byte, section string) []match {
	if a.traits.lacksNames {
		return nil
	}
	c.variant = append(c.variant[:0], section...)
	for _, run := range a.labelRuns {
		c.variant = append(c.variant, 0)
		c.variant = append(c.variant, text[skipBack(text, c.runs[run], isDigestByte):c.runs[run]]...)
	}
	for _, v := range a.variants {
		if v.key == string(c.variant) {
			return v.matches
		}
	}
	m := matcher{format: c.format, text: text, runs: c.runs, section: strings.Fields(section), hasCounter: a.traits.bar.hasBatchCounter}
	matches := m.findLineMatches(a.traits.isDiagnostic)
	if len(text) <= maxShapeLength && len(a.variants) < maxVariantCount {
		a.variants = append(a.variants, variant{string(c.variant), matches})
		c.size += len(c.variant) + cacheEntrySize*(len(matches)+1)
	}
	return matches
}
