package tunespec

import (
	"cmp"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/configfile"
	"github.com/regatta-ml/regatta/internal/text/shell"
)

const (
	jsonMacro       = "${args_json}"
	jsonFileMacro   = "${args_json_file}"
	noEqualsMacro   = "${args_no_equals}"
	noBooleansMacro = "${args_no_boolean_flags}"
)

var (
	defaultSweepCommand = []string{"${env}", "${interpreter}", "${program}", "${args}"}
	// argumentPrefixes holds the macros that stand for one argument for each parameter, with the text before its name.
	argumentPrefixes = map[string]string{
		"${args}": "--", noEqualsMacro: "--", noBooleansMacro: "--",
		"${args_no_hyphens}": "", "${args_append_hydra}": "+", "${args_override_hydra}": "++",
	}
	variableMacroPattern = regexp.MustCompile(`\$\{envvar:([A-Za-z_]\w*)\}`)
	argumentMacroPattern = regexp.MustCompile(`\$\{args(_\w+)?\}`)
	wholeMacroPattern    = regexp.MustCompile(`^\$\{[^{}]*\}$`)
)

func isArgumentMacro(item string) bool {
	_, isKnown := argumentPrefixes[item]
	return isKnown
}

// setCommandAndParameters sets Command, Parameters and Config, which depend on one another.
func (s *sweep) setCommandAndParameters(parameters []*sweepParameter) {
	isFromFile := len(s.Command) == 0
	if isFromFile {
		s.Command = s.readCommand()
	}
	s.setParameters(parameters)
	if len(s.problems) > 0 {
		return
	}
	s.Config = &v1beta1.ConfigFile{Name: sweepConfigName, Content: configfile.FormatJSON(getBaseValues(parameters)) + "\n", WandB: true}
	s.noteUnpassedParameters()
	var command []string
	for _, item := range s.Command {
		command = append(command, s.expandItem(item, parameters, isFromFile)...)
	}
	if len(command) > 1 && command[0] == "env" && !strings.HasPrefix(command[1], "-") {
		command = command[1:]
	}
	if len(command) == 0 && len(s.problems) == 0 {
		s.problems.Addf("command", "it names no program; start it with ${interpreter} and ${program}")
	}
	s.Command = s.expandVariables(command)
}

func (s *sweep) readCommand() (command []string) {
	items, isList := s.fields.Get("command").([]any)
	if !isList && s.fields.Get("command") != nil {
		s.problems.Addf("command", "it must be a list with one item for each argument")
	}
	for _, item := range items {
		command = append(command, formatPythonString(item))
	}
	if len(command) == 0 {
		return defaultSweepCommand
	}
	return command
}

func (s *sweep) setParameters(parameters []*sweepParameter) {
	var unconditional, conditional []v1beta1.ParameterSpec
	for _, p := range listLeaves(parameters) {
		var formats []func(any) string
		if hasArguments := slices.ContainsFunc(s.Command, isArgumentMacro); hasArguments && p.key == p.name {
			formats = append(formats, formatPythonString)
		} else if hasArguments { // An agent passes a group as one dictionary.
			formats = append(formats, formatPythonRepr)
		}
		if slices.Contains(s.Command, jsonMacro) {
			formats = append(formats, configfile.FormatJSON)
		}
		// Only a parameter can fill in a placeholder, or a key in the user's own file.
		isInlined := len(p.values) == 1 && !s.usesPlaceholder(p.name) && !s.isFlagSet("config")
		if p.values != nil && !isInlined {
			s.setListSpec(p, formats)
		}
		switch {
		case p.spec == nil:
		case p.spec.When == nil:
			unconditional = append(unconditional, *p.spec)
		default:
			conditional = append(conditional, *p.spec)
		}
	}
	s.Parameters = slices.Concat(unconditional, conditional)
	if len(s.Parameters) == 0 && len(s.problems) == 0 {
		s.problems.Addf("parameters", "each is a constant, so there is nothing to tune; give one values or a range")
	}
}

func (s *sweep) noteUnpassedParameters() {
	passesAll := slices.ContainsFunc(s.Command, argumentMacroPattern.MatchString) || s.usesPlaceholder(configPlaceholder)
	if passesAll || s.isFlagSet("config") {
		return
	}
	var names []string
	for _, p := range s.Parameters {
		if !s.usesPlaceholder(p.Name) {
			names = append(names, p.Name)
		}
	}
	if len(names) > 0 {
		s.addNote("command", "it has no ${args}, so the program gets %s only through wandb.config", strings.Join(names, ", "))
	}
}

// expandItem returns the arguments that an item of a command stands for.
func (s *sweep) expandItem(item string, parameters []*sweepParameter, isFromFile bool) []string {
	switch {
	case item == "${env}":
		return []string{"env"}
	case item == "${interpreter}":
		if _, err := exec.LookPath("python"); err != nil && !s.UsesImage {
			return []string{"python3"}
		}
		return []string{"python"}
	case item == "${program}":
		return []string{s.readProgram()}
	case item == jsonMacro:
		return []string{s.escapeBraces(formatGroup(parameters, configfile.FormatJSON))}
	case item == jsonFileMacro && s.findParameter(configPlaceholder) != nil: // That parameter hides the placeholder.
		return []string{path.Join(wellknown.ConfigDirectory, sweepConfigName)}
	case item == jsonFileMacro:
		return []string{"{" + configPlaceholder + "}"}
	case isArgumentMacro(item):
		return s.expandArguments(item, parameters)
	case variableMacroPattern.MatchString(item):
	case wholeMacroPattern.MatchString(item) && isFromFile:
		s.addNote("command", "%s is not a macro of W&B, whose agent drops it too", item)
		return nil
	case argumentMacroPattern.MatchString(item):
		s.problems.Addf("command", "%s is filled in only as an item of its own", argumentMacroPattern.FindString(item))
	case isFromFile && wholeArgumentPattern.MatchString(item):
		name := wholeArgumentPattern.FindStringSubmatch(item)[1]
		if !slices.Contains(s.getPlaceholderNames(), name) {
			return []string{s.escapeBraces(item)}
		}
	}
	return []string{item}
}

