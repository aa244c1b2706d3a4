package addon

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
)

// chartDir is absolute because the integration tests change the working directory.
var chartDir = must(filepath.Abs("testdata/chart"))

func loadTestChart() *chart.Chart { return must(loader.Load(chartDir)) }

func must[T any](value T, err error) T {
	mustSucceed(err)
	return value
}

func mustSucceed(err error) {
	if err != nil {
		panic(err)
	}
}

// getReadiness returns the reason and the message of the Ready condition, or "" if that is out of date.
func getReadiness(operator *v1.KueueOperator) string {
	ready := meta.FindStatusCondition(operator.Status.Conditions, v1.ConditionReady)
	if ready == nil || operator.Status.ObservedGeneration != operator.Generation {
		return ""
	}
	return ready.Reason + ": " + ready.Message
}

func assertEqual[T any](t *testing.T, subject string, expected, actual T) {
	t.Helper()
	if diff := cmp.Diff(expected, actual, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-expected +actual):\n%s", subject, diff)
	}
}

func assertContains(t *testing.T, actual string, fragments ...string) {
	t.Helper()
	for _, expected := range fragments {
		if !strings.Contains(actual, expected) {
			t.Errorf("expected %q in %q", expected, actual)
		}
	}
}

func assertError(t *testing.T, err error, reason, fragment string) {
	t.Helper()
	assertEqual(t, fmt.Sprint("the reason of ", err), reason, getReason(err))
	assertContains(t, fmt.Sprint(err), fragment)
}
