// Package container is the runtime that runs containers in their images, through the command line of Docker or Podman.
// A container that runs a subcommand of this program in the operator's image stays a host process.
package container

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
	"github.com/regatta-ml/regatta/internal/local/node/podruntime"
	"github.com/regatta-ml/regatta/internal/local/node/process"
)

// Runtime implements podruntime.Runtime.
type Runtime struct {
	engine    *Engine
	pod       *podconfig.Pod
	rootUID   types.UID
	processes *process.Runtime
	// images and configs have an entry, by name, for each container that is not a host process.
	images  map[string]*image
	configs map[string]*config
}

// NewRuntime returns the runtime for one execution of a pod. The pods with one rootUID share each pull of an image, and
// processes runs the built-in containers.
func (e *Engine) NewRuntime(pod *podconfig.Pod, rootUID types.UID, processes *process.Runtime) *Runtime {
	return &Runtime{e, pod, rootUID, processes, map[string]*image{}, map[string]*config{}}
}

// isHostProcess reports whether a container runs this program on the host. A built-in container that names another image needs
// that image's user. On macOS the program cannot run in an image, and the engine maps every file to the host's user.
func isHostProcess(c *corev1.Container) bool {
	return podconfig.IsBuiltin(c) && (c.Image == wellknown.OperatorName || runtime.GOOS != "linux")
}

// CheckHost returns nil, because an image has its own working directory.
func (r *Runtime) CheckHost() error { return nil }

// FetchImages fetches the image of each container in turn.
func (r *Runtime) FetchImages(ctx context.Context, onPull func(image string)) *podruntime.SetupError {
	for _, c := range podconfig.GetContainers(r.pod.Pod) {
		if isHostProcess(&c) {
			continue
		}
		fetched, failure := r.engine.fetchImage(ctx, r.rootUID, &c, func() { onPull(c.Image) })
		if failure != nil {
			return failure
		}
		r.images[c.Name] = fetched
	}
	return nil
}

// Prepare creates the volumes and configures every container.
func (r *Runtime) Prepare(ctx context.Context) error {
	r.fixVolumePermissions(ctx, nil) // An execution that was killed may have left files of other users.
	if err := r.pod.CreateVolumes(ctx); err != nil {
		return err
	}
	for _, volume := range r.pod.Spec.Volumes {
		if err := r.shareVolume(volume); err != nil {
			return fmt.Errorf("volume %s: %w", volume.Name, err)
		}
	}
	for _, c := range podconfig.GetContainers(r.pod.Pod) {
		if c.Name == wellknown.MetricsContainer && r.pod.Annotations[wellknown.AnnotationMetricsInPlace] == "true" {
			return errors.New("fileSystemPath.inPlace cannot read a file inside a container; remove it and specify an absolute path")
		}
		if err := r.configureContainer(ctx, &c); err != nil {
			return fmt.Errorf("container %s: %w", c.Name, err)
		}
	}
	return nil
}

func (r *Runtime) configureContainer(ctx context.Context, c *corev1.Container) error {
	if isHostProcess(c) {
		return r.processes.ConfigureContainer(ctx, c)
	}
	config, err := r.buildConfig(ctx, c)
	if err == nil {
		r.configs[c.Name] = config
	}
	return err
}

// NewContainer returns a container that has not been created.
func (r *Runtime) NewContainer(name string) podruntime.Container {
	if config, found := r.configs[name]; found {
		return r.engine.newContainer(config)
	}
	return r.processes.NewContainer(name)
}

// Cleanup makes the files that the containers wrote deletable.
func (r *Runtime) Cleanup(ctx context.Context) { r.fixVolumePermissions(ctx, r.getWritableClaimDirs()) }
