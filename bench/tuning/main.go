// Tuning measures what a local trial costs, with trials that do nothing but print a metric.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"text/tabwriter"
	"time"
)

// load is a number of trials and how many run at once.
type load struct{ trials, parallel int }

// result is one run of a load, from the start of the command to its exit, in a new directory.
type result struct {
	firstTrial, total time.Duration
	peakBytes         uint64
}

type runner func(context.Context, load) (result, error)

func main() {
	regatta := flag.String("regatta", "bin/regatta", "the program to measure")
	python := flag.String("optuna", "", "a Python that has Optuna, to measure beside it")
	repeats := flag.Int("repeats", 3, "runs of each load; the median is printed")
	flag.Parse()
	if err := report(context.Background(), *regatta, *python, *repeats); err != nil {
		log.Fatal(err)
	}
}

func report(ctx context.Context, regatta, python string, repeats int) error {
	names, runners := []string{"regatta"}, []runner{program(regatta).run}
	if python != "" {
		names, runners = append(names, "optuna"), append(runners, optuna(python).run)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RUNNER\tTRIALS\tAT A TIME\tFIRST TRIAL\tTOTAL\tPER TRIAL\tTRIALS/S\tPEAK MEMORY")
	for _, l := range []load{{200, 1}, {1000, 8}} {
		for i, run := range runners {
			r, err := median(ctx, run, l, repeats)
			if err != nil {
				return fmt.Errorf("%s: %w", names[i], err)
			}
			fmt.Fprintf(table, "%s\t%d\t%d\t%.2f s\t%.1f s\t%.1f ms\t%.0f\t%d MiB\n", names[i], l.trials, l.parallel, r.firstTrial.Seconds(),
				r.total.Seconds(), 1000*r.total.Seconds()/float64(l.trials), float64(l.trials)/r.total.Seconds(), r.peakBytes>>20)
		}
	}
	fmt.Fprintln(table)
	if err := table.Flush(); err != nil {
		return err
	}
	return program(regatta).reportWrites(ctx, os.Stdout, load{500, 8})
}

// median returns the median of each figure, except that memory is the worst seen.
func median(ctx context.Context, run runner, l load, repeats int) (result, error) {
	var firsts, totals []time.Duration
	var peak uint64
	for range repeats {
		r, err := run(ctx, l)
		if err != nil {
			return result{}, err
		}
		firsts, totals, peak = append(firsts, r.firstTrial), append(totals, r.total), max(peak, r.peakBytes)
	}
	slices.Sort(firsts)
	slices.Sort(totals)
	return result{firsts[repeats/2], totals[repeats/2], peak}, nil
}
