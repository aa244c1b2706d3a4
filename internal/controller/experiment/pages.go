package experiment

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/metrics/store"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

// storedPage is the content of a TrialPage. One that was listed, and has not been compared yet, has no trials.
type storedPage struct {
	trials     []*cachedTrial
	dataDigest [sha256.Size]byte
}

// planPages returns the pages that an Experiment should have, by name: those whose trials have all finished.
func planPages(e *v1beta1.Experiment, trials []*cachedTrial) map[string][]*cachedTrial {
	const size = regatta.TrialsPerPage
	pages := map[string][]*cachedTrial{}
	for i := 0; i+size <= len(trials); i++ {
		page, first := trials[i:i+size], trials[i].Spec.Index
		isContiguous := first%size == 1 && page[size-1].Spec.Index == first+size-1
		if isContiguous && !slices.ContainsFunc(page, func(t *cachedTrial) bool { return t.isActive }) {
			pages[trialtemplate.GetTrialName(e, first)] = page
			i += size - 1
		}
	}
	return pages
}

// syncTrialPages makes the stored pages agree with the Trials.
func (r *reconciler) syncTrialPages(ctx context.Context, state *experimentState, e *v1beta1.Experiment, trials []*cachedTrial) error {
	if max(len(trials), int(e.Status.Trials)) < regatta.TrialsPerPage && len(state.pages) == 0 {
		return nil
	}
	if state.pages == nil {
		var stored regatta.TrialPageList
		err := r.apiReader.List(ctx, &stored, client.InNamespace(e.Namespace), client.MatchingLabels{v1beta1.LabelExperiment: e.Name})
		if err != nil {
			return err
		}
		state.pages = map[string]storedPage{}
		for _, page := range stored.Items {
			if metav1.IsControlledBy(&page, e) {
				state.pages[page.Name] = storedPage{dataDigest: sha256.Sum256(page.Data)}
			}
		}
	}
	desired := planPages(e, trials)
	for name := range state.pages {
		if desired[name] == nil {
			if err := r.client.Delete(ctx, newPage(e, name)); client.IgnoreNotFound(err) != nil {
				return err
			}
			delete(state.pages, name)
		}
	}
	for name, members := range desired {
		if stored := state.pages[name]; !slices.Equal(stored.trials, members) {
			page := newPage(e, name)
			if err := r.storePage(ctx, page, members, stored.dataDigest); err != nil {
				return fmt.Errorf("storing the page %s: %w", name, err)
			}
			state.pages[name] = storedPage{slices.Clone(members), sha256.Sum256(page.Data)} // A subslice would keep all trials in memory.
		}
	}
	return nil
}

func newPage(e *v1beta1.Experiment, name string) *regatta.TrialPage {
	page := &regatta.TrialPage{
		Name: name, Namespace: e.Namespace, Labels: labels.Set{v1beta1.LabelExperiment: e.Name},
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(e, v1beta1.ExperimentKind)},
	}
	page.SetGroupVersionKind(regatta.SchemeGroupVersion.WithKind("TrialPage"))
	return page
}

// storePage leaves a page that is too large empty, which makes clients read the Trials.
func (r *reconciler) storePage(ctx context.Context, page *regatta.TrialPage, members []*cachedTrial, storedDigest [sha256.Size]byte) error {
	trials := make([]*v1beta1.Trial, len(members))
	for i, member := range members {
		trials[i] = member.Trial
	}
	err := page.SetTrials(trials)
	if len(page.Data) > store.MaxDataBytes {
		err = page.SetTrials(nil)
	}
	if err != nil || sha256.Sum256(page.Data) == storedDigest {
		return err
	}
	return store.Apply(ctx, r.client, page)
}
