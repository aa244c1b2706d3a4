package install

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	cachev1 "github.com/regatta-ml/regatta/api/cache/v1"
	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/katib"
	"github.com/regatta-ml/regatta/internal/kube/rollout"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

const (
	crdKind      = "CustomResourceDefinition"
	pollInterval = 200 * time.Millisecond
)

var deploymentKind = appsv1.SchemeGroupVersion.WithKind("Deployment")

// ownKinds lists what an installation labels, in the order in which it is taken apart.
var ownKinds = []schema.GroupVersionKind{
	deploymentKind, corev1.SchemeGroupVersion.WithKind("Service"),
	rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"), rbacv1.SchemeGroupVersion.WithKind("RoleBinding"),
	rbacv1.SchemeGroupVersion.WithKind("ClusterRole"), rbacv1.SchemeGroupVersion.WithKind("Role"), corev1.SchemeGroupVersion.WithKind("ServiceAccount"),
	admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicyBinding"), admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicy"),
}

// Title returns an object as kubectl names it, with its namespace.
func Title(object client.Object) string {
	title := strings.ToLower(object.GetObjectKind().GroupVersionKind().Kind) + "/" + object.GetName()
	if object.GetNamespace() != "" {
		title += " in " + object.GetNamespace()
	}
	return title
}

// Plan returns what Install is to apply. Its error may be Obstacles.
func (c Cluster) Plan(ctx context.Context, s Settings) (objects []*unstructured.Unstructured, err error) {
	obstacles, err := c.survey(ctx, &s)
	if err != nil {
		return nil, err
	} else if len(obstacles) > 0 {
		return nil, obstacles
	}
	if s.KatibDB {
		c.Say("Katib's database is there, so the operator copies the old trials' curves from it. Keep it until this lists nothing:\n"+
			"  kubectl get trials -A -l %s=pending", katib.LabelMetrics)
	}
	for _, object := range Objects(s) {
		taken := false
		if object.GetKind() == crdKind {
			if taken, err = c.isTaken(ctx, object); err != nil {
				return nil, err
			}
		}
		if taken {
			c.Say("warning: %s holds another project's objects, and is left as it is", Title(object))
		} else {
			objects = append(objects, object)
		}
	}
	return objects, nil
}

// Install applies a plan, and removes what only earlier settings called for. Unless patience is zero, it waits for the operator to be ready.
func (c Cluster) Install(ctx context.Context, objects []*unstructured.Unstructured, patience time.Duration) error {
	for _, object := range objects {
		if err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(object.DeepCopy()), client.FieldOwner("regatta"), client.ForceOwnership); err != nil {
			return fmt.Errorf("applying %s: %w", Title(object), err)
		}
		if object.GroupVersionKind() == deploymentKind && patience > 0 {
			if err := c.await(ctx, client.ObjectKeyFromObject(object), patience); err != nil {
				return err
			}
		}
	}
	present, err := c.present(ctx)
	if err != nil {
		return err
	}
	return c.remove(ctx, slices.DeleteFunc(present, func(old client.Object) bool {
		return slices.ContainsFunc(objects, func(wanted *unstructured.Unstructured) bool { return Title(wanted) == Title(old) })
	}))
}

