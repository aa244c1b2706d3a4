package search

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
)

// history is all that an algorithm may know.
type history struct {
	space  *Space
	seed   uint64
	trials []record
	ranked []int // the trials that have a result, best first
	seen   map[string]struct{}
}

type record struct {
	point   point
	unit    []float64 // the point on the unit cube
	lineage Lineage
	told    bool
	losses  []float64 // one for each objective, lower being better; nil while running and after a failure
	loss    float64   // what algorithms go by; NaN while running and after a failure

	approximation *approximation // nil for a trial that lies in the space
}

func (h *history) add(p point, lineage Lineage) int {
	h.seen[p.key()] = struct{}{}
	h.trials = append(h.trials, record{point: p, unit: h.space.unit(p), lineage: lineage, loss: math.NaN()})
	return len(h.trials) - 1
}

func (h *history) tell(id int, losses []float64) {
	t := &h.trials[id]
	if t.told, t.losses = true, losses; losses != nil {
		t.loss = losses[0]
		at, _ := slices.BinarySearchFunc(h.ranked, id, h.compare)
		h.ranked = slices.Insert(h.ranked, at, id)
	}
}

// compare orders trials best first, those with no result last, and equal ones by age.
func (h *history) compare(a, b int) int {
	worstIfNaN := func(id int) float64 {
		if loss := h.trials[id].loss; !math.IsNaN(loss) {
			return loss
		}
		return math.Inf(1)
	}
	return cmp.Or(cmp.Compare(worstIfNaN(a), worstIfNaN(b)), cmp.Compare(a, b))
}

// unseen makes a point obey the space's conditions, and reports whether it is then new.
func (h *history) unseen(p point) bool {
	h.space.settle(p)
	_, seen := h.seen[p.key()]
	return !seen
}

func (p point) key() string {
	key := make([]byte, 0, 8*len(p))
	for _, x := range p {
		key = binary.LittleEndian.AppendUint64(key, math.Float64bits(x+0)) // x+0 is never -0
	}
	return string(key)
}

// newRand returns one of a seed's independent streams.
func newRand(seed, stream uint64) *rand.Rand {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	binary.LittleEndian.PutUint64(key[8:], stream)
	return rand.New(rand.NewChaCha8(key))
}

// learner is an immutable state that learns from results a batch at a time.
type learner[S any] interface {
	batchSize() int
	learn(h *history, batch []int) S
}

// replay gives a learner's state as a function of the history: finished trials are learnt in the order
// of their IDs, whenever they were told. It only saves the work of doing that from the start.
type replay[S learner[S]] struct {
	settled S // has learnt every trial before next
	next    int
	later   []lesson[S] // which a trial that is still running may upset
}

type lesson[S any] struct {
	batch []int
	after S
}

func (r *replay[S]) state(h *history) S {
	state, known, gap := r.settled, r.later, false
	r.later = nil
	var batch []int
	for id := r.next; id < len(h.trials); id++ {
		if !h.trials[id].told {
			gap = true
		} else if batch = append(batch, id); len(batch) == state.batchSize() {
			if len(known) > 0 && slices.Equal(known[0].batch, batch) {
				state, known = known[0].after, known[1:]
			} else {
				state, known = state.learn(h, batch), nil
			}
			if gap {
				r.later = append(r.later, lesson[S]{batch, state})
			} else {
				r.settled, r.next = state, id+1
			}
			batch = nil
		}
	}
	return state
}
