package sidecar

import (
	"path/filepath"
	"testing"
)

func TestEachCompleteLineIsPrintedOnce(t *testing.T) {
	for _, c := range []struct {
		mode     string
		versions []string
		expected string
	}{
		{ModeText, []string{"loss=1\nloss=0.1", "loss=1\nloss=0.12\n", "loss=1\nloss=0.12\nloss=3"}, "loss=1\nloss=0.12\nloss=3"},
		{ModeText, []string{"loss=1\n", "loss=2\n", "", "loss=30\n"}, "loss=1\nloss=2\nloss=30\n"},
		{ModeJSON, []string{"{\"a\":0.3}\r\n{\"a\":0.\n{\"a\":\"0.2\"}\n{\"a\":0.1"}, "{\"a\":0.3}\r\n{\"a\":\"0.2\"}\n"},
	} {
		file := filepath.Join(t.TempDir(), "new", "metrics.log")
		if actual := pollVersions(t, newSource(c.mode, file, nil), file, c.versions...); actual != c.expected {
			t.Errorf("%q gave %q; expected %q", c.versions, actual, c.expected)
		}
	}
}
