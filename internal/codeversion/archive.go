package codeversion

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// Archive is a set of files that is sent to a pod. The package codearchive implements it.
type Archive interface {
	// HasFile takes an absolute path.
	HasFile(path string) bool
}

// DescribeArchive returns the code of some commands that run in an unpacked copy of directory, of which archive has the files
// called names. It also returns the source files that the code uses and the archive lacks. The version covers no environment
// variable, since a pod gets none from its submitter.
func DescribeArchive(
	ctx context.Context, directory string, commands [][]string, archive Archive, names []string,
) (spec *v1beta1.CodeSpec, missingFiles []string, err error) {
	spec = &v1beta1.CodeSpec{}
	for _, name := range ListCommandFiles(directory, commands) {
		if archive.HasFile(resolvePath(directory, name)) {
			spec.Files = append(spec.Files, name)
		}
	}
	roots := &v1beta1.CodeSpec{Directory: directory, Files: spec.Files}
	// A command such as make train, or an image's entrypoint, may run any of the files.
	if !slices.ContainsFunc(spec.Files, func(name string) bool { return !IsConfigFile(name) }) {
		roots.Files = slices.Clone(spec.Files)
		for _, name := range names {
			if isCode(name) && !slices.Contains(spec.Files, name) && archive.HasFile(resolvePath(directory, name)) {
				roots.Files = append(roots.Files, name)
			}
		}
	}
	found, err := readSnapshot(roots, map[string]bool{})
	if err != nil {
		return nil, nil, err
	}
	var sent snapshot
	for _, file := range found.files {
		if archive.HasFile(file.path) {
			sent.files = append(sent.files, file)
		} else {
			missingFiles = append(missingFiles, getRelativePath(directory, file.path))
		}
	}
	spec.Digest, spec.Commit = sent.getDigest(roots), readCommit(ctx, directory, sent.files)
	return spec, missingFiles, nil
}

// GetDigestOfNames returns the digest of an archive that is known only by the names of its Secrets.
func GetDigestOfNames(secretNames []string) string { return getDigestOfLines(secretNames) }

// ListCommandFiles returns the sorted paths of the existing programs, modules and configuration files that some commands name.
// The path of a file in directory is relative to it.
func ListCommandFiles(directory string, commands [][]string) (paths []string) {
	for _, command := range commands {
		for _, path := range findCommandFiles(directory, splitCommand(directory, command)) {
			paths = append(paths, getRelativePath(directory, path))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// ReadScripts returns the text of the source files that some commands run, without those that cannot be read.
func ReadScripts(directory string, commands [][]string) (scripts []string) {
	found, _ := readSnapshot(&v1beta1.CodeSpec{Directory: directory, Files: ListCommandFiles(directory, commands)}, map[string]bool{})
	for _, file := range found.files {
		if _, text, err := readSourceFile(file.path); err == nil {
			scripts = append(scripts, text)
		}
	}
	return scripts
}

// IsConfigFile reports whether a file is configuration, as opposed to a program.
func IsConfigFile(path string) bool { return hasExtension(path, configExtensions) }

func isCode(path string) bool {
	name := filepath.Base(path)
	isBuildInput := slices.Contains([]string{"Makefile", "justfile"}, name) || hasExtension(path, compiledExtensions)
	return isBuildInput || hasExtension(path, sourceExtensions) || IsConfigFile(path) && !outputName.MatchString(path)
}

var compiledExtensions = []string{".c", ".cc", ".cpp", ".cu", ".h", ".hpp", ".rs", ".java", ".scala", ".ipynb"}
