package tunespec

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

const sharedMemoryPath = "/dev/shm"

// podBuilder uses apply configurations, so that the unstructured result has no empty fields.
type podBuilder struct {
	PodOptions
	spec      *corev1apply.PodSpecApplyConfiguration
	container *corev1apply.ContainerApplyConfiguration
}

// newPodTemplate returns the pod of a command. The command and the variables' values are already in the form of a manifest.
func (p PodOptions) newPodTemplate(
	command []string, variables []Variable, hasSharedMemory bool,
) *corev1apply.PodTemplateSpecApplyConfiguration {
	b := podBuilder{PodOptions: p, spec: corev1apply.PodSpec(), container: corev1apply.Container()}
	b.container.WithName(p.getContainerName()).WithImage(cmp.Or(p.Image, wellknown.PlaceholderImage)).WithCommand(command...)
	if p.LocalImage {
		b.container.WithImagePullPolicy(corev1.PullIfNotPresent)
	}
	if len(p.Resources) > 0 {
		limits := p.Resources.DeepCopy()
		delete(limits, corev1.ResourceCPU) // A CPU limit would only throttle the program.
		b.container.WithResources(corev1apply.ResourceRequirements().WithRequests(p.Resources).WithLimits(limits))
	}
	for _, variable := range variables {
		b.container.WithEnv(corev1apply.EnvVar().WithName(variable.Name).WithValue(variable.Value))
	}
	b.addVolumes()
	b.addSecrets()
	// A container's own /dev/shm has 64 MiB, which the workers of a DataLoader and NCCL exhaust.
	if hasSharedMemory && p.UsesImage && !slices.Contains(p.listMountPaths(), sharedMemoryPath) {
		memory := corev1apply.EmptyDirVolumeSource().WithMedium(corev1.StorageMediumMemory)
		b.mountVolume(corev1apply.Volume().WithName("shared-memory").WithEmptyDir(memory), sharedMemoryPath, false)
	}
	if p.UserID != nil {
		b.restrictPrivileges()
	}
	return corev1apply.PodTemplateSpec().WithSpec(b.spec.WithContainers(b.container))
}

// mountVolume adds volume to the pod unless one of its name is there.
func (b podBuilder) mountVolume(volume *corev1apply.VolumeApplyConfiguration, mountPath string, isReadOnly bool) {
	if !slices.ContainsFunc(b.spec.Volumes, func(other corev1apply.VolumeApplyConfiguration) bool { return *other.Name == *volume.Name }) {
		b.spec.WithVolumes(volume)
	}
	mount := corev1apply.VolumeMount().WithName(*volume.Name).WithMountPath(mountPath)
	if isReadOnly {
		mount.WithReadOnly(true)
	}
	b.container.WithVolumeMounts(mount)
}

func (b podBuilder) addVolumes() {
	for _, volume := range b.Volumes {
		// A kubelet does not start a pod in which two volumes name one claim, so its mounts share a volume.
		hasSameSource := func(other Volume) bool {
			return other.ClaimName == volume.ClaimName && (b.isRemote() || other.LocalPath == volume.LocalPath)
		}
		source := corev1apply.Volume().WithName(fmt.Sprint("volume-", slices.IndexFunc(b.Volumes, hasSameSource)))
		if b.isRemote() || volume.LocalPath == "" {
			source.WithPersistentVolumeClaim(corev1apply.PersistentVolumeClaimVolumeSource().WithClaimName(volume.ClaimName))
		} else {
			source.WithHostPath(newHostPath(volume))
		}
		b.mountVolume(source, volume.MountPath, volume.IsReadOnly)
	}
}

// newHostPath keeps a path below the working directory relative, so that a search continues after its project is moved.
func newHostPath(volume Volume) *corev1apply.HostPathVolumeSourceApplyConfiguration {
	pathType, _ := volume.getHostPathType() // CheckPodFlags has reported a missing path.
	path := volume.LocalPath
	if absolute, err := filepath.Abs(path); err == nil && !filepath.IsLocal(path) { // The API server rejects a path with "..".
		path = absolute
	}
	return corev1apply.HostPathVolumeSource().WithPath(path).WithType(pathType)
}

// addSecrets makes a Secret's variables optional for a local process, which otherwise inherits them from its submitter.
func (b podBuilder) addSecrets() {
	var isOptional *bool
	if !b.UsesImage {
		isOptional = new(true)
	}
	for i, secret := range b.Secrets {
		switch {
		case secret.MountPath != "":
			source := corev1apply.SecretVolumeSource().WithSecretName(secret.Name)
			b.mountVolume(corev1apply.Volume().WithName(fmt.Sprint("secret-", i)).WithSecret(source), secret.MountPath, true)
		case secret.VariableName != "":
			source := corev1apply.SecretKeySelector().WithName(secret.Name).WithKey(secret.Key)
			source.Optional = isOptional
			value := corev1apply.EnvVarSource().WithSecretKeyRef(source)
			b.container.WithEnv(corev1apply.EnvVar().WithName(secret.VariableName).WithValueFrom(value))
		default:
			source := corev1apply.SecretEnvSource().WithName(secret.Name)
			source.Optional = isOptional
			b.container.WithEnvFrom(corev1apply.EnvFromSource().WithSecretRef(source))
		}
	}
}

// restrictPrivileges sets the container's context, which Regatta's helper containers copy.
func (b podBuilder) restrictPrivileges() {
	b.container.WithSecurityContext(corev1apply.SecurityContext().
		WithRunAsUser(*b.UserID).WithRunAsGroup(*b.UserID).WithRunAsNonRoot(true).WithAllowPrivilegeEscalation(false).
		WithCapabilities(corev1apply.Capabilities().WithDrop("ALL")).
		WithSeccompProfile(corev1apply.SeccompProfile().WithType(corev1.SeccompProfileTypeRuntimeDefault)))
}
