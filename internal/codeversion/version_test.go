package codeversion

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

func writeFiles(t testing.TB, directory string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(directory, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
}

func describe(t testing.TB, directory string, environment map[string]string, command ...string) *v1beta1.CodeSpec {
	t.Helper()
	spec, err := Describe(t.Context(), directory, [][]string{command}, func(name string) (string, bool) {
		value, isSet := environment[name]
		return value, isSet
	})
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func listFiles(t testing.TB, spec *v1beta1.CodeSpec) []string {
	t.Helper()
	if spec == nil {
		return nil
	}
	found, err := readSnapshot(spec, map[string]bool{})
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, file := range found.files {
		names = append(names, getRelativePath(spec.Directory, file.path))
	}
	return names
}

func TestTheCodeIsWhatTheCommandUses(t *testing.T) {
	directory := t.TempDir()
	writeFiles(t, directory, map[string]string{
		"train.py": "\ufeffimport os, data as d\r\nfrom models import (\n  net,\n)\n# plot.py draws the curves\n" +
			"cfg = load('defaults.yaml')\njson.dump(r, open('used_config.json', 'w'))\nrows = load('rows.json')\n",
		"data.py": "", "plot.py": "", "defaults.yaml": "", "used_config.json": "", "rows.json": "", "results.json": "", "final.json": "", "a.log": "",
		"models/__init__.py": "", "models/net.py": "from .layers import Block\nfrom .. import data", "models/layers.py": "", "models/unused.py": "",
		"run.sh": ". \"$(dirname \"$0\")/lib.sh\"\necho lr: 1 > generated.yaml\npython -m pkg.fit", "lib.sh": "", "generated.yaml": "",
		"src/pkg/__init__.py": "", "src/pkg/fit.py": "", "fit": "#!/bin/sh\n", "my script.R": `source("util.R")`, "util.R": "",
		"app/main.py":            `@hydra.main(config_path="conf", config_name="config")`,
		"app/conf/config.yaml":   "",
		"app/conf/model/a.yaml":  "_target_: models.layers.Block",
		"app/outputs/hydra.yaml": "", ".venv/pyvenv.cfg": "", ".venv/bin/python": "\x7fELF",
	})
	for command, expected := range map[string]string{
		"python3|train.py|--lr|1":  "data.py defaults.yaml models/__init__.py models/layers.py models/net.py train.py",
		"bash|run.sh":              "lib.sh run.sh src/pkg/__init__.py src/pkg/fit.py",
		"sh|-c|cd src && ../fit>x": "fit",
		"Rscript|my script.R":      "my script.R util.R",
		"python|app/main.py":       "app/conf/config.yaml app/conf/model/a.yaml app/main.py models/__init__.py models/layers.py",
		".venv/bin/python|data.py|--config=defaults.yaml|--save-to|final.json|results.json": "data.py defaults.yaml",
		"cat|a.log": "",
	} {
		if actual := strings.Join(listFiles(t, describe(t, directory, nil, strings.Split(command, "|")...)), " "); actual != expected {
			t.Errorf("%s uses %q; expected %q", command, actual, expected)
		}
	}
}

func TestTheDigestFollowsTheCodeAndTheVariablesThatItReads(t *testing.T) {
	files := map[string]string{"train.py": "import model\nos.environ.get('OFFSET'); os.environ['API_KEY']", "model.py": "a", "plot.py": "a"}
	directory, copied := t.TempDir(), t.TempDir()
	writeFiles(t, directory, files)
	writeFiles(t, copied, files)
	spec := describe(t, directory, map[string]string{"OFFSET": "0"}, "python", "train.py")
	if other := describe(t, copied, map[string]string{"OFFSET": "0", "API_KEY": "k", "EDITOR": "vi"}, "python", "train.py"); other.Digest != spec.Digest {
		t.Error("the directory, a credential or a variable that the code does not read has changed the digest")
	}
	if other := describe(t, directory, map[string]string{"OFFSET": "1"}, "python", "train.py"); other.Digest == spec.Digest {
		t.Error("OFFSET has not changed the digest")
	}
	var reader Reader
	for _, step := range []struct {
		name, text string
		isSame     bool
	}{{"plot.py", "bb", true}, {"model.py", "bb", false}, {"model.py", "a", true}} {
		writeFiles(t, directory, map[string]string{step.name: step.text})
		if version, err := reader.Read(t.Context(), spec); err != nil || (version.Digest == spec.Digest) != step.isSame {
			t.Errorf("with %+v the digest is %s (%v), and was %s", step, version.Digest, err, spec.Digest)
		}
	}
}

func TestTheCommitSaysWhetherTheCodeDiffersFromIt(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	directory := t.TempDir()
	writeFiles(t, directory, map[string]string{"train.py": "a", "notes.txt": "a"})
	script := exec.CommandContext(t.Context(), "sh", "-c",
		"git init -q && git add . && git -c user.name=t -c user.email=t@example.com -c commit.gpgsign=false commit -qm t && git rev-parse HEAD")
	script.Dir = directory
	output, err := script.Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range [][2]string{{"notes.txt", ""}, {"train.py", "-dirty"}} {
		writeFiles(t, directory, map[string]string{step[0]: "edited"})
		if actual, expected := describe(t, directory, nil, "python", "train.py").Commit, strings.TrimSpace(string(output))+step[1]; actual != expected {
			t.Errorf("after an edit to %s the commit is %q; expected %q", step[0], actual, expected)
		}
	}
}

func TestTheCodeIsExactlyTheModulesThatAreImported(t *testing.T) {
	const moduleCount = 8
	forms := []string{"import m%d\n", "import os, m%d as m\r\n", "from m%d import a, b\n", "def f():\n\timport m%d\n", "try: from m%d import *\n"}
	for seed := range uint64(30) {
		rng, directory := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		files, imports := map[string]string{}, map[int][]int{}
		for i := range moduleCount {
			text := fmt.Sprintf("# import m%d\n", rng.IntN(moduleCount))
			for range rng.IntN(3) {
				target := rng.IntN(moduleCount)
				imports[i] = append(imports[i], target)
				text += fmt.Sprintf(forms[rng.IntN(len(forms))], target)
			}
			files[fmt.Sprintf("m%d.py", i)] = text
		}
		writeFiles(t, directory, files)
		var expected []string
		for queue := []int{0}; len(queue) > 0; queue = queue[1:] {
			if name := fmt.Sprintf("m%d.py", queue[0]); !slices.Contains(expected, name) {
				expected, queue = append(expected, name), append(queue, imports[queue[0]]...)
			}
		}
		slices.Sort(expected)
		if actual := listFiles(t, describe(t, directory, nil, "python", "m0.py")); !slices.Equal(actual, expected) {
			t.Errorf("seed %d: the code is %v; expected %v", seed, actual, expected)
		}
	}
}

func FuzzReferences(f *testing.F) {
	directory := f.TempDir()
	writeFiles(f, directory, map[string]string{"a.py": "", "pkg/__init__.py": "", "conf.yaml": ""})
	f.Add("import a\nfrom .pkg import (b,\nopen('conf.yaml')", false)
	f.Add("cd pkg; python -m pkg > conf.yaml", true)
	f.Fuzz(func(t *testing.T, text string, isShell bool) {
		name := map[bool]string{false: "main.py", true: "main.sh"}[isShell]
		text = strings.ReplaceAll(text, "config_path", "") // It could name any directory of the machine.
		for _, path := range findReferences(directory, []string{directory}, filepath.Join(directory, name), text) {
			if !isRegularFile(path) {
				t.Errorf("%q is not a regular file", path)
			}
		}
	})
}
