//go:build cluster

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const operatorAccount = "system:serviceaccount:kubeflow:regatta-operator"

// may answers for some requests, such as "get pods".
func (u *user) may(who string, requests ...string) (answers []bool) {
	for _, request := range requests {
		_, status := u.try("", "kubectl", append([]string{"-n", u.namespace, "auth", "can-i", "--as", who}, strings.Fields(request)...)...)
		answers = append(answers, status == 0)
	}
	return answers
}

func rights(u *user) {
	u.equal("the operator's rights", u.may(operatorAccount, "create pods", "get secrets", "list secrets", "create clusterroles", "delete experiments.kubeflow.org"),
		"[true false false false false]")
	for role, want := range map[string]string{"view": "[true true false false false]", "edit": "[true true true true false]"} {
		u.kubectl("create", "rolebinding", role, "--clusterrole", role, "--user", role)
		u.await("the role "+role+" gives "+want, func() bool {
			return want == fmt.Sprint(u.may(role, "list trials.kubeflow.org", "get trialcurves.regatta.run", "create experiments.kubeflow.org",
				"delete pytorchjobs.kubeflow.org", "update trials.kubeflow.org --subresource status"))
		})
	}

	// A sidecar of ours must not keep a trial out of a namespace that allows only harmless pods.
	u.kubectl("label", "namespace", u.namespace, "pod-security.kubernetes.io/enforce=restricted")
	u.run(experiment{spec: "metricsCollectorSpec: {collector: {kind: File}}", container: `image: standin:local, args: [file, "@", "3", 0s, /var/log/katib/metrics.log],
  securityContext: {runAsNonRoot: true, runAsUser: 1000, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}`})
	u.whole("e", 2, 3)

	pod := u.do("", "kubectl", "-n", "kubeflow", "get", "pods", "-l", "app.kubernetes.io/name=regatta-operator", "-o", "jsonpath={.items[0].metadata.name}")
	u.contains(u.kubectl("get", "--raw", "/api/v1/namespaces/kubeflow/pods/"+pod+":8080/proxy/metrics"),
		`katib_trial_created_total{namespace="use-rights"} 2`, `katib_trial_succeeded_total{namespace="use-rights"} 2`,
		`katib_trials_current{namespace="use-rights",status="Succeeded"} 2`, `katib_experiment_created_total{namespace="use-rights"} 1`)
}

// An upgrade keeps the settings that it is not given, and drops the rights that are no longer called for.
func confined(u *user) {
	elsewhere, _ := u.try("", "regatta", "install", "-n", u.namespace)
	u.contains(elsewhere, "Regatta is installed in kubeflow")
	u.do("", "regatta", "install", "--only-namespaces", u.namespace)
	u.do("", "regatta", "install", "--mpi=false")
	outside := &user{u.T, "default"}
	outside.apply(experiment{args: "print @ 3 0s"}.String())
	u.equal("the rights inside", u.may(operatorAccount, "create pods", "create pipelines.example.org", "create pods --subresource exec", "create roles"), "[true true false false]")
	u.equal("the rights outside", outside.may(operatorAccount, "list pods", "list experiments.kubeflow.org"), "[false false]")

	u.run(experiment{args: "push @ 3 0s", spec: push})
	u.whole("e", 2, 3)
	u.equal("the status of an Experiment outside", outside.field("experiment/e", ".status"), "")
	outside.why("e", "confined to other namespaces")
	u.apply(`{apiVersion: kubeflow.org/v1, kind: MPIJob, metadata: {name: m}, spec: {mpiReplicaSpecs: {Launcher: {template: {spec: {containers: [{name: m, image: none}]}}}}}}`)
	u.await("the MPIJob says what it needs", func() bool {
		return strings.Contains(u.field("mpijob/m", ".status.conditions[*].message"), "regatta install --mpi")
	})
}

func uninstall(u *user) {
	// The operator is confined, and so leaves this one's finalizer.
	u.apply(strings.Replace(experiment{args: "print @ 3 0s"}.String(), "name: e}", "name: e, finalizers: [update-prometheus-metrics]}", 1))
	ours := func() string {
		return u.kubectl("get", "-A", "deployments,pods,services,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings", "-l", "app.kubernetes.io/name=regatta-operator", "-o", "name")
	}
	u.contains(u.do("", "regatta", "uninstall", "--dry-run"), "kind: Deployment", "kind: Lease")
	u.contains(ours(), "deployment.apps/regatta-operator")
	u.do("", "regatta", "uninstall")
	u.equal("what is left", ours(), "")
	(&user{u.T, "confined"}).whole("e", 2, 3)
	u.kubectl("delete", "namespace", u.namespace, "confined")

	u.do("", "regatta", "uninstall", "--delete-data")
	u.equal("the CRDs", u.kubectl("get", "crds", "-o", "name"), "customresourcedefinition.apiextensions.k8s.io/pipelines.example.org")
}

func kustomize(u *user) {
	overlay := u.TempDir()
	deploy, _ := filepath.Abs("../../deploy")
	base, _ := filepath.Rel(overlay, deploy)
	err := os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), fmt.Appendf(nil, "resources: [%s, %[1]s/mpi]\ncomponents: [%[1]s/ehpc]\nimages: [{name: regatta-operator, newTag: dev}]\n", base), 0o600)
	if err != nil {
		u.Fatal(err)
	}
	u.do("", "kubectl", "apply", "--server-side", "-k", overlay)
	u.do(u.do("", "regatta", "install", "--dry-run", "--mpi", "--ehpc", "--image", image), "kubectl", "diff", "--server-side", "--force-conflicts", "-f", "-")
	u.run(experiment{args: "file @ 3 0s /var/log/katib/metrics.log", spec: "metricsCollectorSpec: {collector: {kind: File}}"})
	u.whole("e", 2, 3)
}
