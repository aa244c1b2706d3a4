//go:build integration

package main

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	ac "github.com/regatta-ml/regatta/client/applyconfiguration/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/client/clientset/versioned"
	"github.com/regatta-ml/regatta/client/informers/externalversions"
)

func TestTwoManagersShareAnExperimentThroughTheGoClient(t *testing.T) {
	u := newUser(t)
	var job unstructured.Unstructured
	u.must(yaml.Unmarshal([]byte(`{apiVersion: batch/v1, kind: Job, spec: {template: {spec: {restartPolicy: Never,
  containers: [{name: main, image: none, command: [echo, "loss=${trialParameters.x}", loss=9]}]}}}}`), &job))
	search := func() *ac.ExperimentSpecApplyConfiguration {
		return ac.ExperimentSpec().WithResumePolicy(v1beta1.LongRunning).
			WithObjective(ac.ObjectiveSpec().WithType(v1beta1.ObjectiveTypeMinimize).WithObjectiveMetricName("loss")).
			WithParameters(ac.ParameterSpec().WithName("x").WithParameterType(v1beta1.ParameterTypeInt).WithFeasibleSpace(ac.FeasibleSpace().WithMin("1").WithMax("5"))).
			WithTrialTemplate(ac.TrialTemplate().WithPrimaryContainerName("main").WithTrialSpec(job).WithTrialParameters(ac.TrialParameterSpec().WithName("x").WithReference("x")))
	}
	clients := versioned.NewForConfigOrDie(shared.config)
	apply := func(manager string, force bool, spec *ac.ExperimentSpecApplyConfiguration) (*v1beta1.Experiment, error) {
		wanted := ac.Experiment("e", u.namespace).WithLabels(map[string]string{manager: "yes"}).WithSpec(spec)
		return clients.KubeflowV1beta1().Experiments(u.namespace).Apply(u.Context(), wanted, metav1.ApplyOptions{FieldManager: manager, Force: force})
	}

	_, err := apply("author", false, search().WithMaxTrialCount(1).WithMaxFailedTrialCount(7))
	u.must(err)
	_, err = apply("budget", false, ac.ExperimentSpec().WithMaxTrialCount(3))
	u.equal("whether taking the author's field is a conflict", apierrors.IsConflict(err), true)
	_, err = apply("budget", true, ac.ExperimentSpec().WithMaxTrialCount(3))
	u.must(err)
	e, err := apply("author", false, search())
	u.must(err)
	u.equal("what is left once the author has let go of both counts", []any{*e.Spec.MaxTrialCount, e.Spec.MaxFailedTrialCount, e.Labels}, "[3 <nil> map[author:yes budget:yes]]")

	informers := externalversions.NewSharedInformerFactoryWithOptions(clients, 0, externalversions.WithNamespace(u.namespace))
	experiments, curves := informers.Kubeflow().V1beta1().Experiments().Lister(), informers.Regatta().V1alpha1().TrialCurves().Lister()
	informers.Start(u.Context().Done())
	u.await("the listers show three trials done", func() bool {
		e, err := experiments.Experiments(u.namespace).Get("e")
		all, _ := curves.List(labels.Everything())
		return err == nil && e.Status.TrialsSucceeded == 3 && len(all) == 3
	})
}
