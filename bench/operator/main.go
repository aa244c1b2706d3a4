// Operator measures an operator on a stock control plane with no nodes. It plays
// the kubelet: a pod runs as soon as it exists, and a job's pods succeed once all of them run.
// It reads CPU time and memory from /proc, so it needs Linux.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// contender is an operator with the flags that it runs under.
type contender struct {
	name    string
	command []string
	crds    string
}

// load is some jobs that are submitted at once.
type load struct {
	kind           string
	jobs, replicas int
}

type result struct {
	created, succeeded, cpu time.Duration
	writesPerPod            float64
	peakMiB                 int
}

func main() {
	ours := flag.String("operator", "bin/regatta-operator", "the program to measure")
	peer := flag.String("peer", "", "the command line of another operator, to measure beside it")
	peerCRDs := flag.String("peer-crds", "", "the directory of that one's CRDs")
	repeats := flag.Int("repeats", 3, "runs of each load; the median is printed")
	size := flag.String("size", "", "run only Regatta, once, with 5,000 jobs or 120 searches: jobs or searches")
	flag.Parse()
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard()) // it reports the requests that the end of a run cancels
	contenders := []contender{{"regatta", []string{*ours}, "deploy/crds"}}
	if *peer != "" {
		contenders = append(contenders, contender{"peer", strings.Fields(*peer), *peerCRDs})
	}
	var err error
	switch ctx := context.Background(); *size {
	case "":
		err = report(ctx, contenders, *repeats)
	case "jobs":
		err = reportManyJobs(ctx, contenders[0])
	case "searches":
		err = reportManySearches(ctx, contenders[0])
	default:
		log.Fatal("-size is jobs or searches")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func report(ctx context.Context, contenders []contender, repeats int) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "OPERATOR\tKIND\tJOBS x PODS\tPODS EXIST\tJOBS SUCCEED\tWRITES/POD\tCPU\tPEAK MEMORY")
	for _, l := range []load{{"PyTorchJob", 200, 8}, {"PyTorchJob", 1, 1000}, {"TFJob", 200, 8}, {"TFJob", 1, 1000}} {
		results := make([][]result, len(contenders))
		for range repeats { // in turn, so that a drift of the machine meets all alike
			for i, c := range contenders {
				r, err := onFreshPlane(ctx, c, func(p *plane) (result, error) { return p.measure(ctx, l) })
				if err != nil {
					return fmt.Errorf("%s: %w", c.name, err)
				}
				results[i] = append(results[i], r)
			}
		}
		for i, all := range results {
			fmt.Fprintf(table, "%s\t%s\t%d x %d\t%.2f s\t%.2f s\t%.2f\t%.2f s\t%.0f MiB\n", contenders[i].name, l.kind, l.jobs, l.replicas,
				median(all, func(r result) float64 { return r.created.Seconds() }), median(all, func(r result) float64 { return r.succeeded.Seconds() }),
				median(all, func(r result) float64 { return r.writesPerPod }), median(all, func(r result) float64 { return r.cpu.Seconds() }),
				median(all, func(r result) float64 { return float64(r.peakMiB) }))
		}
	}
	fmt.Fprintln(table, "\nOPERATOR\tA ONE-POD JOB BEHIND 2,000 PODS\tGROWTH WITH 10,000 UNRELATED PODS AND 140 MB OF CONFIGMAPS")
	for _, c := range contenders {
		delay, err := onFreshPlane(ctx, c, func(p *plane) (time.Duration, error) { return p.measureQueueing(ctx) })
		if err != nil {
			return err
		}
		growth, err := onFreshPlane(ctx, c, func(p *plane) (int, error) { return p.measureBystanders(ctx) })
		if err != nil {
			return err
		}
		fmt.Fprintf(table, "%s\t%.2f s\t%d MiB\n", c.name, delay.Seconds(), growth)
	}
	return table.Flush()
}

func median(results []result, figure func(result) float64) float64 {
	var all []float64
	for _, r := range results {
		all = append(all, figure(r))
	}
	slices.Sort(all)
	return all[len(all)/2]
}
