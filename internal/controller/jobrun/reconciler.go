// Package jobrun is the JobRun controller. It runs the elements of a JobRun as the Indexed Jobs of render/indexedjob.
package jobrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/kube/createerror"
	"github.com/regatta-ml/regatta/internal/kube/expectations"
	"github.com/regatta-ml/regatta/internal/kube/reconcilestate"
	"github.com/regatta-ml/regatta/internal/kube/statuswriter"
	"github.com/regatta-ml/regatta/internal/render/indexedjob"
)

const (
	maxConcurrentReconciles, maxConcurrentCreates = 8, 8
	// statusInterval throttles the status writes that change only counts.
	statusInterval = time.Second
	// retryInterval is how long a blocked JobRun waits before the next attempt, and the timeout of an expectation.
	retryInterval = 3 * time.Second
	ownerUIDIndex = "ownerUID"
)

type reconciler struct {
	client              client.Client
	apiReader, jobCache client.Reader
	config              indexedjob.Config
	clock               clock.PassiveClock
	states              reconcilestate.Store[*runState]
}

type runState struct {
	statusWriter statuswriter.Writer
	writes       expectations.Set[jobVersion] // The cache does not show these yet.
	// blockedErr is set if the API server denied the latest create or patch, at blockedAt.
	blockedErr error
	blockedAt  time.Time
}

// jobVersion identifies a write by the Job that it applies to. A creation has no resourceVersion.
type jobVersion struct{ name, resourceVersion string }

// Setup adds the JobRun controller to a manager. If namespaces is empty, it watches all namespaces.
func Setup(ctx context.Context, mgr manager.Manager, namespaces map[string]cache.Config, config indexedjob.Config,
	clock clock.PassiveClock,
) error {
	hasRunLabel, _ := labels.Parse(regatta.LabelJobRunUID)
	jobCache, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultNamespaces: namespaces, DefaultLabelSelector: hasRunLabel,
		DefaultTransform: func(item any) (any, error) {
			if job, ok := item.(*batchv1.Job); ok {
				job.ManagedFields, job.Spec.Template = nil, corev1.PodTemplateSpec{}
			}
			return item, nil
		},
	})
	if err != nil {
		return err
	}
	if err := errors.Join(jobCache.IndexField(ctx, &batchv1.Job{}, ownerUIDIndex, getOwnerUIDs), mgr.Add(jobCache)); err != nil {
		return err
	}
	r := &reconciler{client: mgr.GetClient(), apiReader: mgr.GetAPIReader(), jobCache: jobCache, config: config, clock: clock}
	enqueueOwner := handler.TypedEnqueueRequestForOwner[*batchv1.Job](
		mgr.GetScheme(), mgr.GetRESTMapper(), &regatta.JobRun{}, handler.OnlyControllerOwner())
	return builder.ControllerManagedBy(mgr).For(&regatta.JobRun{}).WatchesRawSource(source.Kind(jobCache, &batchv1.Job{}, enqueueOwner)).
		WithOptions(controller.Options{MaxConcurrentReconciles: maxConcurrentReconciles}).Complete(reconcilestate.RetryConflicts(r))
}

func getOwnerUIDs(job client.Object) []string {
	if owner := metav1.GetControllerOfNoCopy(job); owner != nil {
		return []string{string(owner.UID)}
	}
	return nil
}

