// Package faults runs a controller behind a transport that fails on a schedule. docs/faults.md describes the suite.
package faults

import (
	"flag"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// Kind is what goes wrong. Any other than these is the name of one of a Subject's Acts.
type Kind string

// These strike at the controller's N-th write, unless they say otherwise.
const (
	None     Kind = ""
	Stop     Kind = "stop"    // it is applied, and the controller is replaced before it hears so
	Lose     Kind = "lose"    // it is applied, and the reply is lost
	Conflict Kind = "409"     // it is refused, although the object has not changed
	Throttle Kind = "429"     // it is refused, with no Retry-After that would let the client hide that
	Fail     Kind = "500"     // it is refused
	Overlap  Kind = "overlap" // a second controller starts, with the watches of one resource late, and both run on
	Lag      Kind = "lag"     // the watches of the N-th resource are late throughout
	Mix      Kind = "mix"     // several of the above, on reads too, drawn from the seed N
)

// Kinds lists those that apply to any controller.
var Kinds = []Kind{Stop, Lose, Conflict, Throttle, Fail, Overlap, Lag, Mix}

// Schedule is one way to disturb a run.
type Schedule struct {
	Kind Kind
	N    int
	// Among, if set, has N count only the writes whose method and path match this pattern.
	Among string
}

// String names it as a subtest.
func (s Schedule) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s/%d-%s", s.Kind, s.N, strings.ReplaceAll(s.Among, "/", "")), "-")
}

var seeds = flag.Int("seeds", 20, "how many mixed fault schedules each scenario gets")

const (
	// longest ends a series of which -run selects nothing.
	longest = 200
	// enough failures end one too, since each may have used up the test's patience.
	enough = 3
)

// Tally counts the schedules of a test.
type Tally struct{ run, struck, failed atomic.Int32 }

// NewTally returns one that is printed when the test ends.
func NewTally(t *testing.T) *Tally {
	tally, began := &Tally{}, time.Now()
	t.Cleanup(func() {
		fmt.Printf("%s: %d schedules in %v; a fault struck in %d, and %d failed\n",
			t.Name(), tally.run.Load(), time.Since(began).Round(time.Second), tally.struck.Load(), tally.failed.Load())
	})
	return tally
}

// Series runs a kind's schedules in turn, as subtests named by N: one for each seed, or else until
// the run is over before its fault is due. play reports whether the fault struck.
func (tally *Tally) Series(t *testing.T, kind Kind, play func(*testing.T, Schedule) bool) {
	last := longest
	if kind == Mix {
		last = *seeds
	}
	for n, failures := 1, 0; n <= last && failures < enough; n++ {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			tally.run.Add(1)
			t.Cleanup(func() {
				if t.Failed() {
					failures++
					tally.failed.Add(1)
				}
			})
			if play(t, Schedule{Kind: kind, N: n}) {
				tally.struck.Add(1)
			} else if kind != Mix {
				last = n
			}
		})
	}
}
