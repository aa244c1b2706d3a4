package sidecar

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
)

// EnvSnapshotPath names the file in which the sidecar keeps its snapshot. If it is set, the sidecar excludes what the metrics
// files held before the pod's program started, in any mode: those files outlive the pod, so that is an earlier attempt's.
const EnvSnapshotPath = "REGATTA_RELAY_SNAPSHOT"

// fileSnapshot is the state of a file before the trial's program started.
type fileSnapshot struct {
	Name     string
	Version  fileVersion
	Checksum uint32
	// IsUnreadable is set if only Version is known.
	IsUnreadable bool
}

// readFileSnapshot returns false if the file does not exist.
func readFileSnapshot(name string) (snapshot fileSnapshot, exists bool) {
	info, err := os.Stat(name)
	if err != nil {
		return snapshot, false
	}
	snapshot = fileSnapshot{Name: name, Version: getVersion(info), IsUnreadable: true}
	if file, err := os.Open(name); err == nil {
		defer file.Close()
		snapshot.Checksum, snapshot.IsUnreadable = computeChecksum(file, info.Size()), false
	}
	return snapshot, true
}

// takeSnapshot returns the state of the selected files.
func (s *fileSource) takeSnapshot() (snapshots []fileSnapshot) {
	selected, _ := s.listFiles() // The first poll reports the error.
	for _, name := range slices.Concat(selected.events, selected.texts, selected.tables) {
		if snapshot, exists := readFileSnapshot(name); exists {
			snapshots = append(snapshots, snapshot)
		}
	}
	return snapshots
}

// shareSnapshot stores snapshots at path unless a file exists there, and returns those of that file. The sidecar, its postStart
// hook and each restart of it therefore use the first snapshot, which was complete before the kubelet started the program.
// If path is not usable, it returns snapshots.
func shareSnapshot(path string, snapshots []fileSnapshot) []fileSnapshot {
	if file, err := os.CreateTemp(filepath.Dir(path), "snapshot"); err == nil {
		defer os.Remove(file.Name())
		defer file.Close()
		if json.NewEncoder(file).Encode(snapshots) == nil {
			_ = os.Link(file.Name(), path) // It fails if the path exists.
		}
	}
	var shared []fileSnapshot
	data, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(data, &shared) != nil {
		return snapshots
	}
	return shared
}

// inheritFiles excludes the content that snapshots describe.
func (s *fileSource) inheritFiles(snapshots []fileSnapshot) {
	for _, snapshot := range snapshots {
		s.inherited[snapshot.Version] = true
		if !snapshot.IsUnreadable {
			s.cursors[snapshot.Name] = &cursor{offset: snapshot.Version.Size, checksum: snapshot.Checksum, inherited: &snapshot.Version}
		}
	}
}

// newSnapshotSource returns a source that excludes what the files held when the snapshot at snapshotPath was taken.
func newSnapshotSource(mode, path string, metricNames []string, snapshotPath string) *fileSource {
	s := newWholeFileSource(mode, path, metricNames)
	s.inheritFiles(shareSnapshot(snapshotPath, s.takeSnapshot()))
	return s
}
