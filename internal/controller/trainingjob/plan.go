package trainingjob

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/regatta-ml/regatta/api/condition"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/kueue"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
)

// observedState is the whole input of planJob.
type observedState struct {
	childSnapshot
	jobHistory
	config       *Config
	job          *trainingpod.Job
	storedStatus *v1.JobStatus
	// runnableSince and isPaused are the result of Config.RunnableSince.
	runnableSince time.Time
	isPaused      bool
}

// jobHistory holds the results of earlier reconciles that affect a plan.
type jobHistory struct {
	firstObservedAt time.Time
	// deferredSince is when plan.terminalStatusDeferred became true.
	deferredSince time.Time
	// blockedErr is the error of the latest creation if a retry can succeed, and invalidSpecErr if none can.
	blockedErr, invalidSpecErr *createError
}

// plan is a job's next status, and the writes that follow it.
type plan struct {
	status v1.JobStatus
	// skipThrottle means that status must be stored now, before any other write.
	skipThrottle bool
	// keepDeletedPods means that status does not account for the deleted pods yet.
	keepDeletedPods        bool
	terminalStatusDeferred bool
	requeueAt              time.Time

	removals                             []removal
	resourcesToCreate, resourcesToUpdate []*trainingpod.ChildResource
	podsToCreate                         []trainingpod.Replica
	gangSize                             int
	gangSizeUpdates                      []gangSizeUpdate
}

func (p *plan) hasCreations() bool { return len(p.resourcesToCreate)+len(p.podsToCreate) > 0 }

func (p *plan) scheduleRequeue(at time.Time) {
	if p.requeueAt.IsZero() || at.Before(p.requeueAt) {
		p.requeueAt = at
	}
}

// replicaState is a replica with its pod and its result.
type replicaState struct {
	trainingpod.Replica
	// pod is the replica's current pod. conflictingPod has the replica's name, but is stale or has another owner.
	pod, conflictingPod *podSummary
	// hasFailed means a permanent failure, and is set only once the job has finished.
	hasSucceeded, hasFailed bool
}

type planner struct {
	observedState
	plan
	now time.Time
	// replicas is indexed by rank.
	replicas  []replicaState
	ownedPods []*podSummary
	// stalePods are the owned pods that belong to earlier attempts or are dismissed.
	stalePods     []*podSummary
	dismissedUIDs map[types.UID]bool
	blocked       blockedReason
}

// planJob computes the plan of a job. It has no side effects.
func planJob(observed observedState, now time.Time) plan {
	p := &planner{observedState: observed, status: *observed.storedStatus.DeepCopy(), now: now}
	if !p.status.Is(v1.JobCreated) && !p.status.Finished() {
		p.setCondition(v1.JobCreated, p.describeJob("is created."))
	}
	p.assignPods()
	p.markSucceededReplicas()
	if !p.status.Finished() {
		p.planUnfinishedJob()
	}
	p.recordFirstFailure()
	if p.status.Finished() {
		p.markFinalReplicaStates()
		p.cleanUpFinishedJob()
	} else {
		p.deleteStalePods()
	}
	p.handleStuckTerminatingPods()
	p.pruneDismissedPods()
	p.updateReplicaStatuses()
	p.updateWaitingCondition()
	p.skipThrottle = p.skipThrottle || p.blockedErr != nil || p.requiresImmediateWrite()
	p.planGangSize()
	return p.plan
}

// requiresImmediateWrite reports whether the status holds a transition, or a fact whose evidence is about to be destroyed.
func (p *planner) requiresImmediateWrite() bool {
	status, stored := &p.status, p.storedStatus
	hasTransition := status.Finished() != stored.Finished() || status.Is(v1.JobSuspended) != stored.Is(v1.JobSuspended)
	hasRestart := status.Attempt != stored.Attempt || status.Retries != stored.Retries
	hasRemoval := len(p.removals) > 0 || p.deletedPodCount > 0
	return hasTransition || hasRestart || hasRemoval
}

// assignPods sorts the pods into replicas, ownedPods and stalePods.
func (p *planner) assignPods() {
	p.replicas = make([]replicaState, 0, p.job.ReplicaCount)
	for replica := range p.job.AllReplicas {
		p.replicas = append(p.replicas, replicaState{Replica: replica})
	}
	p.dismissedUIDs = map[types.UID]bool{}
	for _, uid := range p.status.DismissedPods {
		p.dismissedUIDs[uid] = true
	}
	jobUID, canScaleDown := p.job.Object.GetUID(), len(p.job.Roles) > 0 && !p.status.Finished()
	for _, pod := range p.pods {
		replica := p.findReplica(pod)
		if pod.ownerUID == jobUID {
			p.ownedPods = append(p.ownedPods, pod)
			switch {
			case p.dismissedUIDs[pod.uid], replica == nil && canScaleDown:
				p.dismissPod(pod)
			case pod.attempt < p.status.Attempt:
				p.stalePods = append(p.stalePods, pod)
			case replica != nil && replica.pod == nil:
				replica.pod = pod
				continue
			}
		}
		if replica != nil && !pod.isDeleted {
			replica.conflictingPod = pod
		}
	}
}

