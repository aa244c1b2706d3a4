package sidecar

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
)

const (
	maxLineBytes = 1 << 20
	// maxHeaderBytes bounds the search for a table's header at the start of a file.
	maxHeaderBytes = 64 << 10
)

var (
	// numericToken matches a token that starts as a number does. A digit inside a name, as in top-1 or mAP50, does not match.
	numericToken = regexp.MustCompile(`(?i)(^|[\s,;|=:"'(\[{])[-+]?(\.?\d|(nan|inf|infinity)\b)`)
	numberSuffix = regexp.MustCompile(`^[\d.eE+-]+\s*$`)
)

// printLines prints the complete lines of a text file after the cursor, and an unterminated one if isLast is true.
// With onlyObjects, it omits lines that do not end as a JSON object does.
func printLines(out io.Writer, file io.ReaderAt, position *cursor, onlyObjects, isLast bool) error {
	offset := position.offset
	defer func() { position.advance(file, offset) }()
	reader := bufio.NewReaderSize(io.NewSectionReader(file, offset, 1<<62), maxLineBytes)
	for isFirst := true; ; isFirst = false {
		line, err := reader.ReadSlice('\n')
		isAtEnd := errors.Is(err, io.EOF)
		isLastLine := isLast && len(line) > 0
		if isAtEnd && !isLastLine {
			return nil
		}
		if err != nil && !isAtEnd && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		if isFirst && position.inherited != nil && offset > 0 {
			if continuesNumber(file, offset, line) {
				*position = cursor{}
				err := printLines(out, file, position, onlyObjects, isLast)
				offset = position.offset
				return err
			}
			if _, err := out.Write(findHeader(file, offset)); err != nil {
				return err
			}
		}
		offset += int64(len(line))
		if onlyObjects && !bytes.HasSuffix(bytes.TrimSpace(line), []byte("}")) {
			continue
		}
		if _, err := out.Write(line); err != nil {
			return err
		}
	}
}

// continuesNumber reports whether the text at offset completes a number that starts before it. If so, the file was
// rewritten and not appended to, as when loss=0.15 replaces loss=0.1.
func continuesNumber(file io.ReaderAt, offset int64, text []byte) bool {
	previous := make([]byte, 1)
	_, err := file.ReadAt(previous, offset-1)
	followsDigit := err == nil && '0' <= previous[0] && previous[0] <= '9'
	return followsDigit && numberSuffix.Match(text)
}

// findHeader returns the first line before end that is neither blank nor a comment, unless it holds a number.
// The rows that a trial appends to a table need that line, and it cannot add a value of an earlier trial.
func findHeader(file io.ReaderAt, end int64) []byte {
	start, _ := io.ReadAll(io.NewSectionReader(file, 0, min(end, maxHeaderBytes))) // A partial read is enough.
	for line := range bytes.Lines(start) {
		text := bytes.TrimSpace(line)
		if len(text) == 0 || text[0] == '#' {
			continue
		}
		if numericToken.Match(text) || !bytes.HasSuffix(line, []byte("\n")) {
			return nil
		}
		return line
	}
	return nil
}
