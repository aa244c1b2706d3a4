package outputdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Usage counts the output directories that hold files, and the bytes in those.
type Usage struct {
	DirectoryCount int   `json:"directories"`
	Bytes          int64 `json:"bytes"`
}

// Add adds other to u.
func (u *Usage) Add(other Usage) {
	u.DirectoryCount += other.DirectoryCount
	u.Bytes += other.Bytes
}

// Remove deletes the output directories at subPaths of the claim at claimPath, with their unfinished copies, and then their
// parents if those are empty. It continues after an error, and returns what it has deleted.
func Remove(claimPath string, subPaths []string) (removed Usage, err error) {
	root, err := os.OpenRoot(claimPath)
	if errors.Is(err, fs.ErrNotExist) {
		return removed, nil
	} else if err != nil {
		return removed, err
	}
	defer root.Close()
	var errs []error
	namesByParent := map[string]map[string]bool{}
	for _, subPath := range subPaths {
		subPath = filepath.Clean(subPath)
		if !filepath.IsLocal(subPath) || subPath == "." {
			errs = append(errs, fmt.Errorf("the subPath %q is not a directory within the claim", subPath))
			continue
		}
		parent := filepath.Dir(subPath)
		if namesByParent[parent] == nil {
			namesByParent[parent] = map[string]bool{}
		}
		namesByParent[parent][filepath.Base(subPath)] = true
	}
	for parent, names := range namesByParent {
		usage, err := removeEntries(root, parent, names)
		removed.Add(usage)
		errs = append(errs, err)
	}
	return removed, errors.Join(errs...)
}

// removeEntries lists parent once, since it has an entry for each trial.
func removeEntries(root *os.Root, parent string, names map[string]bool) (removed Usage, err error) {
	entries, err := fs.ReadDir(root.FS(), parent)
	if errors.Is(err, fs.ErrNotExist) {
		return removed, nil
	}
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry.Name(), partialSuffix)
		if !names[name] && !names[entry.Name()] {
			continue
		}
		path := filepath.Join(parent, entry.Name())
		usage := prepareRemoval(root, path, entry)
		if removeErr := root.RemoveAll(path); removeErr != nil {
			err = errors.Join(err, removeErr)
		} else {
			removed.Add(usage)
		}
	}
	_ = root.Remove(parent) // This fails while other directories remain.
	return removed, err
}

// prepareRemoval measures the tree at path, and makes its read-only directories writable. RemoveAll reports what this cannot reach.
func prepareRemoval(root *os.Root, path string, top fs.DirEntry) (usage Usage) {
	if !top.IsDir() {
		return usage
	}
	_ = fs.WalkDir(root.FS(), path, func(path string, entry fs.DirEntry, _ error) error {
		if entry == nil {
			return nil
		}
		info, err := entry.Info()
		switch {
		case err != nil:
		case !info.IsDir():
			usage.DirectoryCount, usage.Bytes = 1, usage.Bytes+info.Size()
		case info.Mode()&0o700 != 0o700:
			_ = root.Chmod(path, info.Mode()|0o700)
		}
		return nil //nolint:nilerr // An entry that cannot be read is not counted, and its removal reports the error.
	})
	return usage
}
