package local

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// maxFailureSize is the space that a record's file reserves, so that a failure can be written when the disk is full.
	maxFailureSize = 4096
	// heartbeatInterval is the precision of SessionRecord.LastActiveAt after a kill or a power loss.
	heartbeatInterval = time.Second
)

// SessionRecord describes the latest session of a workload, for regatta resume. It holds no value of an environment variable.
// Its file has a line of JSON, followed by the failure, padded with spaces.
type SessionRecord struct {
	// Dir is the working directory, and StatePath the state directory at that time, with their links resolved.
	Dir       []byte `json:"dir"`
	StatePath []byte `json:"statePath"`
	// Engine is the program that ran the containers, or is empty if they ran as processes.
	Engine       string       `json:"engine,omitempty"`
	IsDetached   bool         `json:"isDetached,omitempty"`
	Requirements Requirements `json:"requirements,omitzero"`

	// LastActiveAt is the file's modification time. Failure is the error that ended the session, or is empty.
	LastActiveAt time.Time `json:"-"`
	Failure      string    `json:"-"`
}

func (s State) getSessionRecordPath(uid types.UID) string { return s.Path(SessionsDir, string(uid)) }

// WriteSessionRecord replaces the record of the workload with a UID. It sets record.StatePath.
func (s State) WriteSessionRecord(uid types.UID, record SessionRecord) error {
	record.Dir, record.StatePath = []byte(resolveLinks(string(record.Dir))), []byte(resolveLinks(string(s)))
	line, err := json.Marshal(record)
	if err != nil {
		return err
	}
	err = os.MkdirAll(s.Path(SessionsDir), 0o700)
	if err == nil {
		err = State(s.Path(SessionsDir)).WriteFile(string(uid), fmt.Appendf(line, "\n%s", padFailure("")))
	}
	if err == nil {
		return nil
	}
	if fullErr := s.Full(err); fullErr != nil {
		return fullErr
	}
	return fmt.Errorf("writing the session record: %w", err)
}

func padFailure(message string) []byte {
	padded := bytes.Repeat([]byte{' '}, maxFailureSize)
	copy(padded, message)
	return padded
}

// ReadSessionRecord returns the record of the workload with a UID.
func (s State) ReadSessionRecord(uid types.UID) (record SessionRecord, _ error) {
	data, err := os.ReadFile(s.getSessionRecordPath(uid))
	if err != nil {
		return record, err
	}
	info, err := os.Stat(s.getSessionRecordPath(uid))
	if err != nil {
		return record, err
	}
	line, failure, _ := bytes.Cut(data, []byte{'\n'})
	if err := json.Unmarshal(line, &record); err != nil {
		return SessionRecord{}, err
	}
	record.LastActiveAt, record.Failure = info.ModTime(), strings.TrimSpace(strings.ToValidUTF8(string(failure), ""))
	return record, nil
}

// RemoveSessionRecord deletes the record of the workload with a UID, if there is one.
func (s State) RemoveSessionRecord(uid types.UID) error {
	if err := os.Remove(s.getSessionRecordPath(uid)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// FindDirectory returns the working directory in which a record's workload continues. If the state directory is no longer at
// record.StatePath, the project may have been moved or copied with it, so the corresponding directory there is preferred.
func (s State) FindDirectory(record SessionRecord) string {
	oldState, newState := string(record.StatePath), resolveLinks(string(s))
	relative, err := filepath.Rel(filepath.Dir(oldState), string(record.Dir))
	hasMovedWithProject := oldState != newState && filepath.Base(oldState) == filepath.Base(newState)
	if err != nil || !filepath.IsLocal(relative) || !hasMovedWithProject {
		return string(record.Dir)
	}
	moved := filepath.Join(filepath.Dir(newState), relative)
	lacksFile := slices.ContainsFunc(slices.Concat([]string{"."}, record.Requirements.Scripts), func(name string) bool {
		_, err := os.Stat(resolvePath(moved, name))
		return err != nil
	})
	if lacksFile {
		return string(record.Dir)
	}
	return moved
}

// resolveLinks returns path unchanged if it does not exist.
func resolveLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// SessionFile is the record of a workload, as the command that runs the workload holds it.
type SessionFile struct {
	// file stays open, so that a failure can be written after the state directory has been moved.
	file          *os.File
	stopHeartbeat context.CancelFunc
}

// OpenSessionFile keeps the LastActiveAt of a workload's record current, until Close is called or ctx ends.
func (s State) OpenSessionFile(ctx context.Context, uid types.UID) (*SessionFile, error) {
	path := s.getSessionRecordPath(uid)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		for ticks := time.Tick(heartbeatInterval); ctx.Err() == nil; {
			select {
			case now := <-ticks:
				_ = os.Chtimes(path, now, now) // The file may have been deleted with its workload.
			case <-ctx.Done():
			}
		}
	}()
	return &SessionFile{file, cancel}, nil
}

// Close records the end of the session, with the error that ended it unless that is nil.
func (f *SessionFile) Close(failure error) error {
	f.stopHeartbeat()
	defer f.file.Close()
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	var message string
	if failure != nil {
		message = failure.Error()
	}
	_, err = f.file.WriteAt(padFailure(message), info.Size()-maxFailureSize)
	return err
}
