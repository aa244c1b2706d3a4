// Package process is the runtime that runs containers as processes of this machine, in their submitter's directory and
// environment. It mounts nothing: the host paths of the volumes replace the mount paths in each container's configuration.
package process

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
	"github.com/regatta-ml/regatta/internal/local/node/podruntime"
)

// Runtime implements podruntime.Runtime.
type Runtime struct {
	supervisor *Supervisor
	submitter  *Submitter
	pod        *podconfig.Pod
	configs    map[string]Config // by container name
	// isMountReferenced holds whether any container refers to each mount path.
	isMountReferenced map[string]bool
}

// NewRuntime returns the runtime for one execution of a pod.
func NewRuntime(supervisor *Supervisor, submitter *Submitter, pod *podconfig.Pod) *Runtime {
	return &Runtime{supervisor, submitter, pod, map[string]Config{}, map[string]bool{}}
}

// CheckHost returns an error if the submitter's working directory has gone.
func (r *Runtime) CheckHost() error { return r.submitter.CheckDirectory() }

// FetchImages does nothing, because a process uses no image.
func (r *Runtime) FetchImages(context.Context, func(string)) *podruntime.SetupError { return nil }

// Cleanup does nothing, because the files of a process belong to the user.
func (r *Runtime) Cleanup(context.Context) {}

// NewContainer returns a process that has not started.
func (r *Runtime) NewContainer(name string) podruntime.Container {
	return r.supervisor.NewProcess(r.configs[name])
}

// Prepare creates the volumes and configures every container.
func (r *Runtime) Prepare(ctx context.Context) error {
	containers := podconfig.GetContainers(r.pod.Pod)
	for _, c := range containers {
		if len(c.Command) == 0 {
			return &podruntime.SetupError{Reason: "Unsupported", Message: "container " + c.Name + " has no command, and the process runtime " +
				"does not read images; use --runtime container, or specify the command that the image would run"}
		}
	}
	if err := r.pod.CreateVolumes(ctx); err != nil {
		return err
	}
	for _, c := range containers {
		if err := r.ConfigureContainer(ctx, &c); err != nil {
			return fmt.Errorf("container %s: %w", c.Name, err)
		}
	}
	r.noteUnreferencedMounts()
	return nil
}

func (r *Runtime) noteUnreferencedMounts() {
	owner := metav1.GetControllerOfNoCopy(r.pod.Pod)
	if owner != nil && owner.Kind == "MPIJob" && r.pod.Labels[v1.JobRoleLabel] == "" {
		return // An MPI worker's command comes from its launcher.
	}
	for _, path := range slices.Sorted(maps.Keys(r.isMountReferenced)) {
		if !r.isMountReferenced[path] && path != podconfig.SharedMemoryPath {
			r.pod.Note(fmt.Sprintf("nothing in the command, args, env or workingDir mentions the mount %s, "+
				"so a script in which this path is hard-coded will not find the volume", path))
		}
	}
}

// ConfigureContainer resolves how one container runs as a process. The pod's volumes must exist.
func (r *Runtime) ConfigureContainer(ctx context.Context, c *corev1.Container) error {
	env, err := r.pod.GetEnv(ctx, c, nil) // A subPathExpr is expanded with the values as they are written.
	if err != nil {
		return err
	}
	paths, err := r.pod.NewPathMapper(c, env)
	if err != nil {
		return err
	}
	config, err := r.buildConfig(ctx, c, paths)
	if err != nil {
		return err
	}
	config.hasImage = c.Image != wellknown.PlaceholderImage
	if podconfig.IsBuiltin(c) && podstatus.IsSidecar(r.pod.Pod, c.Name) {
		// A short trial could end before the metrics sidecar has installed its signal handler.
		config.waitsForOutput = true
	} else { // That the metrics sidecar refers to a mount does not show that the script does.
		for path, isReferenced := range paths.IsReferenced {
			r.isMountReferenced[path] = r.isMountReferenced[path] || isReferenced
		}
	}
	r.configs[c.Name] = config
	return nil
}

func (r *Runtime) buildConfig(ctx context.Context, c *corev1.Container, paths *podconfig.PathMapper) (Config, error) {
	specEnv, err := r.pod.GetEnv(ctx, c, paths)
	if err != nil {
		return Config{}, err
	}
	wrapper, err := r.submitter.getWrapper(ctx)
	if err != nil {
		return Config{}, err
	}
	if len(wrapper.Shortfalls) > 0 {
		r.pod.Note(fmt.Sprintf("processes run with %s, because the command that started the local cluster had stricter settings; "+
			"to change that, stop the commands that use the cluster and start it from a shell with the required settings",
			strings.Join(wrapper.Shortfalls, " and ")))
	}
	argv, err := paths.RewriteCommand(slices.Concat(c.Command, c.Args))
	if err != nil {
		return Config{}, err
	}
	argv = r.pod.ExpandCommand(argv, specEnv)
	if argv[0] == wellknown.OperatorName { // This program has the operator's subcommands.
		argv[0], err = os.Executable()
		if err != nil {
			return Config{}, err
		}
	}
	dir, err := r.resolveWorkingDir(c.WorkingDir, paths)
	if err != nil {
		return Config{}, err
	}
	env := maps.Clone(r.submitter.Env)
	env["HOSTNAME"], env["PWD"] = cmp.Or(r.pod.Spec.Hostname, r.pod.Name), dir
	env[wellknown.EnvKubeconfig] = r.pod.State.Path(local.KubeconfigFile)
	r.pod.RedirectMetrics(specEnv)
	maps.Copy(env, specEnv)
	r.pod.SetVisibleDevices(env, c, specEnv)
	return Config{Argv: argv, Env: env, Dir: dir, wrapper: wrapper.Prefix}, nil
}

// resolveWorkingDir returns the host path of a container's workingDir, and creates one that is in a volume.
func (r *Runtime) resolveWorkingDir(workingDir string, paths *podconfig.PathMapper) (string, error) {
	if workingDir == "" {
		return r.submitter.Dir, nil
	}
	dir := paths.Rewrite(workingDir)
	if dir != workingDir {
		_ = os.MkdirAll(dir, 0o777) // The check below reports a failure.
	}
	dir = podconfig.ResolvePath(r.submitter.Dir, dir)
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", fmt.Errorf("the workingDir %s is not a directory on this machine; remove it to run where regatta was started or, %s",
			workingDir, podconfig.ImageHint)
	}
	return dir, nil
}
