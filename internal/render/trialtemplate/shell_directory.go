package trialtemplate

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/text/shell"
)

// directoryToken stands for a shell variable. It has a space, so a nested script quotes it as it must quote the variable's value.
var directoryToken = regexp.MustCompile(`%regatta (\w+)%`)

// shellDirectory is a directory that a printed command creates in place of a mount.
type shellDirectory struct {
	mountPath, variable string
	// setupCommands create the directory and set variable to its absolute path.
	setupCommands []string
}

func (d shellDirectory) getToken() string { return "%regatta " + d.variable + "%" }

type shellDirectories []shellDirectory

func getShellDirectories(trial *v1beta1.Trial) (directories shellDirectories) {
	if output := trial.Spec.Output; output != nil {
		pattern := shell.Quote("/" + trial.Labels[v1beta1.LabelExperiment] + "-best.XXXXXX")
		creation := `output_dir=$(mktemp -d "$PWD"` + pattern + ")"
		directories = append(directories, shellDirectory{output.MountPath, "output_dir", []string{creation}})
	}
	files := slices.DeleteFunc(getProjectedFiles(trial), isWandBScript)
	if len(files) == 0 {
		return directories
	}
	commands := []string{"config_dir=$(mktemp -d)"}
	for _, file := range files {
		if parent := path.Dir(file.path); parent != "." {
			commands = append(commands, `mkdir -p "$config_dir"`+shell.Quote("/"+parent))
		}
		commands = append(commands, fmt.Sprintf(`printf %%s %s > "$config_dir"%s`, shell.Quote(file.content), shell.Quote("/"+file.path)))
	}
	return append(directories, shellDirectory{wellknown.ConfigDirectory, "config_dir", commands})
}

// getProjectedFiles returns the files that projectFiles gave a trial.
func getProjectedFiles(trial *v1beta1.Trial) (files []projectedFile) {
	for template := range findContainers(trial.Spec.RunSpec.Object, trial.Spec.PrimaryContainerName) {
		for _, volume := range apiobject.GetNestedMaps(template, "spec", "volumes") {
			if volume["name"] != configVolume {
				continue
			}
			for i, item := range apiobject.GetNestedMaps(volume, "downwardAPI", "items") {
				content, _, _ := unstructured.NestedString(template, "metadata", "annotations", fmt.Sprint(wellknown.AnnotationConfigPrefix, i))
				files = append(files, projectedFile{fmt.Sprint(item["path"]), content})
			}
			return files
		}
	}
	return nil
}

// replaceMountPath replaces mountPath wherever it starts a path in text.
func replaceMountPath(text, mountPath, replacement string) string {
	pattern := regexp.MustCompile(`(^|://|[^\w./~-])` + regexp.QuoteMeta(mountPath) + `($|[^\w.-])`)
	return pattern.ReplaceAllString(text, "${1}"+shell.EscapeDollars(replacement)+"${2}")
}

// markText replaces each mount path in text with its directory's token.
func (s shellDirectories) markText(text string) string {
	for _, directory := range s {
		text = replaceMountPath(text, directory.mountPath, directory.getToken())
	}
	return text
}

// markCommand is like markText for each item of argv, and also quotes the tokens in a shell script.
func (s shellDirectories) markCommand(argv []string) ([]string, error) {
	if len(s) == 0 {
		return argv, nil
	}
	values := &shell.Values{}
	for _, directory := range s {
		mark := values.Mark(directory.getToken())
		for i, argument := range argv {
			argv[i] = replaceMountPath(argument, directory.mountPath, mark)
		}
	}
	return values.BuildLiteralCommand(argv)
}

// quoteMarked returns text as one shell word, in which each token expands its variable.
func (s shellDirectories) quoteMarked(text string, quote func(string) string) string {
	matches := directoryToken.FindAllStringSubmatch(text, -1)
	if len(s) == 0 || len(matches) == 0 {
		return quote(text)
	}
	var word strings.Builder
	for i, literal := range directoryToken.Split(text, -1) {
		if literal != "" {
			word.WriteString(shell.QuoteArgument(literal))
		}
		if i < len(matches) {
			word.WriteString(`"$` + matches[i][1] + `"`)
		}
	}
	return word.String()
}
