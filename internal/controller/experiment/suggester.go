package experiment

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/metrics/observation"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
	"github.com/regatta-ml/regatta/search"
)

const (
	// searchWaitTimeout is how long a reconcile waits for the search.
	searchWaitTimeout = 20 * time.Millisecond
	// maxBatchDuration is how long the search adds points to a batch before it returns those that it has.
	maxBatchDuration = 200 * time.Millisecond
)

// suggester runs an Experiment's search in a goroutine, so that a slow search blocks no reconcile worker.
type suggester struct {
	// search is called by one goroutine at a time.
	search  func(selection trialSelection, count int) suggestionResult
	enqueue func()

	// results is nil unless a search is in progress.
	results chan suggestionResult
	// finishedCount is the number of finished trials that the search in progress was given.
	finishedCount int
	// needsEnqueue is true once a reconcile has stopped waiting for the result.
	needsEnqueue atomic.Bool
}

// suggestionResult may have fewer points than were requested.
type suggestionResult struct {
	points      []trialtemplate.Point
	isExhausted bool
	err         error
}

// getPoints returns up to count new points. If the search is slow it returns none, and calls enqueue when they are ready.
func (s *suggester) getPoints(selection trialSelection, count int) suggestionResult {
	if s.results == nil {
		results := make(chan suggestionResult, 1)
		s.results, s.finishedCount = results, countFinished(selection.modelled)
		go func() {
			results <- s.search(selection, count)
			needsEnqueue := s.needsEnqueue.Swap(false)
			if needsEnqueue {
				s.enqueue()
			}
		}()
	}
	select {
	case result := <-s.results:
		isEmpty := len(result.points) == 0 && result.err == nil
		if isEmpty && s.finishedCount != countFinished(selection.modelled) { // A schedule may be able to continue by now.
			result.isExhausted = false
			s.enqueue()
		}
		s.results, result.points = nil, result.points[:min(count, len(result.points))]
		return result
	case <-time.After(searchWaitTimeout):
		s.needsEnqueue.Store(true)
		if len(s.results) > 0 { // The search ended before it could see needsEnqueue.
			s.enqueue()
		}
		return suggestionResult{}
	}
}

func countFinished(trials []*cachedTrial) (count int) {
	for _, trial := range trials {
		if !trial.isActive {
			count++
		}
	}
	return count
}

// trialStudy keeps a search.Study consistent with an Experiment's Trials. The study is only a cache of
// the Trials, and is rebuilt from them whenever the two disagree.
type trialStudy struct {
	experiment      *v1beta1.Experiment
	warmStartTrials []*v1beta1.Trial

	study         *search.Study
	excludedCount int
	// slots has one element for each modelled Trial, in order, and then one for each point that has no Trial yet.
	slots []slot
}

// slot links a trial of the study to the Trial that has its uid and name, if there is one.
type slot struct {
	search.Trial
	uid              types.UID
	name             string
	isResultReported bool
	// reread is the Trial's status.reread when its result was reported to the study.
	reread int32
	// rerun is set if the point is not the study's own suggestion.
	rerun *trialtemplate.Point
}

func newTrialStudy(e *v1beta1.Experiment, inherited []inheritedResult) *trialStudy {
	s := &trialStudy{experiment: e.DeepCopy()}
	for _, result := range inherited {
		if !result.isKnownPoint { // The study reads the known points from the spec.
			s.warmStartTrials = append(s.warmStartTrials, result.Trial)
		}
	}
	return s
}

func getPoint(trial *v1beta1.Trial) trialtemplate.Point {
	return trialtemplate.Point{Params: v1beta1.Params(trial.Spec.ParameterAssignments), Lineage: trial.Spec.Lineage}
}

// getPointKey returns a string that is equal for two points only if they have the same values and position in a schedule.
func getPointKey(point trialtemplate.Point) string {
	var key []byte
	if point.Lineage != nil {
		key = fmt.Append(key, point.Lineage.Round, point.Lineage.Place)
	}
	for _, value := range point.Params {
		key = strconv.AppendQuote(append(key, value.Name...), value.Text)
	}
	return string(key)
}

// suggest returns up to count points that have no Trial. It recovers from a panic, which outside a reconcile would end the operator.
func (s *trialStudy) suggest(selection trialSelection, count int) (result suggestionResult) {
	defer func() {
		if cause := recover(); cause != nil {
			s.study, result = nil, suggestionResult{err: fmt.Errorf("%v", cause)}
		}
	}()
	if err := s.syncStudy(selection); err != nil {
		return suggestionResult{err: err}
	}
	first, startedAt := len(selection.modelled), time.Now()
	for i := first; i < first+count; i++ {
		if i > first && time.Since(startedAt) >= maxBatchDuration {
			break
		}
		if i == len(s.slots) {
			next, err := s.newSlot(selection.reruns, s.slots[first:])
			if err != nil {
				result.isExhausted = len(result.points) == 0 && errors.Is(err, search.ErrExhausted)
				break
			}
			s.slots = append(s.slots, next)
		}
		result.points = append(result.points, s.getSlotPoint(s.slots[i]))
	}
	return result
}

