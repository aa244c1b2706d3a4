package progress

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/regatta-ml/regatta/internal/workload"
)

const maxViewRows, maxPlotWidth, plotHeight = 8, 40, 3

// renderView returns a workload's live lines: a blank line, its summary, a plot of its best score, and its active parts.
func renderView(view workload.View) string {
	if view.Summary == "" {
		return ""
	}
	var out strings.Builder
	out.WriteString("\n" + view.Summary + "\n" + renderPlot(view.BestScores))
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range view.Rows[:min(len(view.Rows), maxViewRows)] {
		fmt.Fprintln(table, "  "+strings.Join(row, "\t"))
	}
	_ = table.Flush() // Writing to a Builder cannot fail.
	if len(view.Rows) > maxViewRows {
		fmt.Fprintf(&out, "  and %d more", len(view.Rows)-maxViewRows)
	}
	return strings.TrimSuffix(out.String(), "\n")
}

// renderPlot draws monotonic values from left to right, labeled with their extremes. It returns "" if they are constant.
func renderPlot(values []float64) string {
	if len(values) == 0 || values[0] == values[len(values)-1] {
		return ""
	}
	blocks := []rune(" ▁▂▃▄▅▆▇█")
	lowest, highest, width := slices.Min(values), slices.Max(values), min(len(values), maxPlotWidth)
	labels := [plotHeight]string{0: fmt.Sprintf("%.4g", lowest), plotHeight - 1: fmt.Sprintf("%.4g", highest)}
	var lines []string
	for row, label := range slices.Backward(labels[:]) {
		line := fmt.Sprintf("  %*s │", max(len(labels[0]), len(labels[plotHeight-1])), label)
		for column := range width {
			value := values[column*(len(values)-1)/(width-1)]
			fraction := (value/2 - lowest/2) / (highest/2 - lowest/2) // Differences of halves cannot overflow.
			eighths := 1 + int(math.Round(fraction*(8*plotHeight-1)))
			line += string(blocks[min(max(eighths-8*row, 0), 8)])
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n") + " best so far\n"
}
