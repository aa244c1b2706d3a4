package codeversion

import (
	"fmt"
	"regexp"
)

var (
	// variableLookup matches os.environ["X"], os.environ.get("X"), getenv("X"), ENV["X"], $ENV{X}, process.env.X and ${oc.env:X}.
	variableLookup = regexp.MustCompile(`(?:(?:environ(?:\.get)?|[gG]etenv|\bENV)\s*[\[({]\s*["']?|process\.env\.|oc\.env:)([A-Za-z_]\w*)`)
	shellVariable  = regexp.MustCompile(`\$\{?([A-Za-z_]\w*)`)
	// ignoredVariable matches credentials, whose digests must not be stored, and what describes the session or the machine.
	ignoredVariable = regexp.MustCompile(`(?i)TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|(^|_)(KEY|PASS|PROXY|PORT|PID|RANK|URI|URL|DSN)($|_)|_NUM_THREADS$|` +
		`^(SLURM|PBS|LSB|SGE|MASTER|OMPI|NCCL|CUDA|SSH|XDG|LC|CONDA|WANDB|TMUX|REGATTA|KATIB)_|` +
		`^(_|HOME|PATH|PWD|OLDPWD|SHLVL|SHELL|TERM|TMUX|USER|LOGNAME|HOSTNAME|LANG|DISPLAY|COLUMNS|LINES|TMP|TEMP|TMPDIR|` +
		`PYTHONPATH|LD_LIBRARY_PATH|VIRTUAL_ENV|WORLD_SIZE|KUBECONFIG)$`)
)

// addVariables adds the names of the environment variables that a text reads.
func addVariables(names map[string]bool, text string, isShell bool) {
	matches := variableLookup.FindAllStringSubmatch(text, -1)
	if isShell {
		matches = append(matches, shellVariable.FindAllStringSubmatch(text, -1)...)
	}
	for _, match := range matches {
		names[match[1]] = true
	}
}

// getEnvironmentDigest returns "" if none of the variables is set.
func getEnvironmentDigest(names map[string]bool, lookupEnv func(string) (string, bool)) string {
	var lines []string
	for name := range names {
		if value, isSet := lookupEnv(name); isSet && !ignoredVariable.MatchString(name) {
			lines = append(lines, fmt.Sprintf("%s=%q", name, value))
		}
	}
	if len(lines) == 0 {
		return ""
	}
	return getDigestOfLines(lines)
}
