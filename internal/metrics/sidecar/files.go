package sidecar

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/regatta-ml/regatta/internal/metrics/proto/tensorboardpb"
)

// lightningTable is what Lightning writes in place of event files when TensorBoard is not installed.
const lightningTable = "metrics.csv"

// fileSource follows the files that a path selects.
type fileSource struct {
	mode, path string
	events     *eventPrinter
	cursors    map[string]*cursor // The key is a file name.
	// inherited holds the version of each file that existed before the trial started. A file that is renamed keeps its version.
	inherited map[fileVersion]bool
	// hasEvents is true once the trial has written to an event file.
	hasEvents bool
	notes     noteSet
}

type fileVersion struct{ Size, ModifiedNanoseconds int64 }

func getVersion(info fs.FileInfo) fileVersion {
	return fileVersion{info.Size(), info.ModTime().UnixNano()}
}

// newFileSource must be called before the trial starts, since in ModeInPlace it excludes what the files hold now.
func newFileSource(mode, path string, metricNames []string) *fileSource {
	s := newWholeFileSource(mode, path, metricNames)
	if mode == ModeInPlace {
		s.inheritFiles(s.takeSnapshot())
	}
	return s
}

// newWholeFileSource returns a source that excludes nothing.
func newWholeFileSource(mode, path string, metricNames []string) *fileSource {
	return &fileSource{
		mode: mode, path: path,
		events:  newEventPrinter(path, metricNames, mode == ModeEvents),
		cursors: map[string]*cursor{}, inherited: map[fileVersion]bool{}, notes: noteSet{},
	}
}

// fileList holds file names by format. The tables are the lightningTable files below a directory.
type fileList struct{ events, texts, tables []string }

// escapeAllButStars keeps the other special characters of filepath.Match literal, since they occur in parameter values.
var escapeAllButStars = strings.NewReplacer(`\`, `\\`, `?`, `\?`, `[`, `\[`)

func (s *fileSource) listFiles() (list fileList, err error) {
	switch s.mode {
	case ModeText, ModeJSON:
		return fileList{texts: []string{s.path}}, nil
	case ModeEvents:
		err = list.addDirectory(s.path)
		return fileList{events: list.events}, err
	}
	matches := []string{s.path}
	if strings.Contains(s.path, "*") {
		matches, err = filepath.Glob(escapeAllButStars.Replace(s.path))
	}
	for _, name := range matches {
		info, statErr := os.Stat(name)
		switch {
		case statErr != nil:
			err = errors.Join(err, ignoreNotExist(statErr))
		case info.IsDir():
			err = errors.Join(err, list.addDirectory(name))
		case !info.Mode().IsRegular():
			err = errors.Join(err, fmt.Errorf("%s is not a regular file", name))
		case isEventFile(name):
			list.events = append(list.events, name)
		default:
			list.texts = append(list.texts, name)
		}
	}
	return list, err
}

// addDirectory adds the files below a directory. An unreadable subdirectory does not hide the others.
func (l *fileList) addDirectory(directory string) error {
	var failures error
	// The trailing separator makes the walk follow a directory that is a symbolic link.
	_ = filepath.WalkDir(directory+string(filepath.Separator), func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			failures = errors.Join(failures, ignoreNotExist(err))
		case !entry.Type().IsRegular():
		case isEventFile(name):
			l.events = append(l.events, name)
		case entry.Name() == lightningTable:
			l.tables = append(l.tables, name)
		}
		return nil
	})
	return failures
}

func isEventFile(name string) bool { return strings.Contains(filepath.Base(name), "tfevents") }

// ignoreNotExist drops the error for a file that the trial has not created yet, or has removed.
func ignoreNotExist(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// poll implements source.
func (s *fileSource) poll(out io.Writer, isLast bool) error {
	selected, err := s.listFiles()
	for _, name := range selected.events {
		err = errors.Join(err, s.printFile(out, name, isLast))
	}
	err = errors.Join(err, s.events.flushPrefixMatches(out))
	if !s.hasEvents {
		selected.texts = append(selected.texts, selected.tables...)
	}
	for _, name := range selected.texts {
		err = errors.Join(err, s.printFile(out, name, isLast))
	}
	if err != nil && s.mode == ModeInPlace {
		// A sidecar that exited would be restarted, and would then exclude what the trial has written so far.
		s.notes.printOnce(out, strings.ReplaceAll(err.Error(), "\n", "; "))
		return nil
	}
	return err
}

func (s *fileSource) printFile(out io.Writer, name string, isLast bool) error {
	info, err := os.Stat(name)
	if err != nil {
		return ignoreNotExist(err)
	}
	position := s.cursors[name]
	if position != nil && position.isUntouched(info) {
		return nil
	}
	if s.inherited[getVersion(info)] { // An inherited file has been renamed to this name.
		if snapshot, exists := readFileSnapshot(name); exists {
			s.inheritFiles([]fileSnapshot{snapshot})
		}
		return nil
	}
	if position == nil {
		position = &cursor{}
		s.cursors[name] = position
	}
	file, err := os.Open(name)
	if err != nil {
		return ignoreNotExist(err)
	}
	defer file.Close()
	position.rewindIfRewritten(file, info, isLast)
	if info.Size() <= position.offset {
		return nil
	}
	if s.mode == ModeText || s.mode == ModeJSON || !isEventFile(name) {
		return printLines(out, file, position, s.mode == ModeJSON, isLast)
	}
	s.hasEvents = true
	records := &recordReader{file: file, offset: position.offset, size: info.Size(), isComplete: isLast}
	err = s.printEvents(out, name, records)
	position.advance(file, records.offset)
	return err
}

func (s *fileSource) printEvents(out io.Writer, name string, records *recordReader) error {
	directory := filepath.ToSlash(filepath.Dir(name))
	for {
		data, err := records.readRecord()
		var event tensorboardpb.Event
		decodeErr := proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, &event)
		if records.isDamaged || decodeErr != nil {
			s.notes.printOnce(out, "damaged records were skipped in "+filepath.Base(name))
		}
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF): // The latter means that the file was truncated meanwhile.
			return nil
		case err != nil:
			return err
		case decodeErr == nil:
			s.events.printScalars(out, directory, &event)
		}
	}
}
