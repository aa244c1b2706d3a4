package podconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/text/shell"
)

// GetPodDir returns the directory of the files that are deleted with a pod.
func (h *Host) GetPodDir(pod *corev1.Pod) string { return h.State.Path(local.PodsDir, string(pod.UID)) }

// RemoveAll deletes temporary files. A failure is only logged, because nothing depends on their removal.
func RemoveAll(path string) {
	if err := os.RemoveAll(path); err != nil {
		klog.ErrorS(err, "Failed to remove a pod's files")
	}
}

// CreateVolumes empties the pod's directory, creates its volumes and sets VolumePaths.
func (p *Pod) CreateVolumes(ctx context.Context) error {
	RemoveAll(p.GetPodDir(p.Pod))
	p.VolumePaths = map[string]string{}
	for _, volume := range p.Spec.Volumes {
		path := filepath.Join(p.getPodsDirAlias(), string(p.UID), "volumes", volume.Name)
		var err error
		switch projected, claim := ToProjected(volume.VolumeSource), volume.PersistentVolumeClaim; {
		case volume.HostPath != nil:
			path = ResolvePath(p.SubmitterDir, volume.HostPath.Path)
			err = ensureHostPath(path, ptr.Deref(volume.HostPath.Type, ""))
		case claim != nil && filepath.IsLocal(claim.ClaimName):
			path = p.State.Path(local.VolumesDir, p.Namespace, claim.ClaimName)
			err = os.MkdirAll(path, 0o777)
		case volume.EmptyDir != nil || volume.Ephemeral != nil:
			err = os.MkdirAll(path, 0o777)
		case projected != nil:
			err = p.writeProjectedVolume(ctx, path, projected)
		default:
			err = errors.New("only emptyDir, hostPath, persistentVolumeClaim, ephemeral, configMap, secret, downwardAPI and projected " +
				"volumes are supported locally")
		}
		if err != nil {
			return fmt.Errorf("volume %s: %w", volume.Name, err)
		}
		p.VolumePaths[volume.Name] = path
	}
	return nil
}

// getPodsDirAlias returns a path to the pods' directories that has no spaces or quotes, or the real path if none can be created.
// Some programs split a path at its spaces, as Open MPI does that of its remote shell.
func (h *Host) getPodsDirAlias() string {
	dir := h.State.Path(local.PodsDir)
	h.aliasOnce.Do(func() {
		if shell.Quote(dir) == dir {
			return
		}
		tempDir, err := os.MkdirTemp("", "regatta")
		if err != nil {
			return
		}
		h.aliasParent = tempDir
		link := filepath.Join(tempDir, "pods")
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.Symlink(dir, link)); err == nil {
			h.alias = link
		}
	})
	return cmp.Or(h.alias, dir)
}

// Close removes the alias of the pods' directories, and prevents the creation of one.
func (h *Host) Close() {
	h.aliasOnce.Do(func() {})
	RemoveAll(h.aliasParent)
}

func ensureHostPath(path string, pathType corev1.HostPathType) error {
	_, err := os.Stat(path)
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case pathType == corev1.HostPathDirectoryOrCreate || pathType == corev1.HostPathUnset:
		return os.MkdirAll(path, 0o755)
	case pathType == corev1.HostPathFileOrCreate:
		return os.WriteFile(path, nil, 0o644)
	}
	return err
}

// ToProjected returns a volume whose files come from API objects as a projected volume. It returns nil for any other.
func ToProjected(volume corev1.VolumeSource) *corev1.ProjectedVolumeSource {
	var source corev1.VolumeProjection
	var mode *int32
	switch configMap, secret := volume.ConfigMap, volume.Secret; {
	case configMap != nil:
		mode = configMap.DefaultMode
		source.ConfigMap = &corev1.ConfigMapProjection{Name: configMap.Name, Items: configMap.Items, Optional: configMap.Optional}
	case secret != nil:
		mode = secret.DefaultMode
		source.Secret = &corev1.SecretProjection{Name: secret.SecretName, Items: secret.Items, Optional: secret.Optional}
	case volume.DownwardAPI != nil:
		mode = volume.DownwardAPI.DefaultMode
		source.DownwardAPI = &corev1.DownwardAPIProjection{Items: volume.DownwardAPI.Items}
	default:
		return volume.Projected
	}
	return &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{source}, DefaultMode: mode}
}

