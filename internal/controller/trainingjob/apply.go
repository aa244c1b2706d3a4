package trainingjob

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/createerror"
	"github.com/regatta-ml/regatta/internal/kube/expectations"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
)

const (
	// maxBatchSize bounds each type of write in one reconcile, so that a large job yields to others and observes its own events.
	maxBatchSize        = 512
	maxConcurrentWrites = 64
	createRetryInterval = 2 * time.Second
)

// createError is a failure to create, update or watch a job's children of one kind.
type createError struct {
	kind  string
	cause error
}

func (e *createError) Error() string { return podstatus.TruncateMessage(e.cause.Error()) }

// recordCreateError stores an error for the next plan, which fails the job or reports the error in its Waiting condition.
func (s *jobState) recordCreateError(err *createError, now time.Time) {
	if createerror.Classify(err.cause) == createerror.Invalid {
		s.invalidSpecErr = err
		return
	}
	// Only the API server's message distinguishes a denial by RBAC from one by a quota or by admission.
	if s.job.Kind == v1.MPIJobKind && apierrors.IsForbidden(err.cause) && strings.Contains(err.Error(), " cannot ") {
		err.cause = fmt.Errorf("an administrator must enable MPIJobs with regatta install --mpi: %w", err.cause)
	}
	s.blockedErr, s.retryCreateAt = err, now.Add(createRetryInterval)
}

// applyPlan sends the writes of a plan whose status has been written, or may be throttled.
func (r *reconciler) applyPlan(ctx context.Context, key jobKey, state *jobState, plan *plan, now time.Time) error {
	remove := func(write removal) error { return r.removeObject(ctx, key.Namespace, write) }
	if err := sendOnce(plan, plan.removals, &state.removals, now, remove); err != nil {
		return err
	}
	patch := func(write gangSizeUpdate) error { return r.patchGangSize(ctx, key.Namespace, write) }
	if err := sendOnce(plan, plan.gangSizeUpdates, &state.gangSizeUpdates, now, patch); err != nil {
		return err
	}

	if now.Before(state.retryCreateAt) {
		if plan.hasCreations() || len(plan.resourcesToUpdate) > 0 {
			plan.scheduleRequeue(state.retryCreateAt)
		}
		return nil
	}
	wasBlocked := state.blockedErr != nil
	state.blockedErr = nil
	if err := r.createChildren(ctx, key, state, plan, now); err != nil {
		state.recordCreateError(err, now)
	}
	isStatusOutdated := wasBlocked || state.blockedErr != nil || state.invalidSpecErr != nil
	if isStatusOutdated || max(len(plan.resourcesToCreate), len(plan.podsToCreate)) > maxBatchSize {
		plan.scheduleRequeue(now)
	}
	return ctx.Err()
}

// sendOnce sends one batch of the writes that have no expectation in sent, and requeues the job if more may remain.
func sendOnce[T comparable](plan *plan, writes []T, sent *expectations.Set[T], now time.Time, send func(T) error) error {
	if len(writes) == 0 { // A write leaves the plan once it is observed.
		sent.Clear()
		return nil
	}
	sent.RemoveExpired(now)
	var batch []T
	for _, write := range writes {
		if len(batch) == maxBatchSize {
			plan.scheduleRequeue(now)
			break
		}
		isUnsent := sent.Add(write, now)
		if isUnsent {
			batch = append(batch, write)
		}
	}
	err := sendConcurrently(batch, send)
	if err != nil {
		sent.Clear()
	}
	return err
}

// sendConcurrently sends up to maxBatchSize writes, and starts no more once one has failed.
func sendConcurrently[T any](writes []T, send func(T) error) error {
	if len(writes) == 1 {
		return send(writes[0])
	}
	group, groupCtx := errgroup.WithContext(context.Background())
	group.SetLimit(maxConcurrentWrites)
	for _, write := range writes[:min(len(writes), maxBatchSize)] {
		group.Go(func() error {
			if err := groupCtx.Err(); err != nil {
				return err // Wait returns the first error, which is the one that cancelled groupCtx.
			}
			return send(write)
		})
	}
	return group.Wait()
}

func (r *reconciler) removeObject(ctx context.Context, namespace string, write removal) error {
	key := client.ObjectKey{Namespace: namespace, Name: write.target.Name}
	options := []client.DeleteOption{client.Preconditions{UID: &write.uid}, client.PropagationPolicy(metav1.DeletePropagationBackground)}
	switch write.method {
	case methodTerminate:
		return client.IgnoreNotFound(podstatus.TerminateByDeadline(ctx, r.client, key, write.uid))
	case methodTerminateCrashLoop:
		return client.IgnoreNotFound(podstatus.TerminateCrashLoop(ctx, r.client, key, write.uid))
	case methodForceDelete:
		options = append(options, client.GracePeriodSeconds(0))
	}
	object := apiobject.New(r.client.Scheme(), write.target.GroupVersionKind)
	object.SetNamespace(key.Namespace)
	object.SetName(key.Name)
	return client.IgnoreNotFound(r.client.Delete(ctx, object, options...))
}

