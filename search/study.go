package search

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
)

// The errors of [Study.Ask].
var (
	// ErrExhausted means that every point of the space has been tried, or that a schedule has run to its end.
	ErrExhausted = errors.New("there is nothing left to try")
	// ErrWait means that a schedule can go on only once a running trial has been told.
	ErrWait = errors.New("the next trial depends on one that is running")
)

// Direction says which way a result gets better.
type Direction int

// The directions.
const (
	Minimize Direction = iota
	Maximize
)

// Loss returns a result as something to minimize, or NaN if it is not finite.
func (d Direction) Loss(result float64) float64 {
	if !finite(result) {
		return math.NaN()
	} else if d == Maximize {
		return -result
	}
	return result
}

// Options configures a study.
type Options struct {
	// Algorithm is one of [Algorithms]. Empty means [DefaultAlgorithm].
	Algorithm string
	// Settings are the algorithm's, under Katib's names.
	Settings map[string]string
	// Directions has an entry for each objective. Empty means one objective, to be minimized.
	Directions []Direction
	// Seed makes the study repeatable. The setting random_state overrides it. With neither, each study differs.
	Seed *uint64
	// First lists points to try before any other.
	First []Params
	// Stopper, if set, answers [Study.Report].
	Stopper *Stopper
}

// Trial is a point to evaluate.
type Trial struct {
	ID     int // counts from 0, in the order of Ask and Add
	Params Params
	// Lineage is set by hyperband and pbt.
	Lineage Lineage
}

// Lineage is a trial's place in a schedule.
type Lineage struct {
	// Round is a hyperband bracket or a pbt generation, from 1. It is 0 for a trial outside any schedule.
	Round int
	// Place is the rung within the bracket, or the member of the population, from 0.
	Place int
	// Parent, if set, is the ID of the trial that was promoted, or whose checkpoint this one starts from.
	Parent *int
}

// Study is one search. It is safe for concurrent use.
type Study struct {
	mu         sync.Mutex
	algorithm  algorithm
	directions []Direction
	first      []point
	stopper    *Stopper
	curves     map[int][]float64 // of the running trials
	stopped    map[int]bool      // the running trials that Report has stopped
	cancelled  []Trial           // which Ask returns again, oldest first
	progress   []Progress
	notices    []string
	history    history
}

// New opens a study of a space.
func New(space *Space, opts Options) (*Study, error) {
	set := &settings{given: opts.Settings, space: space}
	seed := rand.Uint64()
	if opts.Seed != nil {
		seed = *opts.Seed
	}
	s := &Study{directions: slices.Clone(opts.Directions), stopper: opts.Stopper, curves: map[int][]float64{}, stopped: map[int]bool{}}
	if len(s.directions) == 0 {
		s.directions = []Direction{Minimize}
	}
	set.seed, set.objectives = set.readSeed(seed), len(s.directions)
	var err error
	if s.algorithm, err = newAlgorithm(cmp.Or(opts.Algorithm, DefaultAlgorithm), set); err != nil {
		return nil, err
	}
	s.notices, s.history = set.notices, history{space: set.space, seed: set.seed, seen: map[string]struct{}{}}
	if _, samples := s.algorithm.(sampling); !samples && len(opts.First) > 0 {
		return nil, fmt.Errorf("%s follows a schedule of its own, so it cannot try given points first", opts.Algorithm)
	}
	for _, params := range opts.First {
		p, err := set.space.codec.point(params)
		if err != nil {
			return nil, fmt.Errorf("a point to try first: %w", err)
		}
		s.first = append(s.first, p)
	}
	return s, nil
}

// Notices returns a sentence for each setting that was accepted but has no effect.
func (s *Study) Notices() []string { return slices.Clone(s.notices) }

// Names returns the names that a trial's Params may have.
func (s *Study) Names() []string { return s.history.space.codec.names() }

// Ask returns a new trial, which counts as running until it is told. Its only errors are [ErrExhausted] and [ErrWait].
func (s *Study) Ask() (Trial, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.cancelled) > 0 {
		trial := s.cancelled[0]
		s.cancelled = s.cancelled[1:]
		return trial, nil
	}
	h := &s.history
	for ; len(s.first) > 0; s.first = s.first[1:] {
		if p := s.first[0]; h.unseen(p) {
			return Trial{ID: h.add(p, Lineage{}), Params: h.space.codec.params(p, Lineage{})}, nil
		}
	}
	rng := newRand(h.seed, uint64(len(h.trials))+1)
	if len(s.directions) > 1 {
		h.scalarize(rng)
	}
	p, lineage, err := s.algorithm.next(h, rng)
	if err != nil {
		return Trial{}, err
	}
	return Trial{h.add(p, lineage), h.space.codec.params(p, lineage), lineage}, nil
}

