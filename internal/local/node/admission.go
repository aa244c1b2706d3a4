package node

import (
	"context"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
	"github.com/regatta-ml/regatta/internal/local/node/scheduler"
)

const (
	// initialStatusDelay postpones a status that is not terminal, so that a short-lived pod is written only once.
	initialStatusDelay = 150 * time.Millisecond
	// arrayStatusDelay replaces it for the waiting status of an array's elements, nearly all of which wait.
	arrayStatusDelay   = 2 * time.Second
	rescheduleInterval = time.Second

	messageNoSession = "no local session is active for this workload; `regatta resume` continues it"
	messageDeleted   = "the pod was deleted before it started"
)

// waitForAdmission returns the session to run the pod in, or nil and the terminal status of a pod that will never run.
func (w *podWorker) waitForAdmission(ctx context.Context) (*Session, corev1.PodStatus) {
	n := w.node
	pod, isGone := w.getPod()
	if isGone || pod.DeletionTimestamp != nil {
		return nil, newRejectedStatus(pod, "Deleted", messageDeleted)
	}
	if err := podconfig.CheckSupported(pod); err != nil {
		return nil, newRejectedStatus(pod, "Unsupported", err.Error())
	}
	w.submitRequest(ctx, pod)

	statusDelay := initialStatusDelay
	if scheduler.IsIndependent(pod) {
		statusDelay = arrayStatusDelay
	}
	firstUpdateAt := time.Now().Add(statusDelay)
	var published scheduler.Decision
	for {
		n.mu.Lock()
		pod, isGone, session, decision := w.pod, w.isGone, w.session, w.decision
		n.mu.Unlock()
		timeout := statusDelay
		switch {
		case isStoppedByController(pod):
			return nil, newRejectedStatus(pod, "DeadlineExceeded", "the pod was stopped before it started")
		case session != nil:
			return session, corev1.PodStatus{}
		case isGone || pod.DeletionTimestamp != nil:
			return nil, newRejectedStatus(pod, "Deleted", messageDeleted)
		case decision.Action == scheduler.Reject:
			return nil, newRejectedStatus(pod, decision.Reason, decision.Message)
		case decision == published:
			// No event reports that the root owner is attached or detached, or that a batch Job needs fewer pods.
			if err := w.refreshRootOwner(ctx, pod); err == nil {
				n.mu.Lock()
				w.rescheduleLocked()
				n.mu.Unlock()
			}
			timeout += rescheduleInterval
		case time.Now().After(firstUpdateAt):
			if decision.Reason == wellknown.ReasonNoSession || decision.Action == scheduler.Block {
				n.pauseJobDeadline(ctx, n.getJob(pod))
			}
			if err := w.updatePodStatus(ctx, newWaitingStatus(pod, decision.Reason, decision.Message)); err == nil {
				published = decision
			}
		}
		w.waitForChange(timeout)
	}
}

// isStoppedByController reports whether a controller has asked the pod to stop since its creation.
func isStoppedByController(pod *corev1.Pod) bool {
	return podstatus.IsTerminatedByController(pod) && pod.Generation > 1
}

func (w *podWorker) submitRequest(ctx context.Context, pod *corev1.Pod) {
	request := scheduler.NewRequest(pod)
	request.Sequence = w.sequence
	if name := pod.Spec.PriorityClassName; name != "" {
		// A class that exists only on the user's cluster counts as 0.
		if class, err := w.node.Client.SchedulingV1().PriorityClasses().Get(ctx, name, metav1.GetOptions{}); err == nil {
			request.Priority = class.Value
		}
	}
	w.node.mu.Lock()
	defer w.node.mu.Unlock()
	w.request = request
	w.rescheduleLocked()
}

// rescheduleLocked updates the gang size in the pod's request, and schedules.
func (w *podWorker) rescheduleLocked() {
	w.request.GangSize = w.node.getGangSize(w.pod)
	w.node.scheduleLocked()
}

