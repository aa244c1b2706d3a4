package cli

import (
	"context"
	"errors"
	"math"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/workload"
)

func (a *app) newRetryCommand() *cobra.Command {
	var opts resumeOptions
	cmd := &cobra.Command{
		Use:   "retry {NAME [TRIAL...] | TRIAL...}",
		Short: "Run a search's failed trials, or an array's failed elements, again",
		Long: `Retry runs again the points of all trials that failed or gave no metric, or of those that are given by name or index,
which may also have been killed. The earlier attempts stay listed, but use no budget and no longer steer the search.

On this machine it continues the search as regatta resume does: in the original directory, with the code as it is now.`,
		Example: `  regatta retry tune
  regatta retry tune 7 12
  regatta retry tune-bcd00007 --keep-results   # after a fix that does not affect the other results`,
		Args:              requireArgs("the name of an Experiment, of an array or of trials", 1, math.MaxInt),
		ValidArgsFunction: a.completeNames(1, workload.ListKinds(workload.RoleWorkload)),
		PreRunE:           func(cmd *cobra.Command, _ []string) error { return opts.complete(cmd, a) },
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withCluster(cmd.Context(), false, func(ctx context.Context, c *cluster) error {
				return a.retryWorkload(ctx, c, args, &opts)
			})
		},
	}
	opts.addFlags(cmd)
	return cmd
}

func (a *app) retryWorkload(ctx context.Context, c *cluster, args []string, opts *resumeOptions) error {
	object, err := c.FindObject(ctx, args[0], workload.ListKinds(workload.RoleWorkload, workload.RoleChild))
	references := args[1:]
	if trial, isTrial := object.(*v1beta1.Trial); isTrial {
		references = append([]string{trial.Name}, references...)
		object, err = c.GetRoot(ctx, trial)
	}
	if err != nil {
		return err
	}
	edited := apiobject.Clone(object)
	retrier, canRetry := workload.Adapt(edited).(workload.Retrier)
	if !canRetry {
		return workload.UsageErrorf("%s has no trials or elements to retry; submit it again with --replace", workload.GetTitle(object))
	}
	message, err := retrier.MarkForRetry(ctx, &c.Client, references)
	if errors.Is(err, workload.ErrNothingToRetry) {
		a.console.Printf("%s has no failure to retry.", workload.GetTitle(object))
		return nil
	} else if err != nil {
		return err
	}

	if c.IsLocal {
		sessions, err := c.ListSessions(ctx)
		if err != nil {
			return err
		}
		if sessions.Find(object) == nil {
			opts.Edited, opts.editMessage = edited, message
			return a.continueWorkload(ctx, c, object, opts, false)
		}
	}
	if opts.KeepResults {
		return workload.UsageErrorf("a cluster or another command runs %s, so retry cannot take in new code; "+
			"give --keep-results and --rerun-failed to the original command", workload.GetTitle(object))
	}
	if err := c.Patch(ctx, edited, client.MergeFrom(object)); err != nil {
		return err
	}
	a.console.Printf("%s", message)
	if !opts.isDetached {
		return a.attachToWorkload(ctx, c, edited, opts.output)
	}
	a.console.Printf("`%s` shows the progress.", a.formatCommand("attach", edited))
	return a.printResumed(edited, opts.output)
}
