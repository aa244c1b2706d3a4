package hostproc

import (
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// CanInspectStdin says whether ReadsFromPipe works on this system.
const CanInspectStdin = true

// setOwnMark stores a mark in the soft RLIMIT_LOCKS. Linux has not enforced that limit since 2.4.25, every descendant
// inherits it, and any process of the same user can read it.
func setOwnMark(mark Mark) (restore func()) {
	var original unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_LOCKS, &original); err != nil {
		return func() {}
	}
	_ = unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(mark), Max: original.Max}) // It fails under a finite hard limit.
	return func() { _ = unix.Setrlimit(unix.RLIMIT_LOCKS, &original) }
}

// GetMark returns the mark of a process. For an unmarked process, the result is 0 or an ordinary value of the limit.
func GetMark(pid int) Mark {
	var limit unix.Rlimit
	if err := unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit); err != nil || limit.Cur == unix.RLIM_INFINITY {
		return 0
	}
	return Mark(limit.Cur)
}

// ReadsFromPipe reports whether the standard input of a process is a pipe or a FIFO.
func ReadsFromPipe(pid int) bool {
	info, err := os.Stat("/proc/" + strconv.Itoa(pid) + "/fd/0")
	return err == nil && info.Mode()&fs.ModeNamedPipe != 0
}
