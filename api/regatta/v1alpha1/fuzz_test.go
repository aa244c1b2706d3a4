package v1alpha1

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// zip gets the fuzzer past gzip's checksum.
func zip(text string) []byte {
	var data bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&data, gzip.NoCompression)
	_, _ = zipped.Write([]byte(text))
	zipped.Close()
	return data.Bytes()
}

func FuzzPointsSurviveACurve(f *testing.F) {
	f.Add("1,5,0.5\n2,6,\"a,\"\"b\"\n", int64(3), int64(1e18), " nan")
	f.Fuzz(func(t *testing.T, stored string, step, nanos int64, value string) {
		curve := Curve{Data: zip(stored)}
		points, _ := curve.Points()
		points = append(points, Point{step, time.Unix(0, nanos), value})
		if err := curve.SetPoints(points); err != nil {
			t.Fatal(err)
		}
		for i := range points { // CSV reads CRLF as a newline
			points[i].Value = strings.ReplaceAll(points[i].Value, "\r\n", "\n")
		}
		if again, err := curve.Points(); err != nil || !cmp.Equal(points, again) {
			t.Errorf("%v became %v: %v", points, again, err)
		}
	})
}

func FuzzTrialsSurviveAPage(f *testing.F) {
	f.Add(`[{"name":"a","index":3,"state":"Succeeded","created":5,"ended":6,"values":[["x","1"]],"metrics":[["loss","1","2","nan"]]}]`)
	f.Fuzz(func(t *testing.T, stored string) {
		page := TrialPage{Data: zip(stored)}
		trials, err := page.Trials()
		if err != nil {
			return
		}
		if err := page.SetTrials(trials); err != nil {
			t.Fatal(err)
		}
		again, err := page.Trials()
		if err != nil || len(again) != len(trials) {
			t.Fatalf("%d trials became %d: %v", len(trials), len(again), err)
		}
		for i, trial := range trials {
			kept := func(t *v1beta1.Trial) []any {
				return []any{t.ObjectMeta, t.Spec, t.State(), t.Status.CompletionTime, t.Status.Observation}
			}
			if diff := cmp.Diff(kept(trial), kept(again[i])); diff != "" {
				t.Error(diff)
			}
		}
	})
}
