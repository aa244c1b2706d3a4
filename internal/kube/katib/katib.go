// Package katib recognises the Experiments and Trials that an installation of Katib created, and removes its finalizers.
package katib

import (
	"context"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/regatta-ml/regatta/internal/kube/apiobject"
)

const experimentFinalizer, trialFinalizer = "update-prometheus-metrics", "clean-metrics-in-db"

// LabelMetrics replaces Katib's finalizer on a Trial. Its value records whether the curves have been copied from Katib's database.
const (
	LabelMetrics   = "regatta.run/katib-metrics"
	MetricsPending = "pending"
	MetricsCopied  = "copied"
)

// HasFinalizer reports whether Katib created an Experiment or a Trial that has not been migrated yet.
func HasFinalizer(object client.Object) bool {
	return controllerutil.ContainsFinalizer(object, experimentFinalizer) || controllerutil.ContainsFinalizer(object, trialFinalizer)
}

// HasCreated reports whether Katib created a Trial, before or after its migration.
func HasCreated(trial client.Object) bool {
	return HasFinalizer(trial) || trial.GetLabels()[LabelMetrics] != ""
}

// ClearFinalizer lets an Experiment or a Trial be deleted when Katib no longer runs.
func ClearFinalizer(ctx context.Context, c client.Writer, object client.Object) error {
	cleared := apiobject.Clone(object)
	controllerutil.RemoveFinalizer(cleared, experimentFinalizer)
	isTrial := controllerutil.RemoveFinalizer(cleared, trialFinalizer)
	if isTrial {
		cleared.SetLabels(labels.Merge(cleared.GetLabels(), labels.Set{LabelMetrics: MetricsPending}))
	}
	return c.Patch(ctx, cleared, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{}))
}
