// Package install puts the operator on a cluster and takes it off again. Its Objects are also the
// source of the manifests in deploy/.
package install

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/regatta-ml/regatta/internal/hpc/safehttp"
	"github.com/regatta-ml/regatta/internal/render/indexedjob"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

// Settings is what an administrator decides. The operator's ClusterRole keeps them, so that an upgrade need
// not repeat them. Anything in a namespace could be a tenant's forgery.
type Settings struct {
	Namespace string `json:"namespace"`
	Image     string `json:"-"` // the Deployment is the record
	// Namespaces confines the operator and its rights. None means all.
	Namespaces []string `json:"namespaces,omitempty"`
	// TrialKinds lists the custom resources that may be trials, each as KIND.VERSION.GROUP.
	TrialKinds []string `json:"trialKinds,omitempty"`
	// MPI grants the rights that an MPIJob needs.
	MPI bool `json:"-"` // its ClusterRole is the record
	// Addons installs the controller of KueueOperator.
	Addons            bool              `json:"-"` // its ClusterRole is the record
	GangScheduler     string            `json:"gangScheduler,omitempty"`
	DeleteRunningPods bool              `json:"deleteRunningPods,omitempty"`
	HPC               indexedjob.Config `json:"hpc,omitzero"`
	// EHPC turns the sync on, and lets it reach these endpoints too.
	EHPC          bool     `json:"-"` // its ClusterRole is the record
	EHPCEndpoints []string `json:"ehpcEndpoints,omitempty"`

	// The rest is found out from the cluster.

	// KatibDB says that Katib's DB manager runs in Namespace.
	KatibDB bool `json:"-"`
	// KatibUntil is when Katib made its last Trial, by the API server's clock.
	KatibUntil time.Time `json:"katibUntil,omitzero"`
	// Plurals has the resource of those TrialKinds for which it need not be guessed.
	Plurals map[string]string `json:"-"`
}

// Validate returns what is wrong with the settings.
func (s Settings) Validate() error {
	var faults []error
	for _, name := range slices.Concat([]string{s.Namespace}, s.Namespaces) {
		if len(validation.IsDNS1123Label(name)) > 0 {
			faults = append(faults, fmt.Errorf("%q cannot be a namespace; use lower-case letters, digits and hyphens", name))
		}
	}
	faults = append(faults, new(trialtemplate.Config).AllowKinds(s.TrialKinds), s.HPC.Validate(), safehttp.Allowlist(s.EHPCEndpoints).Validate())
	if s.Image == "" || strings.ContainsAny(s.Image, " \t\n") {
		faults = append(faults, errors.New("--image must name the operator's image, which make image builds"))
	}
	return errors.Join(faults...)
}
