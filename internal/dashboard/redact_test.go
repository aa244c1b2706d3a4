package dashboard

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/workload"
)

const secret = "key: hunter2"

// fillStrings puts secret in every string of a view, including fields that are added later, except for the named fields.
func fillStrings(value reflect.Value, trustedFields map[string]bool) {
	switch value.Kind() {
	case reflect.String:
		value.SetString(secret)
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fillStrings(value.Elem(), trustedFields)
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fillStrings(value.Index(0), trustedFields)
	case reflect.Struct:
		for field, fieldValue := range value.Fields() {
			isAccessible := field.IsExported() || field.Anonymous
			if isAccessible && !trustedFields[value.Type().Name()+"."+field.Name] {
				fillStrings(fieldValue, trustedFields)
			}
		}
	}
}

func TestRedactedViewsHoldOnlyTrustedText(t *testing.T) {
	trustedFields := map[string]bool{} // These fields come from a spec, from Kubernetes' metadata or from constants.
	for name := range strings.FieldsSeq(`summaryView.Namespace summaryView.Kind summaryView.Name Summary.State Summary.Progress
		Summary.RedactedResult detailView.Containers podView.PodIndex
		podView.Node Table.Parameters Row.Name Row.State Row.Mark experimentView.Objectives experimentView.Spaces experimentView.Algorithm
		experimentView.Network trialView.Values trialView.Network curveView.Trial curveView.Pod Event.Object`) {
		trustedFields[name] = true
	}
	views := []any{new(detailView), new([]curveView), new(importanceView), new([]inspect.Event), new([]workload.Finding), new(logView)}
	for _, view := range views {
		value := reflect.ValueOf(view).Elem()
		fillStrings(value, trustedFields)
		redacted, _ := redactor{metricNames: []string{"loss"}}.redactView(value.Interface())
		original, _ := json.Marshal(view)
		actual, _ := json.Marshal(redacted)
		if !strings.Contains(string(original), secret) || strings.Contains(string(actual), secret) {
			t.Errorf("%T: %s was redacted to %s", view, original, actual)
		}
	}
}

func TestRedactedViewsKeepNumbersAndExitCodes(t *testing.T) {
	view := detailView{
		Pods:  []podView{{Result: "exit code 3: " + secret, RedactedResult: "exit code 3"}},
		Trial: &trialView{Metrics: []v1beta1.Metric{{Name: "loss", Min: "1e-3", Max: "-nan", Latest: secret}}},
	}
	actual := redactor{metricNames: []string{"loss"}}.redactDetail(view)
	expected := v1beta1.Metric{Name: "loss", Min: "1e-3", Max: "-nan", Latest: v1beta1.Unavailable}
	if actual.Pods[0].Result != "exit code 3" || !reflect.DeepEqual(actual.Trial.Metrics, []v1beta1.Metric{expected}) {
		t.Errorf("expected only the exit code and %v, actual %q and %v", expected, actual.Pods[0].Result, actual.Trial.Metrics)
	}
}
