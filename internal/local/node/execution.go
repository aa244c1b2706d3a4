package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
	"github.com/regatta-ml/regatta/internal/local/node/podruntime"
	"github.com/regatta-ml/regatta/internal/local/node/scheduler"
)

const disruptionGracePeriod = 3 * time.Second

// execution is the container state machine for one start of an admitted pod: it starts the containers in order, restarts
// them and stops them. It runs in the goroutine of the pod's worker.
type execution struct {
	worker         *podWorker
	session        *Session
	pod            *corev1.Pod
	runtime        podruntime.Runtime
	startTime      time.Time
	containers     []*containerState // init containers first
	exits          chan containerExit
	statusUpdateAt time.Time // zero while the API has the latest status; a further change does not move it

	killAt time.Time // zero until the pod is stopping
	// isInterrupted is true if the pod is stopping because its session has ended, or because of a disruption. It will run again.
	isInterrupted bool
	// hasGracePeriod is true if the interruption sends SIGTERM before SIGKILL.
	hasGracePeriod bool
	disruption     error // the failure of the node or the machine that interrupted the pod
	isPastDeadline bool
}

func newExecution(w *podWorker, pod *corev1.Pod, runtime podruntime.Runtime) *execution {
	e := &execution{worker: w, session: w.session, pod: pod, runtime: runtime, startTime: time.Now()}
	initial := newPendingStatus(pod)
	// Init containers run again, to fill the emptied volumes, but no other container that has finished does.
	keepFinalExits(pod, pod.Status.ContainerStatuses, initial.ContainerStatuses)
	for i, status := range slices.Concat(initial.InitContainerStatuses, initial.ContainerStatuses) {
		isInit := i < len(pod.Spec.InitContainers)
		e.containers = append(e.containers, &containerState{status: status, isInit: isInit, isSidecar: podstatus.IsSidecar(pod, status.Name)})
	}
	e.exits = make(chan containerExit, len(e.containers))
	return e
}

// run returns the pod's status once no container runs.
func (e *execution) run(ctx context.Context) corev1.PodStatus {
	n := e.worker.node
	n.exitIfStateDirUnusable(nil)
	e.disruption = e.runtime.CheckHost()
	if e.disruption != nil {
		return newPendingStatus(e.pod)
	}
	n.resumeJobDeadline(ctx, e.pod)
	if status := e.fetchImages(ctx); status != nil {
		return *status
	}
	defer e.runtime.Cleanup(ctx)
	if len(e.pod.Status.ContainerStatuses) == 0 && !isTrialPod(e.pod) {
		podconfig.RemoveAll(e.worker.root.podLogDir) // Any logs belong to an earlier pod of this name.
	}
	if err := e.runtime.Prepare(ctx); err != nil {
		n.exitIfStateDirUnusable(err)
		if isTransient(err) {
			e.disruption = err
			return newPendingStatus(e.pod)
		}
		reason := "CreateContainerConfigError"
		if setupErr, found := errors.AsType[*podruntime.SetupError](err); found {
			reason = setupErr.Reason
		}
		return newRejectedStatus(e.pod, reason, err.Error())
	}
	e.worker.noteLimitations(e.pod)
	e.runContainers(ctx)
	return e.getPodStatus()
}

