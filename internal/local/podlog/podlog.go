// Package podlog stores containers' output on disk and reads it back.
//
// A file holds exactly what the log API serves with timestamps on: each line starts with a time of
// fixed width and a space.
package podlog

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	stampLayout = "2006-01-02T15:04:05.000000000Z "
	stampWidth  = len(stampLayout)
)

// Path returns the log of a container's latest run, or of the one before, in a pod's directory.
func Path(podDir, container string, previous bool) string {
	if previous {
		return filepath.Join(podDir, container+".previous.log")
	}
	return filepath.Join(podDir, container+".log")
}

// Writer is the log of a running container.
type Writer struct {
	file    *os.File
	midLine bool
	last    time.Time
	buffer  []byte

	mu     sync.Mutex
	grown  chan struct{}
	closed bool
}

// Create starts the log of a container's new run, and keeps the last one as the previous.
func Create(podDir, container string) (*Writer, error) {
	path := Path(podDir, container, false)
	if err := os.MkdirAll(podDir, 0o700); err != nil {
		return nil, err
	}
	if err := os.Rename(path, Path(podDir, container, true)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	return &Writer{file: file, grown: make(chan struct{})}, err
}

// Write appends output. It is for one goroutine.
func (w *Writer) Write(output []byte) (int, error) {
	if now := time.Now().UTC(); now.After(w.last) { // readers resume by time, so it must not go back with the clock
		w.last = now
	}
	stamp := w.last.AppendFormat(make([]byte, 0, stampWidth), stampLayout)
	w.buffer = w.buffer[:0]
	for line := range bytes.Lines(output) {
		if !w.midLine {
			w.buffer = append(w.buffer, stamp...)
		}
		w.buffer, w.midLine = append(w.buffer, line...), line[len(line)-1] != '\n'
	}
	if _, err := w.file.Write(w.buffer); err != nil {
		return 0, err
	}
	w.announce(false)
	return len(output), nil
}

// Close ends the log, and with it those who follow it.
func (w *Writer) Close() error {
	defer w.announce(true)
	return w.file.Close()
}

func (w *Writer) announce(closed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.grown)
	w.grown, w.closed = make(chan struct{}), closed
}

// next returns a channel that is closed at the next write, or nil if there will be none.
func (w *Writer) next() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil
	}
	return w.grown
}

// Options selects part of a log.
type Options struct {
	Timestamps bool
	Since      time.Time
	TailLines  *int64
	// Follow, if it is the file's writer, keeps the copy going until it closes. Idle is called before each wait.
	Follow *Writer
	Idle   func()
}

// Copy writes a log to out.
func Copy(ctx context.Context, out io.Writer, file *os.File, opts Options) error {
	if opts.TailLines != nil {
		if err := seekTail(file, *opts.TailLines); err != nil {
			return err
		}
	}
	buffered := bufio.NewWriter(out)
	in := bufio.NewReaderSize(&tail{ctx, file, opts.Follow, func() {
		if buffered.Flush() == nil && opts.Idle != nil {
			opts.Idle()
		}
	}}, 16<<10)
	since := opts.Since.UTC().AppendFormat(nil, stampLayout)
	for {
		stamp, err := in.Peek(stampWidth)
		to := io.Writer(buffered)
		if err == nil && bytes.Compare(stamp, since) < 0 {
			to = io.Discard
		}
		if err == nil && !opts.Timestamps {
			_, err = in.Discard(stampWidth)
		}
		if err == nil {
			err = copyLine(to, in)
		}
		if errors.Is(err, io.EOF) {
			return buffered.Flush()
		} else if err != nil {
			return err
		}
	}
}

// copyLine passes each part of a line on as it arrives, so that a progress bar moves.
func copyLine(out io.Writer, in *bufio.Reader) error {
	for {
		if _, err := in.Peek(1); err != nil {
			return err
		}
		part, _ := in.Peek(in.Buffered())
		end := bytes.IndexByte(part, '\n')
		if end >= 0 {
			part = part[:end+1]
		}
		if _, err := out.Write(part); err != nil {
			return err
		}
		if _, err := in.Discard(len(part)); err != nil || end >= 0 {
			return err
		}
	}
}

// tail reads a file and, at its end, waits for its writer.
type tail struct {
	ctx    context.Context //nolint:containedctx // Read takes none
	file   *os.File
	writer *Writer
	idle   func()
}

func (t *tail) Read(p []byte) (int, error) {
	for t.writer != nil {
		more := t.writer.next() // before the read, so that no write falls between the two
		if n, err := t.file.Read(p); more == nil || !errors.Is(err, io.EOF) {
			return n, err
		}
		t.idle()
		select {
		case <-more:
		case <-t.ctx.Done():
			return 0, t.ctx.Err()
		}
	}
	return t.file.Read(p)
}

// seekTail moves to the start of the last lines of a file.
func seekTail(file *os.File, lines int64) error {
	size, err := file.Seek(0, io.SeekEnd)
	if lines == 0 {
		return err
	}
	block := make([]byte, 32<<10)
	for end := size; err == nil && end > 0; end -= int64(len(block)) {
		start := max(end-int64(len(block)), 0)
		_, err = file.ReadAt(block[:end-start], start)
		for i := end - start - 1; err == nil && i >= 0; i-- {
			if block[i] != '\n' {
				continue
			}
			if start+i+1 < size { // the newline that ends the file starts no line
				lines--
			}
			if lines <= 0 {
				_, err = file.Seek(start+i+1, io.SeekStart)
				return err
			}
		}
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	return err
}
