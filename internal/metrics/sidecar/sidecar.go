// Package sidecar is the program of the metrics sidecar container. It prints what a trial writes to files or serves to
// Prometheus, so that those metrics reach the controller as printed ones do: through a container log.
package sidecar

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// Command is the argument that runs this program as the sidecar. A mode, a path or URL, and the metric names follow it.
const Command = "relay"

// OnceCommand is like Command, for a sidecar that starts after the trial's container has terminated. It polls once and exits.
const OnceCommand = "relay-once"

// SnapshotCommand is like Command, but exits once the snapshot at EnvSnapshotPath exists.
const SnapshotCommand = "relay-snapshot"

// The modes select the source of the metrics.
const (
	ModeText       = "text"
	ModeJSON       = "json"
	ModeEvents     = "events"
	ModePrometheus = "prometheus"
	// ModeInPlace reads text or events wherever a local process writes them, and excludes what was there before the sidecar started.
	ModeInPlace = "in-place"
)

const (
	minPollInterval = 100 * time.Millisecond
	maxPollInterval = time.Second
)

// source is where a trial publishes its metrics.
type source interface {
	// poll prints what is new since the previous call. isLast is set once the trial will write nothing more.
	poll(out io.Writer, isLast bool) error
}

// Main runs the sidecar and exits the process if args starts with one of its commands. Otherwise it returns.
func Main(args []string) {
	isSidecar := len(args) >= 3 && (args[0] == Command || args[0] == OnceCommand || args[0] == SnapshotCommand)
	if !isSidecar {
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	if args[0] == OnceCommand {
		stop()
	}
	// The local node starts the trial after the first output, so the signal handler and the source must exist before the banner.
	mode, location, metricNames := args[1], args[2], args[3:]
	var metrics source
	switch snapshotPath := os.Getenv(EnvSnapshotPath); {
	case args[0] == OnceCommand:
		metrics = newWholeFileSource(mode, location, metricNames)
	case snapshotPath != "":
		metrics = newSnapshotSource(mode, location, metricNames, snapshotPath)
	default:
		metrics = newSource(mode, location, metricNames)
	}
	if args[0] == SnapshotCommand {
		os.Exit(0)
	}
	fmt.Print(formatBanner(location))
	if err := pollUntilDone(ctx, os.Stdout, metrics); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// formatBanner returns the sidecar's first line, which is all that its log holds if no metrics are ever found.
func formatBanner(location string) string { return "(nothing has been written to " + location + ")\n" }

// newSource returns the source for a mode. location is a URL in ModePrometheus, and otherwise a path.
func newSource(mode, location string, metricNames []string) source {
	if mode == ModePrometheus {
		return &prometheusSource{url: location, selectors: metricNames, lastValues: map[string]string{}, notes: noteSet{}}
	}
	return newFileSource(mode, location, metricNames)
}

// pollUntilDone polls a last time after ctx is done, which happens when the trial's own containers have terminated.
func pollUntilDone(ctx context.Context, out io.Writer, metrics source) error {
	buffered := bufio.NewWriter(out)
	for {
		isLast, start := ctx.Err() != nil, time.Now()
		if err := errors.Join(metrics.poll(buffered, isLast), buffered.Flush()); err != nil || isLast {
			return err
		}
		// The interval grows with the duration of a poll, so that a large directory does not use a whole core.
		select {
		case <-ctx.Done():
		case <-time.After(min(max(minPollInterval, 5*time.Since(start)), maxPollInterval)):
		}
	}
}

// noteSet holds the diagnostic notes that have been printed.
type noteSet map[string]bool

func (s noteSet) printOnce(out io.Writer, note string) {
	if !s[note] {
		s[note] = true
		fmt.Fprintf(out, "(%s)\n", note)
	}
}
