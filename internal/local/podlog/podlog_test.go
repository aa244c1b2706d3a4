package podlog

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// comesBack checks that the last lines of a log are those that were written.
func comesBack(t rapid.TB, dir string, writes []string, tail int) {
	log, err := Create(dir, "c")
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range writes {
		_, writeErr := log.Write([]byte(text))
		err = errors.Join(err, writeErr)
	}
	file, openErr := os.Open(Path(dir, "c", false))
	if err := errors.Join(err, openErr, log.Close()); err != nil {
		t.Fatal(err)
	}
	defer file.Close()

	lines := slices.Collect(strings.Lines(strings.Join(writes, "")))
	var got strings.Builder
	err = Copy(context.Background(), &got, file, Options{TailLines: new(int64(tail)), Follow: log})
	if want := strings.Join(lines[max(0, len(lines)-tail):], ""); err != nil || got.String() != want {
		t.Fatalf("got %.100q; want %.100q: %v", got.String(), want, err)
	}
}

func TestOutputComesBackHoweverItWasWritten(t *testing.T) {
	dir := t.TempDir()
	pieces := []string{"a", "\n", "\r", "line\n", "\xff", strings.Repeat("x", 40_000)}
	rapid.Check(t, func(t *rapid.T) {
		comesBack(t, dir, rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 12).Draw(t, "writes"), rapid.IntRange(0, 13).Draw(t, "tail"))
	})
}

func FuzzOutputComesBack(f *testing.F) {
	f.Add("a\n|\nb|\rc\xff", uint8(2))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, writes string, tail uint8) {
		comesBack(t, dir, strings.Split(writes, "|"), int(tail))
	})
}
