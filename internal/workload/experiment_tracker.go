package workload

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/text/sanitize"
)

// experimentTracker prints a line for each trial that finishes, and keeps the ranking that the live view shows.
type experimentTracker struct {
	*Printer
	client           *Client
	experiment       *v1beta1.Experiment
	finished, active map[types.UID]*v1beta1.Trial

	// isStarted becomes true once the Experiment's status reflects the submitted spec.
	isStarted, hasRereadLogs bool
	startedAt                time.Time
	// initialCount is the number of trials that had finished before this command.
	initialCount int

	best       *v1beta1.Trial
	bestScores []float64
	// spentCount is the number of finished trials that use the budget.
	spentCount int
	// codeDigest comes from the trial with latestIndex, because the Experiment's status may lag behind its trials.
	codeDigest  string
	latestIndex int32
}

func (experimentAdapter) NewTracker(c *Client, printer *Printer) Tracker {
	t := &experimentTracker{Printer: printer, client: c, finished: map[types.UID]*v1beta1.Trial{}, active: map[types.UID]*v1beta1.Trial{}}
	return t.handleEvent
}

func (t *experimentTracker) handleEvent(ctx context.Context, event Event) (progress Progress, err error) {
	e := event.Workload.(*v1beta1.Experiment)
	switch {
	case !t.isStarted:
		err = t.startWhenEditApplies(ctx, e, event.Time)
	case event.IsTick:
		progress.View = t.getView(event.Time)
	case event.Trial != nil:
		t.updateTrial(event.Trial, event.IsTrialDeleted)
	default:
		t.updateExperiment(e)
	}
	progress.WatchesTrials = t.isStarted
	progress.IsComplete = t.isStarted && isExperimentDone(e) && len(t.finished) >= int(e.Status.Trials)
	return progress, err
}

// startWhenEditApplies loads the trials that finished before this command, and starts once the controller has applied the edit.
func (t *experimentTracker) startWhenEditApplies(ctx context.Context, e *v1beta1.Experiment, now time.Time) error {
	isFirstEvent := t.experiment == nil
	t.experiment = e
	if isFirstEvent && e.Status.StartTime != nil {
		if err := t.loadFinishedTrials(ctx, (*v1beta1.Trial).Finished); err != nil {
			return err
		}
	}
	t.hasRereadLogs = t.hasRereadLogs || e.Status.TrialsRereading > 0
	if e.Spec.Rerun > e.Status.Rerun || e.Status.TrialsRereading > 0 {
		return nil
	}
	if t.hasRereadLogs { // The loaded trials have new metrics.
		previous := t.finished
		wasLoaded := func(trial *v1beta1.Trial) bool { return previous[trial.UID] != nil && trial.Finished() }
		if err := t.loadFinishedTrials(ctx, wasLoaded); err != nil {
			return err
		}
	}

	t.isStarted, t.startedAt, t.initialCount, t.codeDigest = true, now, len(t.finished), e.Status.CodeDigest
	t.rankAllTrials()
	spec := getDefaultedSpec(e)
	header := fmt.Sprintf("%s: %s %s with %s, %d at a time", GetTitle(e),
		spec.Objective.Type, sanitize.QuoteIfNeeded(spec.Objective.ObjectiveMetricName), spec.Algorithm.AlgorithmName, *spec.ParallelTrialCount)
	if t.spentCount > 0 {
		header += fmt.Sprintf("; carrying on after %s trials", formatBudget(t.spentCount, e))
	}
	t.Printf("%s", header)
	if t.best != nil {
		t.printMetricSource(t.best)
	}
	t.updateExperiment(e)
	return nil
}

// loadFinishedTrials replaces t.finished with the stored trials that match.
func (t *experimentTracker) loadFinishedTrials(ctx context.Context, matches func(*v1beta1.Trial) bool) error {
	trials, err := t.client.ListTrials(ctx, t.experiment)
	t.finished = map[types.UID]*v1beta1.Trial{}
	for _, trial := range trials {
		if matches(trial) {
			t.finished[trial.UID], t.latestIndex = trial, trial.Spec.Index
		}
	}
	return err
}

func (t *experimentTracker) updateExperiment(e *v1beta1.Experiment) {
	t.experiment = e
	switch last := condition.Last(e.Status.Conditions); last.Reason {
	case v1beta1.ReasonExperimentWaiting:
		t.PrintOnce(last.Message, DescribeWaiting(GetTitle(e), last.Message))
	case v1beta1.ReasonExperimentSuspended:
		t.PrintOnce(fmt.Sprint("suspended", e.Generation), fmt.Sprintf("%s is suspended; regatta resume %s resumes it", GetTitle(e), e.Name))
	}
}

