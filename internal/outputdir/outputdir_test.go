package outputdir

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func requireNoError(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// tree maps the path of each file to its content, and that of each symbolic link to "->" and its target.
type tree map[string]string

func writeTree(t tester, directory string, files tree) {
	t.Helper()
	requireNoError(t, os.MkdirAll(directory, 0o777))
	for name, content := range files {
		path := filepath.Join(directory, name)
		requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			requireNoError(t, os.Symlink(target, path))
		} else {
			requireNoError(t, os.WriteFile(path, []byte(content), 0o600))
		}
	}
}

func expectTree(t tester, directory string, expected tree) {
	t.Helper()
	actual := tree{}
	requireNoError(t, filepath.WalkDir(directory, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name := strings.TrimPrefix(path, directory+"/")
		if entry.Type() == fs.ModeSymlink {
			target, err := os.Readlink(path)
			actual[name] = "->" + target
			return err
		}
		content, err := os.ReadFile(path)
		actual[name] = string(content)
		return err
	}))
	if !maps.Equal(actual, expected) {
		t.Fatalf("%s holds %q; expected %q", directory, actual, expected)
	}
}

func TestInheritCopiesOnceAndLeavesTheParentUnchanged(t *testing.T) {
	claim := t.TempDir()
	parent, child := filepath.Join(claim, "parent"), filepath.Join(claim, "child")
	parentFiles := tree{"a/model": "1", "last": "->" + parent + "/a/model", "data": "->/data"}
	writeTree(t, parent, parentFiles)
	writeTree(t, filepath.Join(child, "var/log"), nil)
	writeTree(t, child+partialSuffix+"interrupted", tree{"a/model": ""})
	modifiedAt := time.Unix(1e9, 0)
	requireNoError(t, os.Chtimes(filepath.Join(parent, "a/model"), modifiedAt, modifiedAt))

	errs := make([]error, 4)
	var replicas sync.WaitGroup
	for i := range errs {
		replicas.Go(func() { errs[i] = Inherit(parent, child) })
	}
	replicas.Wait()
	requireNoError(t, errors.Join(errs...))
	info, err := os.Stat(filepath.Join(child, "last"))
	requireNoError(t, err)
	if !info.ModTime().Equal(modifiedAt) || info.Mode() != 0o600 || len(listPartialCopies(child)) > 0 {
		t.Errorf("the copy has the time %v and the mode %v, and leaves %q", info.ModTime(), info.Mode(), listPartialCopies(child))
	}

	requireNoError(t, os.Remove(filepath.Join(child, "var/log"))) // The directory for a mount must have been kept.

	requireNoError(t, os.WriteFile(filepath.Join(child, "last"), []byte("2"), 0o600))
	requireNoError(t, Inherit(parent, child))
	expectTree(t, child, tree{"a/model": "2", "last": "->a/model", "data": "->/data"})
	expectTree(t, parent, parentFiles)
}

func TestInheritKeepsTheDirectoryOfAnEmptyParent(t *testing.T) {
	child := t.TempDir()
	before, err := os.Stat(child)
	requireNoError(t, errors.Join(err, Inherit(t.TempDir(), child), Inherit(filepath.Join(child, "missing"), child)))
	if after, err := os.Stat(child); err != nil || !os.SameFile(before, after) {
		t.Errorf("the directory, which a replica may have mounted, was replaced: %v", err)
	}
}

func TestRemoveDeletesOnlyTheGivenDirectories(t *testing.T) {
	claim := t.TempDir()
	writeTree(t, claim, tree{
		"e/t1/a/model": "123", "e/t1/data": "->../../data", "e/t10/model": "1", "e/t2" + partialSuffix + "x/model": "12",
		"f/t1/model": "1", "data/file": "1",
	})
	writeTree(t, filepath.Join(claim, "e/t2"), nil)
	requireNoError(t, os.Chmod(filepath.Join(claim, "e/t1/a"), 0o500))
	usage, err := Remove(claim, []string{"e/t1", "e/t2", "e/missing", "f/t1", "missing/t1"})
	requireNoError(t, err)
	if expected := (Usage{3, int64(len("123../../data121"))}); usage != expected {
		t.Errorf("the usage is %+v; expected %+v", usage, expected)
	}
	for _, subPath := range []string{"", ".", "..", "e/..", "/data"} {
		if _, err := Remove(claim, []string{subPath}); err == nil {
			t.Errorf("the subPath %q was accepted", subPath)
		}
	}
	expectTree(t, claim, tree{"e/t10/model": "1", "data/file": "1"})
	if _, err := os.Stat(filepath.Join(claim, "f")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the empty parent directory remains: %v", err)
	}
}

