package install

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	cachev1 "github.com/regatta-ml/regatta/api/cache/v1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

const (
	operatorNamespace = "operator"
	allNamespaces     = "*"
	manageVerbs       = "get list watch create patch delete"
)

// permission is one verb on one resource, in a namespace or in allNamespaces. name is empty unless the rule has resourceNames.
type permission struct{ namespace, group, resource, verb, name string }

func newPermissions(namespace, group, resources, verbs string) sets.Set[permission] {
	permissions := sets.New[permission]()
	for resource := range strings.FieldsSeq(resources) {
		for verb := range strings.FieldsSeq(verbs) {
			permissions.Insert(permission{namespace: namespace, group: group, resource: resource, verb: verb})
		}
	}
	return permissions
}

// decodeObjects returns the objects of an installation whose kind is in kinds.
func decodeObjects[T any](t *testing.T, s Settings, kinds ...string) (objects []T) {
	s.Namespace = operatorNamespace
	manifests := Operator(s)
	if s.Addons {
		manifests = append(manifests, Addons(s)...)
	}
	for _, manifest := range manifests {
		var object T
		if !slices.Contains(kinds, manifest.GetKind()) {
			continue
		} else if err := runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, &object); err != nil {
			t.Fatal(err)
		}
		objects = append(objects, object)
	}
	return objects
}

// getOperatorPermissions resolves the bindings of the operator's ServiceAccount as the RBAC authorizer does.
func getOperatorPermissions(t *testing.T, s Settings) sets.Set[permission] {
	operator := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: operatorNamespace, Name: wellknown.OperatorName}
	roles, permissions := decodeObjects[rbacv1.Role](t, s, "Role", "ClusterRole"), sets.New[permission]()
	for _, binding := range decodeObjects[rbacv1.RoleBinding](t, s, "RoleBinding", "ClusterRoleBinding") {
		if !slices.Contains(binding.Subjects, operator) {
			continue
		}
		index := slices.IndexFunc(roles, func(role rbacv1.Role) bool {
			isVisible := role.Kind == "ClusterRole" || role.Namespace == binding.Namespace
			return isVisible && role.Kind == binding.RoleRef.Kind && role.Name == binding.RoleRef.Name
		})
		if index < 0 {
			t.Fatalf("%s refers to %v, which is not installed", binding.Name, binding.RoleRef)
		}
		namespace := binding.Namespace
		if binding.Kind == "ClusterRoleBinding" {
			namespace = allNamespaces
		}
		for _, rule := range roles[index].Rules {
			for _, group := range rule.APIGroups {
				for p := range newPermissions(namespace, group, strings.Join(rule.Resources, " "), strings.Join(rule.Verbs, " ")) {
					p.name = strings.Join(rule.ResourceNames, ",")
					permissions.Insert(p)
				}
			}
		}
	}
	return permissions
}

func checkPermissions(t *testing.T, expected, actual sets.Set[permission]) {
	t.Helper()
	if !expected.Equal(actual) {
		t.Errorf("missing %v; unexpected %v", expected.Difference(actual).UnsortedList(), actual.Difference(expected).UnsortedList())
	}
}

func TestTheDefaultPermissionsAreMinimal(t *testing.T) {
	permissions := getOperatorPermissions(t, Settings{})
	if required := newPermissions(allNamespaces, "batch", "jobs", manageVerbs); !permissions.IsSuperset(required) {
		t.Errorf("the operator lacks %v", required.Difference(permissions))
	}
	forbidden := sets.New("*", "secrets", "serviceaccounts", "serviceaccounts/token", "pods/exec", "pods/attach", "nodes", "nodes/proxy",
		rbacv1.GroupName, "admissionregistration.k8s.io", "apiextensions.k8s.io", "bind", "escalate", "impersonate")
	for p := range permissions {
		if forbidden.HasAny(p.group, p.resource, p.verb) {
			t.Errorf("the operator has %+v", p)
		}
		isOwnLease := p.namespace == operatorNamespace && (p.verb == "create" || p.name == wellknown.OperatorName)
		if p.resource == "leases" && !isOwnLease {
			t.Errorf("the operator has %+v on another program's Lease", p)
		}
	}
}

