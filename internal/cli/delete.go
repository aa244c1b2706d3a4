package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/outputdir"
	"github.com/regatta-ml/regatta/internal/submit"
	"github.com/regatta-ml/regatta/internal/workload"
)

func (a *app) newDeleteCommand() *cobra.Command {
	var files []string
	cmd := &cobra.Command{
		Use:   "delete {NAME... | -f FILE}",
		Short: "Stop and delete Experiments, trials and jobs, with their logs and output directories",
		Example: `  regatta delete tune
  regatta delete -f tune.yaml`,
		Args: func(_ *cobra.Command, args []string) error {
			if (len(args) == 0) == (len(files) == 0) {
				return errors.New("regatta delete takes names, or -f and a manifest")
			}
			return nil
		},
		ValidArgsFunction: a.completeNames(0, workload.ListKinds()),
		RunE: func(cmd *cobra.Command, args []string) error {
			inputs, err := a.newLoader().LoadFiles(cmd.Context(), files, a.In)
			if err != nil {
				return err
			}
			return a.withCluster(cmd.Context(), false, func(ctx context.Context, c *cluster) error {
				return a.deleteObjects(ctx, c, parseReferences(args), inputs)
			})
		},
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "delete the Experiments and jobs in this manifest")
	return cmd
}

// deletionTargets is what regatta delete has found.
type deletionTargets struct {
	objects       []client.Object
	orphanLogs    []*inspect.OrphanLogsError
	orphanOutputs []orphanOutput
}

func (t *deletionTargets) addTarget(ctx context.Context, c *cluster, namespace, reference string) error {
	kinds := slices.DeleteFunc(workload.ListKinds(), func(kind workload.Kind) bool { return kind.IsUndeletable })
	finder := c.Cluster
	finder.Namespace = namespace
	object, err := finder.FindObject(ctx, reference, kinds)
	if err == nil {
		t.objects = append(t.objects, object)
		return submit.CheckDeletable(object)
	}
	logs, hasLogs := errors.AsType[*inspect.OrphanLogsError](err)
	if hasLogs {
		t.orphanLogs = append(t.orphanLogs, logs)
	}
	output, hasOutput := c.findOrphanOutput(ctx, namespace, reference)
	if hasOutput {
		t.orphanOutputs = append(t.orphanOutputs, output)
	}
	if hasLogs || hasOutput {
		return nil
	}
	return err
}

// deleteObjects deletes the objects that references name and the workloads among inputs. It deletes none unless it finds all.
func (a *app) deleteObjects(ctx context.Context, c *cluster, references []string, inputs []*workload.Input) error {
	var targets deletionTargets
	var errs []error
	for _, reference := range references {
		errs = append(errs, targets.addTarget(ctx, c, c.Namespace, reference))
	}
	for _, in := range inputs {
		if in.IsWorkload() {
			errs = append(errs, targets.addTarget(ctx, c, in.Object.GetNamespace(), in.GetTitle()))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, object := range targets.objects {
		if err := c.submitter.Delete(ctx, object); err != nil {
			return err
		}
		fmt.Fprintf(a.Out, "%s deleted\n", workload.GetTitle(object))
	}
	for _, orphan := range targets.orphanOutputs {
		if err := a.removeOrphanOutput(c, orphan); err != nil {
			return err
		}
	}
	for _, orphan := range targets.orphanLogs {
		if err := os.RemoveAll(orphan.Directory); err != nil {
			return err
		}
		fmt.Fprintf(a.Out, "logs of %s deleted\n", orphan.Title)
	}
	return nil
}

func (a *app) removeOrphanOutput(c *cluster, orphan orphanOutput) (err error) {
	var usage outputdir.Usage
	if orphan.kind == v1beta1.ExperimentKind {
		usage, err = c.submitter.RemoveLocalOutputs(orphan.namespace, orphan.claimName, orphan.name)
	} else {
		usage, err = outputdir.Remove(c.State.Path(local.VolumesDir, orphan.namespace, orphan.claimName), []string{orphan.subPath})
	}
	if usage.DirectoryCount > 0 {
		a.console.Printf("%s: removed %s", orphan.getTitle(), submit.FormatUsage(usage))
	}
	return err
}

func (a *app) showDeletion(object client.Object) (hide func()) {
	a.console.SetLiveText(object.GetName(), "deleting "+object.GetName())
	return func() { a.console.SetLiveText(object.GetName(), "") }
}
