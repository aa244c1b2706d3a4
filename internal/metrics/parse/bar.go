package parse

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

// barLayout holds the offsets at which a line shows its progress.
type barLayout struct {
	isBar bool
	// hasBatchCounter is set if the line has a counter in brackets, such as [10/40], that does not count epochs.
	hasBatchCounter bool
	// countsEpochs is set if the bar's own counter counts epochs.
	countsEpochs bool

	epoch   runOffset
	counter runOffset // "10/40" or "10it"
	end     runOffset // set only if other output follows the bar on its line
}

var (
	// barPattern matches the bars of tqdm, Keras, rich and their imitations.
	barPattern = regexp.MustCompile(`\d%\||\[\d[\d:]*(?:<[\d:?]+)?, +[\d.?]+ ?\w+/\w+|` +
		`\d.*(?:[━█╸╺]{3}|\[[=#.>-]{8,} *\]|\[=*>[. ]{4,}\])|(?:[━█─]{3}|\[[=#.>-]{8,} *\]).*\d(?:%|/\d)|^ *\d+/Unknown `)
	// barStatistics matches the start of the brackets that end a tqdm bar.
	barStatistics = regexp.MustCompile(`\[\d[\d:]*[<,]`)
	// epochBarPattern matches a bar that advances once an epoch.
	epochBarPattern = regexp.MustCompile(`(?i)\bepochs?:? +\d+%|epochs?/s|s/epoch|\bepochs?:? +[━█]`)
	// percentageSuffix matches the part of a bar that follows its description.
	percentageSuffix = regexp.MustCompile(`: +\d+%`)
	epochWords       = []string{"epoch", "ep"}
	// repetitionWords precede a counter of something larger than a batch.
	repetitionWords = newWordSet("epoch epochs ep fold cv trial run seed round")
)

func findBarLayout(text []byte, runs digitRuns) barLayout {
	layout := barLayout{epoch: noOffset, counter: noOffset, end: noOffset}
	text = text[:min(len(text), maxShapeLength)]
	mayBeTimed := bytes.IndexByte(text, '[') >= 0 && containsAny(text, "/s", "s/", "[=", "[#", "[.", "[>", "[-")
	layout.isBar = (mayBeTimed || containsAny(text, "%|", "━", "█", "──", "/Unknown")) && barPattern.Match(text)
	if layout.isBar {
		end := findBarEnd(text)
		if skip(text, end, isBlank) < len(text) {
			layout.end = runs.locate(end)
		}
		text = text[:end]
	}
	if start, ok := findNumberAfter(text, epochWords); ok {
		layout.epoch = runs.locate(start)
	}
	if layout.isBar || bytes.IndexByte(text, '/') >= 0 {
		layout.findCounter(text, runs)
	}
	layout.countsEpochs = layout.isBar && layout.epoch == noOffset && epochBarPattern.Match(text)
	return layout
}

// findNumberAfter returns the offset of the first number that follows one of words in any case, and is no percentage.
func findNumberAfter(text []byte, words []string) (offset int, ok bool) {
	for start := 0; start < len(text); {
		end := skip(text, start, isLetter)
		isListed := slices.ContainsFunc(words, func(word string) bool {
			return len(word) == end-start && strings.EqualFold(word, string(text[start:end]))
		})
		if isListed {
			offset = skip(text, end, func(c byte) bool { return isOneOf(c, " :=#_[(") })
			if numberEnd := skip(text, offset, isDigit); numberEnd > offset && at(text, numberEnd) != '%' {
				return offset, true
			}
		}
		start = end + 1
	}
	return 0, false
}

