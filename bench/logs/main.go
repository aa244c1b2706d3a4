// Logs measures the memory that large logs, and many at once, cost the local cluster. It needs Linux.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/regatta-ml/regatta/bench/internal/meter"
)

// load is some trials that all run at once.
type load struct {
	name   string
	trials int
	script string
}

// Opening the pipe gate waits, at no cost, until every trial has left a byte in the file started.
var loads = []load{
	{"one line", 1, "echo loss={x}"},
	{"a million metric lines", 1, ": {x}; seq 1000000 | sed s/^/loss=/"},
	{"200 MB with no newline", 1, `head -c 200000000 /dev/zero | tr '\0' x; printf ' loss=%s' {x}`},
	{"1,000 streams", 1000, "echo loss={x}; echo >> started; : < gate; echo loss=-{x}"},
}

// allFollowed is long enough for the controller to open the stream of the last trial to start.
const allFollowed = 10 * time.Second

func main() {
	regatta := flag.String("regatta", "bin/regatta", "the program to measure")
	only := flag.String("only", "", "measure only the loads whose names match this")
	flag.Parse()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "LOAD\tCOMMAND\tTIME\tPEAK OF THE CLUSTER\tPEAK OF THE COMMAND")
	for _, l := range loads {
		if !regexp.MustCompile(*only).MatchString(l.name) {
			continue
		}
		if err := l.report(context.Background(), table, *regatta); err != nil {
			log.Fatalf("%s: %v", l.name, err)
		}
	}
	if err := table.Flush(); err != nil {
		log.Fatal(err)
	}
}

// report runs a load and then prints its logs. Each command starts a cluster of its own, so each peak is that command's.
func (l load) report(ctx context.Context, out io.Writer, regatta string) error {
	dir, err := os.MkdirTemp("", "regatta-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := syscall.Mkfifo(filepath.Join(dir, "gate"), 0o600); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go l.openGate(ctx, dir)

	count := strconv.Itoa(l.trials)
	for _, step := range []struct {
		name string
		args []string
	}{
		{"tune", []string{"--name", "bench", "--param", "x=1..9999", "--algorithm", "random", "--minimize", "loss", "--trials", count, "--parallel", count, "--", l.script}},
		{"logs", []string{"bench"}},
		{"logs --tail=1", []string{"bench"}},
	} {
		cmd, err := meter.Command(ctx, dir, regatta, append(strings.Fields(step.name), step.args...)...)
		if err != nil {
			return err
		}
		began := time.Now()
		cluster, command, err := peaks(cmd)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s\t%s\t%.1f s\t%.0f MiB\t%.0f MiB\n", l.name, step.name, time.Since(began).Seconds(), cluster, command)
	}
	return nil
}

func (l load) openGate(ctx context.Context, dir string) {
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if started, err := os.Stat(filepath.Join(dir, "started")); err == nil && started.Size() >= int64(l.trials) {
			time.Sleep(allFollowed)
			gate, err := os.OpenFile(filepath.Join(dir, "gate"), os.O_RDWR, 0)
			if err != nil {
				log.Fatal(err)
			}
			<-ctx.Done()
			gate.Close()
		}
	}
}

// peaks runs a command, and returns the most MiB that were resident in its cluster and in itself.
func peaks(cmd *exec.Cmd) (cluster, command float64, err error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		return 0, 0, err
	}
	exited := make(chan error)
	go func() { exited <- cmd.Wait() }()
	root := &process.Process{Pid: int32(cmd.Process.Pid)}
	var children []*process.Process
	for tick := time.Tick(20 * time.Millisecond); ; {
		select {
		case err := <-exited:
			if err != nil {
				err = fmt.Errorf("%w:\n%s", err, &stderr)
			}
			return cluster, command, err
		case <-tick:
		}
		if len(children) == 0 {
			children, _ = root.Children()
			continue
		}
		// One that has just exited reads as 0.
		ofCluster, _ := meter.MiB(children[0].Pid, "VmHWM")
		ofCommand, _ := meter.MiB(root.Pid, "VmHWM")
		cluster, command = max(cluster, ofCluster), max(command, ofCommand)
	}
}
