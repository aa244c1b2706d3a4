package results

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/workload"
)

// Table has a row for each of an Experiment's trials.
type Table struct {
	Metrics    []string `json:"metrics"`
	Parameters []string `json:"parameters"`
	Rows       []Row    `json:"rows"`

	objective *v1beta1.ObjectiveSpec
}

// Row is one trial.
type Row struct {
	Name  string                `json:"name"`
	State v1beta1.ConditionType `json:"state"`
	// Mark is "best", "Pareto" or empty.
	Mark string `json:"mark,omitempty"`
	// Scores is nil unless the trial is ranked.
	Scores []float64 `json:"scores,omitempty"`
	// Created is in Unix seconds, and Seconds counts from then to the trial's end, to its interruption, or to now.
	Created int64 `json:"created"`
	Seconds int64 `json:"seconds"`
	// Values has each metric and then each parameter, or nil where the trial has none.
	Values []*string `json:"values"`
}

// NewTable returns a table whose rows are in the order of trials.
func NewTable(e *v1beta1.Experiment, trials []*v1beta1.Trial, now time.Time) *Table {
	t := &Table{Metrics: []string{}, Parameters: []string{}, Rows: make([]Row, len(trials)), objective: e.Spec.Objective}
	if t.objective != nil {
		t.Metrics = t.objective.MetricNames()
	}
	for _, parameter := range e.Spec.Parameters {
		t.Parameters = append(t.Parameters, parameter.Name)
	}
	if len(t.Parameters) == 0 && len(trials) > 0 && v1beta1.Params(trials[0].Spec.ParameterAssignments).Text(architectureParameter) != "" {
		t.Parameters = []string{architectureParameter}
	}
	parameterColumns, marks := map[string]int{}, map[string]string{}
	for i, name := range t.Parameters {
		parameterColumns[name] = len(t.Metrics) + i
	}
	for _, name := range e.Status.ParetoTrialList {
		marks[name] = "Pareto"
	}
	marks[e.Status.CurrentOptimalTrial.BestTrialName] = "best"
	interruption, isInterrupted := workload.GetInterruption(e)
	for i, trial := range trials {
		state := trial.DisplayState(e)
		created, ended := trial.CreationTimestamp.Unix(), cmp.Or(trial.Status.CompletionTime, &metav1.Time{Time: now}).Unix()
		if isInterrupted && !trial.Finished() {
			// A trial that regatta up ran has no recorded time, but its condition changed when its pod stopped.
			state, ended = v1beta1.StateInterrupted, cmp.Or(interruption.Time, condition.Last(trial.Status.Conditions).LastUpdateTime.Time).Unix()
		}
		row := Row{
			Name: trial.Name, State: state, Mark: marks[trial.Name], Scores: e.GetScores(trial),
			Created: created, Seconds: max(ended-created, 0), Values: make([]*string, len(t.Metrics)+len(t.Parameters)),
		}
		for column, name := range t.Metrics {
			if value := t.objective.Value(trial.Status.Observation, name); value != v1beta1.Unavailable {
				row.Values[column] = &value
			}
		}
		for _, assignment := range trial.Spec.ParameterAssignments {
			if column, hasColumn := parameterColumns[assignment.Name]; hasColumn {
				row.Values[column] = &assignment.Value
			}
		}
		t.Rows[i] = row
	}
	return t
}

// GetValueNames returns the name of each of a row's Values.
func (t *Table) GetValueNames() []string { return slices.Concat(t.Metrics, t.Parameters) }

// cellType is ordered as cells sort.
type cellType int

const (
	cellNumber cellType = iota
	cellText
	cellEmpty
)

// cell is a value that compares as a number if it is one.
type cell struct {
	cellType cellType
	text     string
	number   float64
}

func parseCell(text *string) cell {
	if text == nil {
		return cell{cellType: cellEmpty}
	}
	number, err := strconv.ParseFloat(*text, 64)
	if err != nil || math.IsNaN(number) {
		return cell{cellType: cellText, text: *text}
	}
	return cell{cellNumber, *text, number}
}

