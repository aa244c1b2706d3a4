package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/inspect/logs"
	"github.com/regatta-ml/regatta/internal/workload"
)

func (a *app) newLogsCommand() *cobra.Command {
	var opts workload.LogOptions
	cmd := &cobra.Command{
		Use:   "logs NAME",
		Short: "Print the output of a trial, a job, a pod, or all of an Experiment's trials",
		Long: "Logs prints the output of a trial's latest attempt, after that of the attempts it has resumed from. " +
			"Locally, it is kept after the trial's pod has gone.",
		Example: `  regatta logs tune-kqz00007
  regatta logs -f tune`,
		Args:              requireArgs("one name", 1, 1),
		ValidArgsFunction: a.completeNames(1, workload.ListKinds()),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withCluster(cmd.Context(), false, func(ctx context.Context, c *cluster) error { return a.printLogs(ctx, c, args[0], opts) })
		},
	}
	cmd.Flags().BoolVarP(&opts.Follow, "follow", "f", false, "keep printing until it has finished")
	cmd.Flags().StringVarP(&opts.Container, "container", "c", "", "print this container in place of the primary one")
	cmd.Flags().BoolVar(&opts.Raw, "raw", false, "print each byte as it is, colours and other escape codes too")
	cmd.Flags().Int64Var(&opts.TailLines, "tail", -1, "print only the last `N` lines of each log")
	return cmd
}

func (a *app) printLogs(ctx context.Context, c *cluster, reference string, opts workload.LogOptions) error {
	object, err := c.FindObject(ctx, reference, workload.ListKinds())
	if orphan, isOrphan := errors.AsType[*inspect.OrphanLogsError](err); isOrphan {
		files := logs.ListFiles(orphan.Directory, opts.Container)
		if len(files) == 0 {
			return workload.UsageErrorf("%s no longer exists, and has no stored log of %s", orphan.Title, cmp.Or(opts.Container, "any container"))
		}
		a.console.Printf("%s no longer exists. These are its stored logs.", orphan.Title)
		return logs.PrintFiles(ctx, a.Out, files, opts)
	} else if err != nil {
		return err
	}
	reader := logs.Reader{Cluster: &c.Cluster}
	isFound, err := reader.Print(ctx, a.Out, object, opts, nil)
	if err != nil {
		return err
	}
	if err := reader.CheckFiles(object); err != nil || isFound {
		return err
	}
	if opts.Container != "" {
		return workload.UsageErrorf("%s has no log of a container %q", workload.GetTitle(object), opts.Container)
	}
	return fmt.Errorf("%s has no log: nothing of it has started, or its pods have been deleted", workload.GetTitle(object))
}
