package main

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/stat"

	"github.com/regatta-ml/regatta/search"
)

const trials = 100

// searcher is a study of ours, or of a peer's.
type searcher interface {
	Ask() (search.Trial, error)
	Tell(id int, results ...float64) error
}

// regrets runs a search with some trials at a time, of which the oldest finishes first. After each
// trial, it notes how far the one that looks best is from the optimum, without noise.
func regrets(p problem, study searcher, seed uint64, parallel int) ([]float64, error) {
	noise := rand.New(rand.NewPCG(seed, 1))
	var running []search.Trial
	var curve []float64
	for lowest, regret := math.Inf(1), math.Inf(1); len(curve) < trials; running = running[1:] {
		for len(running) < parallel && len(curve)+len(running) < trials {
			trial, err := study.Ask()
			if err != nil {
				return nil, err
			}
			running = append(running, trial)
		}
		loss := p.loss(running[0].Params)
		seen := loss + p.noise*noise.NormFloat64()
		if seen < lowest {
			lowest, regret = seen, loss-p.optimum
		}
		curve = append(curve, regret)
		if err := study.Tell(running[0].ID, seen); err != nil {
			return nil, err
		}
	}
	return curve, nil
}

// eachSeed calls run with some seeds, on every core.
func eachSeed[T any](n int, run func(seed uint64) (T, error)) ([]T, error) {
	results := make([]T, n)
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU())
	for i := range n {
		group.Go(func() (err error) {
			results[i], err = run(uint64(i))
			return err
		})
	}
	return results, group.Wait()
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return stat.Mean(sorted[(len(sorted)-1)/2:len(sorted)/2+1], nil)
}

func after(curves [][]float64, n int) (regrets []float64) {
	for _, curve := range curves {
		regrets = append(regrets, curve[n-1])
	}
	return regrets
}

func open(params []search.Parameter, opts search.Options) (*search.Study, error) {
	space, err := search.NewSpace(params...)
	if err != nil {
		return nil, err
	}
	return search.New(space, opts)
}
