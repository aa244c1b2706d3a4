package tunespec

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/manifest"
	"github.com/regatta-ml/regatta/internal/render/configfile"
)

// pathWordPattern matches a word that can be a path, in shell text or after the = of an option.
var pathWordPattern = regexp.MustCompile("[^\\s\"'`;|&()<>=,@]+")

// readConfigFile returns a file as UTF-8 with LF line ends, so that the way in which it is saved does not change a search.
func readConfigFile(filePath string) (string, error) {
	_, text, err := manifest.ReadText(filePath, strings.NewReader(""))
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), err
}

// LoadConfig sets Config to the file of --config, and has Command take each trial's copy of it.
func (o *Options) LoadConfig(filePath string, addKeys []string) (notes []string, err error) {
	if o.findParameter(configPlaceholder) != nil {
		return nil, fmt.Errorf("--param %s would hide the {%[1]s} of --config; rename the parameter", configPlaceholder)
	}
	content, err := readConfigFile(filePath)
	if err != nil {
		return nil, err
	}
	file, err := configfile.Parse(filePath, content)
	if err != nil {
		return nil, err
	}
	isSweep := o.Config != nil && o.Config.WandB
	o.Config = &v1beta1.ConfigFile{Name: filepath.Base(filePath), Content: content, AddKeys: addKeys, WandB: isSweep}
	loader := includeLoader{directory: filepath.Dir(filePath), options: o, size: len(content)}
	if err := loader.addIncludes(file, o.Config.Name); err != nil {
		return nil, err
	}
	isHydraConfig := file.HasKey("defaults.0")
	switch {
	case o.redirectHydra(filePath):
		return loader.notes, o.checkHydraKeys(file)
	case !o.usesPlaceholder(configPlaceholder) && !o.replaceConfigPath(filePath):
		return nil, newUnusedConfigError(filePath, isHydraConfig)
	case isHydraConfig:
		loader.notes = append(loader.notes, fmt.Sprintf("each trial's copy of %s lies in another directory than the files of its defaults list; "+
			"under Hydra, pass --config-name %s in place of {config}", filePath, getFileStem(filePath)))
	}
	return loader.notes, nil
}

func newUnusedConfigError(filePath string, isHydraConfig bool) error {
	fix := "add {config} where the program takes the file's path, as in --config {config}"
	if isHydraConfig {
		fix = "under Hydra, add --config-name " + getFileStem(filePath) + " to it, and otherwise {config}"
	}
	return fmt.Errorf("the command never uses the copy of %s that has a trial's values; %s", filePath, fix)
}

func getFileStem(filePath string) string {
	return strings.TrimSuffix(filepath.Base(filePath), filepath.Ext(filePath))
}

// usesPlaceholder reports whether the command, or a variable of its pods, has {name}.
func (o Options) usesPlaceholder(name string) bool {
	text := fmt.Sprint(o.Command, o.PodOptions)
	if strings.Contains(text, formatPlaceholder(name)) { // A sweep's macros have been expanded to these.
		return true
	}
	return slices.ContainsFunc(argumentPlaceholderPattern.FindAllStringSubmatch(text, -1), func(groups []string) bool {
		isVariable := groups[0][0] == '$' && o.findParameter(name) == nil
		return !isVariable && (groups[2] == name || groups[3] == name)
	})
}

// resolveCommandPath returns the path on this machine of a file that the command names. --code sets its working directory.
func (o Options) resolveCommandPath(name string) string {
	if filepath.IsAbs(name) || name == "" {
		return name
	}
	return filepath.Join(o.CodeDirectory, name)
}

// replaceConfigPath puts {config} wherever the command names the file, and returns whether it does so anywhere.
func (o *Options) replaceConfigPath(filePath string) (isReplaced bool) {
	info, err := os.Stat(filePath)
	if err != nil {
		return false
	}
	replaceWord := func(word string) string {
		if other, err := os.Stat(o.resolveCommandPath(word)); err == nil && os.SameFile(info, other) {
			return "{" + configPlaceholder + "}"
		}
		return word
	}
	command := make([]string, len(o.Command))
	for i, argument := range o.Command {
		// A path with spaces is a whole argument, or the value of an option.
		option, value, hasValue := strings.Cut(argument, "=")
		if hasValue {
			argument = option + "=" + replaceWord(value)
		}
		command[i] = pathWordPattern.ReplaceAllStringFunc(replaceWord(argument), replaceWord)
	}
	isReplaced, o.Command = !slices.Equal(command, o.Command), command
	return isReplaced
}

// includeLoader adds to a configuration file the files that it includes by relative paths, which its copies would not find.
type includeLoader struct {
	options   *Options
	directory string
	size      int
	notes     []string
}

// addIncludes takes a file whose path is relative to the directory of the configuration file.
func (l *includeLoader) addIncludes(file *configfile.File, relativePath string) error {
	config := l.options.Config
	for _, reference := range file.ListRelativePaths() {
		includePath := path.Join(path.Dir(relativePath), reference.Path)
		localPath := filepath.Join(l.directory, includePath)
		isAdded := slices.ContainsFunc(config.Includes, func(other v1beta1.ConfigInclude) bool { return other.Path == includePath })
		if isAdded || includePath == config.Name || !pathExists(localPath) {
			continue
		}
		if !reference.IsInclude {
			if !pathExists(l.options.resolveCommandPath(reference.Path)) {
				l.notes = append(l.notes, fmt.Sprintf("%s in %s is %s, which exists only relative to that file, and each trial's copy "+
					"lies in another directory; write an absolute path there", reference.Key, path.Base(relativePath), reference.Path))
			}
			continue
		}
		content, err := readConfigFile(localPath)
		if err != nil {
			return err
		}
		l.size += len(content)
		if l.size > configfile.MaxSize {
			return fmt.Errorf("%s and its includes exceed the limit of %d KiB at %s; include that file by an absolute path",
				config.Name, configfile.MaxSize>>10, localPath)
		}
		config.Includes = append(config.Includes, v1beta1.ConfigInclude{Path: includePath, Content: content})
		// An include that cannot be parsed here, such as one in Python, is for the program to read.
		if included, parseErr := configfile.Parse(includePath, content); parseErr == nil {
			if err := l.addIncludes(included, includePath); err != nil {
				return err
			}
		}
	}
	return nil
}

func pathExists(filePath string) bool {
	_, err := os.Stat(filePath)
	return err == nil
}
