package jobexecutor

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	trialcontroller "github.com/regatta-ml/regatta/internal/controller/trial"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

// podTracker holds the last seen version of a pod whose metrics count, and the streams of its logs. It outlives the pod.
type podTracker struct {
	*corev1.Pod
	jobUID types.UID
	// container is the primary container. pushingContainer is "" if the metrics are in a log, and
	// sidecarContainer is "" unless that log is a sidecar's.
	container, pushingContainer, sidecarContainer string
	// isSecondary is true for a pod that is not primary, but has pushed metrics.
	isSecondary bool

	isGone  bool
	outcome podstatus.Outcome
	endedAt time.Time // It is when outcome.HasEnded became true.

	// stream and previousStream follow the latest two runs of the primary container.
	stream, previousStream, sidecarStream *containerLogStream
	// summary and log hold the metrics, from whichever source. They have the meaning of Attempt.Metrics and Attempt.Log.
	summary          parse.Summary
	log              store.Log
	isPushed, isRead bool

	// history is shared with the pods that this one has replaced, and ownSummary is summary without their metrics.
	history      *history
	ownSummary   parse.Summary
	continuation trialcontroller.Continuation
	// runs is kept only if the Trial has a timeout.
	runs []containerRun
}

// update takes the pod's current version, or nil if it is gone.
func (t *podTracker) update(pod *corev1.Pod, now time.Time) {
	t.isGone = pod == nil
	if !t.isGone {
		t.Pod = pod
	}
	if t.outcome.HasEnded {
		return
	}
	t.outcome = podstatus.Classify(t.outcome, podstatus.ObserveOutcome(t.Pod, t.container), t.isGone)
	if t.outcome.HasEnded {
		t.endedAt = now
	}
}

func (t *podTracker) getPrimaryStatus() corev1.ContainerStatus {
	return podstatus.GetContainerStatus(t.Pod, t.container)
}

// getMetricsContainer returns the container that pushes the pod's metrics, or whose log has them.
func (t *podTracker) getMetricsContainer() string {
	return cmp.Or(t.pushingContainer, t.sidecarContainer, t.container)
}

func (t *podTracker) isActive() bool { return !t.isGone && !podstatus.IsTerminal(t.Pod) }

func (t *podTracker) hasSucceeded() bool {
	exit := t.getPrimaryStatus().State.Terminated
	return !t.outcome.IsInterrupted() && exit != nil && exit.ExitCode == 0
}

// hasRunningSidecar reports whether the primary container has ended while another keeps the pod running.
func (t *podTracker) hasRunningSidecar() bool {
	return t.outcome.HasEnded && t.isActive() &&
		slices.ContainsFunc(t.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Terminated == nil })
}

// hasUnopenedLog reports whether deleting the pod now could lose output that it has printed. An open stream outlives the pod.
func (t *podTracker) hasUnopenedLog() bool {
	switch {
	case t.isGone:
		return false
	case t.stream == nil: // A pod's status can lag behind its program.
		_, pendingMessage := podstatus.GetPendingReason(t.Pod)
		return t.Spec.NodeName != "" && pendingMessage == "" && t.isActive()
	case t.sidecarStream != nil && !t.sidecarStream.isOpen.Load():
		return true
	}
	return !t.stream.isOpen.Load()
}

// getCurrentStream returns the run whose metrics represent the pod, or nil. That is the latest, unless it was interrupted
// before it printed anything: a Job deletes a pod just as its container restarts once too often.
func (t *podTracker) getCurrentStream() *containerLogStream {
	if t.previousStream != nil && !t.hasSucceeded() && len(t.stream.GetSummary().LastLines) == 0 {
		return t.previousStream
	}
	return t.stream
}

func (t *podTracker) newAttempt() trialcontroller.Attempt {
	failures := podstatus.GetFailures(t.Pod, t.container, t.outcome.IsInterrupted())
	attempt := trialcontroller.Attempt{
		ID: t.UID, Name: t.Name, HasEnded: t.outcome.HasEnded, IsActive: t.isActive(), IsInterrupted: t.outcome.IsInterrupted(),
		FailureCount: failures.Count, LastFailure: failures.Latest, Metrics: t.summary, Log: t.log, IsPushed: t.isPushed, IsRead: t.isRead,
		IsAborted: t.isAborted(), EarlierPods: t.getEarlierPods(), Continuation: t.continuation,
	}
	if !t.isGone {
		attempt.PendingReason, attempt.PendingMessage = podstatus.GetPendingReason(t.Pod)
	}
	if failure := failures.Latest; failure != nil {
		if failures.IsCurrent || t.getPrimaryStatus().State.Waiting != nil {
			failure.LastLines = t.summary.LastLines
		} else if t.previousStream != nil {
			failure.LastLines = t.previousStream.GetSummary().LastLines
		}
	}
	return attempt
}

// isAborted has the meaning of Attempt.IsAborted.
func (t *podTracker) isAborted() bool {
	failures := podstatus.GetFailures(t.Pod, t.container, t.outcome.IsInterrupted())
	endedUnsuccessfully := !t.hasSucceeded() || t.Status.Phase == corev1.PodFailed
	hasFailed := failures.Latest != nil && t.outcome.HasEnded && endedUnsuccessfully
	isStoppedWorker := t.isSecondary && podstatus.IsTerminatedByController(t.Pod) // That is normal once the leader has finished.
	return !isStoppedWorker && (t.outcome.IsInterrupted() || hasFailed)
}
