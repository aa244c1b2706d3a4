package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/regatta-ml/regatta/internal/workload"
)

func (a *app) newValidateCommand() *cobra.Command {
	var render bool
	cmd := &cobra.Command{
		Use:   "validate FILE...",
		Short: "Check manifests without running anything",
		Example: `  regatta validate tune.yaml
  regatta validate --render tune.yaml   # show the pods, or the jobs of sample trials`,
		Args: requirePaths,
		RunE: func(cmd *cobra.Command, paths []string) error {
			inputs, err := a.newLoader().LoadFiles(cmd.Context(), paths, a.In)
			if err != nil {
				return err
			}
			for _, in := range inputs {
				in.Warn(in.Unchecked)
				if render {
					if err := a.printRendered(in); err != nil {
						return err
					}
				} else if !in.IsImplied {
					fmt.Fprintf(a.Out, "%s is valid\n", in.GetTitle())
				}
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&render, "render", false,
		"print a training job's pods as a cluster would get them, the jobs of sample trials, or a JobRun's first Job")
	return cmd
}

func (a *app) printRendered(in *workload.Input) error {
	objects, err := in.Adapt().Render(in)
	for i := 0; i < len(objects) && err == nil; i++ {
		fmt.Fprintln(a.Out, "---")
		err = encode(a.Out, "yaml", objects[i].Object)
	}
	return err
}
