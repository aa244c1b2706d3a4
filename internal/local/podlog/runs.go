package podlog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Run is the stored log of one run of a container.
type Run struct {
	Path       string
	ModifiedAt time.Time
	// HadOutputFiles is set if the trial's output directory held a file when the run started.
	HadOutputFiles bool
}

// getArchivePath returns the log of a run that is older than the previous one. index counts from 0.
func getArchivePath(podDir, container string, index int) string {
	return filepath.Join(podDir, fmt.Sprintf("%s.%d.log", container, index+1))
}

// getMarkerPath returns the empty file that exists if the run of an index has HadOutputFiles.
func getMarkerPath(podDir, container string, index int) string {
	return filepath.Join(podDir, fmt.Sprintf("%s.%d.resumable", container, index+1))
}

// ListRuns returns the logs of a container's runs, oldest first. There are more than two only if CreateKeepingRuns made them.
func ListRuns(podDir, container string) (runs []Run) {
	addRun := func(path string) (exists bool) {
		info, err := os.Stat(path)
		if err != nil {
			return false
		}
		_, err = os.Stat(getMarkerPath(podDir, container, len(runs)))
		runs = append(runs, Run{Path: path, ModifiedAt: info.ModTime(), HadOutputFiles: err == nil})
		return true
	}
	for exists := true; exists; {
		exists = addRun(getArchivePath(podDir, container, len(runs)))
	}
	addRun(Path(podDir, container, true))
	addRun(Path(podDir, container, false))
	return runs
}

// CreateKeepingRuns is like Create, but keeps the logs of all earlier runs, and records hadOutputFiles for the new one.
func CreateKeepingRuns(podDir, container string, hadOutputFiles bool) (*Writer, error) {
	runs, previousPath := ListRuns(podDir, container), Path(podDir, container, true)
	for index, run := range runs {
		if run.Path != previousPath {
			continue
		}
		if err := os.Rename(previousPath, getArchivePath(podDir, container, index)); err != nil {
			return nil, err
		}
	}
	markerPath := getMarkerPath(podDir, container, len(runs))
	if hadOutputFiles {
		if err := errors.Join(os.MkdirAll(podDir, 0o700), os.WriteFile(markerPath, nil, 0o600)); err != nil {
			return nil, err
		}
	} else if err := os.Remove(markerPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return Create(podDir, container)
}
