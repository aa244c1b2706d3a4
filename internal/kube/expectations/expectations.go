// Package expectations records the writes that a controller has sent and its cache does not show yet, so that it sends none
// twice. Each expectation expires, because a broken watch can miss both the creation and the deletion of an object.
package expectations

import (
	"sync"
	"time"
)

// Set holds expectations by a key that identifies a write. It is safe for concurrent use.
type Set[K comparable] struct {
	// Timeout is the lifetime of an expectation.
	Timeout time.Duration

	mu        sync.Mutex
	deadlines map[K]time.Time
}

// Add records an expectation and returns true, unless key has one that has not expired.
func (s *Set[K]) Add(key K, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Before(s.deadlines[key]) {
		return false
	}
	if s.deadlines == nil {
		s.deadlines = map[K]time.Time{}
	}
	s.deadlines[key] = now.Add(s.Timeout)
	return true
}

// Remove deletes the expectation of a write that was observed or has failed.
func (s *Set[K]) Remove(key K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.deadlines, key)
}

// Clear deletes every expectation.
func (s *Set[K]) Clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deadlines = nil
}

// RemoveExpired deletes the expired expectations, and returns their keys and the number of expectations that remain.
func (s *Set[K]) RemoveExpired(now time.Time) (expired []K, pendingCount int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, deadline := range s.deadlines {
		if !now.Before(deadline) {
			delete(s.deadlines, key)
			expired = append(expired, key)
		}
	}
	return expired, len(s.deadlines)
}
