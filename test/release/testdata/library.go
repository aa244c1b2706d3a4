// This program is built as a module of its own, which imports Regatta's public packages.
package main

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	ac "github.com/regatta-ml/regatta/client/applyconfiguration/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/client/clientset/versioned/fake"
	"github.com/regatta-ml/regatta/search"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	set := fake.NewSimpleClientset(&v1beta1.Experiment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "e"}})
	budget := ac.Experiment("e", "default").WithSpec(ac.ExperimentSpec().WithMaxTrialCount(100))
	e := must(set.KubeflowV1beta1().Experiments("default").Apply(context.Background(), budget, metav1.ApplyOptions{FieldManager: "budget"}))
	study := must(search.New(must(search.NewSpace(search.Parameter{Name: "x", Type: search.Double, Max: 1})), search.Options{}))
	fmt.Printf("Experiment %s may run %d trials; the search suggests x=%s\n", e.Name, *e.Spec.MaxTrialCount, must(study.Ask()).Params.Text("x"))
}
