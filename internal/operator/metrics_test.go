package operator

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/regatta-ml/regatta/api/condition"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

func TestEachTransitionCountsOnceAndNotAgainAfterARestart(t *testing.T) {
	meta := metav1.ObjectMeta{Namespace: "n"}
	newTrial := func(state v1beta1.ConditionType) *v1beta1.Trial {
		trial := &v1beta1.Trial{ObjectMeta: meta}
		condition.Set(&trial.Status.Conditions, state, true, "", "", time.Time{})
		return trial
	}
	job, failed := &v1.TFJob{ObjectMeta: meta}, &v1.TFJob{ObjectMeta: meta, Status: v1.JobStatus{Retries: 2}}
	condition.Set(&failed.Status.Conditions, v1.JobFailed, true, "", "", time.Time{})

	c := newObjectCountCollector()
	c.OnAdd(newTrial(v1beta1.ConditionSucceeded), true)
	c.OnAdd(newTrial(v1beta1.ConditionRunning), false)
	c.OnUpdate(newTrial(v1beta1.ConditionRunning), newTrial(v1beta1.ConditionMetricsUnavailable))
	c.OnAdd(&v1.PyTorchJob{ObjectMeta: meta}, false)
	c.OnAdd(job, true)
	c.OnUpdate(job, failed)
	c.OnUpdate(failed, failed)
	c.OnDelete(toolscache.DeletedFinalStateUnknown{Obj: failed})

	registry := prometheus.NewRegistry()
	registry.MustRegister(c)
	families, err := registry.Gather()
	var actual []string
	for _, family := range families {
		for _, m := range family.Metric {
			line := family.GetName()
			for _, label := range m.Label {
				line += " " + label.GetName() + "=" + label.GetValue()
			}
			actual = append(actual, fmt.Sprint(line, " ", m.GetCounter().GetValue()+m.GetGauge().GetValue()))
		}
	}
	expected := []string{
		"katib_trial_created_total namespace=n 1",
		"katib_trial_metrics_unavailable_total namespace=n 1",
		"katib_trials_current namespace=n status=MetricsUnavailable 1",
		"katib_trials_current namespace=n status=Running 0",
		"katib_trials_current namespace=n status=Succeeded 1",
		"training_operator_jobs_created_total framework=pytorch job_namespace=n 1",
		"training_operator_jobs_deleted_total framework=tensorflow job_namespace=n 1",
		"training_operator_jobs_failed_total framework=tensorflow job_namespace=n 1",
		"training_operator_jobs_restarted_total framework=tensorflow job_namespace=n 2",
	}
	if err != nil || !slices.Equal(actual, expected) {
		t.Errorf("got %v:\n%s", err, strings.Join(actual, "\n"))
	}
}
