package addon

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"sigs.k8s.io/yaml"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
)

var imageDigest = "sha256:" + strings.Repeat("a", 64)

func parseKueueSection(text string) *v1.Section {
	var spec v1.Kueue
	mustSucceed(yaml.Unmarshal([]byte(text), &spec))
	return spec.Section()
}

func TestChartLocationFollowsImageTag(t *testing.T) {
	for section, expected := range map[string]string{
		"{image: 'r.test:5000/kueue:v1.2.3'}": "v1.2.3 [PUBLISHED:1.2.3 PUBLISHED:v1.2.3]",
		"{image: 'kueue:v1.2.3@SHA', chart: 'oci://r.test:5000/kueue'}": "v1.2.3 [oci://r.test:5000/kueue:1.2.3 " +
			"oci://r.test:5000/kueue:v1.2.3]",
		"{image: 'kueue@SHA', chart: 'oci://r.test/kueue:1.2.3'}":       "SHA [oci://r.test/kueue:1.2.3]",
		"{image: 'kueue:v1.2.3', chart: '/charts/kueue-{version}.tgz'}": "v1.2.3 [/charts/kueue-1.2.3.tgz]",
		"{image: 'r.test:5000/kueue', chart: /charts/kueue}":            "spec.kueue.image: it has no tag",
		"{image: 'kueue@SHA'}": "spec.kueue.image: it has no tag",
		"{image: 'kueue@SHA', chart: 'https://r.test/kueue-{version}.tgz'}": "spec.kueue.image: it has no tag",
		`{image: "kueue:v1\n  command: [sh]"}`:                              "spec.kueue.image: \"kueue:v1\\n  command: [sh]\" is not an image",
	} {
		expand := strings.NewReplacer("SHA", imageDigest, "PUBLISHED", "oci://registry.k8s.io/kueue/charts/kueue").Replace
		s := parseKueueSection(expand(section))
		actual := s.Validate().String()
		if actual == "" {
			actual = fmt.Sprint(s.Version(), " ", components[0].getChartLocations(s))
			if _, err := renderKueue(t, loadTestChart(), s); err != nil {
				t.Errorf("%s: %v", section, err)
			}
		}
		if !strings.HasPrefix(actual, expand(expected)) {
			t.Errorf("%s: expected %s, actual %s", section, expected, actual)
		}
	}
}

func TestKueueConfigurationIsMerged(t *testing.T) {
	const (
		health     = `"health":{"healthProbeBindAddress":":8081"}`
		frameworks = `"frameworks":["batch/job","kubeflow.org/jaxjob","kubeflow.org/paddlejob",` +
			`"kubeflow.org/pytorchjob","kubeflow.org/tfjob","kubeflow.org/xgboostjob","ray.io/rayjob"]`
		exemption = `{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["kube-system","kueue-system","regatta-addons"]}]`
	)
	config := func(text string) string { return "managerConfig: {controllerManagerConfigYaml: '" + text + "'}" }
	for values, fragments := range map[string][]string{
		"": {health, frameworks, exemption, "APIServices: 1"},
		config("waitForPodsReady: {timeout: 5m}"):                                         {health, frameworks, `"timeout":"5m"`},
		config("integrations: {frameworks: [pod]}"):                                       {health, `"frameworks":["pod"]`, exemption},
		config("managedJobsNamespaceSelector: {matchExpressions: [{key: a}]}"):            {`[{"key":"a"},` + exemption},
		config("featureGates: {VisibilityOnDemand: false}"):                               {"APIServices: 0"},
		"controllerManager: {featureGates: [{name: VisibilityOnDemand, enabled: false}]}": {"APIServices: 0"},
		"controllerManager: {manager: {image: {tag: other, pullPolicy: Never}}}":          {"x:v1 Never"},
		"managerConfig: {controllerManagerConfigYaml: {waitForPodsReady: {timeout: 5m}}}": {
			"spec.kueue.values: managerConfig.controllerManagerConfigYaml must be a string",
		},
		"controllerManager: 1": {"spec.kueue.values: "},
	} {
		objects, err := renderKueue(t, loadTestChart(), parseKueueSection("{image: 'x:v1', values: {"+values+"}}"))
		actual := fmt.Sprint(err)
		if err == nil {
			text := apiobject.GetNestedMap(filterByKind(objects, "ConfigMap")[0].Object, "data")["config"]
			manager := getContainers(objects)[0]
			actual = fmt.Sprintf("%s APIServices: %d %s %s", must(yaml.YAMLToJSON(fmt.Append(nil, text))),
				len(filterByKind(objects, apiServiceKind)), manager["image"], manager["imagePullPolicy"])
		}
		assertContains(t, actual, fragments...)
	}
}

