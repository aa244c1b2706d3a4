// Package podconfig resolves a pod's spec on this machine: its environment, the ConfigMaps and Secrets that it refers to,
// its volumes, its mount paths and its GPUs. It starts no container.
package podconfig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/local"
)

const (
	// NodeIP is the address of the node and of every pod.
	NodeIP = "127.0.0.1"
	// SharedMemoryPath is the mount path of shared memory.
	SharedMemoryPath = "/dev/shm"
	// ImageHint ends a message about a file that this machine lacks and that the container's image may have.
	ImageHint = "if it exists only in the image, use --runtime container"
)

// Host is what the node provides to every pod.
type Host struct {
	State    local.State
	Client   corev1client.CoreV1Interface
	Capacity corev1.ResourceList
	// MetricsAddress replaces the address of Katib's DB manager.
	MetricsAddress string

	aliasOnce          sync.Once
	alias, aliasParent string // the link of getPodsDirAlias, and the temporary directory that holds it
}

// Pod is a pod with what the node has assigned to it for one execution. It is for one goroutine at a time.
type Pod struct {
	*corev1.Pod
	*Host
	// SubmitterDir is the base of a relative hostPath.
	SubmitterDir string
	GPUs         GPUAssignment
	// ExpandPorts replaces the port references in the value of a variable.
	ExpandPorts func(ctx context.Context, value string) (string, error)
	// Note shows a message to the user, once.
	Note func(message string)
	// VolumePaths holds the host path of each volume, by name, after CreateVolumes.
	VolumePaths map[string]string

	objectData map[objectKey]map[string]string
}

// GetContainers returns a pod's init containers, followed by its other containers.
func GetContainers(pod *corev1.Pod) []corev1.Container {
	return slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
}

// IsBuiltin reports whether a container runs a subcommand of this program.
func IsBuiltin(c *corev1.Container) bool {
	return len(c.Command) > 0 && c.Command[0] == wellknown.OperatorName
}

// CheckSupported returns an error for the first feature of a pod that the node does not implement.
func CheckSupported(pod *corev1.Pod) error {
	if len(pod.Spec.ResourceClaims) > 0 {
		return errors.New("resourceClaims are not supported locally; request " + wellknown.GPUResource + " in resources")
	}
	for i, c := range GetContainers(pod) {
		hasOwnRestartPolicy := c.RestartPolicy != nil && !podstatus.IsSidecar(pod, c.Name)
		var feature, fix string
		switch {
		case c.Lifecycle != nil:
			feature, fix = "a lifecycle hook", "move it into the command"
		case i < len(pod.Spec.InitContainers) && c.StartupProbe != nil:
			feature, fix = "a startupProbe that other containers would wait for", "remove it"
		case len(c.RestartPolicyRules) > 0 || hasOwnRestartPolicy:
			feature, fix = "a restart policy of its own", "use the pod's restartPolicy"
		case len(c.VolumeDevices) > 0:
			feature, fix = "a volumeDevices entry", "use volumeMounts"
		}
		for name, amount := range c.Resources.Limits {
			if strings.Contains(string(name), "/") && name != wellknown.GPUResource && !amount.IsZero() {
				feature, fix = "a limit for "+string(name), "the only extended resource is "+wellknown.GPUResource
			}
		}
		if feature != "" {
			return fmt.Errorf("container %s has %s, which is not supported locally; %s", c.Name, feature, fix)
		}
	}
	return nil
}
