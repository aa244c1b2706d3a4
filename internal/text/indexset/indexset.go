// Package indexset parses and formats sets of indexes as Kubernetes and Slurm write them: 1,3-5, and for Slurm also 10-20:5.
package indexset

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// Parse accepts up to MaxCount indexes, none above MaxElement, which is also Slurm's limit.
const (
	MaxCount   = 100_000
	MaxElement = 4_000_000
)

// Set is sorted and has no duplicates.
type Set []int

// Parse rejects an oversized set before it allocates it. The empty string is the empty set.
func Parse(text string) (Set, error) {
	if text == "" {
		return nil, nil
	}
	var set Set
	for item := range strings.SplitSeq(text, ",") {
		first, last, step := parseRange(item)
		switch {
		case min(first, last, step) < 0:
			return nil, fmt.Errorf("%.40q is not a number, FIRST-LAST or FIRST-LAST:STEP", item)
		case last < first || step == 0:
			return nil, fmt.Errorf("%.40q is empty; LAST must be at least FIRST, and STEP at least 1", item)
		case (last-first)/step >= MaxCount-len(set):
			return nil, fmt.Errorf("it has more than %d elements; split it, or do more work in each element", MaxCount)
		case last > MaxElement:
			return nil, fmt.Errorf("%.40q exceeds the maximum index %d", item, MaxElement)
		}
		set = slices.Grow(set, (last-first)/step+1)
		for index := first; index <= last; index += step {
			set = append(set, index)
		}
	}
	return New(set), nil
}

// parseRange parses FIRST, FIRST-LAST or FIRST-LAST:STEP. A malformed number is -1.
func parseRange(item string) (first, last, step int) {
	firstText, rest, isRange := strings.Cut(item, "-")
	lastText, stepText, hasStep := strings.Cut(rest, ":")
	if !isRange {
		lastText = firstText
	}
	if !hasStep {
		stepText = "1"
	}
	return parseNumber(firstText), parseNumber(lastText), min(parseNumber(stepText), MaxElement+1)
}

func parseNumber(text string) int {
	digits := strings.TrimSpace(text)
	if digits == "" || strings.ContainsFunc(digits, func(c rune) bool { return c < '0' || c > '9' }) {
		return -1
	}
	number, _ := strconv.Atoi(digits) // An overflow gives the largest int.
	return number
}

// ParseOrEmpty parses a set that a controller has written, and returns the empty set for invalid text.
func ParseOrEmpty(text string) Set {
	set, _ := Parse(text)
	return set
}

// New sorts and deduplicates indexes in place.
func New(indexes []int) Set {
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

// Has reports whether the set contains index.
func (s Set) Has(index int) bool {
	_, found := slices.BinarySearch(s, index)
	return found
}

// Run is a sequence of evenly spaced indexes.
type Run struct{ First, Count, Step int }

// Runs divides the set into runs. A run with a Step above 1 has at least three indexes.
func (s Set) Runs() iter.Seq[Run] {
	return func(yield func(Run) bool) {
		for rest := s; len(rest) > 0; {
			run := Run{First: rest[0], Count: 1, Step: 1}
			if len(rest) > 2 && rest[2]-rest[1] == rest[1]-rest[0] {
				run.Step = rest[1] - rest[0]
			}
			for run.Count < len(rest) && rest[run.Count] == run.First+run.Count*run.Step {
				run.Count++
			}
			if !yield(run) {
				return
			}
			rest = rest[run.Count:]
		}
	}
}

func (s Set) String() string {
	var text []byte
	for run := range s.Runs() {
		text = strconv.AppendInt(append(text, ','), int64(run.First), 10)
		if run.Count > 1 {
			text = fmt.Append(text, "-", run.First+(run.Count-1)*run.Step)
		}
		if run.Step > 1 {
			text = fmt.Append(text, ":", run.Step)
		}
	}
	return strings.TrimPrefix(string(text), ",")
}

// Step returns the distance between consecutive indexes if it is constant, and otherwise 1.
func (s Set) Step() int {
	if len(s) < 2 {
		return 1
	}
	for i := 2; i < len(s); i++ {
		if s[i]-s[i-1] != s[1]-s[0] {
			return 1
		}
	}
	return s[1] - s[0]
}
