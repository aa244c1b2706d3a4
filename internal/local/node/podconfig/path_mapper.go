package podconfig

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/text/shell"
)

// PathMapper replaces mounting for a process: it rewrites a container's mount paths to the host paths of the volumes.
// A nil *PathMapper rewrites nothing.
type PathMapper struct {
	mappings []pathMapping // sorted by the length of mountPath, longest first
	// IsReferenced has an entry for each mount path, which is true once that path has been rewritten.
	IsReferenced map[string]bool
}

type pathMapping struct {
	mountPath, hostPath string
	// parentOf, if set, is the mount path that this directory is above. Paths below such a directory are not rewritten.
	parentOf string
}

// NewPathMapper creates a container's subPaths and returns the mapper for its mounts. env expands a subPathExpr.
func (p *Pod) NewPathMapper(c *corev1.Container, env map[string]string) (*PathMapper, error) {
	m := &PathMapper{IsReferenced: map[string]bool{}}
	for _, mount := range c.VolumeMounts {
		subPath, err := GetSubPath(mount, env)
		if err != nil {
			return nil, err
		}
		if err := EnsureSubPath(p.VolumePaths[mount.Name], subPath); err != nil {
			return nil, err
		}
		mountPath, hostPath := path.Join("/", mount.MountPath), filepath.Join(p.VolumePaths[mount.Name], subPath)
		if mountPath == hostPath || mountPath == "/" {
			continue
		}
		m.mappings = append(m.mappings, pathMapping{mountPath: mountPath, hostPath: hostPath})
		m.IsReferenced[mountPath] = false
		// A script is often given a directory and writes its metrics below it, so the parents of that mount are mapped too.
		if isMetricsMount(c, mount, env) && strings.HasSuffix("/"+subPath, mountPath) {
			for parent := path.Dir(mountPath); parent != "/"; parent = path.Dir(parent) {
				hostPath = filepath.Dir(hostPath)
				m.mappings = append(m.mappings, pathMapping{parent, hostPath, mountPath})
			}
		}
	}
	slices.SortFunc(m.mappings, func(a, b pathMapping) int { return cmp.Compare(len(b.mountPath), len(a.mountPath)) })
	return m, nil
}

// isMetricsMount reports whether mount is of the metrics volume, or is another mount of the volume of the output directory.
func isMetricsMount(c *corev1.Container, mount corev1.VolumeMount, env map[string]string) bool {
	isOutput := func(m corev1.VolumeMount) bool {
		return m.Name == mount.Name && m.MountPath == env[v1beta1.EnvOutputDirectory]
	}
	return mount.Name == wellknown.MetricsVolume || !isOutput(mount) && slices.ContainsFunc(c.VolumeMounts, isOutput)
}

// Rewrite returns text with its mount paths rewritten.
func (m *PathMapper) Rewrite(text string) string {
	return m.replacePaths(text, func(hostPath string) string { return hostPath })
}

// RewriteCommand rewrites an unexpanded argv in place. It quotes a host path inside a shell script, since that may have spaces.
func (m *PathMapper) RewriteCommand(argv []string) ([]string, error) {
	values := &shell.Values{Escape: shell.EscapeDollars}
	for i, argument := range argv {
		argv[i] = m.replacePaths(argument, values.Mark)
	}
	return values.BuildLiteralCommand(argv)
}

func (m *PathMapper) replacePaths(text string, encode func(hostPath string) string) string {
	if m == nil || len(m.mappings) == 0 {
		return text
	}
	var result strings.Builder
	for i := 0; i < len(text); {
		index := -1
		if text[i] == '/' && canPrecedeAbsolutePath(text[:i]) {
			index = slices.IndexFunc(m.mappings, func(mapping pathMapping) bool { return mapping.matchesStart(text[i:]) })
		}
		if index < 0 {
			result.WriteByte(text[i])
			i++
			continue
		}
		mapping := m.mappings[index]
		result.WriteString(encode(mapping.hostPath))
		m.IsReferenced[cmp.Or(mapping.parentOf, mapping.mountPath)] = true
		i += len(mapping.mountPath)
	}
	return result.String()
}

func (m pathMapping) matchesStart(text string) bool {
	rest, hasPrefix := strings.CutPrefix(text, m.mountPath)
	if m.parentOf != "" {
		rest = strings.TrimPrefix(rest, "/")
	}
	endsAtBoundary := rest == "" || !isFileNameByte(rest[0])
	return hasPrefix && endsAtBoundary
}

// canPrecedeAbsolutePath reports whether a slash after prefix starts an absolute path.
func canPrecedeAbsolutePath(prefix string) bool {
	if prefix == "" || strings.HasSuffix(prefix, "://") {
		return true
	}
	last := prefix[len(prefix)-1]
	return !isFileNameByte(last) && !strings.ContainsRune("/~})*", rune(last))
}

func isFileNameByte(c byte) bool {
	const asciiNameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
	return c >= 0x80 || strings.IndexByte(asciiNameBytes, c) >= 0
}
