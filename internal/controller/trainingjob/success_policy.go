package trainingjob

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
	"github.com/regatta-ml/regatta/internal/text/indexset"
)

// maxSuccessDelay lets the replicas that end along with the leader be counted in the same write as the Succeeded condition.
const maxSuccessDelay = 250 * time.Millisecond

// getResultPhase returns the phase in which a pod's own program has ended it, or "". pod may be nil.
func (p *planner) getResultPhase(pod *podSummary) corev1.PodPhase {
	if pod == nil || pod.isDisrupted() {
		return ""
	}
	isStoppedByCleanup := pod.IsTerminatedByController && p.status.Finished() && pod.phase != corev1.PodSucceeded
	isPhaseMissing := pod.isDeleted && !pod.hasTerminalPhase()
	usesExitCode := p.job.RunPolicy.IgnoreSidecars || isPhaseMissing
	switch {
	case isStoppedByCleanup:
		return ""
	case pod.hasExited && usesExitCode && pod.exitCode == 0:
		return corev1.PodSucceeded
	case pod.hasExited && usesExitCode:
		return corev1.PodFailed
	case pod.hasTerminalPhase():
		return pod.phase
	}
	return ""
}

// markSucceededReplicas marks the replicas that have succeeded, whether or not their pods still exist.
func (p *planner) markSucceededReplicas() {
	for _, role := range p.job.Roles {
		replicas := p.getReplicas(role)
		for _, index := range indexset.ParseOrEmpty(p.getStoredReplicaStatus(role).SucceededIndexes) {
			if index < role.Count {
				replicas[index].hasSucceeded = true
			}
		}
		for i, replica := range replicas {
			replicas[i].hasSucceeded = replica.hasSucceeded || p.getResultPhase(replica.pod) == corev1.PodSucceeded
		}
	}
}

func (p *planner) isSuccessPolicyMet() bool {
	if p.job.ReplicaCount == 0 {
		return false
	}
	isOutstanding := func(r replicaState) bool {
		isToleratedFailure := r.Type == p.job.OptionalRole && p.getFailureAction(r) == actionFailJob
		return !r.hasSucceeded && !isToleratedFailure
	}
	leaders := p.getReplicas(p.job.Leader().Role)
	switch {
	case !slices.ContainsFunc(leaders, func(r replicaState) bool { return r.hasSucceeded }):
		return false
	case p.job.RunPolicy.WaitForAllReplicas:
		return !slices.ContainsFunc(p.replicas, func(r replicaState) bool { return r.Type != p.job.ServerRole && isOutstanding(r) })
	case p.job.SuccessPolicy == trainingpod.SucceedOnAnyReplica:
		return true
	case p.job.SuccessPolicy == trainingpod.SucceedOnFirstReplica && leaders[0].hasSucceeded:
		return true
	}
	return !slices.ContainsFunc(leaders, isOutstanding)
}

func (p *planner) completeJob() {
	p.deferTerminalStatus(maxSuccessDelay, p.job.ServerRole)
	if p.terminalStatusDeferred {
		return
	}
	p.setRunningCondition()
	message := fmt.Sprintf("%s %s/%s successfully completed.", p.job.Kind, p.job.Namespace, p.job.Name)
	p.finishJob(v1.JobSucceeded, p.getReason(v1.JobSucceeded), message)
}
