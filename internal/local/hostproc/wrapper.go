package hostproc

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

// Wrapper gives a command other attributes than those that it would inherit.
type Wrapper struct {
	// Prefix goes before the command's program and arguments. It is empty if the inherited attributes are the requested ones.
	Prefix []string
	// Shortfalls describes each requested attribute that cannot be applied, with the nearest value, which is applied instead.
	Shortfalls []string
}

// NewWrapper returns the wrapper that changes the inherited attributes of this process's children to the requested ones.
func NewWrapper(ctx context.Context, inherited, requested Attributes) (Wrapper, error) {
	if err := requested.Validate(); err != nil {
		return Wrapper{}, err
	}
	var wrapper Wrapper
	prelude := buildPrelude(inherited, requested)
	if prelude != "" {
		applied, err := runReport(ctx, prelude)
		if err != nil {
			return Wrapper{}, err
		}
		wrapper.Shortfalls = describeLimitShortfalls(applied, requested)
		wrapper.Prefix = getShellCommand(prelude + `exec "$@"`)
	}
	niceness, err := findNearestNiceness(ctx, inherited.Niceness, requested.Niceness)
	if err != nil {
		return Wrapper{}, err
	}
	if niceness != inherited.Niceness {
		if program := findNiceProgram(); program != "" {
			wrapper.Prefix = append(wrapper.Prefix, program, "-n", fmt.Sprint(niceness-inherited.Niceness))
		} else {
			niceness = inherited.Niceness
		}
	}
	if niceness != requested.Niceness {
		wrapper.Shortfalls = append(wrapper.Shortfalls, fmt.Sprintf("niceness %d instead of %d", niceness, requested.Niceness))
	}
	return wrapper, nil
}

// buildPrelude returns shell commands that set the umask and each limit that differs.
func buildPrelude(inherited, requested Attributes) string {
	var prelude strings.Builder
	if requested.Umask != inherited.Umask {
		fmt.Fprintf(&prelude, "umask %s\n", requested.Umask)
	}
	for _, option := range slices.Sorted(maps.Keys(requested.Limits)) {
		limit := requested.Limits[option]
		current, known := inherited.Limits[option]
		if !known || limit == current {
			continue
		}
		// The first command sets both values, and fails if it may not raise the hard limit. A soft limit above that is reduced to it.
		fmt.Fprintf(&prelude, "{ ulimit -%[1]s %[2]s; ulimit -S -%[1]s %[3]s || ulimit -S -%[1]s %[4]s; } 2>/dev/null\n",
			option, limit.Hard, limit.Soft, current.Hard)
	}
	return prelude.String()
}

// describeLimitShortfalls compares the soft limits, which are the ones that the kernel enforces.
func describeLimitShortfalls(applied, requested Attributes) []string {
	var shortfalls []string
	for _, option := range slices.Sorted(maps.Keys(applied.Limits)) {
		actual := applied.Limits[option].Soft
		if limit, known := requested.Limits[option]; known && limit.Soft != actual {
			shortfalls = append(shortfalls, fmt.Sprintf("ulimit -%s %s instead of %s", option, actual, limit.Soft))
		}
	}
	return shortfalls
}

// findNearestNiceness returns the permitted niceness that is nearest to requested. Lowering it depends on capabilities
// and on RLIMIT_NICE, so each value is tried on a child process.
func findNearestNiceness(ctx context.Context, inherited, requested int) (int, error) {
	if requested >= inherited {
		return requested, nil
	}
	probe := exec.CommandContext(ctx, "/bin/sh", "-c", "read _")
	stdin, err := probe.StdinPipe()
	if err != nil {
		return 0, err
	}
	if err := Start(probe); err != nil {
		return 0, err
	}
	niceness := requested
	for ; niceness < inherited; niceness++ {
		err := syscall.Setpriority(syscall.PRIO_PROCESS, probe.Process.Pid, niceness)
		if err == nil {
			break
		}
	}
	stdin.Close()
	_ = probe.Wait() // Its exit status is that of read at the end of the input.
	return niceness, nil
}

func findNiceProgram() string {
	for _, name := range []string{"/usr/bin/nice", "/bin/nice", "nice"} {
		if program, err := exec.LookPath(name); err == nil {
			return program
		}
	}
	return ""
}