// writeProjectedVolume writes a volume's files to dir. The API server has checked that their paths stay inside it.
func (p *Pod) writeProjectedVolume(ctx context.Context, dir string, volume *corev1.ProjectedVolumeSource) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for _, source := range volume.Sources {
		files, err := p.readProjection(ctx, source)
		if err != nil {
			return err
		}
		if len(files.items) == 0 {
			for key := range files.data {
				files.items = append(files.items, corev1.KeyToPath{Key: key, Path: key})
			}
		}
		for _, item := range files.items {
			mode := fs.FileMode(ptr.Deref(cmp.Or(item.Mode, volume.DefaultMode), 0o644))
			if content, found := files.data[item.Key]; found {
				err = WriteFile(filepath.Join(dir, item.Path), []byte(content), 0o777, mode|0o400)
			} else if !ptr.Deref(files.isOptional, false) {
				err = fmt.Errorf("the key %q does not exist", item.Key)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// WriteFile writes a file with exactly fileMode, whatever the umask is. It creates missing parents with dirMode.
func WriteFile(path string, content []byte, dirMode, fileMode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), dirMode); err != nil {
		return err
	}
	if err := os.WriteFile(path, content, fileMode); err != nil {
		return err
	}
	return os.Chmod(path, fileMode)
}

// projectedFiles is the content of one source of a projected volume. Without items, each key of data is a file.
type projectedFiles struct {
	data       map[string]string
	items      []corev1.KeyToPath
	isOptional *bool
}

func (p *Pod) readProjection(ctx context.Context, source corev1.VolumeProjection) (projectedFiles, error) {
	switch configMap, secret := source.ConfigMap, source.Secret; {
	case configMap != nil:
		data, err := p.getObjectData(ctx, objectKey{kindConfigMap, configMap.Name}, configMap.Optional)
		return projectedFiles{data, configMap.Items, configMap.Optional}, err
	case secret != nil:
		data, err := p.getObjectData(ctx, objectKey{kindSecret, secret.Name}, secret.Optional)
		return projectedFiles{data, secret.Items, secret.Optional}, err
	case source.DownwardAPI == nil:
		return projectedFiles{}, errors.New("only configMap, secret and downwardAPI sources can be projected locally")
	}
	files := projectedFiles{data: map[string]string{}}
	for _, item := range source.DownwardAPI.Items {
		valueFrom := &corev1.EnvVarSource{FieldRef: item.FieldRef, ResourceFieldRef: item.ResourceFieldRef}
		value, _, err := p.getValue(ctx, &p.Spec.Containers[0], valueFrom)
		if err != nil {
			return files, err
		}
		files.data[item.Path] = value
		files.items = append(files.items, corev1.KeyToPath{Key: item.Path, Path: item.Path, Mode: item.Mode})
	}
	return files, nil
}

// GetSubPath returns the path of a mount within its volume. env expands a subPathExpr.
func GetSubPath(mount corev1.VolumeMount, env map[string]string) (string, error) {
	subPath := cmp.Or(mount.SubPath, expandVariables(mount.SubPathExpr, env), ".")
	if !filepath.IsLocal(subPath) {
		return "", fmt.Errorf("the subPath %q is outside the volume %s", subPath, mount.Name)
	}
	return subPath, nil
}

// EnsureSubPath creates a missing subPath. As on a cluster, each new directory gets the permissions of the volume.
func EnsureSubPath(volumePath, subPath string) error {
	dir := filepath.Join(volumePath, subPath)
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	info, err := os.Stat(volumePath)
	if err != nil {
		return err
	}
	if err := EnsureSubPath(volumePath, filepath.Dir(subPath)); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return os.Chmod(dir, info.Mode().Perm())
}
