package podruntime

import (
	"bufio"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

// Output copies a container's output to its log. Standard output and standard error share one pipe, which keeps their order.
type Output struct {
	Pipe *os.File
	// Started is set at the first byte or at the end of an empty output, and Copied at the end.
	Started, Copied Latch
	// ByteCount is the amount of output that has been read.
	ByteCount atomic.Int64

	err error
}

// NewOutput also returns the write end of the pipe, which the caller closes.
func NewOutput() (*Output, *os.File, error) {
	reader, writer, err := os.Pipe()
	return &Output{Pipe: reader, Started: NewLatch(), Copied: NewLatch()}, writer, err
}

// Read reads from the pipe and counts the bytes.
func (o *Output) Read(buffer []byte) (int, error) {
	count, err := o.Pipe.Read(buffer)
	o.ByteCount.Add(int64(count))
	return count, err
}

// CopyTo writes the output to log, and kills the container if that fails.
func (o *Output) CopyTo(log io.Writer, container Container) {
	defer o.Copied.Set()
	defer o.Pipe.Close()
	reader := bufio.NewReaderSize(o, 32<<10)
	_, _ = reader.Peek(1) // The next read returns the same error.
	o.Started.Set()
	_, o.err = io.Copy(log, reader)
	if errors.Is(o.err, os.ErrDeadlineExceeded) {
		_, o.err = log.Write(readBuffered(o.Pipe))
	}
	if o.err != nil {
		container.Stop(true)
	}
}

// Finish returns once all that has been written is stored. It does not wait for the pipe to close, which a process that
// has left the group would delay: until the exit is recorded, a kill of the cluster would run the container again.
func (o *Output) Finish() error {
	_ = o.Pipe.SetReadDeadline(time.Now()) // It fails only if the copy has ended.
	<-o.Copied.Done
	return o.err
}

// readBuffered returns what a pipe holds, without waiting for more.
func readBuffered(pipe *os.File) []byte {
	const maxPipeCapacity = 1 << 20
	conn, err := pipe.SyscallConn()
	if err != nil {
		return nil
	}
	var data []byte
	_ = conn.Control(func(fd uintptr) { // It fails only for a closed file.
		for block := make([]byte, 16<<10); len(data) < maxPipeCapacity; {
			count, _ := syscall.Read(int(fd), block)
			if count <= 0 {
				return
			}
			data = append(data, block[:count]...)
		}
	})
	return data
}
