package v1beta1

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/regatta-ml/regatta/api/condition"
)

func TestMoreTimeResumesAnExperimentThatRanOutOfIt(t *testing.T) {
	e := &Experiment{Spec: ExperimentSpec{ResumePolicy: LongRunning}, Status: ExperimentStatus{Clock: &Clock{Elapsed: metav1.Duration{Duration: time.Minute}}}}
	condition.Set(&e.Status.Conditions, ConditionSucceeded, true, ReasonMaxDurationReached, "", time.Time{})
	for budget, want := range map[*int64]bool{new(int64(30)): false, new(int64(60)): false, new(int64(61)): true, nil: true} {
		if e.Spec.MaxDurationSeconds = budget; e.Resumable() != want {
			t.Errorf("with %d seconds, Resumable is not %t", ptr.Deref(budget, 0), want)
		}
	}
}