func (c Cluster) await(ctx context.Context, key client.ObjectKey, patience time.Duration) error {
	said := ""
	err := wait.PollUntilContextTimeout(ctx, pollInterval, patience, true, func(ctx context.Context) (bool, error) {
		var d appsv1.Deployment
		if err := c.Get(ctx, key, &d); err != nil {
			return false, err
		}
		why, err := rollout.GetBlockedMessage(ctx, c, &d)
		if why != said && why != "" {
			said = why
			c.Say("waiting: %s", why)
		}
		if err != nil || !rollout.IsComplete(&d) {
			return false, err
		}
		// A pod that is leaving leads until it has gone, with the earlier settings.
		pods, err := c.list(ctx, corev1.SchemeGroupVersion.WithKind("Pod"), client.InNamespace(key.Namespace), client.MatchingLabels(ours))
		return !slices.ContainsFunc(pods, func(pod client.Object) bool {
			return pod.GetDeletionTimestamp() != nil && time.Now().Before(pod.GetDeletionTimestamp().Time)
		}), err
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("%s was not ready within %v: %s\nMend that and install again; kubectl -n %s describe pods -l %s says more",
			key.Name, patience, cmp.Or(said, "its pod has not started"), key.Namespace, ours)
	}
	return err
}

func (c Cluster) present(ctx context.Context) (objects []client.Object, err error) {
	for _, kind := range ownKinds {
		found, err := c.list(ctx, kind, client.MatchingLabels(ours))
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// Removable returns what Uninstall is to delete. With data, that includes the CRDs, and so every object of their kinds.
func (c Cluster) Removable(ctx context.Context, data bool) ([]client.Object, error) {
	objects, err := c.present(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{wellknown.OperatorName, cachev1.Program} {
		leases, err := c.list(ctx, coordinationv1.SchemeGroupVersion.WithKind("Lease"), client.MatchingFields{"metadata.name": name})
		if err != nil {
			return nil, err
		}
		objects = append(objects, leases...)
	}
	if !data {
		return objects, nil
	}
	// By the label, since one of their names may be another project's.
	crds, err := c.list(ctx, schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: crdKind}, client.MatchingLabels(ours))
	return append(objects, crds...), err
}

// Uninstall deletes some objects, the operator first, and leaves nothing that could hold up a deletion.
func (c Cluster) Uninstall(ctx context.Context, objects []client.Object) error {
	if len(objects) == 0 {
		return nil
	}
	for _, kind := range []schema.GroupVersionKind{v1beta1.ExperimentKind, v1beta1.TrialKind} {
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			all, err := c.list(ctx, kind)
			for i := 0; i < len(all) && err == nil; i++ {
				if katib.HasFinalizer(all[i]) {
					err = client.IgnoreNotFound(katib.ClearFinalizer(ctx, c, all[i]))
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return c.remove(ctx, objects)
}

// remove waits for each object to go, so that the operator keeps its rights for as long as it runs.
func (c Cluster) remove(ctx context.Context, objects []client.Object) error {
	for _, object := range objects {
		title, policy := Title(object), metav1.DeletePropagationBackground
		if object.GetObjectKind().GroupVersionKind() == deploymentKind {
			policy = metav1.DeletePropagationForeground
		}
		err := c.Delete(ctx, object, client.PropagationPolicy(policy))
		if err == nil {
			err = wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
				return false, c.Get(ctx, client.ObjectKeyFromObject(object), object)
			})
		}
		if !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting %s: %w", title, err)
		}
		c.Say("%s deleted", title)
		if held, ok := finalizers[title]; ok {
			if err := c.release(ctx, held); err != nil {
				return err
			}
		}
	}
	return nil
}

// finalizer is one that a controller of ours sets.
type finalizer struct {
	name string
	kind schema.GroupVersionKind
	// left says what stays behind without it.
	left string
}

// finalizers has each under the role of its controller, which goes after that has stopped and outlives its namespace.
var finalizers = map[string]finalizer{
	"clusterrole/" + cachev1.Program:        {cachev1.Finalizer, cachev1.KueueOperatorKind, "whatever the KueueOperators installed keeps running"},
	"clusterrole/" + wellknown.OperatorName: {ehpc.Finalizer, ehpc.JobTemplateKind, "the JobTemplates' copies stay in E-HPC"},
}

// release takes a finalizer off every object, for when there is no controller to do so.
func (c Cluster) release(ctx context.Context, f finalizer) error {
	all, err := c.list(ctx, f.kind)
	all = slices.DeleteFunc(all, func(o client.Object) bool { return !controllerutil.ContainsFinalizer(o, f.name) })
	for i := 0; i < len(all) && err == nil; i++ {
		at := slices.Index(all[i].GetFinalizers(), f.name)
		patch := client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, `[{"op":"test","path":"/metadata/finalizers/%d","value":%q},{"op":"remove","path":"/metadata/finalizers/%[1]d"}]`, at, f.name))
		err = client.IgnoreNotFound(c.Patch(ctx, all[i], patch))
	}
	if len(all) > 0 {
		c.Say("note: %s, with nothing to look after that", f.left)
	}
	return err
}
