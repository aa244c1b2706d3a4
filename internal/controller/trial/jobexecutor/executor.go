// Package jobexecutor runs each Trial as a Kubernetes job: a batch Job, a training job or an allowed third-party kind.
// It reads the Trial's metrics from the logs of the job's pods, or from what they have pushed.
package jobexecutor

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	trialcontroller "github.com/regatta-ml/regatta/internal/controller/trial"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/createerror"
	"github.com/regatta-ml/regatta/internal/kube/expectations"
	"github.com/regatta-ml/regatta/internal/kube/reconcileerror"
	"github.com/regatta-ml/regatta/internal/kube/reconcilestate"
	"github.com/regatta-ml/regatta/internal/kube/trialpod"
	"github.com/regatta-ml/regatta/internal/metrics/logstream"
	"github.com/regatta-ml/regatta/internal/metrics/store"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

// deletionTimeout is how long the cache may show a deleted job before the deletion is sent again.
const deletionTimeout = 30 * time.Second

// Config holds the settings of an Executor.
type Config struct {
	Render trialtemplate.Config
	Clock  clock.PassiveClock
	// Namespaces limits the watches. Nil means all namespaces.
	Namespaces map[string]cache.Config
	// KatibDB is nil unless the metrics of Katib's Trials are being migrated.
	KatibDB *store.KatibDB
	// ListLogFiles is set if the node's log files can be read directly.
	ListLogFiles store.LogFileLister
}

// Executor implements trial.Executor.
type Executor struct {
	config    Config
	client    client.Client
	apiReader client.Reader
	store     store.Store
	logs      *logClient
	states    reconcilestate.Store[*trialState]

	// labelledCache holds the third-party jobs and the metadata of the TrialCurves that have a Trial's label.
	managerCache, labelledCache cache.Cache
	addSource                   func(source.Source) error
	watchedKinds                sync.Map
}

// trialState is what the executor keeps in memory for one Trial.
type trialState struct {
	validatedGeneration int64
	metrics             metricsTracker
	search              podSearch
	stopRequestedAt     time.Time
	deletions           expectations.Set[types.UID]
	latest              observedJob
}

// observedJob is the result of the latest Observe, on which Sync, Stop and Delete act.
type observedJob struct {
	job    client.Object // It is nil if there is none.
	result trialcontroller.Execution
	// currentPods belong to job or, if there is none, to the last one.
	currentPods []*podTracker
	// stuckPods have failed, but another container keeps them running.
	stuckPods []*corev1.Pod
	// pods holds all that have the Trial's label.
	pods []corev1.Pod
}

// New returns an Executor whose log streams end with ctx. The cache of mgr must have been built with GetCacheOptions.
func New(ctx context.Context, mgr manager.Manager, config Config) (*Executor, error) {
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	labelledCache, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultNamespaces: config.Namespaces, DefaultLabelSelector: newTrialSelector(), DefaultTransform: cache.TransformStripManagedFields(),
	})
	if err != nil {
		return nil, err
	}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, trialpod.IndexName, trialpod.GetIndexKeys); err != nil {
		return nil, err
	}
	x := newExecutor(ctx, config, mgr.GetClient(), mgr.GetAPIReader(), core)
	x.managerCache, x.labelledCache = mgr.GetCache(), labelledCache
	return x, mgr.Add(labelledCache)
}

func newExecutor(ctx context.Context, config Config, c client.Client, apiReader client.Reader, pods corev1client.PodsGetter) *Executor {
	x := &Executor{
		config: config, client: c, apiReader: apiReader, store: store.Store{Writer: c, APIReader: apiReader},
		logs: &logClient{pods: pods, limiter: logstream.NewOpenLimiter(), getContext: func() context.Context { return ctx }},
	}
	x.states.OnDelete = func(state *trialState) { state.metrics.stopStreams() }
	return x
}

func (x *Executor) getState(trial *v1beta1.Trial) *trialState {
	return x.states.GetOrCreate(trial, func() *trialState {
		return &trialState{
			metrics:   metricsTracker{logs: x.logs, listLogFiles: x.config.ListLogFiles},
			deletions: expectations.Set[types.UID]{Timeout: deletionTimeout},
		}
	})
}

// Forget stops the Trial's log streams.
func (x *Executor) Forget(key types.NamespacedName) { x.states.Delete(key) }

// getJob returns the job that trial controls, or nil. The caller must not modify it.
func (x *Executor) getJob(ctx context.Context, reader client.Reader, trial *v1beta1.Trial) (client.Object, error) {
	job := x.newObject(trial.Spec.RunSpec.GroupVersionKind())
	err := reader.Get(ctx, client.ObjectKeyFromObject(trial), job, client.UnsafeDisableDeepCopy)
	if err != nil || !metav1.IsControlledBy(job, trial) {
		return nil, client.IgnoreNotFound(err)
	}
	return job, nil
}

