//go:build cluster

package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// upstream has the names and labels by which Katib and the Training Operator are known, with stand-ins in their pods.
func upstream() string {
	deployment := func(name, label, container string) string {
		return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {%s}},
  template: {metadata: {labels: {%[2]s}}, spec: {terminationGracePeriodSeconds: 0, containers: [{name: main, %s}]}}}}
---
`, name, label, container)
	}
	return deployment("katib-controller", "katib.kubeflow.org/component: controller", "image: pause:local") +
		deployment("training-operator", "control-plane: kubeflow-training-operator", "image: pause:local") +
		deployment("katib-db-manager", "katib.kubeflow.org/component: db-manager", "image: standin:local, args: [old-db]") + `
{apiVersion: v1, kind: Service, metadata: {name: katib-db-manager}, spec: {selector: {katib.kubeflow.org/component: db-manager}, ports: [{name: api, port: 6789}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: katib.kubeflow.org}}`
}

// looseCRD checks nothing, like Katib's.
func looseCRD(kind, version string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.kubeflow.org}, spec: {
  group: kubeflow.org, scope: Namespaced, names: {plural: %[1]ss, kind: %s},
  versions: [{name: %s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
---
`, strings.ToLower(kind), kind, version)
}

func (u *user) owner(apiVersion, kind, name string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s, controller: true}]", apiVersion, kind, name, u.field(kind+"/"+name, ".metadata.uid"))
}

func conditions(types ...string) string {
	list := ""
	for _, t := range types {
		list += `{type: ` + t + `, status: "True", reason: ByKatib, lastUpdateTime: "2026-01-01T00:00:00Z", lastTransitionTime: "2026-01-01T00:00:00Z"}, `
	}
	return `startTime: "2026-01-01T00:00:00Z", conditions: [` + list + `]`
}

func (u *user) katibExperiment(e experiment, status string) {
	manifest := strings.Replace(e.String(), "name: "+e.name+"}", "name: "+e.name+", finalizers: [update-prometheus-metrics]}", 1)
	u.apply(strings.TrimSuffix(manifest, "}\n") + ", status: {" + status + "}}")
}

func (u *user) katibTrial(experiment, name, x, status string) {
	u.apply(fmt.Sprintf(`{apiVersion: kubeflow.org/v1beta1, kind: Trial,
  metadata: {name: %s, finalizers: [clean-metrics-in-db], labels: {katib.kubeflow.org/experiment: %s}, %s},
  spec: {objective: {type: minimize, objectiveMetricName: loss}, parameterAssignments: [{name: x, value: "%s"}], primaryContainerName: main,
    metricsCollector: {collector: {kind: StdOut}}, successCondition: '%s', failureCondition: '%s',
    runSpec: {apiVersion: batch/v1, kind: Job, spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}}}},
  status: {%s}}`, name, experiment, u.owner("kubeflow.org/v1beta1", "Experiment", experiment), x, v1beta1.JobSuccessCondition, v1beta1.JobFailureCondition, status))
}

