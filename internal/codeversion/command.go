package codeversion

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	sourceExtensions = []string{".py", ".sh", ".bash", ".zsh", ".r", ".jl", ".pl", ".rb", ".js", ".mjs", ".ts", ".lua", ".m", ".go"}
	configExtensions = []string{".yaml", ".yml", ".toml", ".json", ".jsonnet", ".cfg", ".ini", ".gin", ".conf"}

	// A file that trials write must not count as code, or each trial would outdate the one before it.
	outputName = regexp.MustCompile(`(?i)result|metric|history|score|summary|report|best|cache|(^|[^a-z])(out|output|log|state|stats)s?([^a-z]|$)`)
	outputFlag = regexp.MustCompile(`(?i)^(>|tee|-o|-?-?\S*(out|save|log|write|dump|export|result|metric)\S*)$`)

	commandWord = regexp.MustCompile("[^\\s\"'`;|&()<>=,]+|>")
)

func hasExtension(path string, extensions []string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(path)))
}

func isRegularFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// splitCommand returns the words of a command, with shell text and --flag=value split up. An argument that is the path of a file stays whole.
func splitCommand(directory string, command []string) (words []string) {
	for _, argument := range command {
		if isRegularFile(resolvePath(directory, argument)) {
			words = append(words, argument)
		} else {
			words = append(words, commandWord.FindAllString(argument, -1)...)
		}
	}
	return words
}

// findCommandFiles returns the paths of the programs, modules and configuration files that the words of a command name.
func findCommandFiles(directory string, words []string) (paths []string) {
	current, previous := directory, ""
	for _, word := range words {
		path := resolvePath(current, word)
		switch {
		case previous == "cd":
			current = path
		case previous == "-m":
			paths = append(paths, findModuleFiles([]string{current, filepath.Join(current, "src")}, word+".__main__")...)
		case previous == ">" || !isRegularFile(path):
		case hasExtension(path, sourceExtensions) || isLocalProgram(directory, path):
			paths = append(paths, path)
		case hasExtension(path, configExtensions) && !outputFlag.MatchString(previous) && !outputName.MatchString(filepath.Base(path)):
			paths = append(paths, path)
		}
		previous = word
	}
	return paths
}

// isLocalProgram reports whether a file in the directory is a script or a compiled program, and not a virtual environment's.
// It goes by content, since on some file systems every file is executable.
func isLocalProgram(directory, path string) bool {
	isInstalled := isRegularFile(filepath.Join(path, "..", "..", "pyvenv.cfg")) || filepath.IsAbs(getRelativePath(directory, path))
	if isInstalled {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	magic, _ := io.ReadAll(io.LimitReader(file, 4)) // A file that cannot be read matches no prefix.
	const elf, machO = "\x7fELF", "\xcf\xfa\xed\xfe"
	return slices.ContainsFunc([]string{"#!", elf, machO}, func(prefix string) bool { return strings.HasPrefix(string(magic), prefix) })
}
