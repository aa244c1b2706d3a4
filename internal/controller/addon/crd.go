package addon

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/regatta-ml/regatta/internal/kube/apiobject"
)

const listPageSize = 200

type crd = apiextensionsv1.CustomResourceDefinition

// getCRD returns an empty CRD with any error.
func (c *componentReconciler) getCRD(ctx context.Context, name string) (*crd, error) {
	definition := &crd{}
	return definition, c.Get(ctx, client.ObjectKey{Name: name}, definition)
}

func hasConversionWebhook(definition *crd) bool {
	return definition.Spec.Conversion != nil && definition.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
}

// dropsConversionWebhook reports whether only current has a webhook. Applying desired would then leave the caBundle, and be rejected.
func dropsConversionWebhook(current *crd, desired object) bool {
	return hasConversionWebhook(current) && apiobject.GetNestedMap(desired.Object, "spec", "conversion", "webhook") == nil
}

func getStorageVersion(definition *crd) string {
	version, _ := apihelpers.GetCRDStorageVersion(definition) // The API server has validated that there is one.
	return version
}

// retainStorageVersion returns a copy of desired with the storage version of current, or nil if desired has that or drops it.
// A new entry in status.storedVersions prevents a rollback, so the switch waits until the new controller is running.
func retainStorageVersion(current *crd, desired object) object {
	retained, storageVersion := desired.DeepCopy(), getStorageVersion(current)
	versions := apiobject.GetNestedMaps(retained.Object, "spec", "versions")
	if !slices.ContainsFunc(versions, func(v map[string]any) bool { return v["name"] == storageVersion && v["storage"] != true }) {
		return nil
	}
	for _, version := range versions {
		version["storage"] = version["name"] == storageVersion
	}
	return retained
}

// switchStorageVersions applies the unmodified form of each CRD that retainStorageVersion has modified.
func (c *componentReconciler) switchStorageVersions(ctx context.Context, objects []object) error {
	for _, desired := range filterByKind(objects, crdKind) {
		current, err := c.getCRD(ctx, desired.GetName())
		if err == nil && retainStorageVersion(current, desired) != nil {
			_, err = c.forceApply(ctx, desired)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// forEachCustomResource calls visit with each object of a CRD, and stops at the first error.
func forEachCustomResource(ctx context.Context, apiReader client.Reader, definition *crd, visit func(object) error) error {
	if !apihelpers.IsCRDConditionTrue(definition, apiextensionsv1.Established) {
		return nil
	}
	gvk := schema.GroupVersionKind{Group: definition.Spec.Group, Version: getStorageVersion(definition), Kind: definition.Spec.Names.ListKind}
	for continueToken := ""; ; {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(gvk)
		err := apiReader.List(ctx, &list, client.Limit(listPageSize), client.Continue(continueToken))
		for i := 0; i < len(list.Items) && err == nil; i++ {
			err = visit(&list.Items[i])
		}
		continueToken = list.GetContinue()
		if continueToken == "" || err != nil {
			return err
		}
	}
}

// forEachRetiredCRD calls visit with each of the component's CRDs that only earlier releases have.
func (c *componentReconciler) forEachRetiredCRD(ctx context.Context, r *release, visit func(context.Context, *crd) error) error {
	for _, ref := range r.Retired {
		if ref.Kind != crdKind {
			continue
		}
		definition, err := c.getCRD(ctx, ref.Name)
		if err == nil && c.isManaged(definition) {
			err = visit(ctx, definition)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// migrateStorage rewrites the objects of a CRD in its storage version, if reading them needs a conversion webhook.
func (c *componentReconciler) migrateStorage(ctx context.Context, definition *crd) error {
	if !hasConversionWebhook(definition) || len(definition.Status.StoredVersions) < 2 {
		return nil
	}
	err := forEachCustomResource(ctx, c, definition, func(o object) error {
		if err := c.Update(ctx, o); !apierrors.IsConflict(err) { // After a conflict, the other write has migrated the object.
			return client.IgnoreNotFound(err)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("migrating the stored %s, which needs the controller to be running: %w", definition.Spec.Names.Plural, err)
	}
	definition.Status.StoredVersions = []string{getStorageVersion(definition)}
	return c.Status().Update(ctx, definition)
}

// disableConversion removes a CRD's conversion webhook, and serves only its storage version. A webhook without a backend
// would make the objects unreadable and their namespaces undeletable.
func (c *componentReconciler) disableConversion(ctx context.Context, definition *crd) error {
	if err := c.migrateStorage(ctx, definition); err != nil || !hasConversionWebhook(definition) {
		return err
	}
	definition.Spec.Conversion = nil
	for i, version := range definition.Spec.Versions {
		definition.Spec.Versions[i].Served = version.Storage
	}
	return c.Update(ctx, definition)
}

// removeFinalizers keeps users' objects deletable after the component's controller has been uninstalled.
func (c *componentReconciler) removeFinalizers(ctx context.Context, definition *crd) error {
	if c.finalizer == "" {
		return nil
	}
	return forEachCustomResource(ctx, c, definition, func(o object) error {
		isRemoved := controllerutil.RemoveFinalizer(o, c.finalizer)
		if !isRemoved {
			return nil
		}
		return client.IgnoreNotFound(c.Update(ctx, o))
	})
}