func (t *experimentTracker) updateTrial(trial *v1beta1.Trial, isDeleted bool) {
	delete(t.active, trial.UID)
	if isDeleted {
		delete(t.finished, trial.UID)
		t.rankAllTrials()
		return
	}
	if previous := t.finished[trial.UID]; previous != nil {
		if trial.Status.Reread > previous.Status.Reread {
			t.finished[trial.UID] = trial
			t.rankAllTrials()
			t.Printf("%s was read again, by the label that ranks the other trials: %s",
				trial.Name, formatObjectives(trial.Spec.Objective, trial.Status.Observation))
		}
		return
	}
	t.detectCodeChange(trial)
	if failure := trial.Status.LastFailure; failure != nil {
		t.PrintOnce("failure", describeFailure("An attempt at "+trial.Name, failure))
	}
	if trial.Finished() {
		t.finished[trial.UID] = trial
		t.printMetricSource(trial)
		t.printResult(trial, t.rankTrial(trial))
		return
	}
	t.active[trial.UID] = trial
	// NoSession lasts only until the node sees this command's session.
	if waiting, isWaiting := getWaitingCondition(trial); isWaiting && waiting.Reason != wellknown.ReasonNoSession {
		t.PrintOnce(waiting.Message, DescribeWaiting(trial.Name, waiting.Message))
	}
}

func (t *experimentTracker) printResult(trial *v1beta1.Trial, isBest bool) {
	state, outcome := trial.State(), formatObjectives(trial.Spec.Objective, trial.Status.Observation)
	message := trial.Name + ": " + condition.Find(trial.Status.Conditions, state).Message
	switch failure := trial.Status.LastFailure; {
	case state == v1beta1.ConditionMetricsUnavailable:
		t.PrintOnce("metric", message)
	case state == v1beta1.ConditionFailed:
		outcome = "failed"
		switch {
		case trial.HasTimedOut():
			outcome = "failed (timed out)"
		case failure == nil:
			t.PrintOnce("condition", message)
		case failure.ExitCode != 0:
			outcome = fmt.Sprintf("failed (exit code %d)", failure.ExitCode)
		}
	case state == v1beta1.ConditionKilled:
		outcome = "killed"
	case trial.HasDiverged():
		outcome = "diverged"
	case trial.HasTimedOut():
		outcome += " (timed out)"
	case state == v1beta1.ConditionEarlyStopped:
		outcome += " (stopped early)"
	}
	line := fmt.Sprintf("[%s] %s  %s  %s", formatBudget(t.spentCount, t.experiment), trial.Name, outcome, formatParameters(trial))
	if isBest {
		line += "  (best so far)"
	}
	t.Printf("%s", line)
}

// printMetricSource prints the log line that the objective was read from, once for each label.
func (t *experimentTracker) printMetricSource(trial *v1beta1.Trial) {
	reading, name := trial.Status.Reading, trial.Spec.Objective.ObjectiveMetricName
	metric := trial.Status.Observation.GetMetric(name)
	hasLine := reading != nil && reading.Line != ""
	if !hasLine || metric == nil || trial.Scores() == nil {
		return
	}
	source := "this line"
	otherLabels := slices.DeleteFunc(slices.Clone(reading.Labels[name]), func(label string) bool { return label == metric.GetLabel() })
	if len(otherLabels) > 0 {
		source = fmt.Sprintf("%q, and not %s, in this line", metric.GetLabel(), strings.Trim(fmt.Sprintf("%q", otherLabels), "[]"))
	} else if metric.Label != "" {
		source = fmt.Sprintf("%q in this line", metric.Label)
	}
	t.PrintOnce("label "+metric.GetLabel(), fmt.Sprintf("%s is read from %s:\n  | %s", sanitize.QuoteIfNeeded(name), source, reading.Line))
}

