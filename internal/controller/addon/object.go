package addon

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
)

// object is one of a chart's objects, which may be of any kind.
type object = *unstructured.Unstructured

const (
	// labelAddon holds the component's name on every installed object.
	labelAddon = "regatta.run/addon"
	fieldOwner = v1.Program

	namespaceKind  = "Namespace"
	crdKind        = "CustomResourceDefinition"
	deploymentKind = "Deployment"
	apiServiceKind = "APIService"
)

// stage orders the objects of a release. They are applied in ascending order, and pruned in descending order.
type stage int

const (
	// stageRetained has the objects that are never pruned, because users' objects would be deleted with them.
	stageRetained stage = iota
	stageDependencies
	stageControllers
	// stageWebhooks has the objects that route API requests to a controller. While that is down, those requests fail cluster-wide.
	stageWebhooks
)

func getStage(kind string) stage {
	switch kind {
	case namespaceKind, crdKind:
		return stageRetained
	case deploymentKind:
		return stageControllers
	case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", apiServiceKind:
		return stageWebhooks
	}
	return stageDependencies
}

// objectRef identifies an object. A stored release contains its JSON form.
type objectRef struct {
	metav1.TypeMeta `json:",inline"`
	Namespace       string `json:"namespace,omitempty"`
	Name            string `json:"name"`
}

func getRef(o object) objectRef {
	return objectRef{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
}

func (r objectRef) getKey() client.ObjectKey {
	return client.ObjectKey{Namespace: r.Namespace, Name: r.Name}
}

// newObject returns an object that has only the kind and the name.
func (r objectRef) newObject() object {
	metadata := map[string]any{"name": r.Name}
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": r.APIVersion, "kind": r.Kind, "metadata": metadata}}
}

// matches ignores the API version, because two charts may use different versions for one object.
func (r objectRef) matches(o object) bool {
	return r.getKey() == client.ObjectKeyFromObject(o) && r.GroupVersionKind().GroupKind() == o.GroupVersionKind().GroupKind()
}

func (r objectRef) String() string {
	return strings.TrimSuffix(strings.ToLower(r.Kind)+"/"+r.Name+" in "+r.Namespace, " in ")
}

func filterByKind(objects []object, kind string) []object {
	return slices.DeleteFunc(slices.Clone(objects), func(o object) bool { return o.GetKind() != kind })
}

// getClientConfigs returns the maps in an object that can have a service and a caBundle, without copying them.
func getClientConfigs(o object) (configs []map[string]any) {
	switch o.GetKind() {
	case crdKind:
		configs = append(configs, apiobject.GetNestedMap(o.Object, "spec", "conversion", "webhook", "clientConfig"))
	case apiServiceKind:
		configs = append(configs, apiobject.GetNestedMap(o.Object, "spec"))
	}
	for _, webhook := range apiobject.GetNestedMaps(o.Object, "webhooks") {
		configs = append(configs, apiobject.GetNestedMap(webhook, "clientConfig"))
	}
	return configs
}

// getContainers returns the containers of the Deployments among objects, without copying them.
func getContainers(objects []object) (containers []map[string]any) {
	for _, deployment := range filterByKind(objects, deploymentKind) {
		containers = append(containers, apiobject.GetNestedMaps(deployment.Object, "spec", "template", "spec", "containers")...)
	}
	return containers
}

func hasContainer(objects []object, field, value string) bool {
	return slices.ContainsFunc(getContainers(objects), func(container map[string]any) bool { return container[field] == value })
}

func getDigest(value any) string {
	data, _ := json.Marshal(value) // Every caller passes values that were decoded from JSON.
	return fmt.Sprintf("%.12x", sha256.Sum256(data))
}
