package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/inspect/diagnose"
	"github.com/regatta-ml/regatta/internal/workload"
)

func (a *app) newWhyCommand() *cobra.Command {
	var output format
	cmd := a.newObjectCommand(&cobra.Command{
		Use:   "why [NAME]",
		Short: "Say why something is stuck or has failed, and what to do",
		Long: "Why looks at an Experiment, a trial, a job, a JobRun or a pod, and at all that it has made. " +
			"Without a name it takes the newest workload.",
		Example: `  regatta why
  regatta why tune
  regatta why --context prod pytorchjob/bert`,
	}, workload.ListKinds(), func(ctx context.Context, c *cluster, object client.Object) error {
		object, err := c.MarkInterruption(ctx, object)
		if err != nil {
			return err
		}
		findings, err := diagnose.Explain(ctx, &c.Cluster, object, diagnose.Options{Now: time.Now()})
		if err != nil {
			return err
		}
		if output != "" {
			return encode(a.Out, output, findings)
		}
		return a.printText(formatFindings(object, findings))
	})
	output.addFlags(cmd, "the findings")
	return cmd
}

func formatFindings(object client.Object, findings []workload.Finding) string {
	text := workload.FormatSummary(object)
	switch status := workload.GetStatus(object); {
	case len(findings) > 0:
	case !status.IsDone:
		return text + "Nothing is holding it up.\n"
	case status.IsSucceeded:
		return text + "Nothing has gone wrong.\n"
	default:
		return workload.Adapt(object).Describe()
	}
	for _, finding := range findings {
		text += "\n" + finding.Cause + "\n"
		for _, line := range finding.Lines {
			text += "  | " + line + "\n"
		}
		text += "What to do: " + finding.Fix + "\n"
	}
	return text
}
