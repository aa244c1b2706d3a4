package trainingjob

import (
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/regatta-ml/regatta/api/condition"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/backoff"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
)

const (
	// maxFailureDelay is how long a fatal failure waits for the other replicas. Those that end together are
	// reported in any order, and the job's result must not depend on that order.
	maxFailureDelay = time.Second
	// backoffResetInterval is how long a job must run without a failure for retryBackoff to start again from its initial delay.
	backoffResetInterval = 10 * time.Minute
	maxBackoffRound      = 20
	minRetryableExitCode = 128
	// maxDeadlineSeconds keeps activeDeadlineSeconds from overflowing a time.Duration.
	maxDeadlineSeconds = 1 << 32
)

var retryBackoff = backoff.Exponential{Initial: 250 * time.Millisecond, Max: 5 * time.Minute}

// failureAction is what the state of a replica's pod requires.
type failureAction int

const (
	actionNone failureAction = iota
	// actionReplace replaces a disrupted pod, and unlike actionRetry does not count toward backoffLimit.
	actionReplace
	actionRetry
	actionFailJob
)

func (p *planner) getFailureAction(replica replicaState) failureAction {
	pod, policy := replica.pod, replica.RestartPolicy
	if pod == nil || replica.hasSucceeded {
		return actionNone
	}
	if pod.isDisrupted() {
		isReplaceable := !pod.hasStarted || pod.IsForced || replica.Type == p.job.OptionalRole
		if policy == v1.RestartPolicyNever && !isReplaceable {
			return actionFailJob
		}
		return actionReplace
	}
	isStartFailure := pod.hasFailure() && podstatus.IsStartFailure(pod.failure.ExitCode, pod.failure.Reason)
	hasPermanentExitCode := policy == v1.RestartPolicyExitCode && pod.hasExited && pod.exitCode < minRetryableExitCode
	switch {
	case isStartFailure && p.config.FailUnstartable && p.job.RunPolicy.BackoffLimit == nil:
		return actionFailJob
	case p.getResultPhase(pod) != corev1.PodFailed:
		if pod.restartCount > 0 && p.job.RunPolicy.GroupRestart {
			return actionRetry
		}
		return actionNone
	case policy == v1.RestartPolicyNever || hasPermanentExitCode:
		return actionFailJob
	}
	return actionRetry
}

// groupPodsByAction returns the pods that need each action. A fatal failure in the optional role needs none, unless every
// replica that could make the job succeed has had one.
func (p *planner) groupPodsByAction() (pods [actionFailJob + 1][]*podSummary) {
	isViable := func(r replicaState) bool { return p.getFailureAction(r) != actionFailJob }
	for _, replica := range p.replicas {
		action := p.getFailureAction(replica)
		isTolerated := action == actionFailJob && replica.Type == p.job.OptionalRole &&
			slices.ContainsFunc(p.getReplicas(p.job.Leader().Role), isViable)
		if action != actionNone && !isTolerated {
			pods[action] = append(pods[action], replica.pod)
		}
	}
	return pods
}

// applyFailurePolicy replaces the pods that have failed or were disrupted, restarts the whole group, or fails the job.
func (p *planner) applyFailurePolicy() {
	pods := p.groupPodsByAction()
	podsToReplace, retryCount := slices.Concat(pods[actionReplace], pods[actionRetry]), int32(len(pods[actionRetry]))
	restartsGroup, previousRetries := false, p.status.Retries
	if p.job.RunPolicy.GroupRestart {
		// When one pod of a group stops, the others fail because of it, with any exit code.
		isDisrupted := len(pods[actionReplace]) > 0 || p.hasMissingPod()
		restartsGroup, retryCount = isDisrupted || retryCount > 0, min(retryCount, 1)
		if isDisrupted {
			retryCount = 0
		}
	} else {
		p.countContainerRestarts()
	}

	limit, retries := p.job.RunPolicy.BackoffLimit, p.status.Retries
	doRestartsReachLimit := limit != nil && retries > previousRetries && retries >= *limit
	doRetriesExceedLimit := limit != nil && retryCount > 0 && retries+retryCount > *limit
	switch {
	case len(pods[actionFailJob]) > 0 && !restartsGroup:
		p.failJobForPod(findRootCause(pods[actionFailJob]))
	case doRestartsReachLimit || doRetriesExceedLimit:
		message := fmt.Sprintf("Job %s has failed because it has reached the specified backoff limit", p.job.Name)
		p.failJob(p.getReason(v1.JobFailed), message, "")
	case restartsGroup:
		p.recordRestart(podsToReplace, retryCount)
		p.startNewAttempt()
	case len(podsToReplace) > 0:
		p.recordRestart(podsToReplace, retryCount)
		for _, pod := range podsToReplace {
			p.releaseReplica(pod)
		}
	}
}

// releaseReplica dismisses a replica's current pod, so that it gets a new one once that has been deleted.
func (p *planner) releaseReplica(pod *podSummary) {
	replica := p.findReplica(pod)
	replica.pod = nil
	if !pod.isDeleted {
		replica.conflictingPod = pod
	}
	p.dismissPod(pod)
}

// countContainerRestarts adds the kubelet's new restarts to status.retries.
func (p *planner) countContainerRestarts() {
	counts := map[types.UID]int32{}
	for _, replica := range p.replicas {
		if pod := replica.pod; pod != nil && pod.restartCount > 0 {
			previousCount := p.status.PodRestarts[pod.uid]
			p.status.Retries += max(pod.restartCount-previousCount, 0)
			if !pod.isDeleted {
				counts[pod.uid] = max(pod.restartCount, previousCount)
			}
		}
	}
	p.status.PodRestarts = counts
}

