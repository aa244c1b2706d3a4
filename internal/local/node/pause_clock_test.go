package node

import (
	"testing"
	"time"
)

func TestPauseClockExcludesSleepAndStops(t *testing.T) {
	start := time.Unix(1000, 0)
	now := start
	clock := newPauseClock(func() time.Time { return now })
	runSeconds := func(count int) {
		for range count {
			now = now.Add(time.Second)
			clock.recordReading()
		}
	}
	checkElapsed := func(since time.Time, expectedActive, expectedPaused time.Duration) {
		t.Helper()
		if active, paused := clock.splitElapsed(since); active != expectedActive || paused != expectedPaused {
			t.Errorf("got %v active and %v paused; expected %v and %v", active, paused, expectedActive, expectedPaused)
		}
	}

	runSeconds(10)
	if end := clock.getLastPauseEnd(); !end.IsZero() {
		t.Errorf("got a pause that ends at %v", end)
	}
	now = now.Add(time.Hour) // No heartbeat has run since the machine resumed.
	if end := clock.getLastPauseEnd(); !end.Equal(now) {
		t.Errorf("the pause ends at %v; expected %v", end, now)
	}
	resumeTime := now
	runSeconds(5)
	checkElapsed(start, 15*time.Second, time.Hour)
	checkElapsed(resumeTime.Add(-time.Minute), 5*time.Second, time.Minute)

	clock.setStopped(true)
	runSeconds(30)
	checkElapsed(resumeTime, 5*time.Second, 30*time.Second)
	clock.setStopped(false)
	runSeconds(2)
	checkElapsed(resumeTime, 7*time.Second, 30*time.Second)
}
