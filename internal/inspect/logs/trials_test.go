package logs

import (
	"context"
	"maps"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/kube/scheme"
	"github.com/regatta-ml/regatta/internal/workload"
)

func TestFollowingPollsOnlyUnfinishedTrials(t *testing.T) {
	e := &v1beta1.Experiment{Name: "e", UID: "e"}
	c := fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(e).WithInterceptorFuncs(interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
			t.Error("a poll listed objects")
			return nil
		},
	}).Build()
	printCounts := map[string]int{}
	follower := newTrialFollower(&inspect.Cluster{WithWatch: c}, e, func(_ context.Context, source workload.LogSource) error {
		printCounts[source.PodName]++
		return nil
	})
	newTrial := func(name string, state condition.Type) *v1beta1.Trial {
		trial := &v1beta1.Trial{Name: name, UID: types.UID(name), Status: v1beta1.TrialStatus{Pods: []string{name}}}
		trial.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(e, v1beta1.ExperimentKind)}
		condition.Set(&trial.Status.Conditions, state, true, "", "", time.Time{})
		return trial
	}
	finished := newTrial("finished", v1beta1.ConditionSucceeded)
	for _, trial := range []*v1beta1.Trial{finished, finished, newTrial("running", v1beta1.ConditionRunning)} {
		if err := follower.visitTrial(t.Context(), trial); err != nil {
			t.Fatal(err)
		}
	}
	for range 3 {
		if isDone, err := follower.pollTrials(t.Context()); isDone || err != nil {
			t.Fatalf("pollTrials returned %t and %v", isDone, err)
		}
	}
	if expected := map[string]int{"finished": 1, "running": 4}; !maps.Equal(printCounts, expected) {
		t.Errorf("the pods were looked up %v times, expected %v", printCounts, expected)
	}
}
