package parse

import (
	"bytes"
	"strings"
	"time"
)

const (
	windowLength  = 1 << 20 // A longer line is parsed in windows, so that it is not held in memory.
	overlapLength = 8 << 10 // A report up to this length is still found across two windows.

	cursorUp      = "\x1b[A"
	byteOrderMark = "\ufeff"
)

// scanner splits a container's output into segments for the parser. A carriage return ends a segment,
// since a progress bar redraws its line after one.
type scanner struct {
	*parser
	hints hints

	text              []byte // This is the segment in progress.
	parsedLength      int    // This many bytes of text have been parsed, and remain only as context.
	hasCarriageReturn bool   // A carriage return follows text.
	// lineStart is the state before the current line. It is set only once part of an incomplete line has been parsed.
	lineStart *parserState
}

func newScanner(format *Format) *scanner {
	return &scanner{parser: newParser(format), hints: hints{lowerObjective: strings.ToLower(format.specs[0].Name)}}
}

// write consumes part of a line, without its newline. isPartial means that the line continues.
func (s *scanner) write(part []byte, timestamp time.Time, isPartial bool) {
	for len(part) > 0 {
		text, rest, found := bytes.Cut(part, []byte("\r"))
		if s.hasCarriageReturn && len(text) > 0 {
			s.saveLineStart(isPartial)
			s.endSegment(timestamp, true)
		}
		s.text = append(s.text, text...)
		s.hasCarriageReturn, part = s.hasCarriageReturn || found, rest
	}
	if len(s.text) >= windowLength && !s.hasCarriageReturn {
		s.saveLineStart(isPartial)
		s.text = stripEscapes(s.text)
		s.parsedLength = min(s.parsedLength, len(s.text))
		to := max(len(s.text)-overlapLength, s.parsedLength)
		s.parsePart(segment{text: s.text, time: timestamp}, s.parsedLength, to)
		context := min(to, maxLookBehind)
		s.text, s.parsedLength = append(s.text[:0], s.text[to-context:]...), context
	}
}

// saveLineStart makes it possible to undo the current line, if the stream can still break before its end.
func (s *scanner) saveLineStart(isPartial bool) {
	if isPartial && s.lineStart == nil {
		s.lineStart = s.clone()
	}
}

func (s *scanner) endSegment(timestamp time.Time, isOverwritten bool) {
	s.Nested = bytes.HasSuffix(s.text, []byte(cursorUp))
	text := bytes.TrimPrefix(stripEscapes(s.text), []byte(byteOrderMark))
	current := segment{text: text, isOverwritten: isOverwritten || s.Nested, time: timestamp}
	if s.parsedLength > 0 {
		s.parsePart(current, min(s.parsedLength, len(text)), len(text))
	} else {
		s.parseSegment(current)
	}
	s.hints.observeSegment(text, s.metrics[0].selected == nil && len(s.Pending) == 0)
	s.text, s.parsedLength, s.hasCarriageReturn = s.text[:0], 0, false
}

// endLine ends a line at its newline, or at the end of the output if isLast is set.
func (s *scanner) endLine(timestamp time.Time, isLast bool) {
	keepsBlankLine := !s.Nested && !isLast
	if len(s.text) > 0 || keepsBlankLine {
		s.endSegment(timestamp, false)
	}
	s.lineStart, s.hasCarriageReturn = nil, false
	if isLast {
		s.flushPending()
		s.samples.isComplete = true
	} else if s.Nested {
		return
	}
	s.countFinishedBars()
	s.hints.endLine()
}

// dropLine discards a line that was truncated and will be read again.
func (s *scanner) dropLine() {
	s.text, s.parsedLength, s.hasCarriageReturn = s.text[:0], 0, false
	if s.lineStart != nil {
		s.parserState, s.lineStart = *s.lineStart, nil
	}
}
