package codearchive

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/regatta-ml/regatta/internal/text/sanitize"
)

// The limits of an archive. They suit source code, since the API server keeps each archive in etcd and in memory.
const (
	MaxFileCount      = 20_000
	MaxSize           = 64 << 20
	MaxCompressedSize = 8 << 20
)

const listedFileCount, listedDirectoryCount = 5, 3

// checkFileLimits makes the checks that need no file's content.
func checkFileLimits(files []file) error {
	var totalSize int64
	for _, f := range files {
		totalSize += f.info.Size()
	}
	switch {
	case len(files) == 0:
		return errors.New("it has no files, or git ignores all of them; name the directory that holds the source")
	case len(files) > MaxFileCount:
		return newLimitError(fmt.Sprintf("it has more than the limit of %d files", MaxFileCount), files)
	case totalSize > MaxSize:
		return newLimitError(fmt.Sprintf("its files have %s, and the limit is %s", formatSize(totalSize), formatSize(MaxSize)), files)
	}
	return nil
}

// newLimitError lists the largest files and the largest top-level directories, since either may be the cause.
func newLimitError(cause string, files []file) error {
	var message strings.Builder
	fmt.Fprintf(&message, "%s. The largest files are:\n", cause)
	bySize := slices.SortedFunc(slices.Values(files), func(a, b file) int {
		return cmp.Or(cmp.Compare(b.info.Size(), a.info.Size()), cmp.Compare(a.name, b.name))
	})
	for _, f := range bySize[:min(len(bySize), listedFileCount)] {
		fmt.Fprintf(&message, "  %10s  %s\n", formatSize(f.info.Size()), sanitize.QuoteIfNeeded(f.name))
	}
	sizes, fileCounts := map[string]int64{}, map[string]int{}
	for _, f := range files {
		if directory, _, isNested := strings.Cut(f.name, "/"); isNested {
			sizes[directory] += f.info.Size()
			fileCounts[directory]++
		}
	}
	directories := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int {
		if len(files) > MaxFileCount {
			return cmp.Or(cmp.Compare(fileCounts[b], fileCounts[a]), cmp.Compare(a, b))
		}
		return cmp.Or(cmp.Compare(sizes[b], sizes[a]), cmp.Compare(a, b))
	})
	if len(directories) > 0 {
		message.WriteString("The largest directories are:\n")
	}
	for _, name := range directories[:min(len(directories), listedDirectoryCount)] {
		fileCount := english.Plural(fileCounts[name], "file", "")
		fmt.Fprintf(&message, "  %10s  %s (%s)\n", formatSize(sizes[name]), sanitize.QuoteIfNeeded(name+"/"), fileCount)
	}
	message.WriteString("Add what is not source to .gitignore (and git rm --cached it if it is tracked), or name a smaller directory. " +
		"Data belongs on a --volume.")
	return errors.New(message.String())
}

func formatSize(size int64) string { return humanize.IBytes(uint64(size)) }
