package codearchive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line still overrides these.
	_ = flag.Set("rapid.checks", "25")
	os.Exit(m.Run())
}

// project is a temporary directory, with a home directory that has no git configuration.
type project struct {
	*testing.T
	root, home string
}

func newProject(t *testing.T, names ...string) project {
	p := project{t, t.TempDir(), t.TempDir()}
	t.Setenv("HOME", p.home)
	t.Setenv("XDG_CONFIG_HOME", filepath.Join(p.home, ".config"))
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	for _, name := range names {
		p.writeFile(name, "content of "+name)
	}
	return p
}

func (p project) requireNoError(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p project) getPath(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(p.root, name)
}

func (p project) writeFile(name, content string) {
	p.Helper()
	p.requireNoError(errors.Join(os.MkdirAll(filepath.Dir(p.getPath(name)), 0o755), os.WriteFile(p.getPath(name), []byte(content), 0o644)))
}

func (p project) mustPack(directory string, excludedPaths ...string) *Archive {
	p.Helper()
	archive, err := Pack(p.Context(), p.getPath(directory), excludedPaths...)
	p.requireNoError(err)
	return archive
}

// mustUnpack takes the way of a pod: through the parts as files.
func (p project) mustUnpack(archive *Archive) (destination string) {
	p.Helper()
	partsDirectory, destination := p.TempDir(), p.TempDir()
	for index, part := range archive.Split() {
		p.writeFile(filepath.Join(partsDirectory, strconv.Itoa(index)), string(part.Data))
	}
	p.requireNoError(UnpackParts(partsDirectory, destination))
	return destination
}

// expectSentFiles compares what the archive's bytes hold, and not only its list of files, with names separated by spaces.
func (p project) expectSentFiles(archive *Archive, names string) {
	p.Helper()
	var actual []string
	p.requireNoError(fs.WalkDir(os.DirFS(p.mustUnpack(archive)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			actual = append(actual, name)
		}
		return err
	}))
	slices.Sort(actual)
	if expected := slices.Sorted(strings.FieldsSeq(names)); !slices.Equal(actual, expected) || !slices.Equal(archive.Files, expected) {
		p.Errorf("the archive holds %q and lists %q, expected %q", actual, archive.Files, expected)
	}
}

func (p project) expectError(err error, fragments ...string) {
	p.Helper()
	for _, fragment := range fragments {
		if err == nil || !strings.Contains(err.Error(), fragment) {
			p.Errorf("the error is %v, expected one with %q", err, fragment)
		}
	}
}

func TestIgnoreFilesApplyOutsideARepository(t *testing.T) {
	p := newProject(t, "train.py", "a.log", "keep.log", "data/x", "src/data", "src/b.tmp", "b.tmp", "src/c.log", "src/d.py", "notes.swp")
	p.writeFile(".gitignore", "*.log\n!keep.log\ndata/\n")
	p.writeFile("src/.gitignore", "*.tmp\n")
	p.writeFile(filepath.Join(p.home, ".config/git/ignore"), "*.swp\n")
	p.expectSentFiles(p.mustPack("."), ".gitignore train.py keep.log b.tmp src/.gitignore src/data src/d.py")
	t.Chdir(p.root)
	p.expectSentFiles(p.mustPack("src"), ".gitignore data d.py")
}

func TestCredentialsEnvironmentsAndStateAreLeftOut(t *testing.T) {
	p := newProject(t, "train.py", ".env", "conf/prod.env", ".env.example", ".aws/credentials", "venv/pyvenv.cfg", "venv/lib/x.py",
		"conda/conda-meta/history", "__pycache__/m.pyc", ".regatta/kubeconfig", "state/kubeconfig", "cluster.yaml")
	archive := p.mustPack(".", p.getPath("state"), p.getPath("cluster.yaml"), "")
	p.expectSentFiles(archive, "train.py .env.example")
	if actual := strings.Join(archive.Omitted, " "); actual != ".aws .env conda conf/prod.env venv" {
		t.Errorf("the omitted entries are %q", actual)
	}
}

func TestSymbolicLinksPullInNoFile(t *testing.T) {
	p := newProject(t, "project/src/train.py", "project/ignored.py", "outside/private.py")
	p.writeFile("project/.gitignore", "ignored.py")
	for name, target := range map[string]string{
		"file.py": "../outside/private.py", "directory": p.getPath("outside"), "absolute": p.getPath("project/src"), "hidden.py": "ignored.py",
	} {
		p.requireNoError(os.Symlink(target, p.getPath("project/"+name)))
	}
	archive := p.mustPack("project")
	p.expectSentFiles(archive, ".gitignore src/train.py file.py directory absolute hidden.py")
	if target, err := os.Readlink(filepath.Join(p.mustUnpack(archive), "absolute")); target != "src" {
		t.Errorf("the absolute link leads to %q (error %v), expected src", target, err)
	}
	for name, expected := range map[string]bool{
		"src/train.py": true, "absolute/train.py": true, "file.py": false, "directory/private.py": false, "hidden.py": false, "ignored.py": false,
	} {
		if actual := archive.HasFile(filepath.Join(archive.Root, name)); actual != expected {
			t.Errorf("HasFile(%s) is %t", name, actual)
		}
	}
}

