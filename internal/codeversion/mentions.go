package codeversion

import (
	"slices"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// Mentions reports whether any file of the code of a command that runs in directory contains text.
func Mentions(directory string, command []string, text string) bool {
	spec := &v1beta1.CodeSpec{Directory: directory, Files: findCommandFiles(directory, splitCommand(directory, command))}
	found, _ := readSnapshot(spec, map[string]bool{}) // A file that cannot be read mentions nothing.
	return slices.ContainsFunc(found.files, func(file sourceFile) bool {
		_, content, _ := readSourceFile(file.path)
		return strings.Contains(content, text)
	})
}
