package podlog

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
)

func TestEveryRunIsKeptInOrderWithItsMarker(t *testing.T) {
	podDir := t.TempDir()
	for index := range 4 {
		writer, err := CreateKeepingRuns(podDir, "main", index%2 == 1)
		if err != nil {
			t.Fatal(err)
		}
		_, err = fmt.Fprint(writer, index)
		if err = errors.Join(err, writer.Close()); err != nil {
			t.Fatal(err)
		}
	}
	var actual []string
	for _, run := range ListRuns(podDir, "main") {
		content, err := os.ReadFile(run.Path)
		if err != nil {
			t.Fatal(err)
		}
		actual = append(actual, fmt.Sprintf("%s %t", content[stampWidth:], run.HadOutputFiles))
	}
	if expected := []string{"0 false", "1 true", "2 false", "3 true"}; !slices.Equal(actual, expected) || len(ListPod(podDir)) != 1 {
		t.Errorf("the runs are %q, of which %v are the latest; expected %q", actual, ListPod(podDir), expected)
	}
}
