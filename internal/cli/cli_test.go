package cli

import (
	"regexp"
	"strings"
	"testing"
)

func TestEveryCommandHasAnExampleWithItsOwnFlags(t *testing.T) {
	for _, cmd := range (&app{}).newRootCommand().Commands() {
		if !strings.Contains(cmd.Example, "regatta "+cmd.Name()) {
			t.Errorf("%s has no example", cmd.Name())
		}
		for _, m := range regexp.MustCompile(`regatta `+cmd.Name()+` [^|#\n]*`).FindAllString(strings.ReplaceAll(cmd.Example, "\\\n", ""), -1) {
			if err := cmd.ParseFlags(strings.Fields(strings.ReplaceAll(m, "'", ""))[2:]); err != nil {
				t.Errorf("%s: %v", m, err)
			}
		}
	}
}
