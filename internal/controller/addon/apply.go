package addon

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
	"github.com/regatta-ml/regatta/internal/kube/rollout"
)

// rollOutRelease makes the cluster match a release. Each step is idempotent, and returns a conditionError while it has to wait.
func (c *componentReconciler) rollOutRelease(ctx context.Context, r *release, canTakeOver bool) error {
	live, err := c.getLiveObjects(ctx, r.Objects)
	if err != nil {
		return err
	}
	if namespace := live[c.getNamespaceRef()]; namespace != nil && namespace.DeletionTimestamp != nil {
		// The webhooks have lost their backend, and would block the deletion of the namespace indefinitely.
		uninstalled := &release{}
		uninstalled.supersede(r)
		if err := c.pruneStage(ctx, uninstalled, stageWebhooks); err != nil {
			return err
		}
		return conditionErrorf(v1.ReasonProgressing, "the namespace %s is terminating, and will be recreated afterwards", namespace.Name)
	}
	if !canTakeOver {
		err = c.checkNoForeignObjects(r.Objects, live)
	}
	apply := func(s stage) func() error { return func() error { return c.applyStage(ctx, r.Objects, s, live) } }
	prune := func(s stage) func() error { return func() error { return c.pruneStage(ctx, r, s) } }
	steps := []func() error{
		prune(stageWebhooks),
		func() error { return c.forEachRetiredCRD(ctx, r, c.disableConversion) }, // The old controller must still be able to convert.
		apply(stageRetained), apply(stageDependencies), apply(stageControllers), apply(stageWebhooks),
		func() error { return c.switchStorageVersions(ctx, r.Objects) },
		prune(stageControllers),
		func() error { return c.forEachRetiredCRD(ctx, r, c.removeFinalizers) },
		prune(stageDependencies),
	}
	for i := 0; i < len(steps) && err == nil; i++ {
		err = steps[i]()
	}
	if err != nil || len(r.Retired) == 0 {
		return err
	}
	r.Retired = nil
	return c.storeRelease(ctx, r)
}

// applyStage applies the objects of a stage that have changed or drifted, and returns a conditionError until all are ready.
func (c *componentReconciler) applyStage(ctx context.Context, objects []object, s stage, live liveObjects) error {
	objects = slices.DeleteFunc(slices.Clone(objects), func(o object) bool { return getStage(o.GetKind()) != s })
	for _, o := range objects {
		ref := getRef(o)
		if live[ref] != nil && c.appliedDigests[ref] == getAppliedDigest(o, live[ref]) {
			continue
		}
		if s == stageWebhooks && c.isForeign(o, live) { // An apply would keep the webhooks that have other names.
			if err := c.Delete(ctx, o); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("deleting %s: %w", ref, err)
			}
		}
		if err := c.applyObject(ctx, o); err != nil {
			return fmt.Errorf("applying %s: %w", ref, err)
		}
	}
	for _, o := range objects {
		if message, err := c.getNotReadyMessage(ctx, getRef(o)); err != nil {
			return err
		} else if message != "" {
			return conditionErrorf(v1.ReasonProgressing, "%s: %s", getRef(o), message)
		}
	}
	return nil
}

// getAppliedDigest includes the desired object, because managed fields have names but no values. A write whose response
// was lost, or another replica, can replace the release and leave every object's managed fields unchanged.
func getAppliedDigest(desired object, live metav1.Object) string {
	return getDigest([]any{desired.Object, live.GetUID(), getAppliedFields(live)})
}

// getAppliedFields returns the fields that this controller manages. The server drops a field that anyone else changes or removes.
func getAppliedFields(o metav1.Object) *metav1.FieldsV1 {
	for _, entry := range o.GetManagedFields() {
		if entry.Manager == fieldOwner && entry.Operation == metav1.ManagedFieldsOperationApply {
			return entry.FieldsV1
		}
	}
	return nil
}

func (c *componentReconciler) applyObject(ctx context.Context, desired object) error {
	request := desired
	if desired.GetKind() == crdKind {
		current, err := c.getCRD(ctx, desired.GetName())
		if dropsConversionWebhook(current, desired) {
			err = c.disableConversion(ctx, current)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		request = cmp.Or(retainStorageVersion(current, desired), desired)
	}
	applied, err := c.forceApply(ctx, request)
	if err != nil {
		return err
	}
	c.appliedDigests[getRef(desired)] = getAppliedDigest(desired, applied)
	return c.watchKind(desired.GroupVersionKind())
}

func (c *componentReconciler) forceApply(ctx context.Context, o object, options ...client.ApplyOption) (applied object, err error) {
	applied = o.DeepCopy()
	return applied, c.Apply(ctx, client.ApplyConfigurationFromUnstructured(applied), append(options, client.ForceOwnership)...)
}

// getNotReadyMessage returns what an object is waiting for, or "" if it is ready.
func (c *componentReconciler) getNotReadyMessage(ctx context.Context, ref objectRef) (string, error) {
	switch {
	case ref.Kind == crdKind:
		definition, err := c.getCRD(ctx, ref.Name)
		if !apihelpers.IsCRDConditionTrue(definition, apiextensionsv1.Established) {
			return "the CRD is not established yet", err
		}
	case ref.Kind == deploymentKind:
		var deployment appsv1.Deployment
		if err := c.Get(ctx, ref.getKey(), &deployment); err != nil || rollout.IsComplete(&deployment) {
			return "", err
		}
		message, err := rollout.GetBlockedMessage(ctx, c, &deployment)
		return cmp.Or(message, "the rollout is in progress"), err
	case getStage(ref.Kind) == stageWebhooks:
		o := ref.newObject()
		err := c.Get(ctx, ref.getKey(), o)
		for _, config := range getClientConfigs(o) {
			if config["service"] != nil && config["caBundle"] == nil && config["insecureSkipTLSVerify"] != true {
				return "its controller has not set caBundle yet", err
			}
		}
		return "", err
	}
	return "", nil
}

// pruneStage deletes the retired objects of a stage, and returns a conditionError until none exists.
func (c *componentReconciler) pruneStage(ctx context.Context, r *release, s stage) (pendingErr error) {
	policy := metav1.DeletePropagationBackground
	if s == stageControllers { // The pods must keep their RBAC while they run, and must not add a finalizer after its removal.
		policy = metav1.DeletePropagationForeground
	}
	for _, ref := range r.Retired {
		if getStage(ref.Kind) != s {
			continue
		}
		live, err := c.getMetadata(ctx, ref)
		if live != nil && c.isManaged(live) && live.DeletionTimestamp == nil {
			err = client.IgnoreNotFound(c.Delete(ctx, live, client.Preconditions{UID: &live.UID}, client.PropagationPolicy(policy)))
			if err == nil {
				live, err = c.getMetadata(ctx, ref)
			}
		}
		if err != nil {
			return fmt.Errorf("deleting %s: %w", ref, err)
		} else if live != nil && c.isManaged(live) {
			pendingErr = conditionErrorf(v1.ReasonUninstalling, "%s is being deleted", ref)
		}
	}
	return pendingErr
}
