package podlog

import (
	"io"
	"os"
	"path/filepath"
	"strings"
)

// Entry is the stored log of a container's latest run.
type Entry struct{ Pod, Container, Path string }

// List returns the logs in the directory of a submitted object, sorted by pod and container. An unreadable directory has none.
func List(objectDir string) []Entry {
	var entries []Entry
	pods, _ := os.ReadDir(objectDir)
	for _, pod := range pods {
		entries = append(entries, ListPod(filepath.Join(objectDir, pod.Name()))...)
	}
	return entries
}

// ListPod returns the logs in a pod's directory.
func ListPod(podDir string) []Entry {
	var entries []Entry
	files, _ := os.ReadDir(podDir)
	for _, file := range files {
		// A container's name has no dot, so a name with another dot is an earlier run's log.
		container, extension, _ := strings.Cut(file.Name(), ".")
		if extension == "log" {
			entries = append(entries, Entry{Pod: filepath.Base(podDir), Container: container, Path: filepath.Join(podDir, file.Name())})
		}
	}
	return entries
}

// IsTruncated reports whether a log ends before the end of a line's timestamp and first byte, which Writer writes together.
// A log that was cut later in a line cannot be told from output with no final newline.
func IsTruncated(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	if err := seekTail(file, 1); err != nil {
		return false
	}
	count, _ := io.ReadFull(file, make([]byte, stampWidth+1))
	return 0 < count && count <= stampWidth
}
