package search

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// cmaes is the evolution strategy of Hansen, "The CMA Evolution Strategy: A Tutorial" (2016), with its
// active update, mirrored sampling, and the restarts of Auger and Hansen (IPOP, 2005) and Hansen (BIPOP, 2009).
// Unordered parameters are drawn from frequencies that follow the same ranking.
type cmaes struct{ replay[*evolution] }

// strategy is what a study's runs of CMA-ES have in common.
type strategy struct {
	space              *Space
	seed               uint64
	ordered, unordered []int
	sigma              float64
	restarts           string
}

// evolution is one run, after some generations.
type evolution struct {
	*strategy
	population int
	mean       []float64
	step       float64
	shape      *mat.SymDense
	root       *mat.Dense // shape's square root
	whitener   *mat.Dense // its inverse
	stepPath   *mat.VecDense
	shapePath  *mat.VecDense
	odds       [][]float64 // of each unordered axis's levels

	generation, stale int
	best              float64
	run, doublings    int
	small             bool // BIPOP has made it one of the small runs
	largeLead         int  // how many more trials the large runs have had than the small
}

const mostCMADimensions = 200

func newCMAES(set *settings) algorithm {
	set.oneObjective()
	s := &strategy{space: set.space, seed: set.seed, restarts: set.choice("restart_strategy", "none", "ipop", "bipop")}
	narrowest := math.Inf(1)
	for _, i := range set.space.free {
		if a := &set.space.axes[i]; a.unordered {
			s.unordered = append(s.unordered, i)
		} else {
			s.ordered, narrowest = append(s.ordered, i), min(narrowest, a.hi-a.lo)
		}
	}
	s.sigma = 1.0 / 6
	if sigma := set.between("sigma", 0, 0, math.Inf(1)); sigma > 0 && len(s.ordered) > 0 {
		s.sigma = min(sigma/narrowest, 1)
	}
	if len(s.ordered) > mostCMADimensions {
		set.refuse("cmaes takes at most %d numeric parameters; use multivariate-tpe", mostCMADimensions)
		return nil
	}
	return sampling{&cmaes{replay[*evolution]{settled: s.start(s.population(), s.sigma)}}}
}

// dimensions is at least 1, since a matrix cannot be empty.
func (s *strategy) dimensions() int { return max(len(s.ordered), 1) }

func (s *strategy) population() int { return 4 + int(3*math.Log(float64(s.dimensions()))) }

func (s *strategy) start(population int, step float64) *evolution {
	n := s.dimensions()
	e := &evolution{
		strategy: s, population: population, mean: slices.Repeat([]float64{0.5}, n), step: step, best: math.Inf(1),
		shape: mat.NewSymDense(n, nil), stepPath: mat.NewVecDense(n, nil), shapePath: mat.NewVecDense(n, nil),
	}
	for i := range n {
		e.shape.SetSym(i, i, 1)
	}
	for _, i := range s.unordered {
		levels := int(s.space.axes[i].levels)
		e.odds = append(e.odds, slices.Repeat([]float64{1 / float64(levels)}, levels))
	}
	e.decompose()
	return e
}

// decompose returns the shape's longest and shortest axis.
func (e *evolution) decompose() (longest, shortest float64) {
	var eigen mat.EigenSym
	var basis mat.Dense
	if !eigen.Factorize(e.shape, true) {
		return 0, 0
	}
	eigen.VectorsTo(&basis)
	lengths := eigen.Values(nil)
	inverses := make([]float64, len(lengths))
	for i, variance := range lengths {
		lengths[i] = math.Sqrt(max(variance, 1e-20))
		inverses[i] = 1 / lengths[i]
	}
	e.root, e.whitener = &mat.Dense{}, &mat.Dense{}
	e.root.Product(&basis, mat.NewDiagDense(len(lengths), lengths), basis.T())
	e.whitener.Product(&basis, mat.NewDiagDense(len(lengths), inverses), basis.T())
	return floats.Max(lengths), floats.Min(lengths)
}

