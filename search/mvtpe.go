package search

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
)

// multivariateTPE is TPE with densities over whole points, so that it sees how parameters interact:
// Falkner, Klein and Hutter, "BOHB" (2018), with kernels weighted by rank as Watanabe advises in
// "Tree-Structured Parzen Estimator" (2023).
type multivariateTPE struct {
	tpe
	startup int
}

func newMultivariateTPE(set *settings) algorithm {
	return sampling{multivariateTPE{
		startup: set.count("n_startup_trials", tpeStartup, 0, 1_000_000),
		gamma:   0.1, candidates: set.count("n_ei_candidates", 24, 1, 100_000),
	}}
}

// mixture is a density over the unit cube: the declared distribution and a kernel at each of some trials.
type mixture struct {
	h       *history
	trials  []int
	weights []float64   // the declared distribution's last
	logPeak []float64   // of each kernel, with its weight
	centres [][]float64 // by axis
	sigma   []float64   // for each axis; on an unordered one, the chance of another level
}

func newMixture(h *history, trials []int, byRank bool, width float64) *mixture {
	m := &mixture{h: h, trials: trials, sigma: make([]float64, len(h.space.axes)), centres: make([][]float64, len(h.space.axes))}
	for _, i := range h.space.free {
		m.centres[i] = make([]float64, len(trials))
		for k, id := range trials {
			m.centres[i][k] = h.trials[id].unit[i]
		}
		if a := &h.space.axes[i]; a.unordered {
			m.sigma[i] = min(3.5*width, 1-1/float64(a.levels))
		} else if m.sigma[i] = width; a.levels > 0 {
			m.sigma[i] = max(width, 0.5/float64(a.levels))
		}
	}
	for rank := range trials {
		weight := 1.0
		if byRank {
			weight = 2 * float64(len(trials)-rank) / float64(len(trials))
		}
		m.weights = append(m.weights, weight)
	}
	m.weights = append(m.weights, 1)
	floats.Scale(1/floats.Sum(m.weights), m.weights)
	for k, id := range trials {
		logPeak, product := math.Log(m.weights[k]), 1.0
		for _, i := range h.space.free {
			if a := &h.space.axes[i]; a.unordered {
				product *= (1 - m.sigma[i]) * float64(a.levels)
			} else {
				product *= peak(h.trials[id].unit[i], m.sigma[i])
			}
			if product > 1e100 {
				logPeak, product = logPeak+math.Log(product), 1
			}
		}
		m.logPeak = append(m.logPeak, logPeak+math.Log(product))
	}
	return m
}

func (m *mixture) sample(rng *rand.Rand) point {
	p, k := m.h.space.sample(rng), pick(m.weights, rng)
	if k == len(m.trials) {
		return p
	}
	centre := &m.h.trials[m.trials[k]]
	for _, i := range m.h.space.free {
		switch a := &m.h.space.axes[i]; {
		case !a.activeAt(centre.point), centre.isUnknown(i):
		case !a.unordered:
			p[i] = a.fromUnit(truncatedNormal(centre.unit[i], m.sigma[i], rng))
		case rng.Float64() < m.sigma[i]:
			p[i] = a.otherLevel(centre.point[i], rng)
		default:
			p[i] = centre.point[i]
		}
	}
	return p
}

func (m *mixture) logDensity(unit []float64) float64 {
	terms, prior := append(make([]float64, 0, len(m.weights)), m.logPeak...), math.Log(m.weights[len(m.trials)])
	for _, i := range m.h.space.free {
		a, sigma, u := &m.h.space.axes[i], m.sigma[i], unit[i]
		if a.centred() {
			prior += math.Log(a.prior(u))
		}
		if a.unordered {
			cost := math.Log(sigma / (1 - sigma) / float64(a.levels-1))
			for k, centre := range m.centres[i] {
				if centre != u {
					terms[k] += cost
				}
			}
			continue
		}
		scale := 0.5 / (sigma * sigma)
		for k, centre := range m.centres[i] {
			terms[k] -= scale * (centre - u) * (centre - u)
		}
	}
	return floats.LogSumExp(append(terms, prior))
}

func (t multivariateTPE) suggest(h *history, rng *rand.Rand) point {
	if len(h.ranked) < max(t.startup, 1) {
		return nil
	}
	// The kernels narrow as results come in.
	width := max(0.45*math.Pow(float64(len(h.ranked)), -0.4), 0.01)
	best, rest := t.split(h)
	good, bad := newMixture(h, best, true, width), newMixture(h, rest, false, width)
	var favourite point
	highest := math.Inf(-1)
	for tries := 0; tries < t.candidates || favourite == nil && tries < 10*t.candidates; tries++ {
		if p := good.sample(rng); h.unseen(p) {
			unit := h.space.unit(p)
			if ratio := good.logDensity(unit) - bad.logDensity(unit); ratio > highest {
				favourite, highest = p, ratio
			}
		}
	}
	return favourite
}
