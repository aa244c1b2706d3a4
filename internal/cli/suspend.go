package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/regatta-ml/regatta/internal/workload"
)

func (a *app) newSuspendCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "suspend NAME",
		Short: "Pause an Experiment or a job",
		Long: `A suspended Experiment lets its running trials finish, and starts no more. A suspended job's pods are stopped.
The background process of detached work then exits, and regatta resume starts another.`,
		Example: `  regatta suspend tune
  regatta suspend --context prod pytorchjob/bert`,
		Args:              requireArgs("one name", 1, 1),
		ValidArgsFunction: a.completeNames(1, workload.ListKinds()),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withCluster(cmd.Context(), false, func(ctx context.Context, c *cluster) error {
				object, err := c.FindObject(ctx, args[0], workload.ListKinds(workload.RoleWorkload))
				if err != nil {
					return err
				}
				if err := c.submitter.SetSuspended(ctx, object, true); err != nil {
					return err
				}
				_, err = fmt.Fprintln(a.Out, workload.GetTitle(object), "suspended")
				return err
			})
		},
	}
}
