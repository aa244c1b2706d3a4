package jobexecutor

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	trialcontroller "github.com/regatta-ml/regatta/internal/controller/trial"
	"github.com/regatta-ml/regatta/internal/metrics/observation"
)

// containerRun is when one run of a pod's primary container started and ended.
type containerRun struct {
	trialcontroller.RunInterval
	containerID string
	// isWaiting is true if the run was waiting for other replicas at the last update.
	isWaiting bool
}

// estimateTime refines a time in a pod's status, which has whole seconds, by the time at which it was first seen.
func estimateTime(reported, now time.Time) time.Time {
	if limit := reported.Add(time.Second); !reported.IsZero() && limit.Before(now) {
		return limit
	}
	return now
}

// updateRuns records the runs that the pod's status shows. A run that it no longer shows has been interrupted.
func (t *podTracker) updateRuns(now time.Time) {
	findRun := func(containerID string, startedAt time.Time) *containerRun {
		index := slices.IndexFunc(t.runs, func(run containerRun) bool { return run.containerID == containerID })
		if index < 0 {
			index, t.runs = len(t.runs), append(t.runs, containerRun{containerID: containerID, Start: estimateTime(startedAt, now)})
		}
		return &t.runs[index]
	}
	status := t.getPrimaryStatus()
	for _, exit := range []*corev1.ContainerStateTerminated{status.LastTerminationState.Terminated, status.State.Terminated} {
		if exit == nil || exit.StartedAt.Unix() <= 0 { // A container that could not start has the Unix epoch as its start.
			continue
		}
		if run := findRun(exit.ContainerID, exit.StartedAt.Time); run.End.IsZero() {
			run.End = estimateTime(exit.FinishedAt.Time, now)
		}
	}
	isRunning := status.State.Running != nil && t.isActive()
	if isRunning {
		findRun(status.ContainerID, status.State.Running.StartedAt.Time)
	}
	for i, run := range t.runs {
		if isCurrent := isRunning && run.containerID == status.ContainerID; run.End.IsZero() && !isCurrent {
			t.runs[i].End = now
		}
	}
}

// listRunIntervals updates and returns the runs of the primary containers. The leader of a training job waits for the other
// replicas, so its time starts once none of pods is pending, or once it reports the objective regardless.
func (s *trialState) listRunIntervals(pods []corev1.Pod, now time.Time) (intervals []trialcontroller.RunInterval) {
	_, isTrainingJob := s.latest.job.(v1.Job)
	hasPendingReplica := isTrainingJob && slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodPending })
	for _, t := range s.metrics.pods {
		if t.isSecondary {
			continue
		}
		t.updateRuns(now)
		for i := range t.runs {
			run := &t.runs[i]
			isWaiting := hasPendingReplica && run.End.IsZero() && !observation.HasObjective(t.ownSummary)
			if isWaiting || run.isWaiting {
				run.Start, run.isWaiting = now, isWaiting
			}
			intervals = append(intervals, run.RunInterval)
		}
	}
	return intervals
}
