package addon

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/klauspost/compress/zstd"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
)

// releaseKey is the key of a release in its Secret, and names the format.
const releaseKey = "release.v1.json.zst"

// release is a component's inventory. It is stored before any of its objects is applied, so that a restart can finish the
// rollout. It holds complete objects, so that repairing drift needs no chart. An uninstall is an upgrade to an empty release.
type release struct {
	SectionDigest string   `json:"section,omitempty"`
	Version       string   `json:"version,omitempty"`
	Chart         string   `json:"chart,omitempty"`
	Objects       []object `json:"objects,omitempty"`
	// Retired lists the objects that only earlier releases have, until they have been pruned.
	Retired []objectRef `json:"retired,omitempty"`

	// resourceVersion is that of the Secret, or "" if there is none.
	resourceVersion string
}

// getSectionDigest covers only the fields that affect the rendered objects. It returns "" for nil.
func getSectionDigest(section *v1.Section) string {
	if section == nil {
		return ""
	}
	return getDigest([]any{section.Image, section.Proxy, section.Chart, section.Values})
}

// supersede makes r the successor of previous, and retires the objects that r lacks.
func (r *release) supersede(previous *release) {
	r.resourceVersion, r.Retired = previous.resourceVersion, slices.Clone(previous.Retired)
	for _, o := range previous.Objects {
		r.Retired = append(r.Retired, getRef(o))
	}
	r.Retired = slices.DeleteFunc(r.Retired, func(ref objectRef) bool { return slices.ContainsFunc(r.Objects, ref.matches) })
}

// newReleaseSecret returns the object that stores the component's release. It is a Secret because values may hold credentials.
func (c *component) newReleaseSecret() *corev1.Secret {
	name := "release-" + c.name
	return &corev1.Secret{Type: "regatta.run/release", Namespace: v1.Namespace, Name: name, Labels: labels.Set{labelAddon: c.name}}
}

// loadRelease returns an empty release if none is stored.
func (c *componentReconciler) loadRelease(ctx context.Context) (*release, error) {
	secret := c.newReleaseSecret()
	if err := c.Get(ctx, client.ObjectKeyFromObject(secret), secret); err != nil {
		return &release{}, client.IgnoreNotFound(err)
	}
	r := &release{resourceVersion: secret.ResourceVersion}
	data, err := zstd.DecodeTo(nil, secret.Data[releaseKey])
	if err == nil {
		err = json.Unmarshal(data, r)
	}
	if err != nil {
		return nil, fmt.Errorf("the Secret %s cannot be decoded; delete it to have it recreated from the chart: %w", secret.Name, err)
	}
	return r, nil
}

// storeRelease deletes the Secret if r is empty. It fails if another release has been stored since loadRelease.
func (c *componentReconciler) storeRelease(ctx context.Context, r *release) error {
	secret := c.newReleaseSecret()
	if len(r.Objects)+len(r.Retired) == 0 {
		return c.Delete(ctx, secret, client.Preconditions{ResourceVersion: &r.resourceVersion})
	}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	// The window of gzip is too short for CRDs, which repeat a pod's schema.
	secret.Data, secret.ResourceVersion = map[string][]byte{releaseKey: zstd.EncodeTo(nil, data)}, r.resourceVersion
	if r.resourceVersion == "" {
		err = c.Create(ctx, secret)
	} else {
		err = c.Update(ctx, secret)
	}
	r.resourceVersion = secret.ResourceVersion
	return err
}
