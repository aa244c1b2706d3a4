package outputdir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// partialSuffix follows the name of a directory in the names of its unfinished copies.
const partialSuffix = ".partial-"

// Inherit fills directory with a copy of parent, unless it already holds files. The copy appears in one rename, so an
// interruption leaves directory empty, and the replicas of a trial can call Inherit at the same time.
func Inherit(parent, directory string) error {
	if HasFiles(directory) || !HasFiles(parent) {
		return nil
	}
	partial, err := os.MkdirTemp(filepath.Dir(directory), filepath.Base(directory)+partialSuffix)
	if err != nil {
		return err
	}
	err = copyTree(parent, parent, partial)
	if err == nil {
		err = replaceDirectory(partial, directory)
	}
	if err != nil && !HasFiles(directory) {
		return errors.Join(fmt.Errorf("copying the parent trial's output directory: %w", err), os.RemoveAll(partial))
	}
	// A replica that is still copying may fail because of this, and then finds the finished copy.
	for _, path := range listPartialCopies(directory) {
		_ = os.RemoveAll(path) // What remains is removed together with directory.
	}
	return nil
}

// replaceDirectory renames source to directory, unless that holds files. It keeps the empty subdirectories of directory, which the
// local node creates for the pod's mounts before any container starts.
func replaceDirectory(source, directory string) (err error) {
	const maxAttemptCount = 5 // The node can add the subdirectories of another replica meanwhile.
	var removed []string
	for range maxAttemptCount {
		subdirectories, hasFiles := scanDirectory(directory)
		if hasFiles {
			err = fs.ErrExist
			break
		}
		for _, path := range slices.Backward(subdirectories) {
			_ = syscall.Rmdir(path) // The rename fails if one remains.
		}
		removed = append(removed, subdirectories...)
		err = syscall.Rename(source, directory) // Unlike os.Rename, this replaces an empty directory.
		if err == nil {
			break
		}
	}
	for _, path := range removed {
		err = errors.Join(err, os.MkdirAll(path, 0o777))
	}
	return err
}

// HasFiles reports whether directory may hold anything but empty directories.
func HasFiles(directory string) bool {
	_, hasFiles := scanDirectory(directory)
	return hasFiles
}

// scanDirectory lists the directories below directory, parents first. It stops at the first file, or at what it cannot read.
func scanDirectory(directory string) (subdirectories []string, hasFiles bool) {
	_ = fs.WalkDir(os.DirFS(directory), ".", func(path string, entry fs.DirEntry, err error) error { // The function returns no error.
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil || !entry.IsDir():
			hasFiles = true
			return fs.SkipAll
		case path != ".":
			subdirectories = append(subdirectories, filepath.Join(directory, path))
		}
		return nil
	})
	return subdirectories, hasFiles
}

func listPartialCopies(directory string) (paths []string) {
	entries, _ := os.ReadDir(filepath.Dir(directory)) // A directory that cannot be listed has no copy that could be removed.
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), filepath.Base(directory)+partialSuffix) {
			paths = append(paths, filepath.Join(filepath.Dir(directory), entry.Name()))
		}
	}
	return paths
}

// copyTree copies source, which is in root, into the existing directory destination. It keeps modification times, by which
// programs find their latest checkpoint, and skips sockets, pipes and devices.
func copyTree(root, source, destination string) error {
	entries, err := os.ReadDir(source)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := copyEntry(root, filepath.Join(source, entry.Name()), filepath.Join(destination, entry.Name()), entry); err != nil {
			return err
		}
	}
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	// The owner must be able to remove the copy, and the setgid bit of an fsGroup is kept.
	if err := os.Chmod(destination, info.Mode()|0o700); err != nil {
		return err
	}
	return os.Chtimes(destination, time.Time{}, info.ModTime())
}

func copyEntry(root, source, destination string, entry fs.DirEntry) error {
	info, err := entry.Info()
	switch {
	case err != nil:
		return err
	case info.IsDir():
		if err := os.Mkdir(destination, 0o700); err != nil {
			return err
		}
		return copyTree(root, source, destination)
	case info.Mode().IsRegular():
		if err := copyFile(source, destination, info.Mode().Perm()); err != nil {
			return err
		}
		return os.Chtimes(destination, time.Time{}, info.ModTime())
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := readLink(root, source)
		if err != nil {
			return err
		}
		return os.Symlink(target, destination)
	}
	return nil
}

// readLink returns the target of the symbolic link at path. It makes an absolute target within root relative, so that the link
// in a copy of root leads to that copy's file.
func readLink(root, path string) (string, error) {
	target, err := os.Readlink(path)
	if err != nil || !strings.HasPrefix(target+"/", filepath.Clean(root)+"/") {
		return target, err
	}
	return filepath.Rel(filepath.Dir(path), target)
}

// copyFile creates destination with exactly mode, whatever the umask is.
func copyFile(source, destination string, mode fs.FileMode) error {
	input, err := os.Open(source)
	if err != nil {
		return err
	}
	defer input.Close()
	output, err := os.OpenFile(destination, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(output, input)
	return errors.Join(err, output.Chmod(mode), output.Close())
}
