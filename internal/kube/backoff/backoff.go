// Package backoff computes exponential retry delays. It has no state, so the retry count can be stored in a status.
package backoff

import "time"

// Exponential is a delay that starts at Initial and doubles with each retry, up to Max.
type Exponential struct{ Initial, Max time.Duration }

// GetDelay returns the delay that follows retryCount earlier retries.
func (e Exponential) GetDelay(retryCount int) time.Duration {
	retryCount = max(retryCount, 0)
	if e.Initial > e.Max>>retryCount {
		return e.Max
	}
	return e.Initial << retryCount
}
