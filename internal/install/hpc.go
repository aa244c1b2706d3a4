package install

import (
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

const ehpcRole = wellknown.OperatorName + "-ehpc"

// EHPC returns the objects that Settings.EHPC adds.
func EHPC(s Settings) []*unstructured.Unstructured { return plain(ehpcRights(s)...) }

func ehpcRights(s Settings) []client.Object {
	return grant(s, ehpcRole, []rbacv1.PolicyRule{rule("", "secrets", "get")})
}

// protection refuses to delete a JobTemplate that says DoNotTerminate.
func protection() []client.Object {
	const name = "regatta-protected-jobtemplates"
	deletes := admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Delete},
		APIGroups:  []string{ehpc.SchemeGroupVersion.Group}, APIVersions: []string{"*"}, Resources: []string{"jobtemplates"},
	}
	return []client.Object{
		&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: metaOf("", name), Spec: admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: deletes}}},
			Validations: []admissionv1.Validation{{
				Expression: fmt.Sprintf("oldObject.spec.?terminationPolicy.orValue('') != '%s'", ehpc.TerminationPolicyDoNotTerminate),
				Message:    ehpc.ProtectedMessage, Reason: new(metav1.StatusReasonForbidden),
			}},
		}},
		&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: metaOf("", name), Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		}},
	}
}
