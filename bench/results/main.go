// Results times each command and each page of the dashboard, on a small Experiment and on a large one.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/regatta-ml/regatta/bench/internal/meter"
)

func main() {
	regatta := flag.String("regatta", "bin/regatta", "the program to measure")
	large := flag.Int("trials", 20_000, "the size of the large Experiment")
	dir := flag.String("dir", "", "keep the Experiments in this directory, and use them again")
	flag.Parse()
	if err := report(context.Background(), *regatta, *dir, []int{50, *large}); err != nil {
		log.Fatal(err)
	}
}

// figures holds a row for each thing measured, with a cell for each size.
type figures struct {
	order []string
	cells map[string][]string
}

func (f *figures) add(row, cell string) {
	if f.cells[row] == nil {
		f.order = append(f.order, row)
	}
	f.cells[row] = append(f.cells[row], cell)
}

// time adds the median of five runs.
func (f *figures) time(row string, run func() error) error {
	took, err := meter.Median(5, run)
	if err != nil {
		return fmt.Errorf("%s: %w", row, err)
	}
	f.add(row, fmt.Sprintf("%.3f s", took.Seconds()))
	return nil
}

func report(ctx context.Context, regatta, dir string, sizes []int) (err error) {
	if dir == "" {
		if dir, err = os.MkdirTemp("", "regatta-bench"); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
	}
	f := &figures{cells: map[string][]string{}}
	for _, n := range sizes {
		f.add("TRIALS", fmt.Sprint(n))
		if err := (project{regatta, filepath.Join(dir, fmt.Sprint(n))}).measure(ctx, f, n); err != nil {
			return err
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range f.order {
		fmt.Fprintf(table, "%s\t%s\n", row, strings.Join(f.cells[row], "\t"))
	}
	return table.Flush()
}
