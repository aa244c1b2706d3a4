//go:build integration

package addon

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/yaml"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
)

// takeWritesExcept returns the writes since the previous call that do not match pattern.
func (f *clusterFixture) takeWritesExcept(pattern string) []string {
	return slices.DeleteFunc(f.takeWrites(""), regexp.MustCompile(pattern).MatchString)
}

func TestEachSectionInstallsItsComponent(t *testing.T) {
	f := newClusterFixture(t)
	plainCRD := fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: plains.%s.test},
  spec: {group: %[1]s.test, scope: Cluster, names: {kind: Plain, plural: plains},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, f.id)
	f.publishChart("v2.0.0", map[string]string{"crds/plain.yaml": plainCRD})
	kueue := f.formatSection("kueue", "v1.0.0", "", "chart: '"+f.server.URL+"/{version}.tgz'")
	lws := f.formatSection("leaderWorkerSet", "v2.0.0", "", "")
	f.setSpec(kueue, lws, f.formatSection("jobSet", "mine", "", "proxy: 'proxy:1', chart: '"+chartDir+"'")).waitForReason(v1.ReasonAvailable)
	assertEqual(t, "the versions", "v1.0.0,mine,v2.0.0", f.getVersions())
	for _, c := range components {
		assertEqual(t, "the objects of "+c.displayName, allObjects, f.listInstalled(c.name))
		assertEqual(t, "the pull policy", "IfNotPresent", f.getField(f.newObject(c.name, "deployment"), managerPath+"imagePullPolicy"))
	}
	plain := f.newObject("", "crd")
	plain.SetName("plains." + f.id + ".test")
	assertEqual(t, "whether the CRD in crds/ exists", true, f.exists(plain))
	f.assertOrder(f.takeWrites("kueue"), "DRY", "PATCH /apis/apiextensions",
		"PATCH /api/v1/namespaces/kueue-system/configmaps", "PATCH /apis/apps", "PATCH /apis/admissionregistration")
	assertEqual(t, "whether ProxyUnused is true", true, meta.IsStatusConditionTrue(f.operator.Status.Conditions, v1.ConditionProxyUnused))

	f.setSpec(kueue, f.formatSection("jobSet", "v1.0.0", "proxy: true", "proxy: 'proxy:1'")).waitForReason(v1.ReasonAvailable)
	assertEqual(t, "the versions", "v1.0.0,v1.0.0,", f.getVersions())
	assertEqual(t, "the remaining objects of LeaderWorkerSet", "crd", f.listInstalled("lws"))
	assertEqual(t, "the proxy image", "proxy:1", f.getField(f.newObject("jobset", "deployment"), "spec.template.spec.containers.1.image"))
	assertEqual(t, "whether ProxyUnused exists", false, meta.FindStatusCondition(f.operator.Status.Conditions, v1.ConditionProxyUnused) != nil)
	assertEqual(t, "the writes to the unchanged component", nil, f.takeWrites("kueue-"))
}

func TestVersionIsReportedAfterRollout(t *testing.T) {
	f := newClusterFixture(t)
	f.publishChart("broken", nil)
	f.publishChart("2.0.0", nil)
	f.setSpec(f.formatSection("kueue", "broken", "", "")).waitForReason(v1.ReasonProgressing, "deployment/kueue-")
	assertEqual(t, "the objects and versions with a broken image", "config crd deployment role secret service,,",
		f.listInstalled("kueue")+f.getVersions())

	f.setSpec(f.formatSection("kueue", "v1.0.0", "extra: true", "")).waitForReason(v1.ReasonAvailable)
	deployment, secret, hook := f.newObject("kueue", "deployment"), f.newObject("kueue", "secret"), f.newObject("kueue", "hook")
	f.patchObject(secret, "data: {tls.crt: Y2VydA==}")
	hookVersion := f.getField(hook, "metadata.resourceVersion")
	f.setSpec(f.formatSection("kueue", "broken", "versions: [v1, v2]", "")).waitForReason(v1.ReasonProgressing, "deployment/kueue-")
	assertEqual(t, "the stored versions, which must allow a rollback", `["v1"]`,
		f.getField(f.newObject("kueue", "crd"), "status.storedVersions"))
	assertEqual(t, "the versions during the upgrade", "v1.0.0,,", f.getVersions())
	assertEqual(t, "whether the old pods' ServiceAccount exists", true, f.exists(f.newObject("kueue", "extra")))

	f.setSpec(f.formatSection("kueue", "v2.0.0", "", "")).waitForReason(v1.ReasonAvailable)
	assertEqual(t, "the objects and versions", allObjects+" v2.0.0,,", f.listInstalled("kueue")+" "+f.getVersions())
	assertEqual(t, "the image", "r.test:5000/x:v2.0.0", f.getField(deployment, managerPath+"image"))
	assertEqual(t, "the certificate", "Y2VydA==", f.getField(secret, `data.tls\.crt`))
	assertEqual(t, "the webhook's resource version", hookVersion, f.getField(hook, "metadata.resourceVersion"))

	template := f.getField(deployment, "spec.template")
	f.setSpec(f.formatSection("kueue", "v2.0.0", "setting: other", "")).waitForReason(v1.ReasonAvailable)
	assertEqual(t, "whether a new setting changes the pod template", true, f.getField(deployment, "spec.template") != template)
}

