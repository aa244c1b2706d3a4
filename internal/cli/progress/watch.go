// Package progress watches workloads to their end, and renders their progress and their logs on standard error.
package progress

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/inspect/logs"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/workload"
)

const redrawInterval = 250 * time.Millisecond

// watcher holds the state of WatchUntilDone. Each channel is nil until the workload's Tracker asks for it.
type watcher struct {
	cluster *inspect.Cluster
	console *Console
	// latest is the newest version of the workload, and isDeleted is true if it is the last.
	latest    client.Object
	isDeleted bool

	versions <-chan inspect.Change[client.Object]
	trials   <-chan inspect.Change[*v1beta1.Trial]
	timeout  <-chan time.Time
	// drainLogs waits for the rest of the logs. It is nil unless they are streamed.
	drainLogs func() error
}

// WatchUntilDone shows the progress of a workload of any kind, and returns its final version.
func WatchUntilDone(ctx context.Context, c *inspect.Cluster, console *Console, object client.Object) (client.Object, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	title, namespace := workload.GetTitle(object), client.InNamespace(object.GetNamespace())
	defer console.SetLiveText(title, "")
	w := &watcher{cluster: c, console: console, latest: object}
	w.versions = c.WatchObjects(ctx, object, namespace, client.MatchingFields{"metadata.name": object.GetName()})
	track := workload.Adapt(object).NewTracker(&c.Client, &workload.Printer{Printf: console.Printf})
	ticker := time.NewTicker(redrawInterval)
	defer ticker.Stop()

	for event := (workload.Event{}); ; {
		event.Workload, event.Time = w.latest, time.Now()
		progress, err := track(ctx, event)
		if err != nil {
			return nil, err
		}
		w.startStreams(ctx, progress)
		switch {
		case progress.IsComplete, w.isDeleted && progress.HasResult:
			return apiobject.Clone(w.latest), w.printRemainder(ctx)
		case w.isDeleted:
			return nil, fmt.Errorf("%s was deleted", title)
		case event.IsTick:
			console.SetLiveText(title, renderView(progress.View))
		}

		event = workload.Event{}
		select {
		case change := <-w.versions:
			w.updateWorkload(change)
		case change := <-w.trials:
			if metav1.IsControlledBy(change.Object, object) {
				event.Trial, event.IsTrialDeleted = change.Object, change.IsDeleted
			}
		case <-ticker.C:
			event.IsTick = true
		case <-w.timeout:
			return apiobject.Clone(w.latest), nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (w *watcher) updateWorkload(change inspect.Change[client.Object]) {
	isReplaced := change.Object.GetUID() != w.latest.GetUID()
	w.isDeleted = change.IsDeleted || isReplaced
	// A version with a lower generation precedes this command's own edit.
	if !isReplaced && change.Object.GetGeneration() >= w.latest.GetGeneration() {
		w.latest = change.Object
	}
}

func (w *watcher) startStreams(ctx context.Context, progress workload.Progress) {
	if progress.WatchesTrials && w.trials == nil {
		w.trials = w.cluster.WatchObjects(ctx, &v1beta1.Trial{}, workload.MatchDescendants(w.latest))
	}
	if progress.Timeout > 0 && w.timeout == nil {
		w.timeout = time.After(progress.Timeout)
	}
	if progress.StreamsLogs && w.drainLogs == nil {
		object, done, result := w.latest, make(chan struct{}), make(chan error, 1)
		go func() {
			_, err := logs.Reader{Cluster: w.cluster}.Print(ctx, w.console, object, workload.LogOptions{Follow: true, TailLines: -1}, done)
			result <- err
		}()
		w.drainLogs = func() error {
			close(done)
			return <-result
		}
	}
}

// printRemainder prints the rest of the streamed logs, and then the details of a failure.
func (w *watcher) printRemainder(ctx context.Context) error {
	if w.drainLogs != nil {
		if err := w.drainLogs(); err != nil {
			return err
		}
	}
	lines, err := workload.Adapt(w.latest).ExplainResult(ctx, &w.cluster.Client, logs.Reader{Cluster: w.cluster})
	for _, line := range lines {
		w.console.Printf("%s", line)
	}
	return err
}
