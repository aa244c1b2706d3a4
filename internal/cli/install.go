package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	cachev1 "github.com/regatta-ml/regatta/api/cache/v1"
	"github.com/regatta-ml/regatta/internal/install"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/workload"
)

// addSettingFlags adds a flag for each setting, whose default is its value in s.
func addSettingFlags(flags *pflag.FlagSet, s *install.Settings) {
	flags.StringVar(&s.Image, "image", s.Image, "the operator's `image`, which make image builds")
	flags.StringSliceVar(&s.Namespaces, "only-namespaces", s.Namespaces,
		"confine the operator and its permissions to these `namespaces`; empty means all")
	flags.StringSliceVar(&s.TrialKinds, "trial-kind", s.TrialKinds, "allow trials of a custom resource, as `KIND.VERSION.GROUP`")
	flags.BoolVar(&s.MPI, "mpi", s.MPI, "grant what MPIJobs need: to run commands in pods, and to create Roles")
	flags.BoolVar(&s.Addons, "addons", s.Addons,
		"add the controller that installs Kueue, JobSet and LeaderWorkerSet, with an administrator's permissions")
	flags.BoolVar(&s.EHPC, "ehpc", s.EHPC, "sync JobTemplates to Alibaba Cloud E-HPC, and grant what that needs: to read Secrets")
	flags.StringSliceVar(&s.EHPCEndpoints, "ehpc-endpoint", s.EHPCEndpoints,
		"let those Secrets name endpoints and backends under these `URLs`")
	flags.StringSliceVar(&s.HPC.Users, "hpc-user", s.HPC.Users, "give a JobTemplate's runasUser its id, as `NAME=UID[:GID]`")
	flags.StringSliceVar(&s.HPC.Priorities, "hpc-priority", s.HPC.Priorities,
		"give a JobTemplate's priority its WorkloadPriorityClass, as `NUMBER=CLASS`")
	flags.StringVar(&s.HPC.GPUResource, "hpc-gpu-resource", s.HPC.GPUResource,
		"ask for a JobTemplate's GPUs as this `resource`, and not nvidia.com/gpu")
	flags.StringVar(&s.GangScheduler, "gang-scheduler-name", s.GangScheduler, "give each job a PodGroup for this `scheduler`")
	flags.BoolVar(&s.DeleteRunningPods, "delete-running-pods", s.DeleteRunningPods, "treat a job with no cleanPodPolicy as if it had Running")
}

// applySettingFlags changes the settings whose flags were given.
func applySettingFlags(s *install.Settings, given *pflag.FlagSet) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	addSettingFlags(flags, s)
	flags.VisitAll(func(f *pflag.Flag) {
		from := given.Lookup(f.Name)
		list, _ := f.Value.(pflag.SliceValue)
		if items, isList := from.Value.(pflag.SliceValue); from.Changed && isList {
			_ = list.Replace(slices.Compact(slices.Sorted(slices.Values(items.GetSlice())))) // The items have been parsed once.
		} else if from.Changed {
			_ = f.Value.Set(from.Value.String())
		}
	})
}

