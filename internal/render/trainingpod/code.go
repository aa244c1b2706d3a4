package trainingpod

import (
	"path"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

var (
	codeMount      = corev1.VolumeMount{Name: "regatta-code", MountPath: wellknown.CodeDirectory}
	codePartsMount = corev1.VolumeMount{Name: "regatta-code-parts", MountPath: "/regatta-code-parts", ReadOnly: true}
)

// MountCode makes the unpacked archive the working directory of main, which is a container of pod. A relative workingDir
// stays relative to it. An absolute one is replaced, since the image's own copy of the code may be there. image is the operator's.
func MountCode(pod *corev1.PodSpec, main *corev1.Container, archive *v1.CodeArchive, image string) {
	if path.IsAbs(main.WorkingDir) {
		main.WorkingDir = ""
	}
	main.WorkingDir, main.VolumeMounts = path.Join(codeMount.MountPath, main.WorkingDir), append(main.VolumeMounts, codeMount)

	parts := &corev1.ProjectedVolumeSource{}
	for index, name := range archive.Secrets {
		items := []corev1.KeyToPath{{Key: v1.CodeArchiveKey, Path: strconv.Itoa(index)}}
		parts.Sources = append(parts.Sources, corev1.VolumeProjection{Secret: &corev1.SecretProjection{Name: name, Items: items}})
	}
	pod.Volumes = append(pod.Volumes,
		corev1.Volume{Name: codeMount.Name, EmptyDir: &corev1.EmptyDirVolumeSource{}},
		corev1.Volume{Name: codePartsMount.Name, Projected: parts})
	pod.InitContainers = slices.Insert(pod.InitContainers, 0, corev1.Container{
		Name: wellknown.UnpackCodeCommand, Image: image,
		Command:         []string{wellknown.OperatorName, wellknown.UnpackCodeCommand, codePartsMount.MountPath, codeMount.MountPath},
		VolumeMounts:    []corev1.VolumeMount{codePartsMount, codeMount},
		SecurityContext: newUnpackSecurityContext(main.SecurityContext),
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("32Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("256Mi")},
		},
	})
}

// newUnpackSecurityContext meets every Pod Security Standard that the main container does, and has its user if that is set.
func newUnpackSecurityContext(main *corev1.SecurityContext) *corev1.SecurityContext {
	security := &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
	if main != nil {
		security.RunAsUser, security.RunAsGroup, security.RunAsNonRoot = main.RunAsUser, main.RunAsGroup, main.RunAsNonRoot
		security.SeccompProfile, security.SELinuxOptions = main.SeccompProfile, main.SELinuxOptions
	}
	return security
}
