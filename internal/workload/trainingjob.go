package workload

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/condition"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/kube/kueue"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
	"github.com/regatta-ml/regatta/internal/text/indexset"
)

const (
	// activePodsTimeout is how long the replicas of a done job on a remote cluster are followed.
	activePodsTimeout = 15 * time.Second
	// minRetriesForNote is the retry count at which a job with no backoffLimit gets a note.
	minRetriesForNote = 3
)

func newTrainingKind(prototype v1.Job) Kind {
	kind := Kind{GroupVersionKind: prototype.Parts().GroupVersionKind(), Controller: wellknown.OperatorName}
	if kind.Kind == v1.MPIJobKind { // Kueue manages only the MPIJob of v2beta1.
		kind.QueueMode = QueueUnsupported
	}
	return kind
}

// trainingAdapter serves every kind of kubeflow.org/v1.
type trainingAdapter struct{ Defaults[v1.Job] }

// countReplicas adds up the statuses of the job's replica types.
func (a trainingAdapter) countReplicas() (sum v1.ReplicaStatus, totalCount int32) {
	parts := v1.Defaulted(a.Object).Parts()
	for replicaType, spec := range parts.Replicas {
		status := ptr.Deref(parts.Status.ReplicaStatuses[replicaType], v1.ReplicaStatus{})
		sum.Active += status.Active
		sum.Succeeded += status.Succeeded
		sum.Failed += status.Failed
		totalCount += *spec.Replicas
	}
	return sum, totalCount
}

// GetStatus takes into account the replicas that outlive the leader of a succeeded job.
func (a trainingAdapter) GetStatus() Status {
	stored, last := a.Object.Parts().Status, condition.Last(a.Object.Parts().Status.Conditions)
	counts, totalCount := a.countReplicas()
	failedReplicas := stored.DescribeFailedReplicas()
	status := Status{
		State: string(last.Type), Progress: fmt.Sprintf("%d/%d running", counts.Active, totalCount),
		IsDone: stored.Finished() && stored.DescribeAwaitedReplicas() == "", IsUnobserved: last.Type == "", ContinueHint: replaceHint,
	}
	status.IsSuspended = ptr.Deref(a.Object.Parts().RunPolicy.Suspend, false)
	status.IsSucceeded = status.IsDone && stored.Is(v1.JobSucceeded) && failedReplicas == ""
	status.HasActivePods = status.IsDone && counts.Active > 0
	_, status.Message = a.describeState()
	if !last.IsTrue() { // The job has been resumed, or has no conditions.
		status.State = string(v1.JobCreated)
	}
	if stored.Finished() || IsInterrupted(a.Object) {
		status.Progress = fmt.Sprintf("%d/%d succeeded", counts.Succeeded, totalCount)
	}
	switch first := stored.FirstFailure; {
	case last.Type == v1.JobFailed && first != nil && first.ExitCode != 0:
		status.Result = fmt.Sprint("exit code ", first.ExitCode)
		status.RedactedResult = status.Result
	case last.Type == v1.JobWaiting && !IsInterrupted(a.Object):
		status.Result = last.Reason
	case failedReplicas != "":
		status.Result = failedReplicas + " failed"
	}
	return status
}

func (a trainingAdapter) hasInvalidSpec() bool {
	parts := a.Object.Parts()
	return condition.Find(parts.Status.Conditions, v1.JobFailed).Reason == parts.Kind+"FailedValidation"
}

// hasExceededDeadline infers the answer from the job's times if an earlier release stored it with no FailureTarget condition.
func (a trainingAdapter) hasExceededDeadline() bool {
	status, deadlineSeconds := a.Object.Parts().Status, a.Object.Parts().RunPolicy.ActiveDeadlineSeconds
	if condition.Find(status.Conditions, condition.Type(batchv1.JobFailureTarget)).Reason == batchv1.JobReasonDeadlineExceeded {
		return true
	}
	hasTimes := deadlineSeconds != nil && status.StartTime != nil && status.CompletionTime != nil
	isUnexplainedFailure := status.Is(v1.JobFailed) && status.FirstFailure == nil
	return hasTimes && isUnexplainedFailure && status.CompletionTime.Unix()-status.StartTime.Unix() >= *deadlineSeconds
}