func TestDriftIsRepairedWithoutChartAndSteadyStateHasNoWrites(t *testing.T) {
	f := newClusterFixture(t)
	f.setSpec(f.formatSection("kueue", "v1.0.0", "", "")).waitForReason(v1.ReasonAvailable)
	config, role, deployment := f.newObject("kueue", "config"), f.newObject("kueue", "role"), f.newObject("kueue", "deployment")
	getResourceVersions := func() (all []string) {
		for objectName := range strings.FieldsSeq(allObjects) {
			all = append(all, f.getField(f.newObject("kueue", objectName), "metadata.resourceVersion"))
		}
		return append(all, f.fetchReadiness(f.operator), f.operator.ResourceVersion)
	}
	before := getResourceVersions()
	f.serveArchive("1.0.0", nil)
	f.takeWrites("")
	f.restartController().waitUntil("the last stage is applied", func() bool { return len(f.takeWrites("apiservices")) > 0 })
	assertEqual(t, "the resource versions after a restart", before, getResourceVersions())

	// Each repair shows that the controller has processed all earlier events.
	for range 2 {
		f.patchObject(deployment, "metadata: {annotations: {someone: else}}")
		f.patchObject(f.operator, "metadata: {labels: {someone: else}}")
		f.patchObject(config, "data: {setting: changed}")
		f.waitUntil("the setting is restored", func() bool { return f.getField(config, "data.setting") == "plain" })
	}
	f.waitForReason(v1.ReasonAvailable)
	assertEqual(t, "the writes to objects without drift", nil, f.takeWritesExcept("configmaps|/status$"))
	f.takeWrites("")
	f.patchObject(role, "metadata: {labels: {regatta.run/addon: null}}")
	f.waitUntil("the label is restored", func() bool { return f.getField(role, `metadata.labels.regatta\.run/addon`) == "kueue" })
	assertEqual(t, "all the writes", []string{"PATCH /apis/rbac.authorization.k8s.io/v1/clusterroles/" + role.GetName()}, f.takeWrites("/"))

	f.patchObject(deployment, "spec: {replicas: 0}")
	for _, objectName := range []string{"hook", "service", "secret"} {
		mustSucceed(f.Delete(f.Context(), f.newObject("kueue", objectName)))
	}
	f.waitUntil("all objects are restored", func() bool {
		return f.listInstalled("kueue") == allObjects && f.getField(deployment, "spec.replicas") == "1"
	})
}

