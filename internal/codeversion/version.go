// Package codeversion identifies the code that a trial runs: the scripts in its command, the local files
// that those import or name, and the environment variables that they read.
package codeversion

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

const gitTimeout = 5 * time.Second

// Describe returns the code of some commands that run in a directory, or nil if they use no local file and no variable.
func Describe(ctx context.Context, directory string, commands [][]string, lookupEnv func(string) (string, bool)) (*v1beta1.CodeSpec, error) {
	spec, variables := &v1beta1.CodeSpec{Directory: directory, Files: ListCommandFiles(directory, commands)}, map[string]bool{}
	for _, command := range commands {
		addVariables(variables, strings.Join(command, " "), true)
	}

	found, err := readSnapshot(spec, variables)
	if err != nil {
		return nil, err
	}
	spec.EnvironmentDigest = getEnvironmentDigest(variables, lookupEnv)
	if len(spec.Files) == 0 && spec.EnvironmentDigest == "" {
		return nil, nil //nolint:nilnil // A command such as echo has no code, which is not an error.
	}
	spec.Digest, spec.Commit = found.getDigest(spec), readCommit(ctx, directory, found.files)
	return spec, nil
}

// Reader reads the current version of the code that a spec describes. It reads the files again only if one has changed.
// The zero value is ready for use, and is safe for concurrent use.
type Reader struct {
	mu    sync.Mutex
	cache map[string]cachedVersion
}

type cachedVersion struct {
	files   []sourceFile
	version v1beta1.CodeVersion
}

// Read fails if a file that the command names is missing.
func (r *Reader) Read(ctx context.Context, spec *v1beta1.CodeSpec) (v1beta1.CodeVersion, error) {
	if spec.HasArchive() {
		return spec.CodeVersion, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	key := fmt.Sprintf("%q %q %q %q", spec.Directory, spec.Files, spec.Digest, spec.Commit)
	if cached, isCached := r.cache[key]; isCached && !slices.ContainsFunc(cached.files, sourceFile.hasChanged) {
		return cached.version, nil
	}
	found, err := readSnapshot(spec, map[string]bool{})
	if err != nil {
		return v1beta1.CodeVersion{}, err
	}
	version := spec.CodeVersion
	if digest := found.getDigest(spec); digest != spec.Digest {
		version = v1beta1.CodeVersion{Digest: digest, Commit: readCommit(ctx, spec.Directory, found.files)}
	}
	if r.cache == nil {
		r.cache = map[string]cachedVersion{}
	}
	r.cache[key] = cachedVersion{found.files, version}
	return version, nil
}

// sourceFile is one file of the code, as it was read.
type sourceFile struct {
	path   string
	info   fs.FileInfo
	digest []byte
}

func (f sourceFile) hasChanged() bool {
	info, err := os.Stat(f.path)
	return err != nil || !os.SameFile(info, f.info) || info.Size() != f.info.Size() || !info.ModTime().Equal(f.info.ModTime())
}

// readSourceFile also returns the start of the file's content, in which references are looked for.
func readSourceFile(path string) (file sourceFile, text string, err error) {
	const maxScannedBytes = 1 << 20
	opened, err := os.Open(path)
	if err != nil {
		return file, "", err
	}
	defer opened.Close()
	info, err := opened.Stat()
	if err != nil {
		return file, "", err
	}
	var head strings.Builder
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(hash, &head), io.LimitReader(opened, maxScannedBytes)); err != nil {
		return file, "", err
	}
	_, err = io.Copy(hash, opened)
	return sourceFile{path, info, hash.Sum(nil)}, head.String(), err
}

// snapshot holds the files of the code, sorted by path.
type snapshot struct{ files []sourceFile }

// readSnapshot reads a spec's files and all that they refer to, and adds the variables that they read.
func readSnapshot(spec *v1beta1.CodeSpec, variables map[string]bool) (snapshot, error) {
	const maxFileCount = 5000
	var queue []string
	importRoots := []string{spec.Directory, filepath.Join(spec.Directory, "src")}
	isQueued := map[string]bool{}
	for _, name := range spec.Files {
		path := resolvePath(spec.Directory, name)
		queue, isQueued[path] = append(queue, path), true
		importRoots = append(importRoots, filepath.Dir(path))
	}
	var found snapshot
	for i := 0; i < len(queue) && i < maxFileCount; i++ { // The queue grows in the loop.
		file, text, err := readSourceFile(queue[i])
		if err != nil && i < len(spec.Files) {
			return found, err
		}
		if err != nil {
			continue
		}
		found.files = append(found.files, file)
		if strings.ContainsRune(text, 0) { // A compiled program has no references that can be followed.
			continue
		}
		addVariables(variables, text, isShellScript(file.path, text))
		for _, path := range findReferences(spec.Directory, importRoots, file.path, text) {
			if !isQueued[path] {
				queue, isQueued[path] = append(queue, path), true
			}
		}
	}
	slices.SortFunc(found.files, func(a, b sourceFile) int { return strings.Compare(a.path, b.path) })
	return found, nil
}

// getDigest uses relative paths, so that moving or copying a project does not change it.
func (s snapshot) getDigest(spec *v1beta1.CodeSpec) string {
	lines := []string{spec.EnvironmentDigest}
	for _, file := range s.files {
		lines = append(lines, fmt.Sprintf("%q %x", getRelativePath(spec.Directory, file.path), file.digest))
	}
	return getDigestOfLines(lines)
}

func getDigestOfLines(lines []string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(lines)), "\n"))))
}

// readCommit returns "" if the directory is in no git repository, or git is not installed.
func readCommit(ctx context.Context, directory string, files []sourceFile) string {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	runGit := func(args ...string) (string, error) {
		output, err := exec.CommandContext(ctx, "git", append([]string{"--no-optional-locks", "--literal-pathspecs", "-C", directory}, args...)...).Output()
		return strings.TrimSpace(string(output)), err
	}
	commit, err := runGit("rev-parse", "--verify", "HEAD")
	if err != nil {
		return ""
	}
	var paths []string
	for _, file := range files {
		if path := getRelativePath(directory, file.path); filepath.IsLocal(path) {
			paths = append(paths, path)
		}
	}
	if len(paths) == 0 {
		return commit
	}
	if changes, err := runGit(append([]string{"status", "--porcelain", "--"}, paths...)...); err != nil || changes != "" {
		return commit + "-dirty"
	}
	return commit
}

func resolvePath(directory, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(directory, path)
}

// getRelativePath leaves a path outside the directory absolute.
func getRelativePath(directory, path string) string {
	if relative, err := filepath.Rel(directory, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}