// findCounter takes the first counter after the bar's percentage or, failing that, in the line. It skips counters of epochs.
func (l *barLayout) findCounter(text []byte, runs digitRuns) {
	percentage := 0
	if l.isBar {
		percentage = max(bytes.IndexByte(text, '%'), 0)
	}
	for _, from := range []int{percentage, 0} {
		for start := from; start < len(text); start++ {
			end := skip(text, start, isDigit)
			isFree := !isWord(at(text, start-1)) && at(text, start-1) != '(' // not the "(45/50)" after an accuracy
			if end > start && startsTotal(text, end) && isFree && !countsRepetitions(text, start) {
				l.counter, l.hasBatchCounter = runs.locate(start), at(text, skipBack(text, start, isBlank)-1) == '['
				return
			}
			start = end
		}
	}
}

// startsTotal reports whether the number that ends at offset end is a count, as in "10/40", "10/Unknown" and "10it [".
func startsTotal(text []byte, end int) bool {
	slash := skip(text, end, isBlank)
	total := skip(text, slash+1, isBlank)
	return at(text, slash) == '/' && (isDigit(at(text, total)) || hasPrefixAt(text, total, "Unknown")) || hasPrefixAt(text, end, "it [")
}

func countsRepetitions(text []byte, start int) bool {
	end := skipBack(text, start, func(c byte) bool { return isOneOf(c, " :[") })
	return repetitionWords[strings.ToLower(string(text[skipBack(text, end, isLetter):end]))]
}

// findBarEnd returns the offset after the brackets that end a tqdm bar, or the length of text.
func findBarEnd(text []byte) int {
	location := barStatistics.FindIndex(text)
	if location == nil {
		return len(text)
	}
	depth := 0
	for i := location[0]; i < len(text); i++ {
		switch text[i] {
		case '[':
			depth++
		case ']':
			depth--
		}
		if depth == 0 {
			return i + 1
		}
	}
	return len(text)
}

// getTableText returns the part of a line that can be a row of a table, which for a bar is its description.
func getTableText(text []byte, isBar bool) []byte {
	if !isBar {
		return text
	}
	if location := percentageSuffix.FindIndex(text); location != nil {
		return text[:location[0]]
	}
	return text
}

// redrawKind is the way in which a value is replaced by the next.
type redrawKind uint8

const (
	redrawBar    redrawKind = iota
	redrawStatus            // text without a bar that a carriage return overwrites
	redrawMeter             // a line for each batch, with a running average
)

// position is the progress of a bar. A number that the bar does not show is -1.
type position struct {
	Kind               redrawKind
	Epoch, Done, Total int64
	CountsEpochs       bool
}

func (l *barLayout) readPosition(text []byte, runs digitRuns, kind redrawKind) position {
	p := position{Kind: kind, Epoch: -1, Done: -1, Total: -1, CountsEpochs: l.countsEpochs}
	if l.epoch != noOffset {
		p.Epoch, _ = parseCount(text, runs.resolve(l.epoch))
	}
	if l.counter != noOffset {
		var end int
		p.Done, end = parseCount(text, runs.resolve(l.counter))
		p.Total, _ = parseCount(text, skip(text, end, func(c byte) bool { return c == ' ' || c == '/' }))
	}
	return p
}

// parseCount returns the integer at offset start, or -1, and its end.
func parseCount(text []byte, start int) (count int64, end int) {
	const limit = 1e17 // larger counts are equal, and do not overflow
	for end = start; end < len(text) && isDigit(text[end]); end++ {
		count = min(10*count+int64(text[end]-'0'), limit)
	}
	if end == start {
		return -1, end
	}
	return count, end
}

func (p position) isFinished() bool { return p.Total >= 0 && p.Done >= p.Total }

// isFollowedByNewBar reports whether next belongs to a later epoch or another bar than p.
func (p position) isFollowedByNewBar(next position) bool {
	switch {
	case p.Epoch >= 0 && next.Epoch >= 0:
		return next.Epoch != p.Epoch
	case next.CountsEpochs:
		return next.Done != p.Done
	case next.Kind == redrawMeter && next.Done == p.Done:
		return true
	default:
		return next.Done < p.Done || next.Total != p.Total && p.Total >= 0
	}
}
