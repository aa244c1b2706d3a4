package install

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cachev1 "github.com/regatta-ml/regatta/api/cache/v1"
)

// addonRules amount to an administrator's rights, as they must for installing roles. But they keep a fault
// from deleting a CRD, a namespace or a user's object.
func addonRules() []rbacv1.PolicyRule {
	rules := []rbacv1.PolicyRule{
		rule(cachev1.GroupVersion.Group, "kueueoperators", read+" update"),
		rule(cachev1.GroupVersion.Group, "kueueoperators/status", "update"),
		rule("apiextensions.k8s.io", "customresourcedefinitions customresourcedefinitions/status", read+" create patch update"),
		rule("", "namespaces", read+" create patch"),
		rule("", "pods", "list"),
		rule("", "configmaps secrets serviceaccounts services", manage),
		rule("apps", "deployments", manage),
		rule(rbacv1.GroupName, "clusterroles roles clusterrolebindings rolebindings", manage+" bind escalate"),
		rule("admissionregistration.k8s.io", "*", manage),
		rule("apiregistration.k8s.io", "apiservices", manage),
		// What the charts' values can switch on.
		rule("policy", "poddisruptionbudgets", manage),
		rule("networking.k8s.io", "ingresses networkpolicies", manage),
		rule("flowcontrol.apiserver.k8s.io", "flowschemas prioritylevelconfigurations", manage),
		rule("cert-manager.io", "certificates issuers", manage),
		rule("monitoring.coreos.com", "servicemonitors", manage),
	}
	for _, group := range []string{"kueue", "jobset", "leaderworkerset", "disaggregatedset"} {
		rules = append(rules, rule(group+".x-k8s.io", "*", "list update"))
	}
	return rules
}

// Addons returns what Settings.Addons adds, apart from the CRD. It has a namespace of its own, because
// whoever may start a pod there has its rights, and people run Experiments in the operator's.
func Addons(s Settings) []*unstructured.Unstructured {
	const name, namespace = cachev1.Program, cachev1.Namespace
	d := deployment(namespace, name, s.Image)
	pod := &d.Spec.Template.Spec
	container := &pod.Containers[0]
	container.Command, container.Env = []string{name}, []corev1.EnvVar{{Name: "HELM_CONFIG_HOME", Value: "/etc/helm"}}
	mount := func(name, path string, source corev1.VolumeSource) {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path, ReadOnly: true})
	}
	configMap := func(name string) corev1.VolumeSource {
		return corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{Name: name, Optional: new(true)}}
	}
	mount("charts", "/charts", configMap("charts"))
	mount("authorities", "/etc/ssl/certs", configMap("authorities"))
	mount("registry", "/etc/helm/registry", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{
		SecretName: "registry", Items: []corev1.KeyToPath{{Key: corev1.DockerConfigJsonKey, Path: "config.json"}}, Optional: new(true),
	}})
	return plain(slices.Concat([]client.Object{
		&corev1.Namespace{Name: namespace},
		&corev1.ServiceAccount{ObjectMeta: metaOf(namespace, name)},
		&rbacv1.ClusterRole{ObjectMeta: metaOf("", name), Rules: addonRules()},
		binding(account(namespace, name), "", "ClusterRole", name),
	}, homeRole(namespace, name, rule("", "secrets", "update")), []client.Object{d})...)
}
