package cli

import (
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/inspect/results"
	"github.com/regatta-ml/regatta/internal/text/sanitize"
	"github.com/regatta-ml/regatta/internal/workload"
)

// newExperimentCommand is newObjectCommand for a command that applies only to Experiments.
func (a *app) newExperimentCommand(cmd *cobra.Command, show func(context.Context, *cluster, *v1beta1.Experiment) error) *cobra.Command {
	return a.newObjectCommand(cmd, []workload.Kind{workload.ExperimentKind}, show)
}

type trialsOptions struct {
	output format
	sort   string
	where  []string
	limit  uint
}

func (a *app) newTrialsCommand() *cobra.Command {
	var opts trialsOptions
	cmd := a.newExperimentCommand(&cobra.Command{
		Use:   "trials [NAME]",
		Short: "List an Experiment's trials",
		Long: `Trials lists the trials of an Experiment, or of the newest one, oldest first. A column is a metric, a
parameter, trial, state, or time in seconds.`,
		Example: `  regatta trials tune
  regatta trials tune --sort best --limit 10
  regatta trials tune --where 'lr<0.01' --where state=succeeded --sort -accuracy
  regatta trials tune -o csv > trials.csv`,
	}, func(ctx context.Context, c *cluster, e *v1beta1.Experiment) error {
		return a.printTrials(ctx, c, e, opts)
	})
	opts.output.addFlags(cmd, "the table, or a List of the Trials,", "csv")
	cmd.Flags().StringVar(&opts.sort, "sort", "", "sort by this `column`, or by best; a minus in front reverses the order")
	cmd.Flags().StringArrayVar(&opts.where, "where", nil,
		"keep the trials of which a `comparison` holds: a column, one of = != < <= > >=, and a value")
	cmd.Flags().UintVar(&opts.limit, "limit", 0, "print only the first `N`")
	completeFlag(cmd, "sort", "best", "state", "time")
	return cmd
}

func (a *app) printTrials(ctx context.Context, c *cluster, e *v1beta1.Experiment, opts trialsOptions) (err error) {
	asObjects := opts.output == "json" || opts.output == "yaml"
	needsAllObjects := asObjects && opts.limit == 0 && len(opts.where) == 0
	var trials []*v1beta1.Trial
	if needsAllObjects {
		trials, err = c.ListTrials(ctx, e)
	} else {
		trials, err = results.ListTrials(ctx, &c.Client, e)
	}
	if err != nil {
		return err
	}
	e, err = c.MarkInterruption(ctx, e)
	if err != nil {
		return err
	}
	table := results.NewTable(e, trials, time.Now())
	if err := opts.selectRows(table); err != nil {
		return err
	} else if opts.output == "csv" {
		return csv.NewWriter(a.Out).WriteAll(formatTrialRecords(table))
	} else if !asObjects {
		return a.printTable(formatTrialRows(table))
	}

	var names []string
	for _, row := range table.Rows {
		names = append(names, row.Name)
	}
	if !needsAllObjects && len(names) > len(trials)/4 { // One list is cheaper than that many requests.
		trials, err = c.ListTrials(ctx, e)
	} else if !needsAllObjects {
		trials, err = c.GetTrials(ctx, e, names)
	}
	if err != nil {
		return err
	}
	byName := map[string]*v1beta1.Trial{}
	for _, trial := range trials {
		byName[trial.Name] = trial
	}
	var objects []client.Object
	for _, name := range names {
		if trial := byName[name]; trial != nil {
			objects = append(objects, trial)
		}
	}
	return a.printObjects(opts.output, objects, true)
}

func (o trialsOptions) selectRows(table *results.Table) error {
	for _, where := range o.where {
		if err := table.Filter(where); err != nil {
			return workload.UsageErrorf("--where: %w", err)
		}
	}
	if o.sort != "" {
		if err := table.Sort(o.sort); err != nil {
			return workload.UsageErrorf("--sort: %w", err)
		}
	}
	if o.limit > 0 {
		table.Rows = table.Rows[:min(uint(len(table.Rows)), o.limit)]
	}
	return nil
}

// formatTrialRows returns a table as human-readable cells, with long values rounded.
func formatTrialRows(table *results.Table) [][]string {
	header := []string{"TRIAL", "STATE"}
	for _, name := range table.GetValueNames() {
		header = append(header, sanitize.QuoteIfNeeded(name))
	}
	rows := [][]string{append(header, "TIME")}
	for _, trial := range table.Rows {
		row := []string{trial.Name, string(trial.State)}
		if trial.Mark != "" {
			row[1] += " (" + trial.Mark + ")"
		}
		for _, value := range trial.Values {
			if value == nil {
				row = append(row, "-")
			} else {
				row = append(row, sanitize.QuoteIfNeeded(sanitize.AbbreviateValue(*value)))
			}
		}
		rows = append(rows, append(row, duration.HumanDuration(time.Duration(trial.Seconds)*time.Second)))
	}
	return rows
}

// formatTrialRecords returns a table as CSV records.
func formatTrialRecords(table *results.Table) [][]string {
	header := []string{"trial", "state"}
	for _, name := range table.GetValueNames() {
		header = append(header, sanitize.EscapeCSVCell(name))
	}
	records := [][]string{append(header, "created", "seconds")}
	for _, trial := range table.Rows {
		record := []string{trial.Name, sanitize.EscapeCSVCell(string(trial.State))}
		for _, value := range trial.Values {
			record = append(record, sanitize.EscapeCSVCell(ptr.Deref(value, "")))
		}
		records = append(records, append(record, time.Unix(trial.Created, 0).UTC().Format(time.RFC3339), strconv.FormatInt(trial.Seconds, 10)))
	}
	return records
}

func (a *app) newImportanceCommand() *cobra.Command {
	var output format
	cmd := a.newExperimentCommand(&cobra.Command{
		Use:     "importance [NAME]",
		Short:   "Estimate how much each of an Experiment's parameters matters",
		Example: "  regatta importance tune",
	}, func(ctx context.Context, c *cluster, e *v1beta1.Experiment) error {
		trials, err := results.ListTrials(ctx, &c.Client, e)
		if err != nil {
			return err
		}
		shares, err := results.ComputeImportance(e, trials)
		if err != nil {
			return err
		} else if output != "" {
			return encode(a.Out, output, shares)
		}
		rows := [][]string{{"PARAMETER", "SHARE"}}
		byShare := func(a, b string) int { return cmp.Or(cmp.Compare(shares[b], shares[a]), cmp.Compare(a, b)) }
		for _, name := range slices.SortedFunc(maps.Keys(shares), byShare) {
			percentage, bar := fmt.Sprintf("%.0f%%", 100*shares[name]), strings.Repeat("#", int(math.Round(30*shares[name])))
			rows = append(rows, []string{sanitize.QuoteIfNeeded(name), strings.TrimSpace(fmt.Sprintf("%-4s %s", percentage, bar))})
		}
		return a.printTable(rows)
	})
	output.addFlags(cmd, "each parameter's share")
	return cmd
}
