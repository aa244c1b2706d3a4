// Package statuswriter writes an object's status only if it has changed and its throttle interval has passed.
package statuswriter

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/kube/apiobject"
)

// Updater is the method of a client's Status() that a Writer calls. It must set the object's new resource version.
type Updater interface {
	Update(context.Context, client.Object, ...client.SubResourceUpdateOption) error
}

// Writer writes the status of one object. A controller keeps one for each object, and the zero value is ready to use.
type Writer struct {
	// LastWriteAt is the time of the latest write, from which callers compute Update.NotBefore.
	LastWriteAt     time.Time
	replacedVersion string
}

// Update is the desired status of an object.
type Update[O client.Object, S any] struct {
	// Object may belong to a cache, since Write does not modify it.
	Object O
	// GetStatus returns the address of an object's status.
	GetStatus func(O) *S
	Status    S
	// NotBefore is the earliest time of the write, unless SkipThrottle is set.
	NotBefore    time.Time
	SkipThrottle bool
}

// Result is the effect of an Update.
type Result[O client.Object] struct {
	// Object is the server's copy if IsWritten is true, and otherwise Update.Object.
	Object    O
	IsWritten bool
	// RequeueAfter is above zero if the write was throttled.
	RequeueAfter time.Duration
}

// Write applies update, with the resource version of update.Object as the precondition.
func (w *Writer) Write[O client.Object, S any](ctx context.Context, c Updater, update Update[O, S], now time.Time) (Result[O], error) {
	if equality.Semantic.DeepEqual(update.GetStatus(update.Object), &update.Status) {
		return Result[O]{Object: update.Object}, nil
	}
	if now.Before(update.NotBefore) && !update.SkipThrottle {
		return Result[O]{Object: update.Object, RequeueAfter: update.NotBefore.Sub(now)}, nil
	}
	updated := apiobject.Clone(update.Object)
	*update.GetStatus(updated) = update.Status
	if err := c.Update(ctx, updated); err != nil {
		return Result[O]{Object: update.Object}, err
	}
	w.LastWriteAt = now
	// If the server stored no change, as when it prunes a field that its schema lacks, no watch event follows.
	if updated.GetResourceVersion() != update.Object.GetResourceVersion() {
		w.replacedVersion = update.Object.GetResourceVersion()
	}
	return Result[O]{Object: updated, IsWritten: true}, nil
}

// IsStale reports whether a cached object predates the latest write. A controller that acted on it could repeat finished work.
func (w *Writer) IsStale(cached client.Object) bool {
	return w.replacedVersion != "" && cached.GetResourceVersion() == w.replacedVersion
}