func (a *app) newInstallCommand() *cobra.Command {
	var dryRun bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Put the operator on a cluster, or upgrade it",
		Long: `Install applies the CRDs and the operator, in the namespace kubeflow unless --namespace names another.
When it is run again, the settings that are not given stay as they were.`,
		Example: `  regatta install --context prod --image registry.example/regatta-operator:1
  regatta install --context prod --mpi --trial-kind Workflow.v1alpha1.argoproj.io
  regatta install --dry-run --image registry.example/regatta-operator:1 > regatta.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			complete := func(s install.Settings) (install.Settings, error) {
				applySettingFlags(&s, cmd.Flags())
				s.Namespace = cmp.Or(a.namespace, s.Namespace, wellknown.DefaultNamespace)
				if dryRun {
					s.Image = cmp.Or(s.Image, wellknown.OperatorName)
				}
				if err := s.Validate(); err != nil {
					return s, workload.UsageError{Err: err}
				}
				return s, nil
			}
			if dryRun && !a.isRemote() {
				s, err := complete(install.Settings{})
				if err != nil {
					return err
				}
				return install.Print(a.Out, install.Objects(s))
			}
			return a.withInstaller(cmd, func(ctx context.Context, c install.Cluster) error {
				installed, err := c.Installed(ctx)
				if err != nil {
					return err
				} else if installed != nil && cmp.Or(a.namespace, installed.Namespace) != installed.Namespace {
					return workload.UsageErrorf("Regatta is installed in %s, and a cluster can have only one installation; "+
						"leave out --namespace, or run regatta uninstall first", installed.Namespace)
				}
				s, err := complete(*cmp.Or(installed, &install.Settings{}))
				if err != nil {
					return err
				}
				return a.install(ctx, c, s, dryRun, timeout)
			})
		},
	}
	addSettingFlags(cmd.Flags(), &install.Settings{})
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print the manifests and change nothing; this needs no cluster")
	cmd.Flags().DurationVar(&timeout, "timeout", 3*time.Minute, "how long to wait for the operator to be ready; 0 does not wait")
	return cmd
}

func (a *app) install(ctx context.Context, c install.Cluster, s install.Settings, dryRun bool, timeout time.Duration) error {
	objects, err := c.Plan(ctx, s)
	switch {
	case errors.As(err, new(install.Obstacles)):
		return workload.UsageError{Err: err}
	case err != nil:
		return err
	case dryRun:
		return install.Print(a.Out, objects)
	case s.Namespace != wellknown.DefaultNamespace:
		c.Say("note: Katib's SDK reports to %s; trials must give it the address %s.%s:%d",
			wellknown.DBManagerAddress, wellknown.DBManagerService, s.Namespace, wellknown.DBManagerPort)
	}
	a.console.SetLiveText("", "installing")
	if err = c.Install(ctx, objects, timeout); err == nil {
		a.console.ClearLiveText()
		fmt.Fprintf(a.Out, "Regatta is installed in the namespace %s, with the image %s.\n", s.Namespace, s.Image)
		if s.Addons {
			fmt.Fprintf(a.Out, "A KueueOperator is honoured in the namespace %s; examples/kueue-operator.yaml is one.\n", cachev1.Namespace)
		}
	}
	return err
}

func (a *app) newUninstallCommand() *cobra.Command {
	var dryRun, data bool
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Take the operator off a cluster",
		Long: "Uninstall keeps the CRDs, and so every Experiment and job, and the namespace. Running pods continue,\n" +
			"and so does whatever a KueueOperator has installed.",
		Example: `  regatta uninstall --context prod
  regatta uninstall --context prod --delete-data --dry-run`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withInstaller(cmd, func(ctx context.Context, c install.Cluster) error {
				objects, err := c.Removable(ctx, data)
				switch {
				case err != nil:
					return err
				case len(objects) == 0:
					c.Say("Regatta is not installed.")
				case dryRun:
					for _, object := range objects {
						object.SetManagedFields(nil)
					}
					return install.Print(a.Out, objects)
				}
				return c.Uninstall(ctx, objects)
			})
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print the metadata of what would be deleted, and change nothing")
	cmd.Flags().BoolVar(&data, "delete-data", false, "delete the CRDs too, and with them every Experiment, Trial, job and JobTemplate")
	return cmd
}

func (a *app) withInstaller(cmd *cobra.Command, work func(context.Context, install.Cluster) error) error {
	if !a.isRemote() {
		return workload.UsageErrorf("%s changes a cluster; name one with --context or --kubeconfig", cmd.CommandPath())
	}
	return a.withCluster(cmd.Context(), false, func(ctx context.Context, c *cluster) error {
		return work(ctx, install.Cluster{Client: c, Say: a.console.Printf})
	})
}
