package parse

import (
	"bytes"
	"slices"
	"strings"
)

// maxTableGap is the number of other lines after which a table has ended, unless its rows are unmistakable.
const maxTableGap = 3

// tableState is the header that rows are read under. Its exported fields are stored in checkpoints.
type tableState struct {
	Header  []byte `json:",omitempty"`
	HasRows bool   `json:",omitempty"`
	// Gap counts the lines since the header or the last row.
	Gap int `json:",omitempty"`
	// NextHeader is the previous line, if it can be the header of another table. The JSON key is in stored checkpoints.
	NextHeader []byte `json:"Rival,omitempty"`

	layout *tableLayout // derived from Header; nil if there is no table
}

// tableLayout is the analysis of a header. It is immutable.
type tableLayout struct {
	header    []byte
	delimiter byte
	// splits holds the ways to split the header, since a space may separate columns or the words of one title.
	splits     []headerSplit
	hasCounter bool // a column counts epochs or steps
	isSentence bool // only single spaces separate its words, so it may be no header at all
}

type headerSplit struct {
	cells    []cell
	columns  []column
	counters counterColumns
}

// column is a column whose title matches a metric's name.
type column struct {
	metric     int
	index      int
	printed    []byte // the occurrence of the name in the title
	qualifiers []string
	label      label // in a row without qualifiers; empty if the name needs some
}

// newTableLayout analyses a header. It returns nil if the line cannot be one.
func newTableLayout(format *Format, header []byte) *tableLayout {
	if bytes.ContainsAny(header, "={}") {
		return nil
	}
	l := &tableLayout{header: slices.Clone(header), delimiter: findDelimiter(header)}
	if l.delimiter != delimiterBlanks {
		l.addSplit(format, appendDelimitedCells(nil, header, l.delimiter))
	}
	if l.delimiter == delimiterBlanks || l.delimiter == '\t' {
		wide, narrow := appendAlignedCells(nil, header, 2), appendAlignedCells(nil, header, 1)
		l.isSentence = len(wide) == 1
		hasProse := slices.ContainsFunc(narrow, func(c cell) bool { return isSentenceWord(strings.ToLower(string(c.getText(header)))) })
		if l.isSentence && hasProse {
			return nil
		}
		l.addSplit(format, wide)
		l.addSplit(format, narrow)
	}
	return l
}

func (l *tableLayout) addSplit(format *Format, cells []cell) {
	split := headerSplit{cells: cells, counters: findCounterColumns(l.header, cells)}
	for index, c := range cells {
		title := trimTitle(c.getText(l.header))
		lower := strings.ToLower(string(title))
		l.hasCounter = l.hasCounter || counterWords[lower] || lower == "#"
		for _, o := range format.findOccurrences(title, 0, len(title)) {
			suffix, end := readSuffix(title, o.end)
			if end != len(title) {
				continue
			}
			found := column{metric: o.metric, index: index, printed: title[o.start:o.end]}
			found.qualifiers = slices.Concat(readPrefix(title[:o.start], false).qualifiers, suffix)
			found.label, _ = format.names[o.metric].resolveLabel(found.printed, found.qualifiers)
			split.columns = append(split.columns, found)
		}
	}
	l.splits = append(l.splits, split)
}

// trimTitle removes the marks around a title: a comment sign, a colon, or the parenthesis that closes a group of columns.
func trimTitle(title []byte) []byte {
	if len(title) > 1 {
		title = bytes.TrimRight(bytes.TrimLeft(title, "#$ "), ":")
	}
	if bytes.IndexByte(title, '(') < 0 {
		return bytes.TrimSuffix(title, []byte(")"))
	}
	return title
}

func (l *tableLayout) hasColumns() bool {
	return slices.ContainsFunc(l.splits, func(s headerSplit) bool { return len(s.columns) > 0 })
}

// row is a line that fits a header.
type row struct {
	text  []byte
	split *headerSplit
	// titles holds the cells before the first column, such as the row names of R and pandas.
	titles []cell
	cells  []cell // one for each cell of split
}

// readRow splits text under the header, with buffer as storage. It is false if text is not a row of this table.
func (l *tableLayout) readRow(text []byte, buffer *[]cell) (row, bool) {
	if l.delimiter != delimiterBlanks {
		*buffer = appendDelimitedCells((*buffer)[:0], text, l.delimiter)
		if len(*buffer) == len(l.splits[0].cells) {
			r := row{text: text, split: &l.splits[0], cells: *buffer}
			return r, l.isNumericRow(r)
		}
		if l.delimiter != '\t' {
			return row{}, false
		}
	}
	*buffer = appendAlignedCells((*buffer)[:0], text, 1)
	cells := *buffer
	wide, narrow := &l.splits[len(l.splits)-2], &l.splits[len(l.splits)-1]
	// Numbers that are aligned with the titles are the best evidence, since a count of cells can match by chance.
	if len(wide.cells) != len(narrow.cells) || len(cells) != len(wide.cells) {
		for _, split := range []*headerSplit{wide, narrow} {
			if r, ok := l.alignRow(text, split, cells, sharesEdge); ok {
				return r, true
			}
		}
	}
	for _, split := range []*headerSplit{narrow, wide} {
		if r := (row{text: text, split: split, cells: cells}); len(cells) == len(split.cells) {
			return r, l.isNumericRow(r)
		}
	}
	if len(cells) == len(wide.cells)+1 && string(cells[0].getText(text)) == "[1]" { // R prints the index of a vector
		r := row{text: text, split: wide, cells: cells[1:]}
		return r, l.isNumericRow(r)
	}
	return l.alignRow(text, wide, cells, overlaps)
}