// fetchImages returns nil once the images are available. It returns the pod's status if one is not, or if the pod stops first.
func (e *execution) fetchImages(ctx context.Context) *corev1.PodStatus {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	result := make(chan *podruntime.SetupError, 1)
	go func() {
		result <- e.runtime.FetchImages(ctx, func(image string) {
			status := newWaitingStatus(e.pod, scheduler.ReasonWaiting, "the image "+image+" is being pulled")
			_ = e.worker.updatePodStatus(ctx, status) // A later update replaces one that fails.
		})
	}()
	for {
		deadline := e.updateKillTime(time.Now())
		if e.isStopping() {
			cancel()
			<-result //nolint:errcheck // The pod is stopping, so the fetch's error does not matter.
			return new(e.getPodStatus())
		}
		select {
		case failure := <-result:
			if failure == nil {
				return nil
			}
			for _, c := range e.containers {
				if c.status.Name == failure.Container {
					c.status.State.Waiting = &corev1.ContainerStateWaiting{Reason: failure.Reason, Message: failure.Message}
				}
			}
			status := e.getPodStatus()
			status.Phase, status.Reason, status.Message = corev1.PodFailed, failure.Reason, failure.Message
			return &status
		case <-e.session.ended.Done:
		case <-e.worker.changed:
		case <-newTimerChannel(deadline):
		}
	}
}

// runContainers is the event loop. It returns once the pod is stopping and no container runs.
func (e *execution) runContainers(ctx context.Context) {
	e.statusUpdateAt = e.startTime.Add(initialStatusDelay)
	sessionEnded := e.session.ended.Done
	for {
		now := time.Now()
		syncAt := e.updateKillTime(now)
		// A pod that must stop is resumed, so that it can handle SIGTERM.
		isPaused := e.session.clock.isStopped() && !e.isStopping()
		e.setPaused(isPaused)
		switch {
		case isPaused:
			syncAt = time.Time{}
		case !e.isStopping():
			syncAt = getEarlierTime(syncAt, e.startDueContainers(ctx, now))
		case !slices.ContainsFunc(e.containers, (*containerState).isRunning):
			return
		default:
			e.stopContainers(now)
			if now.Before(e.killAt) {
				syncAt = e.killAt
			}
		}
		e.updateStatusIfDue(ctx, now)
		select {
		case exit := <-e.exits:
			e.updateKillTime(time.Now())
			if exit.disruption != nil {
				e.disrupt(exit.disruption)
			}
			e.recordExit(exit)
		case <-sessionEnded:
			sessionEnded = nil
		case <-e.worker.changed:
		case <-newTimerChannel(getEarlierTime(syncAt, e.statusUpdateAt)):
		}
	}
}

func (e *execution) isStopping() bool { return !e.killAt.IsZero() }

// updateKillTime starts to stop the pod, or shortens its grace period, if anything requires that. It returns when the pod's
// activeDeadlineSeconds expires, or zero.
func (e *execution) updateKillTime(now time.Time) (deadline time.Time) {
	pod, isGone := e.worker.getPod()
	gracePeriod := time.Duration(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)) * time.Second
	stopWithin := func(timeout time.Duration) { e.killAt = getEarlierTime(e.killAt, now.Add(timeout)) }

	if e.getTerminalPhase() != "" {
		stopWithin(gracePeriod) // Only sidecars still run.
	}
	if isGone {
		stopWithin(0)
	} else if pod.DeletionTimestamp != nil {
		stopWithin(time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
	}
	if seconds := pod.Spec.ActiveDeadlineSeconds; seconds != nil && !e.isStopping() {
		activeTime, _ := e.session.clock.splitElapsed(e.startTime)
		deadline = now.Add(time.Duration(*seconds)*time.Second - activeTime)
		// A controller's deadline is a request to stop, which must not wait for the session to resume.
		isTerminatedWhilePaused := podstatus.IsTerminatedByController(pod) && e.session.clock.isStopped()
		if !now.Before(deadline) || isTerminatedWhilePaused {
			e.isPastDeadline, deadline = true, time.Time{}
			stopWithin(gracePeriod)
		}
	}
	if e.session.ended.IsSet() {
		e.isInterrupted = e.isInterrupted || !e.isStopping()
		// A command that a signal has killed gives no grace period, but the containers may have received that signal too.
		e.hasGracePeriod = e.hasGracePeriod || e.session.gracePeriod > 0 || e.worker.node.supervisor.GetSignalDelay() > 0
		stopWithin(min(gracePeriod, e.session.gracePeriod))
	}
	return deadline
}

