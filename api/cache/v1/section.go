package v1

import (
	"cmp"
	"path"
	"strings"

	"github.com/distribution/reference"

	"github.com/regatta-ml/regatta/api/problem"
)

// Section is what the three sections of a spec have in common.
//
// +kubebuilder:object:generate=false
type Section struct {
	Image, Proxy string
	Installation

	field, imageField string
}

// Section returns nil for nil.
func (k *Kueue) Section() *Section {
	if k == nil {
		return nil
	}
	return &Section{k.Image, "", k.Installation, "spec.kueue", "image"}
}

// Section returns nil for nil.
func (j *JobSetSpec) Section() *Section {
	if j == nil {
		return nil
	}
	return &Section{j.JobSetImage, j.Proxy, j.Installation, "spec.jobSet", "jobSetImage"}
}

// Section returns nil for nil.
func (l *LeaderWorkerSet) Section() *Section {
	if l == nil {
		return nil
	}
	return &Section{l.Image, "", l.Installation, "spec.leaderWorkerSet", "image"}
}

// Field returns the path of one of the section's fields.
func (s *Section) Field(name string) string { return s.field + "." + name }

// Version returns the image's tag or, failing that, its digest.
func (s *Section) Version() string {
	_, digest, _ := strings.Cut(s.Image, "@")
	return cmp.Or(Tag(s.Image), digest)
}

// Tag returns the tag of an image or of an OCI chart, or "".
func Tag(ref string) string {
	name, _, _ := strings.Cut(ref, "@")
	_, tag, _ := strings.Cut(path.Base(name), ":")
	return tag
}

// VersionPlaceholder stands, in a chart's location, for the image's tag without its v.
const VersionPlaceholder = "{version}"

// ChartLacksVersion reports whether the chart is the published one, or an OCI reference with no tag or digest.
func (s *Section) ChartLacksVersion() bool {
	return s.Chart == "" || strings.HasPrefix(s.Chart, "oci://") && !strings.ContainsAny(path.Base(s.Chart), ":@")
}

// Validate returns what is wrong with the section.
func (s *Section) Validate() (found problem.List) {
	if s == nil {
		return nil
	}
	if _, err := reference.Parse(s.Image); err != nil {
		found.Addf(s.Field(s.imageField), "%q is not an image; write it as REPOSITORY:TAG", s.Image)
	} else if s.Version() == "" || Tag(s.Image) == "" && (s.ChartLacksVersion() || strings.Contains(s.Chart, VersionPlaceholder)) {
		found.Addf(s.Field(s.imageField), "it has no tag, which the chart's version follows; add one, as in NAME:v1.2.3 or NAME:v1.2.3@DIGEST")
	}
	if _, err := reference.Parse(s.Proxy); err != nil && s.Proxy != "" {
		found.Addf(s.Field("proxy"), "%q is not an image; give that of kube-rbac-proxy, or remove the field", s.Proxy)
	}
	if scheme, _, _ := strings.Cut(s.Chart, "://"); s.Chart != "" && !path.IsAbs(s.Chart) && scheme != "oci" && scheme != "https" && scheme != "http" {
		found.Addf(s.Field("chart"), "%q cannot be fetched; begin it with oci://, https://, http:// or /", s.Chart)
	}
	return found
}

// Validate returns what is wrong with the spec.
func (k *KueueOperator) Validate() (found problem.List) {
	for _, section := range []*Section{k.Spec.Kueue.Section(), k.Spec.JobSet.Section(), k.Spec.LeaderWorkerSet.Section()} {
		found = append(found, section.Validate()...)
	}
	return found
}
