package trialtemplate

import (
	"errors"
	"iter"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/kueue"
	"github.com/regatta-ml/regatta/internal/metrics/collector"
)

// defaultReplicaTimeoutSeconds bounds a trial's wait for the replicas that outlive their leader. Under Katib they are deleted
// with the job, so a template may have replicas that never end.
const defaultReplicaTimeoutSeconds int64 = 600

// cleanupFields are omitted from a job until its trial has finished, since they could delete the logs before they are read.
var cleanupFields = [][]string{
	{"spec", "ttlSecondsAfterFinished"}, {"spec", "runPolicy", "ttlSecondsAfterFinished"},
	{"spec", "cleanPodPolicy"}, {"spec", "runPolicy", "cleanPodPolicy"},
}

// RenderJob returns the job to create for a trial. Its pod templates get what Katib's webhook adds to pods.
func (c Config) RenderJob(trial *v1beta1.Trial) *unstructured.Unstructured {
	spec := trial.Spec
	job := spec.RunSpec.DeepCopy()
	spec.RunSpec = job
	job.SetName(trial.Name)
	job.SetNamespace(trial.Namespace)
	job.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(trial, v1beta1.TrialKind)})
	trialLabel := labels.Set{v1beta1.LabelTrial: trial.Name}
	admission, _ := kueue.SplitLabels(trial.Labels)
	job.SetLabels(labels.Merge(labels.Merge(job.GetLabels(), admission), trialLabel))
	c.setReplicaTimeout(job)
	for _, field := range cleanupFields {
		if policy, _, _ := unstructured.NestedString(job.Object, field...); policy != string(v1.CleanPodPolicyNone) {
			unstructured.RemoveNestedField(job.Object, field...)
		}
	}

	for _, template := range findPodTemplates(job.Object) {
		pod := unstructured.Unstructured{Object: template}
		pod.SetLabels(labels.Merge(labels.Merge(trial.Labels, pod.GetLabels()), trialLabel))
	}
	for _, container := range findContainers(job.Object, spec.PrimaryContainerName) {
		addEnv(container, v1beta1.EnvTrialName, trial.Name)
		addEnv(container, "PYTHONUNBUFFERED", "1") // Otherwise Python buffers its metrics until it exits.
	}
	injectCode(&spec, c.Image)
	c.injectCollector(trial.Name, &spec)
	return job
}

// NewStandaloneJob returns a trial's job under another name, to be run without a Trial.
func NewStandaloneJob(trial *v1beta1.Trial, name string) *unstructured.Unstructured {
	spec := trial.Spec.DeepCopy()
	job := spec.RunSpec
	job.SetName(name)
	if admission, _ := kueue.SplitLabels(trial.Labels); len(admission) > 0 {
		job.SetLabels(labels.Merge(job.GetLabels(), admission))
	}
	addMetricsVolume(spec, collector.Resolve(&spec.MetricsCollector).Directory) // The program still writes there.
	attachStandaloneCode(spec)
	return job
}

// GetDeferredCleanupPatch returns, as a merge patch, the cleanupFields that a trial's runSpec has and its job lacks.
func GetDeferredCleanupPatch(trial *v1beta1.Trial, job runtime.Object) (map[string]any, error) {
	stored, err := runtime.DefaultUnstructuredConverter.ToUnstructured(job)
	patch := map[string]any{}
	for _, field := range cleanupFields {
		value, isDesired, _ := unstructured.NestedFieldNoCopy(trial.Spec.RunSpec.Object, field...)
		if _, isSet, _ := unstructured.NestedFieldNoCopy(stored, field...); isDesired && !isSet {
			err = errors.Join(err, unstructured.SetNestedField(patch, value, field...))
		}
	}
	return patch, err
}

// setReplicaTimeout makes a trial wait for the replicas of its training job, unless cleanPodPolicy decides what happens to them.
func (c Config) setReplicaTimeout(job *unstructured.Unstructured) {
	if _, isTraining := apiobject.New(c.Scheme, job.GroupVersionKind()).(v1.Job); !isTraining {
		return
	}
	for _, field := range [][]string{{"spec", "runPolicy", "cleanPodPolicy"}, {"spec", "cleanPodPolicy"}} {
		policy, _, _ := unstructured.NestedString(job.Object, field...)
		isLocalNone := c.RunsLocally && policy == string(v1.CleanPodPolicyNone) // No local pod outlives its command.
		if policy != "" && !isLocalNone {
			return
		}
	}
	field := []string{"spec", "runPolicy", "stopReplicasAfterSeconds"}
	if _, isSet, _ := unstructured.NestedFieldNoCopy(job.Object, field...); !isSet {
		_ = unstructured.SetNestedField(job.Object, defaultReplicaTimeoutSeconds, field...) // The server rejects a malformed runPolicy.
	}
}

// findContainers yields the pod template and the container of each container of a name in part of a job.
func findContainers(node any, name string) iter.Seq2[map[string]any, map[string]any] {
	return func(yield func(template, container map[string]any) bool) {
		for _, template := range findPodTemplates(node) {
			for _, container := range getContainers(template) {
				if container["name"] == name && !yield(template, container) {
					return
				}
			}
		}
	}
}

// findPodTemplates returns each object in part of a job that has spec.containers.
func findPodTemplates(node any) []map[string]any {
	return findObjects(node, func(object map[string]any) bool { return len(getContainers(object)) > 0 })
}

// findObjects returns the outermost objects in a JSON value that match, in a fixed order.
func findObjects(node any, matches func(map[string]any) bool) (objects []map[string]any) {
	switch node := node.(type) {
	case map[string]any:
		if matches(node) {
			return append(objects, node)
		}
		for _, key := range slices.Sorted(maps.Keys(node)) {
			objects = append(objects, findObjects(node[key], matches)...)
		}
	case []any:
		for _, item := range node {
			objects = append(objects, findObjects(item, matches)...)
		}
	}
	return objects
}

func getContainers(template map[string]any) []map[string]any {
	return apiobject.GetNestedMaps(template, "spec", "containers")
}

func hasEnv(container map[string]any, name string) bool {
	return slices.ContainsFunc(apiobject.GetNestedMaps(container, "env"), func(v map[string]any) bool { return v["name"] == name })
}

func addEnv(container map[string]any, name, value string) {
	if !hasEnv(container, name) {
		appendItem(container, "env", map[string]any{"name": name, "value": value})
	}
}

func appendItem(object map[string]any, field string, item map[string]any) {
	list, _ := object[field].([]any)
	object[field] = append(list, item)
}

// copyFields gives destination a deep copy of each of the fields that source has.
func copyFields(destination, source map[string]any, fields ...string) {
	for _, field := range fields {
		if value, isSet, _ := unstructured.NestedFieldCopy(source, field); isSet {
			destination[field] = value
		}
	}
}
