package shell

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// BuildCommand converts the marked items of a container's command and args into an argv.
//
// Katib joins the items with spaces under sh -c, and manifests rely on that. An item that is clearly shell syntax
// therefore keeps its meaning, and any other item is one argument. The result runs under a shell only if an item needs one.
func (v *Values) BuildCommand(items []string) ([]string, error) { return v.buildArgv(items, true) }

// BuildArguments is like BuildCommand for items that follow an image's entrypoint, where no shell can be prepended.
func (v *Values) BuildArguments(items []string) ([]string, error) { return v.buildArgv(items, false) }

// BuildLiteralCommand returns items as one argument each. Only a script that they pass to a shell is treated as shell syntax.
func (v *Values) BuildLiteralCommand(items []string) (argv []string, err error) {
	items = slices.DeleteFunc(slices.Clone(items), v.isAbsent)
	argv = make([]string, len(items))
	for i, item := range items {
		argv[i] = v.SubstitutePlain(item)
	}
	if i := findScriptIndex(items); i >= 0 {
		argv[i], err = v.SubstituteScript(items[i])
	}
	return argv, err
}

func (v *Values) buildArgv(items []string, includesProgram bool) ([]string, error) {
	items = slices.DeleteFunc(slices.Clone(items), v.isAbsent)
	scriptIndex := findScriptIndex(items)
	if scriptIndex >= 0 {
		items = normalizeKatibScript(items, scriptIndex)
		script, err := v.SubstituteScript(items[scriptIndex])
		if err != nil {
			return nil, err
		}
		items[scriptIndex] = v.markNestedScript(script)
	}

	var argv, shellWords []string // The result is argv if no item needs a shell, and is otherwise built from shellWords.
	needsShell, isCommandStart := false, includesProgram
	for i, item := range items {
		followsScript := scriptIndex >= 0 && i > scriptIndex
		isScriptArgument := followsScript && !needsShell && !operatorPattern.MatchString(item)
		if i == scriptIndex || isScriptArgument || !isShellSyntax(item, items[:i], isCommandStart) {
			argv, shellWords, isCommandStart = append(argv, v.SubstitutePlain(item)), append(shellWords, v.quoteMarked(item)), false
			continue
		}
		fields, isStatic := splitStaticFields(item, isCommandStart)
		for _, field := range slices.DeleteFunc(fields, v.isAbsent) {
			argv = append(argv, v.SubstitutePlain(field))
		}
		shellWords, needsShell = append(shellWords, strings.TrimSpace(item)), needsShell || !isStatic
		isLeadingAssignment := isCommandStart && isAssignmentOnly(item)
		isCommandStart = isLeadingAssignment || commandEndPattern.MatchString(item)
	}
	if !needsShell {
		return argv, nil
	}
	if !includesProgram {
		return nil, errors.New("args need a shell, but there is no command to run under one; add the image's entrypoint as command")
	}
	line, err := v.SubstituteScript(insertExec(strings.Join(shellWords, " ")))
	return []string{"sh", "-c", line}, err
}

// markNestedScript marks a substituted script as verbatim, except for the single quotes that an outer shell must escape.
func (v *Values) markNestedScript(script string) string {
	parts := strings.Split(script, "'")
	for i, part := range parts {
		parts[i] = v.MarkVerbatim(part)
	}
	return strings.Join(parts, "'")
}

var (
	shellNamePattern    = regexp.MustCompile(`^(ba|da|a|k|z)?sh$`)
	shellOptionPattern  = regexp.MustCompile(`^([-+][a-zA-Z]+|--[a-z]+)$`)
	positionalPattern   = regexp.MustCompile(`\$\{?[0-9@*#]`)
	commandEndPattern   = regexp.MustCompile(`(&&|\||;|(^|\s)&)\s*$`)
	quotedScriptPattern = regexp.MustCompile(`(?s)^(".*\s.*"|'.*\s.*')$`)
)

// findScriptIndex returns the index of the item that a shell in argv runs under -c, or -1.
func findScriptIndex(argv []string) int {
	for programIndex, program := range argv {
		if !shellNamePattern.MatchString(path.Base(program)) {
			continue
		}
		hasCommandOption := false
		i := programIndex + 1
		for ; i < len(argv) && shellOptionPattern.MatchString(argv[i]); i++ {
			if option := argv[i]; option[1] != '-' {
				hasCommandOption = hasCommandOption || strings.Contains(option, "c")
				if strings.HasSuffix(option, "o") {
					i++ // The option -o takes a name.
				}
			}
		}
		if i < len(argv) && argv[i] == "--" {
			i++
		}
		if hasCommandOption && i < len(argv) {
			return i
		}
	}
	return -1
}

// normalizeKatibScript rewrites the two forms of a script that work only because Katib joins the items.
func normalizeKatibScript(items []string, scriptIndex int) []string {
	script := items[scriptIndex]
	if prefix := items[:scriptIndex]; slices.Equal(prefix, []string{"sh", "-c"}) || slices.Equal(prefix, []string{"bash", "-c"}) {
		// The remaining items continue the script, unless it reads them as positional parameters.
		if len(items) > 3 && !positionalPattern.MatchString(script) {
			return append(items[:2], strings.TrimSpace(script)+" "+strings.Join(items[3:], " "))
		}
	} else if fields, _ := splitStaticFields(script, false); len(fields) == 1 && quotedScriptPattern.MatchString(script) {
		items[scriptIndex] = fields[0] // The script was quoted a second time, to stay one word after the join.
	}
	return items
}

// insertExec makes a simple command replace the shell, so that signals reach the program.
func insertExec(line string) string {
	call, _ := parseSimpleCommand(line)
	if call == nil || len(call.Args) == 0 || isBuiltin(call.Args[0].Lit()) {
		return line
	}
	offset := call.Args[0].Pos().Offset()
	return line[:offset] + "exec " + line[offset:]
}

// parseSimpleCommand returns the one command that line consists of, or nil.
func parseSimpleCommand(line string) (call *syntax.CallExpr, hasRedirect bool) {
	file, err := parseScript(line)
	if err != nil || len(file.Stmts) != 1 {
		return nil, false
	}
	statement := file.Stmts[0]
	if !statement.Background && !statement.Negated {
		call, _ = statement.Cmd.(*syntax.CallExpr)
	}
	return call, len(statement.Redirs) > 0
}

func isAssignmentOnly(item string) bool {
	call, _ := parseSimpleCommand(item)
	return call != nil && len(call.Args) == 0
}

// isBuiltin reports whether a command exists only inside a shell.
func isBuiltin(name string) bool {
	return slices.Contains([]string{
		".", ":", "alias", "cd", "command", "eval", "exec", "exit", "export", "read", "set", "source",
		"trap", "type", "ulimit", "umask", "unset", "wait",
	}, name)
}
