package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/regatta-ml/regatta/internal/kube/backoff"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
	"github.com/regatta-ml/regatta/internal/local/node/podruntime"
	"github.com/regatta-ml/regatta/internal/local/node/process"
	"github.com/regatta-ml/regatta/internal/local/node/scheduler"
	"github.com/regatta-ml/regatta/internal/local/podlog"
)

const apiRetryInterval = 100 * time.Millisecond

// restartBackoff delays the restart of a container that has exited, and of a pod that was disrupted.
var restartBackoff = backoff.Exponential{Initial: 100 * time.Millisecond, Max: 30 * time.Second}

// podWorker is the goroutine that manages one pod until the pod has been deleted.
type podWorker struct {
	node     *Node
	sequence int
	changed  chan struct{}

	// node.mu guards these fields.
	pod        *corev1.Pod
	isGone     bool
	root       rootOwner
	request    *scheduler.Request // nil unless the pod runs or waits to
	decision   scheduler.Decision
	session    *Session                // nil until the pod is admitted
	submitter  *submitter              // set with session
	latestRuns map[string]containerRun // by container name
}

// containerRun is what the kubelet API needs of a run of a container. container is nil if the run has not started.
type containerRun struct {
	log       *podlog.Writer
	container podruntime.Container
}

// notify makes the worker read its state again.
func (w *podWorker) notify() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *podWorker) waitForChange(timeout time.Duration) {
	select {
	case <-w.changed:
	case <-time.After(timeout):
	}
}

func (w *podWorker) getPod() (pod *corev1.Pod, isGone bool) {
	w.node.mu.Lock()
	defer w.node.mu.Unlock()
	return w.pod, w.isGone
}

func (w *podWorker) setLatestRun(name string, run containerRun) {
	w.node.mu.Lock()
	defer w.node.mu.Unlock()
	w.latestRuns[name] = run
}

// updatePodStatus writes a status, unless the pod has gone.
func (w *podWorker) updatePodStatus(ctx context.Context, status corev1.PodStatus) error {
	pod, isGone := w.getPod()
	if isGone {
		return nil
	}
	return w.node.updatePodStatus(ctx, pod, status)
}

func (w *podWorker) run(ctx context.Context) {
	pod, isGone := w.getPod()
	// The API server marks even a finished pod before it removes it, and the last cluster may have stopped in between.
	wasTerminating := pod.DeletionTimestamp != nil
	for {
		err := w.refreshRootOwner(ctx, pod)
		if err == nil || isGone || pod.DeletionTimestamp != nil {
			break
		}
		w.waitForChange(apiRetryInterval) // An orphan waits here for the garbage collector.
		pod, isGone = w.getPod()
	}
	if !isTerminal(pod.Status) {
		status := w.node.loadStatusCheckpoint(pod)
		for disruptionCount := 0; !isTerminal(status); {
			var disruptedSession *Session
			status, disruptedSession = w.runAttempt(ctx)
			if disruptedSession != nil {
				w.waitForRetry(ctx, disruptedSession, restartBackoff.GetDelay(disruptionCount))
				disruptionCount++
			}
		}
		for w.updatePodStatus(ctx, status) != nil {
			time.Sleep(apiRetryInterval)
		}
	}
	w.waitForDeletion(ctx, wasTerminating)
	podconfig.RemoveAll(w.node.host.GetPodDir(pod))
	w.node.mu.Lock()
	defer w.node.mu.Unlock()
	delete(w.node.workers, pod.UID)
}

// waitForDeletion returns once the finished pod has gone. It completes a graceful deletion, as a kubelet does.
func (w *podWorker) waitForDeletion(ctx context.Context, wasTerminating bool) {
	for pod, isGone := w.getPod(); !isGone; pod, isGone = w.getPod() {
		isInGracePeriod := pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0
		if wasTerminating || isInGracePeriod {
			options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
			if err := w.node.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options); err != nil {
				w.waitForChange(apiRetryInterval)
				continue
			}
		}
		<-w.changed
	}
}

