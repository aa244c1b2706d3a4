// Package results reads the trials of an Experiment: as a table, as a Pareto set, and as parameter importances.
package results

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/metrics/observation"
	"github.com/regatta-ml/regatta/internal/workload"
)

// ListTrials is a fast form of Client.ListTrials that reads what it can from the Experiment's TrialPages. It may be half a second
// behind, and a finished trial may have only its objective and the fields that a page holds.
func ListTrials(ctx context.Context, c *workload.Client, e *v1beta1.Experiment) ([]*v1beta1.Trial, error) {
	trials, err := listPagedTrials(ctx, c, e)
	if err != nil {
		return nil, err
	}
	isPaged := make(map[string]bool, len(trials))
	for _, trial := range trials {
		isPaged[trial.Name] = true
	}
	status := e.Status
	names := slices.Concat(status.PendingTrialList, status.RunningTrialList, status.SucceededTrialList, status.FailedTrialList,
		status.KilledTrialList, status.EarlyStoppedTrialList, status.MetricsUnavailableTrialList)
	missingNames := slices.DeleteFunc(names, func(name string) bool { return isPaged[name] })
	// The cost of a list grows with the number of Trials in the namespace, but is lower for each than that of a separate request.
	if len(trials)+len(missingNames) < int(status.Trials) || len(missingNames) > max(2*regatta.TrialsPerPage, len(trials)/4) {
		return c.ListTrials(ctx, e)
	}
	missing, err := c.GetTrials(ctx, e, missingNames)
	trials = append(trials, missing...)
	slices.SortFunc(trials, v1beta1.CompareTrials)
	return trials, err
}

func listPagedTrials(ctx context.Context, c *workload.Client, e *v1beta1.Experiment) ([]*v1beta1.Trial, error) {
	var list regatta.TrialPageList
	if e.Status.Trials >= regatta.TrialsPerPage {
		if err := c.List(ctx, &list, workload.MatchDescendants(e)); err != nil && !apierrors.IsForbidden(err) && !meta.IsNoMatchError(err) {
			return nil, err
		}
	}
	pages := slices.DeleteFunc(list.Items, func(page regatta.TrialPage) bool { return !metav1.IsControlledBy(&page, e) })
	decoded, err := workload.MapConcurrently(pages, func(page regatta.TrialPage) ([]*v1beta1.Trial, error) {
		trials, _ := page.Trials() // The trials of a damaged page count as missing.
		for _, trial := range trials {
			trial.Spec.Objective = e.Spec.Objective
		}
		return trials, nil
	})
	return slices.Concat(decoded...), err
}

// GetParetoTrials returns an Experiment's Pareto set, with the results that it has inherited through its warm start.
func GetParetoTrials(ctx context.Context, c client.Reader, e *v1beta1.Experiment) ([]*v1beta1.Trial, error) {
	known := e.GetKnownTrials()
	trials, err := workload.MapConcurrently(e.Status.ParetoTrialList, func(name string) (*v1beta1.Trial, error) {
		if i := slices.IndexFunc(known, func(trial *v1beta1.Trial) bool { return trial.Name == name }); i >= 0 {
			return known[i], nil
		}
		trial := &v1beta1.Trial{}
		return trial, client.IgnoreNotFound(c.Get(ctx, client.ObjectKey{Namespace: e.Namespace, Name: name}, trial))
	})
	return slices.DeleteFunc(trials, func(trial *v1beta1.Trial) bool { return trial.Name == "" }), err
}

// ComputeImportance returns each parameter's share of the variation of the objective. Its error explains why there is no estimate.
func ComputeImportance(e *v1beta1.Experiment, trials []*v1beta1.Trial) (map[string]float64, error) {
	if problems := e.Validate(); len(problems) > 0 {
		return nil, problems[0]
	}
	study, err := e.Spec.NewStudy(0)
	if err != nil {
		return nil, err
	}
	observation.AddCompletedTrials(study, e.Spec.Objective, slices.DeleteFunc(slices.Clone(trials), e.IsOutdated))
	return study.Importance()
}
