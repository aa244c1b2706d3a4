package local

import (
	"os"
	"strconv"
	"syscall"
)

// SetCloseOnExec keeps every file descriptor above standard error from this process's children. Go opens its own files in that
// mode, but passes on those that it has inherited. A child that outlives the command would hold the caller's pipes and locks open.
func SetCloseOnExec() {
	entries, _ := os.ReadDir("/dev/fd") // Without the directory, the descriptors cannot be listed.
	for _, entry := range entries {
		if descriptor, err := strconv.Atoi(entry.Name()); err == nil && descriptor > syscall.Stderr {
			syscall.CloseOnExec(descriptor)
		}
	}
}
