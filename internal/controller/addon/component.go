package addon

import (
	"context"

	"helm.sh/helm/v4/pkg/chart/common"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
)

// component describes one of the projects that a KueueOperator installs.
type component struct {
	// name is the name of the chart and of the release. The projects' code depends on it, and on the namespace NAME-system.
	name            string
	displayName     string
	conditionType   string
	getSection      func(*v1.KueueOperatorSpec) *v1.Section
	getVersionField func(*v1.KueueOperatorStatus) *string
	// imageValuesPath is the path of the image's repository, tag and pullPolicy in the chart's values.
	imageValuesPath []string

	// configureValues, if set, completes the user's values, and returns the kinds to drop from the rendered chart.
	configureValues func(defaults, values common.Values) (omittedKinds []string, err error)
	// checkUnused, if set, returns an error if the custom resources of one of the component's CRDs block its uninstallation.
	checkUnused func(context.Context, client.Reader, *crd) error
	// finalizer, if set, is the one that the component's controller adds to users' objects.
	finalizer string
}

var components = []*component{
	{
		name: "kueue", displayName: "Kueue", conditionType: v1.ConditionKueueReady,
		imageValuesPath: []string{"controllerManager", "manager", "image"},
		getSection:      func(s *v1.KueueOperatorSpec) *v1.Section { return s.Kueue.Section() },
		getVersionField: func(s *v1.KueueOperatorStatus) *string { return &s.KueueVersion },
		configureValues: configureKueueValues, checkUnused: checkNoActiveWorkloads, finalizer: "kueue.x-k8s.io/resource-in-use",
	},
	{
		name: "jobset", displayName: "JobSet", conditionType: v1.ConditionJobSetReady, imageValuesPath: []string{"image"},
		getSection:      func(s *v1.KueueOperatorSpec) *v1.Section { return s.JobSet.Section() },
		getVersionField: func(s *v1.KueueOperatorStatus) *string { return &s.JobSetVersion },
	},
	{
		name: "lws", displayName: "LeaderWorkerSet", conditionType: v1.ConditionLeaderWorkerSetReady,
		imageValuesPath: []string{"image", "manager"},
		getSection:      func(s *v1.KueueOperatorSpec) *v1.Section { return s.LeaderWorkerSet.Section() },
		getVersionField: func(s *v1.KueueOperatorStatus) *string { return &s.LeaderWorkerSetVersion },
	},
}

func (c *component) getNamespace() string { return c.name + "-system" }

func (c *component) getNamespaceRef() objectRef {
	return objectRef{APIVersion: "v1", Kind: namespaceKind, Name: c.getNamespace()}
}

// getDesiredSections returns the component's desired states in order of preference, where nil means uninstalled.
// While the uninstallation of a deleted KueueOperator is blocked, its spec still applies, so that an edit can repair the component.
func (c *component) getDesiredSections(operator *v1.KueueOperator) []*v1.Section {
	section := c.getSection(&operator.Spec)
	if operator.DeletionTimestamp != nil && section != nil {
		return []*v1.Section{nil, section}
	}
	return []*v1.Section{section}
}
