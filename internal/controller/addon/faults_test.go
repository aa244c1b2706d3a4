//go:build integration || faults

package addon

// Kueue is installed, upgraded and uninstalled under fault schedules. docs/faults.md describes the suite.

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
	"github.com/regatta-ml/regatta/internal/kube/rollout"
	"github.com/regatta-ml/regatta/test/faults"
)

// recreate deletes the KueueOperator. installVersion then creates it again.
const recreate faults.Kind = "recreate"

// faultFixture is one run of the lifecycle under a fault schedule.
type faultFixture struct {
	*clusterFixture
	run     *faults.Run
	history *faults.History
}

func runLifecycle(t *testing.T, schedule faults.Schedule) bool {
	f := &faultFixture{clusterFixture: newIdleClusterFixture(t)}
	f.publishChart("2.0.0", nil)
	f.history = faults.Record(t, f.WithWatch, "", &v1.KueueOperatorList{}, &corev1.SecretList{}, &appsv1.DeploymentList{},
		&corev1.ServiceAccountList{}, &admissionv1.MutatingWebhookConfigurationList{})
	operatorRef := f.operator.DeepCopy()
	f.run = faults.Start(t.Context(), faults.Subject{
		Controller: f.runController,
		Watched:    []string{"kueueoperators", "deployments", "customresourcedefinitions", "mutatingwebhookconfigurations"},
		Acts:       map[faults.Kind]func(){recreate: func() { mustSucceed(client.IgnoreNotFound(f.Delete(t.Context(), operatorRef))) }},
	}, schedule)
	f.stopController = f.run.Stop
	t.Cleanup(func() { // Every CRD slows the API server down.
		mustSucceed(client.IgnoreNotFound(f.Delete(context.WithoutCancel(t.Context()), f.newObject("kueue", "crd"))))
		if t.Failed() {
			t.Logf("the controller's writes:\n%v", f.run)
		}
	})

	f.installVersion("v1.0.0", "extra: true", strings.Replace(allObjects, "hook", "extra hook", 1))
	f.installVersion("v2.0.0", "setting: other", allObjects)
	if schedule.Kind != recreate && !f.run.Rests(f.triggerReconcile) { // A pending deletion would cause writes.
		t.Error("the controller writes in the steady state")
	}
	mustSucceed(client.IgnoreNotFound(f.Delete(t.Context(), operatorRef)))
	f.simulateUntil("only the CRD is left", func() bool {
		return !f.exists(f.operator) && f.listInstalled("kueue") == "crd" && !f.exists(components[0].newReleaseSecret())
	})
	wasFaultInjected := f.run.Calm()
	f.history.CatchUp(time.After(testTimeout))
	for change, state := range f.history.Replay() {
		if violation := f.findViolation(change, state); violation != "" {
			t.Fatalf("%s, after a change to the %T %s", violation, change.Object, change.GetName())
		}
	}
	return wasFaultInjected
}

// simulateUntil simulates Kueue until condition is true. It polls after each change and rarely otherwise, because polling is expensive.
func (f *faultFixture) simulateUntil(description string, condition func() bool) {
	f.Helper()
	f.waitUntil(description, func() bool {
		for idleTimeout := 200 * time.Millisecond; f.history.Advance(time.After(idleTimeout)); {
			idleTimeout = time.Millisecond
		}
		f.simulateControllers(f.Context(), components[0])
		return condition()
	})
}

// installVersion requests tag, and waits until it is available with exactly expectedObjects. It recreates a deleted KueueOperator.
func (f *faultFixture) installVersion(tag, values, expectedObjects string) {
	f.Helper()
	section := f.formatSection("kueue", tag, values, "")
	isRequested := f.trySetSpec(section) == nil
	f.simulateUntil(tag+" is installed", func() bool {
		latest := &v1.KueueOperator{Namespace: v1.Namespace, Name: f.id}
		if !f.exists(latest) {
			isRequested = false
		}
		*f.operator = *latest
		if latest.DeletionTimestamp != nil {
			return false
		}
		if !isRequested {
			isRequested = f.trySetSpec(section) == nil
			return false
		}
		isReported := getReadiness(latest) == v1.ReasonAvailable+": " && f.getVersions() == tag+",,"
		return isReported && f.listInstalled("kueue") == expectedObjects &&
			strings.HasSuffix(f.getField(f.newObject("kueue", "deployment"), managerPath+"image"), tag)
	})
}

func (f *faultFixture) triggerReconcile() {
	initialReadCount, _ := f.run.Requests()
	f.waitUntil("the controller has read every object", func() bool {
		readCount, _ := f.run.Requests()
		f.patchObject(f.newObject("kueue", "config"), fmt.Sprintf("metadata: {annotations: {trigger: '%d'}}", readCount))
		return readCount > initialReadCount+len(objectKinds)
	})
}

// findViolation returns the invariant that state violates after change, or "".
func (f *faultFixture) findViolation(change faults.Change, state faults.Objects) string {
	installed := slices.DeleteFunc(state.Every[client.Object](), func(o client.Object) bool { return o.GetName() != "kueue-"+f.id })
	hasRelease := slices.ContainsFunc(state.Every[*corev1.Secret](), func(s *corev1.Secret) bool { return s.Data[releaseKey] != nil })
	deployments := state.Every[*appsv1.Deployment]()
	switch {
	case len(installed) > 0 && !hasRelease:
		return fmt.Sprintf("a %T exists without a stored release", installed[0])
	case len(installed) > 0 && len(state.Every[*v1.KueueOperator]()) == 0:
		return fmt.Sprintf("a %T exists without a KueueOperator", installed[0])
	case len(deployments) == 0 && len(state.Every[*admissionv1.MutatingWebhookConfiguration]()) > 0:
		return "a webhook exists without a Deployment"
	}
	operator, isOperator := change.Object.(*v1.KueueOperator)
	if isOperator && operator.DeletionTimestamp == nil && getReadiness(operator) == v1.ReasonAvailable+": " {
		isRolledOut := len(deployments) == 1 && rollout.IsComplete(deployments[0])
		if !isRolledOut || !strings.HasSuffix(deployments[0].Spec.Template.Spec.Containers[0].Image, operator.Status.KueueVersion) {
			return operator.Status.KueueVersion + " is reported as available before its rollout is complete"
		}
	}
	return ""
}

// TestSomeFaults runs the subset of make fault-test that belongs to the integration tests.
func TestSomeFaults(t *testing.T) {
	for _, schedule := range []faults.Schedule{{Kind: faults.Mix, N: 1}, {Kind: faults.Lose, N: 1, Among: "PUT .*/secrets/"}} {
		t.Run(schedule.String(), func(t *testing.T) { runLifecycle(t, schedule) })
	}
}
