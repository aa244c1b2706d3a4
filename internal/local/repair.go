package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
)

// RepairFormatFile rewrites a missing or unparsable format file in a directory that has the other files of format 1.
// It returns a description of the repair, or "" if it changed nothing.
func RepairFormatFile(dir string) (string, error) {
	s := State(dir)
	text, readErr := os.ReadFile(s.Path(formatFile))
	_, parseErr := strconv.Atoi(strings.TrimSpace(string(text)))
	isMissing, isInvalid := errors.Is(readErr, fs.ErrNotExist), readErr == nil && parseErr != nil
	if !isMissing && !isInvalid || !s.hasFormat1Layout() {
		return "", nil
	}
	damage := s.Path(formatFile) + " held no version number"
	if isMissing {
		damage = s.Path(formatFile) + " was missing"
	}
	if err := s.WriteFile(formatFile, []byte("1\n")); err != nil {
		return "", fmt.Errorf("%s, and cannot be rewritten: %w", damage, err)
	}
	return damage + ", and has been rewritten", nil
}

func (s State) hasFormat1Layout() bool {
	_, lockErr := os.Stat(s.Path(lockFile))
	_, etcdErr := os.Stat(s.Path(EtcdDir, "member"))
	return lockErr == nil && etcdErr == nil
}

// HasWorkloadFiles reports whether the directory holds logs or other files of workloads, which proves that etcd has held objects.
func (s State) HasWorkloadFiles() bool {
	for _, name := range []string{LogsDir, PodsDir, VolumesDir, ContextsDir} {
		if _, err := os.Stat(s.Path(name)); err == nil {
			return true
		}
	}
	return false
}
