package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/cli/progress"
	"github.com/regatta-ml/regatta/internal/submit"
	"github.com/regatta-ml/regatta/internal/text/sanitize"
	"github.com/regatta-ml/regatta/internal/workload"
)

type runOptions struct {
	workload.SubmitOptions
	output  format
	queue   string
	runtime podRuntime
	// isDetached has the command return once the workloads are running.
	isDetached bool
	// hasGeneratedName is true if regatta tune chose the name of the only input.
	hasGeneratedName bool
}

// addFlags gives a command the flags that run and tune share.
func (o *runOptions) addFlags(cmd *cobra.Command) {
	o.output.addFlags(cmd, "the final object")
	o.runtime.addFlags(cmd)
	cmd.Flags().BoolVar(&o.Replace, "replace", false,
		"delete an earlier run of the same name, with its trials, logs and outputs, and start over")
	cmd.Flags().BoolVar(&o.KeepResults, "keep-results", false, "rank a search's earlier trials although its code has changed since")
	cmd.Flags().BoolVar(&o.isDetached, "detach", false, "start the work and return; locally, a background process runs it to its end")
	cmd.Flags().StringVar(&o.queue, "queue", "", "on a cluster, have the jobs and trials wait for quota in this `LocalQueue` of Kueue")
}

// runInputs submits inputs to the cluster that the flags name, watches the workloads to their end, and prints their results.
func (a *app) runInputs(ctx context.Context, inputs []*workload.Input, opts runOptions) error {
	if err := submit.SetQueueLabel(inputs, opts.queue); err != nil {
		return err
	}
	if err := opts.runtime.check(ctx, a); err != nil {
		return err
	}
	opts.RequireQueue, opts.UsesImages = opts.queue != "", opts.runtime.usesImages()
	var objects []client.Object
	err := a.withCluster(ctx, true, func(ctx context.Context, c *cluster) (err error) {
		if opts.hasGeneratedName {
			if err := c.resolveSearchName(ctx, inputs[0], opts.Replace); err != nil {
				return err
			}
		}
		if err := c.reserveInputs(ctx, inputs); err != nil {
			return err
		}
		objects, err = c.submitter.Submit(ctx, inputs, opts.SubmitOptions)
		if err != nil {
			return err
		}
		if !opts.isDetached && len(objects) > 0 {
			return a.runInForeground(ctx, c, objects, &opts.runtime, opts.output)
		}
		if err := a.runInBackground(ctx, c, objects, &opts.runtime); err != nil {
			return err
		}
		return a.printSubmitted(inputs, objects, opts.output)
	})
	isInterruptedEarly := err != nil && ctx.Err() != nil && len(objects) == 0
	if isInterruptedEarly && a.isRemote() {
		a.console.Printf("Interrupted. Whatever was submitted keeps running on the cluster.")
	} else if isInterruptedEarly {
		a.console.Printf("Interrupted. Finished work is kept, and the same command continues.")
	}
	return err
}

func (a *app) printSubmitted(inputs []*workload.Input, objects []client.Object, output format) error {
	if output != "" {
		return a.printObjects(output, objects, false)
	}
	for _, in := range inputs {
		fmt.Fprintf(a.Out, "%s submitted\n", in.GetTitle())
	}
	return nil
}

// runInForeground lets stored workloads run to their end, and prints their results.
func (a *app) runInForeground(ctx context.Context, c *cluster, objects []client.Object, runtime *podRuntime, output format) error {
	if err := a.watchWorkloads(ctx, c, objects, runtime); err != nil {
		return err
	}
	return a.printResults(ctx, c, objects, output)
}

// selectUnfinished returns the workloads that are not done, and prints a line for each other one.
func (a *app) selectUnfinished(objects []client.Object) (unfinished []client.Object) {
	for _, object := range objects {
		if status := workload.GetStatus(object); status.IsDone {
			a.console.Printf("%s has already %s.", workload.GetTitle(object), strings.TrimSuffix("finished; "+status.ContinueHint, "; "))
		} else {
			unfinished = append(unfinished, object)
		}
	}
	return unfinished
}

// watchWorkloads lets the unfinished workloads run, and replaces each element of objects with its final version.
// After an interrupt it prints how to continue.
func (a *app) watchWorkloads(ctx context.Context, c *cluster, objects []client.Object, runtime *podRuntime) (err error) {
	defer func(ctx context.Context) {
		if err != nil {
			a.printInterruptHints(ctx, c, objects)
		}
	}(ctx) // The group below replaces ctx with one that ends when the group does.
	unfinished := a.selectUnfinished(objects)
	if c.IsLocal && len(unfinished) > 0 {
		if err := a.printRunner(ctx, c, unfinished, runtime); err != nil {
			return err
		}
		if err := runtime.serve(ctx, a, c, unfinished, false); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for i, object := range objects {
		if !workload.GetStatus(object).IsDone {
			group.Go(func() error {
				final, err := progress.WatchUntilDone(ctx, &c.Cluster, a.console, object)
				if err == nil {
					objects[i] = final
				}
				return err
			})
		}
	}
	return group.Wait()
}

// printResults prints the finished workloads, and returns errWorkloadFailed unless all have succeeded.
func (a *app) printResults(ctx context.Context, c *cluster, objects []client.Object, output format) (outcome error) {
	for _, object := range objects {
		isSucceeded := workload.GetStatus(object).IsSucceeded
		if !isSucceeded {
			outcome = errWorkloadFailed
		}
		a.printResultWarning(ctx, c, object)
		a.finishPruning(ctx, c, object)
		report := sanitize.ReplaceControlCharacters(workload.Adapt(object).Describe() + a.describeOutput(ctx, c, object))
		if output == "" {
			fmt.Fprint(a.Out, report)
		} else if !isSucceeded {
			fmt.Fprint(a.Err, report)
		}
	}
	if output != "" {
		if err := a.printObjects(output, objects, false); err != nil {
			return err
		}
	}
	return outcome
}

func (a *app) printResultWarning(ctx context.Context, c *cluster, object client.Object) {
	if checker, ok := workload.Adapt(object).(workload.ResultChecker); ok {
		if warning := checker.GetResultWarning(ctx, &c.Client); warning != "" {
			a.console.Printf("warning: %s", warning)
		}
	}
}