func (r *reconciler) patchGangSize(ctx context.Context, namespace string, write gangSizeUpdate) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:"%d"}}}`, write.pod.uid, wellknown.AnnotationGangSize, write.size)
	pod := &corev1.Pod{Namespace: namespace, Name: write.pod.name}
	return client.IgnoreNotFound(r.client.Patch(ctx, pod, client.RawPatch(types.MergePatchType, patch)))
}

// createChildren updates and creates the child resources, and then creates the pods. It stops at the first error.
func (r *reconciler) createChildren(ctx context.Context, key jobKey, state *jobState, plan *plan, now time.Time) *createError {
	err := sendOnce(plan, plan.resourcesToUpdate, &state.resourceUpdates, now, func(child *trainingpod.ChildResource) error {
		if err := r.patchResource(ctx, child.Object); err != nil {
			return &createError{child.Kind, err}
		}
		return nil
	})
	if updateErr, ok := errors.AsType[*createError](err); ok {
		return updateErr
	}

	// The kinds are created in order, since a RoleBinding needs its Role.
	createChild := func(child *trainingpod.ChildResource) error { return r.createChild(ctx, key, state, child, now) }
	for remaining := plan.resourcesToCreate; len(remaining) > 0; {
		kind, count := remaining[0].Kind, 1
		for count < len(remaining) && remaining[count].Kind == kind {
			count++
		}
		if err := sendConcurrently(remaining[:count], createChild); err != nil {
			return &createError{kind, err}
		}
		if count > maxBatchSize {
			return nil
		}
		remaining = remaining[count:]
	}

	createPod := func(replica trainingpod.Replica) error {
		pod := state.job.NewPod(replica, plan.status.Attempt, plan.gangSize)
		r.tracker.expectPod(key, summarizePod(pod, state.job.Framework), now)
		return r.createOwned(ctx, key, trainingpod.ChildKey{GroupVersionKind: podKind, Name: pod.Name}, pod)
	}
	// The first pod is created alone, because it may be the leader, and whatever rejects it would reject the others.
	split := min(len(plan.podsToCreate), 1)
	for _, replicas := range [][]trainingpod.Replica{plan.podsToCreate[:split], plan.podsToCreate[split:]} {
		if err := sendConcurrently(replicas, createPod); err != nil {
			return &createError{podKind.Kind, err}
		}
	}
	return nil
}

func (r *reconciler) createChild(ctx context.Context, key jobKey, state *jobState, child *trainingpod.ChildResource, now time.Time) error {
	jobUID := state.job.Object.GetUID()
	if child.CanUseExisting() {
		if existing, err := r.getUncached(ctx, key.Namespace, child.ChildKey); err == nil && getControllerUID(existing) != jobUID {
			state.unownedChild = &child.ChildKey
			return nil
		}
	}
	r.tracker.expectResource(key, child.ChildKey, childResourceSummary{ownerUID: jobUID, digest: child.Digest}, now)
	return r.createOwned(ctx, key, child.ChildKey, apiobject.Clone(child.Object))
}

// createOwned creates an expected child, and cancels the expectation if that fails. It never adopts: an existing object is the
// job's only if the response to an earlier request was lost, or if the Training Operator created it without the watched label.
func (r *reconciler) createOwned(ctx context.Context, key jobKey, child trainingpod.ChildKey, object client.Object) (err error) {
	jobUID, isPod := getControllerUID(object), child.GroupVersionKind == podKind
	if isPod {
		err = r.createPod(ctx, object)
	} else {
		err = r.client.Create(ctx, object)
	}
	if createerror.Classify(err) == createerror.AlreadyExists {
		existing, getErr := r.getUncached(ctx, key.Namespace, child)
		switch {
		case getErr != nil || getControllerUID(existing) != jobUID:
			err = fmt.Errorf("%s already exists and is not owned by this job; delete it or rename the job", child)
		case !isPod && existing.GetLabels()[v1.OperatorNameLabel] == "":
			err = r.patchResource(ctx, object)
		default:
			err = nil
		}
	}
	if err != nil {
		r.tracker.cancelExpectation(key, child)
	}
	return err
}

func (r *reconciler) getUncached(ctx context.Context, namespace string, child trainingpod.ChildKey) (client.Object, error) {
	object, _ := newEmptyObject(child.GroupVersionKind)
	return object, r.apiReader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: child.Name}, object)
}

func (r *reconciler) patchResource(ctx context.Context, desired client.Object) error {
	return client.IgnoreNotFound(r.client.Patch(ctx, apiobject.Clone(desired), client.Merge))
}
