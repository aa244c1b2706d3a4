package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/transport"
)

const (
	lag = 400 * time.Millisecond
	// mixed bounds the faults of a Mix, so that the controller gets through in the end.
	mixed = 6
)

// Subject is what a schedule is applied to.
type Subject struct {
	// Controller runs one that knows nothing, with its transport wrapped, until ctx ends.
	Controller func(ctx context.Context, wrap transport.WrapperFunc)
	// Watched names the resources that it watches, such as pods.
	Watched []string
	// Acts has what a user may do just before a write is sent, when the controller has decided and cannot yet know.
	Acts map[Kind]func()
}

// Run is a Subject under a Schedule.
type Run struct {
	subject  Subject
	schedule Schedule
	lags     map[string]time.Duration // by resource
	among    *regexp.Regexp
	start    func(lags map[string]time.Duration)
	stop     func()

	mu            sync.Mutex
	random        *rand.Rand
	reads, writes int
	matched       int
	struck        []Kind
	calm          bool
	trace         []string
}

// Start starts the controller. It runs, and is replaced as need be, until Stop.
func Start(ctx context.Context, subject Subject, schedule Schedule) *Run {
	r := &Run{subject: subject, schedule: schedule, lags: map[string]time.Duration{}, random: rand.New(rand.NewPCG(uint64(schedule.N), 0))}
	r.among = regexp.MustCompile(schedule.Among)
	for i, resource := range subject.Watched {
		if schedule == (Schedule{Kind: Lag, N: i + 1}) {
			r.lags[resource], r.struck = lag, []Kind{Lag}
		} else if schedule.Kind == Mix {
			r.lags[resource] = []time.Duration{0, 0, lag / 8, lag}[r.random.IntN(4)]
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	r.start = func(lags map[string]time.Duration) { running.Go(func() { r.keepAlive(ctx, lags) }) }
	r.stop = func() {
		r.Calm()
		cancel()
		running.Wait()
	}
	r.start(r.lags)
	return r
}

func (r *Run) keepAlive(ctx context.Context, lags map[string]time.Duration) {
	for ctx.Err() == nil {
		life, kill := context.WithCancel(ctx)
		r.subject.Controller(life, func(next http.RoundTripper) http.RoundTripper {
			return &faulty{run: r, next: next, lags: lags, dead: life.Err, kill: kill}
		})
		kill()
	}
}

// Stop returns once every controller has.
func (r *Run) Stop() { r.stop() }

// Calm has no more requests fail, and reports whether any fault has struck.
func (r *Run) Calm() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calm = true
	return len(r.struck) > 0
}

// Requests returns how many have been made, without watches and events.
func (r *Run) Requests() (reads, writes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.reads, r.writes
}

// String lists the writes and the faults, for the report of a failure.
func (r *Run) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return fmt.Sprintf("late watches: %v\n%s", r.lags, strings.Join(r.trace[:min(len(r.trace), longest)], "\n"))
}

func (r *Run) note(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trace = append(r.trace, line)
}

// draw counts a request, and returns what is to befall it.
func (r *Run) draw(request string, write bool) Kind {
	r.mu.Lock()
	defer r.mu.Unlock()
	choices, odds := []Kind{Throttle, Fail}, 20
	if write {
		r.writes, choices, odds = r.writes+1, []Kind{Stop, Lose, Lose, Conflict, Throttle, Fail, Overlap}, 4
	} else {
		r.reads++
	}
	kind := None
	switch s := r.schedule; {
	case r.calm, s.Kind == Lag:
	case s.Kind != Mix && write && r.among.MatchString(request):
		if r.matched++; r.matched == s.N {
			kind = s.Kind
		}
	case s.Kind == Mix && len(r.struck) < mixed && r.random.IntN(odds) == 0:
		if kind = choices[r.random.IntN(len(choices))]; kind == Overlap && slices.Contains(r.struck, Overlap) {
			kind = None
		}
	}
	if kind == Overlap { // under the lock, or Stop could be waiting already
		r.start(map[string]time.Duration{r.subject.Watched[r.schedule.N%len(r.subject.Watched)]: lag})
	}
	if kind != None {
		r.struck = append(r.struck, kind)
	}
	return kind
}

// Rests reports whether the controller can be made to look again, twice running, and write nothing. Writes that were
// under way may spoil the first tries. look returns once a new pass has begun, which shows that the one before has ended.
func (r *Run) Rests(look func()) bool {
	const tries = 30
	for range tries {
		_, before := r.Requests()
		look()
		look()
		if _, after := r.Requests(); after == before {
			return true
		}
	}
	return false
}
