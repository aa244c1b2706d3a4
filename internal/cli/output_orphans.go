package cli

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

// orphanOutput is a directory in the state directory whose Experiment or Trial no longer exists, as after kubectl has deleted that.
type orphanOutput struct {
	kind                                schema.GroupVersionKind
	name, namespace, claimName, subPath string
}

func (o orphanOutput) getTitle() string { return strings.ToLower(o.kind.Kind) + "/" + o.name }

func (c *cluster) getOrphanPath(orphan orphanOutput) string {
	return c.State.Path(local.VolumesDir, orphan.namespace, orphan.claimName, orphan.subPath)
}

// findOrphanOutput returns the one orphanOutput that NAME or KIND/NAME refers to in namespace, which is "" for all.
// It looks only in the claims that Regatta names, since a directory in another may be the user's.
func (c *cluster) findOrphanOutput(ctx context.Context, namespace, reference string) (orphan orphanOutput, isFound bool) {
	word, name, hasKind := strings.Cut(reference, "/")
	if !hasKind {
		name = reference
	}
	if !c.IsLocal || name != filepath.Base(name) || strings.HasPrefix(name, ".") {
		return orphan, false
	}
	var matches []orphanOutput
	namespaces, _ := os.ReadDir(c.State.Path(local.VolumesDir)) // Without the directory there are no outputs.
	for _, entry := range namespaces {
		for _, candidate := range listOrphanCandidates(entry.Name(), name) {
			kind, _ := inspect.ParseKind(word)
			if namespace != "" && candidate.namespace != namespace || hasKind && kind.GroupVersionKind != candidate.kind {
				continue
			}
			if _, err := os.Stat(c.getOrphanPath(candidate)); err != nil {
				continue
			}
			_, err := c.GetObject(ctx, candidate.kind, client.ObjectKey{Namespace: candidate.namespace, Name: name})
			if !apierrors.IsNotFound(err) {
				return orphan, false
			}
			matches = append(matches, candidate)
		}
	}
	if len(matches) != 1 {
		return orphan, false
	}
	return matches[0], true
}

// listOrphanCandidates returns the directories that an Experiment or a Trial of a name would have had.
func listOrphanCandidates(namespace, name string) (candidates []orphanOutput) {
	for _, claimName := range trialtemplate.ListDefaultClaimNames(name) {
		candidates = append(candidates, orphanOutput{v1beta1.ExperimentKind, name, namespace, claimName, name})
	}
	experimentName := name[:max(strings.LastIndex(name, "-"), 0)]
	for _, claimName := range trialtemplate.ListDefaultClaimNames(experimentName) {
		candidates = append(candidates, orphanOutput{v1beta1.TrialKind, name, namespace, claimName, filepath.Join(experimentName, name)})
	}
	return candidates
}
