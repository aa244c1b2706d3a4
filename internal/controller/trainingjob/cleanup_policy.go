package trainingjob

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
)

// stuckPodTimeout is how long a pod may outlast its grace period before the Waiting condition reports it.
const stuckPodTimeout = 2 * time.Second

// removal is a write that deletes an object or terminates a pod.
type removal struct {
	method removalMethod
	target trainingpod.ChildKey
	uid    types.UID
}

type removalMethod int

const (
	methodDelete removalMethod = iota
	methodForceDelete
	methodTerminate
	methodTerminateCrashLoop
)

func (p *planner) removePod(method removalMethod, pod *podSummary) {
	isRedundant := pod.isTerminating() && method != methodForceDelete
	if pod.uid != "" && !pod.isDeleted && !isRedundant {
		p.removals = append(p.removals, removal{method, pod.getKey(), pod.uid})
	}
}

func (p *planner) deleteChildResources(shouldDelete func(trainingpod.ChildKey) bool) {
	for key, resource := range p.resources {
		if resource.ownerUID == p.job.Object.GetUID() && resource.uid != "" && shouldDelete(key) {
			p.removals = append(p.removals, removal{methodDelete, key, resource.uid})
		}
	}
}

// deleteStalePods deletes what an unfinished job no longer needs. A pod that has ended is kept during the backoff
// of its replacement, so that its log can be read.
func (p *planner) deleteStalePods() {
	isSuspended := p.status.Is(v1.JobSuspended)
	keepsEndedPods := !isSuspended && p.isBackingOff()
	if keepsEndedPods {
		p.setTimer(p.status.Backoff.Until.Time)
	}
	for _, pod := range p.stalePods {
		if !keepsEndedPods || pod.isActive() {
			p.removePod(methodDelete, pod)
		}
	}
	if isSuspended {
		p.deleteChildResources(trainingpod.ChildKey.CanDeleteBeforeJob)
	}
}

// cleanUpFinishedJob applies cleanPodPolicy, stopReplicasAfterSeconds and ttlSecondsAfterFinished, however the job finished.
func (p *planner) cleanUpFinishedJob() {
	policy, deletesActivePods := p.getCleanPodPolicy(), p.deletesActivePods()
	hasAwaitedPod := false
	for _, pod := range p.ownedPods {
		replica := p.findReplica(pod)
		if replica != nil && replica.pod != pod {
			replica = nil
		}
		if pod.isActive() && p.isAwaited(replica) {
			hasAwaitedPod = true
		}
		isUnscheduled := pod.nodeName == "" && !pod.hasStarted
		switch {
		case policy == v1.CleanPodPolicyAll, deletesActivePods && pod.isActive():
			p.removePod(methodDelete, pod)
		case !pod.isActive():
		case isUnscheduled && policy != v1.CleanPodPolicyNone: // The pod has no log, and a deadline would not stop it.
			p.removePod(methodDelete, pod)
		case !pod.IsTerminatedByController:
			p.planTermination(pod, replica)
		}
	}
	p.deleteChildResources(func(key trainingpod.ChildKey) bool {
		if deletesActivePods {
			return key.CanDeleteBeforeJob()
		}
		return key.AffectsScheduling()
	})

	expiry, hasTTL := v1.ExpireTime(p.job.RunPolicy, &p.status)
	isTTLPostponed := hasAwaitedPod && p.config.Loopback // Locally the TTL only frees storage, which can wait.
	if !hasTTL || isTTLPostponed || ptr.Deref(p.job.RunPolicy.Suspend, false) {
		return
	}
	p.setTimer(expiry)
	if p.hasReached(expiry) {
		job := trainingpod.ChildKey{GroupVersionKind: p.job.GroupVersionKind(), Name: p.job.Name}
		p.removals = []removal{{methodDelete, job, p.job.Object.GetUID()}}
	}
}

// planTermination terminates an active pod of a finished job once it is unneeded or its stop timeout has passed.
// replica is nil if the pod is not a replica's current one.
func (p *planner) planTermination(pod *podSummary, replica *replicaState) {
	if p.getCleanPodPolicy() == v1.CleanPodPolicyNone || !p.isUnneeded(replica) {
		timeout := p.config.StopAfter
		hasTimeout := timeout > 0 && !p.isAwaited(replica)
		if seconds := p.job.RunPolicy.StopReplicasAfterSeconds; seconds != nil {
			timeout, hasTimeout = time.Duration(*seconds)*time.Second, true
		}
		if !hasTimeout || p.status.CompletionTime == nil {
			return
		}
		if deadline := p.status.CompletionTime.Add(timeout); !p.hasReached(deadline) {
			p.setTimer(deadline)
			return
		}
	}
	if replica != nil && replica.hasFailed {
		p.removePod(methodTerminateCrashLoop, pod)
	} else {
		p.removePod(methodTerminate, pod)
	}
}

// isUnneeded reports whether nothing that a replica of a finished job does can matter any more. replica may be nil.
func (p *planner) isUnneeded(replica *replicaState) bool {
	if replica == nil || p.status.Is(v1.JobFailed) {
		return true
	}
	hasResult := replica.hasFailed || p.getResultPhase(replica.pod) != ""
	return hasResult || replica.Type == p.job.ServerRole || replica.Type == p.job.StopOnSuccessRole
}

func (p *planner) getCleanPodPolicy() v1.CleanPodPolicy {
	return cmp.Or(ptr.Deref(p.job.RunPolicy.CleanPodPolicy, ""), p.config.CleanPodPolicy)
}

// deletesActivePods reports whether cleanPodPolicy deletes the pods that still run when the job finishes.
func (p *planner) deletesActivePods() bool {
	policy := p.getCleanPodPolicy()
	return policy == v1.CleanPodPolicyAll || policy == v1.CleanPodPolicyRunning
}

// handleStuckTerminatingPods reports the pods whose node no longer responds, and applies forceDeleteAfterSeconds.
func (p *planner) handleStuckTerminatingPods() {
	var stuckPods []*podSummary
	for _, pod := range p.ownedPods {
		if pod.isDeleted || !pod.isTerminating() {
			continue
		}
		if seconds := p.job.RunPolicy.ForceDeleteAfterSeconds; seconds != nil && *seconds >= 0 {
			forceAt := pod.deletionDeadline.Add(time.Duration(*seconds) * time.Second)
			p.setTimer(forceAt)
			if p.hasReached(forceAt) {
				p.removePod(methodForceDelete, pod)
			}
		}
		stuckAt := pod.deletionDeadline.Add(stuckPodTimeout)
		p.setTimer(stuckAt)
		if p.hasReached(stuckAt) {
			stuckPods = append(stuckPods, pod)
		}
	}
	if len(stuckPods) > 0 { // A stuck pod overrides any other cause of waiting.
		pod := slices.MinFunc(stuckPods, func(a, b *podSummary) int { return cmp.Compare(a.name, b.name) })
		p.blocked = blockedReason{reasonPodStuck, fmt.Sprintf("pod %s is still terminating on node %s after its grace period; "+
			"if the node is down, force-delete the pod or set runPolicy.forceDeleteAfterSeconds", pod.name, pod.nodeName)}
	}
}