// leaveWork makes objects as upstream would have left them. Their pods wait for a file in a directory of the node.
func (u *user) leaveWork() {
	const seven = "observation: {metrics: [{name: loss, min: '7', max: '9', latest: '7'}]}, "
	const volume, mount = "volumes: [{name: v, hostPath: {path: /var/lib/takeover, type: DirectoryOrCreate}}]", "volumeMounts: [{name: v, mountPath: /v}]"
	const waits = `image: busybox:local, command: [sh, -c, "until test -s /v/log; do sleep 0.2; done"], ` + mount
	u.katibExperiment(experiment{name: "done", args: "print @ 3 0s"},
		conditions("Created", "Succeeded")+", trials: 2, trialsSucceeded: 2, succeededTrialList: [done-a, done-deleted], currentOptimalTrial: {bestTrialName: done-deleted, "+seven+"}")
	u.katibTrial("done", "done-a", "10", seven+conditions("Created", "Succeeded"))
	u.katibExperiment(experiment{name: "going", values: "'10', '20', '30'", args: "print @ 3 0s", spec: "parallelTrialCount: 1"}, conditions("Created", "Running"))
	u.katibTrial("going", "going-a", "10", seven+conditions("Created", "Succeeded"))
	u.katibTrial("going", "going-b", "30", conditions("Created", "Running"))
	u.apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: going-b, ` + u.owner("kubeflow.org/v1beta1", "Trial", "going-b") + `}, spec: {template: {spec: {
  restartPolicy: Never, ` + volume + `, containers: [{name: main, ` + waits + `},
    {name: metrics-logger-and-collector, image: standin:local, args: [collect, /v/log, going-b, -s-db], ` + mount + `}]}}}}`)

	template := "{restartPolicy: Never, " + volume + ", containers: [{name: pytorch, " + waits + "}]}"
	u.apply(`{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: j}, status: {` + conditions("Created", "Running") + `},
  spec: {pytorchReplicaSpecs: {Master: {template: {spec: ` + template + `}}, Worker: {template: {spec: ` + template + `}}}}}`)
	for _, role := range []string{"master", "worker"} {
		labels := "{training.kubeflow.org/job-name: j, training.kubeflow.org/operator-name: pytorchjob-controller, training.kubeflow.org/replica-index: '0', training.kubeflow.org/replica-type: " + role + "}"
		metadata := "metadata: {name: j-" + role + "-0, labels: " + labels + ", " + u.owner("kubeflow.org/v1", "PyTorchJob", "j") + "}"
		u.apply("{apiVersion: v1, kind: Pod, " + metadata + ", spec: " + template + "}\n---\n" +
			"{apiVersion: v1, kind: Service, " + metadata + ", spec: {clusterIP: None, selector: " + labels + ", ports: [{name: pytorchjob-port, port: 23456}]}}")
	}
	u.apply("{apiVersion: v1, kind: Pod, metadata: {name: release}, spec: " + template + "}")
}

func takeOver(t *testing.T) {
	u, system := newUser(t), &user{t, "kubeflow"}
	u.kubectl("create", "namespace", "kubeflow")
	u.apply(looseCRD("Experiment", "v1beta1") + looseCRD("Trial", "v1beta1") + looseCRD("PyTorchJob", "v1") + looseCRD("PaddleJob", "v2") + pipelineCRD)
	system.apply(upstream())
	u.leaveWork()
	u.katibExperiment(experiment{name: "custom", args: "print @ 3 0s", algorithm: "algorithmName: in-house"}, conditions("Created", "Running"))

	install := []string{"install", "--image", image, "--mpi", "--trial-kind", "Pipeline.v1.example.org"}
	refusal, status := u.try("", "regatta", install...)
	u.equal("the exit status beside upstream", status, 2)
	u.contains(refusal, "scale deployment/katib-controller", "scale deployment/training-operator", "the Experiment takeover/custom cannot carry on", "in-house")
	for line := range strings.Lines(refusal) {
		if _, advice, found := strings.Cut(line, ": kubectl "); found {
			u.do("", "kubectl", strings.Fields(advice)...)
		}
	}
	u.kubectl("delete", "experiment/custom", "--wait=false")
	system.kubectl("label", "namespace", "kubeflow", "pod-security.kubernetes.io/enforce=restricted")
	u.await("only the DB manager runs", func() bool {
		return system.kubectl("get", "deployments", "-o", "jsonpath={.items[*].status.replicas}") == "1"
	})
	u.kubectl("wait", "pods", "--all", "--for=condition=Ready", "--timeout=3m")
	uids := func() string {
		return u.kubectl("get", "pods,services", "-l", "training.kubeflow.org/job-name=j", "-o", "jsonpath={.items[*].metadata.uid}")
	}
	before, result := uids(), u.field("experiment/done", ".status")

	u.do("", "regatta", install...)
	u.apply("{apiVersion: kubeflow.org/v1beta1, kind: Trial, metadata: {name: forged, finalizers: [clean-metrics-in-db]}, spec: {objective: {type: minimize, objectiveMetricName: loss}}}")
	u.kubectl("exec", "release", "--", "sh", "-c", "echo loss=5 end > /v/log")
	u.kubectl("wait", "experiment/going", "pytorchjob/j", "--for=condition=Succeeded", "--timeout=3m")
	u.await("the curves are copied", func() bool {
		return u.kubectl("get", "trials", "-l", "regatta.run/katib-metrics=pending", "-o", "name") == ""
	})

	u.equal("the job's pods and Services", uids(), before)
	u.equal("the finished Experiment", u.field("experiment/done", ".status"), result)
	u.equal("the finalizers", u.kubectl("get", "experiments,trials", "-o", "jsonpath={.items[*].metadata.finalizers}"), "")
	u.equal("the Experiments", u.kubectl("get", "experiments", "-o", "jsonpath={.items[*].metadata.name}"), "done going")
	u.equal("the curves of a Trial that only looks like Katib's", u.kubectl("get", "trialcurves/forged", "--ignore-not-found"), "")
	u.equal("an old curve", u.curve(u.trials("done")[0]), "[9 7]")
	results := map[string]string{}
	for _, trial := range u.trials("going") {
		results[trial.Spec.ParameterAssignments[0].Value] += fmt.Sprint(trial.State(), trial.Status.Observation.Metrics)
	}
	u.equal("the trials", results, `map[10:"Succeeded[{loss 7 9 7   0}]" 20:"Succeeded[{loss 20 22 20   0}]" 30:"Succeeded[{loss 5 9 5   0}]"]`)
	u.contains(u.do("", "regatta", "best", "-n", u.namespace, "going"), "going-b")
	u.equal("the versions of another project's CRD", u.field("crd/paddlejobs.kubeflow.org", ".spec.versions[*].name"), "v2")
	u.kubectl("delete", "crd/paddlejobs.kubeflow.org")

	system.kubectl("delete", "deployments", "katib-controller", "katib-db-manager", "training-operator")
	u.do("", "regatta", "install")
	u.equal("the Services", system.kubectl("get", "services", "-o", "name"), "service/katib-db-manager")
	u.await("the pod that was replaced has gone", func() bool { return len(strings.Fields(system.kubectl("get", "pods", "-o", "name"))) == 1 })
}
