package local

import (
	"fmt"
	"math"
	"syscall"
)

// MinOpenFiles is the lowest limit on open files under which the cluster can serve every kind and run a pod.
const MinOpenFiles = 256

// GetOpenFileLimit returns this process's limit on open files, which the Go runtime has raised to about the hard limit.
func GetOpenFileLimit() int64 {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	return int64(min(limit.Cur, math.MaxInt32))
}

// checkOpenFileLimit returns an error if a cluster that inherits this process's hard limit cannot work.
func checkOpenFileLimit() error {
	var limit syscall.Rlimit
	err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	if err == nil && limit.Max < MinOpenFiles {
		return fmt.Errorf("the hard limit on open files (ulimit -Hn) is %d, and the local cluster needs at least %d; "+
			"run the command in a shell with a higher limit", limit.Max, MinOpenFiles)
	}
	return nil
}
