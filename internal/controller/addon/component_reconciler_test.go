package addon

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
)

const (
	webhookManifest = `{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: w, %s},
  webhooks: [{name: w, clientConfig: {service: {namespace: other}}}]}`
	crdManifest = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: workloads.kueue.test, labels: {regatta.run/addon: kueue}},
  spec: {group: kueue.test, names: {kind: Workload, listKind: WorkloadList}, versions: [%s]},
  status: {storedVersions: [v1], conditions: [{type: Established, status: "True"}]}}`
	workloadManifest = `{apiVersion: kueue.test/v1, kind: Workload, metadata: {name: w, namespace: team}, status: {conditions: [%s]}}`
)

var storedCRD = fmt.Sprintf(crdManifest, "{name: v1, storage: true}")

func parseObjects(manifests ...string) []object {
	return must(parseManifest(strings.Join(manifests, "\n---\n")))
}

// newKueueReconciler returns a reconciler on a fake client that holds manifests. Unless funcs overrides Apply, that does nothing.
func newKueueReconciler(funcs interceptor.Funcs, manifests ...string) *componentReconciler {
	if funcs.Apply == nil {
		funcs.Apply = func(context.Context, client.WithWatch, runtime.ApplyConfiguration, ...client.ApplyOption) error {
			return nil
		}
	}
	scheme := newScheme()
	tracker := clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())
	builder := fake.NewClientBuilder().WithScheme(scheme).WithObjectTracker(tracker).WithInterceptorFuncs(funcs)
	for _, o := range parseObjects(manifests...) {
		builder.WithObjects(o)
	}
	return &componentReconciler{
		component: components[0], Client: builder.Build(), appliedDigests: map[objectRef]string{},
		watchKind: func(schema.GroupVersionKind) error { return nil },
	}
}

func TestPreflightChecks(t *testing.T) {
	const (
		helmSecret        = "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: other, labels: {owner: helm, name: kq}}}"
		controller        = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: kq-kueue-controller-manager, namespace: other}}"
		namespace         = "{apiVersion: v1, kind: Namespace, metadata: {name: kueue-system}}"
		foreign, stranded = v1.ReasonForeignInstallation, v1.ReasonWouldStrandObjects
	)
	webhook, managedWebhook := fmt.Sprintf(webhookManifest, ""), fmt.Sprintf(webhookManifest, "labels: {regatta.run/addon: kueue}")
	helmWebhook := fmt.Sprintf(webhookManifest, "annotations: {meta.helm.sh/release-name: kq, meta.helm.sh/release-namespace: other}")
	for name, test := range map[string]struct {
		existing         []string
		desired          string
		canTakeOver      bool
		reason, fragment string
	}{
		"empty cluster":      {nil, webhook, false, "", ""},
		"managed object":     {[]string{managedWebhook}, webhook, false, "", ""},
		"existing namespace": {[]string{namespace}, namespace, false, "", ""},
		"foreign object":     {[]string{webhook}, webhook, false, foreign, "takeOver: true"},
		"takeover":           {[]string{helmWebhook}, webhook, true, "", ""},
		"Helm release":       {[]string{helmWebhook, helmSecret}, webhook, true, foreign, "-n other delete secrets -l name=kq,owner=helm"},
		"foreign controller": {[]string{webhook, controller}, webhook, true, foreign, "-n other delete deployment kq-kueue-controller-manager"},
		"dropped version":    {[]string{storedCRD}, fmt.Sprintf(crdManifest, "{name: v2}"), false, stranded, "stored as v1"},
		"dropped unused CRD": {[]string{storedCRD}, webhook, false, "", ""},
		"dropped CRD in use": {[]string{storedCRD, fmt.Sprintf(workloadManifest, "")}, webhook, false, stranded, "workload/w in team"},
	} {
		t.Run(name, func(t *testing.T) {
			next := &release{Objects: parseObjects(test.desired)}
			next.supersede(&release{Objects: parseObjects(storedCRD)})
			err := newKueueReconciler(interceptor.Funcs{}, test.existing...).runPreflightChecks(t.Context(), next, test.canTakeOver)
			if test.reason != "" {
				assertError(t, err, test.reason, test.fragment)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestUnfinishedWorkloadBlocksUninstall(t *testing.T) {
	current := &release{Objects: parseObjects(storedCRD)}
	c := newKueueReconciler(interceptor.Funcs{}, storedCRD, fmt.Sprintf(workloadManifest, ""))
	_, err := c.prepareRelease(t.Context(), nil, current)
	assertError(t, err, v1.ReasonInUse, "workload/w in team")

	c = newKueueReconciler(interceptor.Funcs{}, storedCRD, fmt.Sprintf(workloadManifest, `{type: Finished, status: "True"}`))
	assertEqual(t, "the retired objects", []objectRef{getRef(current.Objects[0])}, must(c.prepareRelease(t.Context(), nil, current)).Retired)
}

// An apply would label the configuration as managed, and no later reconcile would remove its foreign webhooks.
func TestForeignWebhookIsNotAppliedIfItsDeletionFails(t *testing.T) {
	applyCount, webhook := 0, fmt.Sprintf(webhookManifest, "")
	c := newKueueReconciler(interceptor.Funcs{
		Delete: func(context.Context, client.WithWatch, client.Object, ...client.DeleteOption) error {
			return errors.New("timeout")
		},
		Apply: func(context.Context, client.WithWatch, runtime.ApplyConfiguration, ...client.ApplyOption) error {
			applyCount++
			return nil
		},
	}, webhook)
	assertError(t, c.rollOutRelease(t.Context(), &release{Objects: parseObjects(webhook)}, true), v1.ReasonRequestFailed, "timeout")
	assertEqual(t, "the number of applies", 0, applyCount)
}

func TestStorageVersionIsRetainedWhileStillServed(t *testing.T) {
	current := must(newKueueReconciler(interceptor.Funcs{}, storedCRD).getCRD(t.Context(), "workloads.kueue.test"))
	newCRD := func(versions string) object { return parseObjects(fmt.Sprintf(crdManifest, versions))[0] }
	expected := newCRD("{name: v1, storage: true}, {name: v2, storage: false}")
	assertEqual(t, "the CRD with a new version", expected, retainStorageVersion(current, newCRD("{name: v1}, {name: v2, storage: true}")))
	assertEqual(t, "the CRD with the same storage version", nil, retainStorageVersion(current, expected))
	assertEqual(t, "the CRD without the old version", nil, retainStorageVersion(current, newCRD("{name: v2, storage: true}")))
}

func TestStoredReleaseKeepsItsFormat(t *testing.T) {
	const expected = `{"section":"d","version":"v1","chart":"c","objects":[{"apiVersion":"v1","kind":"Service"}],` +
		`"retired":[{"kind":"Secret","apiVersion":"v1","namespace":"n","name":"s"}]}`
	c := newKueueReconciler(interceptor.Funcs{})
	secret := c.newReleaseSecret()
	secret.Data = map[string][]byte{"release.v1.json.zst": zstd.EncodeTo(nil, []byte(expected))}
	mustSucceed(c.Create(t.Context(), secret))
	loaded, stale := must(c.loadRelease(t.Context())), must(c.loadRelease(t.Context()))
	mustSucceed(c.storeRelease(t.Context(), loaded))
	mustSucceed(c.Get(t.Context(), client.ObjectKey{Namespace: v1.Namespace, Name: "release-kueue"}, secret))
	assertEqual(t, "the stored release", expected, string(must(zstd.DecodeTo(nil, secret.Data[releaseKey]))))
	assertEqual(t, "whether a stale release is rejected", true, c.storeRelease(t.Context(), stale) != nil)
}
