package addon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
)

var (
	// kueueConfigPath is the path of Kueue's configuration in the chart's values, where it is one string.
	kueueConfigPath = []string{"managerConfig", "controllerManagerConfigYaml"}

	// trainingIntegrations lacks MPIJob, which Kueue supports only in the MPI Operator's API version.
	trainingIntegrations = []string{
		"batch/job", "kubeflow.org/pytorchjob", "kubeflow.org/tfjob", "kubeflow.org/xgboostjob", "kubeflow.org/paddlejob", "kubeflow.org/jaxjob",
	}
	// podIntegrations send every pod through Kueue's webhook, so a cluster that enables them cannot restart while Kueue is down.
	podIntegrations = []string{"pod", "deployment", "statefulset", "leaderworkerset.x-k8s.io/leaderworkerset"}
	// exemptNamespaces must be able to start pods without Kueue.
	exemptNamespaces = []any{metav1.NamespaceSystem, "kueue-system", v1.Namespace}
)

// configureKueueValues enables trainingIntegrations and disables podIntegrations in the chart's configuration, then merges the user's.
func configureKueueValues(defaults, values common.Values) (omittedKinds []string, err error) {
	config, defaultsErr := parseKueueConfig(defaults)
	userConfig, userErr := parseKueueConfig(values)
	if err := cmp.Or(defaultsErr, userErr); err != nil {
		return nil, err
	}
	frameworks, _, _ := unstructured.NestedStringSlice(config, "integrations", "frameworks")
	frameworks = sets.List(sets.New(frameworks...).Insert(trainingIntegrations...).Delete(podIntegrations...))
	err = unstructured.SetNestedStringSlice(config, frameworks, "integrations", "frameworks")
	config = loader.MergeMaps(config, userConfig)

	selectorPath := []string{"managedJobsNamespaceSelector", "matchExpressions"}
	expressions, _, _ := unstructured.NestedSlice(config, selectorPath...)
	exemption := map[string]any{"key": corev1.LabelMetadataName, "operator": string(metav1.LabelSelectorOpNotIn), "values": exemptNamespaces}
	err = errors.Join(err, unstructured.SetNestedSlice(config, append(expressions, exemption), selectorPath...))

	if isVisibilityDisabled(config, values) { // An APIService without a backend blocks the deletion of every namespace.
		omittedKinds = []string{apiServiceKind}
	}
	text, _ := yaml.Marshal(config) // The configuration was decoded from YAML.
	return omittedKinds, errors.Join(err, unstructured.SetNestedField(values, string(text), kueueConfigPath...))
}

func parseKueueConfig(values common.Values) (common.Values, error) {
	text, _, typeErr := unstructured.NestedString(values, kueueConfigPath...)
	config, parseErr := common.ReadValues([]byte(text))
	if err := errors.Join(typeErr, parseErr); err != nil {
		return nil, fmt.Errorf("%s must be a string that holds YAML: %w", strings.Join(kueueConfigPath, "."), err)
	}
	return config, nil
}

// isVisibilityDisabled checks both Kueue's configuration and the chart's values, because either can set a feature gate.
func isVisibilityDisabled(config, values common.Values) bool {
	const gateName = "VisibilityOnDemand"
	disablesGate := func(gate map[string]any) bool { return gate["name"] == gateName && gate["enabled"] == false }
	return apiobject.GetNestedMap(config, "featureGates")[gateName] == false ||
		slices.ContainsFunc(apiobject.GetNestedMaps(values, "controllerManager", "featureGates"), disablesGate)
}

// checkNoActiveWorkloads looks for jobs that would wait indefinitely, or run outside any quota, if Kueue were uninstalled.
func checkNoActiveWorkloads(ctx context.Context, apiReader client.Reader, definition *crd) error {
	if definition.Spec.Names.Kind != "Workload" {
		return nil
	}
	return forEachCustomResource(ctx, apiReader, definition, func(workload object) error {
		isFinished := slices.ContainsFunc(apiobject.GetNestedMaps(workload.Object, "status", "conditions"), func(c map[string]any) bool {
			return c["type"] == "Finished" && c["status"] == string(metav1.ConditionTrue)
		})
		if isFinished || workload.GetDeletionTimestamp() != nil {
			return nil
		}
		return conditionErrorf(v1.ReasonInUse,
			"cannot uninstall while %s is queued or running; wait for all jobs to finish, or delete them", getRef(workload))
	})
}
