package trainingjob

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/regatta-ml/regatta/internal/render/trainingpod"
)

// gangSizeUpdate is a write of wellknown.AnnotationGangSize to one version of a pod.
type gangSizeUpdate struct {
	pod  *podSummary
	size int
}

const nameTakenFormat = "%s already exists and is not owned by this job; it may belong to an earlier job of the same name"

// planCreations plans the missing child resources and pods, the leader first.
func (p *planner) planCreations() {
	areResourcesReady := p.planChildResources()
	isOfEarlierAttempt := func(pod *podSummary) bool { return !pod.isDeleted && pod.attempt < p.status.Attempt }
	canCreate := areResourcesReady && !p.isBackingOff() && !slices.ContainsFunc(p.stalePods, isOfEarlierAttempt)
	for rank, replica := range p.replicas {
		if replica.hasSucceeded {
			continue
		}
		switch conflictingPod := replica.conflictingPod; {
		case replica.pod != nil:
			p.reportBlockedPod(replica.pod)
		case conflictingPod == nil && canCreate:
			p.podsToCreate = append(p.podsToCreate, replica.Replica)
		case conflictingPod != nil && conflictingPod.ownerUID != p.job.Object.GetUID():
			p.reportBlocked(reasonNameTaken, nameTakenFormat, conflictingPod.getKey())
		}
		if rank == 0 && p.job.StartsLeaderFirst() && !replica.hasStartedPod() {
			canCreate = false
		}
	}
}

func (p *planner) reportBlockedPod(pod *podSummary) {
	if pod.pendingReason.message != "" {
		p.reportBlocked(cmp.Or(pod.pendingReason.reason, reasonPodPending), "%s: %s", pod.name, pod.pendingReason.message)
	} else if pod.hasRunningSidecar {
		p.reportBlocked(reasonSidecarRunning,
			"the main container of %s has exited, but another is still running; make it a native sidecar or set runPolicy.ignoreSidecars", pod.name)
	}
}

// planChildResources plans the writes of the child resources, and returns whether they allow the creation of pods.
func (p *planner) planChildResources() (isReady bool) {
	isReady = true
	desired := make(map[trainingpod.ChildKey]bool, len(p.job.ChildResources))
	for _, child := range p.job.ChildResources {
		desired[child.ChildKey] = true
		observed, exists := p.resources[child.ChildKey]
		switch {
		case !exists:
			p.resourcesToCreate = append(p.resourcesToCreate, child)
		case observed.ownerUID != p.job.Object.GetUID():
			if !child.CanUseExisting() {
				isReady = false
				p.reportBlocked(reasonNameTaken, nameTakenFormat, child)
			}
		case observed.digest != child.Digest && observed.uid != "":
			p.resourcesToUpdate = append(p.resourcesToUpdate, child)
		}
		needsAdmission := child.Kind == trainingpod.PodGroupKind && p.config.GangScheduler == trainingpod.SchedulerVolcano
		isAdmitted := observed.phase != "" && observed.phase != "Pending"
		if needsAdmission && !isAdmitted {
			isReady = false
			p.reportBlocked(reasonPodGroupPending, "Volcano has not admitted %s", child)
		}
	}
	p.deleteChildResources(func(key trainingpod.ChildKey) bool { return key.CanDeleteBeforeJob() && !desired[key] })
	return isReady
}

// planGangSize keeps the gang size of the pending pods current on a loopback cluster, whose node starts them together.
func (p *planner) planGangSize() {
	if !p.config.Loopback || len(p.job.Problems) > 0 {
		return
	}
	// The size follows the stored counts, so the status throttle also bounds the patches while many replicas end.
	status := p.storedStatus
	if p.skipThrottle {
		status = &p.status
	}
	p.gangSize = p.job.GetGangSize(status)
	isRemoved := make(map[types.UID]bool, len(p.removals))
	for _, removal := range p.removals {
		isRemoved[removal.uid] = true
	}
	for _, replica := range p.replicas {
		pod := replica.pod
		if pod == nil || pod.uid == "" || isRemoved[pod.uid] {
			continue
		}
		if pod.phase == corev1.PodPending && !pod.IsInterrupted() && int(pod.gangSize) != p.gangSize {
			p.gangSizeUpdates = append(p.gangSizeUpdates, gangSizeUpdate{pod, p.gangSize})
		}
	}
}
