package jobexecutor

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	trialcontroller "github.com/regatta-ml/regatta/internal/controller/trial"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/trialpod"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/metrics/collector"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/store"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

// metricsTracker keeps the metrics of one Trial's pods up to date.
type metricsTracker struct {
	logs         *logClient
	options      *trialcontroller.MetricsOptions
	collector    collector.Spec
	trial        *v1beta1.Trial
	listLogFiles store.LogFileLister
	// pods is ordered oldest first, and includes those of earlier jobs.
	pods      []*podTracker
	histories []*history

	// isEager is true if each line is needed as soon as it is printed.
	isEager, isJobQueued bool
	// assumesOutputFiles is true if the trial has asked a cluster for an output directory. Only a local node can look into one.
	assumesOutputFiles bool
	// jobSucceededAt is when the job was first seen to have succeeded, or zero.
	jobSucceededAt time.Time
	// isNotified is true if Notify has been called for new metrics since the last update.
	isNotified atomic.Bool

	pushedSources []regatta.Source
	pushedVersion string
	katibSource   regatta.Source
}

// configureMetrics gives the tracker the state of the Trial and its job. New options make it read each log again from its start.
func (s *trialState) configureMetrics(trial *v1beta1.Trial, options *trialcontroller.MetricsOptions, now time.Time) {
	m, phase := &s.metrics, s.latest.result.Phase
	if m.options != options {
		m.stopStreams()
		m.options, m.collector = options, collector.Resolve(&trial.Spec.MetricsCollector)
		m.histories = m.restoreHistories()
	}
	m.trial, m.assumesOutputFiles = trial, m.listLogFiles == nil && trial.Spec.Output != nil
	m.isEager, m.isJobQueued = trial.Spec.EarlyStopping != nil || trial.Spec.Kill, phase == trialcontroller.PhaseQueued
	m.jobSucceededAt = cmp.Or(m.jobSucceededAt, now)
	if phase != trialcontroller.PhaseSucceeded {
		m.jobSucceededAt = time.Time{}
	}
}

func (m *metricsTracker) stopStreams() {
	for _, pod := range m.pods {
		pod.stream.stop()
		pod.previousStream.stop()
		pod.sidecarStream.stop()
		pod.stream, pod.previousStream, pod.sidecarStream, pod.history = nil, nil, nil, nil
	}
	for _, h := range m.histories {
		h.reload.stop()
	}
	m.histories = nil
}

// getCurrentPods returns the pods of job or, if it is nil, of the last job. A training job that restarts gives its new
// pods the old names, and the results of the old pods no longer count, even if they had succeeded.
func (m *metricsTracker) getCurrentPods(job client.Object) []*podTracker {
	var jobUID types.UID
	latestByName := make(map[string]*podTracker, len(m.pods))
	for _, pod := range m.pods {
		latestByName[pod.Name], jobUID = pod, pod.jobUID
	}
	if job != nil {
		jobUID = job.GetUID()
	}
	return slices.DeleteFunc(slices.Clone(m.pods), func(pod *podTracker) bool { return pod.jobUID != jobUID || latestByName[pod.Name] != pod })
}

// update takes all the pods that the Trial has now.
func (m *metricsTracker) update(pods []corev1.Pod, now time.Time) {
	m.isNotified.Store(false)
	for _, t := range m.pods {
		var pod *corev1.Pod
		if i := slices.IndexFunc(pods, func(p corev1.Pod) bool { return p.UID == t.UID }); i >= 0 {
			pod = &pods[i]
		}
		wasRunning := !t.outcome.HasEnded
		t.update(pod, now)
		hasJustFailed := wasRunning && t.outcome.HasEnded && !t.hasSucceeded()
		if hasJustFailed && m.isJobQueued { // A rank of a preempted job may fail for lack of its peers before it is deleted itself.
			t.outcome.DisruptionReason = cmp.Or(t.outcome.DisruptionReason, podstatus.ReasonDeleted)
		}
		m.readPrimaryLog(t)
		if m.collector.HasSidecar() {
			m.readSidecarLog(t, now)
		}
		m.readPushed(t, now)
		t.ownSummary, t.continuation = t.summary, trialcontroller.Continuation{}
		m.recordRuns(t)
	}
	for _, h := range m.histories {
		m.applyHistory(h)
	}
}

