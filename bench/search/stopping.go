package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/regatta-ml/regatta/search"
)

// networks is the grid of data/make_curves.py.
var networks = []search.Parameter{
	discrete("lr", "0.0003 0.001 0.003 0.01 0.03 0.1 0.3 1"), discrete("momentum", "0 0.5 0.9"), discrete("hidden", "4 16 64 128"),
	discrete("batch", "16 64 256"), discrete("decay", "0.00001 0.001 0.01 0.1"),
}

const epochs = 27

// reportStopping prints how many epochs each method takes to match what random search has after 100 whole trials.
func reportStopping(seeds int) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CURVES\tTARGET\tALGORITHM\tSTOPPING\tMEDIAN EPOCHS\tSHARE OF RANDOM'S")
	for _, name := range []string{"curves_digits", "curves_diabetes"} {
		curves := map[string][]string{}
		for _, row := range readTable(name) {
			curves[strings.Join(row[:len(networks)], ",")] = strings.Fields(row[len(networks)])
		}
		bests, err := eachSeed(201, func(seed uint64) (float64, error) {
			best, _, err := replay(curves, "random", "", seed, math.Inf(-1))
			return best, err
		})
		target := median(bests)
		for _, method := range [][2]string{{"auto", "asha"}, {"auto", "medianstop"}, {"auto", ""}, {"random", "asha"}} {
			spent, errMethod := eachSeed(seeds, func(seed uint64) (float64, error) {
				_, spent, err := replay(curves, method[0], method[1], seed, target)
				return spent, err
			})
			if err := errors.Join(err, errMethod); err != nil {
				return err
			}
			fmt.Fprintf(table, "%s\t%.4g\t%s\t%s\t%.0f\t%.2f\n", name, target, method[0], method[1], median(spent), median(spent)/(trials*epochs))
		}
	}
	return table.Flush()
}

// replay searches recorded curves until it reaches a loss, or has spent what 100 whole trials do. Then the epochs are infinite.
func replay(curves map[string][]string, algorithm, rule string, seed uint64, target float64) (best, spent float64, err error) {
	opts := search.Options{Algorithm: algorithm, Seed: &seed}
	if rule != "" {
		if opts.Stopper, err = search.NewStopper(rule, nil, search.Minimize); err != nil {
			return 0, 0, err
		}
	}
	study, err := open(networks, opts)
	for best = math.Inf(1); err == nil && spent < trials*epochs; {
		var trial search.Trial
		if trial, err = study.Ask(); err != nil {
			break
		}
		own := math.Inf(1)
		for epoch, stop := 0, false; epoch < epochs && !stop && err == nil; epoch++ {
			loss, _ := strconv.ParseFloat(curves[cellOf(trial.Params)][epoch], 64)
			if spent++; loss <= target {
				return loss, spent, nil
			} else if loss < own {
				own = loss
			}
			stop, err = study.Report(trial.ID, loss)
		}
		best, err = min(best, own), errors.Join(err, study.Tell(trial.ID, own))
	}
	if errors.Is(err, search.ErrExhausted) {
		err = nil
	}
	return best, math.Inf(1), err
}
