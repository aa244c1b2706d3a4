package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
)

// spareRoom is the least that a disk has free unless it is full. A write can fail before the last block has gone.
const spareRoom = 1 << 20

// saysFull goes by an error's text, which is all that etcd leaves when it gives up.
func saysFull(text string) bool {
	return slices.ContainsFunc([]error{syscall.ENOSPC, syscall.EDQUOT}, func(err error) bool { return strings.Contains(text, err.Error()) })
}

// Full returns an error if the directory's disk is full, or if cause, which may be nil, says that it was.
func (s State) Full(cause error) error {
	if cause != nil && saysFull(cause.Error()) || !s.hasRoom() {
		return fmt.Errorf("the disk that holds %s is full; nothing finished is lost, so free some space and run the same command", s)
	}
	return nil
}

// Gone returns an error if a directory that was in use is no longer at its path.
func (s State) Gone() error {
	if _, err := os.Stat(s.Path(formatFile)); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s has been moved or deleted; if it was moved, nothing finished is lost, so run the same command in its new place", s)
	}
	return nil
}

func (s State) hasRoom() bool {
	var disk syscall.Statfs_t
	if syscall.Statfs(string(s), &disk) != nil || disk.Bavail*uint64(disk.Bsize) >= spareRoom {
		return true
	}
	// Some file systems always report none, and root may use what is reserved, so only a write can tell.
	const probe = "probe"
	defer os.Remove(s.Path(probe))
	err := s.WriteFile(probe, make([]byte, spareRoom))
	return err == nil || !saysFull(err.Error())
}

// explain adds the fix to an error that came of writing in the directory.
func (s State) explain(err error) error {
	if full := s.Full(err); full != nil {
		return full
	} else if errors.Is(err, syscall.EROFS) || errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("the state directory cannot be written, which even reading it needs: %w; make it writable, or give --state a copy of it", err)
	}
	return fmt.Errorf("starting the local cluster: %w", err)
}

// Inode tells the directory from a copy of it, whatever path either is reached by.
func (s State) Inode() string {
	var info syscall.Stat_t
	if syscall.Stat(string(s), &info) != nil {
		return ""
	}
	return fmt.Sprint(info.Dev, ":", info.Ino)
}
