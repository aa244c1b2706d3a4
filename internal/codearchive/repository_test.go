package codearchive

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func newRepository(t *testing.T, names ...string) project {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	p := newProject(t, names...)
	p.runGit(".", "init")
	return p
}

func (p project) runGit(directory string, args ...string) {
	p.Helper()
	cmd := exec.CommandContext(p.Context(), "git", append([]string{"-c", "user.name=a", "-c", "user.email=a@example.org"}, args...)...)
	cmd.Dir = p.getPath(directory)
	if output, err := cmd.CombinedOutput(); err != nil {
		p.Fatalf("git %q: %v\n%s", args, err, output)
	}
}

func TestFilesThatGitIgnoresAreNotSent(t *testing.T) {
	p := newRepository(t, "top.py", "src/tracked.py", "src/untracked.py", "src/deleted.py", "src/by-parent.log", "src/forced.log",
		"src/by-info", "src/by-global", "src/.env", "src/tracked.env", "src/.regatta/tracked")
	p.writeFile(".gitignore", "*.log\n")
	p.writeFile(".git/info/exclude", "by-info\n")
	p.writeFile(filepath.Join(p.home, "excludes"), "by-global\n")
	p.runGit(".", "config", "--global", "core.excludesFile", "~/excludes")
	p.runGit("src", "add", "--force", "tracked.py", "deleted.py", "forced.log", "tracked.env", ".regatta/tracked")
	p.requireNoError(os.Remove(p.getPath("src/deleted.py")))
	p.expectSentFiles(p.mustPack("src"), "tracked.py untracked.py forced.log tracked.env")
	p.expectSentFiles(p.mustPack("."), ".gitignore top.py src/tracked.py src/untracked.py src/forced.log src/tracked.env")
}

func TestSubmodulesAndNestedRepositoriesKeepTheirRules(t *testing.T) {
	p := newRepository(t, "train.py")
	for _, name := range []string{"submodule", "nested"} {
		for _, file := range []string{"tracked.py", "untracked.py", "private"} {
			p.writeFile(name+"/"+file, "text")
		}
		p.runGit(name, "init")
		p.writeFile(name+"/.git/info/exclude", "private\n")
		p.runGit(name, "add", "tracked.py")
	}
	p.runGit("submodule", "commit", "--message", "first")
	p.runGit(".", "add", "submodule")
	const expected = "train.py submodule/tracked.py submodule/untracked.py nested/tracked.py nested/untracked.py"
	t.Setenv("GIT_DIR", p.getPath(".git")) // A hook runs with this variable.
	p.expectSentFiles(p.mustPack("."), expected)
	p.requireNoError(os.RemoveAll(p.getPath(".git")))
	p.expectSentFiles(p.mustPack("."), expected)
}

func TestTrackedDirectoryThatBecameALinkIsNotFollowed(t *testing.T) {
	p := newRepository(t, "data/sample")
	p.runGit(".", "add", ".")
	outside := filepath.Join(p.home, "data")
	p.requireNoError(errors.Join(os.Rename(p.getPath("data"), outside), os.Symlink(outside, p.getPath("data"))))
	p.expectSentFiles(p.mustPack("."), "data")
}

func TestRepositoryIsRejectedWithoutGit(t *testing.T) {
	p := newProject(t, ".git/HEAD", "src/train.py")
	t.Setenv("PATH", p.home)
	_, err := Pack(t.Context(), p.getPath("src"))
	p.expectError(err, "install git")
}
