package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/local/node/podruntime"
	"github.com/regatta-ml/regatta/internal/local/podlog"
)

// containerState is one container of an execution, across its restarts.
type containerState struct {
	status            corev1.ContainerStatus
	isInit, isSidecar bool
	current           podruntime.Container // nil unless it has started and its exit is not yet recorded
	restartAt         time.Time            // the end of its backoff
	isInterrupted     bool                 // It was still running when the interruption signalled it.
}

func (c *containerState) isRunning() bool { return c.status.State.Running != nil }

type containerExit struct {
	container  *containerState
	state      corev1.ContainerStateTerminated
	disruption error // set if the node or the machine caused the exit
}

// startDueContainers starts each container that waits neither for an init container nor for its backoff. It returns when
// the next backoff ends, or zero.
func (e *execution) startDueContainers(ctx context.Context, now time.Time) (nextRestartAt time.Time) {
	for _, c := range e.containers {
		switch {
		case c.status.State.Waiting == nil:
		case now.Before(c.restartAt):
			nextRestartAt = getEarlierTime(nextRestartAt, c.restartAt)
		default:
			e.startContainer(ctx, c, now)
		}
		if c.isInit && !c.isSidecar && c.status.State.Terminated == nil {
			break
		}
	}
	return nextRestartAt
}

// startContainer marks a container as running, and ensures that exactly one exit follows, even if the start fails.
func (e *execution) startContainer(ctx context.Context, c *containerState, now time.Time) {
	name, container := c.status.Name, e.runtime.NewContainer(c.status.Name)
	if c.status.LastTerminationState.Terminated != nil {
		c.status.RestartCount++
	}
	c.status.ContainerID, c.status.ImageID = container.GetIDs()
	c.status.Ready, c.status.Started = true, new(true)
	c.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(now)}}
	e.statusUpdateAt = cmp.Or(e.statusUpdateAt, now)

	log, err := e.createLog(name)
	if err != nil {
		e.failStart(c, err, fmt.Errorf("a container's log cannot be created: %w", err))
		return
	}
	e.worker.setLatestRun(name, containerRun{log: log})
	if err := container.Start(ctx, log); err != nil {
		e.failStart(c, errors.Join(err, log.Close()), e.runtime.CheckHost())
		return
	}
	c.current = container
	e.worker.setLatestRun(name, containerRun{log, container})
	go func() { e.exits <- e.waitForExit(c, container, log) }()
}

// failStart queues the exit of a container that could not start. disruption is nil unless the host is known to be the cause.
func (e *execution) failStart(c *containerState, err, disruption error) {
	e.worker.node.exitIfStateDirUnusable(err)
	if isTransient(err) {
		disruption = err
	}
	e.exits <- containerExit{c, corev1.ContainerStateTerminated{ExitCode: 128, Reason: "StartError", Message: err.Error()}, disruption}
}

// waitForExit runs in its own goroutine, so it must not access the fields of c.
func (e *execution) waitForExit(c *containerState, container podruntime.Container, log *podlog.Writer) containerExit {
	state, err := container.Wait()
	err = errors.Join(err, log.Close())
	e.worker.node.exitIfStateDirUnusable(err)
	var disruption error
	if err != nil { // Output that was not stored may have held the result, so the run cannot count as a success.
		state.ExitCode, state.Message = cmp.Or(state.ExitCode, 1), "its output could not be stored: "+err.Error()
		disruption = fmt.Errorf("a container's output cannot be stored: %w", err)
	} else if state.ExitCode != 0 { // The program may have failed because its files are no longer at their paths.
		disruption = e.runtime.CheckHost()
	}
	if state.ExitCode != 0 {
		state.Reason = cmp.Or(state.Reason, "Error")
	}
	state.Reason = cmp.Or(state.Reason, "Completed")
	return containerExit{c, state, disruption}
}

func (e *execution) setPaused(isPaused bool) {
	for _, c := range e.containers {
		if c.current != nil {
			c.current.SetPaused(isPaused)
		}
	}
}

// stopContainers signals the running containers, sidecars last. After the grace period it kills them all.
func (e *execution) stopContainers(now time.Time) {
	isGracePeriodOver := !now.Before(e.killAt)
	hasMainContainer := slices.ContainsFunc(e.containers, func(c *containerState) bool { return c.isRunning() && !c.isSidecar })
	for _, c := range e.containers {
		waitsForMainContainers := c.isSidecar && hasMainContainer && !isGracePeriodOver
		if c.current == nil || waitsForMainContainers {
			continue
		}
		wasRunning := c.current.Stop(isGracePeriodOver)
		if wasRunning && e.willRunAgain() {
			c.isInterrupted = true
		}
	}
}

func (e *execution) recordExit(exit containerExit) {
	c, state, now := exit.container, &exit.state, time.Now()
	state.StartedAt, state.FinishedAt, state.ContainerID = c.status.State.Running.StartedAt, metav1.NewTime(now), c.status.ContainerID
	c.current, c.status.Ready, c.status.Started = nil, false, new(false)
	// During an interruption, a replica may fail because its peer was stopped first, and a handler of SIGTERM may exit 0.
	// SIGKILL alone cannot make a container exit 0, so without a grace period such a container had finished.
	mayHaveFailedWithPeer := e.willRunAgain() && state.ExitCode != 0
	mayHaveHandledSignal := c.isInterrupted && e.hasGracePeriod
	mayRestart := !e.isStopping() || e.willRunAgain()
	switch {
	case mayHaveFailedWithPeer || mayHaveHandledSignal:
		c.status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{}}
	case mayRestart && shouldRestart(e.pod, c.status.Name, state.ExitCode):
		c.status.LastTerminationState = corev1.ContainerState{Terminated: state}
		c.status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
		c.restartAt = now.Add(restartBackoff.GetDelay(int(c.status.RestartCount)))
	default:
		c.status.State = corev1.ContainerState{Terminated: state}
	}
	e.statusUpdateAt = cmp.Or(e.statusUpdateAt, now)
}

// shouldRestart reports whether the restart policy runs the container with a name again after exitCode.
func shouldRestart(pod *corev1.Pod, name string, exitCode int32) bool {
	switch {
	case podstatus.IsSidecar(pod, name):
		return true
	case pod.Spec.RestartPolicy == corev1.RestartPolicyNever:
		return false
	case exitCode != 0:
		return true
	}
	isInit := slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == name })
	return pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && !isInit
}
