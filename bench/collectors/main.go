// Collectors times one local trial under each metrics collector, with few points and with many.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/regatta-ml/regatta/bench/internal/meter"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

// load is a trial of the stand-in program of test/cluster.
type load struct {
	name, collector, source string
	mode, last, address     string // the program's
	pause                   time.Duration
	points                  []int
}

var loads = []load{
	{name: "StdOut", collector: "StdOut", mode: "print", points: []int{10, 1_000_000}},
	{name: "File, text", collector: "File", mode: "file", last: "/var/log/katib/metrics.log", points: []int{10, 1_000_000}},
	{name: "File, JSON", collector: "File", source: "fileSystemPath: {path: /out/log, format: JSON}", mode: "json", last: "/out/log", points: []int{10, 1_000_000}},
	{name: "TensorFlowEvent", collector: "TensorFlowEvent", mode: "events", last: "/var/log/katib/tfevent", points: []int{10, 1_000_000}},
	{name: "Push, a connection a point", collector: "Push", mode: "push", address: wellknown.DBManagerAddress, points: []int{10, 10_000}},
	{name: "PrometheusMetric, served for 4 s", collector: "PrometheusMetric", source: "httpGet: {port: 18080}", mode: "serve", address: "127.0.0.1:18080", pause: 2 * time.Second, points: []int{1}},
}

func (l load) manifest(program string, points int) string {
	return fmt.Sprintf(`{apiVersion: kubeflow.org/v1beta1, kind: Experiment, metadata: {generateName: e-}, spec: {
  objective: {type: minimize, objectiveMetricName: loss, metricStrategies: [{name: loss, value: latest}]}, metricsCollectorSpec: {collector: {kind: %s}, source: {%s}},
  parameters: [{name: x, parameterType: discrete, feasibleSpace: {list: [7]}}],
  trialTemplate: {primaryContainerName: main, trialParameters: [{name: x, reference: x}], trialSpec: {apiVersion: batch/v1, kind: Job, spec: {template: {spec: {
    restartPolicy: Never, containers: [{name: main, image: none, env: [{name: ADDRESS, value: %q}], command: [%q, %s, "${trialParameters.x}", %d, %s, %q]}]}}}}}}}`,
		l.collector, l.source, l.address, program, l.mode, points, l.pause, l.last)
}

func main() {
	regatta := flag.String("regatta", "bin/regatta", "the program to measure")
	standin := flag.String("standin", "bin/standin", "the program of the trials")
	flag.Parse()
	if err := report(context.Background(), *regatta, *standin); err != nil {
		log.Fatal(err)
	}
}

func report(ctx context.Context, regatta, standin string) error {
	dir, errDir := os.MkdirTemp("", "regatta-bench")
	defer os.RemoveAll(dir)
	standin, errPath := filepath.Abs(standin)
	_, stop, errUp := meter.Serve(ctx, dir, regatta, "up")
	if err := errors.Join(errDir, errPath, errUp); err != nil {
		return err
	}
	defer stop()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "COLLECTOR\tPOINTS\tREGATTA RUN")
	for _, l := range loads {
		for _, points := range l.points {
			took, err := meter.Median(3, func() error {
				run, err := meter.Command(ctx, dir, regatta, "run", "-")
				run.Stdin = strings.NewReader(l.manifest(standin, points))
				out, errRun := run.CombinedOutput()
				if err = errors.Join(err, errRun); err != nil || !bytes.Contains(out, []byte("\n  loss=7\n")) {
					return fmt.Errorf("%s did not end with its last point (%w):\n%s", l.name, err, out)
				}
				return nil
			})
			if err != nil {
				return err
			}
			fmt.Fprintf(table, "%s\t%d\t%.2f s\n", l.name, points, took.Seconds())
		}
	}
	return table.Flush()
}
