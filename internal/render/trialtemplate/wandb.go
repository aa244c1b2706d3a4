package trialtemplate

import (
	_ "embed" // The files that a trial of a W&B sweep needs are embedded.
	"path"
	"slices"
	"strings"

	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/configfile"
)

// The paths of the files for W&B in the configuration volume. The launcher finds the others in its own directory.
const (
	wandbLauncherFile   = ".wandb/launch.sh"
	wandbReporterFile   = ".wandb/sitecustomize.py"
	wandbParametersFile = ".wandb/parameters.yaml"
)

const wandbLauncherPath = wellknown.ConfigDirectory + "/" + wandbLauncherFile

var (
	//go:embed wandb/launch.sh
	wandbLauncher string
	//go:embed wandb/sitecustomize.py
	wandbReporter string
)

// getWandBFiles returns the files with which a program that uses wandb gets the values of a configuration file, and prints its metrics.
func getWandBFiles(name, content string) []projectedFile {
	files := []projectedFile{{wandbLauncherFile, wandbLauncher}, {wandbReporterFile, wandbReporter}}
	if !strings.EqualFold(path.Ext(name), ".json") { // The tags and interpolations of another format would lose their meaning.
		return files
	}
	file, _ := configfile.Parse(name, content) // The content has been verified.
	decoded, _ := file.Decode()                // JSON has no aliases.
	values, _ := decoded.(configfile.Mapping)
	parameters := "wandb_version: 1\n" // This is the form of the file at WANDB_SWEEP_PARAM_PATH.
	for _, entry := range values {
		parameters += configfile.FormatYAML(entry.Key) + ": {value: " + configfile.FormatYAML(entry.Value) + "}\n"
	}
	return append(files, projectedFile{wandbParametersFile, parameters})
}

// addWandBLauncher uses a script, since only a shell can extend a variable that the image or the submitter has set.
func addWandBLauncher(container map[string]any) error {
	command, _ := container["command"].([]any)
	if len(command) == 0 {
		return problem.Problem{Message: "config.wandb needs the primary container to have a command; add the image's entrypoint as command"}
	}
	container["command"] = append([]any{"sh", wandbLauncherPath}, command...)
	return nil
}

// replaceWandBLauncher makes a call run outside a trial, where the program needs only the values for wandb.config.
func (call *invocation) replaceWandBLauncher(files []projectedFile) {
	index := slices.Index(call.argv, wandbLauncherPath)
	call.argv = call.argv[index+1:]
	if slices.ContainsFunc(files, func(file projectedFile) bool { return file.path == wandbParametersFile }) {
		call.variables = append(call.variables, "WANDB_SWEEP_PARAM_PATH="+path.Join(wellknown.ConfigDirectory, wandbParametersFile))
	}
}

// isWandBScript reports whether a file of the configuration volume is needed only in a trial.
func isWandBScript(file projectedFile) bool {
	return file.path == wandbLauncherFile || file.path == wandbReporterFile
}
