package workload

import (
	"path/filepath"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/codeversion"
)

// appendConfigReferences adds to the commands of an Experiment the code that its configuration file names, as class_path does.
// directory is the absolute path at which the commands start.
func (in *Input) appendConfigReferences(commands [][]string, directory string) [][]string {
	e, isExperiment := in.Decode().(*v1beta1.Experiment)
	if !isExperiment || e.Spec.TrialTemplate.Config == nil || len(commands) == 0 {
		return commands
	}
	if first := commands[0]; len(first) > 1 && first[0] == "cd" {
		if filepath.IsAbs(first[1]) {
			directory = ""
		}
		directory = filepath.Join(directory, first[1])
	}
	config := e.Spec.TrialTemplate.Config
	return append(commands, codeversion.ListConfigReferences(directory, config.Name, config.Content))
}
