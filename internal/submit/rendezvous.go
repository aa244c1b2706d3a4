package submit

import (
	"maps"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/codeversion"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
	"github.com/regatta-ml/regatta/internal/workload"
)

// checkRendezvous rejects a PyTorchJob, also as a trial, whose workers could never meet. Unlike the controller, it also reads
// their scripts: those in the manifest's ConfigMaps and, for this machine, those in the working directory.
func checkRendezvous(in *workload.Input) error {
	job, getField := in.Object, func(field string) string { return field }
	if template, isResolved := in.Template.(*trialtemplate.Template); isResolved && in.JobKind.Kind == v1.PyTorchJobKind {
		jobs, err := template.SampleJobs(1)
		if err != nil || len(jobs) == 0 {
			return err
		}
		job, getField = jobs[0], template.Field
	}
	typed, err := workload.DecodeObject(in.Scheme, job)
	pytorchJob, isPyTorchJob := typed.(*v1.PyTorchJob)
	if !isPyTorchJob {
		return err
	}
	if _, warnings := pytorchJob.CheckRendezvous(); len(warnings) == 0 { // The manifest decides, and has been validated.
		return nil
	}
	problems, warnings := pytorchJob.CheckRendezvous(readScripts(in, pytorchJob)...)
	for _, list := range []problem.List{problems, warnings} {
		for i := range list {
			list[i].Field = getField(list[i].Field)
		}
	}
	in.Warn(warnings)
	return in.Reject(problems)
}

func readScripts(in *workload.Input, job *v1.PyTorchJob) (scripts []string) {
	for _, sibling := range in.Siblings {
		if configMap, isConfigMap := sibling.Decode().(*corev1.ConfigMap); isConfigMap && referencesConfigMap(job, configMap) {
			scripts = slices.AppendSeq(scripts, maps.Values(configMap.Data))
		}
	}
	directory, err := os.Getwd()
	if err != nil || !in.IsLocal {
		return scripts
	}
	commands, _ := in.ListCommands() // With no script to read, the job gets a warning.
	return append(scripts, codeversion.ReadScripts(directory, commands)...)
}
