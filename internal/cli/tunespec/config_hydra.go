package tunespec

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/render/configfile"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

// findOption returns the range of the arguments that give one of an option's spellings a value. start is -1 if there are none.
func findOption(command []string, spellings ...string) (start, end int, value string) {
	for i, argument := range command {
		name, value, hasValue := strings.Cut(argument, "=")
		switch {
		case !slices.Contains(spellings, name):
		case hasValue:
			return i, i + 1, value
		case i+1 < len(command):
			return i, i + 2, command[i+1]
		}
	}
	return -1, -1, ""
}

// redirectHydra returns whether the command selects the file by Hydra's --config-name. If so, it makes the directory of the trial's
// copy the first on Hydra's search path, and that of the original the second, where the groups of a defaults list are found.
func (o *Options) redirectHydra(filePath string) bool {
	nameSpellings := []string{"--config-name", "-cn"}
	_, _, name := findOption(o.Command, nameSpellings...)
	if !slices.Contains([]string{filepath.Base(filePath), getFileStem(filePath), "{" + configPlaceholder + "}"}, name) {
		return false
	}
	command := slices.Clone(o.Command)
	if start, end, _ := findOption(command, "--config-path", "-cp"); start >= 0 {
		command = slices.Delete(command, start, end)
	}
	options := []string{"--config-path", trialtemplate.GetConfigDirectory(o.Config), "--config-name", filepath.Base(filePath)}
	if start, _, _ := findOption(command, "--config-dir", "-cd"); start < 0 {
		options = append(options, "--config-dir", o.getCommandPath(filepath.Dir(filePath)))
	}
	start, end, _ := findOption(command, nameSpellings...)
	if start < 0 { // It was the value of --config-path.
		return false
	}
	o.Command = slices.Replace(command, start, end, options...)
	return true
}

// getCommandPath is the inverse of resolveCommandPath.
func (o Options) getCommandPath(localPath string) string {
	root, rootErr := filepath.Abs(o.CodeDirectory)
	absolute, absoluteErr := filepath.Abs(localPath)
	relative, err := filepath.Rel(root, absolute)
	if errors.Join(rootErr, absoluteErr, err) != nil {
		return localPath
	}
	return relative
}

// checkHydraKeys rejects a parameter whose key is probably in a group's file. If it were added, that file could override it.
func (o Options) checkHydraKeys(file *configfile.File) error {
	if !file.HasKey("defaults.0") {
		return nil
	}
	for _, p := range o.Parameters {
		isCondition := slices.ContainsFunc(o.Parameters, func(other v1beta1.ParameterSpec) bool { return other.DependsOn(p.Name) })
		if !file.HasKey(p.Name) && !o.usesPlaceholder(p.Name) && !isCondition && !slices.Contains(o.Config.AddKeys, p.Name) {
			return fmt.Errorf("%s has no key %s; for a key in a file of its defaults list, add the override %[2]s={%[2]s} to the command",
				o.Config.Name, p.Name)
		}
	}
	return nil
}
