// Package addon reconciles a KueueOperator: it installs, upgrades, repairs and uninstalls Kueue, JobSet and LeaderWorkerSet
// from their own Helm charts.
package addon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/discovery"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
	"github.com/regatta-ml/regatta/internal/kube/statuswriter"
)

const (
	// pollInterval applies while a component waits for objects that are not watched: a Deployment's pods, and Workloads.
	pollInterval                 = 3 * time.Second
	minRetryDelay, maxRetryDelay = 100 * time.Millisecond, time.Minute

	// inactiveKey is the workqueue key of all the KueueOperators that are ignored. The key of a component is its name.
	inactiveKey = "inactive"
)

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme), v1.AddToScheme(scheme)))
	return scheme
}

// reconciler reconciles the components concurrently, so that one whose registry hangs does not block the others.
type reconciler struct {
	apiClient  client.Client // It reads from the API server, never from cache.
	cache      client.Reader
	components map[string]*componentReconciler
	// operatorMu serializes the components' writes to the KueueOperator, which would otherwise conflict.
	operatorMu sync.Mutex
}

// Run runs the controller until ctx ends. Charts are fetched through transport.
func Run(ctx context.Context, cluster *rest.Config, transport http.RoundTripper, options manager.Options) error {
	hasAddonLabel, _ := labels.Parse(labelAddon)
	options.Scheme, options.Cache = newScheme(), cache.Options{
		DefaultLabelSelector: hasAddonLabel, DefaultTransform: cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{&v1.KueueOperator{}: {Label: labels.Everything()}},
	}
	mgr, err := manager.New(cluster, options)
	if err != nil {
		return err
	}
	apiClient, err := client.New(cluster, client.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), FieldOwner: fieldOwner,
	})
	if err != nil {
		return err
	}
	r := &reconciler{apiClient: apiClient, cache: mgr.GetCache(), components: map[string]*componentReconciler{}}
	rateLimiter := workqueue.NewTypedItemExponentialFailureRateLimiter[string](minRetryDelay, maxRetryDelay)
	ctrl, err := controller.NewTyped("addons", mgr,
		controller.TypedOptions[string]{Reconciler: r, MaxConcurrentReconciles: len(components) + 1, RateLimiter: rateLimiter})
	if err != nil {
		return err
	}
	watchKind, keys := newKindWatcher(ctrl, mgr.GetCache()), []string{inactiveKey}
	discoveryClient := discovery.NewDiscoveryClientForConfigOrDie(cluster) // manager.New has validated the configuration.
	for _, c := range components {
		r.components[c.name] = &componentReconciler{
			component: c, Client: apiClient, discovery: discoveryClient, transport: transport, watchKind: watchKind,
			appliedDigests: map[objectRef]string{},
		}
		keys = append(keys, c.name)
	}
	enqueue := handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, operator *v1.KueueOperator) []string {
		if operator.Namespace != v1.Namespace {
			return []string{inactiveKey}
		}
		for _, key := range keys {
			rateLimiter.Forget(key) // An edit does not inherit the backoff of earlier failures.
		}
		return keys
	})
	isEdited := predicate.TypedFuncs[*v1.KueueOperator]{UpdateFunc: func(e event.TypedUpdateEvent[*v1.KueueOperator]) bool {
		return e.ObjectNew.Generation != e.ObjectOld.Generation || len(e.ObjectNew.Finalizers) < len(e.ObjectOld.Finalizers)
	}}
	err = errors.Join(
		ctrl.Watch(source.TypedKind(mgr.GetCache(), &v1.KueueOperator{}, enqueue, isEdited)),
		mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping))
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// newKindWatcher returns an idempotent function that makes the installed objects of a kind enqueue their component.
func newKindWatcher(ctrl controller.TypedController[string], informers cache.Cache) func(schema.GroupVersionKind) error {
	var watchedKinds sync.Map
	enqueue := handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, object *metav1.PartialObjectMetadata) []string {
		return []string{object.Labels[labelAddon]}
	})
	return func(gvk schema.GroupVersionKind) error {
		_, isWatched := watchedKinds.LoadOrStore(gvk, true)
		if isWatched {
			return nil
		}
		empty := &metav1.PartialObjectMetadata{}
		empty.SetGroupVersionKind(gvk)
		return ctrl.Watch(source.TypedKind(informers, empty, enqueue))
	}
}

func (r *reconciler) Reconcile(ctx context.Context, key string) (reconcile.Result, error) {
	c := r.components[key]
	if c == nil {
		return reconcile.Result{}, r.reconcileInactiveOperators(ctx)
	}
	operator, err := r.claimActiveOperator(ctx)
	if operator == nil || err != nil { // Without a KueueOperator, the installed components stay as they are.
		return reconcile.Result{}, err
	}
	rolledOut, reconcileErr := c.reconcile(ctx, c.getDesiredSections(operator))
	if err := r.updateStatus(ctx, operator, func(latest *v1.KueueOperator) { c.setStatus(latest, rolledOut, reconcileErr) }); err != nil {
		return reconcile.Result{}, err
	}
	if isWaitingReason(getReason(reconcileErr)) {
		return reconcile.Result{RequeueAfter: pollInterval}, nil
	}
	return reconcile.Result{}, reconcileErr
}

