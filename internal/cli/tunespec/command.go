package tunespec

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/regatta-ml/regatta/internal/text/shell"
)

var (
	// placeholderPattern captures the NAME of {{NAME}}, which is an escaped {NAME}, and then that of {NAME} or the habitual ${NAME}.
	placeholderPattern = regexp.MustCompile(`\{\{(` + namePattern + `)\}\}|\$?\{(` + namePattern + `)\}`)
	// argumentPlaceholderPattern is placeholderPattern with a third and a fourth group, for the parts of a switch, {NAME:TEXT}.
	argumentPlaceholderPattern = regexp.MustCompile(placeholderPattern.String() + `|\$?\{(` + namePattern + `):([^{}]+)\}`)
	// wholeArgumentPattern matches an argument, or the value of a flag, that is exactly one {NAME} or {{NAME}}.
	wholeArgumentPattern = regexp.MustCompile(`^(?:[-+\w.]+=)?(?:\{(` + namePattern + `)\}|\{\{` + namePattern + `\}\})$`)
	assignmentPattern    = regexp.MustCompile(`^[A-Za-z_]\w*=`)
	flagPattern          = regexp.MustCompile(`^--?[A-Za-z]`)
	// sourceCodePattern matches a word whose braces probably belong to another language.
	sourceCodePattern = regexp.MustCompile(`[\s(;]`)
)

// normalizeCommand returns a command whose first item is a program.
func normalizeCommand(command []string) []string {
	switch {
	case len(command) == 1 && strings.ContainsFunc(command[0], unicode.IsSpace):
		return []string{"sh", "-c", command[0]}
	case assignmentPattern.MatchString(command[0]):
		return append([]string{"env"}, command...)
	}
	return command
}

// convertCommand replaces each placeholder with that of a trial template. Other braces belong to the program.
func (o Options) convertCommand() ([]string, error) {
	command := normalizeCommand(o.Command)
	converted := make([]string, len(command))
	for i, argument := range command {
		var err error
		if converted[i], err = o.convertArgument("the command", argument); err != nil {
			return nil, err
		}
	}
	return converted, nil
}

// convertArgument converts the placeholders of one argument. subject names its location in an error.
func (o Options) convertArgument(subject, argument string) (converted string, err error) {
	names := o.getPlaceholderNames()
	whole := wholeArgumentPattern.FindStringSubmatch(argument)
	if whole != nil && whole[1] != "" && !slices.Contains(names, whole[1]) {
		return "", newUnknownParameterError(subject, whole[1])
	}
	converted = argumentPlaceholderPattern.ReplaceAllStringFunc(argument, func(match string) string {
		groups := argumentPlaceholderPattern.FindStringSubmatch(match)
		escapedName, name, switchName, switchText := groups[1], groups[2], groups[3], groups[4]
		// Only a parameter can be written ${NAME}. ${output_dir} is a variable of a shell, or an interpolation of Hydra.
		isVariable := match[0] == '$' && o.findParameter(name) == nil
		switch {
		case escapedName != "" && whole != nil, slices.Contains(names, escapedName):
			return "{" + escapedName + "}"
		case isVariable:
			return match
		case slices.Contains(names, name):
			return formatPlaceholder(name)
		case switchName != "" && o.isSwitch(switchName):
			if strings.ContainsFunc(switchText, unicode.IsSpace) {
				err = fmt.Errorf("%s has %s, but a switch is one argument; write one {%s:…} for each", subject, match, switchName)
			}
			return formatPlaceholder(switchName + switchSeparator + switchText)
		case flagPattern.MatchString(switchText):
			err = fmt.Errorf("%s has the switch %s, which needs --param %s=true,false", subject, match, switchName)
		}
		return match
	})
	return converted, err
}

func newUnknownParameterError(subject, name string) error {
	if name == configPlaceholder {
		return fmt.Errorf("%s has {%s}, but there is no --config FILE; add it, or write {{%[2]s}} for the text itself", subject, name)
	}
	return fmt.Errorf("%s has {%s}, but there is no --param %[2]s; add one, or write {{%[2]s}} for the text itself", subject, name)
}

// GetWarnings returns a sentence for each {NAME} inside an argument that is not filled in, and so may be a typo.
func (o Options) GetWarnings() (warnings []string) {
	names := o.getPlaceholderNames()
	for _, call := range shell.ListCalls(normalizeCommand(o.Command)) {
		if len(call) == 0 || slices.Contains([]string{"awk", "gawk", "jq", "sed"}, path.Base(call[0].Text)) {
			continue
		}
		for _, word := range call {
			if sourceCodePattern.MatchString(word.Text) {
				continue
			}
			for _, groups := range placeholderPattern.FindAllStringSubmatch(word.Text, -1) {
				if match, name := groups[0], groups[2]; name != "" && match[0] != '$' && !slices.Contains(names, name) {
					warnings = append(warnings, fmt.Sprintf("%s in %q is not filled in, so every trial gets that text; the placeholders are {%s}",
						match, word.Text, strings.Join(names, "}, {")))
				}
			}
		}
	}
	return slices.Compact(warnings)
}
