package node

import (
	"sync"
	"time"

	"github.com/regatta-ml/regatta/internal/local/node/podruntime"
)

const (
	heartbeatInterval = 250 * time.Millisecond
	// minPause is the shortest gap between two readings of the wall clock that counts as a pause of the machine.
	minPause = 2 * time.Second
)

// pauseClock records when a session's work could not run: while the machine slept, while the cluster process was stopped,
// and while job control had stopped the command. Every query first looks for a gap since the last reading, so its result
// is right even if it runs before the first heartbeat after a pause.
type pauseClock struct {
	// now must return the wall clock alone, because the monotonic clock does not advance while the machine sleeps.
	now func() time.Time

	mu          sync.Mutex
	lastReading time.Time
	stopped     bool
	pauses      []pauseInterval
}

type pauseInterval struct{ start, end time.Time }

func getWallTime() time.Time { return time.Now().Round(0) }

func newPauseClock(now func() time.Time) *pauseClock {
	return &pauseClock{now: now, lastReading: now()}
}

// runHeartbeat reads the clock regularly until done is set.
func (c *pauseClock) runHeartbeat(done podruntime.Latch) {
	for !done.Wait(heartbeatInterval) {
		c.mu.Lock()
		c.recordReading()
		c.mu.Unlock()
	}
}

// recordReading adds the time since the last reading to the pauses if it was one. The caller holds c.mu.
func (c *pauseClock) recordReading() {
	previous, now := c.lastReading, c.now()
	c.lastReading = now
	if !c.stopped && now.Sub(previous) < minPause {
		return
	}
	if last := len(c.pauses) - 1; last >= 0 && c.pauses[last].end.Equal(previous) {
		c.pauses[last].end = now
		return
	}
	c.pauses = append(c.pauses, pauseInterval{previous, now})
}

func (c *pauseClock) setStopped(stopped bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recordReading()
	c.stopped = stopped
}

func (c *pauseClock) isStopped() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stopped
}

// getLastPauseEnd returns when the latest pause ended, which during a pause is now. It is zero if there has been none.
func (c *pauseClock) getLastPauseEnd() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recordReading()
	if len(c.pauses) == 0 {
		return time.Time{}
	}
	return c.pauses[len(c.pauses)-1].end
}

// splitElapsed divides the time since start into the part outside the pauses and the part within them.
func (c *pauseClock) splitElapsed(start time.Time) (active, paused time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recordReading()
	for _, pause := range c.pauses {
		paused += max(min(pause.end.Sub(pause.start), pause.end.Sub(start)), 0)
	}
	return c.lastReading.Sub(start) - paused, paused
}
