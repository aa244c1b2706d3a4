package workload

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/codearchive"
	"github.com/regatta-ml/regatta/internal/codeversion"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
	"github.com/regatta-ml/regatta/internal/text/sanitize"
)

// CodeRunner is the optional interface of an Adapter whose controller can give its pods an archive of code.
type CodeRunner interface {
	// GetCodeArchive returns the archive that the object names, or nil.
	GetCodeArchive() *v1.CodeArchive
	// SetCode makes in run the archive of code, or returns a UsageError if it cannot.
	SetCode(in *Input, code *v1beta1.CodeSpec) error
}

func (a trainingAdapter) GetCodeArchive() *v1.CodeArchive { return a.Object.Parts().RunPolicy.Code }

func (trainingAdapter) SetCode(in *Input, code *v1beta1.CodeSpec) error {
	in.CodeDigest = code.Digest
	if runPolicy, _, _ := unstructured.NestedFieldNoCopy(in.Object.Object, "spec", "runPolicy"); runPolicy == nil {
		unstructured.RemoveNestedField(in.Object.Object, "spec", "runPolicy") // A field cannot be set in a null.
	}
	return unstructured.SetNestedMap(in.Object.Object, toFields(code.Archive), "spec", "runPolicy", "code")
}

// sampleJobCount is how many trials are rendered to find the files that a command names, since a parameter may choose the file.
const sampleJobCount = 16

// ListCommands returns the commands of the object's containers or, if it has a trial template, of some of its trials.
func (in *Input) ListCommands() (commands [][]string, err error) {
	template, isResolved := in.Template.(*trialtemplate.Template)
	if !isResolved {
		return findCommands(in.Object.Object), nil
	}
	jobs, err := template.SampleJobs(sampleJobCount)
	for _, job := range jobs {
		commands = append(commands, findCommands(job.Object)...)
	}
	return commands, err
}

// findCommands returns the command and arguments of each container in a JSON value, after a cd to its workingDir.
func findCommands(node any) (commands [][]string) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			commands = append(commands, findCommands(item)...)
		}
	case map[string]any:
		command, _, _ := unstructured.NestedStringSlice(node, "command")
		args, _, _ := unstructured.NestedStringSlice(node, "args")
		if directory, _ := node["workingDir"].(string); directory != "" {
			command = append([]string{"cd", directory}, command...)
		}
		if len(command) > 0 && node["name"] != wellknown.MetricsContainer {
			return [][]string{slices.Concat(command, args)}
		}
		for _, child := range node {
			commands = append(commands, findCommands(child)...)
		}
	}
	return commands
}

// DescribeLocalCode returns the code that the object runs as processes in the working directory, or nil if it names none.
func (in *Input) DescribeLocalCode(ctx context.Context) (*v1beta1.CodeSpec, error) {
	commands, err := in.ListCommands()
	if err != nil {
		return nil, err
	}
	directory, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	return codeversion.Describe(ctx, directory, in.appendConfigReferences(commands, directory), os.LookupEnv)
}

// SetArchive makes the object run in an unpacked copy of archive. It rejects a command whose script would be missing there.
func (in *Input) SetArchive(ctx context.Context, archive *codearchive.Archive) error {
	runner, canRunCode := in.Adapt().(CodeRunner)
	if !canRunCode {
		return in.Rejectf("kind", "--code applies to an Experiment or a training job, and not to a %s; "+
			"use a PyTorchJob with one Worker, or regatta run --code DIR -- COMMAND", in.Object.GetKind())
	}
	commands, err := in.ListCommands()
	if err != nil {
		return err
	}
	for i, command := range commands {
		if len(command) > 1 && command[0] == "cd" && filepath.IsAbs(command[1]) { // The archive replaces such a workingDir.
			commands[i] = command[2:]
		}
	}
	if err := in.checkScriptsAreSent(commands, archive); err != nil {
		return err
	}
	commands = in.appendConfigReferences(commands, archive.Root)
	code, missingFiles, err := codeversion.DescribeArchive(ctx, archive.Root, commands, archive, archive.Files)
	if err != nil {
		return err
	}
	for _, name := range missingFiles {
		in.Printf("warning: the code refers to %s, which --code does not send: %s.",
			sanitize.QuoteIfNeeded(name), explainMissingFile(archive, name))
	}
	code.Archive, in.Archive = &v1.CodeArchive{}, archive
	for _, part := range archive.Split() {
		code.Archive.Secrets = append(code.Archive.Secrets, part.SecretName)
	}
	return runner.SetCode(in, code)
}

// checkScriptsAreSent only warns about a file that may be an output, or that the image or a volume may have at the same path.
func (in *Input) checkScriptsAreSent(commands [][]string, archive *codearchive.Archive) error {
	commandText := strings.Join(slices.Concat(commands...), " ")
	for _, name := range codeversion.ListCommandFiles(archive.Root, commands) {
		path, quoted := name, sanitize.QuoteIfNeeded(name)
		if !filepath.IsAbs(name) {
			path = filepath.Join(archive.Root, name)
		}
		isWrittenAbsolute := strings.Contains(commandText, path)
		switch {
		case isWrittenAbsolute && archive.HasFile(path):
			return in.Rejectf("", "the command names %s, but --code is unpacked at another path; write %s", sanitize.QuoteIfNeeded(path), quoted)
		case archive.HasFile(path):
		case isWrittenAbsolute || codeversion.IsConfigFile(name):
			in.Printf("warning: the command names %s, which --code does not send: %s.", quoted, explainMissingFile(archive, name))
		default:
			return in.Rejectf("", "the command runs %s, which --code does not send: %s", quoted, explainMissingFile(archive, name))
		}
	}
	directory, err := os.Getwd()
	if err != nil {
		return err
	}
	for _, name := range codeversion.ListCommandFiles(directory, commands) {
		if _, err := os.Stat(filepath.Join(archive.Root, name)); err != nil && filepath.IsLocal(name) && !codeversion.IsConfigFile(name) {
			return in.Rejectf("", "the command runs in %s, which has no %s; write the script's path relative to that directory, or use --code .",
				sanitize.QuoteIfNeeded(archive.Root), sanitize.QuoteIfNeeded(name))
		}
	}
	return nil
}

// explainMissingFile returns why an archive lacks an existing file, and the fix. name is absolute if it is outside the archive's root.
func explainMissingFile(archive *codearchive.Archive, name string) string {
	resolved, _ := filepath.EvalSymlinks(filepath.Join(archive.Root, name)) // A file that has gone counts as outside.
	if relative, err := filepath.Rel(archive.Root, resolved); filepath.IsAbs(name) || err != nil || !filepath.IsLocal(relative) {
		return fmt.Sprintf("it is outside %s; name a directory that holds it", sanitize.QuoteIfNeeded(archive.Root))
	}
	return "it is ignored; remove its pattern from .gitignore, or track it with git add -f"
}

// NoteLocalScripts suggests --code if the object runs in an image, has no archive, and names a script of the working directory.
func (in *Input) NoteLocalScripts() {
	commands, _ := in.ListCommands() // A hint needs no error.
	directory, _ := os.Getwd()
	for _, name := range codeversion.ListCommandFiles(directory, commands) {
		if filepath.IsLocal(name) && !codeversion.IsConfigFile(name) {
			in.Printf("note: the command runs the image's %s, and not the one in this directory; --code . sends this one.",
				sanitize.QuoteIfNeeded(name))
			return
		}
	}
}