// isRunningAfterJobSuccess reports whether a pod outlives the success of its job. Only its output until then is read.
func (m *metricsTracker) isRunningAfterJobSuccess(t *podTracker) bool {
	return !t.outcome.HasEnded && !m.jobSucceededAt.IsZero()
}

func (m *metricsTracker) readPrimaryLog(t *podTracker) {
	containerID, hasEnded := trialpod.GetLatestRun(t.Pod, t.container)
	hasEnded = hasEnded || t.isGone || m.isRunningAfterJobSuccess(t)
	if containerID != "" && !t.stream.hasContainerID(containerID) {
		m.followRestartedContainer(t, containerID, hasEnded)
	}
	if t.stream != nil && hasEnded {
		t.stream.MarkTerminated()
	}
	// isRead precedes the summary, or a log that ends in between would count as read without its last lines.
	isLatestRead := !hasEnded || t.stream.isDone()
	t.isRead = isLatestRead && t.previousStream.isDone()
	t.summary, t.log = t.getCurrentStream().getMetrics()
}

// followRestartedContainer follows a container's new run, and reads the rest of the run that it restarted from, if any.
func (m *metricsTracker) followRestartedContainer(t *podTracker, containerID string, hasEnded bool) {
	replaced := t.stream
	t.previousStream.stop()
	t.previousStream, t.stream = nil, m.follow(t, &containerLogStream{container: t.container, containerID: containerID}, hasEnded)
	switch last := t.getPrimaryStatus().LastTerminationState.Terminated; {
	case last == nil || last.ContainerID == containerID:
		replaced.stop()
	case replaced.hasContainerID(last.ContainerID):
		t.previousStream = replaced
		replaced.isPrevious.Store(true)
		replaced.MarkTerminated()
	default:
		replaced.stop()
		t.previousStream = &containerLogStream{container: t.container, containerID: last.ContainerID}
		t.previousStream.isPrevious.Store(true)
		m.follow(t, t.previousStream, true)
	}
}

// readSidecarLog replaces the metrics that the primary container printed with those of the sidecar.
func (m *metricsTracker) readSidecarLog(t *podTracker, now time.Time) {
	var status corev1.ContainerStatus
	var hasEnded bool
	switch {
	case slices.ContainsFunc(t.Spec.Containers, func(c corev1.Container) bool { return c.Name == trialtemplate.TektonSidecarContainer }):
		// A Tekton step runs after the primary container, and exits by itself.
		status = podstatus.GetContainerStatus(t.Pod, trialtemplate.TektonSidecarContainer)
		hasEnded = !t.isActive() || status.State.Terminated != nil
	case podstatus.IsSidecar(t.Pod, wellknown.MetricsContainer):
		// A native sidecar stops with its pod. If another container keeps the pod running, it has printed all by the timeout.
		status = podstatus.GetContainerStatus(t.Pod, wellknown.MetricsContainer)
		hasTimedOut := t.hasRunningSidecar() && now.Sub(t.endedAt) >= sidecarExitTimeout
		hasEnded = !t.isActive() || m.isRunningAfterJobSuccess(t) || hasTimedOut
	default: // The pods of Katib's jobs have no sidecar of Regatta's.
		return
	}
	t.sidecarContainer = cmp.Or(status.Name, wellknown.MetricsContainer)
	if status.ContainerID != "" && !t.sidecarStream.hasContainerID(status.ContainerID) {
		t.sidecarStream.stop() // The history joins its metrics with those of the new run.
		t.sidecarStream = m.follow(t, &containerLogStream{container: status.Name, containerID: status.ContainerID}, hasEnded)
	}
	if t.sidecarStream != nil && hasEnded {
		t.sidecarStream.MarkTerminated()
	}
	if t.outcome.HasEnded || hasEnded {
		t.isRead = t.isRead && t.sidecarStream.isDone()
	}
	lastLines := t.summary.LastLines
	t.summary, t.log = t.sidecarStream.getMetrics()
	t.summary.LastLines = lastLines
}

// restoreLog returns a log with the curves of source, or an empty one if they cannot be decoded.
func (m *metricsTracker) restoreLog(source regatta.Source) *parse.Log {
	log := parse.NewLog(m.options.Format)
	_ = log.Restore(source)
	return log
}
