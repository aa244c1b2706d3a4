package submit

import (
	"fmt"

	"github.com/regatta-ml/regatta/internal/manifest"
	"github.com/regatta-ml/regatta/internal/render/configfile"
)

// parseManifest is manifest.Parse, except that its error for a W&B sweep file names the command that runs one.
func (l *Loader) parseManifest(file string, text []byte) ([]*manifest.Document, error) {
	documents, err := manifest.Parse(l.Scheme, file, text)
	if err == nil {
		return documents, nil
	}
	parsed, parseErr := configfile.Parse("sweep.yaml", string(text))
	if parseErr == nil && parsed.HasKey("parameters") && (parsed.HasKey("method") || parsed.HasKey("program")) {
		return nil, fmt.Errorf("%s is a W&B sweep, and not a manifest; use regatta tune %[1]s", file)
	}
	return documents, err
}
