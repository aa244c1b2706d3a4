package codearchive

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

// Main unpacks an archive and exits the process if args starts with wellknown.UnpackCodeCommand. Otherwise it returns.
func Main(args []string) {
	if len(args) != 3 || args[0] != wellknown.UnpackCodeCommand {
		return
	}
	if err := UnpackParts(args[1], args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "the code cannot be unpacked:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// UnpackParts unpacks the archive whose parts are the files 0, 1 and so on in partsDirectory.
func UnpackParts(partsDirectory, destination string) error {
	var parts []io.Reader
	for {
		part, err := os.Open(filepath.Join(partsDirectory, strconv.Itoa(len(parts))))
		if errors.Is(err, fs.ErrNotExist) && len(parts) > 0 {
			return unpackArchive(io.MultiReader(parts...), destination)
		} else if err != nil {
			return err
		}
		defer part.Close() // Every part is read after the loop has opened the last.
		parts = append(parts, part)
	}
}

// unpackArchive writes nothing outside destination. It makes each entry writable by every user, since the container that
// runs the code may have any user ID. The volume is private to the pod.
func unpackArchive(archive io.Reader, destination string) error {
	root, err := os.OpenRoot(destination)
	if err != nil {
		return err
	}
	defer root.Close()
	decompressor, err := gzip.NewReader(archive)
	if err != nil {
		return err
	}
	reader := tar.NewReader(decompressor)
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, decompressor) // The checksum follows the last entry.
			return err
		} else if err != nil {
			return err
		}
		if err := unpackEntry(root, header, reader); err != nil {
			return fmt.Errorf("%q: %w", header.Name, err)
		}
	}
}

func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	name := path.Clean(header.Name)
	switch {
	case header.Typeflag == tar.TypeXGlobalHeader: // It holds the commit in the output of git archive.
		return nil
	case !filepath.IsLocal(name):
		return errors.New("the path leads out of the archive's directory")
	case header.Typeflag == tar.TypeDir:
		return createDirectory(root, name)
	}
	if err := createDirectory(root, path.Dir(name)); err != nil {
		return err
	}
	// An init container runs again, in the same volume, when its pod's sandbox is recreated.
	if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	switch header.Typeflag {
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return root.Link(header.Linkname, name)
	case tar.TypeReg:
		mode := fs.FileMode(0o666)
		if header.Mode&0o100 != 0 {
			mode = 0o777
		}
		created, err := root.Create(name)
		if err != nil {
			return err
		}
		_, err = io.Copy(created, content)
		return errors.Join(err, created.Chmod(mode), created.Close())
	}
	return errors.New("it is not a file, a directory or a link")
}

// createDirectory creates a directory and its missing parents with the mode 0777, whatever the umask is.
func createDirectory(root *os.Root, name string) error {
	if _, err := root.Stat(name); !errors.Is(err, fs.ErrNotExist) || name == "." {
		return err
	}
	if err := createDirectory(root, path.Dir(name)); err != nil {
		return err
	}
	if err := root.Mkdir(name, 0o777); err != nil {
		return err
	}
	return root.Chmod(name, 0o777)
}
