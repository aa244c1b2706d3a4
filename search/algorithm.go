package search

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// DefaultAlgorithm is used when none is named.
const DefaultAlgorithm = "auto"

// algorithm proposes trials. Whatever it keeps between calls, its answer depends on its arguments alone.
type algorithm interface {
	next(h *history, rng *rand.Rand) (point, Lineage, error)
}

// sampler is an algorithm with no schedule, which never repeats a point.
type sampler interface {
	// suggest returns a point that the history does not hold, or nil to have one drawn at random.
	suggest(h *history, rng *rand.Rand) point
}

type sampling struct{ sampler }

func (s sampling) next(h *history, rng *rand.Rand) (point, Lineage, error) {
	if size, ok := h.space.Size(); !ok || uint64(len(h.seen)) < size {
		for _, try := range []sampler{s.sampler, random{}} {
			if p := try.suggest(h, rng); p != nil {
				return p, Lineage{}, nil
			}
		}
	}
	return nil, Lineage{}, ErrExhausted
}

// algorithms holds the constructors, which report what they cannot work with through settings.refuse.
var algorithms = map[string]func(*settings) algorithm{
	"auto":                 newAuto,
	"bayesianoptimization": newBayesian,
	"cmaes":                newCMAES,
	"darts":                newDARTS,
	"enas":                 newENAS,
	"grid":                 newGrid,
	"hyperband":            newHyperband,
	"multivariate-tpe":     newMultivariateTPE,
	"pbt":                  newPBT,
	"random":               func(*settings) algorithm { return sampling{random{}} },
	"sobol":                func(set *settings) algorithm { return sampling{newSobol(set)} },
	"tpe":                  newTPE,
}

// Algorithms returns the names that [Options] accepts, sorted.
func Algorithms() []string { return slices.Sorted(maps.Keys(algorithms)) }

func newAlgorithm(name string, set *settings) (algorithm, error) {
	build, ok := algorithms[name]
	if !ok {
		return nil, fmt.Errorf("unknown algorithm %q; use one of %s", name, strings.Join(Algorithms(), ", "))
	}
	set.name = name
	alg := build(set)
	return alg, set.finish()
}

// settings hands an algorithm its settings, and learns which ones it takes by being asked for them.
type settings struct {
	name       string
	given      map[string]string
	space      *Space // which the algorithm may replace
	seed       uint64
	objectives int

	known   []string
	notices []string
	err     error // the first refusal
}

func (s *settings) finish() error {
	for _, given := range slices.Sorted(maps.Keys(s.given)) {
		if !slices.Contains(s.known, given) {
			return fmt.Errorf("%s has no setting %q; it takes %s", s.name, given, strings.Join(s.known, ", "))
		}
	}
	return s.err
}

func (s *settings) refuse(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}
}

// require refuses the lack of some settings.
func (s *settings) require(names ...string) {
	for _, name := range names {
		if _, given := s.given[name]; !given {
			s.refuse("%s needs the settings %s", s.name, strings.Join(names, ", "))
		}
	}
}

// oneObjective refuses several, for an algorithm whose state builds on one ranking.
func (s *settings) oneObjective() {
	if s.objectives > 1 {
		s.refuse("%s takes one objective; for several, use auto, bayesianoptimization, tpe or multivariate-tpe", s.name)
	}
}

// ignore notes that a setting has no effect, if it was given.
func (s *settings) ignore(name, why string) {
	if text, given := s.given[name]; given {
		s.notices = append(s.notices, fmt.Sprintf("%s=%s has no effect: %s", name, text, why))
	}
}

// parsed returns the named setting, or the default. parse says whether the text is what want describes.
func (s *settings) parsed[T any](name string, fallback T, want string, parse func(string) (T, bool)) T {
	s.known = append(s.known, name)
	text, given := s.given[name]
	if !given {
		return fallback
	}
	value, ok := parse(strings.TrimSpace(text))
	if !ok {
		s.refuse("setting %s is %q; use %s", name, text, want)
		return fallback
	}
	return value
}

func (s *settings) readSeed(fallback uint64) uint64 {
	return s.parsed("random_state", fallback, "a whole number, 0 or more", func(text string) (uint64, bool) {
		n, err := strconv.ParseUint(text, 10, 64)
		return n, err == nil
	})
}

func (s *settings) count(name string, fallback, least, most int) int {
	return s.parsed(name, fallback, fmt.Sprintf("a whole number from %d to %d", least, most), func(text string) (int, bool) {
		n, err := strconv.Atoi(text)
		return n, err == nil && least <= n && n <= most
	})
}

// choice reads one of some words, of which the first is the default.
func (s *settings) choice(name string, words ...string) string {
	return s.parsed(name, words[0], "one of "+strings.Join(words, ", "), func(text string) (string, bool) { return text, slices.Contains(words, text) })
}

func (s *settings) text(name string) string {
	return s.parsed(name, "", "some text", func(text string) (string, bool) { return text, text != "" })
}

// within reads a number from lo to hi.
func (s *settings) within(name string, fallback, lo, hi float64) float64 {
	return s.parsed(name, fallback, fmt.Sprintf("a number from %v to %v", lo, hi), func(text string) (float64, bool) {
		x, err := strconv.ParseFloat(text, 64)
		return x, err == nil && lo <= x && x <= hi
	})
}

// between reads a number that lies strictly between lo and hi.
func (s *settings) between(name string, fallback, lo, hi float64) float64 {
	want := fmt.Sprintf("a number above %v", lo)
	if finite(hi) {
		want += fmt.Sprintf(" and below %v", hi)
	}
	return s.parsed(name, fallback, want, func(text string) (float64, bool) {
		x, err := strconv.ParseFloat(text, 64)
		return x, err == nil && lo < x && x < hi
	})
}
