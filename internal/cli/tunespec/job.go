package tunespec

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	batchv1apply "k8s.io/client-go/applyconfigurations/batch/v1"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
	"github.com/regatta-ml/regatta/internal/text/shell"
)

// newTrialJob returns the job of a trial template. command has that template's placeholders.
func (o Options) newTrialJob(command []string) (map[string]any, error) {
	variables := slices.Clone(o.Variables)
	for i, variable := range variables {
		value, err := o.convertArgument("--env "+variable.Name, variable.Value)
		if err != nil {
			return nil, err
		}
		variables[i].Value = escapeAroundPlaceholders(value)
	}
	// A search that uses none of these options may have been stored without shared memory, and only the same job continues it.
	hasSharedMemory := o.NodeCount > 0 || o.CodeDirectory != "" || o.UserID != nil || len(o.Volumes)+len(o.Variables)+len(o.Secrets) > 0
	job, err := o.newJob(command, variables, hasSharedMemory)
	if err != nil {
		return nil, err
	}
	if o.SendsCode() {
		job.SetAnnotations(map[string]string{wellknown.AnnotationRunsArchive: "true"})
	}
	return job.Object, nil
}

// escapeAroundPlaceholders keeps the kubelet from expanding $(VAR) in a value. The controller escapes what it fills in.
func escapeAroundPlaceholders(value string) string {
	var escaped strings.Builder
	start := 0
	for _, match := range templatePlaceholderPattern.FindAllStringIndex(value, -1) {
		escaped.WriteString(shell.EscapeDollars(value[start:match[0]]) + value[match[0]:match[1]])
		start = match[1]
	}
	return escaped.String() + shell.EscapeDollars(value[start:])
}

// NewCommandJob returns the job that runs a command once, as regatta run does. An empty name is generated from the job.
func (p PodOptions) NewCommandJob(name string, command []string) (*unstructured.Unstructured, error) {
	escaped := slices.Clone(normalizeCommand(command))
	for i, argument := range escaped {
		escaped[i] = shell.EscapeDollars(argument)
	}
	variables := slices.Clone(p.Variables)
	for i, variable := range variables {
		variables[i].Value = shell.EscapeDollars(variable.Value)
	}
	// The controllers of trials and training jobs set this variable, without which Python prints its output only at the end.
	if p.NodeCount == 0 && !slices.Contains(p.listVariableNames(), "PYTHONUNBUFFERED") {
		variables = append(variables, Variable{"PYTHONUNBUFFERED", "1"})
	}
	job, err := p.newJob(escaped, variables, true)
	if err != nil {
		return nil, err
	}
	if p.SendsCode() && p.NodeCount == 0 {
		trialtemplate.ConvertToTrainingJob(job, p.getContainerName())
	}
	identity, err := json.Marshal(job)
	job.SetName(cmp.Or(name, generateName(getCommandStem(command), identity)))
	var metadata metav1.ObjectMeta
	p.ShareGPUs(&metadata, 1)
	job.SetAnnotations(metadata.Annotations)
	return job, err
}

// newJob returns a Job or, with NodeCount, a PyTorchJob. The command and the variables' values are in the form of a manifest.
func (p PodOptions) newJob(command []string, variables []Variable, hasSharedMemory bool) (*unstructured.Unstructured, error) {
	var spec any
	kind := batchv1.SchemeGroupVersion.WithKind("Job")
	if p.NodeCount > 0 {
		layout := p.getNodeLayout(command, variables)
		kind = v1.SchemeGroupVersion.WithKind(v1.PyTorchJobKind)
		spec = p.newPyTorchJobSpec(p.newPodTemplate(layout.command, layout.variables, hasSharedMemory), layout.nprocPerNode)
	} else {
		template := p.newPodTemplate(command, variables, hasSharedMemory)
		template.Spec.WithRestartPolicy(corev1.RestartPolicyNever)
		spec = batchv1apply.JobSpec().WithBackoffLimit(0).WithTemplate(template)
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(spec)
	job := &unstructured.Unstructured{Object: map[string]any{"spec": fields}}
	job.SetGroupVersionKind(kind)
	if p.CodeDirectory != "" && !p.UsesImage {
		trialtemplate.SetWorkingDirectory(job, p.CodeDirectory)
	}
	return job, err
}
