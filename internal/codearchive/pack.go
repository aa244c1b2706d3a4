// Package codearchive packs the source files of a directory, without those that git ignores, and unpacks them in a pod.
package codearchive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

// maxPartSize keeps a Secret under the API server's limit of 1 MiB.
const maxPartSize = 1_000_000

// Archive is a compressed tar file. It depends only on the files' names, contents and executable bits.
type Archive struct {
	// Root is the absolute path of the packed directory, with no symbolic links.
	Root string
	// Files holds the sorted names of the entries, relative to Root.
	Files []string
	// Omitted names the untracked credentials and virtual environments that were left out although git does not ignore them.
	Omitted []string
	Data    []byte
}

// Part is the piece of an archive that one Secret holds.
type Part struct {
	SecretName string
	Data       []byte
}

// Pack returns the archive of a directory, without the files and directories at excludedPaths, which need not exist.
func Pack(ctx context.Context, directory string, excludedPaths ...string) (*Archive, error) {
	root, err := resolveDirectory(directory)
	if err != nil {
		return nil, err
	}
	l := &lister{root: root, isEntered: map[directoryKey]bool{}}
	for _, path := range excludedPaths {
		if info, err := os.Stat(path); err == nil {
			l.excludedPaths = append(l.excludedPaths, info)
		}
	}
	if err := l.listFiles(ctx); err != nil && !errors.Is(err, errTooManyFiles) {
		return nil, err
	}
	if err := checkFileLimits(l.files); err != nil {
		return nil, err
	}
	slices.SortFunc(l.files, func(a, b file) int { return strings.Compare(a.name, b.name) })
	archive := &Archive{Root: root, Omitted: l.omitted}
	for _, f := range l.files {
		archive.Files = append(archive.Files, f.name)
	}
	archive.Data, err = compressFiles(root, l.files)
	if errors.Is(err, errArchiveTooLarge) {
		return nil, newLimitError("its files exceed the limit of "+formatSize(MaxCompressedSize)+" after compression", l.files)
	}
	return archive, err
}

var errArchiveTooLarge = errors.New("the archive is too large")

// limitedBuffer fails once it would hold more than MaxCompressedSize, so that no more files are read.
type limitedBuffer struct{ buffer bytes.Buffer }

func (b *limitedBuffer) Write(data []byte) (int, error) {
	if b.buffer.Len()+len(data) > MaxCompressedSize {
		return 0, errArchiveTooLarge
	}
	return b.buffer.Write(data)
}

func compressFiles(directory string, files []file) ([]byte, error) {
	root, err := os.OpenRoot(directory) // No file outside it can be opened, even if a link replaces a listed file.
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var compressed limitedBuffer
	compressor := gzip.NewWriter(&compressed)
	writer := tar.NewWriter(compressor)
	for _, f := range files {
		if err := writeEntry(writer, root, f); err != nil {
			return nil, err
		}
	}
	err = errors.Join(writer.Close(), compressor.Close())
	return compressed.buffer.Bytes(), err
}

func writeEntry(writer *tar.Writer, root *os.Root, f file) error {
	if f.info.Mode().Type() == fs.ModeSymlink {
		target, err := readLinkTarget(root, f.name)
		if err != nil {
			return err
		}
		return writer.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: f.name, Linkname: target, Mode: 0o777})
	}
	opened, err := root.Open(f.name)
	if err != nil {
		return err
	}
	defer opened.Close()
	// The header needs the size of what was read, since a log file may grow or shrink meanwhile.
	content, err := io.ReadAll(io.LimitReader(opened, MaxSize))
	if err != nil {
		return err
	}
	header := &tar.Header{Typeflag: tar.TypeReg, Name: f.name, Size: int64(len(content)), Mode: 0o644}
	if f.info.Mode()&0o100 != 0 {
		header.Mode = 0o755
	}
	if err := writer.WriteHeader(header); err != nil {
		return err
	}
	_, err = writer.Write(content)
	return err
}

// readLinkTarget makes an absolute target inside the root relative, so that the link still works where it is unpacked.
func readLinkTarget(root *os.Root, name string) (string, error) {
	target, err := root.Readlink(name)
	if err != nil || !filepath.IsAbs(target) {
		return target, err
	}
	if inside, isInside := resolveWithin(root.Name(), target); isInside {
		return filepath.Rel(filepath.Dir(name), inside)
	}
	return target, nil
}

// resolveWithin follows the symbolic links of a path, and returns the result relative to root if it exists there.
func resolveWithin(root, path string) (relative string, isInside bool) {
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil {
		relative, err = filepath.Rel(root, resolved)
	}
	return relative, err == nil && filepath.IsLocal(relative)
}

// HasFile reports whether the content of the file at an absolute path is in the archive, and can be reached by that path.
func (a *Archive) HasFile(path string) bool {
	isEntry := func(name string) bool {
		_, isFound := slices.BinarySearch(a.Files, name)
		return isFound
	}
	target, isInside := resolveWithin(a.Root, path)
	name, err := filepath.Rel(a.Root, path)
	if err != nil || !isInside || !isEntry(target) {
		return false
	}
	for ; name != "."; name = filepath.Dir(name) { // The path may go through a link to a directory.
		if isEntry(name) {
			return true
		}
	}
	return false
}

// Split returns the parts of the archive, which are named by its digest.
func (a *Archive) Split() (parts []Part) {
	digest := sha256.Sum256(a.Data)
	for data := range slices.Chunk(a.Data, maxPartSize) {
		parts = append(parts, Part{fmt.Sprintf("%s%.16x-%d", wellknown.CodeSecretPrefix, digest, len(parts)), data})
	}
	return parts
}
