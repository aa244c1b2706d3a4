package manifest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

func scheme(t testing.TB) *runtime.Scheme {
	t.Helper()
	s := runtime.NewScheme()
	if err := new(runtime.NewSchemeBuilder(v1beta1.AddToScheme, batchv1.AddToScheme, corev1.AddToScheme)).AddToScheme(s); err != nil {
		t.Fatal(err)
	}
	return s
}

// fromStdin returns the objects in text as JSON, one a line.
func fromStdin(t testing.TB, text string) (string, error) {
	t.Helper()
	docs, err := Read([]string{"-"}, strings.NewReader(text), parser(t))
	var lines []string
	for _, doc := range docs {
		line, _ := json.Marshal(doc.Object.Object)
		lines = append(lines, string(line))
	}
	return strings.Join(lines, "\n"), err
}

const (
	configMap     = "apiVersion: v1\nkind: ConfigMap\ndata:\n  a: |\n    é 😀\n    x\n"
	configMapJSON = `{"apiVersion":"v1","data":{"a":"é 😀\nx\n"},"kind":"ConfigMap"}`
	experiment    = "apiVersion: kubeflow.org/v1beta1\nkind: Experiment\n"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	crlf := strings.ReplaceAll(configMap, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for name, text := range map[string]string{
		"plain":           configMap,
		"CRLF":            crlf,
		"byte-order mark": "\ufeff" + configMap,
		"UTF-16":          utf16,
		"empty documents": "---\n# nothing\n---\n" + configMap + "---\n",
		"List":            `{"apiVersion":"v1","kind":"List","items":[` + configMapJSON + `]}`,
		"JSON array":      "[" + configMapJSON + "]",
		"escaped JSON":    "\t{\n\t\"apiVersion\":\"v1\",\n\t\"kind\":\"ConfigMap\",\"data\":{\"a\":\"\\u00e9 \\ud83d\\ude00\\nx\\n\"}}",
		"merge key":       "<<: [{apiVersion: v1, kind: Secret}]\n" + strings.TrimPrefix(configMap, "apiVersion: v1\n"),
	} {
		if got, err := fromStdin(t, text); err != nil || got != configMapJSON {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestADirectory(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"a.yaml": configMap + "---\n" + configMap, "b.JSON": configMapJSON, "._a.yaml": "\x00", "notes.txt": "x"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if docs, err := Read([]string{dir}, nil, parser(t)); err != nil || len(docs) != 3 {
		t.Errorf("got %d documents, %v", len(docs), err)
	}
}

func TestUnquotedValuesKeepTheirMeaning(t *testing.T) {
	got, err := fromStdin(t, experiment+`
spec:
  maxTrialCount: "12"
  objective: {goal: 1e-5}
  parameters:
  - {name: n, feasibleSpace: {min: 0.10, max: 1e-5, list: [no, on, 16, 010, 0.10, null, 1:30, 2027-01-02]}}
  trialTemplate:
    retain: yes
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      spec:
        parallelism: ${trialParameters.n}
        template:
          spec:
            containers: [{args: [1.10, y], resources: {limits: {cpu: 0.5}}}]
            volumes: [{configMap: {defaultMode: 0755}}]
`)
	want := `{"apiVersion":"kubeflow.org/v1beta1","kind":"Experiment","spec":{"maxTrialCount":12,"objective":{"goal":0.00001},` +
		`"parameters":[{"feasibleSpace":{"list":["no","on","16","010","0.10","null","1:30","2027-01-02"],"max":"1e-5","min":"0.10"},"name":"n"}],` +
		`"trialTemplate":{"retain":true,"trialSpec":{"apiVersion":"batch/v1","kind":"Job","spec":{"parallelism":"${trialParameters.n}",` +
		`"template":{"spec":{"containers":[{"args":["1.10","y"],"resources":{"limits":{"cpu":"0.5"}}}],"volumes":[{"configMap":{"defaultMode":493}}]}}}}}}}`
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestBadInputNamesThePlaceAndTheFix(t *testing.T) {
	long := strings.Repeat("x", 50_000)
	bomb := "apiVersion: x/v1\nkind: X\na: &a [1, 1, 1, 1, 1, 1, 1, 1, 1]\n"
	for c := 'b'; c < 'p'; c++ {
		bomb += string(c) + ": &" + string(c) + " [" + strings.Repeat("*"+string(c-1)+", ", 9) + "]\n"
	}
	for _, c := range [][2]string{
		{"", "stdin: holds no objects"},
		{"hello", "stdin:1: this is not a Kubernetes object"},
		{"a:\n\tb: 1", "stdin:2: not valid YAML: found character that cannot start any token; indent with spaces"},
		{"```yaml\n" + configMap + "```", "remove the lines of ```"},
		{"a: caf\xe9", "is not UTF-8 text"},
		{"a: [x, ${trialParameters.x}]", "put quotes around a value"},
		{experiment + experiment, "apiVersion is given twice, on lines 1 and 3"},
		{experiment + "spec:\n  maxTrialCount: 010", "stdin:4: spec.maxTrialCount: 010 could be octal or decimal"},
		{experiment + "spec:\n  maxTrialCount: 1.5", "is not a whole number"},
		{experiment + "spec:\n  maxTrialCount: 99999999999", "is too large"},
		{experiment + "spec:\n  objective: {goal: .inf}", `spec.objective.goal: ".inf" is not a number`},
		{experiment + "spec:\n  parameters:\n  - name: a\n  - feasibleSpace:\n      list: a, b", "stdin:7: spec.parameters[1].feasibleSpace.list: a list is wanted"},
		{"apiVersion: batch/v1\nkind: Job\nspec: {backofLimit: 1}", "spec.backofLimit: unknown field; did you mean backoffLimit?"},
		{"apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - args:\n    - echo loss: 1", "if it holds a colon or braces, put it in quotes"},
		{"apiVersion: x/v1\nkind: X\na: no", "no could be text or a boolean"},
		{"apiVersion: x/v1\nkind: X\na: 0.10", "0.10 would not be stored as written"},
		{"apiVersion: x/v1\nkind: X\na: &a [*a]", "nests deeper"},
		{"apiVersion: x/v1\nkind: X\na: &a {<<: *a}", "nests deeper"},
		{bomb, "expands to more than"},
		{"apiVersion: x/v1\nkind: X\na: &a " + long + "\nb: [" + strings.Repeat("*a, ", 1000) + "]", "expands to more than"},
		{"apiVersion: x/v1\nkind: X\na: &a " + long + "\nb: [" + strings.Repeat("{*a : 1}, ", 1000) + "]", "expands to more than"},
		{"apiVersion: x/v1\nkind: X\n? " + long + "\n: [" + strings.Repeat("1, ", 10_000) + "]", "expands to more than"},
		{"apiVersion: v1\nkind: Pod\nspec: {containers: [" + strings.Repeat("{x: 1}, ", 150) + "]}", "there are 50 more"},
		{"apiVersion: v1\nkind: Pod\nspec: {overhead: {cpu: 1e-9999}}", "is not a quantity"},
		{configMap + "  b: " + strings.Repeat("x", MaxObjectSize), "larger than 1 MiB"},
		{strings.Repeat("#", MaxFileSize+1), "larger than 8 MiB"},
	} {
		if _, err := fromStdin(t, c[0]); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.80q: got %v; want %q", c[0], err, c[1])
		}
	}
}

func TestAStrayFieldInAnExperimentIsAWarning(t *testing.T) {
	docs, err := Parse(scheme(t), "f.yaml", []byte(experiment+"spec:\n  maxTrialcount: 3\n"))
	if err != nil || len(docs[0].Warnings) != 1 {
		t.Fatalf("got %v, %v", docs, err)
	}
	if got, want := docs[0].Describe(docs[0].Warnings[0]), "f.yaml:4: spec.maxTrialcount: unknown field, which is ignored; did you mean maxTrialCount?"; got != want {
		t.Errorf("got %q", got)
	}
}

func parser(t testing.TB) func(string, []byte) ([]*Document, error) {
	return func(file string, text []byte) ([]*Document, error) { return Parse(scheme(t), file, text) }
}
