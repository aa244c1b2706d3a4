package workload

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

// checkOutputClaim rejects a named claim that a cluster lacks, and warns if the claim confines parallel trials to one node.
func (a experimentAdapter) checkOutputClaim(ctx context.Context, c *Client, in *Input) error {
	template, isResolved := in.Template.(*trialtemplate.Template)
	if c.IsLocal || !isResolved || !template.HasOutputs() {
		return nil
	}
	e, claim := a.Object, template.NewOutputClaim()
	key := client.ObjectKey{Namespace: in.Object.GetNamespace(), Name: claim.Name}
	sibling := in.findSibling[*corev1.PersistentVolumeClaim](corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"), key)
	stored := &corev1.PersistentVolumeClaim{}
	switch err := c.Get(ctx, key, stored); {
	case err == nil:
		claim = stored
	case sibling != nil:
		claim = sibling
	case apierrors.IsForbidden(err): // The operator can read a claim that this user cannot.
		return nil
	case !apierrors.IsNotFound(err):
		return err
	case e.Spec.Outputs.GetClaimName() != "":
		return in.Rejectf("spec.outputs.claimName", "there is no PersistentVolumeClaim %s in %s; create it, or name none to have one created",
			key.Name, key.Namespace)
	}
	isParallel := ptr.Deref(e.Spec.ParallelTrialCount, v1beta1.DefaultParallelTrialCount) > 1
	if isParallel && !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) {
		in.Printf("note: parallel trials share one node, because the claim %s for their output directories is not ReadWriteMany; "+
			"to use several nodes, give --output-claim, or set claimName or accessMode in spec.outputs", claim.Name)
	}
	return nil
}