// Reconcile creates and patches Jobs, then writes the status, and deletes Jobs last.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	run := &regatta.JobRun{}
	if err := r.client.Get(ctx, req.NamespacedName, run); err != nil || run.DeletionTimestamp != nil {
		r.states.Delete(req.NamespacedName)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	state := r.states.GetOrCreate(run, func() *runState { return &runState{writes: expectations.Set[jobVersion]{Timeout: retryInterval}} })
	if state.statusWriter.IsStale(run) {
		return reconcile.Result{}, nil
	}
	now := r.clock.Now()
	jobs, err := r.observeJobs(ctx, run, state, now)
	if err != nil {
		return reconcile.Result{}, err
	}

	var p plan
	status := *run.Status.DeepCopy()
	switch {
	case run.Finished():
		p.jobsToDelete = getJobsToDelete(jobs)
	case run.Status.Round == nil: // A round is stored before any of its Jobs is created.
		status, err = r.startRound(ctx, run, now)
	case run.Spec.DecodeError != "":
		setCondition(&status, regatta.JobRunWaiting, "the Jobs are not updated until the spec is fixed: "+run.Spec.DecodeError, now)
	default:
		p = planRound(r.config.ParseRound(run, run.Status.Round, run.Status.Rerun), jobs)
		err = r.applyPlan(ctx, state, p, now)
		status = p.getStatus(state.blockedErr, now)
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	result, err := state.statusWriter.Write(ctx, r.client.Status(), statuswriter.Update[*regatta.JobRun, regatta.JobRunStatus]{
		Object: run, GetStatus: func(run *regatta.JobRun) *regatta.JobRunStatus { return &run.Status }, Status: status,
		NotBefore:    state.statusWriter.LastWriteAt.Add(statusInterval),
		SkipThrottle: !equality.Semantic.DeepEqual(run.Status.Conditions, status.Conditions) || run.Status.Rerun != status.Rerun,
	}, now)
	if err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if err := r.deleteJobs(ctx, state, p.jobsToDelete, now); err != nil {
		state.writes.Clear()
		return reconcile.Result{}, err
	}
	isWaitingToStart := status.Round == nil && status.CompletionTime == nil
	if len(p.jobsToCreate)+len(p.patches) > 0 || isWaitingToStart {
		return reconcile.Result{RequeueAfter: cmp.Or(result.RequeueAfter, retryInterval)}, nil
	}
	return reconcile.Result{RequeueAfter: result.RequeueAfter}, nil
}

// observeJobs returns a JobRun's Jobs, whose fields belong to the cache, and drops the expectations that are met or have expired.
func (r *reconciler) observeJobs(ctx context.Context, run *regatta.JobRun, state *runState, now time.Time) (jobs []*batchv1.Job, _ error) {
	var list batchv1.JobList
	isOwned := client.MatchingFields{ownerUIDIndex: string(run.UID)}
	err := r.jobCache.List(ctx, &list, client.InNamespace(run.Namespace), isOwned, client.UnsafeDisableDeepCopy)
	for i := range list.Items {
		jobs = append(jobs, &list.Items[i])
		state.writes.Remove(jobVersion{name: list.Items[i].Name})
	}
	state.writes.RemoveExpired(now)
	return jobs, err
}

// applyPlan patches and creates Jobs. It records a denial in state.blockedErr, and then sends nothing for retryInterval.
func (r *reconciler) applyPlan(ctx context.Context, state *runState, p plan, now time.Time) error {
	if now.Sub(state.blockedAt) < retryInterval {
		return nil
	}
	state.blockedErr = nil
	err := r.patchJobs(ctx, state, p.patches, now)
	if err == nil {
		err = r.createJobs(ctx, state, p, now)
	}
	if err != nil {
		state.writes.Clear()
	}
	// An invalid Job blocks too: the round passed its dry run, so an edit caused the error and another edit can fix it.
	if class := createerror.Classify(err); class == createerror.Blocked || class == createerror.Invalid {
		state.blockedErr, state.blockedAt = err, now
		return nil
	}
	return err
}

func (r *reconciler) patchJobs(ctx context.Context, state *runState, patches []jobPatch, now time.Time) error {
	for _, patch := range patches {
		isNew := state.writes.Add(jobVersion{patch.job.Name, patch.job.ResourceVersion}, now)
		if !isNew {
			continue
		}
		body := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:"%t"}},"spec":{"suspend":%[3]t,"parallelism":%d}}`,
			patch.job.UID, annotationSuspended, patch.suspend, patch.parallelism)
		if err := r.client.Patch(ctx, patch.job.DeepCopy(), client.RawPatch(types.MergePatchType, body)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// createJobs returns the error of the first batch that has one.
func (r *reconciler) createJobs(ctx context.Context, state *runState, p plan, now time.Time) error {
	var jobs []*batchv1.Job
	for _, job := range p.jobsToCreate {
		isNew := state.writes.Add(jobVersion{name: job.Name}, now)
		if isNew {
			jobs = append(jobs, job)
		}
	}
	if len(jobs) > 0 && p.round.NeedsService() {
		service := p.round.BuildService()
		err := r.apiReader.Get(ctx, client.ObjectKeyFromObject(service), &corev1.Service{})
		if apierrors.IsNotFound(err) {
			err = client.IgnoreAlreadyExists(r.client.Create(ctx, service))
		}
		if err != nil {
			return err
		}
	}
	for chunk := range slices.Chunk(jobs, maxConcurrentCreates) {
		var requests sync.WaitGroup
		errs := make([]error, len(chunk))
		for i, job := range chunk {
			requests.Go(func() { errs[i] = client.IgnoreAlreadyExists(r.client.Create(ctx, job)) })
		}
		requests.Wait()
		if err := cmp.Or(errs...); err != nil {
			return err
		}
	}
	return nil
}

// deleteJobs uses preconditions so that it deletes no Job that has just finished, and
// foreground propagation so that a Job's name stays taken until its pods are gone.
func (r *reconciler) deleteJobs(ctx context.Context, state *runState, jobs []*batchv1.Job, now time.Time) error {
	var errs []error
	for _, job := range jobs {
		isNew := state.writes.Add(jobVersion{job.Name, job.ResourceVersion}, now)
		if isNew {
			isUnchanged := client.Preconditions{UID: &job.UID, ResourceVersion: &job.ResourceVersion}
			err := r.client.Delete(ctx, job, isUnchanged, client.PropagationPolicy(metav1.DeletePropagationForeground))
			errs = append(errs, client.IgnoreNotFound(err))
		}
	}
	return errors.Join(errs...)
}
