package cli

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/workload"
)

const completionTimeout = 10 * time.Second

// requirePaths checks the arguments of the commands that load manifests.
var requirePaths = requireArgs("one or more files or directories, or - for standard input", 1, math.MaxInt)

// requireArgs requires from minCount to maxCount arguments. Its error includes description.
func requireArgs(description string, minCount, maxCount int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < minCount || len(args) > maxCount {
			return fmt.Errorf("%s takes %s", cmd.CommandPath(), description)
		}
		return nil
	}
}

// parseReferences turns kubectl's KIND NAME... into KIND/NAME..., and returns other arguments unchanged.
func parseReferences(args []string) (references []string) {
	if len(args) < 2 {
		return args
	}
	if _, isKind := inspect.ParseKind(args[0]); !isKind {
		return args
	}
	for _, name := range args[1:] {
		references = append(references, args[0]+"/"+name)
	}
	return references
}

// newObjectCommand completes a command that calls show with the object of kinds that its argument names, or with the newest workload.
func (a *app) newObjectCommand[T client.Object](
	cmd *cobra.Command, kinds []workload.Kind, show func(context.Context, *cluster, T) error,
) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = requireArgs("one name", 0, 1), a.completeNames(1, kinds)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withCluster(cmd.Context(), false, func(ctx context.Context, c *cluster) error {
			object, err := a.findNamedOrNewest(ctx, c, args, kinds)
			if err != nil {
				return err
			}
			return show(ctx, c, object.(T))
		})
	}
	return cmd
}

func (a *app) findNamedOrNewest(ctx context.Context, c *cluster, args []string, kinds []workload.Kind) (client.Object, error) {
	if len(args) > 0 {
		return c.FindObject(ctx, args[0], kinds)
	}
	objects, err := c.ListWorkloads(ctx, kinds)
	if err != nil {
		return nil, err
	}
	if len(objects) == 0 {
		return nil, workload.UsageErrorf("there is nothing to show; start something with regatta tune or regatta run")
	}
	newest := objects[len(objects)-1]
	if len(objects) > 1 {
		a.console.Printf("Using the newest, %s.", workload.GetTitle(newest))
	}
	return newest, nil
}

// completeNames completes up to maxCount arguments, or any number if it is 0, with the names of the workloads among kinds.
func (a *app) completeNames(maxCount int, kinds []workload.Kind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		if maxCount > 0 && len(args) >= maxCount {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		_ = a.withCluster(ctx, false, func(ctx context.Context, c *cluster) error { // A shell cannot show an error.
			objects, err := c.ListWorkloads(ctx, kinds)
			if err == nil {
				objects, err = c.MarkInterruptions(ctx, objects)
			}
			for _, object := range objects {
				if !slices.Contains(args, object.GetName()) {
					description := workload.GetKind(object).Kind + ", " + workload.GetStatus(object).State
					names = append(names, cobra.CompletionWithDesc(object.GetName(), description))
				}
			}
			return err
		})
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
