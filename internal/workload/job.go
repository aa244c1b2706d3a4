package workload

import (
	"cmp"
	"context"
	"fmt"
	"math"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/kube/kueue"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
)

var jobKind = Kind{GroupVersionKind: batchv1.SchemeGroupVersion.WithKind("Job"), IsBuiltin: true}

type jobAdapter struct{ Defaults[*batchv1.Job] }

func isJobSuspended(job *batchv1.Job) bool {
	return ptr.Deref(job.Spec.Suspend, false) && podstatus.GetJobFinishedCondition(job).Type == ""
}

func (a jobAdapter) GetStatus() Status {
	job, finished := a.Object, podstatus.GetJobFinishedCondition(a.Object)
	status := Status{
		State:    string(cmp.Or(finished.Type, "Running")),
		Progress: fmt.Sprintf("%d/%d pods", job.Status.Succeeded, ptr.Deref(job.Spec.Completions, 1)),
		IsDone:   finished.Type != "", IsSucceeded: finished.Type == batchv1.JobComplete, ContinueHint: replaceHint,
		IsSuspended: isJobSuspended(job),
	}
	if finished.Type == batchv1.JobFailed {
		status.Result = finished.Reason
	} else if isJobSuspended(job) {
		status.State = string(batchv1.JobSuspended)
	}
	return status
}

func (a jobAdapter) Describe() string {
	state := "is running"
	switch finished := podstatus.GetJobFinishedCondition(a.Object); {
	case isJobSuspended(a.Object):
		state = kueue.DescribeSuspension(kueue.GetQueueName(a.Object))
	case finished.Type == batchv1.JobComplete:
		state = "has succeeded"
	case finished.Type == batchv1.JobFailed:
		state = "has failed: " + finished.Message
	}
	return GetTitle(a.Object) + " " + describeInterruption(a.Object, state) + "\n"
}

// GetPodLabels is not nil even if the selector has only expressions. FilterPods then does the selection.
func (a jobAdapter) GetPodLabels() client.MatchingLabels {
	return client.MatchingLabels(labels.Merge(a.Object.Spec.Selector.MatchLabels, nil))
}

func (a jobAdapter) GetLogSource(pod *corev1.Pod) LogSource {
	source := a.Defaults.GetLogSource(pod)
	if ptr.Deref(a.Object.Spec.Parallelism, 1) <= 1 && ptr.Deref(a.Object.Spec.Completions, 1) <= 1 {
		source.Label = ""
	}
	return source
}

// NewTracker also reports each suspension, since Kueue may preempt a Job repeatedly.
func (a jobAdapter) NewTracker(c *Client, printer *Printer) Tracker {
	wasSuspended, trackLogs := false, a.Defaults.NewTracker(c, printer)
	return func(ctx context.Context, event Event) (Progress, error) {
		job := event.Workload.(*batchv1.Job)
		if isJobSuspended(job) && !wasSuspended {
			printer.Printf("%s %s", GetTitle(job), kueue.DescribeSuspension(kueue.GetQueueName(job)))
		}
		wasSuspended = isJobSuspended(job)
		return trackLogs(ctx, event)
	}
}

func (a jobAdapter) Diagnose(ctx context.Context, c *Client, d Diagnoser) {
	if finished := podstatus.GetJobFinishedCondition(a.Object); finished.Reason == batchv1.JobReasonDeadlineExceeded {
		d.ReportDeadline(finished.Message)
	}
	a.Defaults.Diagnose(ctx, c, d)
	checkMissingPods(ctx, d, a.Object)
}

// checkMissingPods reports why an unfinished Job has too few pods, and returns whether it found a reason.
func checkMissingPods(ctx context.Context, d Diagnoser, job *batchv1.Job) (isBlocked bool) {
	remainingCount := ptr.Deref(job.Spec.Completions, math.MaxInt32) - job.Status.Succeeded
	switch {
	case podstatus.GetJobFinishedCondition(job).Type != "":
		return false
	case isJobSuspended(job):
		d.ReportSuspended(ctx, job)
		return true
	case job.Status.Active < min(ptr.Deref(job.Spec.Parallelism, 1), remainingCount):
		return d.CheckPodCreation(ctx, job)
	}
	return false
}