// findColumn returns the accessor of a metric, a parameter, or the trial's name, state or time.
func (t *Table) findColumn(name string) (func(*Row) cell, error) {
	if i := slices.Index(t.GetValueNames(), name); i >= 0 {
		return func(row *Row) cell { return parseCell(row.Values[i]) }, nil
	}
	switch strings.ToLower(name) {
	case "trial":
		return func(row *Row) cell { return cell{cellType: cellText, text: row.Name} }, nil
	case "state":
		return func(row *Row) cell { return cell{cellType: cellText, text: string(row.State)} }, nil
	case "time", "seconds":
		return func(row *Row) cell { return parseCell(new(strconv.FormatInt(row.Seconds, 10))) }, nil
	}
	return nil, fmt.Errorf("there is no column %q; use one of %s, trial, state, time", name, strings.Join(t.GetValueNames(), ", "))
}

// Sort orders the rows by a column, or by "best". A leading minus reverses the order. Numbers come first, then
// other text, and then the rows with no value.
func (t *Table) Sort(key string) error {
	name, sign := key, 1
	if rest, isReversed := strings.CutPrefix(key, "-"); isReversed && !slices.Contains(t.GetValueNames(), key) {
		name, sign = rest, -1
	}
	getCell, err := t.findColumn(name)
	isByScore := err != nil && name == "best"
	if isByScore {
		getCell = func(row *Row) cell {
			if row.Scores == nil {
				return cell{cellType: cellEmpty}
			}
			return cell{cellType: cellNumber}
		}
	} else if err != nil {
		return fmt.Errorf("%w or best", err)
	}
	cells := make(map[string]cell, len(t.Rows))
	for i := range t.Rows {
		cells[t.Rows[i].Name] = getCell(&t.Rows[i])
	}
	slices.SortStableFunc(t.Rows, func(x, y Row) int {
		switch a, b := cells[x.Name], cells[y.Name]; {
		case a.cellType != cellNumber || b.cellType != cellNumber:
			return cmp.Or(cmp.Compare(a.cellType, b.cellType), sign*cmp.Compare(a.text, b.text))
		case isByScore:
			return sign * t.objective.CompareScores(x.Scores, y.Scores)
		default:
			return sign * cmp.Compare(a.number, b.number)
		}
	})
	return nil
}

var (
	comparisonPattern = regexp.MustCompile(`(?s)^\s*(.+?)\s*(==|!=|<=|>=|=|<|>)\s*(.*?)\s*$`)
	trialStates       = []string{
		"Created", "Running", "Interrupted", "Succeeded", "EarlyStopped", "Failed", "MetricsUnavailable", "Killed", "Diverged", "Outdated",
	}
)

// Filter keeps the rows that satisfy a comparison such as lr<0.01 or state=failed.
func (t *Table) Filter(comparison string) error {
	match := comparisonPattern.FindStringSubmatch(comparison)
	if match == nil {
		return fmt.Errorf("%q is no comparison; write it like 'lr<0.01' or state=failed, with =, !=, <, <=, > or >=", comparison)
	}
	name, operator, operand := match[1], match[2], parseCell(&match[3])
	getCell, err := t.findColumn(name)
	if err != nil {
		return err
	}
	if strings.ContainsAny(operator, "<>") && operand.cellType != cellNumber {
		return fmt.Errorf("%s compares numbers, and %q is not one", operator, operand.text)
	}
	if strings.EqualFold(name, "state") && !slices.Contains(t.GetValueNames(), name) {
		i := slices.IndexFunc(trialStates, func(state string) bool { return strings.EqualFold(state, operand.text) })
		if i < 0 {
			return fmt.Errorf("there is no state %q; use one of %s", operand.text, strings.Join(trialStates, ", "))
		}
		operand.text = trialStates[i]
	}
	t.Rows = slices.DeleteFunc(t.Rows, func(row Row) bool { return !getCell(&row).satisfies(operator, operand) })
	return nil
}

func (c cell) satisfies(operator string, operand cell) bool {
	areNumbers := c.cellType == cellNumber && operand.cellType == cellNumber
	isEqual := c.cellType != cellEmpty && c.text == operand.text
	if areNumbers {
		isEqual = c.number == operand.number
	}
	switch operator {
	case "<":
		return areNumbers && c.number < operand.number
	case "<=":
		return areNumbers && c.number <= operand.number
	case ">":
		return areNumbers && c.number > operand.number
	case ">=":
		return areNumbers && c.number >= operand.number
	case "!=":
		return !isEqual
	}
	return isEqual
}
