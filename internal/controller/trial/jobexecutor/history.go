package jobexecutor

import (
	"slices"

	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

// runLog holds the metrics of one run of the container that reports them, or of several runs that have been joined.
type runLog struct {
	store.Attempt
	// pod is nil for a log that has been restored from a checkpoint or joined.
	pod *podTracker
	// stream is nil if nothing is reading into the log.
	stream *containerLogStream
}

func (r *runLog) isComplete() bool { return r.stream.isDone() || r.stream.isStopped }

// history holds the runs of one replica's program, across restarts of its container, pods and jobs.
type history struct {
	replica  string
	podNames []string
	// owner is the latest of those pods. It is nil if that was deleted before the operator started.
	owner *podTracker
	// runs is ordered oldest first. joinedIDs holds the container IDs of the runs that have been joined into its first.
	runs      []*runLog
	joinedIDs []string
	// reload is nil unless the earlier runs are being read from files. checkedRun is the run for which that was last considered.
	reload     *fileReload
	checkedRun *string
}

// restoreHistories returns the stored histories, and one for each other pod that has a checkpoint.
func (m *metricsTracker) restoreHistories() (histories []*history) {
	stored := slices.Clone(m.options.Histories)
	for _, source := range m.options.Checkpoints {
		isCovered := slices.ContainsFunc(m.options.Histories, func(h regatta.History) bool { return slices.Contains(h.Pods, source.Pod) })
		if !isCovered {
			stored = append(stored, regatta.History{Pods: []string{source.Pod}, Attempts: []regatta.Attempt{{Source: source}}})
		}
	}
	for _, each := range stored {
		h := &history{replica: each.Replica, podNames: slices.Clone(each.Pods), joinedIDs: slices.Clone(each.JoinedContainerIDs)}
		for _, attempt := range each.Attempts {
			log := store.Log{Log: m.restoreLog(attempt.Source), Pod: attempt.Pod, ContainerID: attempt.ContainerID}
			log.MarkEnded() // If the run's output is still available, a stream with a log of its own replaces this one.
			h.runs = append(h.runs, &runLog{Log: log, HadOutputFiles: attempt.HadOutputFiles, JoinedCount: attempt.JoinedCount})
		}
		histories = append(histories, h)
	}
	return histories
}

// addRun appends a run, or replaces the log of one that is known.
func (h *history) addRun(run *runLog) {
	if slices.Contains(h.joinedIDs, run.ContainerID) {
		return
	}
	index := slices.IndexFunc(h.runs, func(other *runLog) bool { return other.ContainerID == run.ContainerID })
	if index < 0 {
		h.runs = append(h.runs, run)
		return
	}
	known := h.runs[index]
	run.HadOutputFiles = run.HadOutputFiles || known.HadOutputFiles
	if known.pod == nil && run.stream != nil { // Runs are added in order, and a checkpoint may lack those before its own.
		h.runs = append(slices.Delete(h.runs, index, index+1), run)
	} else {
		h.runs[index] = run
	}
}

func countRuns(runs []*runLog) (count int) {
	for _, run := range runs {
		count += 1 + int(run.JoinedCount)
	}
	return count
}

// replaceRuns replaces the first count runs with joined.
func (h *history) replaceRuns(count int, joined store.Attempt) {
	for _, run := range h.runs[:count] {
		if run.ContainerID != "" {
			h.joinedIDs = append(h.joinedIDs, run.ContainerID)
		}
	}
	h.runs = slices.Replace(h.runs, 0, count, &runLog{Attempt: joined})
}

// compact joins the complete runs before the latest, so that a history takes bounded memory and storage.
func (h *history) compact() {
	for len(h.runs) > 2 && h.runs[0].isComplete() && h.runs[1].isComplete() {
		h.replaceRuns(2, joinAttempts(h.runs[0].Attempt, h.runs[1].Attempt))
	}
}

// joinAttempts returns the metrics of two consecutive runs, neither of which is the latest.
func joinAttempts(earlier, later store.Attempt) store.Attempt {
	joined := earlier
	if later.HasValues() { // A run that ended before its first report has not replaced anything.
		result := parse.Join(earlier.Log.Log, later.Log.Log, later.HadOutputFiles)
		joined = store.Attempt{Log: store.Log{Log: result.Log, Pod: later.Pod, IsResumed: result.IsResumed}}
	}
	joined.ContainerID, joined.JoinedCount = "", earlier.JoinedCount+later.JoinedCount+1
	return joined
}

// joinLatestAttempt returns the metrics that count for a replica. hasSucceeded is whether its latest run has exited with 0.
func joinLatestAttempt(earlier, latest store.Attempt, hasSucceeded bool) parse.JoinResult {
	if latest.HasValues() {
		return parse.Join(earlier.Log.Log, latest.Log.Log, latest.HadOutputFiles)
	}
	hasStarted := hasSucceeded || len(latest.GetSummary().LastLines) > 0
	if !earlier.HasValues() || hasStarted && !latest.HadOutputFiles {
		return parse.JoinResult{Log: latest.Log.Log}
	}
	return inheritAttempt(earlier, hasStarted)
}

// inheritAttempt returns the result for a replica whose latest run has added nothing to earlier.
func inheritAttempt(earlier store.Attempt, isResumed bool) parse.JoinResult {
	stepCount := earlier.GetSummary().Metrics[0].Latest.Step
	return parse.JoinResult{Log: earlier.Log.Log, IsResumed: isResumed || earlier.IsResumed, InheritedCount: stepCount}
}

// join returns the metrics that count for the owner. The history must have a run.
func (h *history) join() parse.JoinResult {
	earlierRuns, latest := h.runs, h.runs[len(h.runs)-1]
	hasOwnRun := latest.pod == h.owner
	if hasOwnRun {
		earlierRuns = h.runs[:len(h.runs)-1]
	}
	if len(earlierRuns) == 0 {
		return parse.JoinResult{Log: latest.Log.Log}
	}
	earlier := earlierRuns[0].Attempt
	for _, run := range earlierRuns[1:] {
		earlier = joinAttempts(earlier, run.Attempt)
	}
	if !hasOwnRun {
		return inheritAttempt(earlier, false)
	}
	return joinLatestAttempt(earlier, latest.Attempt, h.owner.hasSucceeded())
}

// hasUnreadRuns reports whether the output of a run before the owner's latest is still being read.
func (h *history) hasUnreadRuns() bool {
	// A pod on an unreachable node can stay in the API indefinitely, so only the log of a run that has ended is awaited.
	isUnread := func(run *runLog) bool { return !run.isComplete() && (run.pod == h.owner || run.pod.outcome.HasEnded) }
	return h.reload != nil || slices.ContainsFunc(h.runs[:max(len(h.runs)-1, 0)], isUnread)
}

// needsStoring reports whether a checkpoint of the owner's own run would not be enough to rebuild the history.
func (h *history) needsStoring() bool {
	hasOneRun := countRuns(h.runs) == 1 && h.owner != nil && h.runs[0].pod == h.owner && !h.owner.outcome.IsInterrupted()
	return !hasOneRun && slices.ContainsFunc(h.runs, func(run *runLog) bool { return run.HasValues() })
}

func (h *history) export() store.History {
	exported := store.History{Replica: h.replica, Pods: h.podNames, JoinedContainerIDs: h.joinedIDs}
	for _, run := range h.runs {
		exported.Attempts = append(exported.Attempts, run.Attempt)
	}
	return exported
}