func (s *sweep) readProgram() string {
	program, _ := s.fields.Get("program").(string)
	directory := filepath.Dir(s.path)
	switch {
	case program == "":
		s.problems.Addf("program", "missing; add it, or give a command after --, such as -- python train.py '${args}'")
	case !s.UsesImage && !pathExists(s.resolveCommandPath(program)) && pathExists(filepath.Join(directory, program)):
		s.problems.Addf("program", "%s is not in the working directory, but beside this file; add --code %s", program, shell.Quote(directory))
	}
	return program
}

func sortByKey(parameters []*sweepParameter) []*sweepParameter {
	return slices.SortedFunc(slices.Values(parameters), func(a, b *sweepParameter) int { return cmp.Compare(a.key, b.key) })
}

func (s *sweep) expandArguments(macro string, parameters []*sweepParameter) (arguments []string) {
	for _, p := range sortByKey(parameters) {
		option, value := argumentPrefixes[macro]+p.key, formatPlaceholder(p.name)
		if p.children != nil {
			value = formatGroup(p.children, formatPythonRepr)
		} else if p.spec == nil {
			value = formatPythonString(p.values[0])
		}
		switch {
		case macro == noEqualsMacro:
			arguments = append(arguments, option, s.escapeBraces(value))
		case macro != noBooleansMacro || !slices.ContainsFunc(p.values, isBoolean):
			arguments = append(arguments, s.escapeBraces(option+"="+value))
		case p.spec != nil && p.spec.IsBoolean():
			arguments = append(arguments, formatPlaceholder(p.name+switchSeparator+option))
		case p.spec != nil:
			s.problems.Addf("parameters."+p.name, "under %s, a list cannot mix booleans with other values; split the parameter", macro)
		case p.values[0] == true:
			arguments = append(arguments, option)
		}
	}
	return arguments
}

// formatGroup returns a dictionary of parameters in the syntax of format, with a placeholder for each that is searched.
func formatGroup(parameters []*sweepParameter, format func(any) string) string {
	var items []string
	for _, p := range sortByKey(parameters) {
		value := formatPlaceholder(p.name)
		switch {
		case p.children != nil:
			value = formatGroup(p.children, format)
		case p.spec == nil:
			value = format(p.values[0])
		case p.needsQuotes:
			value = format(value)
		}
		items = append(items, format(p.key)+": "+value)
	}
	return "{" + strings.Join(items, ", ") + "}"
}

// escapeBraces doubles the braces in an argument that convertArgument would take for a placeholder.
func (s *sweep) escapeBraces(argument string) string {
	isWhole := wholeArgumentPattern.MatchString(argument)
	return placeholderPattern.ReplaceAllStringFunc(argument, func(match string) string {
		name := placeholderPattern.FindStringSubmatch(match)[2]
		if name != "" && (isWhole || slices.Contains(s.getPlaceholderNames(), name)) {
			return strings.NewReplacer("{", "{{", "}", "}}").Replace(match)
		}
		return match
	})
}

// expandVariables leaves each ${envvar:NAME} to a shell in the trial, so that no value of the submitter's environment is stored.
func (s *sweep) expandVariables(command []string) []string {
	if !slices.ContainsFunc(command, variableMacroPattern.MatchString) {
		return command
	}
	words := []string{"exec"}
	if assignmentPattern.MatchString(command[0]) {
		words = append(words, "env")
	}
	for _, argument := range command {
		if templatePlaceholderPattern.FindString(argument) == argument && strings.Contains(argument, switchSeparator) {
			words = append(words, argument) // In quotes, a switch that is off would be an empty argument.
			continue
		}
		words = append(words, s.quoteWithVariables(argument))
	}
	return []string{"sh", "-c", strings.Join(words, " ")}
}

// quoteWithVariables returns the shell word for an argument. As under W&B, a variable that is not set gives its own name.
func (s *sweep) quoteWithVariables(argument string) (word string) {
	macros := variableMacroPattern.FindAllStringSubmatch(argument, -1)
	for i, literal := range variableMacroPattern.Split(argument, -1) {
		if literal != "" || argument == "" {
			word += shell.Quote(literal)
		}
		if i == len(macros) {
			break
		}
		name := macros[i][1]
		word += `"${` + name + "-" + name + `}"`
		_, isInherited := os.LookupEnv(name)
		isGiven := slices.ContainsFunc(s.Variables, func(variable Variable) bool { return variable.Name == name })
		if !isGiven && (!isInherited || s.UsesImage) {
			s.addNote("command", "unless the trial's environment has %s, such as from --env, the program gets that name, as under W&B", name)
		}
	}
	return word
}
