package workload

import (
	"slices"
	"strings"

	"github.com/regatta-ml/regatta/internal/render/configfile"
)

// TuneSwitches lists the flags of regatta tune that take no value. The command's own tests keep it complete.
var TuneSwitches = []string{"--detach", "--dry-run", "--keep-results", "--replace", "--rerun-failed", "--retain"}

// tuneArguments is a recorded command line of regatta tune.
type tuneArguments struct {
	// items holds each flag with its value, the subcommand, and the path of a sweep file.
	items [][]string
	// program starts at -- or at the name of the program.
	program []string
}

func parseTuneArguments(arguments []string) (parsed tuneArguments) {
	positionalCount := 0
	for len(arguments) > 0 {
		first, length := arguments[0], 1
		isFlag := strings.HasPrefix(first, "-")
		isSweepFile := positionalCount == 1 && configfile.HasKnownFormat(first)
		hasAttachedValue := strings.Contains(first, "=") || !strings.HasPrefix(first, "--") && len(first) > 2
		switch {
		case first == "--", !isFlag && positionalCount > 0 && !isSweepFile:
			parsed.program = arguments
			return parsed
		case !isFlag:
			positionalCount++
		case !hasAttachedValue && len(arguments) > 1 && arguments[1] != "--" && !slices.Contains(TuneSwitches, first):
			length = 2
		}
		parsed.items, arguments = append(parsed.items, arguments[:length]), arguments[length:]
	}
	return parsed
}

// splitFlag returns the long name and the value of an item.
func splitFlag(item []string) (name, value string) {
	name, value, _ = strings.Cut(item[0], "=")
	if attached, isParam := strings.CutPrefix(item[0], "-p"); isParam {
		name, value = "--param", strings.TrimPrefix(attached, "=")
	}
	if len(item) > 1 {
		value = item[1]
	}
	return name, value
}

// setFlag replaces each flag of a name whose value starts with valuePrefix, or else appends one.
func (t *tuneArguments) setFlag(name, value, valuePrefix string) {
	isSet := false
	for i, item := range t.items {
		if itemName, itemValue := splitFlag(item); itemName == name && strings.HasPrefix(strings.ReplaceAll(itemValue, " ", ""), valuePrefix) {
			t.items[i], isSet = []string{name, value}, true
		}
	}
	if !isSet {
		t.items = append(t.items, []string{name, value})
	}
}

func (t *tuneArguments) removeFlags(names ...string) {
	t.items = slices.DeleteFunc(t.items, func(item []string) bool {
		name, _ := splitFlag(item)
		return slices.Contains(names, name)
	})
}

func (t *tuneArguments) getArguments() []string {
	return append(slices.Concat(t.items...), t.program...)
}
