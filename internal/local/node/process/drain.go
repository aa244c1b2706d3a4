package process

import (
	"os"
	"slices"
	"syscall"
	"time"

	gopsprocess "github.com/shirou/gopsutil/v4/process"

	"github.com/regatta-ml/regatta/internal/local/hostproc"
)

const (
	drainPollInterval = 50 * time.Millisecond
	// filterIdleTimeout is how long the filters may print nothing before they are killed. Where a filter cannot be
	// distinguished from a daemon, every remaining process gets unknownIdleTimeout.
	filterIdleTimeout  = 5 * time.Second
	unknownIdleTimeout = time.Second
	// filterStartTimeout is how long a runnable process may be a filter that has been forked but does not have its input yet.
	filterStartTimeout = time.Second
	maxDrainTime       = time.Minute
)

// drainOutput waits, after the main process has exited, for output that is still inside a filter, such as the tee of
// exec > >(tee log). A filter is a process whose standard input is a pipe. The other remaining processes are killed,
// which closes the filters' input.
//
// The output of a container that leaves no process has already ended, so it does not wait.
func (p *Process) drainOutput() {
	start := time.Now()
	lastOutput, byteCount := start, p.output.ByteCount.Load()
	idleTimeout := filterIdleTimeout
	if !hostproc.CanInspectStdin {
		idleTimeout = unknownIdleTimeout
	}
	for {
		isComplete := p.output.Copied.Wait(drainPollInterval)
		switch {
		case isComplete, p.killed.IsSet():
			return
		case p.stopRequested.IsSet(): // A shell dies of SIGTERM at once, while the program under it may need its grace period.
			continue
		case p.getPaused():
			start, lastOutput = time.Now(), time.Now()
			continue
		}
		if count := p.output.ByteCount.Load(); count != byteCount {
			lastOutput, byteCount = time.Now(), count
		}
		if time.Since(lastOutput) > idleTimeout || time.Since(start) > maxDrainTime {
			return
		}
		if !hostproc.CanInspectStdin {
			continue
		}
		filterCount := p.killAllButFilters(time.Since(start) < filterStartTimeout)
		if filterCount == 0 {
			return
		}
	}
}

// killAllButFilters returns the number of filters that remain. It spares a filter's descendants, whatever their input is.
// With sparesRunnable, every process that is not asleep counts as a filter.
func (p *Process) killAllButFilters(sparesRunnable bool) (filterCount int) {
	members := p.listMembers()
	filters := slices.DeleteFunc(slices.Clone(members), func(pid int) bool {
		mayBeStarting := sparesRunnable && isRunnable(pid) // This comes first, because a filter gets its input before it sleeps.
		return !mayBeStarting && !hostproc.ReadsFromPipe(pid)
	})
	for _, pid := range members {
		if !hasAncestorIn(pid, filters) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It fails only if the process has exited.
		}
	}
	return len(filters)
}

// listMembers returns the container's processes, in its process group or not, except the watchdog.
func (p *Process) listMembers() []int {
	var members []int
	group := p.watchdog.Process.Pid
	pids, _ := gopsprocess.Pids() // Without the list, only signals to the group have an effect.
	for _, entry := range pids {
		pid := int(entry)
		if pid == group || pid == os.Getpid() {
			continue
		}
		pgid, _ := syscall.Getpgid(pid)
		if pgid == group || p.supervisor.findContainerID(pid) == p.id {
			members = append(members, pid)
		}
	}
	return members
}

// hasAncestorIn reports whether a process, or one of its ancestors, is among pids.
func hasAncestorIn(pid int, pids []int) bool {
	const maxDepth = 64
	for range maxDepth {
		if slices.Contains(pids, pid) {
			return true
		}
		parent, err := (&gopsprocess.Process{Pid: int32(pid)}).Ppid()
		if err != nil || parent <= 1 {
			break
		}
		pid = int(parent)
	}
	return false
}

// isRunnable reports whether a process runs, or waits only for a processor or a disk.
func isRunnable(pid int) bool {
	status, _ := (&gopsprocess.Process{Pid: int32(pid)}).Status()
	return slices.Contains(status, gopsprocess.Running) || slices.Contains(status, gopsprocess.Blocked)
}
