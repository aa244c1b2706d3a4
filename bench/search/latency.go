package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/regatta-ml/regatta/search"
)

// reportLatency prints the time of one ask and tell on one thread, after a history of random trials.
func reportLatency() error {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ALGORITHM\tDIMENSIONS\tHISTORY\tMEAN\tLONGEST")
	for _, c := range []struct {
		algorithm string
		dims      int
		histories []int
	}{
		{"tpe", 10, []int{100, 1000, 10_000}}, {"multivariate-tpe", 10, []int{100, 1000, 10_000}}, {"bayesianoptimization", 10, []int{100, 300}},
		{"auto", 10, []int{100, 300, 1000, 20_000}}, {"auto", 100, []int{20_000}}, {"auto", 1000, []int{2000}},
	} {
		for _, history := range c.histories {
			times, err := timeSuggestions(c.algorithm, c.dims, history)
			if err != nil {
				return err
			}
			var sum float64
			for _, t := range times {
				sum += t
			}
			fmt.Fprintf(table, "%s\t%d\t%d\t%.2f ms\t%.2f ms\n", c.algorithm, c.dims, history, sum/float64(len(times)), slices.Max(times))
		}
	}
	return table.Flush()
}

func timeSuggestions(algorithm string, dims, history int) (milliseconds []float64, err error) {
	loss := numeric(func(x []float64) (sum float64) {
		for _, v := range x {
			sum += square(v-0.3) + 0.1*math.Sin(9*v)
		}
		return sum
	})
	space := box(dims, double("", 0, 1))
	random, errRandom := open(space, search.Options{Algorithm: "random", Seed: new(uint64(0))})
	study, err := open(space, search.Options{Algorithm: algorithm, Seed: new(uint64(1))})
	err = errors.Join(errRandom, err)
	for i := 0; i < history && err == nil; i++ {
		trial, errAsk := random.Ask()
		trial, errAdd := study.Add(trial)
		err = errors.Join(errAsk, errAdd, study.Tell(trial.ID, loss(trial.Params)))
	}
	runtime.GC()
	for i := 0; i < 12 && err == nil; i++ {
		began := time.Now()
		trial, errAsk := study.Ask()
		err = errors.Join(errAsk, study.Tell(trial.ID, loss(trial.Params)))
		milliseconds = append(milliseconds, 1000*time.Since(began).Seconds())
	}
	return milliseconds, err
}
