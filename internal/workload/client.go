package workload

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/kueue"
)

// Client is a connection to a cluster, with the user's own permissions.
type Client struct {
	client.WithWatch
	// IsLocal is true for the embedded cluster.
	IsLocal bool
}

// NewList returns an empty list of a kind in the scheme.
func (c *Client) NewList(gvk schema.GroupVersionKind) client.ObjectList {
	empty, _ := c.Scheme().New(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
	return empty.(client.ObjectList)
}

// GetObject reads an object of a kind, as its Go type if the scheme has one.
func (c *Client) GetObject(ctx context.Context, gvk schema.GroupVersionKind, key client.ObjectKey) (client.Object, error) {
	object := apiobject.New(c.Scheme(), gvk)
	return object, c.Get(ctx, key, object)
}

// ListObjects returns the matching objects of a kind. A kind that the cluster does not serve has none.
func (c *Client) ListObjects(ctx context.Context, gvk schema.GroupVersionKind, match ...client.ListOption) ([]client.Object, error) {
	list := c.NewList(gvk)
	if err := c.List(ctx, list, match...); meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var objects []client.Object
	err := meta.EachListItem(list, func(item runtime.Object) error {
		objects = append(objects, item.(client.Object))
		return nil
	})
	return objects, err
}

// MatchDescendants selects the pods of an object, and the other objects that its controller labels in the same way.
func MatchDescendants(owner client.Object) client.ListOption {
	return new(client.ListOptions).ApplyOptions([]client.ListOption{client.InNamespace(owner.GetNamespace()), Adapt(owner).GetPodLabels()})
}

// ListPods returns the pods that represent an object, oldest first unless its adapter orders them.
func (c *Client) ListPods(ctx context.Context, owner client.Object, match ...client.ListOption) ([]corev1.Pod, error) {
	adapter := Adapt(owner)
	if adapter.GetPodLabels() == nil {
		return nil, nil
	}
	var list corev1.PodList
	err := c.List(ctx, &list, append(match, MatchDescendants(owner))...)
	slices.SortStableFunc(list.Items, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return adapter.FilterPods(list.Items), err
}

// ListTrials returns the Trials that an object controls, oldest first.
func (c *Client) ListTrials(ctx context.Context, owner client.Object) ([]*v1beta1.Trial, error) {
	objects, err := c.ListObjects(ctx, v1beta1.TrialKind, MatchDescendants(owner))
	var trials []*v1beta1.Trial
	for _, object := range objects {
		if metav1.IsControlledBy(object, owner) {
			trials = append(trials, object.(*v1beta1.Trial))
		}
	}
	slices.SortFunc(trials, v1beta1.CompareTrials)
	return trials, err
}

// GetTrials returns the named Trials that an object controls, in the order of names. It omits deleted ones.
func (c *Client) GetTrials(ctx context.Context, owner client.Object, names []string) ([]*v1beta1.Trial, error) {
	trials, err := MapConcurrently(names, func(name string) (*v1beta1.Trial, error) {
		trial := &v1beta1.Trial{}
		return trial, client.IgnoreNotFound(c.Get(ctx, client.ObjectKey{Namespace: owner.GetNamespace(), Name: name}, trial))
	})
	return slices.DeleteFunc(trials, func(trial *v1beta1.Trial) bool { return !metav1.IsControlledBy(trial, owner) }), err
}

const maxConcurrentRequests = 32

// MapConcurrently calls request for each item, and returns the results in the order of items.
func MapConcurrently[T, R any](items []T, request func(T) (R, error)) ([]R, error) {
	results := make([]R, len(items))
	var group errgroup.Group
	group.SetLimit(maxConcurrentRequests)
	for i, item := range items {
		group.Go(func() (err error) {
			results[i], err = request(item)
			return err
		})
	}
	return results, group.Wait()
}

// IsManagedByKueue reports whether Kueue, and not the user, suspends and resumes an object.
func (c *Client) IsManagedByKueue(object client.Object) bool {
	return !c.IsLocal && kueue.GetQueueName(object) != "" && GetKind(object).QueueMode != QueueChildren
}
