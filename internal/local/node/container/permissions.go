package container

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
)

// FixPermissionsCommand is the argument that makes this program call FixPermissions with the remaining arguments.
const FixPermissionsCommand = "reclaim-local-volumes"

// outputMountDir is where the helper container mounts trials' output directories.
const outputMountDir = hostMountDir + "/outputs/"

// FixPermissions makes every directory in dirs writable by all users, recursively, so that its entries can be deleted, and the
// files in outputMountDir readable. Owners stay, since the next pod may need them. On the host, the mode of the state directory
// excludes other users.
func FixPermissions(dirs []string) error {
	var errs []error
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error { // errs collects every error.
			switch {
			case err != nil:
			case entry.IsDir():
				err = addMode(path, entry, fs.ModePerm)
			case entry.Type().IsRegular() && strings.HasPrefix(path, outputMountDir):
				err = addMode(path, entry, 0o444)
			}
			if !errors.Is(err, fs.ErrNotExist) { // Another pod may be deleting files in a claim.
				errs = append(errs, err)
			}
			return nil
		})
	}
	return errors.Join(errs...)
}

// addMode keeps the other bits, such as the setgid bit of an fsGroup.
func addMode(path string, entry fs.DirEntry, mode fs.FileMode) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	return os.Chmod(path, info.Mode()|mode)
}

// shareVolume makes a volume accessible to any user of a container. A hostPath keeps its permissions.
func (r *Runtime) shareVolume(volume corev1.Volume) error {
	dir := r.pod.VolumePaths[volume.Name]
	if volume.HostPath != nil {
		return nil
	}
	if podconfig.ToProjected(volume.VolumeSource) == nil {
		_ = os.Chmod(dir, 0o777) // A claim whose owner a container has changed keeps its mode.
		return nil
	}
	hasFSGroup := r.pod.Spec.SecurityContext != nil && r.pod.Spec.SecurityContext.FSGroup != nil
	return filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		switch {
		case err != nil:
			return err
		case info.IsDir():
			return os.Chmod(path, 0o755)
		case hasFSGroup: // Only root could change the file's group.
			return os.Chmod(path, info.Mode()|0o044)
		}
		return nil
	})
}

// writableDir is a directory on the host to which a container could write.
type writableDir struct {
	path string
	// isOutput is true for a trial's output directory, whose files the user must be able to read.
	isOutput bool
}

// isAccessible reports whether FixPermissions would give this user no further access.
func (d writableDir) isAccessible() bool {
	const read, readWriteSearch = 4, 7
	err := filepath.WalkDir(d.path, func(path string, entry fs.DirEntry, err error) error {
		var accessErr error
		switch {
		case err != nil:
		case entry.IsDir():
			accessErr = syscall.Access(path, readWriteSearch)
		case d.isOutput && entry.Type().IsRegular():
			accessErr = syscall.Access(path, read)
		}
		if errors.Is(accessErr, fs.ErrPermission) {
			return accessErr
		}
		return nil
	})
	return err == nil
}

// fixVolumePermissions runs FixPermissions on claimDirs and the pod's directory, as root in a helper container. It must run
// while the engine and an image are available, which they may not be when the pod or the state directory is deleted.
func (r *Runtime) fixVolumePermissions(ctx context.Context, claimDirs []writableDir) {
	if os.Geteuid() == 0 || len(r.images) == 0 {
		return
	}
	dirs := slices.DeleteFunc(append(claimDirs, writableDir{path: r.pod.GetPodDir(r.pod.Pod)}), writableDir.isAccessible)
	if len(dirs) == 0 {
		return
	}
	helper := &config{
		pod:   &corev1.Pod{ObjectMeta: r.pod.ObjectMeta},
		spec:  &corev1.Container{SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(0))}},
		image: r.images[slices.Min(slices.Collect(maps.Keys(r.images)))], // Any image will do, because the program is the host's.
		args:  []string{FixPermissionsCommand}, scratchDir: r.getScratchDir(".helper"),
	}
	for i, dir := range dirs {
		target := path.Join(hostMountDir, "volumes", strconv.Itoa(i))
		if dir.isOutput {
			target = path.Join(outputMountDir, strconv.Itoa(i))
		}
		helper.mounts, helper.args = append(helper.mounts, bindMount{hostPath: dir.path, target: target}), append(helper.args, target)
	}
	command, err := helper.mountHostBinary()
	if err == nil {
		helper.command = command
		err = r.engine.runToCompletion(ctx, r.engine.newContainer(helper))
	}
	if err != nil {
		r.pod.Note(fmt.Sprintf("a container left files in %s that only root can delete: %v", r.pod.State, err))
	}
}

// getWritableClaimDirs returns the directories in claims that the pod could write to. For an output directory that is its subPath
// alone, since the claim holds those of all other trials.
func (r *Runtime) getWritableClaimDirs() (dirs []writableDir) {
	claimsDir := r.pod.State.Path(local.VolumesDir) + "/"
	for _, config := range r.configs {
		for _, mount := range config.mounts {
			if mount.isReadOnly || !strings.HasPrefix(mount.hostPath, claimsDir) {
				continue
			}
			dir := writableDir{path: mount.hostPath}
			if mount.target == config.env[v1beta1.EnvOutputDirectory] {
				dir = writableDir{path: filepath.Join(mount.hostPath, mount.subPath), isOutput: true}
			}
			if !slices.Contains(dirs, dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}