func TestNameDependsOnlyOnNamesContentAndExecutableBits(t *testing.T) {
	getName := func(p project) string { return p.mustPack(".").Split()[0].SecretName }
	p, copied := newProject(t, "a.py", "lib/b.py"), newProject(t, "lib/b.py", "a.py")
	p.requireNoError(os.Chtimes(copied.getPath("a.py"), time.Unix(1, 0), time.Unix(1, 0)))
	p.requireNoError(os.Chmod(copied.getPath("a.py"), 0o600))
	if getName(p) != getName(copied) {
		t.Error("a copy has another name")
	}
	p.requireNoError(os.Chmod(copied.getPath("a.py"), 0o700))
	if getName(p) == getName(copied) {
		t.Error("an executable bit does not change the name")
	}
}

func TestUnpackedFilesSuitAnyUser(t *testing.T) {
	p := newProject(t, "bin/run", "lib/deep/model.py")
	p.requireNoError(errors.Join(os.Chmod(p.getPath("bin/run"), 0o700), os.Chmod(p.getPath("lib/deep/model.py"), 0o400)))
	archive := p.mustPack(".")
	destination := p.mustUnpack(archive)
	p.requireNoError(unpackArchive(bytes.NewReader(archive.Data), destination)) // An init container may run twice.
	for name, expected := range map[string]fs.FileMode{"bin/run": 0o777, "lib": 0o777, "lib/deep": 0o777, "lib/deep/model.py": 0o666} {
		info, err := os.Stat(filepath.Join(destination, name))
		p.requireNoError(err)
		if info.Mode().Perm() != expected {
			t.Errorf("%s has the mode %o, expected %o", name, info.Mode().Perm(), expected)
		}
	}
}

func newRandomText(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // It never fails.
	return string(data)
}

func TestLargeArchiveIsSplitAndJoined(t *testing.T) {
	p, content := newProject(t), newRandomText(2*maxPartSize)
	p.writeFile("weights", content)
	archive := p.mustPack(".")
	actual, err := os.ReadFile(filepath.Join(p.mustUnpack(archive), "weights"))
	if partCount := len(archive.Split()); partCount != 3 || string(actual) != content {
		t.Errorf("%d parts gave %d bytes (error %v), expected 3 parts and the content", partCount, len(actual), err)
	}
	archive.Data[len(archive.Data)/2]++
	p.expectError(unpackArchive(bytes.NewReader(archive.Data), t.TempDir()), "checksum")
}

func TestCodePastALimitIsRejectedWithItsLargestFiles(t *testing.T) {
	p := newProject(t, "train.py", "data/a.bin", "model\x1b.pt")
	// Reading these sparse files would take hours, so the rejection must come from their sizes.
	p.requireNoError(errors.Join(os.Truncate(p.getPath("data/a.bin"), 1<<40), os.Truncate(p.getPath("model\x1b.pt"), 3<<29)))
	_, err := Pack(t.Context(), p.root)
	p.expectError(err, "the limit is 64 MiB", "1.0 TiB  data/a.bin\n     1.5 GiB  \"model\\x1b.pt\"\n", "data/ (1 file)")
	p.expectError(err, ".gitignore", "--volume")

	p.writeFile(".gitignore", "data\n*.pt\n")
	p.writeFile("noise", newRandomText(MaxCompressedSize))
	_, err = Pack(t.Context(), p.root)
	p.expectError(err, "limit of 8.0 MiB after compression", "8.0 MiB  noise")

	info, err := os.Stat(p.getPath("train.py"))
	p.requireNoError(err)
	p.expectError(checkFileLimits(slices.Repeat([]file{{"images/i", info}}, MaxFileCount+1)), "limit of 20000 files", "images/ (20,001 files)")
	p.expectError(checkFileLimits(nil), "no files")
}

func TestFilesRoundTrip(t *testing.T) {
	p := newProject(t)
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.StringMatching(`(d[a é]{0,60}/){0,3}f[a*\\\n é]{0,60}`)
		files := rapid.MapOfN(names, rapid.String(), 1, 5).Draw(t, "files")
		source := p.TempDir()
		for name, content := range files {
			p.writeFile(filepath.Join(source, name), content)
		}
		archive := p.mustPack(source)
		destination, actual := p.mustUnpack(archive), map[string]string{}
		for _, name := range archive.Files {
			content, err := os.ReadFile(filepath.Join(destination, name))
			p.requireNoError(err)
			actual[name] = string(content)
		}
		if !maps.Equal(actual, files) {
			t.Fatalf("the files are %q, expected %q", actual, files)
		}
	})
}

func FuzzUnpackWritesOnlyInItsDestination(f *testing.F) {
	f.Add("link", "..", "link/file")
	f.Add("link", "../file", "link")
	f.Add("a/link", "b", "../file")
	f.Fuzz(func(t *testing.T, linkName, target, fileName string) {
		var data bytes.Buffer
		compressor := gzip.NewWriter(&data)
		writer := tar.NewWriter(compressor)
		err := errors.Join(writer.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: linkName, Linkname: target}),
			writer.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: fileName}), writer.Close(), compressor.Close())
		parent := t.TempDir()
		if err != nil || filepath.IsAbs(target) || strings.Count(linkName+target+fileName, "..") > 1 {
			return // A defect in the code under test must not write outside parent.
		}
		if err := os.Mkdir(filepath.Join(parent, "destination"), 0o755); err != nil {
			t.Fatal(err)
		}
		unpackErr := unpackArchive(&data, filepath.Join(parent, "destination"))
		if entries, err := os.ReadDir(parent); len(entries) != 1 {
			t.Errorf("the parent directory has %s (errors %v, %v)", fmt.Sprint(entries), err, unpackErr)
		}
	})
}
