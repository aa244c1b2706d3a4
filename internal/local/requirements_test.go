package local

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// createProject returns a directory with a virtual environment whose python is a link to that in system, and some scripts.
func createProject(t testing.TB) string {
	t.Helper()
	dir := resolveLinks(t.TempDir())
	var errs []error
	for name, content := range map[string]string{
		"system/python": "", "venv/activate": "", "data.txt": "python $DATA",
		"train.py": "#!/usr/bin/env python\nimport os\nos.environ['API_TOKEN'], os.environ.get('UNSET'), os.environ['TERM']\n",
		"run.sh":   "python train.py --data $DATA\n",
	} {
		path := filepath.Join(dir, name)
		errs = append(errs, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o700))
	}
	if err := errors.Join(append(errs, os.Symlink("../system/python", filepath.Join(dir, "venv/python")))...); err != nil {
		t.Fatal(err)
	}
	return dir
}

func newSubmitterContext(dir, variables string) SubmitterContext {
	submitter := SubmitterContext{Dir: []byte(dir)}
	for variable := range strings.FieldsSeq(strings.ReplaceAll(variables, "DIR", dir)) {
		submitter.Env = append(submitter.Env, []byte(variable))
	}
	return submitter
}

const originalVariables = "PATH=DIR/venv:DIR/system API_TOKEN=secret DATA=/data TERM=xterm OTHER=1"

func TestUnmetRequirements(t *testing.T) {
	dir := createProject(t)
	const (
		withoutVenv, withoutVariables = "PATH=DIR/system API_TOKEN=other DATA=/data", "PATH=DIR/venv"
		otherPython                   = "python was DIR/venv/python, and is now DIR/system/python"
		missingToken                  = "the variable API_TOKEN was set, and is not now"
	)
	for _, c := range []struct{ command, variables, expected string }{
		{"python train.py", originalVariables, ""},
		{"python train.py", withoutVenv, otherPython},
		{"cd . && python train.py | cat", withoutVenv, otherPython},
		{"./train.py", withoutVenv, otherPython},
		{"sh run.sh", withoutVenv, otherPython},
		{"", withoutVenv, otherPython},
		{"venv/python train.py", withoutVenv, ""},
		{"cat data.txt", "PATH=DIR/system", ""},
		{"python -V", "PATH=/absent", "python was DIR/venv/python, and is not in PATH now"},
		{"python train.py", withoutVariables, missingToken},
		{"sh run.sh", withoutVariables, "the variable DATA was set, and is not now; " + missingToken},
	} {
		required := newSubmitterContext(dir, originalVariables).FindRequirements(strings.Fields(c.command))
		actual := strings.Join(newSubmitterContext(dir, c.variables).ListUnmetRequirements(required), "; ")
		if expected := strings.ReplaceAll(c.expected, "DIR", dir); actual != expected {
			t.Errorf("%q with %s gave %q, expected %q", c.command, c.variables, actual, expected)
		}
	}
}

func TestRequirementsFollowACopiedProject(t *testing.T) {
	required := newSubmitterContext(createProject(t), originalVariables).FindRequirements([]string{"python", "train.py"})
	copied := createProject(t)
	if problems := newSubmitterContext(copied, originalVariables).ListUnmetRequirements(required); len(problems) > 0 {
		t.Errorf("got %q in a complete copy", problems)
	}
	checkNoError(t, os.Remove(filepath.Join(copied, "train.py")))
	problems := newSubmitterContext(copied, originalVariables).ListUnmetRequirements(required)
	if expected := copied + "/train.py does not exist"; strings.Join(problems, "; ") != expected {
		t.Errorf("got %q, expected %q", problems, expected)
	}
}

// checkOwnRequirementsAreMet checks that a context is never rejected for a command that it has run.
func checkOwnRequirementsAreMet(t rapid.TB, dir, command string) {
	submitter := newSubmitterContext(dir, originalVariables)
	if problems := submitter.ListUnmetRequirements(submitter.FindRequirements([]string{command})); len(problems) > 0 {
		t.Fatalf("%q gave %q", command, problems)
	}
}

