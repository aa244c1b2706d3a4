//go:build integration

package main

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// These tests go straight to the API, as kubectl and the SDKs do, so that none of the command's checks apply.

func (u *user) create(manifest string) (*unstructured.Unstructured, error) {
	u.Helper()
	object := &unstructured.Unstructured{}
	u.must(yaml.Unmarshal([]byte(manifest), &object.Object))
	object.SetNamespace(u.namespace)
	return object, shared.client.Create(u.Context(), object, client.FieldValidation(metav1.FieldValidationStrict))
}

// submit creates an Experiment and returns its last condition once that has some text in its message.
func (u *user) submit(manifest, text string) condition.Condition {
	u.Helper()
	object, err := u.create(manifest)
	u.must(err)
	return u.awaitMessage(object, text)
}

func (u *user) awaitMessage(object client.Object, text string) condition.Condition {
	u.Helper()
	var e v1beta1.Experiment
	u.await("the Experiment says "+text, func() bool {
		u.must(shared.client.Get(u.Context(), client.ObjectKeyFromObject(object), &e))
		return e.Finished() || strings.Contains(condition.Last(e.Status.Conditions).Message, text)
	})
	last := condition.Last(e.Status.Conditions)
	u.containsText(last.Message, text)
	return last
}

func TestTheAPITakesNumbersAndStrayFields(t *testing.T) {
	u := newUser(t)
	u.submit(experiment{
		space: "parameterType: discrete, stray: 1, feasibleSpace: {list: [16, 0.5], stray: 1}", command: []string{"echo", "loss=@"},
		objective: "stray: 1", template: "stray: 1",
		spec: "stray: 1, algorithm: {algorithmName: grid, algorithmSettings: [{name: random_state, value: 1}]}",
	}.String(), "every point of its space was tried")
}

func TestTheControllerRefusesWhatWouldHang(t *testing.T) {
	u := newUser(t)
	good := experiment{script: "echo loss=@"}.String()
	for name, c := range map[string][3]string{
		"container": {"primaryContainerName: main", "primaryContainerName: nope", `no container "nope"; use one of main`},
		"boolean":   {"list: ['1']", "list: [no]", "put it in quotes"},
		"garbage":   {"list: ['1']", "list: {a: 1}", "feasibleSpace"},
		"kindless":  {"kind: Job, ", "", "Kind"},
		"role":      {"batch/v1, kind: Job", "rbac.authorization.k8s.io/v1, kind: Role", "Role"},
		"empty":     {"list: ['1']", "list: []", "the list is empty"},
	} {
		manifest := strings.Replace(strings.Replace(good, c[0], c[1], 1), "name: e,", "name: "+name+",", 1)
		u.equal("the end of "+name, u.submit(manifest, c[2]).Type, v1beta1.ConditionFailed)
	}
	u.equal("the end of a good one beside them", u.submit(good, "succeeded").Type, v1beta1.ConditionSucceeded)
	u.contains(&u.start("", "get").exits(0).stdout, "experiment/garbage")
	u.contains(&u.start("", "get", "kindless").exits(0).stdout, "its spec is invalid")
}

func TestAJobThatTheServerRefusesFailsItsTrial(t *testing.T) {
	u := newUser(t)
	u.submit(experiment{script: "echo loss=@", pod: "restartPolicy: Always"}.String(), "restartPolicy")
}

func TestOnlyTheCountsCanBeEdited(t *testing.T) {
	u := newUser(t)
	object, err := u.create(experiment{script: "echo loss=@", spec: "maxTrialCount: 5"}.String())
	u.must(err)
	for patch, allowed := range map[string]bool{
		`{"maxTrialCount": 9, "parallelTrialCount": 4, "maxFailedTrialCount": 2}`: true,

		`{"parallelTrialCount": 10}`:          false,
		`{"objective": {"type": "maximize"}}`: false,
		`{"algorithm": null}`:                 false,
		`{"parameters": [{"name": "x", "parameterType": "categorical", "feasibleSpace": {"list": ["2"]}}]}`: false,
		`{"trialTemplate": {"trialSpec": {"spec": {"backoffLimit": 1}}}}`:                                   false,
	} {
		err := shared.client.Patch(u.Context(), object, client.RawPatch(types.MergePatchType, []byte(`{"spec":`+patch+`}`)))
		if allowed && err != nil || !allowed && !apierrors.IsInvalid(err) {
			t.Errorf("%s gave %v", patch, err)
		}
	}
}

func TestATemplateIsAwaitedButNeverTakenFromAnotherNamespace(t *testing.T) {
	u := newUser(t)
	manifest := func(name, namespace string) string {
		return `{apiVersion: kubeflow.org/v1beta1, kind: Experiment, metadata: {name: ` + name + `}, spec: {
  objective: {type: minimize, objectiveMetricName: loss},
  parameters: [{name: x, parameterType: int, feasibleSpace: {min: 1, max: 1}}],
  trialTemplate: {primaryContainerName: main, trialParameters: [{name: x, reference: x}],
    configMap: {configMapName: t, configMapNamespace: ` + namespace + `, templatePath: job}}}}`
	}
	u.equal("the foreign one", u.submit(manifest("foreign", "default"), "must be in the Experiment's namespace").Type, v1beta1.ConditionFailed)

	object, err := u.create(manifest("early", u.namespace))
	u.must(err)
	u.equal("the early one", u.awaitMessage(object, "is missing").Reason, v1beta1.ReasonExperimentWaiting)
	_, err = u.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: t}, data: {job: '{apiVersion: batch/v1, kind: Job, spec: {template: {spec: {
  restartPolicy: Never, containers: [{name: main, image: none, command: [echo, loss=${trialParameters.x}]}]}}}}'}}`)
	u.must(err)
	u.awaitMessage(object, "succeeded")
}

func TestAPodWithOurLabelIsNotTakenForOurs(t *testing.T) {
	u := newUser(t)
	run := u.start(experiment{script: "until test -e go; do sleep 0.05; done; echo loss=@"}.String(), "run", "-", "-o", "json")
	trial := u.awaitTrial("it runs", func(trial v1beta1.Trial) bool { return len(trial.Status.Pods) == 1 })
	u.awaitEnd(u.pod(`metadata: {name: impostor, labels: {` + v1beta1.LabelTrial + `: ` + trial.Name + `}},
  spec: {restartPolicy: Never, containers: [{name: main, image: none, command: [echo, loss=-1]}]}`))
	u.write("go", "")
	_, trials := run.result(0)
	u.equal("the metric", metric(trials[0]), "1 1 1")
}

func TestKubectlsColumns(t *testing.T) {
	u := newUser(t)
	u.run(experiment{script: "echo loss=@"}.String(), 0)
	for resource, want := range map[string]string{"experiments": "Name Type Status Age", "trials": "Name Type Status Age", "suggestions": "Name Type Status Requested Assigned Age"} {
		var table metav1.Table
		u.await(resource+" show Succeeded", func() bool {
			data, err := shared.clientset.CoreV1().RESTClient().Get().AbsPath("/apis/kubeflow.org/v1beta1/namespaces", u.namespace, resource).
				SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(u.Context())
			u.must(err)
			u.must(yaml.Unmarshal(data, &table))
			return len(table.Rows) == 1 && table.Rows[0].Cells[1] == "Succeeded" && table.Rows[0].Cells[2] == "True"
		})
		var columns []string
		for _, column := range table.ColumnDefinitions {
			columns = append(columns, column.Name)
		}
		u.equal("the columns of "+resource, strings.Join(columns, " "), want)
	}
}
