package podlog

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestListReturnsLatestRunsAndIsTruncatedFindsAPartialTimestamp(t *testing.T) {
	dir := t.TempDir()
	podDir := filepath.Join(dir, "pod")
	for range 2 {
		writer, err := Create(podDir, "main")
		if err != nil {
			t.Fatal(err)
		}
		_, err = writer.Write([]byte("a\nb"))
		if err = errors.Join(err, writer.Close()); err != nil {
			t.Fatal(err)
		}
	}
	path := Path(podDir, "main", false)
	if actual, expected := List(dir), []Entry{{"pod", "main", path}}; !slices.Equal(actual, expected) {
		t.Errorf("got %v; expected %v", actual, expected)
	}
	for _, c := range []struct {
		size     int
		expected bool
	}{{2*stampWidth + 3, false}, {stampWidth + 7, true}, {stampWidth + 2, false}, {10, true}, {0, false}} {
		if err := os.Truncate(path, int64(c.size)); err != nil {
			t.Fatal(err)
		}
		if actual := IsTruncated(path); actual != c.expected {
			t.Errorf("at %d bytes, got %v", c.size, actual)
		}
	}
}
