package install

import (
	"cmp"
	"encoding/json"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

const (
	annotationSettings = "regatta.run/settings"
	mpiRole            = wellknown.OperatorName + "-mpi"

	read   = "get list watch"
	manage = read + " create patch delete"
)

// rule takes resources and verbs separated by spaces.
func rule(group, resources, verbs string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: strings.Fields(resources), Verbs: strings.Fields(verbs)}
}

// jobs lists the training jobs' resources, each with a suffix.
func jobs(suffix string) (resources string) {
	for _, job := range v1.Jobs() {
		resources += strings.ToLower(job.Parts().Kind) + "s" + suffix + " "
	}
	return resources
}

func operatorRules(s Settings) []rbacv1.PolicyRule {
	rules := []rbacv1.PolicyRule{
		rule(v1.GroupName, jobs(""), manage),
		rule(v1.GroupName, "experiments", read+" patch"),
		rule(v1.GroupName, "trials", read+" create patch"),
		rule(v1.GroupName, "suggestions", "get create update"),
		rule(v1.GroupName, jobs("/status")+"experiments/status trials/status suggestions/status", "update"),
		// Some clusters ask this of whoever makes an object wait for its owner.
		rule(v1.GroupName, jobs("/finalizers")+"experiments/finalizers trials/finalizers", "update"),
		rule(regatta.SchemeGroupVersion.Group, "trialcurves", read+" create update patch"),
		rule(regatta.SchemeGroupVersion.Group, "trialpages", "list create patch delete"),
		rule(regatta.SchemeGroupVersion.Group, "jobruns", read),
		rule(regatta.SchemeGroupVersion.Group, "jobruns/status jobruns/finalizers", "update"),
		rule(ehpc.SchemeGroupVersion.Group, "jobtemplates", read+" patch"),
		rule(ehpc.SchemeGroupVersion.Group, "jobtemplates/status", "update"),
		rule("batch", "jobs", manage),
		rule("", "pods services", manage),
		rule("", "pods/log namespaces", "get"),
		rule("", "configmaps", read+" create patch"),
		rule("", "persistentvolumeclaims", "get create"),
		rule("autoscaling", "horizontalpodautoscalers", manage),
		rule("events.k8s.io", "events", "create patch"),
	}
	if s.GangScheduler != "" {
		rules = append(rules, rule(trainingpod.GetPodGroupVersion(s.GangScheduler).Group, "podgroups", manage))
	}
	for _, name := range s.TrialKinds {
		kind, _ := trialtemplate.ParseKind(name) // Validate has seen to it
		guess, _ := meta.UnsafeGuessKindToResource(kind)
		rules = append(rules, rule(kind.Group, cmp.Or(s.Plurals[name], guess.Resource), manage))
		if between, known := ownersBetween[kind.GroupKind().String()]; known {
			rules = append(rules, between)
		}
	}
	return rules
}

// ownersBetween lets the operator follow the owners from a pod up to a trial's job.
var ownersBetween = map[string]rbacv1.PolicyRule{
	"PipelineRun.tekton.dev":        rule("tekton.dev", "taskruns", "get"),
	"TrainJob.trainer.kubeflow.org": rule("jobset.x-k8s.io", "jobsets", "get"),
}

// rights returns the operator's roles, with their bindings.
func rights(s Settings) []client.Object {
	home := homeRole(s.Namespace, wellknown.OperatorName, rule("", "pods configmaps", "get")) // its own image, and the shared templates
	objects := append(grant(s, wellknown.OperatorName, operatorRules(s)), home...)
	settings, _ := json.Marshal(s) // it is plain data
	objects[0].SetAnnotations(labels.Set{annotationSettings: string(settings)})
	if s.MPI {
		objects = append(objects, mpiRights(s)...)
	}
	if s.EHPC {
		objects = append(objects, ehpcRights(s)...)
	}
	return objects
}

// homeRole lets a program lead, and do some more, in its own namespace.
func homeRole(namespace, program string, more ...rbacv1.PolicyRule) []client.Object {
	lease := rule("coordination.k8s.io", "leases", "get update")
	lease.ResourceNames = []string{program}
	role := &rbacv1.Role{ObjectMeta: metaOf(namespace, program+"-home"), Rules: append([]rbacv1.PolicyRule{
		rule("coordination.k8s.io", "leases", "create"), lease,
		rule("", "events", "create patch"), // of the election
	}, more...)}
	return []client.Object{role, binding(account(namespace, program), namespace, "Role", role.Name)}
}

func account(namespace, name string) rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name}
}

// MPI returns the objects that Settings.MPI adds.
func MPI(s Settings) []*unstructured.Unstructured { return plain(mpiRights(s)...) }

// mpiRights includes pods/exec because nobody can grant what they do not hold.
func mpiRights(s Settings) []client.Object {
	return grant(s, mpiRole, []rbacv1.PolicyRule{
		rule("", "pods/exec", "create"),
		rule("", "serviceaccounts", read+" create patch"),
		rule(rbacv1.GroupName, "roles rolebindings", read+" create patch"),
	})
}

// grant gives the operator some rights wherever it works.
func grant(s Settings, name string, rules []rbacv1.PolicyRule) []client.Object {
	objects := []client.Object{&rbacv1.ClusterRole{ObjectMeta: metaOf("", name), Rules: rules}}
	if len(s.Namespaces) == 0 {
		return append(objects, binding(account(s.Namespace, wellknown.OperatorName), "", "ClusterRole", name))
	}
	for _, namespace := range s.Namespaces {
		objects = append(objects, binding(account(s.Namespace, wellknown.OperatorName), namespace, "ClusterRole", name))
	}
	return objects
}

func binding(to rbacv1.Subject, namespace, roleKind, role string) client.Object {
	b := rbacv1.RoleBinding{
		ObjectMeta: metaOf(namespace, role), RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: roleKind, Name: role},
		Subjects: []rbacv1.Subject{to},
	}
	if namespace == "" {
		return new(rbacv1.ClusterRoleBinding(b))
	}
	return &b
}

// userRoles become part of the view, edit and admin roles of Kubernetes and of Kubeflow.
func userRoles() []client.Object {
	role := func(name, into string, rules ...rbacv1.PolicyRule) client.Object {
		r := &rbacv1.ClusterRole{ObjectMeta: metaOf("", name), Rules: rules}
		for level := range strings.FieldsSeq(into) {
			r.Labels = labels.Merge(r.Labels, labels.Set{
				"rbac.authorization.k8s.io/aggregate-to-" + level: "true", "rbac.authorization.kubeflow.org/aggregate-to-kubeflow-" + level: "true",
			})
		}
		return r
	}
	const write = "create update patch delete deletecollection"
	view := []rbacv1.PolicyRule{
		rule(v1.GroupName, jobs("")+"experiments trials suggestions", read), rule(regatta.SchemeGroupVersion.Group, "trialcurves trialpages jobruns", read),
		rule(ehpc.SchemeGroupVersion.Group, "jobtemplates", read),
	}
	return []client.Object{
		role("regatta-view", "view", view...),
		role("regatta-edit", "edit admin", append(view, rule(v1.GroupName, jobs("")+"experiments trials", write),
			rule(regatta.SchemeGroupVersion.Group, "jobruns", write), rule(ehpc.SchemeGroupVersion.Group, "jobtemplates", write))...),
	}
}