func (c *cmaes) suggest(h *history, rng *rand.Rand) point {
	e, id := c.state(h), len(h.trials)
	draws, sign := newRand(^h.seed, uint64(id/2)), float64(id%2*2-1) // each pair of trials mirrors one draw
	z, y := mat.NewVecDense(e.dimensions(), nil), mat.NewVecDense(e.dimensions(), nil)
	for try := range 100 {
		for i := range z.Len() {
			z.SetVec(i, sign*draws.NormFloat64())
		}
		y.MulVec(e.root, z)
		p := make(point, len(h.space.axes))
		for k, i := range e.ordered {
			a, u := &h.space.axes[i], e.mean[k]+e.step*y.AtVec(k)
			if a.levels > 0 { // or it would freeze once the step is smaller than a level
				u += rng.NormFloat64() * (0.2 + 0.02*float64(try)) / float64(a.levels)
			}
			p[i] = a.fromUnit(1 - math.Abs(1-math.Mod(math.Abs(u), 2))) // reflected at the bounds
		}
		for k, i := range e.unordered {
			p[i] = float64(pick(e.odds[k], rng))
		}
		if draws = rng; h.unseen(p) {
			return p
		}
	}
	return nil
}

func (e *evolution) batchSize() int { return e.population }

// rates holds the tutorial's table of default parameters.
type rates struct {
	weights                                              []float64
	mass, stepRate, damping, pathRate, rankOne, rankMany float64
}

func ratesFor(n float64, population int) (r rates) {
	for rank := range population {
		r.weights = append(r.weights, math.Log(float64(population+1)/2/float64(rank+1)))
	}
	good, bad := r.weights[:population/2], r.weights[population/2:]
	massOf := func(w []float64) float64 { return math.Pow(floats.Sum(w), 2) / floats.Dot(w, w) }
	r.mass = massOf(good)
	r.stepRate = (r.mass + 2) / (n + r.mass + 5)
	r.damping = 1 + 2*max(0, math.Sqrt((r.mass-1)/(n+1))-1) + r.stepRate
	r.pathRate = (4 + r.mass/n) / (n + 4 + 2*r.mass/n)
	r.rankOne = 2 / ((n+1.3)*(n+1.3) + r.mass)
	r.rankMany = min(1-r.rankOne, 2*(0.25+r.mass-2+1/r.mass)/((n+2)*(n+2)+r.mass))
	floats.Scale(1/floats.Sum(good), good)
	floats.Scale(-min(1+r.rankOne/r.rankMany, 1+2*massOf(bad)/(r.mass+2), (1-r.rankOne-r.rankMany)/(n*r.rankMany))/floats.Sum(bad), bad)
	return r
}

func (e *evolution) learn(h *history, batch []int) *evolution {
	batch = slices.SortedFunc(slices.Values(batch), h.compare)
	next, size := *e, e.dimensions()
	n := float64(size)
	r := ratesFor(n, e.population)
	next.shape = mat.NewSymDense(size, nil)
	next.shape.ScaleSym(1-r.rankOne-r.rankMany*floats.Sum(r.weights), e.shape)

	move, white := mat.NewVecDense(size, nil), mat.NewVecDense(size, nil)
	for rank, id := range batch {
		y := mat.NewVecDense(size, nil)
		for k, i := range e.ordered {
			if t := &h.trials[id]; h.space.axes[i].activeAt(t.point) && !t.isUnknown(i) {
				y.SetVec(k, (t.unit[i]-e.mean[k])/e.step)
			}
		}
		white.MulVec(e.whitener, y)
		if length, weight := max(white.Norm(2), 1e-9), r.weights[rank]; weight > 0 {
			// A point from elsewhere, or from an earlier generation, is pulled in: Hansen, "Injecting External Solutions Into CMA-ES" (2011).
			y.ScaleVec(min(1, (math.Sqrt(n)+2*n/(n+2))/length), y)
			move.AddScaledVec(move, weight, y)
			next.shape.SymRankOne(next.shape, r.rankMany*weight, y)
		} else {
			next.shape.SymRankOne(next.shape, r.rankMany*weight*n/(length*length), y)
		}
	}
	next.mean = floats.AddScaledTo(make([]float64, size), e.mean, e.step, move.RawVector().Data)
	next.follow(e, move, r)
	next.odds = e.nextOdds(h, batch, r.weights)

	if next.stale++; h.trials[batch[0]].loss < e.best {
		next.best, next.stale = h.trials[batch[0]].loss, 0
	}
	if next.largeLead += e.population; e.small {
		next.largeLead -= 2 * e.population
	}
	longest, shortest := next.decompose()
	broken := !(longest < 1e7*shortest && next.step*longest > 1e-12)
	if broken || e.restarts != "none" && (next.step*longest < 1e-5 || float64(next.stale) > 10+30*n/float64(e.population)) {
		return next.restart()
	}
	return &next
}