// findReplica returns the replica that a pod's labels name, or nil.
func (p *planner) findReplica(pod *podSummary) *replicaState {
	for _, role := range p.job.Roles {
		if role.Label == pod.roleLabel && 0 <= pod.index && pod.index < role.Count {
			return &p.replicas[role.FirstRank+pod.index]
		}
	}
	return nil
}

func (p *planner) getReplicas(role *trainingpod.Role) []replicaState {
	return p.replicas[role.FirstRank : role.FirstRank+role.Count]
}

// dismissPod marks a pod for deletion, and makes later reconciles ignore its result.
func (p *planner) dismissPod(pod *podSummary) {
	p.stalePods = append(p.stalePods, pod)
	if !p.dismissedUIDs[pod.uid] && pod.uid != "" {
		p.dismissedUIDs[pod.uid] = true
		p.status.DismissedPods = append(p.status.DismissedPods, pod.uid)
	}
}

// pruneDismissedPods keeps the latest of the deleted dismissed pods, two for each replica, until the job finishes. A controller
// that lost the response to a write, or that overlaps this one, may still hold such a pod and would count it again.
func (p *planner) pruneDismissedPods() {
	if len(p.status.DismissedPods) == 0 {
		return
	}
	exists := map[types.UID]bool{}
	for _, pod := range p.ownedPods {
		exists[pod.uid] = !pod.isDeleted
	}
	remainingCount := 2 * p.job.ReplicaCount
	if p.status.Finished() {
		remainingCount = 0
	}
	var kept []types.UID
	for _, uid := range slices.Backward(p.status.DismissedPods) {
		if !exists[uid] {
			remainingCount--
		}
		if exists[uid] || remainingCount >= 0 {
			kept = append(kept, uid)
		}
	}
	slices.Reverse(kept)
	p.status.DismissedPods = kept
}

func (p *planner) planUnfinishedJob() {
	hasStarted := len(p.ownedPods) > 0 || p.status.StartTime != nil
	switch {
	case len(p.job.Problems) > 0 && !hasStarted && !p.status.Is(v1.JobSuspended):
		p.failValidation(p.job.Problems.String())
	case p.isSuccessPolicyMet():
		p.completeJob()
	case !ptr.Deref(p.job.RunPolicy.Suspend, false):
		p.resumeJob()
		p.planActiveJob()
	case !p.status.Is(v1.JobSuspended):
		if hasStarted {
			p.startNewAttempt()
		}
		message := p.describeJob(kueue.DescribeSuspension(kueue.GetQueueName(p.job.Object)) + ".")
		p.setFinalCondition(v1.JobSuspended, p.getReason(v1.JobSuspended), message)
	}
}

func (p *planner) resumeJob() {
	if p.status.Is(v1.JobSuspended) {
		condition.Set(&p.status.Conditions, v1.JobSuspended, false, p.job.Kind+"Resumed", p.describeJob("is resumed."), p.now)
		p.status.StartTime = &metav1.Time{Time: p.now}
	}
	p.status.StartTime = cmp.Or(p.status.StartTime, &metav1.Time{Time: p.firstObservedAt})
}

func (p *planner) planActiveJob() {
	p.enforceActiveDeadline()
	switch {
	case p.status.Finished():
	case len(p.job.Problems) > 0:
		p.keepDeletedPods = true
		p.reportBlocked(p.getReason(reasonFailedValidation), "its pods are left unchanged until its spec is fixed: %s", p.job.Problems)
	case p.invalidSpecErr != nil:
		p.failValidation(p.invalidSpecErr.Error())
	default:
		p.applyFailurePolicy()
		if !p.status.Finished() && !p.terminalStatusDeferred {
			p.planCreations()
			p.updateRunningCondition()
		}
	}
}

// startNewAttempt makes every pod stale, so that every replica runs again.
func (p *planner) startNewAttempt() {
	p.status.Attempt++
	p.stalePods = p.ownedPods
	for i := range p.replicas {
		p.replicas[i] = replicaState{Replica: p.replicas[i].Replica}
	}
}

func (p *planner) hasReached(deadline time.Time) bool { return !p.now.Before(deadline) }

// setTimer requeues the job at deadline, unless that has been reached.
func (p *planner) setTimer(deadline time.Time) {
	if !p.hasReached(deadline) {
		p.scheduleRequeue(deadline)
	}
}
