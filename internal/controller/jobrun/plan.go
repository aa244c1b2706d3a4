package jobrun

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/regatta-ml/regatta/api/condition"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/kube/kueue"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/render/indexedjob"
	"github.com/regatta-ml/regatta/internal/text/indexset"
)

const (
	// maxRetainedPods bounds the pods of finished Jobs that are retained for their logs.
	maxRetainedPods = 2000
	// maxDisruptions bounds the restarts of a multi-node element that use no retry.
	maxDisruptions = 10
	// annotationSuspended is "true" on a Job that this controller has suspended, as opposed to Kueue or a user.
	annotationSuspended = "regatta.run/suspended"
)

// plan holds the actions of one reconcile, and the progress of the round from which getStatus computes the status.
type plan struct {
	jobsToCreate, jobsToDelete []*batchv1.Job
	patches                    []jobPatch

	round           indexedjob.Round
	progress        progress
	finishedBatches []int
	isAdmitted      bool // At least one Job of an unfinished batch is not suspended.
}

type jobPatch struct {
	job         *batchv1.Job
	parallelism int32
	suspend     bool
}

// progress describes the elements of a batch, or of a round.
type progress struct {
	failedElements               []int
	remainingCount, runningCount int
	needsNewJob                  bool // The batch's Job has failed, and a retry is left.
}

// planRound divides the parallelism among the batches in order, so that a batch starts while the last elements of the previous one run.
func planRound(round indexedjob.Round, jobs []*batchv1.Job) plan {
	status := &round.Run.Status
	recordedBatches := indexset.ParseOrEmpty(status.Round.Ended)
	p := plan{round: round, finishedBatches: slices.Clone(recordedBatches)}
	attemptsByBatch := map[int][]*batchv1.Job{}
	var recordedJobs []*batchv1.Job
	slices.SortFunc(jobs, func(a, b *batchv1.Job) int {
		return indexedjob.GetJobPosition(a).Attempt - indexedjob.GetJobPosition(b).Attempt
	})
	for _, job := range jobs {
		if position := indexedjob.GetJobPosition(job); position.Round != round.Number || recordedBatches.Has(position.Batch) {
			recordedJobs = append(recordedJobs, job)
		} else {
			attemptsByBatch[position.Batch] = append(attemptsByBatch[position.Batch], job)
		}
	}
	p.jobsToDelete = getJobsToDelete(recordedJobs)

	// The failures of an unfinished batch are counted again, because the batch restarts if its Job was deleted.
	p.progress.failedElements = slices.DeleteFunc(indexset.ParseOrEmpty(status.FailedElements), func(element int) bool {
		index, _ := slices.BinarySearch(round.Elements, element)
		return !recordedBatches.Has(index / round.BatchSize)
	})
	freeSlots := round.GetParallelism()
	for index := range round.CountBatches() {
		if recordedBatches.Has(index) {
			continue
		}
		attempts := attemptsByBatch[index]
		batch := getBatchProgress(round, round.GetBatch(index), attempts)
		p.progress.failedElements = append(p.progress.failedElements, batch.failedElements...)
		p.progress.remainingCount += batch.remainingCount
		p.progress.runningCount += batch.runningCount
		slots := max(min(batch.remainingCount, freeSlots), 0)
		freeSlots -= slots
		switch {
		case batch.remainingCount == 0:
			p.finishedBatches = append(p.finishedBatches, index)
		case len(attempts) > 0 && !batch.needsNewJob:
			p.updateJob(attempts[len(attempts)-1], slots)
		case slots > 0 && !round.Run.Spec.Suspend:
			attempt := 0
			if len(attempts) > 0 {
				attempt = indexedjob.GetJobPosition(attempts[len(attempts)-1]).Attempt + 1
			}
			p.jobsToCreate = append(p.jobsToCreate, round.BuildJob(index, attempt, slots))
		}
	}
	return p
}

// getBatchProgress reads the latest of a batch's Jobs, which attempts lists in order.
func getBatchProgress(round indexedjob.Round, elements indexset.Set, attempts []*batchv1.Job) progress {
	if len(attempts) == 0 || attempts[len(attempts)-1].DeletionTimestamp != nil {
		return progress{remainingCount: len(elements)}
	}
	job := attempts[len(attempts)-1]
	finishedType, readyCount := podstatus.GetJobFinishedCondition(job).Type, int(ptr.Deref(job.Status.Ready, 0))
	switch {
	case finishedType == batchv1.JobComplete:
		return progress{}
	case round.IsQueued() && !round.RequeuesOnDisruption() && wasPreempted(job):
		return progress{failedElements: elements}
	case round.Nodes > 1 && finishedType == "":
		return progress{remainingCount: 1, runningCount: min(readyCount, 1)}
	case round.Nodes > 1:
		disruptionCount := len(slices.DeleteFunc(slices.Clone(attempts), func(attempt *batchv1.Job) bool {
			return podstatus.GetJobFinishedCondition(attempt).Reason != batchv1.JobReasonPodFailurePolicy
		}))
		if indexedjob.GetJobPosition(job).Attempt-min(disruptionCount, maxDisruptions) < int(round.GetMaxRetries()) {
			return progress{remainingCount: 1, needsNewJob: true}
		}
		return progress{failedElements: elements}
	}
	result := progress{runningCount: readyCount}
	succeeded, failed := indexset.ParseOrEmpty(job.Status.CompletedIndexes), indexset.ParseOrEmpty(ptr.Deref(job.Status.FailedIndexes, ""))
	for index, element := range elements {
		switch {
		case succeeded.Has(index):
		case failed.Has(index) || finishedType != "":
			result.failedElements = append(result.failedElements, element)
		default:
			result.remainingCount++
		}
	}
	return result
}