// follow brings the two evolution paths up to date, and with them the step and the shape.
func (e *evolution) follow(before *evolution, move *mat.VecDense, r rates) {
	n := float64(move.Len())
	expected := math.Sqrt(n) * (1 - 1/(4*n) + 1/(21*n*n))
	e.generation++
	e.stepPath, e.shapePath = &mat.VecDense{}, &mat.VecDense{}
	e.stepPath.MulVec(before.whitener, move)
	e.stepPath.ScaleVec(math.Sqrt(r.stepRate*(2-r.stepRate)*r.mass), e.stepPath)
	e.stepPath.AddScaledVec(e.stepPath, 1-r.stepRate, before.stepPath)
	length := e.stepPath.Norm(2)
	e.step = min(e.step*math.Exp(min(1, r.stepRate/r.damping*(length/expected-1))), 1)

	e.shapePath.ScaleVec(1-r.pathRate, before.shapePath)
	if length/math.Sqrt(1-math.Pow(1-r.stepRate, float64(2*e.generation))) < (1.4+2/(n+1))*expected {
		e.shapePath.AddScaledVec(e.shapePath, math.Sqrt(r.pathRate*(2-r.pathRate)*r.mass), move)
	}
	e.shape.SymRankOne(e.shape, r.rankOne, e.shapePath)
}

func (e *evolution) nextOdds(h *history, ranking []int, weights []float64) (odds [][]float64) {
	const rate, anyLevel = 0.4, 0.05
	for k, i := range e.unordered {
		next := slices.Clone(e.odds[k])
		floats.Scale(1-rate, next)
		for rank, id := range ranking[:len(ranking)/2] {
			if level := h.trials[id].point[i]; !math.IsNaN(level) {
				next[int(level)] += rate * weights[rank]
			}
		}
		floats.AddConst(anyLevel/float64(len(next)), next)
		floats.Scale(1/floats.Sum(next), next)
		odds = append(odds, next)
	}
	return odds
}

func (e *evolution) restart() *evolution {
	const mostDoublings = 9
	rng := newRand(e.seed^0xc3a, uint64(e.run))
	population, step, doublings := float64(e.strategy.population()), e.sigma, e.doublings
	small := e.restarts == "bipop" && e.largeLead > 0 && e.run > 0
	if small {
		u := rng.Float64()
		population, step = population*math.Pow(float64(int(1)<<doublings)/2, u*u), step*math.Pow(10, -2*u)
	} else if e.restarts != "none" {
		doublings = min(doublings+1, mostDoublings)
		population *= float64(int(1) << doublings)
	}
	next := e.start(max(int(population), 4), step)
	next.run, next.doublings, next.small, next.largeLead = e.run+1, doublings, small, e.largeLead
	for i := range next.mean {
		next.mean[i] = rng.Float64()
	}
	return next
}
