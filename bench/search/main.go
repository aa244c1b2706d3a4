// Search measures the algorithms of the package search: how good a result they find beside Optuna's, how
// long a suggestion takes, and how many epochs early stopping saves.
package main

import (
	"context"
	"flag"
	"log"
)

func main() {
	seeds := flag.Int("seeds", 20, "searches of each problem")
	losses := flag.String("csv", "", "for quality, a `file` to get the best loss after each of auto's trials")
	python := flag.String("python", "python3", "for peer, a Python that has Optuna, SciPy and PyTorch")
	flag.Parse()
	reports := map[string]func() error{
		"quality":  func() error { return reportQuality(*seeds, *losses) },
		"latency":  reportLatency,
		"stopping": func() error { return reportStopping(*seeds) },
		"peer":     func() error { return reportPeer(context.Background(), *python) },
	}
	names := flag.Args()
	if len(names) == 0 {
		names = []string{"quality", "latency", "stopping"}
	}
	for _, name := range names {
		if reports[name] == nil {
			log.Fatalf("there is no report %q; use quality, latency, stopping or peer", name)
		} else if err := reports[name](); err != nil {
			log.Fatal(err)
		}
	}
}
