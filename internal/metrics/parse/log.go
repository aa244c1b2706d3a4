package parse

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
)

// Log holds the metrics parsed from the log of one run of a container. It accepts overlapping streams of that log,
// and counts each line once. It is safe for concurrent use.
type Log struct {
	mu      sync.Mutex
	scanner *scanner
	cursor  regatta.Cursor
	hasGap  bool
}

// NewLog returns an empty Log.
func NewLog(format *Format) *Log { return &Log{scanner: newScanner(format)} }

// Summary is the state of a Log, without its curves.
type Summary struct {
	Metrics   []Metric // The order is that of the Format.
	LastLines []string
	// NearestLine is the line most similar to a report of the objective, while the objective has no value.
	NearestLine string
	// Candidates lists names under which the output does report numbers, while the first metric has no value.
	// Each works as a metric's name. They are sorted by similarity to the objective.
	Candidates []string
	// Gap is set if some lines could not be read.
	Gap bool
}

// GetSummary returns the state of the log.
func (l *Log) GetSummary() Summary {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := Summary{LastLines: l.scanner.hints.getLastLines(), NearestLine: strings.ToValidUTF8(l.scanner.hints.nearestLine, ""), Gap: l.hasGap}
	for i := range l.scanner.metrics {
		s.Metrics = append(s.Metrics, l.scanner.metrics[i].summarize())
	}
	if objective := l.scanner.metrics[0]; objective.selected == nil {
		s.Candidates = l.scanner.samples.getCandidates(objective.spec)
	}
	return s
}

// GetObjectiveCurve returns the curve of the first metric, which is empty while that has no value.
func (l *Log) GetObjectiveCurve() []regatta.Point {
	l.mu.Lock()
	defer l.mu.Unlock()
	selected := l.scanner.metrics[0].selected
	if selected == nil {
		return nil
	}
	return removeCounters(selected.getPoints())
}

// GetCursorTime returns the time from which the next stream must start, which is zero at first.
func (l *Log) GetCursorTime() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cursor.Ties == 0 {
		return time.Time{}
	}
	return time.Unix(0, l.cursor.UnixNano).Truncate(time.Second)
}

// MarkGap records that some lines could not be read.
func (l *Log) MarkGap() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hasGap = true
}

// MarkEnded counts what the progress bars last showed, for a log whose remainder is not available.
func (l *Log) MarkEnded() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.scanner.flushPending()
}

// Read parses a stream of timestamped lines that starts at or before the cursor, and calls onProgress whenever it has
// consumed all buffered lines. isFinal means that the container terminated before the stream was opened, so that a
// last line without a newline is complete.
func (l *Log) Read(stream io.Reader, isFinal bool, onProgress func()) error {
	l.mu.Lock()
	r := streamReader{log: l, resumeAfter: l.cursor}
	l.mu.Unlock()
	lines := bufio.NewReaderSize(stream, 16<<10)
	for {
		chunk, err := lines.ReadSlice('\n')
		isPartial := errors.Is(err, bufio.ErrBufferFull)
		switch {
		case err == nil, isPartial:
		case !errors.Is(err, io.EOF):
			l.discardPartialLine()
			return err
		case isFinal:
			return r.consumeChunk(chunk, false, true)
		default:
			l.discardPartialLine()
			return nil
		}
		if err := r.consumeChunk(chunk, isPartial, false); err != nil {
			return err
		}
		if !isPartial && !r.isDuplicate && lines.Buffered() == 0 {
			onProgress()
		}
	}
}

func (l *Log) discardPartialLine() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.scanner.dropLine()
}

// streamReader is the state of one call to Read.
type streamReader struct {
	log         *Log
	resumeAfter regatta.Cursor // This was the log's cursor when the stream was opened.
	timestamps  timestampParser

	// These fields describe the current line.
	position    regatta.Cursor
	timestamp   time.Time
	isMidLine   bool
	isDuplicate bool // An earlier stream has counted the line.
}

// consumeChunk parses a line or part of one. isPartial means that the line continues, and isLast that the log ends here.
func (r *streamReader) consumeChunk(chunk []byte, isPartial, isLast bool) error {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if !r.isMidLine && len(chunk) > 0 {
		prefix, text, _ := bytes.Cut(chunk, []byte(" "))
		timestamp, err := r.timestamps.parse(prefix)
		if err != nil { // The kubelet reports its own errors in the stream.
			return fmt.Errorf("log stream has a line without a timestamp: %.200s", chunk)
		}
		r.startLine(timestamp)
		chunk = text
	}
	hasLine := r.isMidLine || len(chunk) > 0
	r.isMidLine = isPartial
	if !r.isDuplicate {
		l.scanner.write(bytes.TrimSuffix(chunk, []byte("\n")), r.timestamp, isPartial)
	}
	if isPartial {
		return nil
	}
	if hasLine && !r.isDuplicate {
		l.cursor = r.position
	}
	if isLast || !r.isDuplicate {
		l.scanner.endLine(r.timestamp, isLast)
	}
	return nil
}

// startLine advances the position and sets isDuplicate. Timestamps can repeat and, between standard output and standard
// error, decrease slightly, so a position is the highest timestamp so far and the number of lines since it first appeared.
func (r *streamReader) startLine(timestamp time.Time) {
	r.timestamp = timestamp
	hasReachedCursor := r.position.UnixNano >= r.resumeAfter.UnixNano
	if unixNano := timestamp.UnixNano(); unixNano > r.position.UnixNano {
		r.position = regatta.Cursor{UnixNano: unixNano}
	}
	r.position.Ties++
	if !hasReachedCursor && r.position.UnixNano > r.resumeAfter.UnixNano {
		r.log.hasGap = true // Log rotation has removed the line at the cursor.
	}
	isCountedTie := r.position.UnixNano == r.resumeAfter.UnixNano && r.position.Ties <= r.resumeAfter.Ties
	r.isDuplicate = r.position.UnixNano < r.resumeAfter.UnixNano || isCountedTie
}