// alignRow assigns cells to the titles that they are under. It is false if a cell is under no title.
func (l *tableLayout) alignRow(text []byte, split *headerSplit, cells []cell, isUnder func(a, b span) bool) (row, bool) {
	const maxAlignedCellCount = 64
	if l.isSentence || len(cells) > maxAlignedCellCount || len(split.cells) > maxAlignedCellCount {
		return row{}, false
	}
	r := row{text: text, split: split, cells: make([]cell, len(split.cells))}
	firstColumn := split.cells[0].getSpan(l.header).first
	index, alignedCount := 0, 0
	for i, c := range cells {
		current := c.getSpan(text)
		if current.last < firstColumn {
			r.titles = cells[:i+1]
			continue
		}
		offset := slices.IndexFunc(split.cells[index:], func(title cell) bool { return isUnder(current, title.getSpan(l.header)) })
		if offset < 0 {
			return row{}, false
		}
		r.cells[index+offset] = c
		index, alignedCount = index+offset+1, alignedCount+1
	}
	return r, alignedCount >= 2 && l.isNumericRow(r)
}

// isNumericRow reports whether numbers dominate a row, apart from a prefix that the header has too, such as a log level.
func (l *tableLayout) isNumericRow(r row) bool {
	numberCount, wordCount := 0, 0
	for i, c := range r.cells {
		switch text := c.getText(r.text); {
		case isNumericCell(text):
			numberCount++
		case isMissingCell(text), bytes.Equal(text, r.split.cells[i].getText(l.header)):
		case bytes.IndexByte(text, '=') >= 0, text[len(text)-1] == ':':
			return false
		case !isSplitWord(string(bytes.ToLower(text))):
			wordCount++
		}
	}
	isRecord := l.delimiter != delimiterBlanks && len(r.cells) > 2 && l.hasCounter
	return numberCount > wordCount || isRecord && numberCount >= 2
}

// getRowQualifiers returns the words that identify the subject of a row: a data split or, if rows are not steps, the row's title.
func (l *tableLayout) getRowQualifiers(r row) []string {
	var qualifiers []string
	isTitle := !l.hasCounter
	for i := range len(r.titles) + len(r.cells) {
		var text []byte
		if i < len(r.titles) {
			text = r.titles[i].getText(r.text)
		} else {
			text = r.cells[i-len(r.titles)].getText(r.text)
		}
		switch {
		case isMissingCell(text):
		case !isNumericCell(text):
			words := getKeyQualifiers(string(text))
			namesSplit := len(words) == 1 && isSplitWord(strings.ToLower(words[0]))
			if isTitle || namesSplit {
				qualifiers = append(qualifiers, words...)
			}
		case isTitle && i == 0 && len(r.titles) == 1 && len(text) <= 3:
			return []string{"row", string(text)}
		default:
			isTitle = false
		}
	}
	return qualifiers[:min(len(qualifiers), maxQualifierCount)]
}

// parseCell returns the value of a cell. Between semicolons or tabs, a comma in a number is a decimal comma.
func (l *tableLayout) parseCell(text []byte) (parsedValue, bool) {
	start, isNumber := findNumberStart(text, 0)
	if !isNumber {
		return parsedValue{}, false
	}
	value, ok := parseValue(text, start, false)
	hasDecimalComma := !ok && l.delimiter != delimiterBlanks && bytes.Count(text, []byte(",")) == 1 && bytes.IndexByte(text, '.') < 0
	isAmbiguousComma := ok && value.mayBeDecimalComma && l.delimiter == ';'
	if hasDecimalComma || isAmbiguousComma {
		return parseValue(bytes.Replace(text, []byte(","), []byte("."), 1), start, false)
	}
	return value, ok
}

// observeHeader handles a line without numbers. If it has a column for a metric, it is the header from now on.
func (t *tableState) observeHeader(format *Format, text []byte, mayHoldName bool) {
	if t.layout != nil && bytes.Equal(text, t.Header) {
		t.Gap, t.NextHeader = 0, t.NextHeader[:0]
		return
	}
	if mayHoldName {
		layout := newTableLayout(format, text)
		hasColumns := layout != nil && layout.hasColumns()
		// A sentence that mentions the metric does not interrupt a table.
		isInsideTable := t.HasRows && !t.layout.isSentence
		isInterruption := hasColumns && layout.isSentence && isInsideTable
		if hasColumns && !isInterruption {
			*t = tableState{Header: layout.header, layout: layout}
			return
		}
	}
	t.observeOtherLine()
	if t.HasRows {
		t.NextHeader = append(t.NextHeader, text...)
	}
}

// observeOtherLine handles a line that is not a row.
func (t *tableState) observeOtherLine() {
	if t.layout == nil {
		return
	}
	t.Gap, t.NextHeader = min(t.Gap+1, maxTableGap+1), t.NextHeader[:0]
	isUnmistakable := t.layout.hasCounter && (t.HasRows || !t.layout.isSentence) || t.HasRows && t.layout.delimiter != delimiterBlanks
	hasEnded := t.Gap > maxTableGap || t.layout.isSentence
	if hasEnded && !isUnmistakable {
		*t = tableState{}
	}
}

// startsNextTable reports whether text is the first row of another table, whose header is the previous line.
func (t *tableState) startsNextTable(format *Format, text []byte) bool {
	if len(t.NextHeader) == 0 {
		return false
	}
	layout := newTableLayout(format, t.NextHeader)
	if layout == nil {
		return false
	}
	_, isRow := layout.readRow(text, new([]cell))
	isHeader := !layout.isSentence || layout.hasCounter
	return isHeader && isRow
}
