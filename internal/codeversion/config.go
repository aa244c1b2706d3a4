package codeversion

import "path/filepath"

// ListConfigReferences returns the local files and the variables that the text of a configuration file names, as a command for Describe.
// A trial's copy of that file is not in the directory, so its own command leads to none of them.
func ListConfigReferences(directory, name, content string) []string {
	words := findReferences(directory, []string{filepath.Join(directory, "src")}, filepath.Join(directory, name), content)
	return append(words, variableLookup.FindAllString(content, -1)...)
}
