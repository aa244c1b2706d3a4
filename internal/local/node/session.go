package node

import (
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/node/container"
	"github.com/regatta-ml/regatta/internal/local/node/podruntime"
)

// Session is a connected command, on whose behalf pods run.
type Session struct {
	node       *Node
	submitter  *submitter
	objects    []types.UID // what the command submitted
	sharedGPUs map[types.UID]string
	// isDefault makes the session run every object that is not attached to a command, as regatta up does.
	isDefault bool
	engine    *container.Engine // nil if containers run as processes

	reply     func(local.Reply)
	sentNotes sync.Map
	// running counts the admitted pods, and the containers that are being removed.
	running     sync.WaitGroup
	startTime   time.Time
	clock       *pauseClock
	ended       podruntime.Latch
	gracePeriod time.Duration // set before ended is
}

// Attach starts a session for a command. reply sends the command its notes, each only once, and its failures.
func (n *Node) Attach(ctx context.Context, host local.Host, reply func(local.Reply)) *Session {
	s := &Session{
		node: n, submitter: n.newSubmitter(ctx, host.SubmitterContext), objects: host.Objects, sharedGPUs: host.SharedGPUs,
		isDefault: host.StandIn, reply: reply, startTime: getWallTime(), clock: newPauseClock(getWallTime), ended: podruntime.NewLatch(),
	}
	s.submitter.DirInfo, _ = os.Stat(s.submitter.Dir) // CheckDirectory reports an error.
	go s.clock.runHeartbeat(s.ended)
	if host.Engine != nil {
		s.engine = &container.Engine{
			Engine: *host.Engine, State: n.State, Env: s.submitter.Env, Supervisor: n.supervisor, Note: s.note, Removals: &s.running,
		}
		s.engine.RemoveOrphans(ctx)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.isShuttingDown {
		n.sessions = append(n.sessions, s)
		n.scheduleLocked()
	}
	for _, w := range n.workers { // A disrupted pod need not finish its backoff.
		w.notify()
	}
	return s
}

// Detach interrupts the session's pods, each with at most gracePeriod, and returns when they have stopped. They record no
// exit, and start afresh in the next session that serves them.
func (s *Session) Detach(gracePeriod time.Duration) {
	n := s.node
	n.mu.Lock()
	n.sessions = slices.DeleteFunc(n.sessions, func(other *Session) bool { return other == s })
	if !s.ended.IsSet() { // Both the command and a shutdown may detach it.
		s.gracePeriod = gracePeriod
		s.ended.Set()
	}
	n.scheduleLocked()
	n.mu.Unlock()
	s.running.Wait()
}

// Shutdown detaches every session with gracePeriod, and accepts no more.
func (n *Node) Shutdown(gracePeriod time.Duration) {
	n.supervisor.RecordExternalSignal()
	n.mu.Lock()
	n.isShuttingDown = true
	sessions := slices.Clone(n.sessions)
	n.mu.Unlock()
	var detaching sync.WaitGroup
	for _, session := range sessions {
		detaching.Go(func() { session.Detach(gracePeriod) })
	}
	detached := podruntime.NewLatch()
	go func() {
		detaching.Wait()
		detached.Set()
	}()
	detached.Wait(2 * gracePeriod) // An engine that the same signal has stopped would otherwise keep the process alive.
}

// SetStopped suspends or resumes the session's pods. While they are suspended, none starts and no time limit is charged.
func (s *Session) SetStopped(isStopped bool) {
	s.clock.setStopped(isStopped)
	n := s.node
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, w := range n.workers {
		if w.session == s {
			w.notify()
		}
	}
	n.scheduleLocked()
}

func (s *Session) note(message string) {
	_, wasSent := s.sentNotes.LoadOrStore(message, true)
	if !wasSent {
		s.reply(local.Reply{Note: message})
	}
}

// reportFailure ends the command with a message. regatta up only prints it, because its other workloads can still run.
func (s *Session) reportFailure(message string) {
	if s.isDefault {
		s.note("a pod cannot start: " + message)
	} else {
		s.reply(local.Reply{Failure: message})
	}
}

// findSessionLocked returns the session that runs the pods of root, or nil.
func (n *Node) findSessionLocked(root rootOwner) *Session {
	for _, s := range n.sessions {
		if slices.Contains(s.objects, root.uid) {
			return s
		}
	}
	for _, s := range n.sessions {
		if s.isDefault && !root.isAttached {
			return s
		}
	}
	return nil
}

// getSubmitter returns the context in which the session runs the pods of root.
func (s *Session) getSubmitter(root rootOwner) *submitter {
	if root.submitter != nil && !slices.Contains(s.objects, root.uid) {
		return root.submitter
	}
	return s.submitter
}

// getShareCount returns among how many parallel trials of root the GPUs are divided, or 0 if its pods must request them.
// Images must request them, because an engine that lacks NVIDIA's Container Toolkit rejects a container with a GPU.
func (s *Session) getShareCount(root rootOwner) int {
	annotation, isOwn := s.sharedGPUs[root.uid]
	switch {
	case s.engine != nil:
		return 0
	case isOwn:
		return parseCount(annotation)
	}
	return root.shareCount
}
