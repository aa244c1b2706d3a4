// Package scheme registers the kinds that Regatta's clients and controllers handle.
package scheme

import (
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	cachev1 "github.com/regatta-ml/regatta/api/cache/v1"
	ehpcv1 "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
)

// New returns a scheme with the built-in kinds of Kubernetes and those under api/.
func New() *runtime.Scheme {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(
		clientgoscheme.AddToScheme, v1.AddToScheme, v1beta1.AddToScheme, regatta.AddToScheme, cachev1.AddToScheme, ehpcv1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(scheme))
	return scheme
}
