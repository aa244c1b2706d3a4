package parse

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
)

func appendSamples(t *testing.T, source *regatta.Source, samples ...Sample) {
	t.Helper()
	curves, err := AppendSamples(*source, []string{"loss"}, samples, 1<<20)
	if err != nil {
		t.Fatal(err)
	}
	source.Curves = curves
}

func TestAppendSamplesSanitizesNamesAndValues(t *testing.T) {
	now := time.Unix(1e9, 0)
	var source regatta.Source
	appendSamples(t, &source, Sample{now, "a\xff", "1\xff"}, Sample{now, "loss", " 0.5 "}, Sample{now, "loss", v1beta1.Unavailable})
	appendSamples(t, &source, Sample{now, "", "1"}, Sample{now, "b", " "}, Sample{now, strings.Repeat("c", maxNameLength+1), "1"})
	appendSamples(t, &source, Sample{now, "loss", "0.4"})
	actual, err := GetSamples([]regatta.Source{source})
	if diff := cmp.Diff([]Sample{{now, "loss", "0.5"}, {now, "loss", "0.4"}, {now, "a?", "1"}}, actual); err != nil || diff != "" {
		t.Errorf("error %v, difference %s", err, diff)
	}
}

func TestAppendSamplesKeepsDeclaredMetricsAtTheLimit(t *testing.T) {
	var samples []Sample
	for index := range 2 * v1beta1.MaxMetrics {
		samples = append(samples, Sample{Name: fmt.Sprint("undeclared", index), Value: "1"})
	}
	var source regatta.Source
	appendSamples(t, &source, append(samples, Sample{Name: "loss", Value: "1"})...)
	if len(source.Curves) != v1beta1.MaxMetrics || source.Curves[0].Name != "loss" {
		t.Errorf("got %d curves; expected %d, with loss first", len(source.Curves), v1beta1.MaxMetrics)
	}
}