// waitForRetry waits for delay after a disruption in session. It returns early if the pod must stop, or if it would now run in
// another session or submitter context. Other changes do not end the wait, because the attempt itself causes some.
func (w *podWorker) waitForRetry(ctx context.Context, session *Session, delay time.Duration) {
	for deadline := time.Now().Add(delay); time.Now().Before(deadline); w.waitForChange(min(time.Until(deadline), rescheduleInterval)) {
		pod, isGone := w.getPod()
		_ = w.refreshRootOwner(ctx, pod) // The object may have been submitted again. After an error, the previous value stays.
		w.node.mu.Lock()
		hasNewContext := w.node.findSessionLocked(w.root) != session || session.getSubmitter(w.root) != w.submitter
		w.node.mu.Unlock()
		mustStop := isGone || pod.DeletionTimestamp != nil || isStoppedByController(pod)
		if hasNewContext || mustStop {
			return
		}
	}
}

// runAttempt waits for admission and runs the pod. The status is not terminal if the session ended first, or after a disruption,
// which also returns the session. All of it precedes the release of the pod's resources, for which the end of the session waits.
func (w *podWorker) runAttempt(ctx context.Context) (status corev1.PodStatus, disruptedSession *Session) {
	defer w.releaseResources()
	session, status := w.waitForAdmission(ctx)
	if session == nil {
		return status, nil
	}
	pod, _ := w.getPod()
	e := newExecution(w, pod, w.node.newRuntime(w, w.newPodConfig(pod)))
	status = e.run(ctx)
	if isTerminal(status) {
		w.node.saveStatusCheckpoint(pod, status)
	} else { // If the pod stayed Running, the next command would mistake this run for its own.
		latest, _ := w.getPod()
		pending := newPendingStatus(latest)
		if e.disruption != nil {
			disruptedSession = session
			pending = newWaitingStatus(latest, scheduler.ReasonWaiting, session.reportDisruption(e.disruption))
			w.node.pauseJobDeadline(ctx, w.node.getJob(pod))
		}
		_ = w.updatePodStatus(ctx, pending) // A later update replaces one that fails.
	}
	if !isTerminal(status) || w.request.Resources.GPUs > 0 { // No process may outlive the command, or hold the next pod's GPUs.
		w.node.supervisor.KillOrphans()
	}
	return status, disruptedSession
}

// newPodRuntime returns the runtime that the session of an admitted pod has selected.
func newPodRuntime(w *podWorker, pod *podconfig.Pod) podruntime.Runtime {
	processes := process.NewRuntime(w.node.supervisor, w.submitter.Submitter, pod)
	if w.session.engine == nil {
		return processes
	}
	return w.session.engine.NewRuntime(pod, w.root.uid, processes)
}

// newPodConfig returns an admitted pod with what has been assigned to it.
func (w *podWorker) newPodConfig(pod *corev1.Pod) *podconfig.Pod {
	request, visible := w.request, w.submitter.gpus.GetList()
	gpus := podconfig.GPUAssignment{Devices: request.GPUs, HidesOthers: len(visible.Devices) > 0 || !visible.IsFinal}
	if request.ShareCount > 0 {
		gpus.IsShared, gpus.HidesOthers = true, len(request.GPUs) > 0 && len(request.GPUs) < len(visible.Devices)
	}
	return &podconfig.Pod{
		Pod: pod, Host: w.node.host, SubmitterDir: w.submitter.Dir, GPUs: gpus, Note: w.session.note,
		ExpandPorts: func(ctx context.Context, value string) (string, error) {
			return w.node.ports.Expand(ctx, request.Job, value)
		},
	}
}

// noteLimitations warns that an admitted pod's probes do not run, and that it sees no GPU if it has no limit for them.
func (w *podWorker) noteLimitations(pod *corev1.Pod) {
	session, inventory, containers := w.session, w.submitter.gpus, podconfig.GetContainers(pod)
	hasProbe := func(c corev1.Container) bool {
		return c.LivenessProbe != nil || c.ReadinessProbe != nil || c.StartupProbe != nil
	}
	if slices.ContainsFunc(containers, hasProbe) {
		session.note("probes are not run locally; a container is ready once it has started")
	}
	hasGPULimit := slices.ContainsFunc(containers, func(c corev1.Container) bool {
		_, found := c.Resources.Limits[wellknown.GPUResource]
		return found
	})
	if hasGPULimit || w.request.ShareCount > 0 {
		return
	}
	noteHiddenGPUs := func() {
		if len(inventory.WaitForDevices()) > 0 {
			session.note(fmt.Sprintf("a pod sees no GPU unless it requests one, with resources: {limits: {%s: 1}} or regatta tune --gpus 1",
				wellknown.GPUResource))
		}
	}
	if inventory.GetList().IsFinal {
		noteHiddenGPUs()
	} else {
		go noteHiddenGPUs()
	}
}