// Add enters a trial that was chosen elsewhere, such as by an earlier search or before a restart, as
// running. It returns the trial with its new ID.
func (s *Study) Add(trial Trial) (Trial, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, err := s.history.space.codec.point(trial.Params)
	if err != nil {
		return Trial{}, err
	}
	trial.ID = s.history.add(p, trial.Lineage)
	return trial, nil
}

// Cancel gives back a running trial that was interrupted through no fault of its parameters. The search learns
// nothing from it, and the next Ask returns the same trial.
func (s *Study) Cancel(id int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkRunning(id); err != nil {
		return err
	}
	t := &s.history.trials[id]
	s.cancelled = append(s.cancelled, Trial{id, s.history.space.codec.params(t.point, t.lineage), t.lineage})
	delete(s.curves, id)
	delete(s.stopped, id)
	s.clearProgress(id)
	return nil
}

// Exclude keeps a point from being suggested, and teaches the search nothing about it.
func (s *Study) Exclude(params Params) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, err := s.history.space.codec.point(params)
	if err != nil {
		return err
	}
	s.history.seen[p.key()] = struct{}{}
	return nil
}

// clearProgress keeps the Stopper from comparing other trials with this one.
func (s *Study) clearProgress(id int) {
	if id < len(s.progress) {
		s.progress[id] = Progress{}
	}
}

func (s *Study) checkRunning(id int) error {
	isCancelled := slices.ContainsFunc(s.cancelled, func(trial Trial) bool { return trial.ID == id })
	if id < 0 || id >= len(s.history.trials) || s.history.trials[id].told || isCancelled {
		return fmt.Errorf("trial %d is not running", id)
	}
	return nil
}

// Tell records a trial's result for each objective. No result, or one that is not finite, marks the
// trial as failed: it is never ranked, and the search steers away from it.
func (s *Study) Tell(id int, results ...float64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkRunning(id); err != nil {
		return err
	}
	if len(results) != 0 && len(results) != len(s.directions) {
		return fmt.Errorf("there are %d results for %d objectives", len(results), len(s.directions))
	}
	var losses []float64
	for i, result := range results {
		losses = append(losses, s.directions[i].Loss(result))
	}
	if slices.ContainsFunc(losses, math.IsNaN) {
		losses = nil
	}
	s.history.tell(id, losses)
	delete(s.stopped, id)
	if _, unstopped := s.curves[id]; unstopped {
		s.progress[id].Succeeded = losses != nil
		delete(s.curves, id)
	}
	return nil
}

// Report takes a running trial's first objective at its next step, such as an epoch, and says whether
// the study's Stopper would stop it. A trial that is stopped should then be told its best result,
// and any further report gets the same answer.
func (s *Study) Report(id int, value float64) (stop bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkRunning(id); err != nil || s.stopper == nil {
		return false, err
	}
	if s.stopped[id] {
		return true, nil
	}
	s.progress = append(s.progress, make([]Progress, max(id+1-len(s.progress), 0))...)
	s.curves[id] = append(s.curves[id], value)
	own, step := &s.progress[id], int64(len(s.curves[id]))
	if s.stopper.NextStep(step-1) != step {
		return false, nil
	}
	milestone := s.stopper.Milestone(step, s.curves[id])
	_, stop = s.stopper.Stops(milestone, slices.Values(s.progress))
	own.Milestones = append(own.Milestones, milestone)
	if milestone.Diverged {
		s.clearProgress(id)
	}
	if stop {
		s.stopped[id] = true
		delete(s.curves, id)
	}
	return stop, nil
}

// Best returns the trials that no other beats: with one objective, the first that had the best result,
// and with several, the Pareto set.
func (s *Study) Best() []Trial {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := &s.history
	ids := slices.Sorted(slices.Values(h.ranked))
	losses := make([][]float64, len(ids))
	for i, id := range ids {
		losses[i] = h.trials[id].losses
	}
	var best []Trial
	for _, i := range ParetoSet(losses) {
		t := h.trials[ids[i]]
		best = append(best, Trial{ids[i], h.space.codec.params(t.point, t.lineage), t.lineage})
	}
	return best
}