// detectCodeChange reports a trial that runs other code than those before it.
func (t *experimentTracker) detectCodeChange(trial *v1beta1.Trial) {
	code, digest := t.experiment.Spec.Code, trial.GetCode().Digest
	if code == nil || digest == "" || trial.Spec.Index < max(t.latestIndex, code.SubmittedAfter+1) {
		return
	}
	previousDigest := cmp.Or(t.codeDigest, digest)
	t.latestIndex, t.codeDigest = trial.Spec.Index, digest
	if previousDigest != digest && code.AcceptedThrough != v1beta1.AcceptAllTrials {
		t.Printf("The code has changed before %s. Earlier trials are kept as Outdated, and their best points run again.\n"+
			"To rank them still, run the command again with --keep-results.", trial.Name)
		t.rankAllTrials()
	}
}

func (t *experimentTracker) rankAllTrials() {
	t.best, t.bestScores, t.spentCount = nil, nil, int(t.experiment.Status.TrialsDeleted)
	for _, trial := range slices.SortedFunc(maps.Values(t.finished), v1beta1.CompareTrials) {
		t.rankTrial(trial)
	}
}

// rankTrial counts a finished trial, and returns whether it is the new best.
func (t *experimentTracker) rankTrial(trial *v1beta1.Trial) (isBest bool) {
	e := *t.experiment
	e.Status.CodeDigest = t.codeDigest
	if e.UsesBudget(trial) {
		t.spentCount++
	}
	scores, objective := e.GetScores(trial), e.Spec.Objective
	if scores == nil {
		return false
	}
	if t.best == nil || objective.CompareScores(scores, t.best.Scores()) < 0 {
		t.best, isBest = trial, true
	}
	t.bestScores = append(t.bestScores, t.best.Scores()[0])
	if optimal := e.Status.CurrentOptimalTrial; optimal.Inherited {
		return isBest && objective.CompareScores(scores, objective.Scores(&optimal.Observation)) < 0
	}
	return isBest
}

func (t *experimentTracker) getView(now time.Time) View {
	view, waitingCount := View{BestScores: t.bestScores}, 0
	for _, trial := range slices.SortedFunc(maps.Values(t.active), v1beta1.CompareTrials) {
		state, observation := "no metric yet", ptr.Deref(trial.Status.Observation, v1beta1.Observation{})
		if _, isWaiting := getWaitingCondition(trial); isWaiting {
			state = "waiting"
			waitingCount++
		} else if len(observation.Metrics) > 0 && observation.Metrics[0].Latest != v1beta1.Unavailable {
			state = formatPair(observation.Metrics[0].Name, observation.Metrics[0].Latest)
		}
		age := duration.HumanDuration(max(now.Sub(trial.CreationTimestamp.Time), 0))
		view.Rows = append(view.Rows, []string{trial.Name, age, state, formatParameters(trial)})
	}
	view.Summary = fmt.Sprintf("%s: %s trials done, %d running",
		t.experiment.Name, formatBudget(t.spentCount, t.experiment), len(t.active)-waitingCount)
	if waitingCount > 0 {
		view.Summary += fmt.Sprintf(", %d pending", waitingCount)
	}
	if t.best != nil {
		view.Summary += ", best " + formatObjectives(t.best.Spec.Objective, t.best.Status.Observation)
	}
	view.Summary += ", " + t.formatTime(now.Sub(t.startedAt))
	return view
}

// formatTime estimates the remaining time from the trials that finished during this command or, with none, returns elapsed.
func (t *experimentTracker) formatTime(elapsed time.Duration) string {
	e, newCount := t.experiment, len(t.finished)-t.initialCount
	if newCount <= 0 || e.Spec.MaxTrialCount == nil {
		return duration.HumanDuration(elapsed) + " so far"
	}
	remaining := elapsed / time.Duration(newCount) * time.Duration(max(int(*e.Spec.MaxTrialCount)-t.spentCount, 0))
	if e.Spec.MaxDurationSeconds != nil && e.Status.Clock != nil {
		timeout := time.Duration(min(*e.Spec.MaxDurationSeconds, 1<<32)) * time.Second // The minimum prevents an overflow.
		remaining = max(min(remaining, timeout-e.Status.Clock.Elapsed.Duration), 0)
	}
	return "about " + duration.HumanDuration(remaining+time.Second) + " left"
}

func formatParameters(trial *v1beta1.Trial) string {
	return formatAssignments(trial.Spec.ParameterAssignments)
}

func formatAssignments(assignments []v1beta1.ParameterAssignment) string {
	var pairs []string
	for _, assignment := range assignments {
		pairs = append(pairs, formatPair(assignment.Name, assignment.Value))
	}
	return strings.Join(pairs, " ")
}