// getGangSize returns how many pods a pod's job starts with. Once a pod of a batch Job has ended, the others start singly.
func (n *Node) getGangSize(pod *corev1.Pod) int {
	job := n.getJob(pod)
	switch {
	case scheduler.IsIndependent(pod), metav1.GetControllerOfNoCopy(pod) == nil:
		return 1
	case job == nil:
		return max(parseCount(pod.Annotations[wellknown.AnnotationGangSize]), 1)
	case job.Status.Succeeded+job.Status.Failed > 0:
		return 1
	}
	parallelism := ptr.Deref(job.Spec.Parallelism, 1)
	return int(min(parallelism, ptr.Deref(job.Spec.Completions, parallelism)))
}

// parseCount returns the number in an annotation, or 0 if that is missing or invalid.
func parseCount(annotation string) int {
	count, err := strconv.Atoi(annotation)
	if err != nil {
		return 0
	}
	return max(count, 0)
}

// releaseResources withdraws the pod's request, and frees its job's ports if no other pod of the job has a request.
func (w *podWorker) releaseResources() {
	n := w.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if w.session != nil {
		w.session.running.Done()
	}
	request := w.request
	w.request, w.session, w.decision = nil, nil, scheduler.Decision{}
	if request != nil && !n.hasRequestLocked(request.Job) {
		n.ports.Release(request.Job)
	}
	n.scheduleLocked()
}

func (n *Node) hasRequestLocked(job types.UID) bool {
	for _, w := range n.workers {
		if w.request != nil && w.request.Job == job {
			return true
		}
	}
	return false
}

// scheduleLocked makes a decision for every waiting pod, and admits those that can start.
func (n *Node) scheduleLocked() {
	var requests []*scheduler.Request
	waitingWorkers := map[*scheduler.Request]*podWorker{}
	for _, w := range n.workers {
		if w.request == nil || w.decision.Action == scheduler.Reject {
			continue
		}
		if w.session != nil {
			requests = append(requests, w.request)
			continue
		}
		switch session := n.findSessionLocked(w.root); {
		case session == nil:
			w.setDecisionLocked(nil, scheduler.Decision{Action: scheduler.Wait, Reason: wellknown.ReasonNoSession, Message: messageNoSession})
		case session.isDefault && w.root.submitterErr != nil:
			message := w.root.submitterErr.Error()
			w.setDecisionLocked(session, scheduler.Decision{Action: scheduler.Block, Reason: scheduler.ReasonWaiting, Message: message})
		case session.clock.isStopped():
			const message = "the regatta command is suspended by Ctrl-Z; resume it with fg"
			w.setDecisionLocked(session, scheduler.Decision{Action: scheduler.Wait, Reason: scheduler.ReasonWaiting, Message: message})
		default:
			// A pod with no GPU request gets the list too, because the scheduler reads it from the first pod of a job.
			w.request.VisibleGPUs, w.request.ShareCount = session.getSubmitter(w.root).gpus.GetList(), 0
			if w.request.Resources.GPUs == 0 {
				w.request.ShareCount = session.getShareCount(w.root)
			}
			requests, waitingWorkers[w.request] = append(requests, w.request), w
		}
	}
	if len(waitingWorkers) == 0 {
		return
	}
	for request, assignment := range scheduler.Plan(requests, n.allocatable) {
		w := waitingWorkers[request]
		session := n.findSessionLocked(w.root)
		if assignment.Action == scheduler.Start {
			request.IsRunning, request.GPUs = true, assignment.GPUs
			w.session, w.submitter = session, session.getSubmitter(w.root)
			session.running.Add(1)
		}
		w.setDecisionLocked(session, assignment.Decision)
	}
}

// setDecisionLocked notifies the worker of a new decision, and reports one that blocks the pod to session.
func (w *podWorker) setDecisionLocked(session *Session, decision scheduler.Decision) {
	if decision == w.decision {
		return
	}
	w.decision = decision
	w.notify()
	if decision.Action == scheduler.Block {
		go session.reportFailure(decision.Message) // It writes to a connection, which may block.
	}
}
