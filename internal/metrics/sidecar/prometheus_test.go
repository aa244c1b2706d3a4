package sidecar

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"unicode/utf8"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
)

func TestPrometheusSourcePrintsChangesAfterTheInitialZero(t *testing.T) {
	responses := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, <-responses) }))
	defer server.Close()
	metrics := newSource(ModePrometheus, server.URL, []string{"loss", "acc", `acc{split="test"}`})
	var out strings.Builder
	for _, response := range []string{
		"<html>\n",
		"# TYPE loss gauge\nloss 0.0\nloss_total 7\n",
		"loss{rank=\"0\"} 7.5e-05\nacc{split=\"train\"} 0.9\nacc{rank=\"0\",split=\"test\"} 0.8\n",
		"loss 7.5e-05\n",
		"loss NaN\n",
		"loss 0\n",
	} {
		responses <- response
		out.WriteString(pollOnce(t, metrics, true))
	}
	expected := "(" + server.URL + ` is not in Prometheus' text format)
(loss is still 0, as a gauge is before it is set)
loss=7.5e-05
(acc has several series; name one with its labels, like NAME{split="test"})
acc{split="test"}=0.8
loss=NaN
loss=0
`
	if out.String() != expected {
		t.Errorf("got:\n%sexpected:\n%s", &out, expected)
	}
}

func FuzzSeriesIsSelectedByItsOwnLine(f *testing.F) {
	f.Add("acc", "test", "# TYPE acc summary\nacc_sum 1\nacc{quantile=\"0.5\"} 1\n", `acc{a="b"}`)
	f.Add("val/acc", "a\"\n", "", "# TYPE a gauge\n#")
	f.Fuzz(func(t *testing.T, name, label, anyResponse, anySelector string) {
		if families, err := parseExposition(strings.NewReader(anyResponse)); err == nil {
			selectSeries(families, anySelector) // This call must not panic.
		}
		if name == "" || !utf8.ValidString(name) || !utf8.ValidString(label) {
			return
		}
		newSeries := func(label string, value float64) *dto.Metric {
			return &dto.Metric{Label: []*dto.LabelPair{{Name: new("split"), Value: &label}}, Untyped: &dto.Untyped{Value: &value}}
		}
		var response strings.Builder
		_, _ = expfmt.MetricFamilyToText(&response, &dto.MetricFamily{
			Name: &name, Type: dto.MetricType_UNTYPED.Enum(), Metric: []*dto.Metric{newSeries(label+"x", 1), newSeries(label, 2)},
		})
		families, err := parseExposition(strings.NewReader(response.String()))
		if err != nil {
			return // The Prometheus library cannot parse everything that it writes.
		}
		lines := strings.Split(response.String(), "\n")
		actual := selectSeries(families, strings.TrimSuffix(lines[len(lines)-2], " 2"))
		if len(actual) != 1 || actual[0].GetUntyped().GetValue() != 2 {
			t.Errorf("selected %v in:\n%s", actual, &response)
		}
	})
}
