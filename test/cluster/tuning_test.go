//go:build cluster

package cluster

import (
	"fmt"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

func collectors(u *user) {
	collector := func(kind, source string) string {
		return "metricsCollectorSpec: {collector: {kind: " + kind + "}, source: {" + source + "}}"
	}
	const custom = `Custom, customCollector: {name: collector, image: standin:local, args: [collect, /out/log, "$(KATIB_TRIAL_NAME)"]}`
	all := []experiment{
		{name: "stdout", args: "print @ 3 0s"},
		{name: "text", args: "file @ 3 0s /var/log/katib/metrics.log", spec: collector("File", "")},
		{name: "json", args: "json @ 3 0s /out/log", spec: collector("File", "fileSystemPath: {path: /out/log, format: JSON}")},
		{name: "events", args: "events @ 3 0s /var/log/katib/tfevent", spec: collector("TensorFlowEvent", "")},
		{name: "prometheus", args: "serve @ 3 4s", spec: collector("PrometheusMetric", "")},
		{name: "push", args: "push @ 3 0s", spec: push},
		{name: "custom", args: "file @ 3 0s /out/log", spec: collector(custom, "fileSystemPath: {path: /out/log, kind: File}")},
		{name: "pushed-unasked", args: "push @ 3 0s"},
	}
	var manifest text
	for _, e := range all {
		manifest += text("---\n" + e.String())
	}
	u.run(manifest)
	for _, e := range all {
		u.whole(e.name, 2, 3)
	}
}

func noCommand(u *user) {
	u.run(experiment{container: `image: standin:local, args: [print, "@", "3", 0s]`})
	u.whole("e", 2, 3)
}

// The first trial sets a bar, and whichever of the others is worse would otherwise run for days.
func earlyStopping(u *user) {
	const spec = `parallelTrialCount: 1, maxTrialCount: 2, warmStart: {points: [{parameterAssignments: [{name: x, value: "3"}]}]},
  earlyStopping: {algorithmName: medianstop, algorithmSettings: [{name: min_trials_required, value: "1"}, {name: start_step, value: "2"}]}, `
	for name, e := range map[string]experiment{
		"printed": {args: "print @ @ 200ms", spec: spec},
		"pushed":  {args: "push @ @ 200ms", spec: spec + push, template: "retain: true"},
	} {
		e.name, e.values = name, "'3', '1000000'"
		u.run(e)
		trials := u.trials(name)
		u.equal("the states of "+name, []v1beta1.ConditionType{trials[0].State(), trials[1].State()}, "[Succeeded EarlyStopped]")
		u.equal("the stopped trial's first loss", trials[1].Status.Observation.Metrics[0].Max, 1999999)
	}
}

func fastPushes(u *user) {
	u.run(experiment{args: "push @ 500 0s", spec: push})
	u.whole("e", 2, 500)
	var writes int
	_, _ = fmt.Sscan(u.field("trialcurves/"+u.trials("e")[0].Name, ".metadata.generation"), &writes)
	if writes < 2 || writes > 100 {
		u.Errorf("500 reports took %d writes", writes)
	}
}

func intruders(u *user) {
	u.apply(experiment{values: "'10'", args: "push @ 1 1h", spec: push}.String())
	var victim v1beta1.Trial
	u.await("the trial has reported", func() bool {
		if trials := u.trials("e"); len(trials) > 0 {
			victim = trials[0]
		}
		return victim.Status.Observation != nil
	})
	attempt := func(from *user, name, metadata, pod string) string {
		from.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, %s}, spec: {restartPolicy: Never, %s
  containers: [{name: main, image: standin:local, args: [intrude, %s]}]}}`, name, metadata, pod, victim.Name))
		from.kubectl("wait", "pod/"+name, "--for=jsonpath={.status.phase}=Succeeded", "--timeout=3m")
		return from.kubectl("logs", name)
	}
	label := "labels: {" + v1beta1.LabelTrial + ": " + victim.Name + "}"
	u.equal("a neighbour with the trial's label", attempt(u, "neighbour", label, ""), "write PermissionDenied, read OK")
	u.equal("a pod on the host's network", attempt(u, "host", label, "hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet,"), "write PermissionDenied, read PermissionDenied")
	u.equal("another namespace", attempt(&user{u.T, "default"}, "stranger", label, ""), "write PermissionDenied, read PermissionDenied")
	u.equal("the curve", u.curve(victim), "[10]")
	u.kubectl("delete", "experiment/e")
}

const pipelineCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: pipelines.example.org}, spec: {
  group: example.org, scope: Namespaced, names: {plural: pipelines, kind: Pipeline},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

// The test is the controller of a kind that has no pod template. It makes a Job for each stage, and passes on no label.
func foreignKind(u *user) {
	u.apply(experiment{job: `{apiVersion: example.org/v1, kind: Pipeline, spec: {x: "@"}}`, template: `primaryPodLabels: {stage: train}, retain: true,
  successCondition: 'status.[~this].#(phase=="Done")#', failureCondition: 'status.[~this].#(phase=="Broken")#'`}.gjson())
	var pipelines []string
	u.await("both pipelines exist", func() bool {
		pipelines = strings.Fields(u.kubectl("get", "pipelines", "-o", "jsonpath={range .items[*]}{.metadata.name},{.metadata.uid},{.spec.x} {end}"))
		return len(pipelines) == 2
	})
	for _, pipeline := range pipelines {
		p := strings.Split(pipeline, ",")
		for stage, x := range map[string]string{"prepare": "-5", "train": p[2]} {
			u.apply(fmt.Sprintf(`{apiVersion: batch/v1, kind: Job,
  metadata: {name: %[1]s-%[3]s, ownerReferences: [{apiVersion: example.org/v1, kind: Pipeline, name: %[1]s, uid: %[2]s, controller: true}]},
  spec: {template: {metadata: {labels: {stage: %[3]s}}, spec: {restartPolicy: Never, containers: [{name: main, image: standin:local, args: [print, "%[4]s", "3", 0s]}]}}}}`,
				p[0], p[1], stage, x))
		}
	}
	u.kubectl("wait", "jobs", "--all", "--for=condition=Complete", "--timeout=3m")
	for _, pipeline := range pipelines {
		name, _, _ := strings.Cut(pipeline, ",")
		phase := map[bool]string{true: "Done", false: "Broken"}[strings.HasSuffix(pipeline, ",10")]
		u.kubectl("patch", "pipeline", name, "--type=merge", "-p", `{"status": {"phase": "`+phase+`"}}`)
	}
	u.kubectl("wait", "experiment/e", "--for=condition=Succeeded", "--timeout=3m")
	for _, trial := range u.trials("e") {
		u.equal(trial.Name, fmt.Sprint(trial.State(), u.curve(trial)),
			map[string]string{"10": "Succeeded[12 11 10]", "20": "Failed[22 21 20]"}[trial.Spec.ParameterAssignments[0].Value])
	}
}

// gjson lets ~ stand for GJSON's @.
func (e experiment) gjson() string { return strings.ReplaceAll(e.String(), "~", "@") }

// Each trial counts the lines that its forebears have left.
func checkpoints(u *user) {
	u.apply(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: checkpoints}, spec: {
  capacity: {storage: 5Gi}, accessModes: [ReadWriteMany], hostPath: {path: /var/lib/checkpoints, type: DirectoryOrCreate}}}`)
	u.run(experiment{
		algorithm: `algorithmName: pbt, algorithmSettings: [{name: suggestion_trial_dir, value: /ckpt}, {name: n_population, value: "5"}, {name: truncation_threshold, value: "0.2"}]`,
		container: `image: busybox:local, command: [sh, -c, "echo @ >> /ckpt/f; echo loss=-$(wc -l < /ckpt/f)"]`,
		values:    "'1', '2', '3', '4', '5', '6'", spec: "maxTrialCount: 7, parallelTrialCount: 5",
	})
	for _, trial := range u.trials("e") {
		u.equal("the loss of "+trial.Name, trial.Status.Observation.Metrics[0].Min, -trial.Spec.Lineage.Round)
	}
}

