//go:build cluster

package cluster

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

const addonsAccount = "system:serviceaccount:regatta-addons:regatta-addons"

// installAddons gives the add-on controller a chart, as a closed network would, and returns its administrator.
func (u *user) installAddons(chart string) *user {
	u.Helper()
	admin, archive := &user{u.T, "regatta-addons"}, filepath.Join(u.TempDir(), "chart.tgz")
	if out, err := exec.CommandContext(u.Context(), "tar", "-czf", archive, "-C", filepath.Dir(chart), filepath.Base(chart)).CombinedOutput(); err != nil {
		u.Fatalf("%s%v", out, err)
	}
	admin.kubectl("create", "namespace", admin.namespace)
	admin.kubectl("create", "configmap", "charts", "--from-file", archive)
	u.do("", "regatta", "install", "--addons", "--image", image)
	return admin
}

func kueueOperator(section string) string {
	return "{apiVersion: cache.kannon92/v1, kind: KueueOperator, metadata: {name: k}, spec: {kueue: {chart: /charts/chart.tgz, " + section + "}}}"
}

func (u *user) awaitReady(message string) {
	u.Helper()
	u.await("the KueueOperator says "+message, func() bool {
		return strings.Contains(u.field("kueueoperator/k", `.status.conditions[?(@.type=="Ready")]`), message)
	})
}

// addons shows that the controller's rights suffice, with the stand-in chart.
func addons(u *user) {
	admin := u.installAddons("../../internal/controller/addon/testdata/chart")
	u.equal("the rights", u.may(addonsAccount, "delete crds", "delete namespaces", "create pods"), "[false false false]")
	// The stand-in's kinds are not among those that it has rights to.
	u.apply("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: stand-in}, rules: [{apiGroups: [kueue.a.test], resources: ['*'], verbs: [list, update]}]}")
	u.kubectl("create", "clusterrolebinding", "stand-in", "--clusterrole=stand-in", "--user="+addonsAccount)
	const values = ", values: {hooks: false, args: [old-db], controllerManager: {manager: {image: {pullPolicy: Never}}}}"
	admin.apply(kueueOperator("image: 'absent:v1'" + values))
	admin.awaitReady(`image \"absent:v1\" is not present`)
	admin.apply(kueueOperator("image: 'standin:local'" + values))
	admin.awaitReady(`"status":"True"`)
	u.equal("the version", admin.field("kueueoperator/k", ".status.kueueVersion"), "local")

	refusal, status := u.try(experiment{args: "print @ 1 0s"}.String(), "regatta", "run", "-n", u.namespace, "--queue", "gpus", "-")
	u.contains(fmt.Sprint(status, refusal), "2", "the cluster has no Kueue")

	installed := func() string {
		return u.kubectl("get", "-A", "deployments,pods,configmaps,clusterroles", "-l", "regatta.run/addon", "-o", "name")
	}
	admin.kubectl("delete", "kueueoperator/k")
	u.equal("what is left", installed(), "")

	// Without its controller, a KueueOperator can still be deleted, and what it installed carries on.
	admin.apply(kueueOperator("image: 'standin:local'" + values))
	admin.awaitReady(`"status":"True"`)
	u.do("", "regatta", "install", "--addons=false")
	admin.kubectl("delete", "namespace", admin.namespace)
	u.contains(installed(), "deployment.apps/kueue-a")
	u.kubectl("delete", "crd/workloads.kueue.a.test", "namespace/kueue-system")
}