// syncStudy gives the study the points and the results of the modelled trials.
func (s *trialStudy) syncStudy(selection trialSelection) error {
	if s.study == nil || s.excludedCount != len(selection.excluded) || !s.matchesTrials(selection.modelled) {
		if err := s.resetStudy(selection.excluded); err != nil {
			return err
		}
	}
	for i, trial := range selection.modelled {
		if i == len(s.slots) {
			s.slots = append(s.slots, s.addTrial(trial.Trial))
		}
		slot := &s.slots[i]
		slot.uid, slot.name, slot.reread = trial.UID, trial.Name, trial.Status.Reread
		if slot.isResultReported || trial.isActive {
			continue
		}
		slot.isResultReported = true
		if err := s.study.Tell(slot.ID, trial.scores...); err != nil {
			_ = s.study.Tell(slot.ID) // The trial has other objectives than the study, so it counts as failed.
		}
	}
	return nil
}

// addTrial adds an existing Trial, as closely as the current space allows. One that is far outside it takes no result.
func (s *trialStudy) addTrial(trial *v1beta1.Trial) slot {
	params := s.experiment.Spec.GetModelledParams(trial.Spec.ParameterAssignments)
	exact := s.addPoint(trialtemplate.Point{Params: params, Lineage: trial.Spec.Lineage})
	if !exact.isResultReported {
		return exact
	}
	// An earlier value that is far outside its range counts as unknown, since every earlier trial has it.
	for _, params := range []search.Params{params, v1beta1.Params(trial.Spec.ParameterAssignments)} {
		added, err := s.study.AddApproximate(search.Trial{Params: params})
		if err == nil {
			return slot{Trial: added}
		}
	}
	return exact
}

// addPoint adds a point that the study did not suggest. A point outside the space takes no result.
func (s *trialStudy) addPoint(point trialtemplate.Point) slot {
	known := search.Trial{Params: point.Params}
	if point.Lineage != nil {
		known.Lineage = search.Lineage{Round: int(point.Lineage.Round), Place: int(point.Lineage.Place)}
	}
	added, err := s.study.Add(known)
	if err != nil {
		added.ID = -1
	}
	return slot{Trial: added, isResultReported: err != nil}
}

// newSlot takes the first of reruns that no pending slot has, or else the study's next suggestion.
func (s *trialStudy) newSlot(reruns []trialtemplate.Point, pending []slot) (slot, error) {
	for _, rerun := range reruns {
		key := getPointKey(rerun)
		if slices.ContainsFunc(pending, func(other slot) bool { return getPointKey(s.getSlotPoint(other)) == key }) {
			continue
		}
		added := s.addPoint(rerun)
		if !added.isResultReported {
			added.rerun = &rerun
			return added, nil
		}
	}
	suggested, err := s.study.Ask()
	return slot{Trial: suggested}, err
}

func (s *trialStudy) getSlotPoint(pending slot) trialtemplate.Point {
	if pending.rerun != nil {
		return *pending.rerun
	}
	point := trialtemplate.NewPoint(pending.Trial)
	if parentID := pending.Lineage.Parent; point.Lineage != nil && parentID != nil {
		point.Lineage.Parent = s.slots[slices.IndexFunc(s.slots, func(other slot) bool { return other.ID == *parentID })].name
	}
	return point
}

// matchesTrials reports whether syncStudy can bring the slots up to date with trials without a reset.
func (s *trialStudy) matchesTrials(trials []*cachedTrial) bool {
	for i, slot := range s.slots {
		switch {
		case i >= len(trials):
			return slot.uid == ""
		case slot.uid == "" && !slices.Equal(slot.Params, v1beta1.Params(trials[i].Spec.ParameterAssignments)),
			slot.uid != "" && slot.uid != trials[i].UID,
			slot.isResultReported && slot.reread != trials[i].Status.Reread:
			return false
		}
	}
	return true
}

func (s *trialStudy) resetStudy(excluded []search.Params) (err error) {
	// Without random_state, each Experiment gets a seed of its own that survives a restart.
	digest := sha256.Sum256([]byte(s.experiment.UID))
	s.slots, s.excludedCount = nil, len(excluded)
	s.study, err = s.experiment.Spec.NewStudy(binary.LittleEndian.Uint64(digest[8:]))
	if err != nil {
		return err
	}
	observation.AddCompletedTrials(s.study, s.experiment.Spec.Objective, s.warmStartTrials)
	for _, params := range excluded {
		_ = s.study.Exclude(s.experiment.Spec.GetModelledParams(toAssignments(params))) // A point outside the space is never suggested anyway.
	}
	return nil
}
