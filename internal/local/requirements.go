package local

import (
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// maxScriptSize is how much of a script is searched for programs and variables.
const maxScriptSize = 256 << 10

var (
	wordPattern       = regexp.MustCompile("[^\\s\"'`;|&()<>=,]+")
	identifierPattern = regexp.MustCompile(`[A-Za-z_]\w*`)
	shellPattern      = regexp.MustCompile(`^#!.*\b(ba|da|k|z)?sh\b`)
	// sessionVariablePattern matches the variables that describe a login or another job, on which no workload depends.
	sessionVariablePattern = regexp.MustCompile(`^(SSH|XDG|LC|TMUX|TERM|SLURM|PBS|MASTER|REGATTA|KATIB)(_|$)|` +
		`^(_|PWD|OLDPWD|SHLVL|SHELL|USER|LOGNAME|HOSTNAME|LANG|DISPLAY|COLUMNS|LINES|EDITOR|PAGER|` +
		`RANK|LOCAL_RANK|WORLD_SIZE|KUBECONFIG)$`)

	scriptExtensions = []string{".py", ".sh", ".bash", ".r", ".jl"}
	// implicitVariables affect a program whose source does not mention them.
	implicitVariables = []string{"PYTHONPATH", "LD_LIBRARY_PATH", "PYENV_VERSION", "CUDA_VISIBLE_DEVICES"}
)

// Requirements is what a workload's commands found in the context that ran them. A context that lacks one is likely to fail them all.
type Requirements struct {
	// Programs maps each name that PATH resolved to its path, which is relative if it is in the working directory.
	Programs map[string]string `json:"programs,omitempty"`
	// Scripts lists the scripts that the commands name.
	Scripts []string `json:"scripts,omitempty"`
	// Variables lists the names of the environment variables that were set, and that the commands or their scripts mention.
	Variables []string `json:"variables,omitempty"`
}

// FindRequirements returns what commands use of this context. Each of commands is an argument or shell text.
func (c SubmitterContext) FindRequirements(commands []string) Requirements {
	if len(commands) == 0 { // They are in another object, such as a ConfigMap.
		commands = []string{"python python3"}
	}
	dir, env := resolveLinks(string(c.Dir)), c.getVariables()
	found := Requirements{Programs: map[string]string{}}
	shellTexts, sources := slices.Clone(commands), slices.Concat(commands, implicitVariables)
	isVisited := map[string]bool{}
	for i := 0; i < len(shellTexts); i++ { // The list grows in the loop.
		for _, word := range wordPattern.FindAllString(shellTexts[i], -1) {
			if isVisited[word] {
				continue
			}
			isVisited[word] = true
			if path := findProgram(word, env["PATH"], dir); path != "" {
				found.Programs[word] = path
			}
			if source, shellText, isScript := readScript(dir, word); isScript {
				found.Scripts, sources, shellTexts = append(found.Scripts, word), append(sources, source), append(shellTexts, shellText)
			}
		}
	}
	for _, name := range identifierPattern.FindAllString(strings.Join(sources, " "), -1) {
		if env[name] != "" && !sessionVariablePattern.MatchString(name) && !slices.Contains(found.Variables, name) {
			found.Variables = append(found.Variables, name)
		}
	}
	return found
}

// ListUnmetRequirements describes each of required that this context lacks.
func (c SubmitterContext) ListUnmetRequirements(required Requirements) (problems []string) {
	dir, env := resolveLinks(string(c.Dir)), c.getVariables()
	for _, name := range slices.Sorted(maps.Keys(required.Programs)) {
		expected := resolvePath(dir, required.Programs[name])
		switch actual := findProgram(name, env["PATH"], dir); {
		case actual == "":
			problems = append(problems, fmt.Sprintf("%s was %s, and is not in PATH now", name, expected))
		case resolvePath(dir, actual) != expected:
			problems = append(problems, fmt.Sprintf("%s was %s, and is now %s", name, expected, resolvePath(dir, actual)))
		}
	}
	for _, name := range required.Scripts {
		if _, err := os.Stat(resolvePath(dir, name)); err != nil {
			problems = append(problems, resolvePath(dir, name)+" does not exist")
		}
	}
	for _, name := range required.Variables {
		if env[name] == "" {
			problems = append(problems, "the variable "+name+" was set, and is not now")
		}
	}
	return problems
}

func (c SubmitterContext) getVariables() map[string]string {
	variables := map[string]string{}
	for _, variable := range c.Env {
		name, value, _ := strings.Cut(string(variable), "=")
		variables[name] = value
	}
	return variables
}

func resolvePath(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// findProgram returns the path that a name has in searchPath, or "". It does not follow a link in the last element,
// because the interpreter of a virtual environment is a link to the system's.
func findProgram(name, searchPath, dir string) string {
	if strings.Contains(name, "/") {
		return ""
	}
	for _, entry := range filepath.SplitList(searchPath) {
		if _, err := exec.LookPath(filepath.Join(resolvePath(dir, entry), name)); err != nil {
			continue
		}
		path := filepath.Join(resolveLinks(resolvePath(dir, entry)), name)
		if relative, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(relative) {
			path = relative
		}
		return string([]rune(path)) // JSON makes the same replacement of invalid UTF-8.
	}
	return ""
}

// readScript reads the script that a word of a command names. shellText is the part of its source that can name programs.
func readScript(dir, word string) (source, shellText string, isScript bool) {
	path := resolvePath(dir, word)
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return "", "", false
	}
	extension := strings.ToLower(filepath.Ext(word))
	canRunDirectly := info.Mode()&0o100 != 0 && strings.Contains(word, "/")
	if !canRunDirectly && !slices.Contains(scriptExtensions, extension) {
		return "", "", false
	}
	file, err := os.Open(path)
	if err != nil {
		return "", "", false
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, maxScriptSize)) // A part of the script is better than none.
	source = string(data)
	firstLine, _, _ := strings.Cut(source, "\n")
	switch {
	case extension == ".sh", extension == ".bash", shellPattern.MatchString(firstLine):
		return source, source, true
	case canRunDirectly && strings.HasPrefix(firstLine, "#!"):
		return source, firstLine, true
	}
	return source, "", slices.Contains(scriptExtensions, extension)
}
