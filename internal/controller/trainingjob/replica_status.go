package trainingjob

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
	"github.com/regatta-ml/regatta/internal/text/indexset"
)

// lateRetryTimeout is how long a replica that crashes after its leader has succeeded gets to succeed in a retry.
// A rank that needs its peers never can, and would wait for them or crash indefinitely.
const lateRetryTimeout = 10 * time.Second

func (r replicaState) hasStartedPod() bool { return r.pod != nil && r.pod.hasStarted }

func (p *planner) getStoredReplicaStatus(role *trainingpod.Role) v1.ReplicaStatus {
	return ptr.Deref(p.storedStatus.ReplicaStatuses[role.Type], v1.ReplicaStatus{})
}

// isAwaited reports whether a replica of a succeeded job has work left that it will finish by itself. replica may be nil.
func (p *planner) isAwaited(replica *replicaState) bool {
	if replica == nil || replica.hasSucceeded || replica.hasFailed {
		return false
	}
	unawaitedRoles := []v1.ReplicaType{p.job.ServerRole, p.job.StopOnSuccessRole, p.job.OptionalRole, p.job.EvaluatorRole}
	return p.status.Is(v1.JobSucceeded) && !slices.Contains(unawaitedRoles, replica.Type)
}

// markFinalReplicaStates marks the replicas of a finished job that have failed permanently.
func (p *planner) markFinalReplicaStates() {
	for _, role := range p.job.Roles {
		replicas, failedIndexes := p.getReplicas(role), indexset.ParseOrEmpty(p.getStoredReplicaStatus(role).FailedIndexes)
		for i := range replicas {
			switch replica := &replicas[i]; {
			case failedIndexes.Has(i): // A program may exit with 0 when it is terminated.
				replica.hasSucceeded, replica.hasFailed = false, true
			case replica.pod == nil || replica.hasSucceeded:
			case p.isAwaited(replica):
				p.markAwaitedReplica(replica)
			case p.status.Is(v1.JobFailed) && !p.storedStatus.Finished():
				replica.hasFailed = p.hasFailedWithJob(*replica)
			}
		}
	}
}

// markAwaitedReplica fails a replica that has crashed, or was stopped by something other than the job's own cleanup policy.
func (p *planner) markAwaitedReplica(replica *replicaState) {
	pod := replica.pod
	switch restartCount := p.countNewRestarts(pod); {
	case pod.IsTerminatedByController:
	case pod.isDisrupted():
		replica.hasFailed = pod.hasStarted && !p.deletesActivePods()
	case pod.hasRunningSidecar && pod.exitCode == 0: // Only the main container matters now, since a sidecar may never exit.
		replica.hasSucceeded = true
	case !pod.isActive():
		replica.hasFailed = pod.hasFailure()
	case pod.hasExited:
		replica.hasFailed = pod.hasFailure() && pod.exitCode != 0
	case restartCount > 0:
		deadline := pod.failure.finishedAt.Add(lateRetryTimeout)
		replica.hasFailed = restartCount > 1 || p.hasReached(deadline)
		p.setTimer(deadline)
	}
}

// hasFailedWithJob reports whether a replica is failing at the time when its job fails.
func (p *planner) hasFailedWithJob(replica replicaState) bool {
	pod := replica.pod
	if pod.isDisrupted() || !pod.hasFailure() {
		return false
	}
	// The replica that caused the crashes may be running again at the instant when another's restart reaches the limit.
	limit := p.job.RunPolicy.BackoffLimit
	hasSpentRetries := limit != nil && p.status.Retries >= *limit && p.now.Sub(pod.failure.finishedAt) < backoffResetInterval
	isCrashing := pod.awaitsRestart || p.countNewRestarts(pod) > 0
	return p.getFailureAction(replica) != actionNone || isCrashing || hasSpentRetries
}

// countNewRestarts returns how many of a pod's container restarts the stored status does not include.
func (p *planner) countNewRestarts(pod *podSummary) int32 {
	return pod.restartCount - p.storedStatus.PodRestarts[pod.uid]
}

func (p *planner) isCountedAsFailed(pod *podSummary) bool {
	if pod != nil && pod.isDisrupted() { // A disruption counts only in the reconcile in which the job fails.
		return p.status.Is(v1.JobFailed) && !p.storedStatus.Finished()
	}
	return p.getResultPhase(pod) == corev1.PodFailed
}

// updateReplicaStatuses counts a terminating pod as active until it has stopped, since Kueue holds its quota for that long.
func (p *planner) updateReplicaStatuses() {
	activeCounts, isFinished := map[string]int32{}, p.status.Finished()
	for _, pod := range p.ownedPods {
		isCounted := pod.phase == corev1.PodRunning || isFinished
		if pod.isActive() && isCounted {
			activeCounts[pod.roleLabel]++
		}
	}
	isStopping := isFinished || p.status.Is(v1.JobSuspended)
	if isStopping && len(activeCounts) == 0 {
		p.skipThrottle = true
	}
	for replicaType, status := range p.status.ReplicaStatuses { // The spec may no longer have these types.
		if status != nil {
			status.Active = activeCounts[trainingpod.GetRoleLabel(replicaType)]
		}
	}
	for _, role := range p.job.Roles {
		if p.status.ReplicaStatuses == nil {
			p.status.ReplicaStatuses = map[v1.ReplicaType]*v1.ReplicaStatus{}
		}
		p.status.ReplicaStatuses[role.Type] = p.computeReplicaStatus(role, activeCounts[role.Label])
	}
}

func (p *planner) computeReplicaStatus(role *trainingpod.Role, activeCount int32) *v1.ReplicaStatus {
	status := &v1.ReplicaStatus{Active: activeCount, Selector: role.Selector}
	var succeeded, failed, unfinished indexset.Set
	for i, replica := range p.getReplicas(role) {
		if replica.hasSucceeded {
			status.Succeeded++
			succeeded = append(succeeded, i)
		} else if replica.hasFailed || p.isCountedAsFailed(replica.pod) {
			status.Failed++
		}
		if replica.hasFailed {
			failed = append(failed, i)
		} else if p.isAwaited(&replica) {
			unfinished = append(unfinished, i)
		}
	}
	status.SucceededIndexes, status.FailedIndexes, status.UnfinishedIndexes = succeeded.String(), failed.String(), unfinished.String()
	if stored := p.getStoredReplicaStatus(role); p.storedStatus.Finished() { // The counted pods may have been deleted since.
		status.Succeeded, status.Failed = max(status.Succeeded, stored.Succeeded), max(status.Failed, stored.Failed)
	}
	return status
}
