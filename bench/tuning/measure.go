package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/regatta-ml/regatta/bench/internal/meter"
)

// startedFile is created by the first trial, and left alone by the rest.
const startedFile = "started"

const trialScript = "test -e " + startedFile + " || : > " + startedFile + "; echo loss="

// measure runs a command in a new directory, and checks that its output has some text.
func measure(ctx context.Context, stdin, want, program string, args ...string) (result, error) {
	dir, err := os.MkdirTemp("", "regatta-bench")
	if err != nil {
		return result{}, err
	}
	defer os.RemoveAll(dir)
	var output bytes.Buffer
	cmd, err := meter.Command(ctx, dir, program, args...)
	if err != nil {
		return result{}, err
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewBufferString(stdin), &output, &output

	began := time.Now()
	if err := cmd.Start(); err != nil {
		return result{}, err
	}
	sampling, stop := context.WithCancel(ctx)
	peak := make(chan uint64)
	go func() { peak <- meter.PeakMemory(sampling, int32(cmd.Process.Pid)) }()
	err = cmd.Wait()
	total := time.Since(began)
	stop()
	r := result{total: total, peakBytes: <-peak}
	if err != nil || !bytes.Contains(output.Bytes(), []byte(want)) {
		return r, fmt.Errorf("the run did not end with %q (%w):\n%s", want, err, &output)
	}
	started, err := os.Stat(filepath.Join(dir, startedFile))
	if err != nil {
		return r, err
	}
	r.firstTrial = started.ModTime().Sub(began)
	return r, nil
}
