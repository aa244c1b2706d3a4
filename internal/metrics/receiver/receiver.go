// Package receiver accepts the metrics that trials push by the protocol of Katib's DB manager. It only stores them, so it
// runs on every replica of the operator, and reports succeed while the leader changes.
//
// A report is stored before it is acknowledged. That would overload etcd for a trial that reports at each step, so the source
// of such a trial is first marked Open, and its reports are then buffered. No Trial finishes while it has an open source.
package receiver

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/metrics/dbmanager"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

// handoverTimeout is how long a report waits for another replica to flush its buffer for the same source.
const handoverTimeout = 3 * time.Second

type receiver struct {
	client          client.Client
	apiReader       client.Reader
	store           store.Store
	listener        net.Listener
	shutdownStarted <-chan struct{}
	startFlusher    func(*reportBuffer)

	mu      sync.Mutex
	buffers *utilcache.Expiring // It maps a sender's key to its *reportBuffer.
}

// Setup makes mgr serve on listener. Its cache must have the index of trialpod. Once shutdownStarted is closed, no report is buffered.
func Setup(ctx context.Context, mgr manager.Manager, listener net.Listener, shutdownStarted <-chan struct{}) error {
	if err := mgr.GetFieldIndexer().IndexField(ctx, &v1beta1.Trial{}, nameIndex, getNameIndexKeys); err != nil {
		return err
	}
	return mgr.Add(&receiver{
		client: mgr.GetClient(), apiReader: mgr.GetAPIReader(), store: store.Store{Writer: mgr.GetClient(), APIReader: mgr.GetAPIReader()},
		listener: listener, shutdownStarted: shutdownStarted, buffers: utilcache.NewExpiring(),
	})
}

func (*receiver) NeedLeaderElection() bool { return false }

// Start returns only once every acknowledged report is stored.
func (r *receiver) Start(ctx context.Context) error {
	var flushers sync.WaitGroup
	defer flushers.Wait()
	r.startFlusher = func(b *reportBuffer) { flushers.Go(func() { r.runFlushLoop(ctx, b) }) }
	return dbmanager.Serve(ctx, r.listener, r)
}

// Report stores or buffers the samples of a caller that is a pod of the Trial trialName.
func (r *receiver) Report(ctx context.Context, address net.Addr, trialName string, samples []parse.Sample) error {
	s, err := r.identifySender(ctx, newCaller(address), trialName)
	if err != nil || s.trial.Finished() { // The result of a finished Trial never changes.
		return err
	}
	slices.SortStableFunc(samples, func(a, b parse.Sample) int { return a.Time.Compare(b.Time) })
	b := r.getBuffer(s)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.isOpen && len(b.pendingSamples)+len(samples) <= maxPendingSamples {
		b.pendingSamples = append(b.pendingSamples, samples...)
		return nil
	}
	isFrequent := b.isOpen
	if !isFrequent {
		isFrequent = !b.limiter.Allow()
	}
	leaveOpen := isFrequent && !r.isShuttingDown()
	if leaveOpen && !b.hasFlusher { // The flusher starts first, since a write whose reply is lost still opens the source.
		b.hasFlusher = true
		r.startFlusher(b)
	}
	for startedAt := time.Now(); ; time.Sleep(pollInterval) {
		err := r.write(ctx, b, samples, writeOptions{leaveOpen: leaveOpen, force: time.Since(startedAt) > handoverTimeout})
		if !errors.Is(err, errOpenElsewhere) {
			return err
		}
	}
}

func (r *receiver) isShuttingDown() bool {
	select {
	case <-r.shutdownStarted:
		return true
	default:
		return false
	}
}

// GetSamples returns the metrics of the Trial trialName, if the caller may read them.
func (r *receiver) GetSamples(ctx context.Context, address net.Addr, trialName string) ([]parse.Sample, error) {
	trial, err := r.findReadableTrial(ctx, newCaller(address), trialName)
	if err != nil {
		return nil, err
	}
	curves, err := r.store.GetCurves(ctx, trial)
	if err != nil {
		return nil, err
	}
	samples, err := parse.GetSamples(curves.Counted(trial.Status.Pods))
	// A trial that printed each metric once has no curves.
	if observation := trial.Status.Observation; len(samples) == 0 && observation != nil {
		reportedAt := cmp.Or(trial.Status.CompletionTime, trial.Status.StartTime, &metav1.Time{})
		for _, metric := range observation.Metrics {
			if metric.Latest != v1beta1.Unavailable {
				samples = append(samples, parse.Sample{Time: reportedAt.Time, Name: metric.Name, Value: metric.Latest})
			}
		}
	}
	return samples, err
}