func TestAContextMeetsItsOwnRequirements(t *testing.T) {
	dir := createProject(t)
	words := rapid.SampledFrom([]string{"python", "./", "train.py", "run.sh", "venv", "..", " ", "'", "$", "DATA", "=", "\xff", "\x00"})
	for seed := range 200 {
		checkOwnRequirementsAreMet(t, dir, strings.Join(rapid.SliceOf(words).Example(seed), ""))
	}
}

func FuzzFindRequirements(f *testing.F) {
	dir := createProject(f)
	f.Add("DATA=1 sh run.sh && ./train.py")
	f.Fuzz(func(t *testing.T, command string) {
		if strings.Contains(strings.ReplaceAll(command, "./", ""), "/") || strings.Contains(command, "..") {
			t.Skip("The command could name a file outside the test's directory.")
		}
		checkOwnRequirementsAreMet(t, dir, command)
	})
}

func TestSessionRecordKeepsAFailureButNoValueOfAVariable(t *testing.T) {
	dir, state := createProject(t), createState(t)
	required := newSubmitterContext(dir, originalVariables).FindRequirements([]string{"python", "train.py"})
	checkNoError(t, state.WriteSessionRecord("1", SessionRecord{Dir: []byte(dir), Engine: "podman", Requirements: required}))
	before, err := os.ReadFile(state.getSessionRecordPath("1"))
	checkNoError(t, err)
	if !strings.Contains(string(before), "API_TOKEN") || strings.Contains(string(before), "secret") {
		t.Errorf("the record is %.500s", before)
	}

	file, err := state.OpenSessionFile(t.Context(), "1")
	moved := State(filepath.Join(t.TempDir(), "moved"))
	checkNoError(t, err, os.Rename(string(state), string(moved)), file.Close(errors.New("line 1\nline 2"+strings.Repeat("!", maxFailureSize))))
	record, err := moved.ReadSessionRecord("1")
	info, statErr := os.Stat(moved.getSessionRecordPath("1"))
	checkNoError(t, err, statErr)
	if !strings.HasPrefix(record.Failure, "line 1\nline 2!") || record.Engine != "podman" || info.Size() != int64(len(before)) {
		t.Errorf("got the failure %.20q and the engine %q in %d bytes, expected %d", record.Failure, record.Engine, info.Size(), len(before))
	}
	checkNoError(t, moved.RemoveSessionRecord("1"), moved.RemoveSessionRecord("1"))
	if _, err := moved.ReadSessionRecord("1"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v after the removal", err)
	}
}

func TestFindDirectoryFollowsOnlyAWholeProject(t *testing.T) {
	original, copied, empty := createProject(t), createProject(t), resolveLinks(t.TempDir())
	record := SessionRecord{Dir: []byte(original), StatePath: []byte(original + "/.regatta")}
	record.Requirements.Scripts = []string{"train.py"}
	for state, expected := range map[string]string{
		original + "/.regatta": original, copied + "/.regatta": copied, copied + "/renamed": original, empty + "/.regatta": original,
	} {
		if actual := State(state).FindDirectory(record); actual != expected {
			t.Errorf("the state directory %s gave %s, expected %s", state, actual, expected)
		}
	}
}

func TestVersionErrorNamesTheBackgroundProcesses(t *testing.T) {
	state := createState(t)
	startMockCluster(t, state, `{"inode":"`+state.Inode()+`","detachedPIDs":[41,42]}`)
	checkNoError(t, os.Mkdir(state.Path(lockFile), 0o700)) // This prevents the start of a real cluster.
	if _, err := Connect(t.Context(), state, func(string) {}); err == nil || !strings.Contains(err.Error(), "`kill 41 42`") {
		t.Errorf("got %v; expected the command that stops the detached work", err)
	}
}
