package logstream

import (
	"context"
	"io"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	maxConcurrentOpens = 32
	// slotTimeout releases the slot of a slow open, so that an unresponsive node does not delay the logs of other nodes.
	slotTimeout = 2 * time.Second
)

// OpenLimiter limits how many logs are being opened at once. The API server does not queue these requests as it does others,
// so when thousands of trials end together, its connections to the nodes would time out faster than they could be made.
type OpenLimiter struct{ semaphore chan struct{} }

// NewOpenLimiter returns the OpenLimiter for one API server.
func NewOpenLimiter() OpenLimiter { return OpenLimiter{make(chan struct{}, maxConcurrentOpens)} }

// Limit returns an Open that acquires a slot before it calls open.
func (l OpenLimiter) Limit(open Open) Open {
	return func(ctx context.Context, options corev1.PodLogOptions) (io.ReadCloser, error) {
		select {
		case l.semaphore <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		release := sync.OnceFunc(func() { <-l.semaphore })
		defer release()
		timer := time.AfterFunc(slotTimeout, release)
		defer timer.Stop()
		return open(ctx, options)
	}
}
