package search

import (
	"math/rand/v2"

	"github.com/regatta-ml/regatta/search/internal/gp"
)

// bayesian is plain Bayesian optimization: random trials first, then one Gaussian process over the whole
// space. Jones, Schonlau and Welch, "Efficient Global Optimization of Expensive Black-Box Functions" (1998).
type bayesian struct {
	initial int
	acquire acquisition
	effort  effort
}

func newBayesian(set *settings) algorithm {
	b := bayesian{initial: set.count("n_initial_points", 10, 0, 1_000_000), acquire: gp.LogEI, effort: fullEffort}
	if set.choice("base_estimator", "GP", "RF", "ET", "GBRT") != "GP" {
		set.ignore("base_estimator", "the model is always a Gaussian process")
	}
	switch set.choice("acq_func", "EI", "LCB", "PI", "gp_hedge", "EIps", "PIps") {
	case "LCB":
		b.acquire = func(_, mean, deviation float64) float64 { return 1.96*deviation - mean }
	case "PI":
		b.acquire = func(best, mean, deviation float64) float64 { return (best - 0.01 - mean) / deviation } // the probability rises with this
	case "gp_hedge", "EIps", "PIps":
		set.ignore("acq_func", "expected improvement is used")
	}
	switch set.choice("acq_optimizer", "auto", "sampling", "lbfgs") {
	case "sampling":
		b.effort = effort{anywhere: 1000}
	case "lbfgs":
		set.ignore("acq_optimizer", "the best samples are refined without gradients")
	}
	if len(set.space.free) > mostGPDimensions {
		set.refuse("bayesianoptimization takes at most %d parameters; use auto or tpe", mostGPDimensions)
	}
	return sampling{b}
}

func (b bayesian) suggest(h *history, rng *rand.Rand) point {
	if len(h.ranked) < 2 || len(h.trials) < b.initial {
		return nil
	}
	model := newSurrogate(h, h.representatives(), wholeCube(h.space), fitEvaluations)
	model.allowForRunning()
	return model.maximize(b.acquire, b.effort, rng)
}
