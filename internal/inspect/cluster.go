// Package inspect finds, lists and watches objects for the command line and the dashboard. Its subpackages read results and
// logs, and diagnose failures. None of them changes anything.
package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/workload"
)

// Cluster is a connection that can also read logs.
type Cluster struct {
	workload.Client
	Core corev1client.CoreV1Interface
	// Namespace is where names are looked up. Empty means all namespaces.
	Namespace string
	// State is the state directory, if the cluster is local.
	State local.State
	// ListSessions returns the sessions of the other commands. It is nil unless the cluster is local.
	ListSessions func(context.Context) (local.Sessions, error)
}

// ListWorkloads returns the workloads of some kinds that have no controller, oldest first.
func (c *Cluster) ListWorkloads(ctx context.Context, kinds []workload.Kind) (workloads []client.Object, _ error) {
	for _, kind := range kinds {
		if kind.Role != workload.RoleWorkload {
			continue
		}
		objects, err := c.ListObjects(ctx, kind.GroupVersionKind, client.InNamespace(c.Namespace))
		// A user may lack permission for some custom kinds. One who cannot list a built-in kind has no access to the namespace.
		canSkip := apierrors.IsForbidden(err) && !kind.IsBuiltin && len(kinds) > 1
		if err != nil && !canSkip {
			return nil, err
		}
		workloads = append(workloads, slices.DeleteFunc(objects, func(o client.Object) bool { return metav1.GetControllerOf(o) != nil })...)
	}
	slices.SortFunc(workloads, func(a, b client.Object) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(workload.GetTitle(a), workload.GetTitle(b)))
	})
	return workloads, nil
}

// Change is an object's new version, or its last one if it was deleted.
type Change[T client.Object] struct {
	Object    T
	IsDeleted bool
}

// WatchObjects sends each matching object of prototype's type, and then each change, until ctx ends. It survives broken connections.
func (c *Cluster) WatchObjects[T client.Object](ctx context.Context, prototype T, match ...client.ListOption) <-chan Change[T] {
	changes := make(chan Change[T])
	send := func(object any, isDeleted bool) {
		if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		typed, _ := object.(T)
		select {
		case changes <- Change[T]{typed, isDeleted}:
		case <-ctx.Done():
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType:    prototype,
		ListerWatcher: apiobject.NewListWatch(c.WithWatch, c.NewList(workload.GetKind(prototype).GroupVersionKind), match...),
		Transform: func(object any) (any, error) { // The informer stores every Trial, so their largest fields are dropped.
			if trial, ok := object.(*v1beta1.Trial); ok {
				trial.ManagedFields, trial.Spec.RunSpec = nil, nil
			}
			return object, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { send(object, false) },
			UpdateFunc: func(_, object any) { send(object, false) },
			DeleteFunc: func(object any) { send(object, true) },
		},
	})
	go informer.RunWithContext(ctx)
	return changes
}

// Event is a Kubernetes event.
type Event struct {
	Time      time.Time `json:"time"`
	Warning   bool      `json:"warning"`
	Object    string    `json:"object"`
	ObjectUID types.UID `json:"-"`
	Reason    string    `json:"reason"`
	Message   string    `json:"message"`
}

// ListEvents returns the events of all objects that have one of names, oldest first. A cluster keeps them for about an hour.
func (c *Cluster) ListEvents(ctx context.Context, namespace string, names ...string) ([]Event, error) {
	lists, err := workload.MapConcurrently(names, func(name string) (events []Event, err error) {
		var list corev1.EventList
		err = c.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{"involvedObject.name": name})
		for _, e := range list.Items {
			events = append(events, Event{
				Time: cmp.Or(e.LastTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time), Warning: e.Type == corev1.EventTypeWarning,
				Object: strings.ToLower(e.InvolvedObject.Kind) + "/" + name, ObjectUID: e.InvolvedObject.UID, Reason: e.Reason, Message: e.Message,
			})
		}
		return events, err
	})
	events := slices.Concat(lists...)
	slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return events, err
}
