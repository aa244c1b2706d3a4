package search

import (
	"math"
	"math/rand/v2"
	"slices"
)

// CheckpointSetting is the setting of pbt that names the directory in which a trial keeps its checkpoint.
// Whoever runs the trials fills that with a copy of the parent's.
const CheckpointSetting = "suggestion_trial_dir"

// pbt is the method of Jaderberg et al., "Population Based Training of Neural Networks" (2017). A trial is
// one stretch of one member's training. A member that does well carries on from its own checkpoint. One that
// does badly takes over a winner's, with the winner's parameters slightly changed.
type pbt struct {
	population int
	truncation float64
	resample   float64
}

func newPBT(set *settings) algorithm {
	set.oneObjective()
	set.require("n_population", "truncation_threshold")
	set.text(CheckpointSetting)
	return pbt{
		population: set.count("n_population", 5, 5, 100_000),
		truncation: set.within("truncation_threshold", 0.2, 0, 1),
		resample:   set.within("resample_probability", 0, 0, 1),
	}
}

func (b pbt) next(h *history, rng *rand.Rand) (point, Lineage, error) {
	latest := slices.Repeat([]int{-1}, b.population)
	for id := range h.trials {
		at := h.trials[id].lineage
		// A trial of an earlier generation that runs again does not set its member back, since those checkpoints may be gone.
		if b.isMember(at) && (latest[at.Place] < 0 || at.Round >= h.trials[latest[at.Place]].lineage.Round) {
			latest[at.Place] = id
		}
	}
	if member := slices.Index(latest, -1); member >= 0 {
		return b.fresh(h, rng), Lineage{Round: 1, Place: member}, nil
	}
	// The member that is furthest behind goes next, once most of its generation can be compared with it.
	own, oldest := -1, math.MaxInt
	for _, id := range latest {
		if t := &h.trials[id]; t.told && t.lineage.Round < oldest {
			own, oldest = id, t.lineage.Round
		}
	}
	var peers []int
	for id := range h.trials {
		if t := &h.trials[id]; t.told && t.lineage.Round == oldest {
			peers = append(peers, id)
		}
	}
	if 2*len(peers) <= b.population && slices.ContainsFunc(latest, func(id int) bool { return !h.trials[id].told }) {
		return nil, Lineage{}, ErrWait
	}
	slices.SortFunc(peers, h.compare)
	child := Lineage{Round: oldest + 1, Place: h.trials[own].lineage.Place, Parent: &own}
	cut := int(math.Ceil(min(b.truncation, 0.5)*float64(len(peers)) - 1e-9))
	winners := slices.DeleteFunc(slices.Clone(peers[:max(cut, 1)]), func(id int) bool { return h.trials[id].losses == nil })
	switch {
	case len(winners) == 0:
		child.Parent = nil
		return b.fresh(h, rng), child, nil
	case h.trials[own].losses != nil && !(h.trials[own].loss > h.trials[peers[max(len(peers)-cut-1, 0)]].loss): // a tie is no loss
		return h.trials[own].point, child, nil
	}
	child.Parent = &winners[rng.IntN(len(winners))]
	return b.perturb(h.space, h.trials[*child.Parent].point, rng), child, nil
}

func (b pbt) isMember(at Lineage) bool {
	return at.Round > 0 && 0 <= at.Place && at.Place < b.population
}

func (pbt) fresh(h *history, rng *rand.Rand) point {
	p, _, err := sampling{random{}}.next(h, rng)
	if err != nil { // the population is larger than the space
		p = h.space.sample(rng)
		h.space.settle(p)
	}
	return p
}

// perturb scales each number by 0.8 or 1.2 and moves each list's entry to a neighbour, unless it draws the value anew.
func (b pbt) perturb(space *Space, from point, rng *rand.Rand) point {
	p := space.sample(rng)
	for _, i := range space.free {
		a, x, up := &space.axes[i], from[i], float64(rng.IntN(2)*2-1)
		switch scaled := a.value(x) * (1 + 0.2*up); {
		case math.IsNaN(x) || rng.Float64() < b.resample:
		case a.unordered:
			p[i] = math.Mod(x+up+float64(a.levels), float64(a.levels))
		case a.levels == 0:
			p[i] = min(max(scaled, a.Min), a.Max)
		default:
			if p[i] = math.Round((scaled - a.Min) / a.Step); p[i] == x || a.List != nil {
				p[i] = x + up
			}
			p[i] = min(max(p[i], 0), float64(a.levels-1))
		}
	}
	space.settle(p)
	return p
}
