package trainingjob

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/api/condition"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
)

// The Waiting condition has one of these reasons, or a pod's own, such as Unschedulable.
const (
	reasonNameTaken       = "NameTaken"
	reasonPodGroupPending = "PodGroupPending"
	reasonPodPending      = "PodPending"
	reasonPodStuck        = "PodStuck"
	reasonSidecarRunning  = "SidecarRunning"
	// reasonFailedCreate is followed by the child's kind.
	reasonFailedCreate = "FailedCreate"
	// reasonFailedValidation follows the job's kind. It is also a reason of the Failed condition.
	reasonFailedValidation = "FailedValidation"
)

// blockedReason explains why a job or a pod makes no progress. The zero value means that it is not blocked.
type blockedReason struct{ reason, message string }

// reportBlocked sets the cause of the Waiting condition, unless one is already set.
func (p *planner) reportBlocked(reason, format string, args ...any) {
	if p.blocked.reason == "" {
		p.blocked = blockedReason{reason, fmt.Sprintf(format, args...)}
	}
}

func (p *planner) updateWaitingCondition() {
	blocked := p.blocked
	if p.blockedErr != nil && !p.status.Is(v1.JobSuspended) {
		blocked = blockedReason{reasonFailedCreate + p.blockedErr.kind, p.blockedErr.Error()}
	}
	if blocked.reason == "" || p.status.Finished() {
		condition.Remove(&p.status.Conditions, v1.JobWaiting)
		return
	}
	condition.Set(&p.status.Conditions, v1.JobWaiting, true, blocked.reason, p.describeJob("is waiting: "+blocked.message), p.now)
}

// updateRunningCondition sets Running once a pod of the leader's role runs. A restarting job needs all its replicas to start.
func (p *planner) updateRunningCondition() {
	isRunning := func(r replicaState) bool { return r.pod != nil && r.pod.phase == corev1.PodRunning }
	isStarting := func(r replicaState) bool { return !r.hasSucceeded && !r.hasStartedPod() }
	isStillRestarting := p.status.Is(v1.JobRestarting) && slices.ContainsFunc(p.replicas, isStarting)
	if !isStillRestarting && slices.ContainsFunc(p.getReplicas(p.job.Leader().Role), isRunning) {
		p.setRunningCondition()
	}
}

func (p *planner) setRunningCondition() {
	condition.Remove(&p.status.Conditions, v1.JobRestarting)
	p.setCondition(v1.JobRunning, fmt.Sprintf("%s %s/%s is running.", p.job.Kind, p.job.Namespace, p.job.Name))
}

// deferTerminalStatus postpones the end of the job by at most maxDelay, while a replica outside ignoredRole has an active pod.
func (p *planner) deferTerminalStatus(maxDelay time.Duration, ignoredRole v1.ReplicaType) {
	isActive := func(r replicaState) bool { return r.Type != ignoredRole && r.pod != nil && r.pod.isActive() }
	deadline := cmp.Or(p.deferredSince, p.now).Add(maxDelay)
	if !p.hasReached(deadline) && slices.ContainsFunc(p.replicas, isActive) {
		p.terminalStatusDeferred, p.keepDeletedPods = true, true
		p.setTimer(deadline)
	}
}

// finishJob is the only way in which a job finishes.
func (p *planner) finishJob(conditionType v1.JobConditionType, reason, message string) {
	p.status.CompletionTime, p.status.Backoff = &metav1.Time{Time: p.now}, nil
	p.setFinalCondition(conditionType, reason, message)
}

// setFinalCondition sets a condition under which the job is neither running nor restarting.
func (p *planner) setFinalCondition(conditionType v1.JobConditionType, reason, message string) {
	condition.Remove(&p.status.Conditions, v1.JobRestarting)
	condition.SetFinal(&p.status.Conditions, conditionType, reason, message, p.now)
}

func (p *planner) setCondition(conditionType v1.JobConditionType, message string) {
	condition.Set(&p.status.Conditions, conditionType, true, p.getReason(conditionType), message, p.now)
}

// getReason returns a reason in Kubeflow's form, such as TFJobRunning.
func (p *planner) getReason(suffix v1.JobConditionType) string { return p.job.Kind + string(suffix) }

// describeJob returns a message whose subject is the job.
func (p *planner) describeJob(predicate string) string {
	return p.job.Kind + " " + p.job.Name + " " + predicate
}
