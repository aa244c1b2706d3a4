package experiment

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/createerror"
	"github.com/regatta-ml/regatta/internal/kube/reconcileerror"
	"github.com/regatta-ml/regatta/internal/kube/trialpod"
	"github.com/regatta-ml/regatta/internal/outputdir"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

const annotationOpenShiftGroups = "openshift.io/sa.scc.supplemental-groups"

// ensureOutputClaim returns the claim for the output directories of e's trials, and creates it unless the user has. It returns
// nil if they need none; the local node makes a directory for any claim that a pod names.
func (r *reconciler) ensureOutputClaim(
	ctx context.Context, e *v1beta1.Experiment, template *trialtemplate.Template,
) (claim *corev1.PersistentVolumeClaim, err error) {
	if r.Render.RunsLocally || !template.HasOutputs() {
		return claim, nil
	}
	claim, isNamed := &corev1.PersistentVolumeClaim{}, e.Spec.Outputs.GetClaimName() != ""
	name := trialtemplate.GetOutputClaimName(e)
	err = r.apiReader.Get(ctx, client.ObjectKey{Namespace: e.Namespace, Name: name}, claim)
	if apierrors.IsNotFound(err) && isNamed {
		return nil, reconcileerror.BlockedError{Message: fmt.Sprintf("the claim %s, which spec.outputs.claimName names, does not exist", name)}
	}
	if apierrors.IsNotFound(err) {
		claim = template.NewOutputClaim()
		err = r.client.Create(ctx, claim)
	}
	if class := createerror.Classify(err); class == createerror.Blocked || class == createerror.Invalid {
		return nil, reconcileerror.BlockedError{Message: "the claim for the trials' output directories cannot be created: " + err.Error()}
	}
	isUsable := isNamed || metav1.GetControllerOf(claim) == nil
	if err == nil && !isUsable { // Katib's claim belongs to the Experiment's Suggestion.
		isUsable, err = trialpod.IsTransitivelyOwnedBy(ctx, r.apiReader, claim, e)
	}
	if err != nil {
		return nil, err
	}
	if claim.DeletionTimestamp != nil || !isUsable {
		return nil, reconcileerror.BlockedError{
			Message: fmt.Sprintf("the claim %s is being deleted, or belongs to something else, such as an earlier Experiment of this name", name),
		}
	}
	return claim, nil
}

// configureOutput adds to a new trial what its output directory needs from the other trials and from the claim.
func (r *reconciler) configureOutput(trial *v1beta1.Trial, state *experimentState, plan experimentPlan) {
	if trial.Spec.Output == nil {
		return
	}
	// A Trial that replaces one that kubectl deleted has its name but may have other values, so it must not find its checkpoint.
	if trial.Spec.Index <= state.highestIndex {
		trialtemplate.MoveOutput(trial, trial.Spec.Output.SubPath+"-"+rand.String(5))
	}
	if parent := r.findParentOutput(trial, plan); parent != nil {
		r.Render.InheritOutput(trial, parent)
	}
	claim := state.outputClaim
	if claim == nil {
		return
	}
	if !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) {
		trialtemplate.ColocatePods(trial)
	}
	if state.needsFSGroup {
		trialtemplate.SetFSGroup(trial)
	}
}

// needsFSGroup reports whether the trials' pods need an fsGroup to write to claim as any user but root. The owner of any other
// claim has chosen its permissions, and OpenShift assigns an fsGroup itself and rejects another.
func (r *reconciler) needsFSGroup(ctx context.Context, e *v1beta1.Experiment, claim *corev1.PersistentVolumeClaim) (bool, error) {
	if claim == nil || !metav1.IsControlledBy(claim, e) {
		return false, nil
	}
	namespace := &corev1.Namespace{}
	err := r.apiReader.Get(ctx, client.ObjectKey{Name: e.Namespace}, namespace)
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	return namespace.Annotations[annotationOpenShiftGroups] == "", client.IgnoreNotFound(err)
}

// findParentOutput returns the directory of which a trial's starts as a copy, or nil if there is nothing to copy.
func (r *reconciler) findParentOutput(trial *v1beta1.Trial, plan experimentPlan) *v1beta1.TrialOutput {
	lineage := trial.Spec.Lineage
	if lineage == nil {
		return nil
	}
	index := slices.IndexFunc(plan.trials, func(other *cachedTrial) bool { return other.Name == lineage.Parent })
	if index < 0 {
		return nil
	}
	output := trialtemplate.GetOutput(plan.experiment, plan.trials[index].Trial)
	if output == nil || r.GetClaimPath != nil && !outputdir.HasFiles(r.getLocalPath(trial.Namespace, output)) {
		return nil
	}
	return output
}

func (r *reconciler) getLocalPath(namespace string, output *v1beta1.TrialOutput) string {
	return filepath.Join(r.GetClaimPath(namespace, output.ClaimName), output.SubPath)
}
