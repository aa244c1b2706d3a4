package inspect

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/workload"
)

// GetObjectKey returns the key under which a command reserves a workload.
func GetObjectKey(object client.Object) local.ObjectKey {
	return local.ObjectKey{Kind: workload.GetKind(object).Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// MarkInterruption is MarkInterruptions for one object.
func (c *Cluster) MarkInterruption[T client.Object](ctx context.Context, object T) (T, error) {
	marked, err := c.MarkInterruptions(ctx, []client.Object{object})
	if err != nil {
		return object, err
	}
	return marked[0].(T), nil
}

// MarkInterruptions returns objects for display, with a copy that has a workload.Interruption in place of each unfinished one
// whose pods no command runs. It asks the local cluster for its sessions, because a stored status lags behind them.
func (c *Cluster) MarkInterruptions(ctx context.Context, objects []client.Object) ([]client.Object, error) {
	if c.ListSessions == nil || !slices.ContainsFunc(objects, needsSession) {
		return objects, nil
	}
	sessions, err := c.ListSessions(ctx)
	if err != nil {
		return nil, err
	}
	marked, rootsByController := slices.Clone(objects), map[types.UID]client.Object{}
	for i, object := range objects {
		controller := metav1.GetControllerOfNoCopy(object)
		if !needsSession(object) || controller == nil && hasSession(sessions, object) {
			continue
		}
		controllerUID := object.GetUID()
		if controller != nil {
			controllerUID = controller.UID
		}
		// The root is read after the sessions, so a workload whose command has ended because it finished is seen as finished.
		root, isCached := rootsByController[controllerUID]
		if !isCached {
			root, err = c.GetRoot(ctx, object)
			if client.IgnoreNotFound(err) != nil {
				return nil, err
			}
			rootsByController[controllerUID] = root
		}
		if root == nil {
			continue
		}
		if controller == nil {
			marked[i] = root
		}
		if needsSession(root) && !hasSession(sessions, root) {
			marked[i] = apiobject.Clone(marked[i])
			record, _ := c.State.ReadSessionRecord(root.GetUID()) // A workload that only regatta up has run has no record.
			workload.SetInterruption(marked[i], workload.Interruption{Workload: root.GetName(), Time: record.LastActiveAt, Failure: record.Failure})
		}
	}
	return marked, nil
}

func needsSession(object client.Object) bool {
	return workload.GetKind(object).Role != workload.RoleAuxiliary && !workload.GetStatus(object).IsDone
}

func hasSession(sessions local.Sessions, root client.Object) bool {
	return sessions.Find(root) != nil || sessions.IsReserved(GetObjectKey(root))
}

// GetRoot reads an object's topmost controller or, if it has none, the object itself.
func (c *Cluster) GetRoot(ctx context.Context, object client.Object) (client.Object, error) {
	gvk, top := workload.GetKind(object).GroupVersionKind, metav1.Object(object)
	for owner, err := range (apiobject.OwnerResolver{APIReader: c}).WalkOwners(ctx, object) {
		if err != nil {
			return nil, err
		}
		reference := metav1.GetControllerOfNoCopy(top)
		gvk, top = schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind), owner.Object
	}
	return c.getByUID(ctx, gvk, top)
}

// GetLatest reads an object again. It returns a NotFound error if another object has taken its name.
func (c *Cluster) GetLatest(ctx context.Context, object client.Object) (client.Object, error) {
	return c.getByUID(ctx, workload.GetKind(object).GroupVersionKind, object)
}

func (c *Cluster) getByUID(ctx context.Context, gvk schema.GroupVersionKind, object metav1.Object) (client.Object, error) {
	latest, err := c.GetObject(ctx, gvk, client.ObjectKey{Namespace: object.GetNamespace(), Name: object.GetName()})
	if err != nil {
		return nil, err
	}
	if latest.GetUID() != object.GetUID() {
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: gvk.Group, Resource: gvk.Kind}, object.GetName())
	}
	return latest, nil
}
