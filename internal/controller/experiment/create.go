package experiment

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/createerror"
	"github.com/regatta-ml/regatta/internal/kube/reconcileerror"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

// createResult is the effect of createTrials, which is also valid with an error.
type createResult struct {
	trialNames []string
	// isExhausted is true if the search has no more points.
	isExhausted bool
	// notices are those of a template that has just been loaded.
	notices []string
}

// createTrials creates a Trial for each of plan.newIndexes for which the search has a point. If observeErr is not nil,
// it only validates the template, and returns observeErr unless that fails.
func (r *reconciler) createTrials(
	ctx context.Context, state *experimentState, observed observedState, observeErr error, plan experimentPlan, code *v1beta1.CodeVersion,
) (result createResult, err error) {
	e, request := observed.experiment, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(observed.experiment)}
	if state.suggester == nil {
		state.template, err = r.loadTemplate(ctx, e)
		if err != nil {
			return result, err
		}
		result.notices = state.template.Notices
		if observeErr != nil {
			return result, observeErr
		}
		state.outputClaim, err = r.ensureOutputClaim(ctx, e, state.template)
		if err != nil {
			return result, err
		}
		state.needsFSGroup, err = r.needsFSGroup(ctx, e, state.outputClaim)
		if err != nil {
			return result, err
		}
		state.suggester = &suggester{search: newTrialStudy(e, observed.inherited).suggest, enqueue: func() { r.queue.Add(request) }}
	}
	suggestion := state.suggester.getPoints(plan.selection, len(plan.newIndexes))
	if suggestion.err != nil {
		return result, reconcileerror.BlockedError{Message: "its search has failed: " + suggestion.err.Error()}
	}

	state.template.SetLabels(e.Labels) // A user can edit them to move the Experiment to another queue.
	names := make([]string, len(suggestion.points))
	var group errgroup.Group
	group.SetLimit(workerCount)
	for i, point := range suggestion.points {
		group.Go(func() error {
			trial, err := state.template.NewTrial(plan.newIndexes[i], point)
			if err != nil {
				return newInvalidTrialError(e, err)
			}
			trial.Spec.Code, trial.Spec.MetricLabels = code.DeepCopy(), maps.Clone(plan.selection.metricLabels)
			r.configureOutput(trial, state, plan)
			plan.selection.exemptBaseline(trial)
			if err := r.createTrial(ctx, e, state, trial); err != nil {
				return err
			}
			names[i] = trial.Name
			return nil
		})
	}
	err = group.Wait()
	if len(names) > 0 {
		r.queue.AddAfter(request, expectationTimeout)
	}
	result.trialNames, result.isExhausted = slices.DeleteFunc(names, func(name string) bool { return name == "" }), suggestion.isExhausted
	return result, err
}

func (r *reconciler) createTrial(ctx context.Context, e *v1beta1.Experiment, state *experimentState, trial *v1beta1.Trial) error {
	err := r.client.Create(ctx, trial)
	if apierrors.IsAlreadyExists(err) { // The Experiment owns it if the reply to an earlier request was lost.
		existing := &v1beta1.Trial{}
		getErr := r.apiReader.Get(ctx, client.ObjectKeyFromObject(trial), existing)
		if getErr == nil && metav1.IsControlledBy(existing, e) {
			trial, err = existing, nil
		}
	}
	switch createerror.Classify(err) {
	case createerror.Invalid:
		return newInvalidTrialError(e, err)
	case createerror.Blocked, createerror.AlreadyExists:
		return reconcileerror.BlockedError{Message: "a Trial cannot be created: " + err.Error()}
	}
	if err == nil && trialtemplate.GetExperimentRef(trial) != nil { // Admission can remove an owner reference.
		state.creations.Add(trial.UID, r.Clock.Now())
		r.trials.addExpected(trial)
	}
	return err
}

// newInvalidTrialError omits cause if it could quote a ConfigMap to readers of the Experiment who may not read that.
func newInvalidTrialError(e *v1beta1.Experiment, cause error) error {
	if e.Spec.TrialTemplate.ConfigMap != nil {
		cause = errors.New("a trial's values do not suit the template in the ConfigMap; regatta validate, given both, may say why")
	}
	return reconcileerror.InvalidSpecError{Message: cause.Error()}
}

func (r *reconciler) loadTemplate(ctx context.Context, e *v1beta1.Experiment) (*trialtemplate.Template, error) {
	if problems := trialtemplate.Check(e); len(problems) > 0 {
		return nil, reconcileerror.InvalidSpecError{Message: problems.String()}
	}
	ref := e.Spec.TrialTemplate.ConfigMap
	if ref == nil {
		template, problems := r.Render.NewTemplate(e, nil)
		if len(problems) > 0 {
			return nil, reconcileerror.InvalidSpecError{Message: problems.String()}
		}
		return template, nil
	}
	if ref.ConfigMapNamespace != e.Namespace && ref.ConfigMapNamespace != r.Render.Namespace {
		return nil, reconcileerror.InvalidSpecError{Message: r.Render.NewNamespaceError().Error()}
	}
	source := &corev1.ConfigMap{}
	err := r.apiReader.Get(ctx, client.ObjectKey{Namespace: ref.ConfigMapNamespace, Name: ref.ConfigMapName}, source)
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if err == nil {
		if template, problems := r.Render.NewTemplate(e, source); len(problems) == 0 {
			return template, nil
		}
	}
	// The ConfigMap can still be created or fixed. Its problems would quote it to readers who may not read it.
	return nil, reconcileerror.BlockedError{Message: fmt.Sprintf(
		"the ConfigMap %s/%s is missing or holds no usable template at %s; regatta validate, given both, says why",
		ref.ConfigMapNamespace, ref.ConfigMapName, ref.TemplatePath)}
}
