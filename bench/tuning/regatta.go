package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/regatta-ml/regatta/bench/internal/meter"
)

// program is the path of regatta.
type program string

// manifest returns an Experiment of TPE over five doubles.
func (l load) manifest() string {
	var parameters, placeholders, uses string
	for i := range 5 {
		parameters += fmt.Sprintf("\n    - {name: x%d, parameterType: double, feasibleSpace: {min: '0', max: '1'}}", i)
		placeholders += fmt.Sprintf("\n      - {name: x%d, reference: x%d}", i, i)
		uses += fmt.Sprintf("${trialParameters.x%d} ", i)
	}
	return fmt.Sprintf(`apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata: {name: bench}
spec:
  objective: {type: minimize, objectiveMetricName: loss}
  algorithm: {algorithmName: tpe}
  maxTrialCount: %d
  parallelTrialCount: %d
  parameters:%s
  trialTemplate:
    primaryContainerName: main
    trialParameters:%s
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
              - {name: main, image: busybox, command: [sh, -c, %q]}
`, l.trials, l.parallel, parameters, placeholders, trialScript+uses)
}

func (p program) run(ctx context.Context, l load) (result, error) {
	return measure(ctx, l.manifest(), fmt.Sprintf("Trials: %d succeeded\n", l.trials), string(p), "run", "-")
}

// reportWrites prints the API server's own count of the writes that a load causes.
func (p program) reportWrites(ctx context.Context, out io.Writer, l load) error {
	dir, err := os.MkdirTemp("", "regatta-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	_, stop, err := meter.Serve(ctx, dir, string(p), "up")
	if err != nil {
		return fmt.Errorf("regatta up: %w", err)
	}
	defer stop()

	run, _ := meter.Command(ctx, dir, string(p), "run", "-")
	run.Stdin = strings.NewReader(l.manifest())
	if output, err := run.CombinedOutput(); err != nil {
		return fmt.Errorf("%w:\n%s", err, output)
	}
	time.Sleep(2 * time.Second) // for the last jobs to be cleaned up
	writes, err := countWrites(ctx, filepath.Join(dir, ".regatta", "kubeconfig"))
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "API writes per trial, over %d trials %d at a time, refused ones included:\n", l.trials, l.parallel)
	writes.PrintEach(out, l.trials)
	return nil
}

func countWrites(ctx context.Context, kubeconfig string) (meter.Writes, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return meter.CountWrites(ctx, client)
}