// hasMissingPod reports whether a running pod was deleted while no controller was watching.
func (p *planner) hasMissingPod() bool {
	if len(p.stalePods) > 0 || !p.storedStatus.Is(v1.JobRunning) {
		return false
	}
	return slices.ContainsFunc(p.job.Roles, func(role *trainingpod.Role) bool {
		presentCount := 0
		for _, replica := range p.getReplicas(role) {
			if replica.pod != nil || replica.hasSucceeded {
				presentCount++
			}
		}
		stored := p.getStoredReplicaStatus(role)
		return presentCount < min(int(stored.Active+stored.Succeeded), role.Count)
	})
}

// recordRestart sets the Restarting condition, adds retryCount to status.retries and starts the backoff.
func (p *planner) recordRestart(pods []*podSummary, retryCount int32) {
	cause := "a pod was deleted"
	if len(pods) > 0 {
		cause = describePodEnd(findRootCause(pods))
	}
	condition.Remove(&p.status.Conditions, v1.JobRunning)
	p.setCondition(v1.JobRestarting, p.describeJob("is restarting because "+cause+"."))
	p.skipThrottle = true
	p.status.Retries += retryCount
	// Failures during a backoff share it, or a thousand simultaneous failures would cause the longest delay.
	if retryCount == 0 || p.isBackingOff() {
		return
	}
	var round int32
	if previous := p.status.Backoff; previous != nil && p.now.Sub(previous.Until.Time) < backoffResetInterval {
		round = min(max(previous.Round, 0)+1, maxBackoffRound)
	}
	until := p.now.Add(retryBackoff.GetDelay(int(round))).Truncate(time.Microsecond)
	p.status.Backoff = &v1.Backoff{Round: round, Until: metav1.NewMicroTime(until)}
}

func (p *planner) isBackingOff() bool {
	return p.status.Backoff != nil && !p.hasReached(p.status.Backoff.Until.Time)
}

// findRootCause returns the pod whose end most likely caused that of the others.
func findRootCause(pods []*podSummary) *podSummary {
	if i := slices.IndexFunc(pods, (*podSummary).isDisrupted); i >= 0 {
		return pods[i]
	}
	return slices.MinFunc(pods, compareFailures)
}

func describePodEnd(pod *podSummary) string {
	switch {
	case pod.isDisrupted() && pod.nodeName != "":
		return fmt.Sprintf("pod %s was disrupted on node %s: %s", pod.name, pod.nodeName, pod.DisruptionReason)
	case pod.isDisrupted():
		return fmt.Sprintf("pod %s was disrupted: %s", pod.name, pod.DisruptionReason)
	case pod.hasFailure():
		return pod.failure.String()
	}
	return pod.name + " was restarted"
}

// enforceActiveDeadline fails a job that has been active for activeDeadlineSeconds.
func (p *planner) enforceActiveDeadline() {
	seconds := p.job.RunPolicy.ActiveDeadlineSeconds
	if seconds == nil || *seconds < 0 || p.isPaused {
		return
	}
	start := p.status.StartTime.Time
	if p.runnableSince.After(start) {
		start = p.runnableSince
	}
	deadline := start.Add(time.Duration(min(*seconds, maxDeadlineSeconds)) * time.Second)
	p.setTimer(deadline)
	if p.hasReached(deadline) {
		// Kubeflow fixes the reason of Failed, so FailureTarget carries the cause. Failed must stay last, where kubectl reads it.
		message := fmt.Sprintf("Job %s has failed because it was active longer than specified deadline", p.job.Name)
		p.setFinalCondition(v1.JobConditionType(batchv1.JobFailureTarget), batchv1.JobReasonDeadlineExceeded, message)
		p.failJob(p.getReason(v1.JobFailed), message, "")
	}
}

func (p *planner) failJobForPod(pod *podSummary) {
	p.deferTerminalStatus(maxFailureDelay, "")
	if p.terminalStatusDeferred {
		return
	}
	reason, cause := p.getReason(v1.JobFailed), describePodEnd(pod)
	if pod.isDisrupted() && p.job.Kind == v1.MPIJobKind {
		reason = "MPIJobEvicted"
	}
	p.failJob(reason, p.describeJob("has failed because "+cause), cause)
}

// failJob appends the job's first failure to message, unless it reads the same as the cause that message quotes.
func (p *planner) failJob(reason, message, cause string) {
	p.recordFirstFailure()
	if first := p.status.FirstFailure; first != nil && first.String() != cause {
		message += ". The first failure: " + first.String()
	}
	p.finishJob(v1.JobFailed, reason, message)
}

func (p *planner) failValidation(cause string) {
	message := p.describeJob("has failed because its spec is invalid: " + podstatus.TruncateMessage(cause))
	p.finishJob(v1.JobFailed, p.getReason(reasonFailedValidation), message)
}

// recordFirstFailure sets status.firstFailure, except while the terminal status is deferred, when an earlier failure may appear.
func (p *planner) recordFirstFailure() {
	stored := p.storedStatus
	if p.status.FirstFailure != nil || stored.Is(v1.JobSuspended) || p.terminalStatusDeferred {
		return
	}
	var failedPods []*podSummary
	for _, pod := range p.ownedPods {
		isStoppedByCleanup := pod.IsTerminatedByController && stored.Finished()
		hasOwnFailure := pod.hasFailure() && !pod.isDisrupted() && !isStoppedByCleanup
		if hasOwnFailure && pod.attempt == stored.Attempt && !slices.Contains(stored.DismissedPods, pod.uid) {
			failedPods = append(failedPods, pod)
		}
	}
	if len(failedPods) > 0 {
		p.status.FirstFailure = new(slices.MinFunc(failedPods, compareFailures).failure.ReplicaFailure)
	}
}
