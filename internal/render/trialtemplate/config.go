package trialtemplate

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

var (
	batchJobKind   = batchv1.SchemeGroupVersion.WithKind("Job")
	versionPattern = regexp.MustCompile(`^v\d+[a-z0-9]*$`)
)

// Config holds the settings of an installation that affect the rendering of trials.
type Config struct {
	Scheme *runtime.Scheme
	// Kinds lists the allowed kinds of a trial's job.
	Kinds []schema.GroupVersionKind
	// Offline allows every third-party kind, since only a cluster knows which ones it allows.
	Offline bool
	// RunsLocally is true if trials run on the machine that submitted them.
	RunsLocally bool
	// Namespace is the operator's own, whose labelled template ConfigMaps every Experiment may use.
	Namespace string
	// Image is the operator's own, and Program its name there. The metrics sidecar runs them.
	Image, Program string
}

// NewDefaultConfig returns the settings of a default installation, which allows Jobs and training jobs.
func NewDefaultConfig(scheme *runtime.Scheme) Config {
	kinds := []schema.GroupVersionKind{batchJobKind}
	for _, job := range v1.Jobs() {
		kinds = append(kinds, job.Parts().GroupVersionKind())
	}
	return Config{
		Scheme: scheme, Kinds: kinds, Namespace: wellknown.DefaultNamespace, Image: wellknown.OperatorName, Program: wellknown.OperatorName,
	}
}

// ParseKind parses a third-party kind in the form of Katib's trialResources.
func ParseKind(text string) (schema.GroupVersionKind, error) {
	kind, _ := schema.ParseKindArg(text)
	if kind == nil || !IsThirdPartyKind(*kind) {
		return schema.GroupVersionKind{}, fmt.Errorf(
			"%q is not a custom resource of another project; write KIND.VERSION.GROUP, like Workflow.v1alpha1.argoproj.io", text)
	}
	return *kind, nil
}

// FormatKind is the inverse of ParseKind.
func FormatKind(kind schema.GroupVersionKind) string {
	return kind.Kind + "." + kind.Version + "." + kind.Group
}

// IsThirdPartyKind reports whether kind could be a custom resource of another project.
func IsThirdPartyKind(kind schema.GroupVersionKind) bool {
	ownVersions := []schema.GroupVersion{v1.SchemeGroupVersion, v1beta1.SchemeGroupVersion, regatta.SchemeGroupVersion}
	isCustom := strings.Contains(kind.Group, ".") && !strings.HasSuffix(kind.Group, ".k8s.io")
	nameErrors := slices.Concat(validation.IsDNS1123Subdomain(kind.Group), validation.IsDNS1035Label(strings.ToLower(kind.Kind)))
	isWellFormed := len(nameErrors) == 0 && versionPattern.MatchString(kind.Version)
	return isCustom && isWellFormed && !slices.Contains(ownVersions, kind.GroupVersion())
}

// AllowKinds adds to Kinds the kinds in names, each in the form that ParseKind takes.
func (c *Config) AllowKinds(names []string) error {
	for _, name := range names {
		kind, err := ParseKind(name)
		if err != nil {
			return err
		}
		c.Kinds = append(c.Kinds, kind)
	}
	return nil
}

// CheckKind returns an error if a trial's job may not be of kind.
func (c Config) CheckKind(kind schema.GroupVersionKind) error {
	switch {
	case slices.Contains(c.Kinds, kind), c.Offline && IsThirdPartyKind(kind):
		return nil
	case IsThirdPartyKind(kind):
		return fmt.Errorf("%s %s cannot be a trial until an administrator allows it, with regatta install --trial-kind %s",
			kind.GroupVersion(), kind.Kind, FormatKind(kind))
	}
	var names []string
	for _, allowed := range c.Kinds {
		names = append(names, allowed.GroupVersion().String()+" "+allowed.Kind)
	}
	return fmt.Errorf("%s %s cannot be a trial; use %s", kind.GroupVersion(), kind.Kind, strings.Join(names, ", "))
}
