package tunespec

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

// PodOptions holds the flags that describe the pods of a command, which regatta run and regatta tune share.
type PodOptions struct {
	Image string
	// UsesImage is set if the command runs in Image, and not as a local process.
	UsesImage bool
	// LocalImage prefers the image on this machine, which a pull would replace with an older one.
	LocalImage bool
	Resources  corev1.ResourceList

	// NodeCount, unless it is 0, makes the job a PyTorchJob of that many pods.
	NodeCount int32
	// ProcessCount is the number of processes on each node. 0 means one for each GPU, or one with no GPUs.
	ProcessCount int32
	// CodeDirectory is sent to a pod that uses an image, and is the working directory of a local process.
	CodeDirectory string
	Volumes       []Volume
	Variables     []Variable
	Secrets       []Secret
	// UserID, if set, runs the pods as that user and group, under the restricted Pod Security Standard.
	UserID *int64
}

// rendezvousVariables are set by the controller of a PyTorchJob, whose values would silently replace the user's.
var rendezvousVariables = []string{"MASTER_ADDR", "MASTER_PORT", "RANK", "NODE_RANK", "WORLD_SIZE"}

// SetTarget records where the pods run. usesLocalImages is true under --runtime container.
func (p *PodOptions) SetTarget(isRemote, usesLocalImages bool) {
	p.UsesImage, p.LocalImage = isRemote || usesLocalImages, usesLocalImages
}

func (p PodOptions) isRemote() bool { return p.UsesImage && !p.LocalImage }

// SendsCode reports whether the pods get CodeDirectory as an archive.
func (p PodOptions) SendsCode() bool { return p.CodeDirectory != "" && p.UsesImage }

// CheckPodFlags returns an error if the options conflict with one another or with the target.
func (p PodOptions) CheckPodFlags() error {
	switch {
	case p.Image == "" && p.UsesImage:
		return errors.New("--image is required with --context, --kubeconfig or --runtime container")
	case p.ProcessCount > 0 && p.NodeCount == 0:
		return errors.New("--nproc-per-node needs --nodes; add --nodes 1 for one node")
	}
	return errors.Join(p.checkMounts(), p.checkVariables())
}

func (p PodOptions) checkMounts() error {
	for _, volume := range p.Volumes {
		if p.isRemote() && volume.ClaimName == "" {
			return fmt.Errorf("--volume: %q is on this machine, which a cluster cannot mount; name a claim that holds the data, "+
				"or write CLAIM=%[1]s:%s to use the claim there and the directory here", volume.LocalPath, volume.MountPath)
		}
		if _, err := volume.getHostPathType(); volume.LocalPath != "" && !p.isRemote() && err != nil {
			return fmt.Errorf("--volume: %w; create it, or correct the path", err)
		}
	}
	paths := p.listMountPaths()
	if p.CodeDirectory != "" {
		paths = append(paths, wellknown.CodeDirectory)
	}
	if path, isFound := findDuplicate(paths); isFound {
		return fmt.Errorf("two of --volume, --secret and --code are mounted at %q; give each its own path", path)
	}
	return nil
}

func (p PodOptions) listMountPaths() (paths []string) {
	for _, volume := range p.Volumes {
		paths = append(paths, volume.MountPath)
	}
	for _, secret := range p.Secrets {
		if secret.MountPath != "" {
			paths = append(paths, secret.MountPath)
		}
	}
	return paths
}

func (p PodOptions) checkVariables() error {
	names := p.listVariableNames()
	if name, isFound := findDuplicate(names); isFound {
		return fmt.Errorf("the variable %s is set twice by --env or --secret; remove one", name)
	}
	for _, name := range names {
		if p.NodeCount > 0 && slices.Contains(rendezvousVariables, name) {
			return fmt.Errorf("--nodes sets the variable %s on each node; remove it from --env or --secret", name)
		}
	}
	return nil
}

func (p PodOptions) listVariableNames() (names []string) {
	for _, variable := range p.Variables {
		names = append(names, variable.Name)
	}
	for _, secret := range p.Secrets {
		if secret.VariableName != "" {
			names = append(names, secret.VariableName)
		}
	}
	return names
}

func findDuplicate(items []string) (duplicate string, isFound bool) {
	for i, item := range items {
		if slices.Contains(items[:i], item) {
			return item, true
		}
	}
	return "", false
}

// ShareGPUs divides this machine's GPUs among the pods of jobCount parallel jobs, unless the pods reserve their own.
func (p PodOptions) ShareGPUs(object *metav1.ObjectMeta, jobCount int32) {
	if _, reservesGPUs := p.Resources[wellknown.GPUResource]; !reservesGPUs && !p.isRemote() {
		metav1.SetMetaDataAnnotation(object, wellknown.AnnotationSharedGPUs, strconv.Itoa(int(jobCount)*max(int(p.NodeCount), 1)))
	}
}

func (p PodOptions) getContainerName() string {
	if p.NodeCount > 0 {
		return v1.PyTorchJobDefaultContainerName
	}
	return "main"
}