// isFirstFailureTheCause reports whether status.firstFailure alone explains a failed job. A disrupted replica, which may have
// crashed its peers, counts as failed but is not in failedIndexes.
func (a trainingAdapter) isFirstFailureTheCause() bool {
	status := a.Object.Parts().Status
	counts, _ := a.countReplicas()
	hasOtherCause := int(counts.Failed) > len(a.listFailedPods()) || a.hasExceededDeadline() || a.hasInvalidSpec()
	return status.FirstFailure != nil && status.Retries == 0 && !hasOtherCause
}

func (a trainingAdapter) Describe() string {
	parts := v1.Defaulted(a.Object).Parts()
	status, otherState := parts.Status, "pending"
	if status.Finished() {
		otherState = "stopped"
	}
	report := GetTitle(a.Object) + " " + describeInterruption(a.Object, strings.TrimSuffix(joinLines(a.describeState()), "\n")) + "\n"
	for _, replicaType := range v1.GetReplicaTypes(parts.Replicas) {
		counts := ptr.Deref(status.ReplicaStatuses[replicaType], v1.ReplicaStatus{})
		otherCount := *parts.Replicas[replicaType].Replicas - counts.Succeeded - counts.Failed - counts.Active
		activeCounts := []labeledCount{{counts.Active, "running"}, {otherCount, otherState}}
		if GetStatus(a.Object).State == string(v1beta1.StateInterrupted) {
			activeCounts = getActiveCounts(a.Object, counts.Active, otherCount)
		}
		finishedCounts := []labeledCount{{counts.Succeeded, "succeeded"}, {counts.Failed, "failed"}}
		report += fmt.Sprintf("%s: %s\n", replicaType, formatCounts(append(finishedCounts, activeCounts...)))
	}
	if stopped := status.DescribeStoppedReplicas(); stopped != "" {
		report += "Warning: " + stopped + " had not finished when the job was cleaned up; set runPolicy.waitForAllReplicas to prevent that.\n"
	}
	if status.Retries > 0 {
		report += fmt.Sprintf("Retries: %d\n", status.Retries)
	}
	return report
}

// describeState returns the end of a sentence about the job, and the value of Status.Message.
func (a trainingAdapter) describeState() (phrase, message string) {
	status := a.Object.Parts().Status
	last, failed, awaited := condition.Last(status.Conditions), status.DescribeFailedReplicas(), status.DescribeAwaitedReplicas()
	switch {
	case last.Type == "":
		return "has not started", ""
	case status.Is(v1.JobSucceeded) && failed != "":
		return "is incomplete: its lead replica succeeded, but " + failed + " failed", ""
	case status.Is(v1.JobSucceeded) && awaited != "":
		return "is waiting for " + awaited + " to finish; its lead replica has succeeded", ""
	case status.Is(v1.JobSucceeded):
		return "has succeeded", ""
	case last.Type == v1.JobFailed && a.isFirstFailureTheCause():
		return "has failed because " + status.FirstFailure.String(), ""
	case !last.IsTrue():
		return "is resumed", ""
	case last.Type == v1.JobSuspended:
		return kueue.DescribeSuspension(kueue.GetQueueName(a.Object)), ""
	case last.Type == v1.JobCreated || last.Type == v1.JobRunning:
		return describeConditionType(last.Type), ""
	}
	return describeConditionType(last.Type), last.Message
}

