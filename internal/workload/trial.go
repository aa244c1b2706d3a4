package workload

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/condition"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

const (
	divergenceFix = "Training has probably diverged. Lower the top of the learning rate's range."
	timeoutFix    = "Raise --trial-timeout (maxTrialDurationSeconds), or have the program report its objective sooner."
	outdatedFix   = "If the change does not affect the results, run the command again with --keep-results to rank them all."
)

var trialKind = Kind{
	GroupVersionKind: v1beta1.TrialKind, Role: RoleChild, Controller: wellknown.OperatorName, NameLabel: v1beta1.LabelTrial, IsNumerous: true,
}

type trialAdapter struct{ Defaults[*v1beta1.Trial] }

// getWaitingCondition returns the condition with the reason why an unfinished Trial waits, and whether it does.
func getWaitingCondition(trial *v1beta1.Trial) (running condition.Condition, isWaiting bool) {
	running = condition.Find(trial.Status.Conditions, v1beta1.ConditionRunning)
	return running, running.Type != "" && running.Reason != v1beta1.ReasonTrialRunning && !trial.Finished()
}

// GetDisplayState returns the state to show for a Trial. It is never Outdated if the Experiment cannot be read.
func (c *Client) GetDisplayState(ctx context.Context, trial *v1beta1.Trial) v1beta1.ConditionType {
	owner, e := metav1.GetControllerOf(trial), &v1beta1.Experiment{}
	if IsInterrupted(trial) {
		return v1beta1.StateInterrupted
	}
	if owner == nil || !trial.Finished() {
		return trial.DisplayState(nil)
	}
	if err := c.Get(ctx, client.ObjectKey{Namespace: trial.Namespace, Name: owner.Name}, e); err != nil {
		return trial.DisplayState(nil)
	}
	return trial.DisplayState(e)
}

func (a trialAdapter) GetStatus() Status {
	trial := a.Object
	status := Status{State: string(trial.DisplayState(nil)), IsDone: trial.Finished(), IsUnobserved: len(trial.Status.Conditions) == 0}
	if trial.Spec.Objective != nil && trial.Status.Observation != nil {
		status.Result, status.IsSucceeded = formatObjectives(trial.Spec.Objective, trial.Status.Observation), trial.Scores() != nil
	}
	return status
}

func (a trialAdapter) Describe() string {
	trial := a.Object
	message := cmp.Or(condition.Find(trial.Status.Conditions, trial.State()).Message, "Trial is created")
	if waiting, isWaiting := getWaitingCondition(trial); isWaiting {
		message = DescribeWaiting("Trial", waiting.Message)
	}
	if IsInterrupted(trial) {
		message = "Trial " + describeInterruption(trial, "")
	}
	report := GetTitle(trial) + ": " + message + "\n"
	if trial.Spec.Objective != nil {
		report += describeValues(trial.Spec.Objective, trial.Status.Observation, trial.Spec.ParameterAssignments)
	}
	if trial.HasDiverged() {
		report += "It has diverged: its objective ended as nan or inf, so it is not ranked.\n"
	}
	if trial.Status.Resumed {
		report += "It has resumed, so its metrics include those of its earlier attempts.\n"
	}
	if reading := trial.Status.Reading; reading != nil && reading.Line != "" {
		report += "The objective was read from:\n  | " + reading.Line + "\n"
	}
	if code := trial.GetCode(); code.Digest != "" {
		report += "Code: " + code.Digest + strings.TrimSuffix(", commit "+code.Commit, ", commit ") + "\n"
	}
	if failure := trial.Status.LastFailure; failure != nil {
		report += describeFailure(fmt.Sprint("Attempt ", max(trial.Status.FailedAttempts, 1)), failure) + "\n"
	}
	return report
}

func (a trialAdapter) GetPodLabels() client.MatchingLabels {
	return client.MatchingLabels{v1beta1.LabelTrial: a.Object.Name}
}

// FilterPods keeps every pod, because the Trial's job controls them.
func (trialAdapter) FilterPods(pods []corev1.Pod) []corev1.Pod { return pods }

func (a trialAdapter) ListLogSources(context.Context, *Client, bool) ([]LogSource, error) {
	return ListTrialLogSources(a.Object, ""), nil
}

// ListTrialLogSources returns the sources of a Trial's latest attempt. label applies if there is only one.
func ListTrialLogSources(trial *v1beta1.Trial, label string) (sources []LogSource) {
	podNames, failure := trial.Status.Pods, trial.Status.LastFailure
	if hasSecondaryFailure(trial) {
		podNames = append(slices.Clone(podNames), failure.Pod)
	}
	for _, name := range podNames {
		if len(podNames) > 1 {
			label = name
		}
		sources = append(sources, LogSource{
			PodName: name, Container: trial.Spec.PrimaryContainerName, Label: label,
			WasInCrashLoop: hasFailedWithRestarts(trial) && failure.Pod == name,
			IsResumed:      trial.Status.Resumed, EarlierPods: trial.Status.EarlierPods[name],
		})
	}
	return sources
}

// hasSecondaryFailure reports whether a Trial has failed in a replica other than its primary pods.
func hasSecondaryFailure(trial *v1beta1.Trial) bool {
	failure := trial.Status.LastFailure
	if failure == nil || failure.Pod == "" || trial.State() != v1beta1.ConditionFailed {
		return false
	}
	return len(failure.LastLines) == 0 && len(trial.Status.Pods) > 0 && !slices.Contains(trial.Status.Pods, failure.Pod)
}

