// Package katibmigration removes Katib's finalizers from the Experiments and Trials that it created, and copies their
// metrics from its database. It has workers of its own, so that a long history of Trials delays no new one.
package katibmigration

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/katib"
	"github.com/regatta-ml/regatta/internal/kube/reconcilestate"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

type reconciler struct {
	client      client.Client
	store       store.Store
	katibDB     *store.KatibDB
	emptyObject client.Object
}

// Setup adds a controller for each of the two kinds to mgr. If katibDB is nil, no metrics are copied.
func Setup(mgr manager.Manager, katibDB *store.KatibDB) error {
	for name, object := range map[string]client.Object{"katib-experiment": &v1beta1.Experiment{}, "katib-trial": &v1beta1.Trial{}} {
		r := &reconciler{mgr.GetClient(), store.Store{Writer: mgr.GetClient(), APIReader: mgr.GetAPIReader()}, katibDB, object}
		needsMigration := predicate.NewPredicateFuncs(func(o client.Object) bool { return katib.HasFinalizer(o) || r.hasPendingMetrics(o) })
		err := builder.ControllerManagedBy(mgr).Named(name).For(object, builder.WithPredicates(needsMigration)).
			WithOptions(controller.Options{MaxConcurrentReconciles: 4}).Complete(reconcilestate.RetryConflicts(r))
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) hasPendingMetrics(object client.Object) bool {
	return r.katibDB != nil && object.GetLabels()[katib.LabelMetrics] == katib.MetricsPending
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	object := apiobject.Clone(r.emptyObject)
	err := r.client.Get(ctx, req.NamespacedName, object)
	trial, isTrial := object.(*v1beta1.Trial)
	hasFinalMetrics := isTrial && trial.Finished() && trial.Spec.Objective != nil
	switch {
	case err != nil:
	case katib.HasFinalizer(object):
		err = katib.ClearFinalizer(ctx, r.client, object)
	case hasFinalMetrics && r.hasPendingMetrics(trial):
		err = r.copyMetrics(ctx, trial)
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}

func (r *reconciler) copyMetrics(ctx context.Context, trial *v1beta1.Trial) error {
	samples, err := r.katibDB.GetSamples(ctx, trial)
	if err == nil && len(samples) > 0 {
		err = r.store.AppendPushed(ctx, trial, store.Push{
			IsSuperseded: func(source regatta.Source) bool { return source.PodUID == "" }, // That is an earlier copy.
			GetSamples:   func(*regatta.Source) ([]parse.Sample, error) { return samples, nil },
		})
	}
	if err != nil {
		return err
	}
	updated := trial.DeepCopy()
	updated.Labels[katib.LabelMetrics] = katib.MetricsCopied
	return r.client.Patch(ctx, updated, client.MergeFrom(trial))
}
