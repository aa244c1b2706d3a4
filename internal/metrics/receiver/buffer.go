package receiver

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/trialpod"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

const (
	// maxUnbufferedReports is how many reports in quick succession are each stored before they are acknowledged.
	maxUnbufferedReports = 5
	// maxPendingSamples is how many samples a buffer holds before a report must wait for a write.
	maxPendingSamples = 20_000
	bufferIdleTimeout = time.Minute
	pollInterval      = 100 * time.Millisecond
)

var errOpenElsewhere = errors.New("another replica has buffered earlier reports")

// reportBuffer holds the acknowledged samples of one sender that are not stored yet.
type reportBuffer struct {
	sender
	limiter *rate.Limiter

	mu                 sync.Mutex
	isOpen, hasFlusher bool
	pendingSamples     []parse.Sample
	writtenAt          time.Time
	// unconfirmedWrites maps the cursor of each write since the last successful one to the number of pendingSamples in it.
	unconfirmedWrites map[int64]int
}

func (r *receiver) getBuffer(s sender) *reportBuffer {
	r.mu.Lock()
	defer r.mu.Unlock()
	cached, _ := r.buffers.Get(s.getKey())
	b, ok := cached.(*reportBuffer)
	if !ok {
		limiter := rate.NewLimiter(rate.Every(store.MaxWriteInterval), maxUnbufferedReports)
		b = &reportBuffer{sender: s, limiter: limiter, unconfirmedWrites: map[int64]int{}}
	}
	r.buffers.Set(s.getKey(), b, bufferIdleTimeout)
	return b
}

func (r *receiver) runFlushLoop(ctx context.Context, b *reportBuffer) {
	for {
		isDone := r.flushIfDue(ctx, b)
		if isDone {
			return
		}
		time.Sleep(pollInterval)
	}
}

// flushIfDue stores the pending samples if that is due, and closes the source if there are none or no more can follow.
func (r *receiver) flushIfDue(ctx context.Context, b *reportBuffer) (isDone bool) {
	isLast := ctx.Err() != nil || r.isShuttingDown() || !r.isRunning(ctx, b.sender)
	b.mu.Lock()
	defer b.mu.Unlock()
	if !isLast && b.isOpen && time.Since(b.writtenAt) < store.GetWriteInterval(time.Since(b.pod.CreationTimestamp.Time)) {
		return false
	}
	writeCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), store.MaxWriteInterval)
	defer cancel()
	err := r.write(writeCtx, b, nil, writeOptions{leaveOpen: !isLast && len(b.pendingSamples) > 0, force: true})
	b.hasFlusher = b.isOpen || err != nil
	isClosing := isLast || !b.isOpen
	if err != nil && isClosing && time.Since(b.writtenAt) > store.OpenSourceTimeout {
		log.FromContext(ctx).Error(err, "Pushed metrics could not be stored", "trial", client.ObjectKeyFromObject(b.trial))
		b.hasFlusher, b.isOpen = false, false
	}
	return !b.hasFlusher
}

func (r *receiver) isRunning(ctx context.Context, s sender) bool {
	var pod corev1.Pod
	err := r.client.Get(ctx, client.ObjectKeyFromObject(s.pod), &pod, client.UnsafeDisableDeepCopy)
	if err != nil || podstatus.IsTerminal(&pod) {
		return false
	}
	status := podstatus.GetContainerStatus(&pod, s.container)
	return status.ContainerID == s.containerID && status.State.Running != nil
}

type writeOptions struct {
	leaveOpen bool
	// force assumes that a replica that left the source open has crashed.
	force bool
}

// write stores the pending samples followed by newSamples. The caller holds b.mu.
func (r *receiver) write(ctx context.Context, b *reportBuffer, newSamples []parse.Sample, options writeOptions) error {
	pods, _ := trialpod.List(ctx, r.client, b.trial) // Without the pods, the write only keeps more sources.
	if slices.ContainsFunc(pods, b.isReplacedBy) {
		b.isOpen, b.pendingSamples = false, nil
		return nil
	}
	err := r.store.AppendPushed(ctx, b.trial, store.Push{
		Source: regatta.Source{Pod: b.pod.Name, PodUID: b.pod.UID, ContainerID: b.containerID},
		IsSuperseded: func(source regatta.Source) bool {
			if source.PodUID == b.pod.UID {
				return source.ContainerID != b.containerID
			}
			return source.Pod == b.pod.Name ||
				slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.UID == source.PodUID && pod.Status.Phase == corev1.PodFailed })
		},
		GetSamples: func(source *regatta.Source) ([]parse.Sample, error) {
			storedCount, isOwnWrite := b.unconfirmedWrites[source.Cursor.UnixNano]
			if source.Open && !b.isOpen && !isOwnWrite {
				if !options.force {
					return nil, errOpenElsewhere
				}
				source.Gap = true
			}
			source.Open, source.Cursor.UnixNano = options.leaveOpen, max(time.Now().UnixNano(), source.Cursor.UnixNano+1)
			b.unconfirmedWrites[source.Cursor.UnixNano] = len(b.pendingSamples)
			return slices.Concat(b.pendingSamples[storedCount:], newSamples), nil
		},
	})
	if err == nil {
		b.isOpen, b.pendingSamples, b.writtenAt = options.leaveOpen, nil, time.Now()
		clear(b.unconfirmedWrites)
	}
	return err
}
