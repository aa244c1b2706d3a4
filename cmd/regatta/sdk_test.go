//go:build integration

package main

// These tests send what Kubeflow's Python SDKs send (kubeflow-katib 0.19.0, kubeflow-training 1.9.4), and look
// at the fields that they read. The bodies in testdata/sdk were recorded from them. Only the namespace, the
// UID and the resource version have been taken out, and the managed fields.

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

type sdk struct{ *user }

// newSDK stands a script in for bash and Python. It prints as loss the x that an objective is called with.
func newSDK(t *testing.T) sdk {
	u := newUser(t)
	u.write("bash", `#!/bin/sh
x=$(printf '%s\n' "$2" | sed -n "s/^[a-z]*({'x': '\([0-9.]*\)'.*/\1/p")
case $2 in *report_metrics*) push "$TO" "$x";; *) echo "$HOSTNAME ran"; echo "loss=$x"; printf '%s\n' "$2" | grep "^objective(" || :;; esac`)
	return sdk{u}
}

func (s sdk) call(method, path, recording string, replacements ...string) string {
	s.Helper()
	group := map[string]string{"pods": "/api/v1", "tfjobs": "/apis/kubeflow.org/v1", "pytorchjobs": "/apis/kubeflow.org/v1"}[strings.FieldsFunc(path, isSeparator)[0]]
	request := shared.clientset.CoreV1().RESTClient().Verb(method).RequestURI(cmp.Or(group, "/apis/kubeflow.org/v1beta1") + "/namespaces/" + s.namespace + "/" + path)
	if recording != "" {
		body, err := os.ReadFile("testdata/sdk/" + recording + ".json")
		s.must(err)
		text := strings.NewReplacer(append(replacements, "$NAMESPACE", s.namespace, `"bash"`, `"`+filepath.Join(s.dir, "bash")+`"`)...).Replace(string(body))
		request.SetHeader("Content-Type", map[string]string{"POST": "application/json", "PATCH": "application/merge-patch+json"}[method]).Body([]byte(text))
	}
	reply, err := request.DoRaw(s.Context())
	if err != nil {
		s.Fatalf("%s %s: %v: %s", method, path, err, reply)
	}
	return string(reply)
}

func isSeparator(r rune) bool { return r == '/' || r == '?' }

// succeeded returns an object once it has succeeded, with a number of trials if it has any.
func (s sdk) succeeded(path string, trials int64) (object gjson.Result) {
	s.Helper()
	s.await(path+" succeeds", func() bool {
		object = gjson.Parse(s.call("GET", path, ""))
		return object.Get(`status.conditions.#(type=="Succeeded").status`).Str == "True" && object.Get("status.trialsSucceeded").Int() == trials
	})
	return object
}

// trialLog is Katib's get_job_logs.
func (s sdk) trialLog(name string) string {
	s.Helper()
	spec := gjson.Get(s.call("GET", "trials/"+name, ""), "spec")
	selector, container := "katib.kubeflow.org%2Ftrial%3D"+name, spec.Get("primaryContainerName").Str
	for key, value := range spec.Get("primaryPodLabels").Map() {
		selector += "%2C" + key + "%3D" + value.Str
	}
	if spec.Get("metricsCollector.collector.kind").Str == "StdOut" {
		container = "metrics-logger-and-collector"
	}
	pod := gjson.Get(s.call("GET", "pods?labelSelector="+selector, ""), "items.0.metadata.name").Str
	return s.call("GET", "pods/"+pod+"/log?container="+container+"&follow=True", "")
}

func TestKatibsSDKTunes(t *testing.T) {
	s := newSDK(t)
	s.call("POST", "experiments", "tune")
	s.call("POST", "experiments", "tune_push", `"image":`, `"env": [{"name": "TO", "value": "katib-db-manager.kubeflow:6789"}], "image":`)
	shared.provideTraining()
	s.call("POST", "experiments", "tune_pytorch")
	for name, printed := range map[string]string{"tuned": "'opt': '", "pushed": "", "torch": "-master-0 ran"} {
		best := s.succeeded("experiments/"+name, 3).Get("status.currentOptimalTrial")
		s.equal("the best loss of "+name, best.Get("observation.metrics.0.min").Str, best.Get(`parameterAssignments.#(name=="x").value`).Str)
		if opt := best.Get(`parameterAssignments.#(name=="opt").value`); opt.Exists() {
			printed += opt.Str + "'"
		}
		s.containsText(s.trialLog(best.Get("bestTrialName").Str), printed)
	}
}

func TestKatibsSDKEditsABudget(t *testing.T) {
	s := newSDK(t)
	s.call("POST", "experiments", "create_experiment")
	metadata := s.succeeded("experiments/made", 2).Get("metadata")
	s.call("PATCH", "experiments/made", "edit_experiment_budget", "$UID", metadata.Get("uid").Str, "$VERSION", metadata.Get("resourceVersion").Str)
	s.succeeded("experiments/made", 4)
	s.call("DELETE", "experiments/made", "")
}

func TestTheTrainingSDKCreatesJobs(t *testing.T) {
	s := newSDK(t)
	shared.provideTraining()
	for name, container := range map[string]string{"pytorchjob": "pytorch", "tfjob": "tensorflow"} {
		s.call("POST", name+"s", "create_job_"+name)
		s.equal("whether "+name+" has the runPolicy that the SDK's model needs", s.succeeded(name+"s/"+name, 0).Get("spec.runPolicy").IsObject(), true)
		pod := gjson.Get(s.call("GET", "pods?labelSelector=training.kubeflow.org%2Fjob-name%3D"+name+"%2Ctraining.kubeflow.org%2Fjob-role%3Dmaster", ""), "items.0")
		s.equal("the lead's phase", pod.Get("status.phase").Str, "Succeeded")
		s.containsText(s.call("GET", "pods/"+pod.Get("metadata.name").Str+"/log?container="+container, ""), name+"-", " ran")
	}
}
