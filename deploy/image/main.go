// Image builds the operator's image, with nothing but Go. It holds two static programs and no base.
package main

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// The image runs the first, and regatta install --addons the second too.
const program, addons = "regatta-operator", "regatta-addons"

func main() {
	image := flag.String("name", program+":dev", "the image's name and tag")
	archive := flag.String("o", "", "write the image to this file, for docker load, kind load image-archive or ctr import, and do not push it")
	arch := flag.String("arch", runtime.GOARCH, "the architectures, separated by commas; a file holds one")
	flag.Parse()
	if err := run(context.Background(), *image, *archive, strings.Split(*arch, ",")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, image, archive string, arches []string) error {
	tag, err := name.NewTag(image)
	if err != nil {
		return err
	} else if archive != "" && len(arches) > 1 {
		return errors.New("a file holds one architecture; name one, or push")
	}
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, arch := range arches {
		built, err := build(ctx, arch)
		if err != nil {
			return err
		} else if archive != "" {
			return tarball.WriteToFile(archive, tag, built)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: built, Platform: &v1.Platform{OS: "linux", Architecture: arch}})
	}
	return remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

func build(ctx context.Context, arch string) (v1.Image, error) {
	files, err := compile(ctx, arch)
	if err != nil {
		return nil, fmt.Errorf("compiling for %s: %w", arch, err)
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil }, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: "65532:65532", Entrypoint: []string{program}, Env: []string{"PATH=/bin"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// compile returns an archive of the programs.
func compile(ctx context.Context, arch string) ([]byte, error) {
	dir, err := os.MkdirTemp("", program)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	const commands = "github.com/regatta-ml/regatta/cmd/"
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", dir, commands+program, commands+addons)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch), os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, err
	}
	var files bytes.Buffer
	w := tar.NewWriter(&files)
	err = w.WriteHeader(&tar.Header{Name: "bin/", Typeflag: tar.TypeDir, Mode: 0o755})
	for _, name := range []string{program, addons} {
		binary, readErr := os.ReadFile(filepath.Join(dir, name))
		err = errors.Join(err, readErr, w.WriteHeader(&tar.Header{Name: "bin/" + name, Mode: 0o755, Size: int64(len(binary))}))
		_, writeErr := w.Write(binary)
		err = errors.Join(err, writeErr)
	}
	err = errors.Join(err, w.Close())
	return files.Bytes(), err
}