// wasPreempted reports whether Kueue has edited a queued Job twice: the first edit admits it, and the second preempts it.
func wasPreempted(job *batchv1.Job) bool { return job.Generation > 2 }

// updateJob never lowers a Job's parallelism, which would stop running elements, and never patches a Job that Kueue manages.
func (p *plan) updateJob(job *batchv1.Job, slots int) {
	isSuspended := ptr.Deref(job.Spec.Suspend, false)
	p.isAdmitted = p.isAdmitted || !isSuspended
	current := jobPatch{job, *job.Spec.Parallelism, job.Annotations[annotationSuspended] == "true"}
	desired := jobPatch{job, max(current.parallelism, int32(slots)), p.round.Run.Spec.Suspend}
	isSuspendedExternally := isSuspended && !current.suspend
	switch {
	case job.DeletionTimestamp != nil:
	case p.round.BatchSize == 1 && desired.suspend:
		p.jobsToDelete = append(p.jobsToDelete, job)
	case p.round.BatchSize == 1, kueue.GetQueueName(job) != "", isSuspendedExternally:
	case desired != current:
		p.patches = append(p.patches, desired)
	}
}

// getJobsToDelete selects among Jobs whose results are in the stored status. Within a round, it retains those with failures first.
func getJobsToDelete(recordedJobs []*batchv1.Job) (jobsToDelete []*batchv1.Job) {
	jobs := slices.DeleteFunc(slices.Clone(recordedJobs), func(job *batchv1.Job) bool { return job.DeletionTimestamp != nil })
	slices.SortFunc(jobs, func(a, b *batchv1.Job) int {
		x, y := indexedjob.GetJobPosition(a), indexedjob.GetJobPosition(b)
		return cmp.Or(y.Round-x.Round, int(min(b.Status.Failed, 1)-min(a.Status.Failed, 1)), y.Batch-x.Batch, y.Attempt-x.Attempt)
	})
	podCount := 0
	for i, job := range jobs {
		podCount += int(*job.Spec.Completions)
		exceedsLimit := i > 0 && podCount > maxRetainedPods
		// Kueue would admit a preempted Job again, even if its element may not be requeued.
		isInQueue := kueue.GetQueueName(job) != "" && podstatus.GetJobFinishedCondition(job).Type == ""
		mustLeaveQueue := isInQueue && wasPreempted(job) && job.Spec.PodFailurePolicy == nil
		if exceedsLimit || mustLeaveQueue {
			jobsToDelete = append(jobsToDelete, job)
		}
	}
	return jobsToDelete
}

// getStatus returns the JobRun's status after the plan's actions. blockedErr is nil unless the API server denies one of them.
func (p *plan) getStatus(blockedErr error, now time.Time) regatta.JobRunStatus {
	run := p.round.Run
	status := *run.Status.DeepCopy()
	status.ObservedGeneration = run.Generation
	status.Round.Ended, status.FailedElements = indexset.New(p.finishedBatches).String(), indexset.New(p.progress.failedElements).String()
	status.Running, status.Failed = int32(p.progress.runningCount), int32(len(p.progress.failedElements))
	status.Succeeded = status.Elements - status.Failed - int32(p.progress.remainingCount)

	isFinished := p.progress.remainingCount == 0
	switch {
	case isFinished && status.Failed > 0:
		setCondition(&status, regatta.JobRunFailed, fmt.Sprintf("%d of %d elements have failed", status.Failed, status.Elements), now)
	case isFinished:
		setCondition(&status, regatta.JobRunSucceeded, "", now)
	case run.Spec.Suspend:
		setCondition(&status, regatta.JobRunSuspended, "", now)
	case blockedErr != nil:
		setCondition(&status, regatta.JobRunWaiting, blockedErr.Error(), now)
	case p.round.IsQueued() && !p.isAdmitted:
		setCondition(&status, regatta.JobRunWaiting, "it "+kueue.DescribeSuspension(p.round.Queue), now)
	default:
		setCondition(&status, regatta.JobRunRunning, "", now)
	}
	if isFinished {
		status.Round, status.CompletionTime, status.Running = nil, &metav1.Time{Time: now}, 0
	}
	return status
}

// setCondition removes the other conditions, since a JobRun has exactly one.
func setCondition(status *regatta.JobRunStatus, conditionType condition.Type, message string, now time.Time) {
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c condition.Condition) bool { return c.Type != conditionType })
	condition.Set(&status.Conditions, conditionType, true, string(conditionType), podstatus.TruncateMessage(message), now)
}