// Start creates the job, which has the Trial's name.
func (x *Executor) Start(ctx context.Context, trial *v1beta1.Trial) error {
	rendered := x.config.Render.RenderJob(trial)
	job := x.newObject(rendered.GroupVersionKind())
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(rendered.Object, job); err != nil {
		return reconcileerror.InvalidSpecError{Message: err.Error()}
	}
	if err := x.client.Create(ctx, job); createerror.Classify(err) != createerror.AlreadyExists {
		return reconcileerror.FromCreate(err)
	}
	existing, err := x.getJob(ctx, x.apiReader, trial)
	switch {
	case err != nil:
		return err
	case existing == nil:
		return reconcileerror.BlockedError{Message: fmt.Sprintf("the %s %s exists and belongs to something else", rendered.GetKind(), trial.Name)}
	case !hasTrialLabel(existing, trial): // The cache does not hold a job whose label was removed.
		return x.addTrialLabels(ctx, existing, trial)
	}
	return nil
}

// Delete deletes the job and, in the background, its pods.
func (x *Executor) Delete(ctx context.Context, trial *v1beta1.Trial) error {
	state := x.getState(trial)
	job := state.latest.job
	if job == nil {
		return nil
	}
	isNew := state.deletions.Add(job.GetUID(), x.config.Clock.Now())
	if !isNew {
		return nil
	}
	inBackground := client.PropagationPolicy(metav1.DeletePropagationBackground)
	err := x.client.Delete(ctx, job, client.Preconditions{UID: new(job.GetUID())}, inBackground)
	if client.IgnoreNotFound(err) != nil {
		state.deletions.Remove(job.GetUID())
		return err
	}
	return nil
}

// patch merges fields into object, and never into another object of its name.
func (x *Executor) patch(ctx context.Context, object client.Object, fields map[string]any) error {
	patch := &unstructured.Unstructured{Object: fields}
	patch.SetUID(object.GetUID())
	data, err := json.Marshal(patch.Object)
	if err != nil {
		return err
	}
	return client.IgnoreNotFound(x.client.Patch(ctx, apiobject.Clone(object), client.RawPatch(types.MergePatchType, data)))
}

var enqueueByTrialLabel = handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
	if name := object.GetLabels()[v1beta1.LabelTrial]; name != "" {
		return []reconcile.Request{{Namespace: object.GetNamespace(), Name: name}}
	}
	return nil
})

// GetCacheOptions keeps the pods and Jobs that belong to no Trial out of the manager's cache.
func GetCacheOptions() map[client.Object]cache.ByObject {
	options := cache.ByObject{Label: newTrialSelector()}
	return map[client.Object]cache.ByObject{&corev1.Pod{}: options, &batchv1.Job{}: options}
}

func newTrialSelector() labels.Selector {
	exists, _ := labels.NewRequirement(v1beta1.LabelTrial, selection.Exists, nil)
	return labels.NewSelector().Add(*exists)
}

// RegisterWatches watches the pods of Trials.
func (x *Executor) RegisterWatches(watch func(source.Source) error) error {
	x.addSource = watch
	return watch(source.Kind[client.Object](x.managerCache, &corev1.Pod{}, enqueueByTrialLabel))
}

// watchKind makes the events of a kind enqueue their Trials. It is called on first use, so an unused kind need not be installed.
func (x *Executor) watchKind(ctx context.Context, kind schema.GroupVersionKind, namespace string) error {
	if _, isWatched := x.watchedKinds.Load(kind); isWatched {
		return nil
	}
	if err := apiobject.CheckListable(ctx, x.apiReader, kind, namespace); err != nil {
		return err
	}
	isNamespaced, err := x.client.IsObjectNamespaced(x.newObject(kind))
	if err != nil {
		return err
	}
	if !isNamespaced {
		return fmt.Errorf("a %s is cluster-scoped, so it cannot be a trial", kind.Kind)
	}
	_, isWatched := x.watchedKinds.LoadOrStore(kind, true)
	if isWatched {
		return nil
	}
	return x.addSource(source.Kind(x.getCache(kind), x.newObject(kind), enqueueByTrialLabel))
}

func (x *Executor) getCache(kind schema.GroupVersionKind) cache.Cache {
	if kind == store.CurvesKind || !x.config.Render.Scheme.Recognizes(kind) {
		return x.labelledCache
	}
	return x.managerCache
}

// newObject returns an empty object of the type in which a kind is cached.
func (x *Executor) newObject(kind schema.GroupVersionKind) client.Object {
	if kind == store.CurvesKind {
		return &metav1.PartialObjectMetadata{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind}
	}
	return apiobject.New(x.config.Render.Scheme, kind)
}
