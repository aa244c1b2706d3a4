package submit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/outputdir"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
	"github.com/regatta-ml/regatta/internal/text/indexset"
	"github.com/regatta-ml/regatta/internal/workload"
)

// maxRemovalBatchSize bounds the arguments of one pod.
const maxRemovalBatchSize = 2000

// outputRemoval is what must be known before an Experiment or a Trial is deleted in order to remove its output directories afterwards.
type outputRemoval struct {
	object client.Object
	// experiment is object, or its owner if it has one.
	experiment *v1beta1.Experiment
	trialCount int
	claims     map[string]*claimContent
}

// claimContent is the directories that are removed from one claim.
type claimContent struct {
	subPaths []string
	// trial is one of those that wrote them.
	trial *v1beta1.Trial
	// owned is the claim, if it is garbage-collected with the object.
	owned *corev1.PersistentVolumeClaim
}

// GetExperiment returns the Experiment that controls a Trial, if there is one.
func (s *Submitter) GetExperiment(ctx context.Context, trial *v1beta1.Trial) (e *v1beta1.Experiment, err error) {
	if ref := trialtemplate.GetExperimentRef(trial); ref != nil {
		stored := &v1beta1.Experiment{}
		err = s.Get(ctx, client.ObjectKey{Namespace: trial.Namespace, Name: ref.Name}, stored)
		if err == nil && stored.UID == ref.UID {
			e = stored
		}
	}
	return e, client.IgnoreNotFound(err)
}

func (s *Submitter) planOutputRemoval(ctx context.Context, object client.Object) (removal outputRemoval, err error) {
	removal = outputRemoval{object: object, claims: map[string]*claimContent{}}
	var trials []*v1beta1.Trial
	switch object := object.(type) {
	case *v1beta1.Experiment:
		trials, err = s.ListTrials(ctx, object)
		removal.experiment, removal.trialCount = object, len(trials)
	case *v1beta1.Trial:
		trials = append(trials, object)
		removal.experiment, err = s.GetExperiment(ctx, object)
	}
	if err != nil {
		return removal, err
	}
	var status v1beta1.OutputsStatus
	if removal.experiment != nil {
		status = removal.experiment.Status.Outputs
	}
	pruned, pending := indexset.ParseOrEmpty(status.PrunedIndexes), indexset.ParseOrEmpty(status.PendingIndexes)
	for _, trial := range trials {
		output, index := trialtemplate.GetOutput(removal.experiment, trial), int(trial.Spec.Index)
		if output == nil || pruned.Has(index) && !pending.Has(index) {
			continue
		}
		if removal.claims[output.ClaimName] == nil {
			removal.claims[output.ClaimName] = &claimContent{trial: trial}
		}
		content := removal.claims[output.ClaimName]
		content.subPaths = append(content.subPaths, output.SubPath)
	}
	return removal, s.findOwnedClaim(ctx, removal)
}

// findOwnedClaim marks the claim that is deleted with an Experiment. Katib's belongs to the Suggestion, which has the Experiment's name.
func (s *Submitter) findOwnedClaim(ctx context.Context, removal outputRemoval) error {
	e, isExperiment := removal.object.(*v1beta1.Experiment)
	if !isExperiment || s.IsLocal || removal.claims[trialtemplate.GetDefaultClaimName(e)] == nil {
		return nil
	}
	claim := &corev1.PersistentVolumeClaim{}
	err := s.Get(ctx, client.ObjectKey{Namespace: e.Namespace, Name: trialtemplate.GetDefaultClaimName(e)}, claim)
	if owner := metav1.GetControllerOf(claim); owner != nil && owner.Name == e.Name {
		removal.claims[claim.Name].owned = claim
	}
	if apierrors.IsForbidden(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// removeOutputs removes the output directories of an object that has been deleted, and reports what has gone and what stays.
func (s *Submitter) removeOutputs(ctx context.Context, removal outputRemoval) error {
	var removed outputdir.Usage
	var parts, keptClaims []string
	var errs []error
	if removal.trialCount > 0 {
		parts = append(parts, english.Plural(removal.trialCount, "trial", ""))
	}
	for _, name := range slices.Sorted(maps.Keys(removal.claims)) {
		content := removal.claims[name]
		if claim := content.owned; claim != nil {
			parts = append(parts, fmt.Sprintf("the claim %s (%s) with %s", name, claim.Spec.Resources.Requests.Storage(),
				formatDirectoryCount(len(content.subPaths))))
			continue
		}
		usage, err := s.removeFromClaim(ctx, removal, name)
		removed.Add(usage)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s was deleted, but its output directories remain under %s in the claim %s: %w",
				workload.GetTitle(removal.object), path.Dir(content.subPaths[0]), name, err))
		} else if e := removal.experiment; e == removal.object && (!s.IsLocal || name != trialtemplate.GetDefaultClaimName(e)) {
			keptClaims = append(keptClaims, name)
		}
	}
	if e := removal.experiment; e == removal.object && s.IsLocal {
		usage, err := s.RemoveLocalOutputs(e.Namespace, trialtemplate.GetDefaultClaimName(e), e.Name)
		removed.Add(usage)
		errs = append(errs, err)
	}
	if removed.DirectoryCount > 0 {
		parts = append(parts, FormatUsage(removed))
	}
	if len(parts) > 0 {
		s.report("%s: removed %s", workload.GetTitle(removal.object), english.OxfordWordSeries(parts, "and"))
	}
	for _, name := range keptClaims {
		s.report("the claim %s stays, with any other files that it holds", name)
	}
	return errors.Join(errs...)
}