func TestUninstallKeepsUsersObjectsReadableAndDeletable(t *testing.T) {
	f := newClusterFixture(t)
	f.setSpec(f.formatSection("kueue", "v1.0.0", "", "")).waitForReason(v1.ReasonAvailable)
	workload, crd := f.createWorkload("v1"), f.newObject("kueue", "crd")
	f.setSpec(f.formatSection("kueue", "v1.0.0", "versions: [v1, v2]", "")).waitForReason(v1.ReasonAvailable)
	f.waitUntil("the CRD has a caBundle", func() bool { return f.getField(crd, "spec.conversion.webhook.clientConfig.caBundle") != "" })

	f.patchObject(f.operator, "metadata: {finalizers: null}")
	f.waitUntil("the finalizer is restored", func() bool {
		f.fetchReadiness(f.operator)
		return len(f.operator.Finalizers) > 0
	})

	f.isWebhookDown.Store(true)
	mustSucceed(f.Delete(f.Context(), f.operator))
	f.waitForReason(v1.ReasonRequestFailed, "conversion webhook")
	assertEqual(t, "the objects while the webhook is down", allObjects, f.listInstalled("kueue"))
	f.isWebhookDown.Store(false)
	f.setSpec(f.formatSection("kueue", "v1.0.0", "versions: [v1, v2], setting: repaired", ""))
	f.waitUntil("the edited spec is applied", func() bool { return f.getField(f.newObject("kueue", "config"), "data.setting") == "repaired" })
	f.waitForReason(v1.ReasonInUse, "workload/w in "+f.id)
	assertEqual(t, "the objects while a job runs", allObjects, f.listInstalled("kueue"))
	f.takeWrites("")
	f.patchObject(workload, "status: {conditions: [{type: Finished, status: 'True'}]}")
	f.waitUntil("the KueueOperator is deleted", func() bool { return !f.exists(f.operator) })
	writes := f.takeWrites("")
	f.assertOrder(writes, "PUT /apis/kueue", "DELETE /apis/admissionregistration", "DELETE /apis/apiregistration",
		"DELETE /apis/apps", "DELETE /apis/rbac", "DELETE /api/v1/namespaces/"+v1.Namespace)
	assertEqual(t, "the remaining objects", "crd", f.listInstalled("kueue"))
	assertEqual(t, "the CRD", `[{"strategy":"None"},[false,true],["v2"]]`,
		f.getField(crd, "[spec.conversion,spec.versions.#.served,status.storedVersions]"))
	workload.SetAPIVersion("kueue." + f.id + ".test/v2")
	assertEqual(t, "the Workload", `["w",true]`, f.getField(workload, "[metadata.name,converted,metadata.finalizers]"))
	namespace := &corev1.Namespace{Name: f.id}
	mustSucceed(f.Delete(f.Context(), namespace))
	f.waitUntil("the Workload's namespace is deleted", func() bool { return !f.exists(namespace) })

	f.operator = &v1.KueueOperator{Namespace: v1.Namespace, Name: f.id}
	f.setSpec(f.formatSection("kueue", "v1.0.0", "versions: [v1, v2]", "")).waitForReason(v1.ReasonAvailable)
	assertEqual(t, "the reinstalled CRD", `["Webhook",[true,true]]`, f.getField(crd, "[spec.conversion.strategy,spec.versions.#.served]"))
	f.waitUntil("the CRD has a caBundle", func() bool { return f.getField(crd, "spec.conversion.webhook.clientConfig.caBundle") != "" })
	f.setSpec(f.formatSection("kueue", "v1.0.0", "versions: [v2]", "")).waitForReason(v1.ReasonAvailable)
	assertEqual(t, "the CRD without its old version", `[{"strategy":"None"},["v2"]]`,
		f.getField(crd, "[spec.conversion,spec.versions.#.name]"))
}

func TestRejectedReleaseChangesNothingAndIsRetried(t *testing.T) {
	f := newClusterFixture(t)
	f.setSpec(f.formatSection("kueue", "v1.0.0", "extra: true", "")).waitForReason(v1.ReasonAvailable)
	f.createWorkload("v1")
	f.serveArchive("3", []byte("<html>Sign in</html>"))
	f.publishChart("4", map[string]string{"templates/x.yaml": "{{ .Values.no.such }}"})
	f.publishChart("5", map[string]string{
		"templates/x.yaml": "{apiVersion: v1, kind: Service, metadata: {name: x}, spec: {ports: [{port: 0}]}}",
	})
	f.publishChart("6", map[string]string{"templates/x.yaml": "{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: x}}"})
	f.serveArchive("7", make([]byte, maxChartBytes+1))
	f.takeWrites("")
	for _, c := range []struct{ tag, values, extraFields, reason, fragment string }{
		{"v1.0.0", "versions: [v2]", "", v1.ReasonWouldStrandObjects, "stored as v1"},
		{"v1.0.0", "kinds: []", "", v1.ReasonWouldStrandObjects, "workload/w in " + f.id},
		{"v1.0.0", "", "chart: charts/kueue", v1.ReasonInvalidSpec, "spec.kueue.chart"},
		{"v1.0.0", "", "chart: /no/such", v1.ReasonChartUnavailable, "/no/such"},
		{"3", "", "", v1.ReasonChartInvalid, "not a chart archive"},
		{"4", "", "", v1.ReasonChartInvalid, "templates/x.yaml"},
		{"5", "", "", v1.ReasonChartInvalid, "rejects service/x"},
		{"6", "", "", v1.ReasonChartInvalid, "does not serve"},
		{"7", "", "", v1.ReasonChartUnavailable, "larger than"},
		{"v2.0.0", "", "", v1.ReasonChartUnavailable, "standin:2.0.0"},
	} {
		f.setSpec(f.formatSection("kueue", c.tag, c.values, c.extraFields)).waitForReason(c.reason, c.fragment)
	}
	assertEqual(t, "the writes", nil, f.takeWritesExcept("^DRY|"+f.id+"/status$"))
	assertEqual(t, "the version", "v1.0.0,,", f.getVersions())
	role := f.newObject("kueue", "role")
	mustSucceed(f.Delete(f.Context(), role))
	f.waitUntil("the old release is still repaired", func() bool { return f.exists(role) })

	f.publishChart("2.0.0", nil)
	f.waitForReason(v1.ReasonAvailable)
	assertEqual(t, "the objects and versions", allObjects+" v2.0.0,,", f.listInstalled("kueue")+" "+f.getVersions())
}

