//go:build integration

package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// The operator has more rights than its users. These tests try to borrow them.

// nothingMade checks that no Job or ConfigMap has come of a user's Trials, in any namespace.
func (u *user) nothingMade(experiment string) {
	u.Helper()
	var jobs batchv1.JobList
	var configMaps corev1.ConfigMapList
	u.must(shared.client.List(u.Context(), &jobs, client.HasLabels{v1beta1.LabelTrial}))
	u.must(shared.client.List(u.Context(), &configMaps, client.HasLabels{v1beta1.LabelTrial}))
	u.equal("the number of ConfigMaps", len(configMaps.Items), 0)
	for _, job := range jobs.Items {
		if strings.HasPrefix(job.Name, experiment) {
			u.Errorf("the Job %s/%s was made", job.Namespace, job.Name)
		}
	}
}

func TestATemplateMakesNoOtherKindAndReachesNoOtherNamespace(t *testing.T) {
	u := newUser(t)
	for name, c := range map[string][3]string{
		"kind":            {"x", "apiVersion: v1, kind: ConfigMap", "v1 ConfigMap cannot be a trial"},
		"foreign":         {"x", "apiVersion: argoproj.io/v1alpha1, kind: Workflow", "regatta install --trial-kind Workflow.v1alpha1.argoproj.io"},
		"namespace":       {"x", "apiVersion: batch/v1, kind: Job, metadata: {namespace: default}", "remove name and namespace"},
		"kind-value":      {"ConfigMap", `apiVersion: v1, kind: "${trialParameters.x}"`, "cannot be a trial"},
		"group-value":     {"batch", `apiVersion: "${trialParameters.x}/v1", kind: Job`, "cannot be a trial"},
		"namespace-value": {"default", `apiVersion: batch/v1, kind: Job, metadata: {namespace: "${trialParameters.x}"}`, "remove name and namespace"},
		"field-value":     {"namespace", `apiVersion: batch/v1, kind: Job, metadata: {"${trialParameters.x}": default}`, "unknown field"},
	} {
		manifest := experiment{name: "borrow-" + name, values: c[0], script: "echo loss=1 @"}.String()
		u.equal("the end of "+name, u.submit(strings.Replace(manifest, "apiVersion: batch/v1, kind: Job", c[1], 1), c[2]).Type, v1beta1.ConditionFailed)
	}
	u.nothingMade("borrow-")

	const breakOut = `"}, "namespace": "default", "kind": "ConfigMap", "x": {"`
	manifest := experiment{values: "'" + breakOut + "'", script: "echo loss=1", template: "retain: true"}.String()
	u.run(strings.Replace(manifest, "kind: Job,", `kind: Job, metadata: {annotations: {a: "${trialParameters.x}"}},`, 1), 0)
	var jobs batchv1.JobList
	u.list(&jobs)
	u.equal("the annotation that was to break out", jobs.Items[0].Annotations["a"], breakOut)
}

func TestADirectlyCreatedTrialIsHeldToTheSame(t *testing.T) {
	u := newUser(t)
	const job = `apiVersion: batch/v1, kind: Job, spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: none, command: [sleep, "600"]}]}}}`
	create := func(name, runSpec string) client.Object {
		object, err := u.create(fmt.Sprintf(`{apiVersion: kubeflow.org/v1beta1, kind: Trial, metadata: {name: %s}, spec: {runSpec: {%s},
  objective: {type: minimize, objectiveMetricName: loss}, primaryContainerName: main, successCondition: a, failureCondition: b}}`, name, runSpec))
		u.must(err)
		return object
	}
	refusal := func(name string) string {
		return message(u.awaitTrial(name+" ends", func(trial v1beta1.Trial) bool { return trial.Name == name && trial.Finished() }))
	}
	create("direct-kind", "apiVersion: v1, kind: ConfigMap")
	create("direct-namespace", job+", metadata: {namespace: default}")
	u.containsText(refusal("direct-kind"), "v1 ConfigMap cannot be a trial")
	u.containsText(refusal("direct-namespace"), "a job runs in its Trial's namespace")

	edited := create("edited", job)
	u.awaitTrial("it runs", func(trial v1beta1.Trial) bool { return len(trial.Status.Pods) == 1 })
	u.must(shared.client.Patch(u.Context(), edited, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"runSpec":{"apiVersion":"v1","kind":"ConfigMap","spec":null}}}`))))
	u.containsText(refusal("edited"), "v1 ConfigMap cannot be a trial")
	u.nothingMade("direct-")
	u.must(shared.client.Delete(u.Context(), edited))
}

func TestAnErrorNeverQuotesAConfigMap(t *testing.T) {
	u := newUser(t)
	const job = "{apiVersion: batch/v1, kind: Job, spec: {%s template: {spec: {restartPolicy: Never, containers: [{name: %s, image: none, command: [echo, '${trialParameters.x}']}]}}}}"
	data := map[string]string{
		"text": "password: hunter2", "broken": "a: [hunter2", "kind": "{apiVersion: hunter2/v1, kind: Hunter2}",
		"field": fmt.Sprintf(job, "hunter2: 1,", "main"), "container": fmt.Sprintf(job, "", "hunter2"),
		"value": fmt.Sprintf(job, "backoffLimit: 'hunter2${trialParameters.x}',", "main"), "hunter2": "",
	}
	text, _ := json.Marshal(data)
	_, err := u.create(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: t}, data: %s}", text))
	u.must(err)
	for key := range strings.FieldsSeq("text broken kind field container value missing") {
		said := u.submit(fmt.Sprintf(`{apiVersion: kubeflow.org/v1beta1, kind: Experiment, metadata: {name: %s}, spec: {
  objective: {type: minimize, objectiveMetricName: loss}, parameters: [{name: x, parameterType: int, feasibleSpace: {min: 1, max: 1}}],
  trialTemplate: {primaryContainerName: main, trialParameters: [{name: x, reference: x}],
    configMap: {configMapName: t, configMapNamespace: %s, templatePath: %[1]s}}}}`, key, u.namespace), "no usable template")
		if strings.Contains(strings.ToLower(said.Message), "hunter2") {
			t.Errorf("%s gave: %s", key, said.Message)
		}
	}
	u.must(shared.client.DeleteAllOf(u.Context(), &v1beta1.Experiment{}, client.InNamespace(u.namespace)))
}
