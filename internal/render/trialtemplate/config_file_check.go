package trialtemplate

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/manifest"
	"github.com/regatta-ml/regatta/internal/render/configfile"
)

const configField = templateField + ".config"

// checkConfig checks that each trial can be given its configuration file, and that each parameter reaches the program.
func (t *Template) checkConfig(problems *problem.List) {
	spec := t.experiment.Spec.TrialTemplate
	if spec.Config == nil {
		if slices.ContainsFunc(spec.TrialParameters, isConfigReference) {
			problems.Addf(configField, "missing; %s needs the name and the content of a file", v1beta1.ReferenceConfigPath)
		}
		return
	}
	if len(findPodTemplates(t.job.Object)) == 0 {
		problems.Addf(configField, "the file needs a volume, and this %s has no pod template; pass the values as arguments", t.job.GetKind())
		return
	}
	hasLiteralPath := strings.Contains(fmt.Sprint(t.job.Object), wellknown.ConfigDirectory)
	isNamed := hasLiteralPath || slices.ContainsFunc(spec.TrialParameters, isConfigReference)
	if !isNamed && !spec.Config.WandB {
		problems.Addf(configField, "the template never names the file; pass it a trial parameter with the reference %s",
			v1beta1.ReferenceConfigPath)
	}
	file, err := ParseConfig(spec.Config)
	if err == nil {
		err = checkConfigPaths(spec.Config)
	}
	if err != nil {
		problems.Addf(configField, "%v", err)
		return
	}
	t.checkConfigKeys(problems, file)
	if len(*problems) == 0 {
		t.checkConfigValues(problems)
	}
}

func isConfigReference(p v1beta1.TrialParameterSpec) bool {
	return p.Reference == v1beta1.ReferenceConfigPath
}

// checkConfigPaths returns an error unless the files of config fit into one volume.
func checkConfigPaths(config *v1beta1.ConfigFile) error {
	if strings.Contains(config.Name, "/") || strings.HasPrefix(config.Name, "..") {
		return fmt.Errorf("the name %q must be that of a file, with no directory", config.Name)
	}
	size, volumePaths := len(config.Content), []string{getVolumePath(config, config.Name)}
	for _, include := range config.Includes {
		volumePath := getVolumePath(config, include.Path)
		isFileName := !strings.HasPrefix(path.Base(include.Path), "..") && path.Clean(include.Path) != "."
		if path.IsAbs(include.Path) || !isFileName || slices.Contains(volumePaths, volumePath) {
			return fmt.Errorf("the include %q needs a relative path of its own, such as ../base.yaml", include.Path)
		}
		size, volumePaths = size+len(include.Content), append(volumePaths, volumePath)
	}
	if size > configfile.MaxSize {
		return fmt.Errorf("%s and its includes have %d bytes, and the limit is %d KiB; move data to a file of its own",
			config.Name, size, configfile.MaxSize>>10)
	}
	return nil
}

func (t *Template) checkConfigKeys(problems *problem.List, file *configfile.File) {
	spec, parameters := t.experiment.Spec.TrialTemplate, t.experiment.Spec.Parameters
	for _, key := range spec.Config.AddKeys {
		if !slices.ContainsFunc(parameters, func(p v1beta1.ParameterSpec) bool { return p.Name == key }) {
			problems.Addf(configField+".addKeys", "there is no parameter %q; add one, or remove the key", key)
		}
	}
	for i, p := range parameters {
		isWritten := file.HasKey(p.Name) || slices.Contains(spec.Config.AddKeys, p.Name)
		isReferenced := slices.ContainsFunc(spec.TrialParameters, func(other v1beta1.TrialParameterSpec) bool {
			return other.Reference == p.Name
		})
		isOnOff := p.IsBoolean() && slices.ContainsFunc(parameters, func(other v1beta1.ParameterSpec) bool { return other.DependsOn(p.Name) })
		if isWritten || isReferenced || isOnOff {
			continue
		}
		suggestion := ""
		if nearest := findNearestKey(p.Name, file.ListKeys()); nearest != "" {
			suggestion = fmt.Sprintf("did you mean %s? ", nearest)
		}
		problems.Addf(problem.Item("spec.parameters", i, p.Name),
			"%s has no such key, and the command does not use it; %sTo add the key, give --add-key %s (config.addKeys in a manifest)",
			spec.Config.Name, suggestion, p.Name)
	}
}

// findNearestKey returns a key that differs from name by a typo, or else only in its parents, or "".
func findNearestKey(name string, keys []string) string {
	if closest := manifest.Closest(name, keys); closest != "" {
		return closest
	}
	getLastPart := func(key string) string { return key[strings.LastIndexByte(key, '.')+1:] }
	lastParts := make([]string, len(keys))
	for i, key := range keys {
		lastParts[i] = getLastPart(key)
	}
	if closest := manifest.Closest(getLastPart(name), lastParts); closest != "" {
		return keys[slices.Index(lastParts, closest)]
	}
	return ""
}

// checkConfigValues writes each parameter at once, and each entry of each list, since a format may lack the type of one.
func (t *Template) checkConfigValues(problems *problem.List) {
	points := t.samplePoints(1)
	if len(points) == 0 {
		return
	}
	listLength := 1
	for _, p := range t.experiment.Spec.Parameters {
		listLength = max(listLength, len(p.FeasibleSpace.List))
	}
	for index := range min(listLength, maxCheckedPoints) {
		params := slices.Clone(t.space.Complete(points[0].Params))
		for _, p := range t.experiment.Spec.Parameters {
			for i := range params {
				if list := p.FeasibleSpace.List; params[i].Name == p.Name && index < len(list) {
					params[i].Text = list[index]
				}
			}
		}
		if _, err := t.renderConfig(params); err != nil {
			problems.Addf(configField, "%v", err)
			return
		}
	}
}
