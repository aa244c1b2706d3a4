// Package trial is the Trial controller. It has an Executor run each Trial's workload, stores the metrics that the workload
// reports, applies early stopping, retries after a disruption, and sets the Trial's conditions.
package trial

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/reconcileerror"
	"github.com/regatta-ml/regatta/internal/kube/reconcilestate"
	"github.com/regatta-ml/regatta/internal/kube/statuswriter"
	"github.com/regatta-ml/regatta/internal/metrics/store"
	"github.com/regatta-ml/regatta/search"
)

const workerCount = 16

type workQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Config holds the dependencies of the controller.
type Config struct {
	Executor Executor
	Clock    clock.PassiveClock
	// RunnableSince, if set, returns since when a Trial's pods have been allowed to run, or false if they are not now.
	RunnableSince func(context.Context, metav1.Object) (time.Time, bool)
	// ReadCodeVersion, if set, returns the version of the code that a spec describes, as it is on disk now.
	ReadCodeVersion func(*v1beta1.CodeSpec) (v1beta1.CodeVersion, error)
}

type reconciler struct {
	Config
	client     client.Client
	apiReader  client.Reader
	store      store.Store
	events     events.EventRecorder
	queue      workQueue
	states     reconcilestate.Store[*trialState]
	milestones milestoneIndex
}

// trialState is what the controller keeps in memory for one Trial.
type trialState struct {
	validatedGeneration int64
	code                codeTracker

	// metricsOptions and stopper are those for the value reread of spec.reread. stopper is nil without early stopping.
	reread         int32
	metricsOptions *MetricsOptions
	stopper        *search.Stopper

	statusWriter                                statuswriter.Writer
	firstSeenAt, firstMetricAt, curvesWrittenAt time.Time
	// storedStepCount is the number of reports in the stored curves, or unknownStepCount.
	storedStepCount int64
	// storedHistoryVersion is the Execution.HistoryVersion of the stored curves.
	storedHistoryVersion string
}

// Setup adds the controller to mgr.
func Setup(mgr manager.Manager, config Config) error {
	r := &reconciler{
		Config: config, client: mgr.GetClient(), apiReader: mgr.GetAPIReader(), events: mgr.GetEventRecorder("trial-controller"),
		store: store.Store{Writer: mgr.GetClient(), APIReader: mgr.GetAPIReader()},
	}
	built, err := builder.ControllerManagedBy(mgr).For(&v1beta1.Trial{}).
		WatchesRawSource(source.Kind(mgr.GetCache(), &v1beta1.Trial{}, r.milestones.newHandler())).
		WatchesRawSource(source.Func(func(_ context.Context, queue workQueue) error {
			r.queue = queue
			return nil
		})).
		WithOptions(controller.Options{MaxConcurrentReconciles: workerCount}).
		Build(reconcilestate.RetryConflicts(r))
	if err != nil {
		return err
	}
	return config.Executor.RegisterWatches(built.Watch)
}

// TransformForCache drops the runSpec of a finished Trial, except for the kind that Executor.Cleanup needs.
func TransformForCache(trial *v1beta1.Trial) {
	if spec := trial.Spec.RunSpec; spec != nil && trial.Finished() && !trial.Spec.RetainRun {
		spec.Object = map[string]any{"apiVersion": spec.GetAPIVersion(), "kind": spec.GetKind()}
	}
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	trial := &v1beta1.Trial{}
	if err := r.client.Get(ctx, req.NamespacedName, trial, client.UnsafeDisableDeepCopy); err != nil || trial.DeletionTimestamp != nil {
		r.states.Delete(req.NamespacedName)
		r.Executor.Forget(req.NamespacedName)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	state := r.states.GetOrCreate(trial, func() *trialState { return &trialState{firstSeenAt: r.Clock.Now()} })
	switch {
	case state.statusWriter.IsStale(trial):
		return reconcile.Result{}, nil
	case !trial.Finished():
		return r.reconcileActive(ctx, trial, state)
	case trial.Spec.Reread > trial.Status.Reread:
		return reconcile.Result{}, r.rereadMetrics(ctx, trial, state)
	}
	r.states.Delete(req.NamespacedName)
	return reconcile.Result{}, r.Executor.Cleanup(ctx, trial)
}

// reconcileActive starts the workload before it writes the status, and stops or deletes it only afterwards, so that a
// restart of the operator loses neither the metrics nor the reason.
func (r *reconciler) reconcileActive(ctx context.Context, trial *v1beta1.Trial, state *trialState) (reconcile.Result, error) {
	observed, statusErr := r.observe(ctx, trial, state)
	if reconcileerror.IsTransient(statusErr) {
		return reconcile.Result{}, statusErr
	}
	action := planAction(observed, statusErr)
	if action == actionStart {
		if isCurrent, err := r.isCacheCurrent(ctx, trial); !isCurrent {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		statusErr = r.Executor.Start(ctx, trial)
		if reconcileerror.IsTransient(statusErr) {
			return reconcile.Result{}, statusErr
		}
	}
	requeueAfter := observed.execution.RequeueAfter
	if delay := observed.timeout.requeueAfter; delay > 0 {
		requeueAfter = min(cmp.Or(requeueAfter, delay), delay)
	}
	if reconcileerror.IsBlocked(statusErr) {
		requeueAfter, state.code.wasBlocked = reconcileerror.BlockedRetryInterval, true
	}

	status := computeStatus(observed, action, statusErr)
	if err := r.saveCurves(ctx, observed, state, status); err != nil {
		return reconcile.Result{}, err
	}
	if err := r.updateStatus(ctx, observed, state, status); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}

	var stopDelay time.Duration
	var err error
	switch {
	case action == actionStop:
		stopDelay, err = r.Executor.Stop(ctx, trial)
	case action == actionRetry, action == actionDelete:
		err = r.Executor.Delete(ctx, trial)
	case observed.execution.NeedsSync:
		err = r.Executor.Sync(ctx, trial)
	}
	return reconcile.Result{RequeueAfter: cmp.Or(stopDelay, requeueAfter)}, err
}

// isCacheCurrent reports whether a cached Trial is the stored one; if not, an event will follow. An overlapping leader may
// have finished the Trial and deleted its workload, and the cache of Trials may be the last to show that.
func (r *reconciler) isCacheCurrent(ctx context.Context, trial *v1beta1.Trial) (bool, error) {
	stored := &metav1.PartialObjectMetadata{}
	stored.SetGroupVersionKind(v1beta1.TrialKind)
	err := r.apiReader.Get(ctx, client.ObjectKeyFromObject(trial), stored)
	return err == nil && stored.ResourceVersion == trial.ResourceVersion, err
}
