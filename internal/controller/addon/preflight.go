package addon

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
)

// runPreflightChecks returns an error if a release must not be started. It changes nothing.
func (c *componentReconciler) runPreflightChecks(ctx context.Context, r *release, canTakeOver bool) error {
	live, err := c.getLiveObjects(ctx, r.Objects)
	if err != nil {
		return err
	}
	if canTakeOver {
		err = c.checkTakeoverIsSafe(ctx, r.Objects, live)
	} else {
		err = c.checkNoForeignObjects(r.Objects, live)
	}
	if err == nil {
		err = c.forEachRetiredCRD(ctx, r, c.checkNoCustomResources)
	}
	for i := 0; i < len(r.Objects) && err == nil; i++ {
		err = c.dryRunApply(ctx, r.Objects[i])
	}
	return err
}

// checkNoForeignObjects detects another installation. One in any namespace is found, because it has the same CRDs.
func (c *component) checkNoForeignObjects(objects []object, live liveObjects) error {
	for _, o := range objects {
		if c.isForeign(o, live) {
			return conditionErrorf(v1.ReasonForeignInstallation,
				"%s belongs to another installation; set takeOver: true in this section to adopt it", getRef(o))
		}
	}
	return nil
}

// checkTakeoverIsSafe looks for the harmful parts of another installation that would remain: its Helm release and its controller.
func (c *componentReconciler) checkTakeoverIsSafe(ctx context.Context, objects []object, live liveObjects) error {
	namespaces := sets.New[string]()
	for _, o := range objects {
		if !c.isForeign(o, live) {
			continue
		}
		foreign := getRef(o).newObject()
		if err := c.Get(ctx, client.ObjectKeyFromObject(o), foreign); err != nil {
			return err
		}
		if err := c.checkNoHelmRelease(ctx, foreign); err != nil {
			return err
		}
		namespaces.Insert(c.getNamespace())
		for _, config := range getClientConfigs(foreign) {
			if namespace, isSet, _ := unstructured.NestedString(config, "service", "namespace"); isSet {
				namespaces.Insert(namespace)
			}
		}
	}
	for _, namespace := range sets.List(namespaces) {
		var deployments appsv1.DeploymentList
		if err := c.List(ctx, &deployments, client.InNamespace(namespace)); err != nil {
			return err
		}
		for _, d := range deployments.Items {
			isAdopted := slices.ContainsFunc(filterByKind(objects, deploymentKind), func(o object) bool {
				return getRef(o).getKey() == client.ObjectKeyFromObject(&d)
			})
			if !isAdopted && !c.isManaged(&d) && strings.Contains(d.Name, c.name+"-controller") {
				return conditionErrorf(v1.ReasonForeignInstallation,
					"the other installation's controller would keep running; delete it: kubectl -n %s delete deployment %s", namespace, d.Name)
			}
		}
	}
	return nil
}

// checkNoHelmRelease returns an error if an object belongs to a Helm release, because uninstalling that would delete the CRDs too.
func (c *componentReconciler) checkNoHelmRelease(ctx context.Context, o object) error {
	name, namespace := o.GetAnnotations()["meta.helm.sh/release-name"], o.GetAnnotations()["meta.helm.sh/release-namespace"]
	if name == "" {
		return nil
	}
	var secrets metav1.PartialObjectMetadataList
	secrets.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
	selector := labels.Set{"owner": "helm", "name": name}
	if err := c.List(ctx, &secrets, client.InNamespace(namespace), client.MatchingLabels(selector)); err != nil || len(secrets.Items) == 0 {
		return err
	}
	return conditionErrorf(v1.ReasonForeignInstallation, "the Helm release %s manages it, and helm uninstall may delete users' objects; "+
		"delete only the release records: kubectl -n %s delete secrets -l %s", name, namespace, selector)
}

// checkNoCustomResources prevents an upgrade from leaving objects without a controller.
func (c *componentReconciler) checkNoCustomResources(ctx context.Context, definition *crd) error {
	return forEachCustomResource(ctx, c, definition, func(o object) error {
		return conditionErrorf(v1.ReasonWouldStrandObjects,
			"the new chart lacks the CRD %s, and %s exists; delete the objects of that kind, or keep this version", definition.Name, getRef(o))
	})
}

// dryRunApply has the API server validate an object. A schema error in an apply has status 500, so every error counts as invalid.
func (c *componentReconciler) dryRunApply(ctx context.Context, desired object) error {
	if desired.GetKind() == crdKind {
		current, err := c.getCRD(ctx, desired.GetName())
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		desiredVersions := apiobject.GetNestedMaps(desired.Object, "spec", "versions")
		for _, version := range current.Status.StoredVersions {
			if !slices.ContainsFunc(desiredVersions, func(v map[string]any) bool { return v["name"] == version }) {
				return conditionErrorf(v1.ReasonWouldStrandObjects, "%s may have objects stored as %s, which the new chart lacks; "+
					"migrate them first, as docs/queues.md shows, or keep this version", current.Name, version)
			}
		}
		if dropsConversionWebhook(current, desired) {
			return nil // The server would reject the CRD until disableConversion has run.
		}
	}
	_, err := c.forceApply(ctx, desired, client.DryRunAll)
	if apierrors.IsNotFound(err) { // The object's namespace does not exist yet.
		return nil
	}
	return wrapWithReason(err, v1.ReasonChartInvalid, "the API server rejects %s", getRef(desired))
}
