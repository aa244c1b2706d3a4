package addon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
)

const (
	proxyContainer = "kube-rbac-proxy"
	// annotationConfigDigest replaces a Deployment's pods when their configuration changes, because they read it only at startup.
	annotationConfigDigest = "regatta.run/config-digest"
)

// renderObjects returns the objects that a section specifies, ordered by stage. It needs no cluster.
func (c *component) renderObjects(
	ctx context.Context, helmChart *chart.Chart, section *v1.Section, capabilities *common.Capabilities,
) ([]object, error) {
	values, omittedKinds, err := c.getValues(helmChart, section)
	if err != nil {
		return nil, wrapWithReason(err, v1.ReasonInvalidSpec, "%s", section.Field("values"))
	}
	objects, err := c.renderChart(ctx, helmChart, values, capabilities)
	if err != nil {
		return nil, wrapWithReason(err, v1.ReasonChartInvalid, "the chart cannot be rendered")
	}
	objects = slices.DeleteFunc(objects, func(o object) bool { return slices.Contains(omittedKinds, o.GetKind()) })
	objects = append(objects, c.getNamespaceRef().newObject())
	slices.SortStableFunc(objects, func(a, b object) int { return cmp.Compare(getStage(a.GetKind()), getStage(b.GetKind())) })

	var configData []any
	for _, o := range objects {
		o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{labelAddon: c.name}))
		removeUnmanagedFields(o)
		if o.GetKind() == "ConfigMap" {
			configData = append(configData, o.Object["data"])
		}
	}
	for _, deployment := range filterByKind(objects, deploymentKind) {
		annotationsPath := []string{"spec", "template", "metadata", "annotations"}
		annotations, _, _ := unstructured.NestedStringMap(deployment.Object, annotationsPath...)
		annotations = labels.Merge(annotations, labels.Set{annotationConfigDigest: getDigest(configData)})
		_ = unstructured.SetNestedStringMap(deployment.Object, annotations, annotationsPath...) // The dry run reports a malformed template.
	}
	for _, container := range getContainers(objects) {
		if container["name"] == proxyContainer && section.Proxy != "" {
			container["image"] = section.Proxy
		}
	}
	if !hasContainer(objects, "image", section.Image) {
		return nil, conditionErrorf(v1.ReasonChartInvalid, "the chart %s has no Deployment that takes its image from %s; use the chart of %s",
			helmChart.Name(), strings.Join(c.imageValuesPath, "."), c.displayName)
	}
	return objects, nil
}

// getValues always sets the image and its pull policy, because a chart from a project's source tree names a staging registry.
func (c *component) getValues(helmChart *chart.Chart, section *v1.Section) (values common.Values, omittedKinds []string, err error) {
	values, err = common.ReadValues(cmp.Or(section.Values, &runtime.RawExtension{}).Raw)
	if err != nil {
		return nil, nil, err
	}
	// Charts join the repository and the tag with a colon, so a split at the last colon also works for an image with a digest.
	repository, tag, _ := strings.CutLast(section.Image, ":")
	image, _, err := unstructured.NestedMap(values, c.imageValuesPath...)
	image = commonutil.CoalesceTables(image, map[string]any{"pullPolicy": string(corev1.PullIfNotPresent)})
	image = commonutil.CoalesceTables(map[string]any{"repository": repository, "tag": tag}, image)
	err = errors.Join(err, unstructured.SetNestedMap(values, image, c.imageValuesPath...))
	if err == nil && c.configureValues != nil {
		omittedKinds, err = c.configureValues(helmChart.Values, values)
	}
	return values, omittedKinds, err
}

// renderChart is the equivalent of helm template --include-crds.
func (c *component) renderChart(
	ctx context.Context, helmChart *chart.Chart, values common.Values, capabilities *common.Capabilities,
) (objects []object, err error) {
	if err := chartutil.ProcessDependencies(helmChart, values); err != nil {
		return nil, err
	}
	options := common.ReleaseOptions{Name: c.name, Namespace: c.getNamespace(), Revision: 1, IsInstall: true}
	values, err = commonutil.ToRenderValues(helmChart, values, options, capabilities)
	if err != nil {
		return nil, err
	}
	files, err := engine.Engine{}.RenderWithContext(ctx, helmChart, values)
	if err != nil {
		return nil, err
	}
	for _, definition := range helmChart.CRDObjects() {
		files[definition.Filename] = string(definition.File.Data)
	}
	maps.DeleteFunc(files, func(name, _ string) bool { return path.Base(name) == "NOTES.txt" })
	for _, name := range slices.Sorted(maps.Keys(files)) {
		parsed, err := parseManifest(files[name])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		objects = append(objects, parsed...)
	}
	return objects, nil
}

// parseManifest skips Helm's test hooks, and rejects its other hooks.
func parseManifest(text string) (objects []object, err error) {
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		var document runtime.RawExtension
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		} else if len(document.Raw) == 0 {
			continue
		}
		o := &unstructured.Unstructured{}
		if err := o.UnmarshalJSON(document.Raw); err != nil {
			return nil, err
		}
		if hook := o.GetAnnotations()["helm.sh/hook"]; hook == "" {
			objects = append(objects, o)
		} else if !strings.HasPrefix(hook, "test") {
			return nil, fmt.Errorf("%s is a %s hook, and Helm hooks are not supported", getRef(o), hook)
		}
	}
}

// removeUnmanagedFields deletes the fields that other controllers set, which an apply would overwrite.
func removeUnmanagedFields(o object) {
	isEmpty := func(_ string, value any) bool { return value == nil || value == "" }
	delete(o.Object, "status")
	switch o.GetKind() {
	case crdKind:
		o.SetOwnerReferences(nil)
	case deploymentKind:
		unstructured.RemoveNestedField(o.Object, "spec", "template", "metadata", "creationTimestamp")
	case "Secret": // The component writes its certificates into the empty keys.
		data := apiobject.GetNestedMap(o.Object, "data")
		maps.DeleteFunc(data, isEmpty)
		if len(data) == 0 {
			delete(o.Object, "data")
		}
	case "ClusterRole":
		if o.Object["aggregationRule"] != nil {
			delete(o.Object, "rules")
		}
	}
	for _, config := range getClientConfigs(o) {
		maps.DeleteFunc(config, isEmpty) // The component fills in a caBundle that is empty.
	}
}
