package trialtemplate

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/configfile"
	"github.com/regatta-ml/regatta/search"
)

const configVolume = "regatta-config"

// projectedFile is a file of a trial's configuration volume. Its path is relative to that volume.
type projectedFile struct{ path, content string }

// GetConfigDirectory returns the directory of a trial's copy of config. It is deep enough for each ../ of an include to stay in the volume.
func GetConfigDirectory(config *v1beta1.ConfigFile) string {
	depth := 0
	for _, include := range config.Includes {
		cleaned := path.Clean(include.Path)
		depth = max(depth, strings.Count("/"+strings.ReplaceAll(cleaned, "/", "//"), "/../"))
	}
	return wellknown.ConfigDirectory + strings.Repeat("/_", depth)
}

// getVolumePath returns the path in the configuration volume of a file that config names by relativePath.
func getVolumePath(config *v1beta1.ConfigFile, relativePath string) string {
	return strings.TrimPrefix(path.Join(GetConfigDirectory(config), relativePath), wellknown.ConfigDirectory+"/")
}

// getConfigPath returns the path of a trial's configuration file in its primary containers, or "" if it has none.
func (t *Template) getConfigPath() string {
	config := t.experiment.Spec.TrialTemplate.Config
	if config == nil {
		return ""
	}
	return path.Join(GetConfigDirectory(config), config.Name)
}

// ParseConfig parses a configuration file, with the includes from which it inherits keys.
func ParseConfig(config *v1beta1.ConfigFile) (*configfile.File, error) {
	file, err := configfile.Parse(config.Name, config.Content)
	if err != nil {
		return nil, err
	}
	remaining := slices.Clone(config.Includes) // Each is used once, so a cycle ends.
	var inherit func(including *configfile.File, directory string)
	inherit = func(including *configfile.File, directory string) {
		for _, reference := range including.ListRelativePaths() {
			includePath := path.Join(directory, reference.Path)
			index := slices.IndexFunc(remaining, func(include v1beta1.ConfigInclude) bool { return path.Clean(include.Path) == includePath })
			if index < 0 || !configfile.IsInheritanceKey(reference.Key) {
				continue
			}
			included, err := configfile.Parse(includePath, remaining[index].Content)
			remaining = slices.Delete(remaining, index, index+1)
			if err == nil { // Only the program can read an include in another format, such as Python.
				including.Inherit(included)
				inherit(included, path.Dir(includePath))
			}
		}
	}
	if len(remaining) > 0 {
		inherit(file, ".")
	}
	return file, nil
}

// renderConfig returns the text of a trial's configuration file. params has no value for an inactive parameter.
func (t *Template) renderConfig(params search.Params) (string, error) {
	config := t.experiment.Spec.TrialTemplate.Config
	file, err := ParseConfig(config)
	if err != nil {
		return "", err
	}
	// A key that one parameter adds must not count as present for the next.
	written := slices.DeleteFunc(slices.Clone(t.experiment.Spec.Parameters), func(p v1beta1.ParameterSpec) bool {
		isActive := slices.ContainsFunc(params, func(value search.Value) bool { return value.Name == p.Name })
		return !isActive || !file.HasKey(p.Name) && !slices.Contains(config.AddKeys, p.Name)
	})
	for _, p := range written {
		if err := file.Set(p.Name, configfile.Value{Text: params.Text(p.Name), Choices: p.FeasibleSpace.List}); err != nil {
			return "", err
		}
	}
	return file.Format()
}

// addConfig gives the primary containers of a trial its configuration file. The text is an annotation of the pod, which a volume
// projects, so a trial needs no further object.
func (t *Template) addConfig(trial *v1beta1.Trial, params search.Params) error {
	config := t.experiment.Spec.TrialTemplate.Config
	if config == nil {
		return nil
	}
	content, err := t.renderConfig(params)
	if err != nil {
		return problem.Problem{Message: err.Error()}
	}
	files := []projectedFile{{getVolumePath(config, config.Name), content}}
	for _, include := range config.Includes {
		files = append(files, projectedFile{getVolumePath(config, include.Path), include.Content})
	}
	if config.WandB {
		files = append(files, getWandBFiles(config.Name, content)...)
	}
	for template, container := range findContainers(trial.Spec.RunSpec.Object, trial.Spec.PrimaryContainerName) {
		projectFiles(template, container, files)
		if !config.WandB {
			continue
		}
		if err := addWandBLauncher(container); err != nil {
			return err
		}
	}
	return nil
}

func projectFiles(template, container map[string]any, files []projectedFile) {
	annotations := labels.Set{}
	var items []any
	for i, file := range files {
		key := wellknown.AnnotationConfigPrefix + strconv.Itoa(i)
		annotations[key] = file.content
		fieldRef := map[string]any{"fieldPath": fmt.Sprintf("metadata.annotations['%s']", key)}
		items = append(items, map[string]any{"path": file.path, "fieldRef": fieldRef})
	}
	pod := unstructured.Unstructured{Object: template}
	pod.SetAnnotations(labels.Merge(pod.GetAnnotations(), annotations))
	volume := map[string]any{"name": configVolume, "downwardAPI": map[string]any{"items": items}}
	appendItem(apiobject.GetNestedMap(template, "spec"), "volumes", volume)
	appendItem(container, "volumeMounts", map[string]any{"name": configVolume, "mountPath": wellknown.ConfigDirectory, "readOnly": true})
}

// GetTrialConfig returns the base name and the text of a trial's configuration file. Both are empty if it has none.
func GetTrialConfig(trial *v1beta1.Trial) (name, content string) {
	if trial.Spec.RunSpec == nil {
		return "", ""
	}
	if files := getProjectedFiles(trial); len(files) > 0 {
		return path.Base(files[0].path), files[0].content
	}
	return "", ""
}
