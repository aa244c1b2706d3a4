package codearchive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/git-pkgs/gitignore"
)

var (
	// credentialName matches the files and directories that conventionally hold credentials.
	credentialName = regexp.MustCompile(
		`^(?:.*\.env|\.env\..*|\.envrc|\.netrc|\.pypirc|\.git-credentials|\.ssh|\.aws|\.kube|\.gnupg|id_(?:rsa|ecdsa|ed25519))$`)
	exampleName = regexp.MustCompile(`\.(?:example|sample|template)$`)
	// repositoryVariable matches the variables that name the repository in a git hook. They would apply to a submodule too.
	repositoryVariable = regexp.MustCompile(`^GIT_(?:DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX)=`)

	errTooManyFiles = errors.New("too many files")
)

// file is a regular file or a symbolic link. Its name is relative to the root.
type file struct {
	name string
	info fs.FileInfo
}

// lister finds the files of an archive. It reads the content of none but the ignore files.
type lister struct {
	// root has no symbolic links.
	root          string
	excludedPaths []fs.FileInfo
	files         []file
	omitted       []string
	isEntered     map[directoryKey]bool
}

type directoryKey struct {
	name      string
	isTracked bool
}

func (l *lister) listFiles(ctx context.Context) error {
	for directory := l.root; ; directory = filepath.Dir(directory) {
		if isRepository(directory) {
			return l.listRepository(ctx, ".")
		}
		if directory == filepath.Dir(directory) {
			return l.listPlainDirectory(ctx)
		}
	}
}

func isRepository(directory string) bool { return hasEntry(directory, ".git") }

func hasEntry(directory, name string) bool {
	_, err := os.Lstat(filepath.Join(directory, name))
	return err == nil
}

// listRepository asks git, which alone knows what is tracked and all that is ignored. There is no fallback if git fails,
// since a guess could send an ignored file.
func (l *lister) listRepository(ctx context.Context, directory string) error {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", "--no-optional-locks", "ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard")
	cmd.Dir, cmd.Stderr = filepath.Join(l.root, directory), &stderr
	cmd.Env = slices.DeleteFunc(cmd.Environ(), repositoryVariable.MatchString)
	output, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("%s is in a git repository, whose ignored files only git can determine; install git", cmd.Dir)
	} else if err != nil {
		return fmt.Errorf("git cannot list the files in %s: %s (%w)", cmd.Dir, strings.TrimSpace(stderr.String()), err)
	}
	previousName := ""
	for entry := range strings.SplitSeq(string(output), "\x00") {
		tag, name, _ := strings.Cut(entry, " ")
		if name == previousName || path.Clean(name) == "." { // A file with a merge conflict is listed once for each side.
			continue
		}
		previousName = name
		if err := l.addEntry(ctx, path.Join(directory, name), tag != "?"); err != nil {
			return err
		}
	}
	return nil
}

// addEntry adds a file, or the files of a submodule or a nested repository, which git lists as one entry.
func (l *lister) addEntry(ctx context.Context, name string, isTracked bool) error {
	if !l.enterDirectory(path.Dir(name), isTracked) {
		return nil
	}
	info, err := os.Lstat(filepath.Join(l.root, name))
	switch {
	case errors.Is(err, fs.ErrNotExist): // The file is tracked and has been deleted.
		return nil
	case err != nil:
		return err
	case l.excludeEntry(name, info, isTracked):
		return nil
	case info.IsDir() && isRepository(filepath.Join(l.root, name)):
		return l.listRepository(ctx, name)
	case info.Mode().IsRegular(), info.Mode().Type() == fs.ModeSymlink:
		l.files = append(l.files, file{name, info})
	}
	if len(l.files) > MaxFileCount {
		return errTooManyFiles
	}
	return nil
}

// enterDirectory returns whether a directory's files can be added, and remembers the answer. Git still lists the tracked files
// of a directory that a symbolic link has replaced, which may lead out of the root.
func (l *lister) enterDirectory(name string, isTracked bool) bool {
	key := directoryKey{name, isTracked}
	if isEntered, isKnown := l.isEntered[key]; isKnown || name == "." {
		return isEntered || name == "."
	}
	isEntered := l.enterDirectory(path.Dir(name), isTracked)
	if isEntered {
		info, err := os.Lstat(filepath.Join(l.root, name))
		isEntered = err == nil && info.IsDir() && !l.excludeEntry(name, info, isTracked)
	}
	l.isEntered[key] = isEntered
	return isEntered
}

// excludeEntry returns whether an entry is left out although git does not ignore it, and records those that a user may miss.
func (l *lister) excludeEntry(name string, info fs.FileInfo, isTracked bool) bool {
	base, fullPath := path.Base(name), filepath.Join(l.root, name)
	isExcludedPath := slices.ContainsFunc(l.excludedPaths, func(other fs.FileInfo) bool { return os.SameFile(info, other) })
	if base == ".git" || base == ".regatta" || isExcludedPath {
		return true
	}
	if isTracked {
		return false
	}
	isEnvironment := info.IsDir() && (hasEntry(fullPath, "pyvenv.cfg") || hasEntry(fullPath, "conda-meta"))
	isCredential := credentialName.MatchString(base) && !exampleName.MatchString(base)
	if isEnvironment || isCredential {
		l.omitted = append(l.omitted, name)
	}
	return isEnvironment || isCredential || base == "__pycache__"
}

// listPlainDirectory applies the global excludes of the user, and the .gitignore files in, above and below the root.
func (l *lister) listPlainDirectory(ctx context.Context) error {
	const top = "/"
	matcher := gitignore.New(top)
	addIgnoreFile := func(directory string) {
		matcher.AddFromFile(filepath.Join(directory, ".gitignore"), strings.TrimPrefix(directory, top))
	}
	for _, directory := range listProjectAncestors(l.root) {
		addIgnoreFile(directory)
	}
	return filepath.WalkDir(l.root, func(fullPath string, entry fs.DirEntry, err error) error {
		if err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		name, _ := filepath.Rel(l.root, fullPath) // Both paths are absolute.
		isIgnored := name != "." && matcher.MatchPath(strings.TrimPrefix(fullPath, top), entry.IsDir())
		switch {
		case isIgnored && !entry.IsDir():
			return nil
		case !entry.IsDir():
			return l.addEntry(ctx, name, false)
		case isIgnored || !l.enterDirectory(name, false):
			return fs.SkipDir
		case isRepository(fullPath):
			if err := l.listRepository(ctx, name); err != nil {
				return err
			}
			return fs.SkipDir
		}
		addIgnoreFile(fullPath)
		return nil
	})
}

// listProjectAncestors returns the directories from the working directory down to the parent of root, if root is below it.
// Outside a repository, nothing else marks the top of a project.
func listProjectAncestors(root string) (directories []string) {
	current, err := resolveDirectory(".")
	relative, _ := filepath.Rel(current, root)
	if err != nil || relative == "." || !filepath.IsLocal(relative) {
		return nil
	}
	for name := range strings.SplitSeq(relative, "/") {
		directories, current = append(directories, current), filepath.Join(current, name)
	}
	return directories
}

func resolveDirectory(directory string) (string, error) {
	absolute, err := filepath.Abs(directory)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}