// FormatUsage returns text such as "3 output directories (1.2 GB)".
func FormatUsage(usage outputdir.Usage) string {
	return fmt.Sprintf("%s (%s)", formatDirectoryCount(usage.DirectoryCount), humanize.Bytes(uint64(usage.Bytes)))
}

func formatDirectoryCount(count int) string {
	return english.Plural(count, "output directory", "output directories")
}

// RemoveLocalOutputs removes all that is in the directory experimentName of a claim that Regatta has named, including what belonged
// to objects that kubectl has deleted.
func (s *Submitter) RemoveLocalOutputs(namespace, claimName, experimentName string) (outputdir.Usage, error) {
	claimPath := s.State.Path(local.VolumesDir, namespace, claimName)
	entries, err := os.ReadDir(path.Join(claimPath, experimentName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return outputdir.Usage{}, err
	}
	var subPaths []string
	for _, entry := range entries {
		subPaths = append(subPaths, path.Join(experimentName, entry.Name()))
	}
	usage, err := outputdir.Remove(claimPath, subPaths)
	for _, directory := range []string{path.Join(claimPath, experimentName), claimPath} {
		_ = os.Remove(directory) // This fails if it is gone already, or holds anything else.
	}
	return usage, err
}

func (s *Submitter) removeFromClaim(ctx context.Context, removal outputRemoval, claimName string) (removed outputdir.Usage, err error) {
	content, namespace := removal.claims[claimName], removal.object.GetNamespace()
	if s.IsLocal {
		return outputdir.Remove(s.State.Path(local.VolumesDir, namespace, claimName), content.subPaths)
	}
	render, err := s.newOutputRenderer(removal.experiment)
	if err != nil {
		return removed, err
	}
	for subPaths := range slices.Chunk(content.subPaths, maxRemovalBatchSize) {
		template, err := render.NewRemovalPod(content.trial, claimName, subPaths)
		if err != nil {
			return removed, err
		}
		err = s.withOutputPod(ctx, outputPod{render, namespace, claimName, template}, func(pod *corev1.Pod) error {
			usage, err := s.waitForRemoval(ctx, pod)
			removed.Add(usage)
			return err
		})
		if err != nil && !errors.Is(err, errClaimHasNoFiles) {
			return removed, err
		}
	}
	return removed, nil
}

func (s *Submitter) waitForRemoval(ctx context.Context, pod *corev1.Pod) (usage outputdir.Usage, err error) {
	err = wait.PollUntilContextCancel(ctx, outputPodPollInterval, true, func(ctx context.Context) (bool, error) {
		err := s.Get(ctx, client.ObjectKeyFromObject(pod), pod)
		return podstatus.IsTerminal(pod), err
	})
	if err != nil {
		return usage, err
	}
	if pod.Status.Phase == corev1.PodFailed {
		return usage, errors.New(getTerminationMessage(pod))
	}
	return usage, json.Unmarshal([]byte(getTerminationMessage(pod)), &usage)
}
