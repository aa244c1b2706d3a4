package submit

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

func TestOnlyReferenceFieldsReferToAConfigMap(t *testing.T) {
	inPod := func(fields string) string {
		return "trialSpec: {apiVersion: batch/v1, kind: Job, spec: {template: {spec: {" + fields + "}}}}"
	}
	for template, expected := range map[string]bool{
		inPod("containers: [{name: train, image: train, env: [{name: MODE, value: train}]}]"):     false,
		inPod("volumes: [{name: train, configMap: {name: other, items: [{key: train}]}}]"):        false,
		inPod("volumes: [{name: v, secret: {secretName: train}}]"):                                false,
		inPod("volumes: [{name: v, configMap: {name: train}}]"):                                   true,
		inPod("volumes: [{name: v, projected: {sources: [{configMap: {name: train}}]}}]"):         true,
		inPod("initContainers: [{envFrom: [{configMapRef: {name: train}}]}]"):                     true,
		inPod("containers: [{env: [{name: A, valueFrom: {configMapKeyRef: {name: train}}}]}]"):    true,
		inPod("volumes: [{name: v, configMap: {name: 'tr${trialParameters.x}'}}]"):                true,
		inPod("volumes: [{name: v, configMap: {name: 'data-${trialParameters.x}'}}]"):             false,
		"configMap: {configMapName: train, configMapNamespace: ns, templatePath: job.yaml}":       true,
		"configMap: {configMapName: train, configMapNamespace: kubeflow, templatePath: job.yaml}": false,
		"configMap: {configMapName: other, configMapNamespace: ns, templatePath: train}":          false,
	} {
		var e v1beta1.Experiment
		if err := yaml.Unmarshal([]byte("spec: {trialTemplate: {"+template+"}}"), &e); err != nil {
			t.Fatal(err)
		}
		if actual := referencesConfigMap(&e, &corev1.ConfigMap{Namespace: "ns", Name: "train"}); actual != expected {
			t.Errorf("%s: got %t, expected %t", template, actual, expected)
		}
	}
}
