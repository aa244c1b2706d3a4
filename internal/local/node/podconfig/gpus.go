package podconfig

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

// EnvVisibleDevices lists the GPUs that a process may use.
const EnvVisibleDevices = "CUDA_VISIBLE_DEVICES"

// GPUAssignment is a pod's part of the GPUs that its submitter may use.
type GPUAssignment struct {
	Devices []string
	// IsShared gives every container all of Devices. Otherwise the containers divide them by their limits.
	IsShared bool
	// HidesOthers is false if there is no GPU to hide, so that the submitter's EnvVisibleDevices stays as it is, set or not.
	HidesOthers bool
}

// GetContainerGPUs returns the devices of the container with a name.
func (p *Pod) GetContainerGPUs(name string) []string {
	free := p.GPUs.Devices
	if p.GPUs.IsShared || len(free) == 0 {
		return free
	}
	for i, c := range GetContainers(p.Pod) {
		limit := c.Resources.Limits[wellknown.GPUResource]
		count := min(int(limit.Value()), len(free))
		if c.Name == name {
			return free[:count]
		}
		// An init container exits before the next container starts, so it leaves its GPUs free.
		if i >= len(p.Spec.InitContainers) || podstatus.IsSidecar(p.Pod, c.Name) {
			free = free[count:]
		}
	}
	return nil
}

// SetVisibleDevices sets EnvVisibleDevices in the environment of a container's process. If specEnv, the environment in the
// container's spec, sets that variable, its indexes count within the container's own GPUs, as they would on a cluster.
func (p *Pod) SetVisibleDevices(env map[string]string, c *corev1.Container, specEnv map[string]string) {
	if !p.GPUs.HidesOthers {
		return
	}
	devices := p.GetContainerGPUs(c.Name)
	if indexes, isSet := specEnv[EnvVisibleDevices]; isSet {
		var selected []string
		for entry := range strings.SplitSeq(indexes, ",") {
			if i, err := strconv.Atoi(strings.TrimSpace(entry)); err == nil && 0 <= i && i < len(devices) {
				selected = append(selected, devices[i])
			}
		}
		devices = selected
	}
	env[EnvVisibleDevices] = strings.Join(devices, ",")
}
