// Package podruntime defines the interface between the node's container state machine and the runtimes that start
// containers, and holds what every runtime needs to implement it.
package podruntime

import (
	"context"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Runtime runs the containers of one execution of a pod. FetchImages, Prepare and Cleanup are called once each, in that
// order. Cleanup is called unless FetchImages failed or was cancelled.
type Runtime interface {
	// CheckHost returns an error if the state of the machine, and not the pod's spec, prevents the pod from running.
	CheckHost() error
	// FetchImages makes the pod's images available, and calls onPull before it waits for a registry.
	FetchImages(ctx context.Context, onPull func(image string)) *SetupError
	// Prepare creates the pod's volumes afresh and resolves the configuration of each container.
	Prepare(ctx context.Context) error
	// NewContainer returns the next run of a prepared container, not yet started.
	NewContainer(name string) Container
	// Cleanup is called once no container runs.
	Cleanup(ctx context.Context)
}

// Container is one run of a container. Stop, SetPaused, Wait and Exec require a successful Start.
type Container interface {
	// GetIDs returns the ContainerID and the ImageID for the container's status.
	GetIDs() (containerID, imageID string)
	// Start returns once the command has started. Its output is copied to log until Wait returns.
	Start(ctx context.Context, log io.Writer) error
	// Stop sends the stop signal, only once, or SIGKILL if kill is true. It reports whether the main process was still running.
	Stop(kill bool) bool
	// SetPaused suspends or resumes the container's processes.
	SetPaused(isPaused bool)
	// Wait returns the exit once no process of the container runs. An error means that its output could not be stored.
	Wait() (corev1.ContainerStateTerminated, error)
	// Exec starts another command in the container.
	Exec(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) (*exec.Cmd, error)
}

// SetupError fails a pod, before any container has started, with one of Kubernetes' reasons.
type SetupError struct{ Container, Reason, Message string }

func (e *SetupError) Error() string { return e.Message }

// GetExitCode returns the exit code of a process as a shell reports it: 128 plus the number of a signal that killed it.
func GetExitCode(state *os.ProcessState) int32 {
	if status, _ := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int32(status.Signal())
	}
	return int32(state.ExitCode())
}

// Latch is a flag that can be set but not cleared, and for which goroutines can wait.
type Latch struct {
	// Done is closed by the first call of Set.
	Done <-chan struct{}
	Set  func()
}

// NewLatch returns a latch that is not set.
func NewLatch() Latch {
	done := make(chan struct{})
	return Latch{Done: done, Set: sync.OnceFunc(func() { close(done) })}
}

// IsSet reports whether Set has been called.
func (l Latch) IsSet() bool {
	select {
	case <-l.Done:
		return true
	default:
		return false
	}
}

// Wait reports whether the latch is set within timeout.
func (l Latch) Wait(timeout time.Duration) bool {
	if timeout > 0 {
		select {
		case <-l.Done:
		case <-time.After(timeout):
		}
	}
	return l.IsSet()
}