func TestEachOptionAddsExactlyItsPermissions(t *testing.T) {
	defaults := getOperatorPermissions(t, Settings{})
	for name, c := range map[string]struct {
		settings Settings
		added    [][3]string // group, resources, verbs
	}{
		"ehpc": {Settings{EHPC: true}, [][3]string{{"", "secrets", "get"}}},
		"mpi": {Settings{MPI: true}, [][3]string{
			{"", "pods/exec", "create"}, {"", "serviceaccounts", "get list watch create patch"},
			{rbacv1.GroupName, "roles rolebindings", "get list watch create patch"},
		}},
		"volcano":      {Settings{GangScheduler: "volcano"}, [][3]string{{"scheduling.volcano.sh", "podgroups", manageVerbs}}},
		"coscheduling": {Settings{GangScheduler: "scheduler-plugins"}, [][3]string{{"scheduling.x-k8s.io", "podgroups", manageVerbs}}},
		"a trial kind with intermediate owners": {Settings{TrialKinds: []string{"PipelineRun.v1.tekton.dev"}}, [][3]string{
			{"tekton.dev", "pipelineruns", manageVerbs}, {"tekton.dev", "taskruns", "get"},
		}},
		"a trial kind with an irregular plural": {
			Settings{TrialKinds: []string{"Mouse.v1.lab.test"}, Plurals: map[string]string{"Mouse.v1.lab.test": "mice"}},
			[][3]string{{"lab.test", "mice", manageVerbs}},
		},
		"addons":                  {Settings{Addons: true}, nil},
		"options without a right": {Settings{KatibDB: true, DeleteRunningPods: true, EHPCEndpoints: []string{"https://e.test"}}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			expected := defaults
			for _, rule := range c.added {
				expected = expected.Union(newPermissions(allNamespaces, rule[0], rule[1], rule[2]))
			}
			checkPermissions(t, expected, getOperatorPermissions(t, c.settings))
		})
	}
}

func TestANamespacedInstallationHasNoClusterWidePermission(t *testing.T) {
	settings, expected := Settings{MPI: true, EHPC: true, GangScheduler: "volcano"}, sets.New[permission]()
	for p := range getOperatorPermissions(t, settings) {
		if p.namespace != allNamespaces {
			expected.Insert(p)
			continue
		}
		for _, p.namespace = range []string{"a", "b"} {
			expected.Insert(p)
		}
	}
	settings.Namespaces = []string{"a", "b"}
	checkPermissions(t, expected, getOperatorPermissions(t, settings))
}

func TestTheAddonControllerIsBoundOnlyInItsOwnNamespace(t *testing.T) {
	var subjects []string
	for _, binding := range decodeObjects[rbacv1.RoleBinding](t, Settings{Addons: true}, "RoleBinding", "ClusterRoleBinding") {
		if binding.RoleRef.Name == cachev1.Program {
			subjects = append(subjects, fmt.Sprint(binding.Subjects))
		}
	}
	expected := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: cachev1.Namespace, Name: cachev1.Program}}
	if diff := cmp.Diff([]string{fmt.Sprint(expected)}, subjects); diff != "" {
		t.Error(diff)
	}
}

func TestUsersCannotWriteStatusAndViewersCannotWrite(t *testing.T) {
	roleCount := 0
	for _, role := range decodeObjects[rbacv1.ClusterRole](t, Settings{}, "ClusterRole") {
		isView := role.Labels["rbac.authorization.k8s.io/aggregate-to-view"] == "true"
		if !isView && role.Labels["rbac.authorization.k8s.io/aggregate-to-edit"] != "true" {
			continue
		}
		roleCount++
		for _, rule := range role.Rules {
			hasSubresource := strings.Contains(strings.Join(rule.Resources, " "), "/")
			viewerWrites := isView && !sets.New("get", "list", "watch").HasAll(rule.Verbs...)
			if hasSubresource || viewerWrites {
				t.Errorf("%s has %v", role.Name, rule)
			}
		}
	}
	if roleCount != 2 {
		t.Errorf("%d roles are aggregated; expected 2", roleCount)
	}
}
