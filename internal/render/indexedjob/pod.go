package indexedjob

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/text/indexset"
	"github.com/regatta-ml/regatta/internal/text/shell"
)

// The tools are sh scripts. A pod carries them as annotations and mounts those as files, so it needs no other object or image.
var (
	//go:embed tools/launch
	launchScript string
	//go:embed tools/scontrol
	scontrolScript string
	//go:embed tools/srun
	srunScript string
)

const (
	toolsVolume, toolsDir     = "regatta-tools", "/run/regatta/tools"
	scratchVolume, scratchDir = "regatta-scratch", "/run/regatta/scratch"

	annotationElements   = "regatta.run/elements"
	annotationToolPrefix = "tool.regatta.run/"

	envNodeCount = "SLURM_NNODES"
	envArrayID   = "SLURM_ARRAY_JOB_ID"
)

var (
	loginShellOption = regexp.MustCompile(`^(-[a-z]*l|--login)`)
	// reservedVariable matches the variables that the launch script reads.
	reservedVariable = regexp.MustCompile(`^(REGATTA_(ELEMENTS|JOB_ID|TOOLS|DIR|HOST_.*|TEXT_.*|STDOUT|STDERR)|` +
		`SLURM_(NNODES|NTASKS_PER_NODE|CPUS_PER_TASK|ARRAY_JOB_ID)|PBS_NODEFILE|JOB_COMPLETION_INDEX)$`)
)

func (r Round) buildPodTemplate(jobName string, elements indexset.Set) corev1.PodTemplateSpec {
	spec := r.Run.Spec.DeepCopy()
	main := corev1.Container{
		Name: "main", Image: cmp.Or(spec.Image, wellknown.PlaceholderImage), Command: r.buildCommand(), Env: r.buildEnv(jobName, elements),
		WorkingDir: spec.WorkingDir, SecurityContext: spec.SecurityContext, Resources: r.buildResources(),
		VolumeMounts: append(spec.VolumeMounts,
			corev1.VolumeMount{Name: toolsVolume, MountPath: toolsDir}, corev1.VolumeMount{Name: scratchVolume, MountPath: scratchDir}),
	}
	if uid, gid, ok := parseUserID(lookUpEntry(r.config.Users, r.User)); ok {
		main.SecurityContext = cmp.Or(main.SecurityContext, &corev1.SecurityContext{})
		main.SecurityContext.RunAsUser, main.SecurityContext.RunAsGroup = uid, cmp.Or(gid, main.SecurityContext.RunAsGroup)
	}
	pod := corev1.PodTemplateSpec{
		Labels: r.buildObjectMeta("").Labels, Annotations: labels.Set{annotationElements: elements.String()},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{main}, RestartPolicy: corev1.RestartPolicyNever, EnableServiceLinks: new(false),
			ImagePullSecrets: spec.ImagePullSecrets, ServiceAccountName: spec.ServiceAccountName,
			NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations, Volumes: spec.Volumes,
		},
	}
	pod.Labels["sidecar.istio.io/inject"] = cmp.Or(pod.Labels["sidecar.istio.io/inject"], "false") // Istio's sidecar never exits.
	if r.Seconds > 0 {
		pod.Spec.ActiveDeadlineSeconds = &r.Seconds
	}
	if r.Nodes == 1 {
		pod.Annotations[regatta.AnnotationIndependent] = "true"
	} else if r.NeedsService() {
		pod.Spec.Subdomain = r.getBaseName()
	}
	if r.config.Loopback && r.Priority != nil {
		pod.Spec.Priority = new(int32(*r.Priority))
	}
	r.addToolVolumes(&pod)
	return pod
}

func (r Round) buildCommand() []string {
	// A shell script stays in the command, where the local node can rewrite the mount paths in it.
	interpreter, args := r.Interpreter(), []string{"-c", r.Command, cmp.Or(r.Name, r.Run.Name)}
	if !r.IsShell() {
		args = []string{toolsDir + "/script"}
	} else if len(interpreter) > 1 && loginShellOption.MatchString(interpreter[1]) { // A login shell's profile may replace PATH.
		args[1] = `PATH="$REGATTA_TOOLS:$PATH" ` + r.Command
	}
	command := slices.Concat([]string{"/bin/sh", toolsDir + "/launch"}, interpreter, args)
	for i, word := range command {
		command[i] = shell.EscapeDollars(word)
	}
	return command
}

func (r Round) addToolVolumes(pod *corev1.PodTemplateSpec) {
	files := map[string]string{"launch": launchScript, "scontrol": scontrolScript, "srun": srunScript}
	if !r.IsShell() {
		files["script"] = r.Command
	}
	source := &corev1.DownwardAPIVolumeSource{DefaultMode: new(int32(0o555))}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		pod.Annotations[annotationToolPrefix+name] = files[name]
		source.Items = append(source.Items, corev1.DownwardAPIVolumeFile{
			Path: name, FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + annotationToolPrefix + name + "']"},
		})
	}
	pod.Spec.Volumes = append(pod.Spec.Volumes,
		corev1.Volume{Name: toolsVolume, DownwardAPI: source}, corev1.Volume{Name: scratchVolume, EmptyDir: &corev1.EmptyDirVolumeSource{}})
}

