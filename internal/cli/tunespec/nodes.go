package tunespec

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

var (
	pythonPattern = regexp.MustCompile(`^python[\d.]*$`)
	// launcherModulePattern matches the modules that start a node's processes by themselves.
	launcherModulePattern = regexp.MustCompile(`^(?:torch\.distributed|accelerate|deepspeed)\b`)
)

// nodeLayout is how each node of a distributed job runs a command.
type nodeLayout struct {
	command   []string
	variables []Variable
	// nprocPerNode is the field of the PyTorchJob, or "" for its default.
	nprocPerNode string
}

// getNodeLayout starts a plain Python command through torchrun if a node has several processes, since it would otherwise use
// one of its GPUs. Any other command is its own launcher.
func (p PodOptions) getNodeLayout(command []string, variables []Variable) nodeLayout {
	gpus := p.Resources[wellknown.GPUResource]
	processCount := int64(p.ProcessCount)
	if processCount == 0 {
		processCount = max(gpus.Value(), 1)
	}
	layout := nodeLayout{command, slices.Clone(variables), fmt.Sprint(processCount)}
	pythonIndex := findPlainPython(command)
	switch {
	case processCount > 1 && pythonIndex >= 0:
		// After --, torchrun takes none of the script's options for an abbreviation of its own.
		launcher := []string{command[pythonIndex], "-m", "torch.distributed.run", "--nproc_per_node=" + layout.nprocPerNode, "--no_python", "--"}
		layout.command = slices.Concat(command[:pythonIndex], launcher, command[pythonIndex:])
	case processCount > 1 && p.ProcessCount == 0:
		// By default torchrun starts a process for each GPU, and WORLD_SIZE counts nodes, which suits a script with no launcher too.
		layout.nprocPerNode = ""
	case processCount == 1 && gpus.Value() <= 1: // With LOCAL_RANK set, Lightning would start no process for the other GPUs.
		for _, variable := range []Variable{{"LOCAL_RANK", "0"}, {"LOCAL_WORLD_SIZE", "1"}} {
			if !slices.Contains(p.listVariableNames(), variable.Name) {
				layout.variables = append(layout.variables, variable)
			}
		}
	}
	return layout
}

// findPlainPython returns the index of the interpreter in a command that runs Python and no launcher, or -1.
func findPlainPython(command []string) int {
	index := 0
	if command[0] == "env" {
		index = 1 + slices.IndexFunc(command[1:], func(word string) bool { return !assignmentPattern.MatchString(word) })
	}
	if !pythonPattern.MatchString(path.Base(command[index])) {
		return -1
	}
	for _, word := range command[index+1:] {
		if !strings.HasPrefix(word, "-") { // This is the script or the module.
			if launcherModulePattern.MatchString(word) && path.Ext(word) != ".py" {
				return -1
			}
			break
		}
	}
	return index
}

// pytorchJobSpec is the part of v1.PyTorchJobSpec that flags set, with no empty fields.
type pytorchJobSpec struct {
	Replicas     map[v1.ReplicaType]replicaSpec `json:"pytorchReplicaSpecs"`
	NprocPerNode string                         `json:"nprocPerNode,omitempty"`
	SetNodeRank  bool                           `json:"setNodeRank"`
}

type replicaSpec struct {
	Replicas      int32                                          `json:"replicas"`
	RestartPolicy v1.RestartPolicy                               `json:"restartPolicy"`
	Template      *corev1apply.PodTemplateSpecApplyConfiguration `json:"template"`
}

// newPyTorchJobSpec restarts no replica, since one that starts again alone cannot rejoin the others.
func (p PodOptions) newPyTorchJobSpec(template *corev1apply.PodTemplateSpecApplyConfiguration, nprocPerNode string) *pytorchJobSpec {
	replicas := map[v1.ReplicaType]replicaSpec{v1.PyTorchJobReplicaTypeMaster: {1, v1.RestartPolicyNever, template}}
	if p.NodeCount > 1 {
		replicas[v1.PyTorchJobReplicaTypeWorker] = replicaSpec{p.NodeCount - 1, v1.RestartPolicyNever, template}
	}
	return &pytorchJobSpec{Replicas: replicas, NprocPerNode: nprocPerNode, SetNodeRank: true}
}
