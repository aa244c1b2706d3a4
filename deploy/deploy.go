// Package deploy holds the manifests that put Regatta on a cluster, and embeds its CRDs.
package deploy

import (
	"embed"
	"strings"
)

//go:embed crds/*_*.yaml
var files embed.FS

// KueueOperatorCRD is the definition that only regatta install --addons applies.
//
//go:embed addons/cache.kannon92_kueueoperators.yaml
var KueueOperatorCRD []byte

// CRD is the definition of one of Regatta's kinds. It is left unparsed, because some are large.
type CRD struct {
	// Name is the plural and the group, such as tfjobs.kubeflow.org.
	Name string
	// File is its name in the directory crds.
	File     string
	Manifest []byte
}

// CRDs returns the definitions that every cluster gets.
func CRDs() []CRD {
	entries, _ := files.ReadDir("crds") // they are part of the program
	crds := make([]CRD, len(entries))
	for i, entry := range entries {
		group, plural, _ := strings.Cut(strings.TrimSuffix(entry.Name(), ".yaml"), "_")
		crds[i].Name, crds[i].File = plural+"."+group, entry.Name()
		crds[i].Manifest, _ = files.ReadFile("crds/" + entry.Name())
	}
	return crds
}
