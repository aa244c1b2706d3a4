package parse

import (
	"bytes"
	"unicode/utf8"
)

// cell is a field of a line, without its padding and quotes.
type cell struct{ start, end int }

func (c cell) getText(line []byte) []byte { return line[c.start:c.end] }

// span is the range of terminal columns that a cell covers.
type span struct{ first, last int }

func (c cell) getSpan(line []byte) span {
	first := utf8.RuneCount(line[:c.start])
	return span{first, first + utf8.RuneCount(c.getText(line))}
}

func sharesEdge(a, b span) bool { return a.first == b.first || a.last == b.last }
func overlaps(a, b span) bool   { return a.first < b.last && b.first < a.last }

// The delimiters that are not one literal byte.
const (
	delimiterBlanks = ' '
	delimiterBorder = '|'
)

// findDelimiter returns the delimiter of a header.
func findDelimiter(header []byte) byte {
	commaCount, semicolonCount := bytes.Count(header, []byte(",")), bytes.Count(header, []byte(";"))
	switch {
	case containsAny(header, "|", "│", "┃", "║"):
		return delimiterBorder
	case bytes.IndexByte(header, '\t') >= 0:
		return '\t'
	case semicolonCount > 0 && semicolonCount >= commaCount:
		return ';'
	case commaCount > 0:
		return ','
	default:
		return delimiterBlanks
	}
}

// appendDelimitedCells splits line at each delimiter outside double quotes. Empty cells are kept.
func appendDelimitedCells(cells []cell, line []byte, delimiter byte) []cell {
	start, isQuoted := 0, false
	for i := range line {
		length := 0
		switch c := line[i]; {
		case c == '"':
			isQuoted = !isQuoted
		case isQuoted:
		case c == delimiter:
			length = 1
		case delimiter == delimiterBorder:
			length = getBorderLength(line, i)
		}
		if length > 0 {
			cells = append(cells, trimCell(line, start, i))
			start = i + length
		}
	}
	return append(cells, trimCell(line, start, len(line)))
}

func trimCell(line []byte, start, end int) cell {
	isPadding := func(c byte) bool { return isBlank(c) || c == '"' }
	start = skip(line[:end], start, isPadding)
	return cell{start, max(start, skipBack(line, end, isPadding))}
}

// appendAlignedCells splits line at each tab and each run of at least gap spaces.
func appendAlignedCells(cells []cell, line []byte, gap int) []cell {
	for start := skip(line, 0, isBlank); start < len(line); {
		end, next := start, start
		for {
			end = skip(line, next, func(c byte) bool { return !isBlank(c) })
			next = skip(line, end, isBlank)
			if next == len(line) || next-end >= gap || line[end] == '\t' {
				break
			}
		}
		cells = append(cells, cell{start, end})
		start = next
	}
	return cells
}

// isNumericCell reports whether text starts like a number, a time or a counter.
func isNumericCell(text []byte) bool {
	if at(text, 0) == '[' {
		text = text[1:]
	}
	return scanNumber(text, 0) > 0
}

// isMissingCell reports whether text stands for a missing value.
func isMissingCell(text []byte) bool {
	switch string(text) {
	case "", "-", "--", "*", "+", "NA", "N/A", "n/a", "n.a.", "None", "null", "#na#":
		return true
	default:
		return false
	}
}