func (e *execution) updateStatusIfDue(ctx context.Context, now time.Time) {
	if e.statusUpdateAt.IsZero() || now.Before(e.statusUpdateAt) {
		return
	}
	e.statusUpdateAt = time.Time{}
	if e.isInterrupted {
		return
	}
	if err := e.worker.updatePodStatus(ctx, e.getPodStatus()); err != nil {
		e.statusUpdateAt = now.Add(apiRetryInterval)
	}
}

// getTerminalPhase returns the phase that the containers' exits have determined, or "".
func (e *execution) getTerminalPhase() corev1.PodPhase {
	phase := corev1.PodSucceeded
	for _, c := range e.containers {
		switch exit := c.status.State.Terminated; {
		case c.isSidecar:
		case exit == nil:
			return ""
		case exit.ExitCode != 0 && c.isInit:
			return corev1.PodFailed
		case exit.ExitCode != 0:
			phase = corev1.PodFailed
		}
	}
	return phase
}

// willRunAgain reports whether the pod was interrupted before its containers determined its phase.
func (e *execution) willRunAgain() bool { return e.isInterrupted && e.getTerminalPhase() == "" }

func (e *execution) getPodStatus() corev1.PodStatus {
	status := corev1.PodStatus{Phase: corev1.PodPending, StartTime: &metav1.Time{Time: e.startTime}}
	for _, c := range e.containers {
		if c.isInit {
			status.InitContainerStatuses = append(status.InitContainerStatuses, c.status)
			continue
		}
		status.ContainerStatuses = append(status.ContainerStatuses, c.status)
		if c.status.ContainerID != "" {
			status.Phase = corev1.PodRunning
		}
	}
	switch {
	case !e.isStopping(), slices.ContainsFunc(e.containers, (*containerState).isRunning), e.willRunAgain():
	case e.isPastDeadline:
		status.Phase, status.Reason, status.Message = corev1.PodFailed, "DeadlineExceeded", "the pod exceeded its activeDeadlineSeconds"
	default:
		status.Phase = cmp.Or(e.getTerminalPhase(), corev1.PodFailed)
	}
	return status
}

// newTimerChannel returns a channel that delivers at t, where zero means never.
func newTimerChannel(t time.Time) <-chan time.Time {
	if t.IsZero() {
		return nil
	}
	return time.After(time.Until(t))
}

// getEarlierTime returns the earlier of two times, where zero means never.
func getEarlierTime(a, b time.Time) time.Time {
	if b.IsZero() {
		return a
	}
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

// isTransient reports whether an error is a temporary shortage in the node, which the pod has not caused.
func isTransient(err error) bool {
	shortages := []error{syscall.EMFILE, syscall.ENFILE, syscall.EAGAIN, syscall.ENOMEM}
	isShortage := slices.ContainsFunc(shortages, func(shortage error) bool { return errors.Is(err, shortage) })
	isTimeout := apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)
	isServerError := apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err)
	return isShortage || isTimeout || isServerError
}

// disrupt stops the pod because of a failure of the node or the machine. As after an interruption, no exit is recorded
// and the pod starts again later. A pod that is already stopping for another reason keeps that one.
func (e *execution) disrupt(cause error) {
	if !e.isStopping() {
		e.disruption, e.killAt = cause, time.Now().Add(disruptionGracePeriod)
		e.isInterrupted, e.hasGracePeriod = true, true
	}
}

// reportDisruption returns the message for the pod's status. Unless the cause is transient, it also ends the command.
func (s *Session) reportDisruption(cause error) string {
	if !isTransient(cause) {
		s.reportFailure(cause.Error())
		return cause.Error()
	}
	if errno, found := errors.AsType[syscall.Errno](cause); found {
		cause = errno // Without the paths, every pod's message is the same and is printed once.
	}
	return fmt.Sprintf("the machine lacks a resource to start the pod, so the start will be retried (%v)", cause)
}
