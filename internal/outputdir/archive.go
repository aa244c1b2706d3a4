package outputdir

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

const (
	// contentEntry is the name in an archive of the file or directory that it holds.
	contentEntry = "content"
	// endEntry ends an archive, since a tar stream that is cut between two entries is still valid.
	endEntry = "end"

	bufferSize = 1 << 20
)

// WriteArchive writes the file or directory at relativePath in directory as a tar stream for Extract. It follows relativePath if
// that is a symbolic link, and keeps the links below it.
func WriteArchive(out io.Writer, directory, relativePath string) error {
	source, err := resolveSource(directory, relativePath)
	if err != nil {
		return err
	}
	buffer := bufio.NewWriterSize(out, bufferSize)
	archive := tar.NewWriter(buffer)
	err = filepath.Walk(source, func(entryPath string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		return writeEntry(archive, source, entryPath, info)
	})
	if err != nil {
		return err
	}
	return errors.Join(archive.WriteHeader(&tar.Header{Name: endEntry}), archive.Close(), buffer.Flush())
}

// resolveSource returns the path of relativePath in directory, without symbolic links.
func resolveSource(directory, relativePath string) (string, error) {
	resolvedDirectory, err := filepath.EvalSymlinks(directory)
	if !HasFiles(directory) {
		return "", errors.New("the output directory is empty; have the program write its files to {output_dir}, or $REGATTA_OUTPUT_DIR")
	} else if err != nil {
		return "", err
	}
	source, err := filepath.EvalSymlinks(filepath.Join(directory, relativePath))
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the output directory has no %q; it holds %s", relativePath, listNames(directory))
	} else if err != nil {
		return "", err
	}
	if !strings.HasPrefix(source+"/", resolvedDirectory+"/") {
		return "", fmt.Errorf("%q leads out of the output directory", relativePath)
	}
	return source, nil
}

func listNames(directory string) string {
	const maxNameCount = 20
	entries, _ := os.ReadDir(directory) // The result is only for a hint.
	var names []string
	for _, entry := range entries[:min(len(entries), maxNameCount)] {
		names = append(names, entry.Name())
	}
	if len(entries) > maxNameCount {
		names = append(names, fmt.Sprintf("and %d more", len(entries)-maxNameCount))
	}
	return strings.Join(names, ", ")
}

func writeEntry(archive *tar.Writer, source, entryPath string, info fs.FileInfo) (err error) {
	header := &tar.Header{
		Name: contentEntry + strings.TrimPrefix(entryPath, source), Mode: int64(info.Mode().Perm()),
		ModTime: info.ModTime(), Format: tar.FormatPAX,
	}
	switch {
	case info.IsDir():
		header.Typeflag = tar.TypeDir
		return archive.WriteHeader(header)
	case info.Mode()&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = readLink(source, entryPath)
		return errors.Join(err, archive.WriteHeader(header))
	case !info.Mode().IsRegular(): // A socket, pipe or device holds no data.
		return nil
	}
	file, err := os.Open(entryPath)
	if err != nil {
		return err
	}
	defer file.Close()
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyN(archive, file, header.Size) // A running trial may be appending to the file.
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s became shorter while it was being copied; try again", entryPath)
	}
	return err
}

// CheckTarget returns an error if something exists at target.
func CheckTarget(target string) error {
	_, err := os.Lstat(target)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	return fmt.Errorf("%s already exists; remove it, or give another destination", target)
}

// Extract creates target, which must not exist, from a stream that WriteArchive wrote, and returns the size of its files. It
// writes only to a temporary directory beside target, so target appears complete or not at all.
func Extract(in io.Reader, target string) (byteCount int64, err error) {
	staging, err := os.MkdirTemp(filepath.Dir(target), ".regatta-cp-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(staging)
	root, err := os.OpenRoot(staging)
	if err != nil {
		return 0, err
	}
	defer root.Close()
	archive := tar.NewReader(bufio.NewReaderSize(in, bufferSize))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return 0, err
		}
		if header.Name == endEntry {
			break
		}
		if err := extractEntry(root, header, archive); err != nil {
			return 0, err
		}
		byteCount += header.Size
	}
	if err := CheckTarget(target); err != nil {
		return 0, err
	}
	return byteCount, os.Rename(filepath.Join(staging, contentEntry), target)
}

func extractEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	name, mode := path.Clean(header.Name), fs.FileMode(header.Mode).Perm()
	isBelowContent := strings.HasPrefix(name, contentEntry+"/")
	switch {
	case name != contentEntry && !isBelowContent:
	case header.Typeflag == tar.TypeDir:
		return root.Mkdir(name, mode|0o700)
	case header.Typeflag == tar.TypeSymlink && isBelowContent:
		return root.Symlink(header.Linkname, name)
	case header.Typeflag == tar.TypeReg:
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode|0o400)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close(), root.Chtimes(name, time.Time{}, header.ModTime))
	}
	return fmt.Errorf("the archive has the unexpected entry %q", header.Name)
}
