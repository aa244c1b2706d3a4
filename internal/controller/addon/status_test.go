package addon

import (
	"errors"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
)

var installedRelease = &release{Version: "v1", Objects: parseObjects("{apiVersion: v1, kind: Service, metadata: {name: s}}")}

func TestReadySummarizesComponents(t *testing.T) {
	operator := &v1.KueueOperator{Generation: 2}
	kueue, jobSet, lws := components[0], components[1], components[2]
	kueue.setStatus(operator, nil, conditionErrorf(v1.ReasonProgressing, "waiting"))
	jobSet.setStatus(operator, &release{}, nil)
	assertEqual(t, "the observed generation while a component is unreconciled", 0, operator.Status.ObservedGeneration)

	lws.setStatus(operator, nil, errors.New("timeout"))
	assertEqual(t, "Ready with a failure", "RequestFailed: LeaderWorkerSet: timeout", getReadiness(operator))
	lws.setStatus(operator, &release{}, nil)
	assertEqual(t, "Ready during a rollout", "Progressing: Kueue: waiting", getReadiness(operator))
	assertEqual(t, "the version during the first rollout", "", operator.Status.KueueVersion)

	kueue.setStatus(operator, installedRelease, conditionErrorf(v1.ReasonChartUnavailable, "no chart"))
	assertEqual(t, "the version after a rejected upgrade", "v1", operator.Status.KueueVersion)
	assertEqual(t, "Ready after a rejected upgrade", "ChartUnavailable: Kueue: no chart", getReadiness(operator))
	kueue.setStatus(operator, installedRelease, nil)
	assertEqual(t, "whether Ready is true", true, meta.IsStatusConditionTrue(operator.Status.Conditions, v1.ConditionReady))

	operator.Generation++
	kueue.setStatus(operator, installedRelease, nil)
	assertEqual(t, "whether Ready is true after an edit", false, meta.IsStatusConditionTrue(operator.Status.Conditions, v1.ConditionReady))
}

func TestProxyUnusedFollowsTheSidecar(t *testing.T) {
	operator := &v1.KueueOperator{Spec: v1.KueueOperatorSpec{JobSet: &v1.JobSetSpec{Proxy: "proxy:1"}}}
	components[1].setStatus(operator, installedRelease, nil)
	assertEqual(t, "ProxyUnused without the sidecar", true, meta.IsStatusConditionTrue(operator.Status.Conditions, v1.ConditionProxyUnused))
	objects := parseObjects("{apiVersion: apps/v1, kind: Deployment, spec: {template: {spec: {containers: [{name: kube-rbac-proxy}]}}}}")
	components[1].setStatus(operator, &release{Objects: objects}, nil)
	assertEqual(t, "ProxyUnused with the sidecar", nil, meta.FindStatusCondition(operator.Status.Conditions, v1.ConditionProxyUnused))
}

func TestActiveOperatorHasFinalizerOrIsOldest(t *testing.T) {
	earlier, later := metav1.NewTime(time.Unix(100, 0)), metav1.NewTime(time.Unix(200, 0))
	candidates := []v1.KueueOperator{
		{Name: "newer", CreationTimestamp: later}, {Name: "older", CreationTimestamp: earlier}, {Name: "deleted", DeletionTimestamp: &later},
	}
	assertEqual(t, "the choice without finalizers", "older", selectActiveOperator(candidates).Name)
	assertEqual(t, "the choice among deleted objects", nil, selectActiveOperator(candidates[2:]))
	candidates[0].Finalizers, candidates[0].DeletionTimestamp = []string{v1.Finalizer}, &later
	assertEqual(t, "the choice with a finalizer", "newer", selectActiveOperator(candidates).Name)
}

func TestInactiveStatusHasOnlyTheReason(t *testing.T) {
	for namespace, expected := range map[string]string{v1.Namespace: v1.ReasonDuplicate, "other": v1.ReasonWrongNamespace} {
		operator := &v1.KueueOperator{Namespace: namespace}
		components[0].setStatus(operator, installedRelease, nil)
		setInactiveStatus(operator, &v1.KueueOperator{Name: "active"})
		assertContains(t, getReadiness(operator), expected+": ")
		assertEqual(t, "the number of conditions", 1, len(operator.Status.Conditions))
		assertEqual(t, "the version", "", operator.Status.KueueVersion)
	}
}
