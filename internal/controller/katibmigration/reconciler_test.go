package katibmigration

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/kube/katib"
	"github.com/regatta-ml/regatta/internal/metrics/dbmanager"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

// fakeDB has one sample for every trial.
type fakeDB struct{ dbmanager.Store }

func (fakeDB) GetSamples(context.Context, net.Addr, string) ([]parse.Sample, error) {
	return []parse.Sample{{Time: time.Unix(1, 0), Name: "loss", Value: "0.5"}}, nil
}

func TestOnlyATrialFromBeforeTheMigrationGetsKatibsMetrics(t *testing.T) {
	checkError := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	checkError(err)
	go func() { _ = dbmanager.Serve(t.Context(), listener, fakeDB{}) }()
	dbClient, err := dbmanager.NewClient(listener.Addr().String())
	checkError(err)
	scheme := runtime.NewScheme()
	checkError(errors.Join(v1beta1.AddToScheme(scheme), regatta.AddToScheme(scheme)))

	migratedAt := time.Unix(1e9, 0)
	for createdAt, expectedCount := range map[time.Time]int{migratedAt: 1, migratedAt.Add(time.Second): 0} {
		trial := &v1beta1.Trial{Name: "t", UID: "t", CreationTimestamp: metav1.NewTime(createdAt), Finalizers: []string{"clean-metrics-in-db"}}
		trial.Spec.Objective = &v1beta1.ObjectiveSpec{ObjectiveMetricName: "loss"}
		condition.Set(&trial.Status.Conditions, v1beta1.ConditionSucceeded, true, "", "", createdAt)
		api := fake.NewClientBuilder().WithScheme(scheme).WithObjects(trial).Build()
		r := &reconciler{api, store.Store{Writer: api, APIReader: api}, &store.KatibDB{Client: dbClient, Until: migratedAt}, &v1beta1.Trial{}}
		for _, expected := range []string{katib.MetricsPending, katib.MetricsCopied, katib.MetricsCopied} {
			_, err := r.Reconcile(t.Context(), reconcile.Request{Name: "t"})
			checkError(errors.Join(err, api.Get(t.Context(), client.ObjectKeyFromObject(trial), trial)))
			if katib.HasFinalizer(trial) || trial.Labels[katib.LabelMetrics] != expected {
				t.Errorf("the metadata is %+v; expected no finalizer and the label %s", trial.ObjectMeta, expected)
			}
		}
		curves, err := r.store.GetCurves(t.Context(), trial)
		checkError(err)
		if samples, err := parse.GetSamples(curves.Pushed); err != nil || len(samples) != expectedCount {
			t.Errorf("a Trial created at %v has the samples %v (%v); expected %d", createdAt, samples, err, expectedCount)
		}
	}
}