// The operator's pod goes twice while trials report. A pushing trial would fail if even one report found nobody there.
func operatorDeleted(u *user) {
	all := []experiment{
		{name: "stdout", args: "print @ 150 100ms"},
		{name: "file", args: "file @ 150 100ms /var/log/katib/metrics.log", spec: "metricsCollectorSpec: {collector: {kind: File}}"},
		{name: "push", args: "push @ 150 100ms", spec: push},
	}
	for _, e := range all {
		e.values, e.spec, e.template = "'1', '2', '3', '4', '5', '6'", "parallelTrialCount: 2, "+e.spec, "retain: true"
		u.apply(e.String())
	}
	for _, reported := range []int{1, 3} {
		u.await("trials are reporting", func() bool {
			return len(strings.Fields(u.kubectl("get", "trialcurves", "-l", "katib.kubeflow.org/experiment=push", "-o", "name"))) >= reported
		})
		u.do("", "kubectl", "-n", "kubeflow", "delete", "pods", "-l", "app.kubernetes.io/name=regatta-operator")
	}
	u.kubectl("wait", "experiments", "--all", "--for=condition=Succeeded", "--timeout=3m")
	for _, e := range all {
		u.whole(e.name, 6, 150)
	}
	u.equal("the number of pods", len(strings.Fields(u.kubectl("get", "pods", "-o", "name"))), 18)
}
