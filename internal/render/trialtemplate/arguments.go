package trialtemplate

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/text/shell"
)

var (
	// parameterToken stands for the value of the trial parameter of an index while a command is analysed. No shell treats it specially.
	parameterToken = regexp.MustCompile(`%regatta(\d+)%`)
	launcherName   = regexp.MustCompile(
		`^(python[\d.]*|torchrun|accelerate|deepspeed|horovodrun|mpirun|mpiexec|srun|uv|poetry|conda|(ba|z)?sh|Rscript|julia|node)$`)
	scriptName = regexp.MustCompile(`\.(py|sh|R|jl|js)$`)
	// keyValue matches an argument that names its own setting, as Hydra's model.lr=0.1 does.
	keyValue = regexp.MustCompile(`^[-+~\w./@]+=`)
	// configurationKey matches the first of two arguments such as SOLVER.BASE_LR 0.1.
	configurationKey = regexp.MustCompile(`^[A-Z][A-Z_\d]*(\.[A-Z_\d]+)+$`)
)

// RenderArguments returns the arguments with which the primary container's program receives some values, each with its option.
// omittedNames are the parameters that reach the trial in another way, such as a variable or an option of a launcher.
func (t *Template) RenderArguments(assignments []v1beta1.ParameterAssignment) (arguments, omittedNames []string, err error) {
	r := t.newRenderer(GetTrialName(t.experiment, 0), v1beta1.Params(assignments))
	r.isUnset = t.findUnsetParameters(assignments)
	words, err := r.selectParameterWords()
	if err != nil {
		return nil, nil, err
	}
	isIncluded := map[string]bool{}
	for _, word := range words {
		argument := parameterToken.ReplaceAllStringFunc(word, func(token string) string {
			declared := t.getTokenParameter(token)
			isIncluded[declared.Reference] = true
			return r.values[declared.Name]
		})
		if argument != "" || !t.isFlagToken(word) {
			arguments = append(arguments, argument)
		}
	}
	for _, p := range t.experiment.Spec.TrialTemplate.TrialParameters {
		isUnneeded := specReference.MatchString(p.Reference) || r.isInactive[p.Name] || r.isUnset[p.Name]
		if !isUnneeded && !isIncluded[p.Reference] && !slices.Contains(omittedNames, p.Reference) {
			omittedNames = append(omittedNames, p.Reference)
		}
	}
	return arguments, omittedNames, nil
}

func formatToken(index int) string { return fmt.Sprintf("%%regatta%d%%", index) }

// getTokenParameter returns the trial parameter that the first parameterToken in a word stands for, or the zero value.
func (t *Template) getTokenParameter(word string) v1beta1.TrialParameterSpec {
	declared := t.experiment.Spec.TrialTemplate.TrialParameters
	if groups := parameterToken.FindStringSubmatch(word); groups != nil {
		if index, err := strconv.Atoi(groups[1]); err == nil && index < len(declared) {
			return declared[index]
		}
	}
	return v1beta1.TrialParameterSpec{}
}

// isFlagToken reports whether a word is nothing but the token of an on/off flag.
func (t *Template) isFlagToken(word string) bool {
	return parameterToken.FindString(word) == word && isFlagParameter(t.experiment, t.getTokenParameter(word))
}

// isUnsetWord reports whether a word passes a parameter that the trial did not have.
func (r renderer) isUnsetWord(word shell.Word) bool {
	return r.isUnset[r.getTokenParameter(word.Text).Name]
}

func (t *Template) isOption(word string) bool {
	return commandLineFlag.MatchString(word) || t.isFlagToken(word)
}

