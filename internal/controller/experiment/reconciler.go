// Package experiment is the Experiment controller. It asks the search for points, creates a Trial for each, and
// summarises the Trials' results in the Experiment's status.
package experiment

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/expectations"
	"github.com/regatta-ml/regatta/internal/kube/reconcileerror"
	"github.com/regatta-ml/regatta/internal/kube/reconcilestate"
	"github.com/regatta-ml/regatta/internal/kube/statuswriter"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

const (
	// workerCount limits both the Experiments that are reconciled at once and the concurrent requests for one of them.
	workerCount = 16
	// statusInterval is the minimum time between writes of a status that change only its counts and best trial.
	statusInterval = 500 * time.Millisecond
	// expectationTimeout is how long the cache may take to show a new Trial before the API server is asked for it.
	expectationTimeout = 30 * time.Second
)

type workQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Config holds the settings of the controller.
type Config struct {
	Render trialtemplate.Config
	Clock  clock.PassiveClock
	// RunnableSince, if set, returns since when an Experiment's pods have been allowed to run, or false if they are not now.
	RunnableSince func(context.Context, metav1.Object) (time.Time, bool)
	// ReadCodeVersion, if set, returns the version of the code that a spec describes, as it is on disk now.
	ReadCodeVersion func(*v1beta1.CodeSpec) (v1beta1.CodeVersion, error)
	// GetClaimPath, if set, returns the directory of a claim on this machine.
	GetClaimPath func(namespace, claimName string) string
}

type reconciler struct {
	Config
	client    client.Client
	apiReader client.Reader
	queue     workQueue
	trials    trialCache
	states    reconcilestate.Store[*experimentState]
}

// experimentState is what the controller keeps in memory for one Experiment.
type experimentState struct {
	searchState
	generation         int64
	creations          expectations.Set[types.UID]
	statusWriter       statuswriter.Writer
	suggestionSyncedAt time.Time
	pages              map[string]storedPage // It is nil until the stored pages have been listed.
	// highestIndex is the highest index that a Trial is known to have had, including one that kubectl has deleted.
	highestIndex int32
}

// searchState is dropped when the Experiment finishes or its spec changes.
type searchState struct {
	template          *trialtemplate.Template
	suggester         *suggester
	outputClaim       *corev1.PersistentVolumeClaim // It is nil if the trials have no outputs, or run locally.
	needsFSGroup      bool
	inherited         []inheritedResult
	isWarmStartLoaded bool
	// changedCode is set for the reconcile after the one that found the code on disk to have changed.
	changedCode *v1beta1.CodeVersion
}

// Setup adds the controller to mgr.
func Setup(mgr manager.Manager, config Config) error {
	r := &reconciler{Config: config, client: mgr.GetClient(), apiReader: mgr.GetAPIReader()}
	return builder.ControllerManagedBy(mgr).For(&v1beta1.Experiment{}).
		WatchesRawSource(source.Kind(mgr.GetCache(), &v1beta1.Trial{}, r.trials.newHandler())).
		WatchesRawSource(source.Func(func(_ context.Context, queue workQueue) error {
			r.queue = queue
			return nil
		})).
		WithOptions(controller.Options{MaxConcurrentReconciles: workerCount}).
		Complete(reconcilestate.RetryConflicts(r))
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	e := &v1beta1.Experiment{}
	if err := r.client.Get(ctx, req.NamespacedName, e); err != nil || e.DeletionTimestamp != nil {
		r.states.Delete(req.NamespacedName)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	state := r.states.GetOrCreate(e, func() *experimentState {
		return &experimentState{creations: expectations.Set[types.UID]{Timeout: expectationTimeout}}
	})
	if state.statusWriter.IsStale(e) {
		return reconcile.Result{}, nil
	}
	if state.generation != e.Generation {
		state.generation, state.searchState = e.Generation, searchState{}
	}

	now := r.Clock.Now()
	observed, statusErr := r.observe(ctx, e, state)
	if reconcileerror.IsTransient(statusErr) {
		return reconcile.Result{}, statusErr
	}
	plan, isObserved := planExperiment(observed, statusErr, now), statusErr == nil
	var result createResult
	if len(plan.newIndexes) > 0 {
		code, hasChanged := r.getCodeVersion(observed, plan.experiment.Status.CodeDigest)
		if hasChanged { // The plan ranks the trials of the old code, so the next reconcile starts from the new code.
			state.changedCode = code
			r.queue.Add(req)
			return reconcile.Result{}, nil
		}
		result, statusErr = r.createTrials(ctx, state, observed, statusErr, plan, code)
		if reconcileerror.IsTransient(statusErr) {
			return reconcile.Result{}, statusErr
		}
	}
	if reconcileerror.IsBlocked(statusErr) {
		r.queue.AddAfter(req, reconcileerror.BlockedRetryInterval)
	} else if plan.requeueAfter > 0 {
		r.queue.AddAfter(req, plan.requeueAfter)
	}

	status := computeStatus(plan, result, statusErr, now)
	status.Outputs = e.Status.Outputs
	if isObserved {
		status.Outputs = planOutputs(observed, plan.trials, status, r.Render)
	}
	status.Outputs.KeepBest = e.Spec.Outputs.GetKeepBest()
	written, err := r.updateStatus(ctx, e, state, status, now)
	if err != nil || written.RequeueAfter > 0 {
		return reconcile.Result{RequeueAfter: written.RequeueAfter}, client.IgnoreNotFound(err)
	}
	synced, err := r.syncDependents(ctx, written.Object, state, plan, now)
	if err != nil || !isObserved {
		return synced, err
	}
	return synced, r.removePrunedOutputs(ctx, written.Object, plan.trials, observed.pruneJob)
}

func (r *reconciler) updateStatus(
	ctx context.Context, e *v1beta1.Experiment, state *experimentState, status v1beta1.ExperimentStatus, now time.Time,
) (statuswriter.Result[*v1beta1.Experiment], error) {
	stored := &e.Status
	hasTransition := !equality.Semantic.DeepEqual(stored.Conditions, status.Conditions) || stored.Rerun != status.Rerun ||
		(stored.TrialsRereading == 0) != (status.TrialsRereading == 0)
	return state.statusWriter.Write(ctx, r.client.Status(), statuswriter.Update[*v1beta1.Experiment, v1beta1.ExperimentStatus]{
		Object: e, GetStatus: func(e *v1beta1.Experiment) *v1beta1.ExperimentStatus { return &e.Status }, Status: status,
		NotBefore:    state.statusWriter.LastWriteAt.Add(statusInterval),
		SkipThrottle: hasTransition || e.Finished() || !equality.Semantic.DeepEqual(stored.Clock, status.Clock),
	}, now)
}

// syncDependents makes the writes that must follow the storing of e's status: to its Trials, its TrialPages and its Suggestion.
func (r *reconciler) syncDependents(
	ctx context.Context, e *v1beta1.Experiment, state *experimentState, plan experimentPlan, now time.Time,
) (reconcile.Result, error) {
	if e.Finished() {
		state.searchState = searchState{}
	}
	if err := r.requestRereads(ctx, e, plan.selection); err != nil {
		return reconcile.Result{}, err
	}
	for _, trial := range getTrialsToKill(e, plan.trials) {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"kill":true}}`))
		if err := r.client.Patch(ctx, trial.DeepCopy(), patch); client.IgnoreNotFound(err) != nil {
			return reconcile.Result{}, err
		}
	}
	if err := r.syncTrialPages(ctx, state, e, plan.trials); err != nil {
		return reconcile.Result{}, err
	}
	return r.syncSuggestion(ctx, state, e, plan.trials, now)
}
