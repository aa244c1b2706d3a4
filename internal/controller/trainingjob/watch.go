package trainingjob

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
)

var podKind = corev1.SchemeGroupVersion.WithKind("Pod")

var frameworksByOperatorName = func() map[string]*v1.Framework {
	frameworks := map[string]*v1.Framework{}
	for _, kind := range v1.Jobs() {
		frameworks[kind.Parts().OperatorName()] = kind.Parts().Framework
	}
	return frameworks
}()

// childWatcher feeds the child tracker. It watches only labelled objects, and each kind only once a job needs it.
type childWatcher struct {
	client        client.WithWatch
	namespaces    []string
	tracker       *childTracker
	startInformer func(toolscache.Controller)
	// kinds maps a GroupVersionKind to a *kindWatch.
	kinds sync.Map
}

// kindWatch tracks the initial list of each namespace's informer.
type kindWatch struct {
	mu           sync.Mutex
	syncCheckers []toolscache.DoneChecker
	isSynced     bool
}

// cachedObject is what an informer stores in place of an object.
type cachedObject struct {
	metav1.PartialObjectMetadata
	job      jobKey
	pod      *podSummary
	resource childResourceSummary
}

// ensureWatch returns once the tracker has every object of a kind, or with the reason why the kind cannot be watched.
func (w *childWatcher) ensureWatch(ctx context.Context, kind schema.GroupVersionKind) error {
	stored, _ := w.kinds.LoadOrStore(kind, &kindWatch{})
	watch, _ := stored.(*kindWatch)
	watch.mu.Lock()
	defer watch.mu.Unlock()
	if watch.isSynced {
		return nil
	}
	for _, namespace := range w.namespaces[len(watch.syncCheckers):] {
		if err := apiobject.CheckListable(ctx, w.client, kind, namespace); err != nil {
			return err
		}
		object, list := newEmptyObject(kind)
		_, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
			ListerWatcher: apiobject.NewListWatch(w.client, list, client.InNamespace(namespace), client.HasLabels{v1.OperatorNameLabel}),
			ObjectType:    object, Transform: transformForCache, Handler: newEventHandler(w.tracker, kind),
		})
		watch.syncCheckers = append(watch.syncCheckers, informer.HasSyncedChecker())
		w.startInformer(informer)
	}
	watch.isSynced = toolscache.WaitFor(ctx, "", watch.syncCheckers...)
	return ctx.Err()
}

// newEmptyObject returns an object and a list of the smallest type that holds what the controller reads of a kind.
func newEmptyObject(kind schema.GroupVersionKind) (object client.Object, list client.ObjectList) {
	switch {
	case kind == podKind:
		return &corev1.Pod{}, &corev1.PodList{}
	case kind.Kind == trainingpod.PodGroupKind:
		object, list = &unstructured.Unstructured{}, &unstructured.UnstructuredList{}
	default:
		object, list = &metav1.PartialObjectMetadata{}, &metav1.PartialObjectMetadataList{}
	}
	object.GetObjectKind().SetGroupVersionKind(kind)
	list.GetObjectKind().SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	return object, list
}

func newEventHandler(tracker *childTracker, kind schema.GroupVersionKind) toolscache.ResourceEventHandler {
	observe := func(item any, isDeleted bool) {
		if tombstone, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		if cached, _ := item.(*cachedObject); cached.pod != nil {
			tracker.observePod(cached.job, cached.pod, isDeleted)
		} else if kind != podKind {
			tracker.observeResource(cached.job, trainingpod.ChildKey{GroupVersionKind: kind, Name: cached.Name}, cached.resource, isDeleted)
		}
	}
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(item any) { observe(item, false) },
		UpdateFunc: func(previousItem, item any) {
			previous, _ := previousItem.(*cachedObject)
			// A relist reports a recreated object as an update, and a change of labels moves an object to another job.
			if current, _ := item.(*cachedObject); previous.UID != current.UID || previous.job != current.job {
				observe(previous, true)
			}
			observe(item, false)
		},
		DeleteFunc: func(item any) { observe(item, true) },
	}
}

// transformForCache replaces an object with its cachedObject. An informer may pass it its own result.
func transformForCache(item any) (any, error) {
	object, isObject := item.(client.Object)
	if _, isTransformed := item.(*cachedObject); isTransformed || !isObject {
		return item, nil
	}
	cached := &cachedObject{
		Name: object.GetName(), Namespace: object.GetNamespace(), UID: object.GetUID(), ResourceVersion: object.GetResourceVersion(),
	}
	labels := object.GetLabels()
	cached.job = jobKey{labels[v1.OperatorNameLabel], client.ObjectKey{Namespace: cached.Namespace, Name: labels[v1.JobNameLabel]}}
	if pod, ok := object.(*corev1.Pod); ok {
		if framework := frameworksByOperatorName[cached.job.operatorName]; framework != nil {
			cached.pod = summarizePod(pod, framework)
		}
		return cached, nil
	}
	digest := object.GetAnnotations()[trainingpod.AnnotationDigest]
	cached.resource = childResourceSummary{uid: cached.UID, ownerUID: getControllerUID(object), digest: digest}
	if podGroup, ok := object.(*unstructured.Unstructured); ok {
		cached.resource.phase, _, _ = unstructured.NestedString(podGroup.Object, "status", "phase")
	}
	return cached, nil
}
