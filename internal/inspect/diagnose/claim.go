package diagnose

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/workload"
)

// checkClaims reports what the claims of a pod that has no node contribute to that, and returns whether one of them is unbound.
func (d *diagnoser) checkClaims(ctx context.Context, pod *corev1.Pod) (isBlocked bool) {
	if d.IsLocal || pod.Status.Phase != corev1.PodPending || pod.Spec.NodeName != "" {
		return false
	}
	// The scheduler's own text is matched below, because every scheduling failure has the same reason.
	_, message := podstatus.GetPendingReason(pod)
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		claim := &corev1.PersistentVolumeClaim{}
		d.RecordError(d.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: volume.PersistentVolumeClaim.ClaimName}, claim))
		if claim.Status.Phase != corev1.ClaimPending {
			continue
		}
		// A claim can also be pending only because it waits for its pod to be scheduled.
		warning := d.getLatestWarning(ctx, claim).Message
		if warning != "" || strings.Contains(message, "unbound immediate PersistentVolumeClaims") {
			d.Add(describePendingClaim(claim, warning))
			return true
		}
	}
	if pod.Labels[wellknown.LabelOutputClaim] != "" && strings.Contains(message, "pod affinity") {
		d.Add(workload.Finding{
			Reason: "SingleNodeClaim",
			Cause:  pod.Name + " must run on the node of the other trials, because the claim of their output directories is ReadWriteOnce.",
			Fix: "It starts when that node has room. To use several nodes, name a ReadWriteMany claim with --output-claim, " +
				"or spec.outputs.claimName.",
		})
	}
	return false
}

func describePendingClaim(claim *corev1.PersistentVolumeClaim, warning string) workload.Finding {
	finding := workload.Finding{
		Reason: "ClaimPending",
		Cause: fmt.Sprintf("The claim %s has no volume. It asks for %s with the access modes %s",
			claim.Name, claim.Spec.Resources.Requests.Storage(), claim.Spec.AccessModes),
		Fix: "Create a PersistentVolume that matches it, or use a claim of a storage class that offers those modes; " +
			"kubectl get storageclasses lists the classes.",
	}
	if class := ptr.Deref(claim.Spec.StorageClassName, ""); class != "" {
		finding.Cause += " from the storage class " + class + "."
	} else {
		finding.Cause += ", and has no storage class."
	}
	if warning != "" {
		finding.Cause += "\nKubernetes says: " + warning
	}
	if owner := metav1.GetControllerOf(claim); owner != nil && owner.Kind == v1beta1.ExperimentKind.Kind {
		finding.Fix += " It is for the trials' output directories: --output-claim names another claim, and spec.outputs sets " +
			"storageClassName, accessMode and size. Trials that exist keep their claim, so add --replace if none has a result."
	}
	return finding
}
