package workload

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// Tracker reports the progress of one workload. The package cli/progress calls it with each Event, from one goroutine.
type Tracker func(context.Context, Event) (Progress, error)

// Event is a new version of the workload, a change of one of its Trials, or a tick of the display's clock.
type Event struct {
	// Workload is the latest version, which must not be modified.
	Workload client.Object
	// Trial is set if a Trial has changed.
	Trial          *v1beta1.Trial
	IsTrialDeleted bool
	IsTick         bool
	Time           time.Time
}

// Progress directs the watch loop after an Event.
type Progress struct {
	// IsComplete ends the loop.
	IsComplete bool
	// HasResult is true if the outcome is known before IsComplete, so that a deletion is no error.
	HasResult bool
	// Timeout, the first time that it is above zero, limits the rest of the loop.
	Timeout time.Duration
	// StreamsLogs and WatchesTrials each start a stream that lasts until the loop ends.
	StreamsLogs, WatchesTrials bool
	// View is read only after a tick.
	View View
}

// View is the content of a workload's live lines on a terminal. The zero value shows nothing.
type View struct {
	Summary string
	// BestScores holds the best score so far after each result.
	BestScores []float64
	// Rows has the cells of each active part of the workload.
	Rows [][]string
}

// Printer prints a workload's progress as lines that scroll.
type Printer struct {
	Printf      func(format string, args ...any)
	printedKeys map[string]bool
}

// PrintOnce prints line unless it has been called with key before.
func (p *Printer) PrintOnce(key, line string) {
	if p.printedKeys[key] {
		return
	}
	if p.printedKeys == nil {
		p.printedKeys = map[string]bool{}
	}
	p.printedKeys[key] = true
	p.Printf("%s", line)
}