func TestForeignInstallationIsAdoptedOnlyWithTakeOver(t *testing.T) {
	f := newClusterFixture(t)
	hook, foreignDeployment, helmSecret := f.newObject("kueue", "hook"), f.newObject("kueue", "deployment"), f.newObject("kueue", "secret")
	for o, fields := range map[object]string{
		hook: `{metadata: {name: ` + hook.GetName() + `, annotations: {meta.helm.sh/release-name: kq, meta.helm.sh/release-namespace: elsewhere}},
  webhooks: [{name: their.own.name, sideEffects: None, admissionReviewVersions: [v1],
    clientConfig: {service: {namespace: elsewhere, name: s}}}]}`,
		foreignDeployment: `{metadata: {name: kq-kueue-controller-manager, namespace: elsewhere},
  spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}}`,
		helmSecret: "metadata: {name: sh.helm.release.v1.kq.v1, namespace: elsewhere, labels: {owner: helm, name: kq}}",
	} {
		mustSucceed(yaml.Unmarshal([]byte(fields), &o.Object))
		mustSucceed(f.Create(f.Context(), o))
	}
	f.setSpec(f.formatSection("kueue", "v1.0.0", "", ""))
	f.waitForReason(v1.ReasonForeignInstallation, "mutatingwebhookconfiguration/kueue-", "takeOver")
	f.setSpec(f.formatSection("kueue", "v1.0.0", "", "takeOver: true"))
	f.waitForReason(v1.ReasonForeignInstallation, "kubectl -n elsewhere delete secrets -l name=kq,owner=helm")
	mustSucceed(f.Delete(f.Context(), helmSecret))
	f.waitForReason(v1.ReasonForeignInstallation, "kubectl -n elsewhere delete deployment kq-kueue-controller-manager")
	f.setSpec().waitForReason(v1.ReasonAvailable)
	assertEqual(t, "the objects", "hook", f.listInstalled("kueue"))

	mustSucceed(f.Delete(f.Context(), foreignDeployment))
	f.setSpec(f.formatSection("kueue", "v1.0.0", "", "takeOver: true")).waitForReason(v1.ReasonAvailable)
	assertEqual(t, "the namespaces of the webhooks' services", `["kueue-system"]`,
		f.getField(hook, "webhooks.#.clientConfig.service.namespace"))

	// An object that replaces a managed one is foreign.
	f.setSpec(f.formatSection("kueue", "v1.0.0", "", "")).waitForReason(v1.ReasonAvailable)
	f.stopController()
	mustSucceed(f.Delete(f.Context(), f.newObject("kueue", "config")))
	mustSucceed(f.Create(f.Context(), f.newObject("kueue", "config")))
	f.restartController().waitForReason(v1.ReasonForeignInstallation, "configmap/kueue-")
	f.setSpec().waitForReason(v1.ReasonAvailable)
	assertEqual(t, "the remaining objects", "config crd", f.listInstalled("kueue"))
}

func TestWebhooksDoNotBlockDeletionOfTheirNamespace(t *testing.T) {
	f := newClusterFixture(t)
	f.setSpec(f.formatSection("leaderWorkerSet", "v1.0.0", "", "")).waitForReason(v1.ReasonAvailable)
	blocker := &corev1.ConfigMap{Namespace: "lws-system", Name: "blocker", Finalizers: []string{"a.test/hold"}}
	mustSucceed(f.Create(f.Context(), blocker))
	mustSucceed(f.Delete(f.Context(), components[2].getNamespaceRef().newObject()))
	f.waitUntil("the webhooks are deleted", func() bool { return f.listInstalled("lws") == "crd role" })
	f.patchObject(blocker, "metadata: {finalizers: null}")
	f.waitUntil("all objects are restored", func() bool { return f.listInstalled("lws") == allObjects })
}

func TestOnlyOneKueueOperatorIsActive(t *testing.T) {
	f := newClusterFixture(t)
	f.setSpec().waitForReason(v1.ReasonAvailable)
	for namespace, expectedReason := range map[string]string{f.id: v1.ReasonWrongNamespace, v1.Namespace: v1.ReasonDuplicate} {
		other := &v1.KueueOperator{Namespace: namespace, Name: "a"}
		other.Spec.Kueue = &v1.Kueue{Image: "x:1", Chart: chartDir}
		mustSucceed(f.Create(f.Context(), other))
		f.waitUntil("the inactive KueueOperator has a status", func() bool { return strings.HasPrefix(f.fetchReadiness(other), expectedReason) })
		assertEqual(t, "its finalizers", nil, other.Finalizers)
		mustSucceed(f.Delete(f.Context(), other))
	}
	assertEqual(t, "the writes to other kinds", nil, f.takeWritesExcept("/kueueoperators/"))
}
