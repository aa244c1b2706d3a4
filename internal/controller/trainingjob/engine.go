// Package trainingjob reconciles the six kinds of distributed training job with one engine. Each reconcile observes a job
// and its children, computes a plan without a client, writes the status, and only then applies the plan's other writes.
package trainingjob

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/reconcilestate"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
)

// Config holds the administrator's settings for training jobs. Only the local cluster sets the last three.
type Config struct {
	trainingpod.Config
	// CleanPodPolicy applies to jobs that set none.
	CleanPodPolicy v1.CleanPodPolicy

	// StopAfter, if set, is the longest that a pod keeps running after its job has finished, unless its result is awaited.
	StopAfter time.Duration
	// FailUnstartable fails a job with no backoffLimit as soon as one of its programs cannot be started.
	FailUnstartable bool
	// RunnableSince, if set, returns since when a job's pods have been allowed to run, or false if they are not allowed now.
	// activeDeadlineSeconds counts from no earlier than that time.
	RunnableSince func(context.Context, metav1.Object) (time.Time, bool)
}

const maxConcurrentReconciles, maxCachedNamespaces = 16, 10000

// Engine holds what the controllers of all kinds share, such as one watch of pods.
type Engine struct {
	manager     manager.Manager
	config      Config
	clock       clock.PassiveClock
	client      client.Client
	apiReader   client.Reader
	tracker     *childTracker
	ensureWatch func(context.Context, schema.GroupVersionKind) error
	createPod   func(context.Context, client.Object) error

	// writeLatency is the time.Duration of the latest pod creation or status write.
	writeLatency    atomic.Int64
	namespaceLabels *cache.LRUExpireCache
}

// NewEngine returns an engine for the given namespaces, where "" means all. Its watches end with ctx.
func NewEngine(ctx context.Context, mgr manager.Manager, namespaces []string, config Config, clock clock.PassiveClock) (*Engine, error) {
	e := &Engine{manager: mgr, config: config, clock: clock, client: mgr.GetClient(), apiReader: mgr.GetAPIReader()}
	e.tracker, e.namespaceLabels = newChildTracker(), cache.NewLRUExpireCacheWithClock(maxCachedNamespaces, clock)
	options := client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()}
	watchClient, err := client.NewWithWatch(mgr.GetConfig(), options)
	if err != nil {
		return nil, err
	}
	watcher := &childWatcher{client: watchClient, namespaces: namespaces, tracker: e.tracker}
	watcher.startInformer = func(informer toolscache.Controller) { go informer.RunWithContext(ctx) }
	e.ensureWatch = watcher.ensureWatch

	restConfig := rest.CopyConfig(mgr.GetConfig())
	restConfig.ContentType = runtime.ContentTypeProtobuf
	core, err := corev1client.NewForConfigAndClient(restConfig, mgr.GetHTTPClient())
	// Unlike a typed client, createPod does not decode the response, since the watch delivers the same pod.
	e.createPod = func(ctx context.Context, pod client.Object) error {
		defer e.recordWriteLatency(time.Now())
		return core.RESTClient().Post().Namespace(pod.GetNamespace()).Resource("pods").Body(pod).Do(ctx).Error()
	}
	return e, err
}

func (e *Engine) recordWriteLatency(start time.Time) { e.writeLatency.Store(int64(time.Since(start))) }

// WatchPods returns once the engine has observed the pods and Services of every job. It can be called again after an error.
func (e *Engine) WatchPods(ctx context.Context) error {
	return errors.Join(e.ensureWatch(ctx, podKind), e.ensureWatch(ctx, corev1.SchemeGroupVersion.WithKind("Service")))
}

// SetupController adds the controller of one kind to the manager. WatchPods must have succeeded.
func (e *Engine) SetupController(kind v1.Job) error {
	operatorName := kind.Parts().OperatorName()
	r := &reconciler{Engine: e, kind: kind, recorder: e.manager.GetEventRecorder(operatorName)}
	return builder.ControllerManagedBy(e.manager).Named(strings.ToLower(kind.Parts().Kind)).For(kind).
		WatchesRawSource(e.tracker.newSource(operatorName)).
		WithOptions(controller.Options{MaxConcurrentReconciles: maxConcurrentReconciles}).
		Complete(reconcilestate.RetryConflicts(r))
}
