// Package manifest reads Kubernetes objects from files as people save them.
//
// It differs from kubectl's reader in one way: an unquoted value is read according to the field that
// it is in, so no, 1e-5 and 0.10 stay as written wherever a string is wanted.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileSize is the most that is read from one file.
const MaxFileSize = 8 << 20

// Read returns the objects in some files. A directory stands for the YAML and JSON files in it, and
// "-" for stdin. The error lists every fault found, each with its file and line.
func Read(paths []string, stdin io.Reader, parse func(file string, text []byte) ([]*Document, error)) ([]*Document, error) {
	var all []*Document
	var faults []error
	for _, path := range paths {
		files, err := expand(path)
		faults = append(faults, err)
		before, faultless := len(all), err == nil
		for _, file := range files {
			var docs []*Document
			name, text, err := ReadText(file, stdin)
			if err == nil {
				docs, err = parse(name, text)
			}
			all, faults, faultless = append(all, docs...), append(faults, err), faultless && err == nil
		}
		if faultless && len(all) == before {
			faults = append(faults, fmt.Errorf("%s: holds no objects; give a manifest, or a directory of .yaml or .json files", displayName(path)))
		}
	}
	return all, errors.Join(faults...)
}

func expand(path string) ([]string, error) {
	if info, err := os.Stat(path); path == "-" || err != nil || !info.IsDir() {
		return []string{path}, nil //nolint:nilerr // reading it gives the same error
	}
	entries, err := os.ReadDir(path)
	var files []string
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() && name[0] != '.' && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) {
			files = append(files, filepath.Join(path, name))
		}
	}
	return files, err
}

// ReadText returns a file as UTF-8, with the name to call it by.
func ReadText(path string, stdin io.Reader) (string, []byte, error) {
	name, in := displayName(path), stdin
	if path != "-" {
		file, err := os.Open(path)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			return name, nil, fmt.Errorf("%s: %w", name, pathErr.Err)
		}
		defer file.Close()
		in = file
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), MaxFileSize+1))
	if err != nil {
		return name, nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(text) > MaxFileSize {
		return name, nil, fmt.Errorf("%s: is larger than %d MiB; split it, and keep data out of manifests", name, MaxFileSize>>20)
	}
	return name, text, nil
}

func displayName(path string) string {
	if path == "-" {
		return "stdin"
	}
	return path
}
