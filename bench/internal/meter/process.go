package meter

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// Command returns a command that runs in a directory, and keeps its state there.
func Command(ctx context.Context, dir, program string, args ...string) (*exec.Cmd, error) {
	path, err := exec.LookPath(program)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "REGATTA_STATE=.regatta")
	return cmd, err
}

// PeakMemory samples the resident memory of a process and its children together. Pages that they
// share, such as those of the program file, count in each.
func PeakMemory(ctx context.Context, pid int32) (peak uint64) {
	root := &process.Process{Pid: pid}
	for tick := time.Tick(250 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return peak
		case <-tick:
		}
		children, _ := root.Children()
		var sum uint64
		for _, p := range append(children, root) {
			// A child that has been forked but has not yet become its program shows its parent's memory.
			if age, _ := p.CreateTime(); p != root && time.Since(time.UnixMilli(age)) < 1200*time.Millisecond {
				continue
			}
			if memory, err := p.MemoryInfo(); err == nil {
				sum += memory.RSS
			}
		}
		peak = max(peak, sum)
	}
}
