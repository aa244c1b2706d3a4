package backoff

import (
	"math"
	"testing"
	"time"
)

func TestTheDelayDoublesUpToMaxWithoutOverflow(t *testing.T) {
	policy := Exponential{Initial: time.Second, Max: 5 * time.Second}
	for retryCount, expectedSeconds := range map[int]time.Duration{-1: 1, 0: 1, 1: 2, 2: 4, 3: 5, 40: 5, 64: 5, math.MaxInt: 5} {
		if actual := policy.GetDelay(retryCount); actual != expectedSeconds*time.Second {
			t.Errorf("GetDelay(%d) is %v; expected %d s", retryCount, actual, expectedSeconds)
		}
	}
}
