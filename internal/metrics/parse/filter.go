package parse

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

// capture is a value that a filter has matched.
type capture struct {
	metric int
	value  string
	offset int
}

// findCaptures returns the values whose first group starts in text[from:to]. The rest of text is their context.
func (f *Format) findCaptures(text []byte, from, to int) []capture {
	hasName := slices.ContainsFunc(f.names, func(p namePattern) bool { return bytes.Contains(text, p.name) })
	var captures []capture
	seenOffsets := map[int]bool{} // Two filters that match one value count it once.
	for i, filter := range f.filters {
		if !hasName && filter.NumSubexp() > 1 {
			continue
		}
		for _, groups := range filter.FindAllSubmatchIndex(text, -1) {
			if groups[2] < from || groups[2] >= to {
				continue
			}
			c, ok := f.readCapture(filter, text, groups)
			if !ok || seenOffsets[c.offset] {
				continue
			}
			captures = append(captures, c)
			if i < len(f.filters)-1 {
				seenOffsets[c.offset] = true
			}
		}
	}
	return captures
}

func (f *Format) readCapture(filter *regexp.Regexp, text []byte, groups []int) (capture, bool) {
	if filter.NumSubexp() == 1 {
		captured := getCapturedValue(text, groups[2], groups[3])
		if _, isFinite := parseFinite(captured); isFinite {
			return capture{value: captured, offset: groups[2]}, true
		}
		// A group such as (\S+) also captures the percent sign or the comma after a number.
		start, isNumber := findNumberStart([]byte(captured), 0)
		value, ok := parseValue([]byte(captured), start, false)
		return capture{value: value.text, offset: groups[2]}, isNumber && ok && !value.mayBeDecimalComma
	}
	name := bytes.TrimSpace(text[groups[2]:groups[3]])
	metric := f.findMetric(name)
	if metric < 0 || groups[4] < 0 || isWordEnd(text, groups[0], groups[2]) {
		return capture{}, false
	}
	captured := getCapturedValue(text, groups[4], groups[5])
	return capture{metric, captured, groups[4]}, captured != ""
}

// isWordEnd reports whether a filter's match starts with a name that it has cut from a longer one,
// as ([\w-]+)= does with val/loss.
func isWordEnd(text []byte, match, name int) bool {
	return match == name && !isBlank(at(text, name)) && continuesName(text[:name])
}

// getCapturedValue returns text[start:end], completed if it stops inside a number: the common
// (-?\d+)(\.\d+)? would read -7.5e-05 as -7.5.
func getCapturedValue(text []byte, start, end int) string {
	start = min(skip(text, start, isBlank), end)
	captured := bytes.TrimSpace(text[start:end])
	numberEnd := scanNumber(text, start)
	if at(text, numberEnd) == ',' && numberEnd-start >= len(captured) {
		if grouped, ok := parseThousands(text, start); ok {
			return grouped.text
		}
	}
	hasSecondPoint := at(text, numberEnd) == '.' && isDigit(at(text, numberEnd+1))
	isWholeToken := !hasSecondPoint && !isDigit(at(text, skip(text, numberEnd, isLetter)))
	if length := numberEnd - start; isWholeToken && length >= max(len(captured), 1) && length <= maxValueLength {
		return normalizeNumber(text[start:numberEnd])
	}
	return strings.ToValidUTF8(string(captured[:min(len(captured), maxValueLength)]), "")
}