// selectParameterWords returns, with tokens for the values, the selected arguments of the call that takes the most parameters.
func (r renderer) selectParameterWords() (selected []string, err error) {
	argv, err := r.renderTokenArgv()
	if err != nil {
		return nil, err
	}
	maxCount := 0
	for _, call := range shell.ListCalls(argv) {
		words := r.selectWords(getProgramArguments(call))
		tokens := slices.Compact(slices.Sorted(slices.Values(parameterToken.FindAllString(strings.Join(words, " "), -1))))
		isEcho := len(call) > 0 && slices.Contains([]string{"echo", "printf"}, call[0].Text)
		winsTie := len(tokens) == maxCount && !isEcho // Training usually comes after any preparation.
		if len(tokens) > maxCount || winsTie {
			selected, maxCount = words, len(tokens)
		}
	}
	return selected, nil
}

// renderTokenArgv returns the primary container's argv with a parameterToken for each value.
func (r renderer) renderTokenArgv() ([]string, error) {
	container := r.config.findPrimaryContainer(r.getUnrenderedSpec())
	if container == nil {
		return nil, errNoPrimaryContainer
	}
	r.values = maps.Clone(r.values)
	for index, p := range r.experiment.Spec.TrialTemplate.TrialParameters {
		if !specReference.MatchString(p.Reference) {
			r.values[p.Name] = formatToken(index)
		}
	}
	// The other fields are left out, since one that takes a number would reject a token.
	fields := map[string]any{}
	copyFields(fields, container, "name", "command", "args", "env")
	rendered, err := r.renderObject(fields, []string{"containers", ""}, "")
	if err != nil {
		return nil, err
	}
	call := getInvocation(rendered)
	if call.usesEntrypoint {
		return append([]string{"entrypoint"}, call.argv...), nil
	}
	return call.argv, nil
}

// getProgramArguments returns the words of a call that follow its script or module, or else its program.
func getProgramArguments(call []shell.Word) []shell.Word {
	start := slices.IndexFunc(call, func(word shell.Word) bool {
		return !slices.Contains([]string{"env", "exec", "time"}, path.Base(word.Text)) && !keyValue.MatchString(word.Text)
	})
	if start < 0 {
		return nil
	}
	if launcherName.MatchString(path.Base(call[start].Text)) {
		for i := start + 1; i < len(call); i++ {
			isModule := call[i-1].Text == "-m" && !strings.HasPrefix(call[i].Text, "torch.distributed.")
			if isModule || scriptName.MatchString(call[i].Text) {
				return call[i+1:]
			}
		}
	}
	return call[start+1:]
}

// selectWords returns the words that hold a parameter, with the option that each belongs to and that option's other values.
func (r renderer) selectWords(words []shell.Word) (selected []string) {
	for start := 0; start < len(words); {
		end := r.findGroupEnd(words, start)
		group := slices.DeleteFunc(slices.Clone(words[start:end]), r.isUnsetWord)
		hasParameter := slices.ContainsFunc(group, func(word shell.Word) bool { return parameterToken.MatchString(word.Text) })
		if hasParameter && !slices.ContainsFunc(group, func(word shell.Word) bool { return !word.IsStatic }) {
			for _, word := range group {
				selected = append(selected, word.Text)
			}
		}
		start = end
	}
	return selected
}

// findGroupEnd returns the index after the values of the option at start. Only the program knows how many an option takes,
// so it is given one, and then all that follow if they are numbers or parameters, as in --betas 0.9 0.999.
func (t *Template) findGroupEnd(words []shell.Word, start int) int {
	isListItem := func(text string) bool {
		_, err := strconv.ParseFloat(text, 64)
		isValueToken := text != "" && parameterToken.FindString(text) == text && !t.isFlagToken(text)
		return err == nil || isValueToken
	}
	first, end := words[start].Text, start+1
	isBareOption := commandLineFlag.MatchString(first) && !strings.Contains(first, "=")
	takesValue := isBareOption || configurationKey.MatchString(first)
	if !takesValue || end == len(words) || t.isOption(words[end].Text) {
		return end
	}
	end++
	for end < len(words) && isListItem(words[end-1].Text) && isListItem(words[end].Text) {
		end++
	}
	return end
}
