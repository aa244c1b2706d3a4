package submit

import (
	"context"
	"os"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/workload"
)

// PruneContextsUntilDone removes the contexts that an earlier release stored for detached work, once they are no longer needed.
// It checks regularly, and once more when ctx ends.
func (s *Submitter) PruneContextsUntilDone(ctx context.Context) {
	const minInterval, finalTimeout = time.Second, 5 * time.Second
	for ctx.Err() == nil {
		start := time.Now()
		s.pruneContexts(ctx)
		select {
		case <-time.After(max(minInterval, 20*time.Since(start))):
		case <-ctx.Done():
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalTimeout)
	defer cancel()
	s.pruneContexts(ctx)
}

// pruneContexts removes the stored context of each object that has finished or no longer exists. After an error,
// the next call tries again.
func (s *Submitter) pruneContexts(ctx context.Context) {
	entries, _ := os.ReadDir(s.State.Path(local.ContextsDir))
	for _, entry := range entries {
		uid := types.UID(entry.Name())
		before, err := entry.Info()
		if err != nil || !s.isContextObsolete(ctx, uid, before) {
			continue
		}
		// Another command may have just continued the object with a new context.
		if after, err := entry.Info(); err == nil && os.SameFile(before, after) {
			_ = s.State.RemoveContext(uid)
		}
	}
}

func (s *Submitter) isContextObsolete(ctx context.Context, uid types.UID, file os.FileInfo) bool {
	const writeTimeout = time.Minute
	stored, err := s.State.ReadContext(uid)
	if err != nil || stored.Object.UID != uid { // The file is damaged, or is the temporary file of a write.
		return time.Since(file.ModTime()) > writeTimeout
	}
	key := client.ObjectKey{Namespace: stored.Object.Namespace, Name: stored.Object.Name}
	object, err := s.GetObject(ctx, stored.Object.GroupVersionKind(), key)
	if err != nil {
		return apierrors.IsNotFound(err)
	}
	return workload.GetStatus(object).IsDone || object.GetUID() != uid
}
