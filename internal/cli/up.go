package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/text/shell"
	"github.com/regatta-ml/regatta/internal/workload"
)

func (a *app) newUpCommand() *cobra.Command {
	var runtime podRuntime
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Keep the local cluster running, for kubectl and SDKs",
		Long: `Up keeps the local cluster running until it is interrupted. What kubectl or an SDK submits runs in this
command's directory and environment. What --detach submits does not need it.`,
		Example: `  regatta up &
  export KUBECONFIG=.regatta/kubeconfig
  kubectl apply -f tune.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.isRemote() {
				return workload.UsageErrorf("regatta up runs the local cluster; leave out --context and --kubeconfig")
			} else if err := runtime.check(cmd.Context(), a); err != nil {
				return err
			}
			return a.withCluster(cmd.Context(), true, func(ctx context.Context, c *cluster) error {
				if err := c.installKinds(ctx, local.OnDemand()...); err != nil {
					return err
				}
				if err := runtime.serve(ctx, a, c, nil, true); err != nil {
					return err
				}
				a.console.Printf("The local cluster is up, until Ctrl-C: %s.", &runtime)
				fmt.Fprintf(a.Out, "export KUBECONFIG=%s\n", shell.Quote(c.State.Path(local.KubeconfigFile)))
				c.submitter.PruneContextsUntilDone(ctx)
				return ctx.Err()
			})
		},
	}
	runtime.addFlags(cmd)
	return cmd
}