// hasFailedWithRestarts reports whether a Trial has failed in a job that restarts containers. In any other job,
// a previous run is one that was interrupted.
func hasFailedWithRestarts(trial *v1beta1.Trial) bool {
	spec := trial.Spec.RunSpec
	if trial.State() != v1beta1.ConditionFailed || trial.Status.LastFailure == nil || spec == nil {
		return false
	}
	for _, job := range v1.Jobs() {
		if job.Parts().GroupVersionKind() != spec.GroupVersionKind() {
			continue
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(spec.Object, job); err != nil || len(v1.Validate(job)) > 0 {
			return false
		}
		parts := v1.Defaulted(job).Parts()
		for _, replica := range parts.Replicas {
			if restartsContainers(parts, replica) {
				return true
			}
		}
	}
	policy, _, _ := unstructured.NestedString(spec.Object, "spec", "template", "spec", "restartPolicy")
	return policy == string(corev1.RestartPolicyOnFailure)
}

func (a trialAdapter) Diagnose(ctx context.Context, c *Client, d Diagnoser) {
	if c.GetDisplayState(ctx, a.Object) == v1beta1.StateOutdated {
		d.Add(Finding{Reason: "Outdated", Cause: a.Object.Name + " ran an earlier version of the code, so it is not ranked", Fix: outdatedFix})
	}
	diagnoseTrial(ctx, c, d, a.Object)
}

func diagnoseTrial(ctx context.Context, c *Client, d Diagnoser, trial *v1beta1.Trial) {
	diagnoseTrialOutcome(ctx, d, trial)
	if trial.Finished() || trial.Spec.RunSpec == nil {
		return
	}
	job, err := c.GetObject(ctx, trial.Spec.RunSpec.GroupVersionKind(), client.ObjectKeyFromObject(trial))
	d.RecordError(err)
	switch waiting, isWaiting := getWaitingCondition(trial); {
	case err != nil && isWaiting:
		d.ReportWaiting(trial, waiting.Reason, DescribeWaiting(trial.Name, waiting.Message))
	case err != nil:
	case GetKind(job).Role == RoleWorkload:
		Adapt(job).Diagnose(ctx, c, d)
	default: // The job is of a third-party kind.
		pods, err := c.ListPods(ctx, trial)
		d.RecordError(err)
		d.CheckPendingPods(ctx, pods)
	}
}

// diagnoseTrialOutcome reports why a Trial, or its latest attempt, gave no result that can be ranked.
func diagnoseTrialOutcome(ctx context.Context, d Diagnoser, trial *v1beta1.Trial) {
	state := trial.State()
	current := condition.Find(trial.Status.Conditions, state)
	cause, isMetricMissing := trial.Name+": "+current.Message, state == v1beta1.ConditionMetricsUnavailable
	switch failure := trial.Status.LastFailure; {
	case isMetricMissing && current.Reason == v1beta1.ReasonMetricAmbiguous:
		d.Add(Finding{Reason: "MetricAmbiguous", Cause: cause, Fix: "Use one of these labels as the objective's name."})
	case isMetricMissing && current.Reason == v1beta1.ReasonLogUnavailable:
		d.Add(Finding{Reason: "MetricMissing", Cause: cause, Fix: "Set trialTemplate.retain to keep the logs of later trials."})
	case isMetricMissing:
		fix := "Make the name in the output and in the objective the same. docs/metrics.md lists the forms that are read."
		d.Add(Finding{Reason: "MetricMissing", Cause: cause, Fix: fix})
	case trial.HasDiverged():
		cause = trial.Name + " reported " + formatLatestValues(trial) + ", which cannot be ranked"
		d.Add(Finding{Reason: "NotFinite", Cause: cause, Fix: divergenceFix})
	case state == v1beta1.ConditionSucceeded || state == v1beta1.ConditionEarlyStopped:
	case trial.HasTimedOut() && failure != nil:
		finding := d.ClassifyFailure(trial.Name+" failed", trial.Name, failure)
		finding.Reason, finding.Fix = "Timeout", timeoutFix
		d.Add(finding)
	case hasSecondaryFailure(trial): // The controller reads only the logs of primary pods.
		failure = failure.DeepCopy()
		failure.LastLines = d.ReadLastLines(ctx, trial, failure.Pod, failure.Container)
		d.Add(d.ClassifyFailure(trial.Name+" failed in "+failure.Pod, trial.Name, failure))
	case failure != nil:
		d.Add(d.ClassifyFailure(trial.Name+" failed", trial.Name, failure))
	case state == v1beta1.ConditionFailed:
		d.Add(Finding{Reason: "Failed", Cause: cause, Fix: "Run `regatta logs " + trial.Name + "` for its output."})
	case state == v1beta1.ConditionKilled && trial.Spec.KilledByUser:
		d.Add(Finding{Reason: "Killed", Cause: trial.Name + " was stopped by regatta kill", Fix: "Run `regatta retry " + trial.Name + "`."})
	case state == v1beta1.ConditionKilled:
		d.Add(Finding{Reason: "Killed", Cause: cause, Fix: "Give the Experiment more time, or set keepRunningTrials."})
	}
}

// formatLatestValues returns each objective with its last value, which is the one that shows divergence.
func formatLatestValues(trial *v1beta1.Trial) string {
	var pairs []string
	for _, objective := range trial.Spec.Objective.Objectives() {
		if metric := trial.Status.Observation.GetMetric(objective.ObjectiveMetricName); metric != nil {
			pairs = append(pairs, formatPair(metric.Name, metric.Latest))
		}
	}
	return strings.Join(pairs, " ")
}