func TestAnArchiveRestoresAnyTreeAndATruncatedOneNothing(t *testing.T) {
	createDirectory := t.TempDir
	rapid.Check(t, func(t *rapid.T) {
		work := createDirectory()
		paths := rapid.StringMatching(`(d[é x]/){0,2}f[\n*\\ü]{0,3}`)
		files := tree(rapid.MapOfN(paths, rapid.StringMatching(`->(\.\./|/)?x|[a-z]{0,9}`), 1, 4).Draw(t, "files"))
		writeTree(t, filepath.Join(work, "source"), files)
		var archive bytes.Buffer
		requireNoError(t, WriteArchive(&archive, filepath.Join(work, "source"), "."))

		const trailerLength = 2 * 512
		length := rapid.IntRange(0, archive.Len()-trailerLength-1).Draw(t, "length")
		writeTree(t, filepath.Join(work, "out"), nil)
		if _, err := Extract(bytes.NewReader(archive.Bytes()[:length]), filepath.Join(work, "out/copy")); err == nil {
			t.Fatalf("%d of %d bytes were accepted", length, archive.Len())
		}
		expectTree(t, filepath.Join(work, "out"), tree{})
		_, err := Extract(&archive, filepath.Join(work, "out/copy"))
		requireNoError(t, err)
		expectTree(t, filepath.Join(work, "out/copy"), files)
	})
}

func TestAPathSelectsOneFileWithinTheDirectory(t *testing.T) {
	source, destination := t.TempDir(), t.TempDir()
	writeTree(t, source, tree{"a/model": "123", "last": "->" + source + "/a/model", "outside": "->" + destination})
	var archive bytes.Buffer
	requireNoError(t, WriteArchive(&archive, source, "last"))
	byteCount, err := Extract(bytes.NewReader(archive.Bytes()), filepath.Join(destination, "best"))
	if err != nil || byteCount != 3 {
		t.Fatalf("Extract returned %d and the error %v; expected 3", byteCount, err)
	}
	_, overwriteErr := Extract(&archive, filepath.Join(destination, "best"))
	for fragment, err := range map[string]error{
		"already exists": overwriteErr, "it holds a, last, outside": WriteArchive(io.Discard, source, "model"),
		"leads out": WriteArchive(io.Discard, source, "outside"), "is empty": WriteArchive(io.Discard, t.TempDir(), "."),
	} {
		if !strings.Contains(fmt.Sprint(err), fragment) {
			t.Errorf("the error is %v; expected one with %q", err, fragment)
		}
	}
	expectTree(t, destination, tree{"best": "123"})
}

// FuzzExtract checks that a link followed by a file, under any names, creates nothing but the target.
func FuzzExtract(f *testing.F) {
	f.Add("content/link", "../../..", "content/link/file")
	f.Add("content/link", "../..", "content/link/file")
	f.Add("content/link", "../../file", "content/link")
	f.Add("content/link", "x", "content/../../file")
	f.Add("content/link", "x", "content/file")
	f.Fuzz(func(t *testing.T, linkName, linkTarget, fileName string) {
		var data bytes.Buffer
		archive := tar.NewWriter(&data)
		for _, header := range []*tar.Header{
			{Name: contentEntry, Typeflag: tar.TypeDir}, {Name: linkName, Typeflag: tar.TypeSymlink, Linkname: linkTarget},
			{Name: fileName, Typeflag: tar.TypeReg}, {Name: endEntry},
		} {
			if archive.WriteHeader(header) != nil {
				return
			}
		}
		work := t.TempDir()
		target := filepath.Join(work, "out/copy")
		writeTree(t, filepath.Dir(target), nil)
		if _, err := Extract(&data, target); err == nil {
			requireNoError(t, os.RemoveAll(target))
		}
		expectTree(t, work, tree{})
	})
}
