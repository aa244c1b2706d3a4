package trialtemplate

import (
	"path"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
)

// defaultJobBackoffLimit is Kubernetes' default for a Job.
const defaultJobBackoffLimit = 6

// injectCode has the primary containers of trial.RunSpec run in the trial's archive, if it has one. image is the operator's.
// Only the additions pass through Go types, so the job keeps the fields that those lack.
func injectCode(trial *v1beta1.TrialSpec, image string) {
	if !trial.Code.HasArchive() {
		return
	}
	unstructured.RemoveNestedField(trial.RunSpec.Object, "spec", "runPolicy", "code")
	for template, container := range findContainers(trial.RunSpec.Object, trial.PrimaryContainerName) {
		var main corev1.Container
		settings := map[string]any{}
		copyFields(settings, container, "workingDir", "securityContext")
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(settings, &main) // The server rejects a malformed container.
		var additions corev1.PodSpec
		trainingpod.MountCode(&additions, &main, trial.Code.Archive, image)

		container["workingDir"] = main.WorkingDir
		appendItem(container, "volumeMounts", toFields(&main.VolumeMounts[0]))
		podSpec := apiobject.GetNestedMap(template, "spec")
		for _, volume := range additions.Volumes {
			appendItem(podSpec, "volumes", toFields(&volume))
		}
		initContainers, _ := podSpec["initContainers"].([]any)
		podSpec["initContainers"] = append([]any{toFields(&additions.InitContainers[0])}, initContainers...)
	}
}

// toFields converts a pointer to a struct of an API type, which cannot fail, to a JSON object.
func toFields(value any) map[string]any {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(value)
	return fields
}

// attachStandaloneCode has trial.RunSpec run the trial's archive with no Trial. A client may not know the operator's image,
// so the job is given to the controller of training jobs, which does.
func attachStandaloneCode(trial *v1beta1.TrialSpec) {
	if !trial.Code.HasArchive() {
		return
	}
	job := trial.RunSpec
	if job.GroupVersionKind() == batchJobKind {
		ConvertToTrainingJob(job, trial.PrimaryContainerName)
	}
	if job.GroupVersionKind().GroupVersion() != v1.SchemeGroupVersion {
		injectCode(trial, wellknown.OperatorName)
		return
	}
	_ = unstructured.SetNestedMap(job.Object, toFields(trial.Code.Archive), "spec", "runPolicy", "code") // The trial ran this job.
}

// ConvertToTrainingJob turns a Job of one pod into a PyTorchJob of one Worker, which gets no rank and no address.
// It leaves a Job of several pods unchanged.
func ConvertToTrainingJob(job *unstructured.Unstructured, primaryContainerName string) {
	spec := apiobject.GetNestedMap(job.Object, "spec")
	for _, field := range []string{"parallelism", "completions"} {
		if count, _ := spec[field].(int64); count > 1 {
			return
		}
	}
	for _, container := range findContainers(spec, primaryContainerName) {
		container["name"] = v1.PyTorchJobDefaultContainerName
	}
	runPolicy, restartPolicy := map[string]any{"backoffLimit": int64(defaultJobBackoffLimit)}, v1.RestartPolicyOnFailure
	copyFields(runPolicy, spec, "backoffLimit", "activeDeadlineSeconds", "ttlSecondsAfterFinished")
	if runPolicy["backoffLimit"] == int64(0) {
		delete(runPolicy, "backoffLimit")
		restartPolicy = v1.RestartPolicyNever
	}
	unstructured.RemoveNestedField(spec, "template", "spec", "restartPolicy")
	worker := map[string]any{"replicas": int64(1), "restartPolicy": string(restartPolicy), "template": spec["template"]}
	job.SetGroupVersionKind(v1.SchemeGroupVersion.WithKind(v1.PyTorchJobKind))
	job.Object["spec"] = map[string]any{
		"runPolicy": runPolicy, "pytorchReplicaSpecs": map[string]any{string(v1.PyTorchJobReplicaTypeWorker): worker},
		"nprocPerNode": "1", // This is torchrun's own default, which that of a PyTorchJob would replace.
	}
}

// ListPodTemplates returns the pod templates in a manifest, which share its memory.
func ListPodTemplates(manifest *unstructured.Unstructured) []map[string]any {
	return findPodTemplates(manifest.Object)
}

// SetWorkingDirectory has the local processes of a manifest run in directory, as its pods would in an archive of it.
// It returns false if the manifest has no pod template.
func SetWorkingDirectory(manifest *unstructured.Unstructured, directory string) bool {
	templates := findPodTemplates(manifest.Object)
	for _, template := range templates {
		for _, container := range getContainers(template) {
			workingDir, _ := container["workingDir"].(string)
			if path.IsAbs(workingDir) {
				workingDir = ""
			}
			container["workingDir"] = path.Join(directory, workingDir)
			if container["workingDir"] == "." { // That is the default, under which the search may have been stored.
				delete(container, "workingDir")
			}
		}
	}
	return len(templates) > 0
}

// HasPodTemplate reports whether the trials' job has a pod template, in which an archive can be mounted.
func (t *Template) HasPodTemplate() bool { return len(findPodTemplates(t.job.Object)) > 0 }
