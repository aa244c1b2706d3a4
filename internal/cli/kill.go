package cli

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/workload"
)

func (a *app) newKillCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "kill TRIAL...",
		Short: "Stop trials, and let their search continue",
		Long: `Kill stops trials gracefully, and waits until they have ended. Their metrics, logs and files are kept. A killed
trial uses its share of the budget and teaches the search nothing. Its point runs again only with regatta retry.`,
		Example:           "  regatta kill tune-bcd00007",
		Args:              requireArgs("the names of one or more trials", 1, math.MaxInt),
		ValidArgsFunction: a.completeActiveTrials,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withCluster(cmd.Context(), false, func(ctx context.Context, c *cluster) error {
				return a.killTrials(ctx, c, parseReferences(args))
			})
		},
	}
}

// killTrials kills none of the trials that references name unless it finds all.
func (a *app) killTrials(ctx context.Context, c *cluster, references []string) error {
	var trials []*v1beta1.Trial
	var errs []error
	for _, reference := range references {
		object, err := c.FindObject(ctx, reference, workload.ListKinds(workload.RoleWorkload, workload.RoleChild))
		trial, isTrial := object.(*v1beta1.Trial)
		if err == nil && !isTrial {
			err = workload.UsageErrorf("%s is not a trial; regatta suspend pauses it, and regatta trials lists the trials of a search",
				workload.GetTitle(object))
		}
		trials, errs = append(trials, trial), append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	wasFinished := make([]bool, len(trials))
	for i, trial := range trials {
		if err := c.submitter.RequestKill(ctx, trial); err != nil {
			return err
		}
		wasFinished[i] = trial.Finished()
	}
	for i, trial := range trials {
		a.console.SetLiveText(trial.Name, "stopping "+trial.Name)
		ended, err := c.submitter.WaitForTrial(ctx, trial)
		a.console.SetLiveText(trial.Name, "")
		switch {
		case err != nil:
			return err
		case ended.State() == v1beta1.ConditionKilled && !wasFinished[i]:
			fmt.Fprintf(a.Out, "%s killed\n", workload.GetTitle(ended))
		default:
			fmt.Fprintf(a.Out, "%s has already finished: %s\n", workload.GetTitle(ended), ended.State())
		}
	}
	return nil
}

func (a *app) completeActiveTrials(cmd *cobra.Command, _ []string, _ string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	_ = a.withCluster(ctx, false, func(ctx context.Context, c *cluster) error { // A shell cannot show an error.
		objects, err := c.ListWorkloads(ctx, []workload.Kind{workload.ExperimentKind})
		for _, object := range objects {
			status := object.(*v1beta1.Experiment).Status
			names = append(append(names, status.RunningTrialList...), status.PendingTrialList...)
		}
		return err
	})
	return names, cobra.ShellCompDirectiveNoFileComp
}
