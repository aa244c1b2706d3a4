package experiment

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

const (
	suggestionSyncInterval = 5 * time.Second
	maxListedSuggestions   = 100
)

// syncSuggestion maintains the Suggestion that Katib's clients expect for an Experiment. Regatta never reads it.
func (r *reconciler) syncSuggestion(
	ctx context.Context, state *experimentState, e *v1beta1.Experiment, trials []*cachedTrial, now time.Time,
) (reconcile.Result, error) {
	if len(trials) == 0 || trials[len(trials)-1].Spec.Index == 0 { // Katib's Suggestion stays until Regatta has created a trial.
		return reconcile.Result{}, nil
	}
	if delay := state.suggestionSyncedAt.Add(suggestionSyncInterval).Sub(now); delay > 0 && !e.Finished() {
		return reconcile.Result{RequeueAfter: delay}, nil
	}
	stored := &v1beta1.Suggestion{}
	err := r.apiReader.Get(ctx, client.ObjectKeyFromObject(e), stored)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	desired := planSuggestion(e, trials, stored, now)
	status := desired.Status.DeepCopy()
	switch {
	case apierrors.IsNotFound(err):
		err = r.client.Create(ctx, desired)
	case !metav1.IsControlledBy(stored, e): // It belongs to an earlier Experiment of this name, and is about to be deleted.
		return reconcile.Result{RequeueAfter: suggestionSyncInterval}, nil
	case !equality.Semantic.DeepEqual(desired.Spec, stored.Spec):
		err = r.client.Update(ctx, desired)
	}
	if err == nil && !equality.Semantic.DeepEqual(*status, stored.Status) {
		desired.Status = *status
		err = r.client.Status().Update(ctx, desired)
	}
	if err == nil {
		state.suggestionSyncedAt = now
	}
	return reconcile.Result{}, err
}

func planSuggestion(e *v1beta1.Experiment, trials []*cachedTrial, stored *v1beta1.Suggestion, now time.Time) *v1beta1.Suggestion {
	s := stored.DeepCopy()
	if s.Name == "" {
		s.Name, s.Namespace = e.Name, e.Namespace
		s.Labels = labels.Merge(e.Labels, labels.Set{v1beta1.LabelExperiment: e.Name})
		s.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(e, v1beta1.ExperimentKind)}
	}
	e = e.DeepCopy()
	e.Default()
	count := int32(len(trials))
	s.Spec = v1beta1.SuggestionSpec{
		Algorithm: e.Spec.Algorithm, EarlyStopping: e.Spec.EarlyStopping, Requests: count, ResumePolicy: e.Spec.ResumePolicy,
	}
	s.Status.SuggestionCount, s.Status.Suggestions = count, nil
	s.Status.StartTime, s.Status.CompletionTime = e.Status.StartTime, e.Status.CompletionTime
	for _, trial := range trials[max(0, count-maxListedSuggestions):] {
		assignment := v1beta1.TrialAssignment{Name: trial.Name, ParameterAssignments: trial.Spec.ParameterAssignments}
		s.Status.Suggestions = append(s.Status.Suggestions, assignment)
	}
	conditions := &s.Status.Conditions
	condition.Set(conditions, v1beta1.ConditionCreated, true, "SuggestionCreated", "Suggestion is created", now)
	condition.Set(conditions, v1beta1.ConditionDeploymentReady, true, "DeploymentReady", "The search runs in the operator", now)
	if e.Finished() {
		condition.Set(conditions, v1beta1.ConditionRunning, false, "Suggestion is succeeded", "Suggestion is not running", now)
		condition.Set(conditions, v1beta1.ConditionSucceeded, true, "Experiment is succeeded", "Suggestion is succeeded", now)
	} else {
		condition.Remove(conditions, v1beta1.ConditionSucceeded)
		condition.Set(conditions, v1beta1.ConditionRunning, true, "SuggestionRunning", "Suggestion is running", now)
	}
	return s.DeepCopy()
}
