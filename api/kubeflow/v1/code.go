package v1

import (
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/regatta-ml/regatta/api/problem"
)

// CodeArchiveKey is the key under which each Secret of a CodeArchive holds its part.
const CodeArchiveKey = "archive"

// CodeArchive is source code in Secrets. It is unpacked into the working directory of the container that trains.
type CodeArchive struct {
	// Secrets names the Secrets whose values for the key archive, joined in this order, are a tar file that gzip has compressed.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	Secrets []string `json:"secrets"`
}

// Validate returns the problems of an archive, which may be nil, at the path field.
func (a *CodeArchive) Validate(field string) (found problem.List) {
	if a == nil {
		return nil
	}
	if len(a.Secrets) == 0 {
		found.Addf(field+".secrets", "missing; name the Secrets that hold the archive, or have regatta run --code DIR create them")
	}
	for i, name := range a.Secrets {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			found.Addf(problem.Item(field+".secrets", i, ""), "%q is not the name of a Secret; use lower-case letters, digits and hyphens", name)
		}
	}
	return found
}
