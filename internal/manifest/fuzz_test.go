package manifest

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func FuzzAnObjectIsReadTheSameFromItsJSON(f *testing.F) {
	f.Add(experiment + "spec: {trialTemplate: {trialSpec: &a {apiVersion: batch/v1, kind: Job, <<: *a}}}")
	f.Add(experiment + "spec: {maxTrialCount: 1e1, objective: {goal: .5}, parameters: [{feasibleSpace: {list: [no, 0.10]}}]}")
	f.Add("apiVersion: v1\nkind: Pod\nspec: {containers: [{resources: {limits: {cpu: 0.5}}, tty: yes}]}\n---\napiVersion: x/v1\nkind: X\na: [1, 0.5, null, true]")
	f.Add(configMapJSON)
	s := scheme(f)
	f.Fuzz(func(t *testing.T, text string) {
		ParseTemplate(s, []byte(text))
		docs, _ := Parse(s, "f", []byte(text))
		for _, doc := range docs {
			first, err := json.Marshal(doc.Object.DeepCopy().Object)
			if err != nil {
				t.Fatal(err)
			}
			again, err := Parse(s, "f", first)
			if strings.HasSuffix(doc.Object.GetKind(), "List") {
				continue // it is opened only at the top of a file
			} else if err != nil || len(again) != 1 {
				t.Fatalf("%s gave %d objects: %v", first, len(again), err)
			}
			if second, _ := json.Marshal(again[0].Object.Object); string(second) != string(first) {
				t.Errorf("%s became %s", first, second)
			}
		}
	})
}

func FuzzAStringIsWhatItIsInJSON(f *testing.F) {
	f.Add(`é \/ \ud83d\ude00 \\ud83d \n`)
	s := scheme(f)
	f.Fuzz(func(t *testing.T, escaped string) {
		var want string
		if !utf8.ValidString(escaped) || json.Unmarshal([]byte(`"`+escaped+`"`), &want) != nil {
			return
		}
		docs, err := Parse(s, "f", []byte(`{"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "`+escaped+`"}}`))
		if err != nil {
			t.Fatal(err)
		}
		got, _, _ := unstructured.NestedString(docs[0].Object.Object, "data", "a")
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})
}
