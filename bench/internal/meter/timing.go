package meter

import (
	"bufio"
	"context"
	"os"
	"slices"
	"strings"
	"time"
)

// Median times something an odd number of times.
func Median(runs int, run func() error) (time.Duration, error) {
	times := make([]time.Duration, runs)
	for i := range times {
		began := time.Now()
		if err := run(); err != nil {
			return 0, err
		}
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return times[runs/2], nil
}

// Serve starts regatta up or regatta ui in a directory, and returns the line that it prints when it is ready, and what stops it.
func Serve(ctx context.Context, dir, regatta, verb string) (line string, stop func(), err error) {
	cmd, err := Command(ctx, dir, regatta, verb)
	if err != nil {
		return "", nil, err
	}
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", nil, err
	}
	line, err = bufio.NewReader(out).ReadString('\n')
	return strings.TrimSpace(line), func() {
		_ = cmd.Process.Signal(os.Interrupt)
		_ = cmd.Wait() // it exits as interrupted
	}, err
}
