package main

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"slices"
	"text/tabwriter"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/regatta-ml/regatta/search"
)

// contest sets one of our algorithms, after some trials, against the best of some of Optuna's samplers after theirs.
type contest struct {
	ours     entrant
	after    int
	samplers []string
	theirs   int
}

type entrant struct {
	algorithm string
	parallel  int
}

var (
	auto     = entrant{"auto", 1}
	gp       = []string{"gp"}
	anyTPE   = []string{"tpe", "tpe_multivariate"}
	contests = []contest{
		{auto, 50, anyTPE, 100}, {auto, 25, gp, 25}, {auto, 50, gp, 50}, {auto, 100, gp, 100}, {auto, 50, gp, 100}, {entrant{"auto", 8}, 100, anyTPE, 100},
		{entrant{"tpe", 1}, 100, anyTPE[:1], 100}, {entrant{"multivariate-tpe", 1}, 100, anyTPE[1:], 100}, {entrant{"cmaes", 1}, 100, []string{"cmaes"}, 100},
	}
)

// reportQuality prints geometric means, over the problems, of our median regret divided by Optuna's. Both
// are floored at 1% of random search's after 100 trials, so that extra digits earn nothing.
func reportQuality(seeds int, lossesFile string) error {
	optuna, curves := numbers("optuna"), map[entrant]map[string][][]float64{}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "OURS\tAT A TIME\tTRIALS\tOPTUNA'S\tTRIALS\tCORE\tITS WORST\tFURTHER\tITS WORST")
	for _, c := range contests {
		if curves[c.ours] == nil {
			var err error
			if curves[c.ours], err = c.ours.solveAll(seeds); err != nil {
				return err
			}
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%v\t%d", c.ours.algorithm, c.ours.parallel, c.after, c.samplers, c.theirs)
		for _, suite := range [][]problem{core, further} {
			var ratios []float64
			for _, p := range suite {
				floor, theirs := optuna[p.name+",random,100"]/100, math.Inf(1)
				for _, sampler := range c.samplers {
					if regret, measured := optuna[fmt.Sprint(p.name, ",", sampler, ",", c.theirs)]; measured {
						theirs = min(theirs, regret)
					}
				}
				ratios = append(ratios, max(median(after(curves[c.ours][p.name], c.after)), floor)/max(theirs, floor))
			}
			if worst := floats.MaxIdx(ratios); slices.Contains(ratios, 0) {
				fmt.Fprint(table, "\t-\t-")
			} else {
				fmt.Fprintf(table, "\t%.2f\t%s %.2f", stat.GeometricMean(ratios, nil), suite[worst].name, ratios[worst])
			}
		}
		fmt.Fprintln(table)
	}
	if err := table.Flush(); err != nil || lossesFile == "" {
		return err
	}
	rows := bytes.NewBufferString("problem,seed,trial,loss\n")
	for _, p := range core {
		for seed, curve := range curves[auto][p.name] {
			for i, regret := range curve {
				fmt.Fprintf(rows, "%s,%d,%d,%v\n", p.name, seed, i+1, p.optimum+regret)
			}
		}
	}
	return os.WriteFile(lossesFile, rows.Bytes(), 0o644)
}

func (e entrant) solveAll(seeds int) (curves map[string][][]float64, err error) {
	curves = map[string][][]float64{}
	for _, p := range slices.Concat(core, further) {
		curves[p.name], err = eachSeed(seeds, func(seed uint64) ([]float64, error) {
			study, err := open(p.space, search.Options{Algorithm: e.algorithm, Seed: &seed})
			if err != nil {
				return nil, err
			}
			return regrets(p, study, seed, e.parallel)
		})
		if err != nil {
			return nil, err
		}
	}
	return curves, nil
}