func (trainingAdapter) GetSuspendPatch(isSuspended bool) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"runPolicy":{"suspend":%t}}}`, isSuspended))
}

func (a trainingAdapter) GetPodLabels() client.MatchingLabels {
	return client.MatchingLabels{v1.JobNameLabel: a.Object.GetName(), v1.OperatorNameLabel: a.Object.Parts().OperatorName()}
}

func (a trainingAdapter) GetLogSource(pod *corev1.Pod) LogSource {
	source := a.Defaults.GetLogSource(pod)
	if container := a.Object.Parts().MainContainer(&pod.Spec); container != nil {
		source.Container = container.Name
	}
	return source
}

// ListLogSources includes the replicas whose pods have been cleaned up, since the local cluster keeps their logs.
func (a trainingAdapter) ListLogSources(ctx context.Context, c *Client, isDeleted bool) ([]LogSource, error) {
	sources, err := a.Defaults.ListLogSources(ctx, c, isDeleted)
	hasEnded := isDeleted || a.Object.Parts().Status.Finished()
	if !c.IsLocal || !hasEnded || len(v1.Validate(a.Object)) > 0 {
		return sources, err
	}
	hasPod := map[string]bool{}
	for _, source := range sources {
		hasPod[source.PodName] = true
	}
	parts, failedPods := v1.Defaulted(a.Object).Parts(), a.listFailedPods()
	for _, replicaType := range v1.GetReplicaTypes(parts.Replicas) {
		spec := parts.Replicas[replicaType]
		for index := range int(*spec.Replicas) {
			if name := v1.ReplicaName(a.Object.GetName(), replicaType, index); !hasPod[name] {
				_, hasFailed := slices.BinarySearch(failedPods, name)
				sources = append(sources, LogSource{
					PodName: name, Container: parts.MainContainer(&spec.Template.Spec).Name, Label: name,
					WasInCrashLoop: hasFailed && restartsContainers(parts, spec),
				})
			}
		}
	}
	return sources, err
}

// restartsContainers reports whether a failed replica of a defaulted job runs again in the same pod.
func restartsContainers(parts v1.Parts, spec *v1.ReplicaSpec) bool {
	hasRestartPolicy := spec.RestartPolicy == v1.RestartPolicyOnFailure || spec.RestartPolicy == v1.RestartPolicyAlways
	return hasRestartPolicy && !parts.RunPolicy.GroupRestart
}

// listFailedPods returns the sorted names of the pods whose replicas have failed permanently.
func (a trainingAdapter) listFailedPods() (names []string) {
	for replicaType, status := range a.Object.Parts().Status.ReplicaStatuses {
		for _, index := range indexset.ParseOrEmpty(ptr.Deref(status, v1.ReplicaStatus{}).FailedIndexes) {
			names = append(names, v1.ReplicaName(a.Object.GetName(), replicaType, index))
		}
	}
	slices.Sort(names)
	return names
}

// Validate also applies the API server's validation to one pod of each replica type.
func (a trainingAdapter) Validate(ctx context.Context, in *Input) problem.List {
	preview, problems := trainingpod.NewPreview(a.Object, trainingpod.NewDefaultConfig())
	for templateField, pod := range preview.Samples {
		for _, podProblem := range in.ValidateBuiltin(ctx, ToManifest(pod)) {
			problems.Addf(strings.TrimSuffix(templateField+"."+podProblem.Field, "."), "%s", podProblem.Message)
		}
	}
	return problems
}

func (a trainingAdapter) Render(*Input) (objects []*unstructured.Unstructured, _ error) {
	preview, _ := trainingpod.NewPreview(a.Object, trainingpod.NewDefaultConfig()) // Validate has reported the problems.
	for object := range preview.Objects {
		objects = append(objects, ToManifest(object))
	}
	return objects, nil
}

// NewTracker prints the changes of state that the job's output does not show.
func (trainingAdapter) NewTracker(c *Client, printer *Printer) Tracker {
	return func(_ context.Context, event Event) (Progress, error) {
		job := event.Workload.(v1.Job)
		stored, status := job.Parts().Status, GetStatus(job)
		for _, conditionType := range []v1.JobConditionType{v1.JobSuspended, v1.JobRestarting, v1.JobWaiting} {
			// NoSession lasts only until the node sees this command's session.
			if current := condition.Find(stored.Conditions, conditionType); current.IsTrue() && current.Reason != wellknown.ReasonNoSession {
				printer.PrintOnce(current.Message, current.Message)
			}
		}
		keepsFailing := stored.Retries >= minRetriesForNote && stored.FirstFailure != nil && !stored.Finished()
		if keepsFailing && v1.Defaulted(job).Parts().RunPolicy.BackoffLimit == nil {
			note := fmt.Sprintf("note: %s, and the job will retry indefinitely; set runPolicy.backoffLimit to bound that", stored.FirstFailure)
			printer.PrintOnce(note, note)
		}
		if awaited := stored.DescribeAwaitedReplicas(); awaited != "" {
			printer.PrintOnce("awaited", fmt.Sprintf("The lead replica of %s has succeeded. Waiting for %s to finish; "+
				"runPolicy.stopReplicasAfterSeconds limits this wait.", job.GetName(), awaited))
		}
		progress := Progress{IsComplete: status.IsDone && !status.HasActivePods, HasResult: stored.Finished(), StreamsLogs: true}
		if status.IsDone && !c.IsLocal {
			progress.Timeout = activePodsTimeout
		}
		return progress, nil
	}
}

// ExplainResult returns the end of the failed container's log, unless that is a main container, whose log has been streamed.
func (a trainingAdapter) ExplainResult(ctx context.Context, _ *Client, logs LogReader) ([]string, error) {
	parts := a.Object.Parts()
	first := parts.Status.FirstFailure
	if !parts.Status.Is(v1.JobFailed) || first == nil || first.Container == "" {
		return nil, nil
	}
	for _, spec := range parts.Replicas {
		if spec != nil && len(spec.Template.Spec.Containers) > 0 && parts.MainContainer(&spec.Template.Spec).Name == first.Container {
			return nil, nil
		}
	}
	lines, _, err := logs.ReadTail(ctx, a.Object, LogOptions{Container: first.Container, Pod: first.Pod, TailLines: 20})
	return lines, err
}

func (a trainingAdapter) Diagnose(ctx context.Context, c *Client, d Diagnoser) {
	job, status := a.Object, a.Object.Parts().Status
	if status.Is(v1.JobSucceeded) {
		a.diagnoseIncompleteReplicas(ctx, c, d)
		return
	}
	if first := status.FirstFailure; first != nil {
		failure := &v1beta1.Failure{ExitCode: first.ExitCode, Reason: first.Reason, Message: first.Message}
		failure.LastLines = d.ReadLastLines(ctx, job, first.Pod, first.Container)
		finding := d.ClassifyFailure(first.Pod+" was the first to fail", job.GetName(), failure)
		if status.Retries > 1 && len(finding.Lines) > 0 {
			finding.Cause += "\nThe job has been retried since, and these lines are from that replica's latest failure."
		}
		d.Add(finding)
	}
	switch failed := condition.Find(status.Conditions, v1.JobFailed); {
	case a.hasInvalidSpec():
		d.ReportInvalidSpec(failed.Message)
	case a.hasExceededDeadline():
		d.ReportDeadline(failed.Message)
	case failed.IsTrue() && status.FirstFailure == nil:
		fix := "Its pods were evicted or deleted. Give it a restartPolicy that retries, a higher backoffLimit or a higher priority."
		d.Add(Finding{Reason: "Evicted", Cause: failed.Message, Fix: fix})
	case failed.IsTrue():
	case status.Is(v1.JobSuspended):
		d.ReportSuspended(ctx, job)
	default:
		pods, err := c.ListPods(ctx, job)
		d.RecordError(err)
		hasBlockedPod := d.CheckPendingPods(ctx, pods)
		if waiting := condition.Find(status.Conditions, v1.JobWaiting); waiting.IsTrue() && !hasBlockedPod {
			d.ReportWaiting(job, waiting.Reason, waiting.Message)
		}
	}
}

// diagnoseIncompleteReplicas reports the replicas of a succeeded job that have not succeeded themselves.
func (a trainingAdapter) diagnoseIncompleteReplicas(ctx context.Context, c *Client, d Diagnoser) {
	name, status := a.Object.GetName(), a.Object.Parts().Status
	if failedPods := a.listFailedPods(); status.DescribeFailedReplicas() != "" && len(failedPods) > 0 {
		const predicate = " failed, although the lead replica succeeded"
		pod := &corev1.Pod{}
		d.RecordError(c.Get(ctx, client.ObjectKey{Namespace: a.Object.GetNamespace(), Name: failedPods[0]}, pod))
		if failure := podstatus.GetLatestFailure(pod); failure != nil {
			failure.LastLines = d.ReadLastLines(ctx, a.Object, pod.Name, failure.Container)
			d.Add(d.ClassifyFailure(pod.Name+predicate, name, failure))
		} else {
			cause := status.DescribeFailedReplicas() + predicate + ". The pod " + failedPods[0] + " was deleted or evicted."
			d.Add(Finding{Reason: "Failed", Cause: cause, Fix: "Run the job again."})
		}
	}
	if awaited := status.DescribeAwaitedReplicas(); awaited != "" {
		d.Add(Finding{
			Reason: "Finishing", Cause: "The lead replica of " + name + " has succeeded, and it is waiting for " + awaited + " to finish.",
			Fix: "If that never happens, set runPolicy.stopReplicasAfterSeconds or cleanPodPolicy: Running.",
		})
	}
	if stopped := status.DescribeStoppedReplicas(); stopped != "" {
		d.Add(Finding{
			Reason: "Unfinished", Cause: stopped + " of " + name + " had not finished when the job was cleaned up.",
			Fix: "If that work matters, set runPolicy.waitForAllReplicas.",
		})
	}
}
