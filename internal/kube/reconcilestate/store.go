// Package reconcilestate holds the in-memory state that a controller keeps for each object between reconciles.
// A controller must give the same result without it, as it does after a restart.
package reconcilestate

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Store holds a value for each object.
type Store[T any] struct {
	// OnDelete, if set, is called with each value that is removed.
	OnDelete func(T)

	mu    sync.Mutex
	items map[client.ObjectKey]item[T]
}

type item[T any] struct {
	uid   types.UID
	value T
}

// GetOrCreate returns the value of an object. It discards the value of an earlier object of the same name.
func (s *Store[T]) GetOrCreate(object client.Object, create func() T) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := client.ObjectKeyFromObject(object)
	if stored, ok := s.items[key]; ok && stored.uid == object.GetUID() {
		return stored.value
	}
	s.deleteLocked(key)
	if s.items == nil {
		s.items = map[client.ObjectKey]item[T]{}
	}
	s.items[key] = item[T]{object.GetUID(), create()}
	return s.items[key].value
}

// Delete removes the value of the object that key names.
func (s *Store[T]) Delete(key client.ObjectKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deleteLocked(key)
}

func (s *Store[T]) deleteLocked(key client.ObjectKey) {
	if stored, ok := s.items[key]; ok && s.OnDelete != nil {
		s.OnDelete(stored.value)
	}
	delete(s.items, key)
}

// conflictDelay is long enough for the event that caused a conflict to arrive first.
const conflictDelay = time.Second

// RetryConflicts requeues a reconcile that returned a conflict, and logs no error. A newer event nearly always follows,
// but admission and proxies can answer 409 too, and then nothing else would enqueue the object.
func RetryConflicts(r reconcile.Reconciler) reconcile.Reconciler {
	return reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		result, err := r.Reconcile(ctx, req)
		if apierrors.IsConflict(err) {
			return reconcile.Result{RequeueAfter: conflictDelay}, nil
		}
		return result, err
	})
}
