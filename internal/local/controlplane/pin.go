//go:build pin

package controlplane

// Kubernetes' go.mod requires this at v0.0.0, which does not exist, so ours must name a real version.
// Nothing else imports it, and go mod tidy would drop it. No build sets this file's tag.
import _ "k8s.io/sample-apiserver/pkg/apis/wardle"