func (r Round) buildResources() corev1.ResourceRequirements {
	limits := corev1.ResourceList{}
	if r.KiB > 0 {
		limits[corev1.ResourceMemory] = *resource.NewQuantity(r.KiB<<10, resource.BinarySI)
	}
	if r.GPUs > 0 {
		limits[corev1.ResourceName(cmp.Or(r.config.GPUResource, wellknown.GPUResource))] = *resource.NewQuantity(r.GPUs, resource.DecimalSI)
	}
	requests := maps.Clone(limits)
	requests[corev1.ResourceCPU] = *resource.NewQuantity(r.Tasks*max(r.Threads, 1), resource.DecimalSI)
	return corev1.ResourceRequirements{Requests: requests, Limits: limits}
}

// envList is a container's environment, in which a variable replaces an earlier one of its name.
type envList []corev1.EnvVar

func (e *envList) add(variable corev1.EnvVar) {
	*e = append(slices.DeleteFunc(*e, func(v corev1.EnvVar) bool { return v.Name == variable.Name }), variable)
}

// set assigns a literal value to each of the space-separated names, unless the value is "" or int64(0).
func (e *envList) set(names string, value any) {
	for name := range strings.FieldsSeq(names) {
		if value != "" && value != int64(0) {
			e.add(corev1.EnvVar{Name: name, Value: shell.EscapeDollars(fmt.Sprint(value))})
		}
	}
}

// buildEnv returns the variables that all of a Job's pods share. The launch script derives the others.
func (r Round) buildEnv(jobName string, elements indexset.Set) (env envList) {
	env.set("SLURM_JOB_NAME", cmp.Or(r.Name, r.Run.Name))
	env.set("SLURM_JOB_USER", cmp.Or(r.User, r.config.LocalUser, r.Run.Namespace))
	env.set("SLURM_JOB_PARTITION PBS_QUEUE", r.Queue)
	env.set(envNodeCount, r.Nodes)
	env.set("SLURM_NTASKS_PER_NODE", r.Tasks)
	env.set("SLURM_CPUS_PER_TASK OMP_NUM_THREADS", r.Threads)
	env.set("SLURM_MEM_PER_NODE", (r.KiB+1023)/1024)
	env.set("SLURM_GPUS_ON_NODE", r.GPUs)
	env.set("PBS_NODEFILE", scratchDir+"/nodes")
	if r.Array != nil {
		env.set(envArrayID, r.getJobID())
		env.set("SLURM_ARRAY_TASK_COUNT", len(r.Array))
		env.set("SLURM_ARRAY_TASK_MIN", r.Array[0])
		env.set("SLURM_ARRAY_TASK_MAX", r.Array[len(r.Array)-1])
		env.set("SLURM_ARRAY_TASK_STEP", r.Array.Step())
	}
	for _, variable := range r.Variables {
		env.add(corev1.EnvVar{Name: variable.Name, Value: shell.EscapeDollars(variable.Value)})
	}
	for _, variable := range r.Run.Spec.Env {
		env.add(variable)
	}

	var runs []string
	for run := range elements.Runs() {
		runs = append(runs, fmt.Sprintf("%d:%d:%d", run.First, run.Count, run.Step))
	}
	env.set("REGATTA_ELEMENTS", strings.Join(runs, " "))
	env.set("REGATTA_JOB_ID", r.getJobID())
	env.set("REGATTA_TOOLS", toolsDir)
	env.set("REGATTA_DIR", r.Dir)
	env.set("REGATTA_HOST_SUFFIX", "localhost")
	if r.NeedsService() {
		env.set("REGATTA_HOST_PREFIX", jobName+"-")
		env.set("REGATTA_HOST_SUFFIX", r.getBaseName())
	}
	r.setOutputPaths(&env)
	return env
}

// setOutputPaths passes each path as a shell word that only refers to variables, because the launch script evaluates it.
func (r Round) setOutputPaths(env *envList) {
	literalCount := 0
	storeLiteral := func(text string) string {
		literalCount++
		env.set(fmt.Sprint("REGATTA_TEXT_", literalCount), text)
		return fmt.Sprintf(`"$REGATTA_TEXT_%d"`, literalCount)
	}
	stdout, stderr := r.Output(r.Stdout, "o"), r.Output(r.Stderr, "e")
	if slices.Equal(stdout, stderr) {
		stderr = nil
	}
	if stdout.String() != os.DevNull || stderr != nil {
		env.set("REGATTA_STDOUT", stdout.Word(storeLiteral))
	}
	env.set("REGATTA_STDERR", stderr.Word(storeLiteral))
}
