package trainingjob

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/expectations"
	"github.com/regatta-ml/regatta/internal/kube/reconcilestate"
	"github.com/regatta-ml/regatta/internal/kube/statuswriter"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
)

const (
	// expectationCheckInterval is how often a job is requeued while a creation is unobserved, since an expiry causes no event.
	expectationCheckInterval = time.Minute
	namespaceCacheTimeout    = 10 * time.Second
)

type reconciler struct {
	*Engine
	kind     v1.Job
	recorder events.EventRecorder
	states   reconcilestate.Store[*jobState]
}

// jobState is what the reconciler keeps for a job between reconciles.
type jobState struct {
	jobHistory
	job           *trainingpod.Job
	statusWriter  statuswriter.Writer
	retryCreateAt time.Time
	// unownedChild, if set, is an existing object that the job uses. It lacks the label that the watches select.
	unownedChild *trainingpod.ChildKey

	// These sets hold the writes that were sent and that the child tracker does not show yet.
	removals        expectations.Set[removal]
	resourceUpdates expectations.Set[*trainingpod.ChildResource]
	gangSizeUpdates expectations.Set[gangSizeUpdate]
}

func newJobState(now time.Time) *jobState {
	state := &jobState{firstObservedAt: now}
	state.removals.Timeout = expectationTimeout
	state.resourceUpdates.Timeout = expectationTimeout
	state.gangSizeUpdates.Timeout = expectationTimeout
	return state
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	now, key := r.clock.Now(), jobKey{r.kind.Parts().OperatorName(), req.NamespacedName}
	object := apiobject.Clone(r.kind)
	err := r.client.Get(ctx, req.NamespacedName, object, client.UnsafeDisableDeepCopy)
	isManagedElsewhere := ptr.Deref(object.Parts().RunPolicy.ManagedBy, v1.KubeflowJobsController) != v1.KubeflowJobsController
	if err != nil || object.GetDeletionTimestamp() != nil || isManagedElsewhere {
		r.states.Delete(req.NamespacedName)
		r.tracker.forgetJob(key, now)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	state := r.states.GetOrCreate(object, func() *jobState { return newJobState(now) })
	if state.statusWriter.IsStale(object) {
		return reconcile.Result{}, nil
	}

	observed := r.observe(ctx, key, object, state, now)
	plan := planJob(observed, now)
	if plan.terminalStatusDeferred {
		state.deferredSince = cmp.Or(state.deferredSince, now)
	} else {
		state.deferredSince = time.Time{}
	}
	isStatusWritten, err := r.updateStatus(ctx, object, state, &plan, now)
	if err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if !plan.keepDeletedPods {
		r.tracker.forgetDeletedPods(key, observed.deletedPodCount)
	}
	if err := r.applyPlan(ctx, key, state, &plan, now); err != nil {
		return reconcile.Result{}, err
	}

	if observed.hasExpectations || plan.hasCreations() {
		plan.scheduleRequeue(now.Add(expectationCheckInterval))
	}
	if !plan.requeueAt.IsZero() {
		return reconcile.Result{RequeueAfter: max(plan.requeueAt.Sub(r.clock.Now()), 1)}, nil
	}
	if observed.storedStatus.Finished() && len(plan.removals) == 0 && !isStatusWritten {
		r.states.Delete(req.NamespacedName)
	}
	return reconcile.Result{}, nil
}

// observe returns the input of planJob. It resolves each generation of the spec once, and writes nothing to the API server.
func (r *reconciler) observe(ctx context.Context, key jobKey, object v1.Job, state *jobState, now time.Time) observedState {
	if state.job == nil || state.job.Object.GetGeneration() != object.GetGeneration() {
		state.job = trainingpod.Resolve(object, r.config.Config, r.getClusterState(ctx, key, object, now))
		state.invalidSpecErr, state.retryCreateAt = nil, time.Time{}
	}
	for i, child := range state.job.ChildResources {
		isNewKind := i == 0 || child.Kind != state.job.ChildResources[i-1].Kind
		if isNewKind && !now.Before(state.retryCreateAt) {
			if err := r.ensureWatch(ctx, child.GroupVersionKind); err != nil {
				state.recordCreateError(&createError{child.Kind, err}, now)
			}
		}
	}
	observed := observedState{
		config: &r.config, job: state.job, storedStatus: object.Parts().Status,
		jobHistory: state.jobHistory, childSnapshot: r.tracker.getSnapshot(key, now),
	}
	if state.unownedChild != nil {
		observed.resources[*state.unownedChild] = childResourceSummary{}
	}
	if r.config.RunnableSince != nil && state.job.RunPolicy.ActiveDeadlineSeconds != nil {
		since, isRunnable := r.config.RunnableSince(ctx, object)
		observed.runnableSince, observed.isPaused = since, !isRunnable
	}
	return observed
}

func (r *reconciler) getClusterState(ctx context.Context, key jobKey, object v1.Job, now time.Time) trainingpod.ClusterState {
	for _, pod := range r.tracker.getSnapshot(key, now).pods {
		if pod.ownerUID == object.GetUID() {
			return trainingpod.ClusterState{PodSubdomain: &pod.subdomain}
		}
	}
	if object.Parts().Status.Finished() {
		return trainingpod.ClusterState{}
	}
	return trainingpod.ClusterState{GetNamespaceLabels: func() map[string]string { return r.getNamespaceLabels(ctx, key.Namespace) }}
}

// getNamespaceLabels returns no labels for a namespace that cannot be read.
func (e *Engine) getNamespaceLabels(ctx context.Context, name string) map[string]string {
	cached, _ := e.namespaceLabels.Get(name)
	if labels, isCached := cached.(map[string]string); isCached {
		return labels
	}
	var namespace corev1.Namespace
	_ = e.apiReader.Get(ctx, client.ObjectKey{Name: name}, &namespace)
	e.namespaceLabels.Add(name, namespace.Labels, namespaceCacheTimeout)
	return namespace.Labels
}
