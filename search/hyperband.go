package search

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
)

// hyperband is the schedule of Li, Jamieson, DeSalvo, Rostamizadeh and Talwalkar, "Hyperband" (2018). Each
// bracket tries random points on a small budget and promotes the best to larger ones. While a rung is
// waiting for its results, the next bracket goes ahead.
type hyperband struct {
	plain
	resource  int // the axis whose value is the budget
	most, eta float64
	brackets  int
}

func newHyperband(set *settings) algorithm {
	set.oneObjective()
	set.require("resource_name", "r_l")
	name := set.text("resource_name")
	b := &hyperband{most: set.within("r_l", 1, 1, 1e9), eta: set.within("eta", 3, 1.1, 1000)}
	b.brackets = 1 + int(math.Log(b.most)/math.Log(b.eta)+1e-9)
	b.resource = slices.IndexFunc(set.space.axes, func(a axis) bool { return a.Name == name })
	if b.resource < 0 || set.space.network != nil || set.space.axes[b.resource].parent >= 0 || len(set.space.axes[b.resource].children) > 0 {
		set.refuse("resource_name is %q; name a parameter that is part of no condition", name)
		return b
	}
	// The budget is not searched, whatever range it was declared with.
	space := *set.space
	space.axes, space.codec = slices.Clone(space.axes), b
	space.axes[b.resource], _ = newAxis(Parameter{Name: name, Type: Int})
	space.axes[b.resource].parent = -1
	space.free = slices.DeleteFunc(slices.Clone(space.free), func(i int) bool { return i == b.resource })
	space.count()
	b.plain, set.space = plain{&space}, &space
	return b
}

// rungs returns the number of rungs in a bracket.
func (b *hyperband) rungs(round int) int { return b.brackets - round + 1 }

// getPromotionCount returns how many of a rung's trialCount trials are promoted.
func (b *hyperband) getPromotionCount(trialCount int) int {
	return min(max(int(float64(trialCount)/b.eta+1e-9), 1), trialCount)
}

func (b *hyperband) params(p point, at Lineage) Params {
	budget := b.most
	if at.Round > 0 {
		budget *= math.Pow(b.eta, float64(at.Place+1-b.rungs(at.Round)))
	}
	params := b.plain.params(p, at)
	params[slices.IndexFunc(params, func(v Value) bool { return v.Name == b.axes[b.resource].Name })].Text = strconv.Itoa(int(budget + 1e-9))
	return params
}

func (b *hyperband) point(params Params) (point, error) {
	return b.plain.point(append(Params{{b.axes[b.resource].Name, "0"}}, params...))
}

func (b *hyperband) next(h *history, rng *rand.Rand) (point, Lineage, error) {
	type rung struct{ round, place int }
	members := map[rung][]int{}
	for id := range h.trials {
		at := rung{h.trials[id].lineage.Round, h.trials[id].lineage.Place}
		members[at] = append(members[at], id)
	}
	verdict := ErrExhausted
	for round := 1; round <= b.brackets; round++ {
		rungs := b.rungs(round)
		if float64(len(members[rung{round, 0}])) < float64(b.brackets)/float64(rungs)*math.Pow(b.eta, float64(rungs-1))-1e-9 {
			if p, _, err := (sampling{random{}}).next(h, rng); err == nil {
				return p, Lineage{Round: round}, nil
			}
		}
		for place := 1; place < rungs; place++ {
			below, above := members[rung{round, place - 1}], members[rung{round, place}]
			if slices.ContainsFunc(below, func(id int) bool { return !h.trials[id].told }) {
				verdict = ErrWait
				break
			}
			slices.SortFunc(below, h.compare)
			if n := len(above); n < b.getPromotionCount(len(below)) && h.trials[below[n]].losses != nil {
				return h.trials[below[n]].point, Lineage{round, place, &below[n]}, nil
			}
		}
	}
	return nil, Lineage{}, verdict
}
