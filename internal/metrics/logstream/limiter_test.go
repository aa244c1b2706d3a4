package logstream

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestLimiterBoundsConcurrentOpens(t *testing.T) {
	for openDuration, slotDuration := range map[time.Duration]time.Duration{time.Second: time.Second, time.Hour: slotTimeout} {
		synctest.Test(t, func(t *testing.T) {
			var openCount atomic.Int32
			open := NewOpenLimiter().Limit(func(ctx context.Context, _ corev1.PodLogOptions) (io.ReadCloser, error) {
				openCount.Add(1)
				sleep(ctx, openDuration, nil)
				return nil, io.EOF
			})
			for range 1000 {
				startFollower(t, 0, open)
			}
			for round := 1; round <= 3; round++ {
				synctest.Wait()
				if actual, expected := int(openCount.Load()), round*maxConcurrentOpens; actual != expected {
					t.Fatalf("with opens that take %v, %d have started in round %d; expected %d", openDuration, actual, round, expected)
				}
				time.Sleep(slotDuration)
			}
		})
	}
}