func TestUnusableChartIsRejected(t *testing.T) {
	for template, expected := range map[string]string{
		"{apiVersion: apps/v1, kind: Deployment, metadata: {name: x}}":                               "has no Deployment that takes its image",
		"{apiVersion: v1, kind: Pod, metadata: {name: x, annotations: {helm.sh/hook: pre-install}}}": "pod/x is a pre-install hook",
		"{{ .Values.no.such }}": "templates/x.yaml",
	} {
		helmChart := loadTestChart()
		helmChart.Templates = []*common.File{{Name: "templates/x.yaml", Data: []byte(template)}}
		_, err := renderKueue(t, helmChart, parseKueueSection("image: x:v1"))
		assertError(t, err, v1.ReasonChartInvalid, expected)
	}
}

func TestRenderedObjectsAreLabeledAndOrderedByStage(t *testing.T) {
	var kinds []string
	objects := must(renderKueue(t, loadTestChart(), parseKueueSection("image: x:v1")))
	for _, o := range objects {
		kinds = append(kinds, o.GetKind())
		assertEqual(t, "the label of "+o.GetKind(), "kueue", o.GetLabels()[labelAddon])
	}
	assertEqual(t, "the kinds", []string{
		crdKind, namespaceKind, "ConfigMap", "Secret", "Service", "ClusterRole", deploymentKind, "MutatingWebhookConfiguration", apiServiceKind,
	}, kinds)
	assertEqual(t, "the Secret's empty data", nil, filterByKind(objects, "Secret")[0].Object["data"])
	assertEqual(t, "the empty caBundle", nil, getClientConfigs(filterByKind(objects, "MutatingWebhookConfiguration")[0])[0]["caBundle"])
}

func TestConfigDigestFollowsConfigMaps(t *testing.T) {
	getConfigDigest := func(values string) any {
		objects := must(renderKueue(t, loadTestChart(), parseKueueSection("{image: 'x:v1', values: {"+values+"}}")))
		deployment := filterByKind(objects, deploymentKind)[0]
		return apiobject.GetNestedMap(deployment.Object, "spec", "template", "metadata", "annotations")[annotationConfigDigest]
	}
	assertEqual(t, "the digest after a change to another object", getConfigDigest(""), getConfigDigest("extra: true"))
	assertEqual(t, "whether a new setting changes the digest", true, getConfigDigest("") != getConfigDigest("setting: other"))
}

func TestFetchChartTriesEachLocation(t *testing.T) {
	archive := must(os.ReadFile(must(chartutil.Save(loadTestChart(), t.TempDir()))))
	mux := http.NewServeMux()
	mux.HandleFunc("/chart", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive) })
	mux.HandleFunc("/login", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") })
	mux.HandleFunc("/large", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(maxChartBytes+1))
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	fetch := func(first, second string) (*chart.Chart, error) {
		return fetchChart(t.Context(), server.Client().Transport, []string{server.URL + first, server.URL + second})
	}
	assertEqual(t, "the chart at the second location", "standin", must(fetch("/missing", "/chart")).Name())
	_, err := fetch("/large", "/missing")
	assertError(t, err, v1.ReasonChartUnavailable, "larger than 20 MiB")
	_, err = fetch("/login", "/chart")
	assertError(t, err, v1.ReasonChartInvalid, "not a chart archive")
}

func renderKueue(t *testing.T, helmChart *chart.Chart, section *v1.Section) ([]object, error) {
	return components[0].renderObjects(t.Context(), helmChart, section, common.DefaultCapabilities)
}
