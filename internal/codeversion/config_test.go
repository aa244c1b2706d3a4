package codeversion

import (
	"slices"
	"testing"
)

func TestConfigReferencesAreCode(t *testing.T) {
	directory := t.TempDir()
	writeFiles(t, directory, map[string]string{"models.py": "", "unused.py": ""})
	command := ListConfigReferences(directory, "c.yaml", "class_path: models.Net\nroot: ${oc.env:DATA}\n")
	spec := describe(t, directory, map[string]string{"DATA": "a"}, command...)
	if files := listFiles(t, spec); !slices.Equal(files, []string{"models.py"}) || spec.EnvironmentDigest == "" {
		t.Errorf("expected models.py and a variable, actual %q and the spec %+v", files, spec)
	}
}
