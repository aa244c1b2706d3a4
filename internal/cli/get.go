package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/workload"
)

func (a *app) newGetCommand() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "get [KIND | NAME...]",
		Short: "List Experiments and jobs, or describe one",
		Example: `  regatta get
  regatta get tune
  regatta get experiment/tune -o yaml
  regatta get pods`,
		ValidArgsFunction: a.completeNames(0, workload.ListKinds()),
		RunE: func(cmd *cobra.Command, args []string) error {
			var objects []client.Object
			isList, outputLine := true, ""
			err := a.withCluster(cmd.Context(), false, func(ctx context.Context, c *cluster) (err error) {
				objects, isList, err = getObjects(ctx, c, parseReferences(args))
				if err == nil && output == "" { // The other formats print the objects as they are stored.
					objects, err = c.MarkInterruptions(ctx, objects)
				}
				if err == nil && !isList {
					outputLine = a.describeOutput(ctx, c, objects[0])
				}
				return err
			})
			switch {
			case err != nil && (len(args) > 0 || !errors.Is(err, local.ErrNoState)):
				return err
			case output != "":
				return a.printObjects(output, objects, isList)
			case len(objects) == 0:
				a.console.Printf("There is nothing to list; start something with regatta tune or regatta run.")
				return nil
			case isList:
				return a.printTable(formatSummaryRows(objects, time.Now()))
			}
			return a.printText(workload.DescribeInFull(objects[0]) + outputLine)
		},
	}
	output.addFlags(cmd, "the objects")
	return cmd
}

// getObjects returns all workloads, all objects of one kind, or the objects that references name.
func getObjects(ctx context.Context, c *cluster, references []string) (objects []client.Object, isList bool, err error) {
	if len(references) == 0 {
		objects, err = c.ListWorkloads(ctx, workload.ListKinds())
		return objects, true, err
	}
	if kind, isKind := inspect.ParseKind(references[0]); isKind && len(references) == 1 {
		objects, err = c.ListObjects(ctx, kind.GroupVersionKind, client.InNamespace(c.Namespace))
		return objects, true, err
	}
	for _, reference := range references {
		object, err := c.FindObject(ctx, reference, workload.ListKinds())
		if err != nil {
			return nil, false, err
		}
		objects = append(objects, object)
	}
	return objects, len(references) > 1, nil
}

func formatSummaryRows(objects []client.Object, now time.Time) [][]string {
	rows := [][]string{{"NAMESPACE", "NAME", "STATE", "PROGRESS", "RESULT", "AGE"}}
	for _, object := range objects {
		status, age := workload.GetStatus(object), duration.HumanDuration(now.Sub(object.GetCreationTimestamp().Time))
		rows = append(rows, []string{
			object.GetNamespace(), workload.GetTitle(object), status.State, cmp.Or(status.Progress, "-"), cmp.Or(status.Result, "-"), age,
		})
	}
	return rows
}
