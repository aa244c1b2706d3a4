package jobexecutor

import (
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	trialcontroller "github.com/regatta-ml/regatta/internal/controller/trial"
	"github.com/regatta-ml/regatta/internal/kube/trialpod"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

// maxEarlierPodCount bounds the pods that a Trial's status lists for one replica.
const maxEarlierPodCount = 100

// getReplica returns what a pod has in common with the pods that replace it. It is empty for a Job that is not indexed.
func getReplica(pod *corev1.Pod) string {
	parts := []string{pod.Labels[v1.ReplicaTypeLabel], pod.Labels[v1.ReplicaIndexLabel], pod.Annotations[batchv1.JobCompletionIndexAnnotation]}
	return strings.Trim(strings.Join(parts, "/"), "/")
}

// assignHistory makes a pod the owner of the history of its name, or of a pod that it replaces, or of a new one.
func (m *metricsTracker) assignHistory(t *podTracker) {
	replica := getReplica(t.Pod)
	index := slices.IndexFunc(m.histories, func(h *history) bool { return slices.Contains(h.podNames, t.Name) })
	if index < 0 {
		index = slices.IndexFunc(m.histories, func(h *history) bool { return h.replica == replica && m.awaitsReplacement(h, t) })
	}
	if index < 0 {
		index, m.histories = len(m.histories), append(m.histories, &history{})
	}
	t.history = m.histories[index]
	if !slices.Contains(t.history.podNames, t.Name) {
		t.history.podNames = append(t.history.podNames, t.Name)
	}
	t.history.replica = replica
	if t.history.podNames[len(t.history.podNames)-1] == t.Name {
		t.history.owner = t
	}
}

// awaitsReplacement reports whether the latest pod of h has ended in a way after which replacement would run its program again.
func (m *metricsTracker) awaitsReplacement(h *history, replacement *podTracker) bool {
	if h.owner != nil {
		return h.owner.isAborted() || h.owner.jobUID != replacement.jobUID
	}
	return !slices.ContainsFunc(m.pods, func(t *podTracker) bool { return t.Name == h.podNames[len(h.podNames)-1] })
}

// recordRuns adds the runs that a pod's streams follow, or that have pushed metrics, to its history.
func (m *metricsTracker) recordRuns(t *podTracker) {
	if t.history == nil {
		m.assignHistory(t)
	}
	addRun := func(log store.Log, stream *containerLogStream) {
		t.history.addRun(&runLog{Log: log, HadOutputFiles: m.assumesOutputFiles, pod: t, stream: stream})
	}
	if t.pushingContainer != "" {
		source, hasPushed := m.getPushedSource(t.Pod)
		if hasPushed {
			addRun(store.Log{Log: m.restoreLog(source), Pod: t.Name, ContainerID: source.ContainerID}, nil)
		}
		containerID, _ := trialpod.GetLatestRun(t.Pod, t.pushingContainer)
		isKnown := slices.ContainsFunc(t.history.runs, func(run *runLog) bool { return run.ContainerID == containerID })
		if isProgram := t.pushingContainer == t.container; isProgram && containerID != "" && !isKnown { // It has yet to push.
			addRun(store.Log{Log: parse.NewLog(m.options.Format), Pod: t.Name, ContainerID: containerID}, nil)
		}
		return
	}
	streams := []*containerLogStream{t.previousStream, t.stream}
	if t.sidecarContainer != "" {
		streams = []*containerLogStream{t.sidecarStream}
	}
	for _, stream := range streams {
		if stream != nil {
			addRun(stream.getLog(), stream)
		}
	}
}

// applyHistory gives the owner of h the metrics of the runs that it continues.
func (m *metricsTracker) applyHistory(h *history) {
	t := h.owner
	if t == nil {
		return
	}
	m.updateReload(h)
	hasUnreadRuns := h.hasUnreadRuns() // This precedes the join, or a log that ends in between would count as read.
	t.isRead = t.isRead && h.reload == nil && (!hasUnreadRuns || !t.outcome.HasEnded)
	t.continuation.IsTentative = hasUnreadRuns
	h.compact()
	hasOnlyOwnRun := len(h.runs) == 0 || len(h.runs) == 1 && h.runs[0].pod == t
	isPushedFallback := t.isPushed && t.pushingContainer == ""
	if hasOnlyOwnRun || isPushedFallback {
		return
	}
	result, latest := h.join(), h.runs[len(h.runs)-1]
	summary := result.Log.GetSummary()
	t.summary.Metrics, t.summary.Gap = summary.Metrics, t.summary.Gap || summary.Gap
	t.log = latest.Log
	if isOwnLog := latest.pod == t && result.Log == latest.Log.Log; !isOwnLog {
		t.log, t.isPushed = store.Log{Log: result.Log, Pod: t.Name, IsResumed: result.IsResumed}, false
	}
	t.continuation = trialcontroller.Continuation{
		RunCount: countRuns(h.runs), InheritedSteps: result.InheritedCount,
		IsTentative: hasUnreadRuns || result.IsTentative && !t.outcome.HasEnded,
	}
}

// getEarlierPods returns the names of the pods that t has replaced.
func (t *podTracker) getEarlierPods() []string {
	if t.history == nil {
		return nil
	}
	earlier := t.history.podNames[:slices.Index(t.history.podNames, t.Name)]
	return slices.Clone(earlier[max(len(earlier)-maxEarlierPodCount, 0):])
}

// exportHistories returns the histories to store, and a version that changes when a run starts or has been read to its end.
func (m *metricsTracker) exportHistories() (histories []store.History, version string) {
	for _, h := range m.histories {
		if !h.needsStoring() {
			continue
		}
		histories = append(histories, h.export())
		version += fmt.Sprint(countRuns(h.runs), len(h.runs), h.hasUnreadRuns(), h.runs[len(h.runs)-1].isComplete(), ";")
	}
	return histories, version
}
