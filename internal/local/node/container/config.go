package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
)

// config is all that is needed to start a container in its image.
type config struct {
	pod           *corev1.Pod
	spec          *corev1.Container
	image         *image
	command, args []string
	env           map[string]string
	mounts        []bindMount
	shmBytes      int64
	gpus          []string
	// scratchDir holds the files for the engine's client.
	scratchDir string
	// lacksWorkingDir is true if the image does not have the workingDir and the engine does not create it.
	lacksWorkingDir bool
}

// bindMount mounts a host path. Its subPath is resolved only when the container starts, since an init container may create it.
type bindMount struct {
	hostPath, subPath, target string
	isReadOnly                bool
}

// resolveSource returns the path to mount. A symbolic link that a container has left in a volume must not lead out of it.
func (m bindMount) resolveSource() (string, error) {
	volumePath, err := filepath.EvalSymlinks(m.hostPath)
	if err != nil || m.subPath == "" || m.subPath == "." {
		return volumePath, err
	}
	root, err := os.OpenRoot(volumePath)
	if err != nil {
		return "", err
	}
	defer root.Close()
	if _, err := root.Stat(m.subPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("its subPath cannot be used: %w", err)
	}
	return filepath.Join(volumePath, m.subPath), podconfig.EnsureSubPath(volumePath, m.subPath)
}

func (r *Runtime) getScratchDir(name string) string {
	return filepath.Join(r.pod.GetPodDir(r.pod.Pod), "engine", name)
}

func (r *Runtime) buildConfig(ctx context.Context, spec *corev1.Container) (*config, error) {
	pod := r.pod
	env, err := pod.GetEnv(ctx, spec, nil)
	if err != nil {
		return nil, err
	}
	c := &config{
		pod: pod.Pod, spec: spec, image: r.images[spec.Name], gpus: pod.GetContainerGPUs(spec.Name), scratchDir: r.getScratchDir(spec.Name),
		command: pod.ExpandCommand(spec.Command, env), args: pod.ExpandCommand(spec.Args, env), env: env,
	}
	if len(slices.Concat(c.command, c.args, c.image.Config.Entrypoint, c.image.Config.Cmd)) == 0 {
		return nil, fmt.Errorf("it has no command, and the image %s has no ENTRYPOINT or CMD; specify a command", spec.Image)
	}
	if err := c.checkUser(); err != nil {
		return nil, err
	}
	if err := c.mountVolumes(pod.VolumePaths, pod.Capacity.Memory().Value()); err != nil {
		return nil, err
	}
	pod.RedirectMetrics(env)
	if len(c.gpus) == 0 && pod.GPUs.HidesOthers {
		env["NVIDIA_VISIBLE_DEVICES"] = "void" // CUDA images request all GPUs, which an engine with NVIDIA's runtime grants.
	}
	c.mountMetricsSocket(pod.MetricsAddress)
	r.noteUnsupportedSettings(spec)
	if podconfig.IsBuiltin(spec) {
		program, err := c.mountHostBinary()
		c.command = append(program, c.command[1:]...)
		return c, err
	}
	if _, isMPILauncher := env[wellknown.EnvMPIShell]; isMPILauncher {
		return c, c.configureMPILauncher(pod.State)
	}
	return c, nil
}

func (r *Runtime) noteUnsupportedSettings(spec *corev1.Container) {
	if !spec.Resources.Limits.Cpu().IsZero() && !r.engine.LimitsCPU {
		r.pod.Note(fmt.Sprintf("CPU limits are not enforced, because %v has no cpu cgroup controller on this machine", r.engine.Engine))
	}
	if !spec.Resources.Limits.Memory().IsZero() && !r.engine.LimitsMemory {
		r.pod.Note(fmt.Sprintf("memory limits are not enforced, because %v has no memory cgroup controller on this machine", r.engine.Engine))
	}
	if ptr.Deref(r.pod.Spec.ShareProcessNamespace, false) {
		r.pod.Note("shareProcessNamespace is ignored locally; a pod's containers do not see one another's processes")
	}
}

// mountMetricsSocket mounts the socket for pushed metrics if the container's command or environment has its address.
func (c *config) mountMetricsSocket(address string) {
	socket, isSocket := strings.CutPrefix(address, "unix:")
	values := slices.Concat(c.command, c.args, slices.Collect(maps.Values(c.env)))
	if isSocket && slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, address) }) {
		c.mounts = append(c.mounts, bindMount{hostPath: socket, target: socket})
	}
}

func (c *config) mountVolumes(volumePaths map[string]string, machineMemory int64) error {
	for _, mount := range c.spec.VolumeMounts {
		subPath, err := podconfig.GetSubPath(mount, c.env)
		if err != nil {
			return err
		}
		index := slices.IndexFunc(c.pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name })
		target, volume := path.Join("/", mount.MountPath), c.pod.Spec.Volumes[index].VolumeSource // The API server requires the volume.
		// The engine's /dev/shm is memory, where a directory would be disk, but no other container can mount it.
		if target == podconfig.SharedMemoryPath && volume.EmptyDir != nil && countMounts(c.pod, mount.Name) == 1 {
			c.shmBytes = cmp.Or(c.spec.Resources.Limits.Memory().Value(), machineMemory)
			if limit := volume.EmptyDir.SizeLimit; limit != nil {
				c.shmBytes = cmp.Or(limit.Value(), c.shmBytes)
			}
			continue
		}
		isReadOnlyClaim := volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ReadOnly
		isReadOnly := mount.ReadOnly || isReadOnlyClaim || podconfig.ToProjected(volume) != nil
		c.mounts = append(c.mounts, bindMount{volumePaths[mount.Name], subPath, target, isReadOnly})
	}
	return nil
}

func countMounts(pod *corev1.Pod, volumeName string) (count int) {
	for _, c := range podconfig.GetContainers(pod) {
		for _, mount := range c.VolumeMounts {
			if mount.Name == volumeName {
				count++
			}
		}
	}
	return count
}

// getSecurityContext returns the container's securityContext, with the pod's user and group as defaults.
func (c *config) getSecurityContext() corev1.SecurityContext {
	merged := ptr.Deref(c.spec.SecurityContext, corev1.SecurityContext{})
	if pod := c.pod.Spec.SecurityContext; pod != nil {
		merged.RunAsUser, merged.RunAsGroup = cmp.Or(merged.RunAsUser, pod.RunAsUser), cmp.Or(merged.RunAsGroup, pod.RunAsGroup)
		merged.RunAsNonRoot = cmp.Or(merged.RunAsNonRoot, pod.RunAsNonRoot)
	}
	return merged
}

// getUser returns the name or the UID of the container's user, without a group.
func (c *config) getUser() string {
	if uid := c.getSecurityContext().RunAsUser; uid != nil {
		return fmt.Sprint(*uid)
	}
	name, _, _ := strings.Cut(c.image.Config.User, ":")
	return cmp.Or(name, "0")
}

func (c *config) checkUser() error {
	isRoot := c.getUser() == "0" || c.getUser() == "root"
	if isRoot && ptr.Deref(c.getSecurityContext().RunAsNonRoot, false) {
		return errors.New("it has runAsNonRoot, and would run as root; set runAsUser")
	}
	return nil
}
