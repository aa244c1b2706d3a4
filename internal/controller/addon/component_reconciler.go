package addon

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"helm.sh/helm/v4/pkg/chart/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
)

// componentReconciler reconciles one component. It reads nothing from a cache.
type componentReconciler struct {
	*component
	client.Client
	discovery discovery.DiscoveryInterface
	transport http.RoundTripper
	watchKind func(schema.GroupVersionKind) error

	// appliedDigests holds getAppliedDigest of each object as of its latest apply, so that the steady state needs no writes.
	appliedDigests map[objectRef]string
	// rendered is the latest rendered release. It is reused for as long as it fails the preflight checks.
	rendered *release
}

// reconcile moves the component towards the first of sections that passes the preflight checks, where nil means uninstalled.
// If none passes, it maintains the stored release. It returns the stored release once that has rolled out or has been
// uninstalled, and an error unless the component matches the first section.
func (c *componentReconciler) reconcile(ctx context.Context, sections []*v1.Section) (rolledOut *release, err error) {
	current, err := c.loadRelease(ctx)
	if err != nil {
		return nil, err
	}
	var prepareErr error
	canTakeOver := false
	for _, section := range sections {
		if current.SectionDigest != getSectionDigest(section) {
			next, err := c.prepareRelease(ctx, section, current)
			if err != nil {
				prepareErr = cmp.Or(prepareErr, err)
				continue
			}
			if err := c.storeRelease(ctx, next); err != nil {
				return nil, fmt.Errorf("storing the release: %w", err)
			}
			current, c.appliedDigests, c.rendered = next, map[objectRef]string{}, nil
		}
		canTakeOver = section != nil && section.TakeOver
		break
	}
	if err := c.rollOutRelease(ctx, current, canTakeOver); err != nil {
		return nil, cmp.Or(prepareErr, err)
	}
	return current, prepareErr
}

// prepareRelease returns the successor of the current release, or an error if something blocks it.
func (c *componentReconciler) prepareRelease(ctx context.Context, section *v1.Section, current *release) (next *release, err error) {
	if section == nil {
		next = &release{}
		next.supersede(current)
		if c.checkUnused != nil {
			err = c.forEachRetiredCRD(ctx, next, func(ctx context.Context, definition *crd) error { return c.checkUnused(ctx, c, definition) })
		}
		if err != nil {
			return nil, err
		}
		// Migration needs the component's controller, so it runs while the current release would still repair that.
		return next, c.forEachRetiredCRD(ctx, next, c.migrateStorage)
	}
	if c.rendered == nil || c.rendered.SectionDigest != getSectionDigest(section) {
		c.rendered, err = c.renderRelease(ctx, section)
		if err != nil {
			return nil, err
		}
	}
	next = c.rendered
	next.supersede(current)
	err = c.runPreflightChecks(ctx, next, section.TakeOver)
	if getReason(err) == v1.ReasonChartInvalid { // The chart may be corrected at the same location, so the next attempt fetches it again.
		c.rendered = nil
	}
	return next, err
}

func (c *componentReconciler) renderRelease(ctx context.Context, section *v1.Section) (*release, error) {
	if problems := section.Validate(); len(problems) > 0 {
		return nil, conditionErrorf(v1.ReasonInvalidSpec, "%s", problems)
	}
	helmChart, err := fetchChart(ctx, c.transport, c.getChartLocations(section))
	if err != nil {
		return nil, err
	}
	capabilities, err := c.discoverCapabilities()
	if err != nil {
		return nil, err
	}
	objects, err := c.renderObjects(ctx, helmChart, section, capabilities)
	if err != nil {
		return nil, err
	}
	for _, o := range objects {
		switch isNamespaced, err := c.IsObjectNamespaced(o); {
		case err != nil:
			return nil, wrapWithReason(err, v1.ReasonChartInvalid, "the chart has %s, and the cluster does not serve that kind", getRef(o))
		case isNamespaced:
			o.SetNamespace(cmp.Or(o.GetNamespace(), c.getNamespace()))
		default:
			o.SetNamespace("")
		}
	}
	chartName := helmChart.Name() + "-" + helmChart.Metadata.Version
	return &release{SectionDigest: getSectionDigest(section), Version: section.Version(), Chart: chartName, Objects: objects}, nil
}

// discoverCapabilities returns the value of .Capabilities in a chart's templates.
func (c *componentReconciler) discoverCapabilities() (*common.Capabilities, error) {
	version, err := c.discovery.ServerVersion()
	if err != nil {
		return nil, err
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.APIVersions = nil
	capabilities.KubeVersion = common.KubeVersion{Version: version.GitVersion, Major: version.Major, Minor: version.Minor}
	_, lists, err := c.discovery.ServerGroupsAndResources()
	for _, list := range lists {
		capabilities.APIVersions = append(capabilities.APIVersions, list.GroupVersion)
		for _, resource := range list.APIResources {
			capabilities.APIVersions = append(capabilities.APIVersions, list.GroupVersion+"/"+resource.Kind)
		}
	}
	if discovery.IsGroupDiscoveryFailedError(err) { // The failing group may belong to the Kueue that this release repairs.
		err = nil
	}
	return capabilities, err
}

// getMetadata returns nil if the object does not exist, or if the cluster no longer serves its kind.
func (c *componentReconciler) getMetadata(ctx context.Context, ref objectRef) (*metav1.PartialObjectMetadata, error) {
	metadata := &metav1.PartialObjectMetadata{TypeMeta: ref.TypeMeta}
	if err := c.Get(ctx, ref.getKey(), metadata); apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil //nolint:nilnil // An absent object is a normal state here.
	} else if err != nil {
		return nil, err
	}
	return metadata, nil
}

// liveObjects holds the metadata that the API server has for each object of a release, or nil for one that does not exist.
type liveObjects map[objectRef]*metav1.PartialObjectMetadata

func (c *componentReconciler) getLiveObjects(ctx context.Context, objects []object) (live liveObjects, err error) {
	live = liveObjects{}
	for _, o := range objects {
		live[getRef(o)], err = c.getMetadata(ctx, getRef(o))
		if err != nil {
			return nil, err
		}
	}
	return live, nil
}

// isManaged reports whether the component has applied an object. Its managed fields decide if someone has removed the label.
func (c *component) isManaged(o metav1.Object) bool {
	if owner := o.GetLabels()[labelAddon]; owner != "" {
		return owner == c.name
	}
	return getAppliedFields(o) != nil
}

// isForeign reports whether an object exists and was installed by something else. Any existing namespace can be used.
func (c *component) isForeign(o object, live liveObjects) bool {
	metadata := live[getRef(o)]
	return metadata != nil && !c.isManaged(metadata) && o.GetKind() != namespaceKind
}
