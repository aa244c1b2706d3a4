package trialtemplate

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/metrics/collector"
	"github.com/regatta-ml/regatta/internal/metrics/sidecar"
	"github.com/regatta-ml/regatta/internal/text/shell"
)

// injectCollector adds the metrics volume and the collecting container to trial.RunSpec.
func (c Config) injectCollector(trialName string, trial *v1beta1.TrialSpec) {
	metrics := newMetricsFiles(trial)
	metrics.mountInPrimaries(trial)
	addNativeSidecar := func(template, podSpec, primary map[string]any) {
		relay := c.newSidecar(metrics, trial.Objective, primary)
		c.addSnapshot(metrics, podSpec, relay)
		appendItem(podSpec, "initContainers", relay)
		annotateMetricsSource(template, metrics.Spec)
	}
	for _, step := range findWorkflowSteps(trial) {
		switch {
		case !metrics.HasSidecar():
		case isTekton(trial.RunSpec):
			step.insertTektonStep(c.newSidecar(metrics, trial.Objective, step.container))
		default: // Argo copies a template's init containers and annotations to the pod.
			addNativeSidecar(step.owner, step.owner, step.container)
		}
	}
	for template, primary := range findContainers(c.findPrimaryReplicas(trial), trial.PrimaryContainerName) {
		podSpec := apiobject.GetNestedMap(template, "spec")
		if metrics.HasSidecar() {
			addNativeSidecar(template, podSpec, primary)
		} else if metrics.Collector.Kind == v1beta1.CustomCollector {
			custom, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(metrics.Collector.CustomCollector) // A Container always converts.
			addEnv(custom, v1beta1.EnvTrialName, trialName)
			metrics.mount(custom, primary)
			appendItem(podSpec, "containers", custom)
			podSpec["shareProcessNamespace"] = true // A custom collector watches the processes to learn that training has ended.
		}
	}
}

// annotateMetricsSource records, for the local node, what the sidecar of a pod template reads.
func annotateMetricsSource(template map[string]any, metrics collector.Spec) {
	annotations := labels.Set{wellknown.AnnotationMetricsSource: metrics.SharedSource}
	if metrics.ReadsHostPath() {
		annotations[wellknown.AnnotationMetricsInPlace] = "true"
	}
	pod := unstructured.Unstructured{Object: template}
	pod.SetAnnotations(labels.Merge(pod.GetAnnotations(), annotations))
}

// newSidecar returns the native sidecar that prints a trial's metrics.
func (c Config) newSidecar(metrics metricsFiles, objective *v1beta1.ObjectiveSpec, primary map[string]any) map[string]any {
	command := []any{c.Program, sidecar.Command, metrics.SidecarMode, shell.EscapeDollars(metrics.SidecarSource)}
	for _, name := range objective.MetricNames() {
		command = append(command, shell.EscapeDollars(name))
	}
	container := map[string]any{
		"name": wellknown.MetricsContainer, "image": c.Image, "command": command, "restartPolicy": "Always",
		"resources": map[string]any{
			"requests": map[string]any{"cpu": "10m", "memory": "32Mi"}, "limits": map[string]any{"cpu": "1", "memory": "256Mi"},
		},
	}
	if metrics.ReadsHostPath() {
		copyFields(container, primary, "workingDir")
	}
	copyFields(container, primary, "securityContext")
	metrics.mount(container, primary)
	return container
}

// findPrimaryReplicas returns the replica spec of a training job whose role primaryPodLabels selects, or else the whole job.
func (c Config) findPrimaryReplicas(trial *v1beta1.TrialSpec) map[string]any {
	job, selector := trial.RunSpec, trial.PrimaryPodLabels
	trainingJob, isTraining := apiobject.New(c.Scheme, job.GroupVersionKind()).(v1.Job)
	if !isTraining {
		return job.Object
	}
	replicaSpecs := apiobject.GetNestedMap(job.Object, "spec", trainingJob.Parts().ReplicasField)
	for _, role := range trainingJob.Parts().Types { // The roles that can be the leader come first.
		for name := range replicaSpecs {
			spec := apiobject.GetNestedMap(replicaSpecs, name)
			isSelected := selector[v1.JobRoleLabel] == "master" || selector[v1.ReplicaTypeLabel] == strings.ToLower(name)
			if isSelected && strings.EqualFold(name, string(role)) && spec["replicas"] != int64(0) {
				return spec
			}
		}
	}
	return job.Object
}
