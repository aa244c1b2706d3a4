// Package logstream streams a container's log from the API server into a parse.Log, and reconnects until it has read every line.
package logstream

import (
	"context"
	"io"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/regatta-ml/regatta/internal/kube/backoff"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
)

const (
	// finalReadTimeout bounds the retries for the log of a terminated container. After it, the log is marked as having a gap.
	finalReadTimeout = 2 * time.Minute
	// liveDrainTimeout is how long the live stream of a terminated container stays open if the final stream cannot be opened.
	liveDrainTimeout = 5 * time.Second
)

var reconnectBackoff = backoff.Exponential{Initial: 50 * time.Millisecond, Max: 5 * time.Second}

// Open opens a container's log. The implementation sets the container name in the options.
type Open func(context.Context, corev1.PodLogOptions) (io.ReadCloser, error)

// Follower keeps a Log up to date with one run of a container.
type Follower struct {
	*parse.Log
	open          Open
	notify        func(done bool)
	cancel        context.CancelFunc
	terminated    chan struct{} // MarkTerminated closes this channel.
	terminateOnce sync.Once
	done          chan struct{}
}

// Follow starts reading a log after initialDelay or at MarkTerminated, whichever is first, so a short-lived container needs
// only one stream. It calls notify after new lines, and a last time with done set when the whole log has been read.
func Follow(ctx context.Context, parsed *parse.Log, open Open, initialDelay time.Duration, notify func(done bool)) *Follower {
	ctx, cancel := context.WithCancel(ctx)
	f := &Follower{Log: parsed, open: open, notify: notify, cancel: cancel, terminated: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer cancel()
		sleep(ctx, initialDelay, f.terminated)
		f.run(ctx)
	}()
	return f
}

// MarkTerminated records that the container has terminated or its pod has been deleted.
func (f *Follower) MarkTerminated() { f.terminateOnce.Do(func() { close(f.terminated) }) }

// Stop cancels reading, and leaves the log incomplete.
func (f *Follower) Stop() { f.cancel() }

// IsDone reports whether every line that is still available has been read.
func (f *Follower) IsDone() bool { return isClosed(f.done) }

// run reads until a final stream, one opened after the container terminated, ends without an error. The end of
// any earlier stream proves nothing, since the kubelet and proxies also close the streams of running containers.
func (f *Follower) run(ctx context.Context) {
	var deadline time.Time
	for retryCount := 0; ; retryCount++ {
		isTerminated := isClosed(f.terminated)
		if isTerminated && deadline.IsZero() {
			deadline, retryCount = time.Now().Add(finalReadTimeout), 0
		}
		isFinal, err := f.readStream(ctx, isTerminated)
		isTimedOut := isTerminated && time.Now().After(deadline)
		isRetryable := err != nil && !apierrors.IsNotFound(err) && !isTimedOut
		switch {
		case ctx.Err() != nil:
			return
		case isFinal && isRetryable:
			sleep(ctx, reconnectBackoff.GetDelay(retryCount), nil)
		case isFinal:
			f.finish(ctx, err)
			return
		case err == nil: // The container has probably terminated, in which case MarkTerminated interrupts the delay.
			sleep(ctx, reconnectBackoff.Max, f.terminated)
		default:
			sleep(ctx, reconnectBackoff.GetDelay(retryCount), f.terminated)
		}
	}
}

// finish marks the follower as done. err is the result of the last read.
func (f *Follower) finish(ctx context.Context, err error) {
	wasReadBeforeDeletion := apierrors.IsNotFound(err) && !f.GetCursorTime().IsZero()
	if err != nil && !wasReadBeforeDeletion {
		log.FromContext(ctx).Error(err, "Failed to read the container log to its end")
		f.MarkGap()
	}
	close(f.done)
	f.notify(true)
}

// readStream reads the live stream of a running container, and the final stream once the container has terminated.
// isFinal is set if the container had terminated before the call, or a final stream was opened during it.
func (f *Follower) readStream(ctx context.Context, isTerminated bool) (isFinal bool, err error) {
	var finalStream io.ReadCloser
	if isTerminated {
		finalStream, err = f.openAtCursor(ctx, false)
	} else {
		finalStream, err = f.readLiveStream(ctx)
	}
	if finalStream == nil {
		return isTerminated, err
	}
	defer finalStream.Close()
	return true, f.Read(finalStream, true, func() { f.notify(false) })
}

// readLiveStream follows the log of a running container. The kubelet keeps such a stream open for up to a second after the
// container terminates, so it is cancelled as soon as the final stream, which is returned, is open. Until then the live
// stream may be the only source of the last lines, since the pod may have been deleted.
func (f *Follower) readLiveStream(ctx context.Context) (finalStream io.ReadCloser, err error) {
	liveCtx, cancelLive := context.WithCancel(ctx)
	var opener sync.WaitGroup
	opener.Go(func() {
		defer cancelLive()
		select {
		case <-liveCtx.Done():
			return
		case <-f.terminated:
		}
		stream, err := f.openAtCursor(ctx, false)
		if err != nil {
			sleep(liveCtx, liveDrainTimeout, nil)
			return
		}
		finalStream = stream
	})
	liveStream, err := f.openAtCursor(liveCtx, true)
	if err == nil {
		err = f.Read(liveStream, false, func() { f.notify(false) })
		liveStream.Close()
	}
	cancelLive()
	opener.Wait()
	return finalStream, err
}

func (f *Follower) openAtCursor(ctx context.Context, follow bool) (io.ReadCloser, error) {
	options := corev1.PodLogOptions{Timestamps: true, Follow: follow}
	if since := f.GetCursorTime(); !since.IsZero() {
		options.SinceTime = &metav1.Time{Time: since}
	}
	return f.open(ctx, options)
}

// sleep waits for duration, unless ctx is done or interrupt is closed first.
func sleep(ctx context.Context, duration time.Duration, interrupt <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-interrupt:
	case <-time.After(duration):
	}
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