// claimActiveOperator returns the active KueueOperator after adding the finalizer to it, or nil if there is none.
func (r *reconciler) claimActiveOperator(ctx context.Context) (*v1.KueueOperator, error) {
	r.operatorMu.Lock()
	defer r.operatorMu.Unlock()
	var candidates v1.KueueOperatorList
	err := r.apiClient.List(ctx, &candidates, client.InNamespace(v1.Namespace))
	operator := selectActiveOperator(candidates.Items)
	if operator == nil {
		return nil, err
	}
	if !controllerutil.ContainsFinalizer(operator, v1.Finalizer) {
		controllerutil.AddFinalizer(operator, v1.Finalizer)
		return operator, r.apiClient.Update(ctx, operator)
	}
	if operator.DeletionTimestamp == nil {
		return operator, nil
	}
	var namespace corev1.Namespace
	err = r.apiClient.Get(ctx, client.ObjectKey{Name: v1.Namespace}, &namespace)
	if namespace.DeletionTimestamp != nil { // This pod and the stored releases are being deleted too, so an uninstall could not finish.
		return nil, r.removeFinalizer(ctx, operator)
	}
	return operator, err
}

// selectActiveOperator returns the candidate that has the finalizer, or else the oldest, or nil. All must be in v1.Namespace.
func selectActiveOperator(candidates []v1.KueueOperator) (active *v1.KueueOperator) {
	getSortKey := func(operator *v1.KueueOperator) string {
		return fmt.Sprint(!controllerutil.ContainsFinalizer(operator, v1.Finalizer), operator.CreationTimestamp.UTC(), operator.Name)
	}
	for _, operator := range candidates {
		isEligible := operator.DeletionTimestamp == nil || controllerutil.ContainsFinalizer(&operator, v1.Finalizer)
		isPreferred := active == nil || getSortKey(&operator) < getSortKey(active)
		if isEligible && isPreferred {
			active = &operator
		}
	}
	return active
}

func (r *reconciler) removeFinalizer(ctx context.Context, operator *v1.KueueOperator) error {
	isRemoved := controllerutil.RemoveFinalizer(operator, v1.Finalizer)
	if !isRemoved {
		return nil
	}
	return client.IgnoreNotFound(r.apiClient.Update(ctx, operator))
}

// updateStatus applies mutate to the latest status of a KueueOperator, unless its spec has changed since it was observed.
// A deleted KueueOperator that becomes Ready has nothing left to uninstall, so its finalizer is removed instead.
func (r *reconciler) updateStatus(ctx context.Context, observed *v1.KueueOperator, mutate func(*v1.KueueOperator)) error {
	r.operatorMu.Lock()
	defer r.operatorMu.Unlock()
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		latest := &v1.KueueOperator{}
		err := r.apiClient.Get(ctx, client.ObjectKeyFromObject(observed), latest)
		if err != nil || latest.UID != observed.UID || latest.Generation != observed.Generation {
			return err
		}
		desired := latest.DeepCopy()
		mutate(desired)
		if desired.DeletionTimestamp != nil && meta.IsStatusConditionTrue(desired.Status.Conditions, v1.ConditionReady) {
			return r.removeFinalizer(ctx, latest)
		}
		// The Writer needs no state between calls, because nothing is read from a cache or throttled.
		_, err = new(statuswriter.Writer).Write(ctx, r.apiClient.Status(), statuswriter.Update[*v1.KueueOperator, v1.KueueOperatorStatus]{
			Object: latest, Status: desired.Status, GetStatus: func(o *v1.KueueOperator) *v1.KueueOperatorStatus { return &o.Status },
		}, time.Now())
		return err
	}))
}

func (r *reconciler) reconcileInactiveOperators(ctx context.Context) error {
	var all, candidates v1.KueueOperatorList
	if err := errors.Join(r.cache.List(ctx, &all), r.apiClient.List(ctx, &candidates, client.InNamespace(v1.Namespace))); err != nil {
		return err
	}
	active := selectActiveOperator(candidates.Items)
	var errs []error
	for _, operator := range all.Items {
		switch {
		case active != nil && operator.UID == active.UID, active == nil && operator.Namespace == v1.Namespace:
		case operator.DeletionTimestamp != nil && controllerutil.ContainsFinalizer(&operator, v1.Finalizer):
			errs = append(errs, r.removeFinalizer(ctx, &operator)) // The finalizer was copied from an active KueueOperator.
		default:
			errs = append(errs, r.updateStatus(ctx, &operator, func(latest *v1.KueueOperator) { setInactiveStatus(latest, active) }))
		}
	}
	return errors.Join(errs...)
}
