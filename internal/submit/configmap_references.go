package submit

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/workload"
)

var (
	// configMapField matches the fields that refer to a ConfigMap: configMap, configMapRef and configMapKeyRef in a pod,
	// and names such as sparkConfigMap or configMaps in the kinds of other projects.
	configMapField   = regexp.MustCompile(`(?i)configMap(s|Ref|KeyRef|Name)?$`)
	trialPlaceholder = regexp.MustCompile(`\$\{trialParameters\.[^{}]*\}`)
)

// checkConfigMapChange rejects a new version of a ConfigMap that would change the pods of an unfinished workload,
// unless that workload is submitted with it.
func (s *Submitter) checkConfigMapChange(ctx context.Context, in *workload.Input) error {
	desired, isConfigMap := in.Decode().(*corev1.ConfigMap)
	if !isConfigMap {
		return nil
	}
	var stored corev1.ConfigMap
	if err := s.Get(ctx, client.ObjectKeyFromObject(desired), &stored); err != nil {
		return client.IgnoreNotFound(err)
	}
	if equality.Semantic.DeepEqual(stored.Data, desired.Data) && equality.Semantic.DeepEqual(stored.BinaryData, desired.BinaryData) {
		return nil
	}
	for _, kind := range workload.ListKinds(workload.RoleWorkload) {
		objects, err := s.ListObjects(ctx, kind.GroupVersionKind, client.InNamespace(desired.Namespace))
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
		for _, object := range objects {
			title := workload.GetTitle(object)
			isActiveRoot := metav1.GetControllerOf(object) == nil && !workload.GetStatus(object).IsDone
			if isActiveRoot && referencesConfigMap(object, desired) && !hasInput(in.Siblings, title) {
				return in.Rejectf("data", "the unfinished %s uses %s with other content; rename it here, or delete that one", title, in.GetTitle())
			}
		}
	}
	return nil
}

// referencesConfigMap reports whether the spec of a typed workload refers to a ConfigMap.
func referencesConfigMap(object, configMap client.Object) bool {
	var spec any
	data, _ := json.Marshal(workload.GetSpec(object)) // The spec was decoded from JSON, so neither call can fail.
	_ = json.Unmarshal(data, &spec)
	return containsReference(spec, configMap)
}

func containsReference(node any, configMap client.Object) bool {
	switch node := node.(type) {
	case []any:
		return slices.ContainsFunc(node, func(item any) bool { return containsReference(item, configMap) })
	case map[string]any:
		if namespace, isSet := node["configMapNamespace"]; isSet && namespace != configMap.GetNamespace() {
			return false
		}
		for field, value := range node {
			isReference := configMapField.MatchString(field) && isReferenceTo(value, configMap.GetName())
			if isReference || containsReference(value, configMap) {
				return true
			}
		}
	}
	return false
}

// isReferenceTo takes a name, an object that has a name, or a list of those. A placeholder in a name may stand for any text.
func isReferenceTo(reference any, name string) bool {
	switch reference := reference.(type) {
	case []any:
		return slices.ContainsFunc(reference, func(item any) bool { return isReferenceTo(item, name) })
	case map[string]any:
		return isReferenceTo(reference["name"], name)
	case string:
		literals := trialPlaceholder.Split(reference, -1)
		for i, literal := range literals {
			literals[i] = regexp.QuoteMeta(literal)
		}
		isMatch, _ := regexp.MatchString("^"+strings.Join(literals, ".*")+"$", name) // Every literal is quoted, so the pattern is valid.
		return isMatch
	}
	return false
}
