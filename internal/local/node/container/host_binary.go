package container

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
)

// hostMountDir is where a container finds the files that the node mounts for its own purposes.
const hostMountDir = "/run/regatta/host"

var mappedLibrary = regexp.MustCompile(`(?m) (/.*\.so[.\d]*)(?: \(deleted\))?$`)

// mountHostBinary mounts this program, and returns the command that runs it in the container. The image may have another
// C library or none, so the dynamic loader and the libraries that this process uses are mounted too.
func (c *config) mountHostBinary() ([]string, error) {
	memoryMap, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return nil, errors.New("regatta must run inside this container, which is possible only on Linux; omit --runtime container")
	}
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	program := path.Join(hostMountDir, "regatta")
	c.mounts = append(c.mounts, bindMount{hostPath: executable, target: program, isReadOnly: true})
	var loader string
	var libraryDirs []string
	for _, match := range mappedLibrary.FindAllStringSubmatch(string(memoryMap), -1) {
		dir, name := filepath.Split(match[1])
		target := path.Join(hostMountDir, "libraries", dir)
		if !slices.Contains(libraryDirs, target) {
			libraryDirs = append(libraryDirs, target)
			c.mounts = append(c.mounts, bindMount{hostPath: dir, target: target, isReadOnly: true})
		}
		if strings.HasPrefix(name, "ld-") {
			loader = path.Join(target, name)
		}
	}
	if loader == "" { // The program is linked statically.
		return []string{program}, nil
	}
	return []string{loader, "--library-path", strings.Join(libraryDirs, ":"), program}, nil
}

// configureMPILauncher gives an MPI launcher its remote shell, and the kubeconfig that the shell needs.
func (c *config) configureMPILauncher(state local.State) error {
	command, err := c.mountHostBinary()
	if err != nil {
		return err
	}
	kubeconfig, err := os.ReadFile(state.Path(local.KubeconfigFile))
	if err != nil {
		return err
	}
	script := fmt.Appendf(nil, "#!/bin/sh\nexec %s \"$@\"\n", strings.Join(command, " "))
	// Any user of the container may read the files. On the host, the mode of the state directory excludes other users.
	mountFile := func(variable, name string, content []byte) error {
		mount := bindMount{hostPath: filepath.Join(c.scratchDir, name), target: path.Join(hostMountDir, name), isReadOnly: true}
		c.mounts, c.env[variable] = append(c.mounts, mount), mount.target
		return podconfig.WriteFile(mount.hostPath, content, 0o700, 0o755)
	}
	return errors.Join(mountFile(wellknown.EnvMPIShell, "shell", script), mountFile(wellknown.EnvKubeconfig, "kubeconfig", kubeconfig))
}
