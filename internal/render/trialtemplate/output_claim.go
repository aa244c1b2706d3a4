package trialtemplate

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

const (
	// outputGroupID is the group of the operator's image. Any other would do, since the kubelet adds it to each container's groups.
	outputGroupID int64 = 65532

	defaultClaimSize = "20Gi"
	// checkpointClaimSize is the default for the claim EXPERIMENT-pbt.
	checkpointClaimSize = "5Gi"
)

// NewOutputClaim returns the claim to create for the output directories, unless one of its name exists.
func (t *Template) NewOutputClaim() *corev1.PersistentVolumeClaim {
	e := t.experiment
	outputs := ptr.Deref(e.Spec.Outputs, v1beta1.OutputsSpec{})
	// The default storage class of most clusters offers only ReadWriteOnce.
	accessMode, size := corev1.ReadWriteOnce, defaultClaimSize
	if hasSeveralPods(t.getUnrenderedSpec()) {
		accessMode = corev1.ReadWriteMany
	}
	if getCheckpointPath(e) != "" {
		accessMode, size = corev1.ReadWriteMany, checkpointClaimSize
	}
	return &corev1.PersistentVolumeClaim{
		Name: GetOutputClaimName(e), Namespace: e.Namespace,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(e, v1beta1.ExperimentKind)},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      []corev1.PersistentVolumeAccessMode{cmp.Or(outputs.AccessMode, accessMode)},
			StorageClassName: outputs.StorageClassName,
			Resources: corev1.VolumeResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceStorage: ptr.Deref(outputs.Size, resource.MustParse(size))},
			},
		},
	}
}

// ColocatePods makes a trial's pods run on the node of the other pods that mount its claim. A pod on another node would wait
// for a ReadWriteOnce volume while it holds its resources.
func ColocatePods(trial *v1beta1.Trial) {
	for template := range findContainers(trial.Spec.RunSpec.Object, trial.Spec.PrimaryContainerName) {
		addClaimAffinity(template, trial.Spec.Output.ClaimName)
	}
}

// addClaimAffinity relies on the scheduler's rule that a pod which matches its own term can be the first of its group.
func addClaimAffinity(template map[string]any, claimName string) {
	digest := fmt.Sprintf("%.10x", sha256.Sum256([]byte(claimName)))
	pod := unstructured.Unstructured{Object: template}
	pod.SetLabels(labels.Merge(pod.GetLabels(), labels.Set{wellknown.LabelOutputClaim: digest}))
	appendItem(ensureNestedMap(template, "spec", "affinity", "podAffinity"), "requiredDuringSchedulingIgnoredDuringExecution", map[string]any{
		"topologyKey":   corev1.LabelHostname,
		"labelSelector": map[string]any{"matchLabels": map[string]any{wellknown.LabelOutputClaim: digest}},
	})
}

// SetFSGroup lets a trial's pods write to a new volume whichever user their image has. It skips a pod that has an fsGroup, and one
// that can write to another claim, since the kubelet would change the group of that claim's files too.
func SetFSGroup(trial *v1beta1.Trial) {
	isOtherClaim := func(volume map[string]any) bool {
		source := apiobject.GetNestedMap(volume, "persistentVolumeClaim")
		return source != nil && source["claimName"] != trial.Spec.Output.ClaimName && source["readOnly"] != true
	}
	for template := range findContainers(trial.Spec.RunSpec.Object, trial.Spec.PrimaryContainerName) {
		hasFSGroup := apiobject.GetNestedMap(template, "spec", "securityContext")["fsGroup"] != nil
		if hasFSGroup || slices.ContainsFunc(apiobject.GetNestedMaps(template, "spec", "volumes"), isOtherClaim) {
			continue
		}
		security := ensureNestedMap(template, "spec", "securityContext")
		security["fsGroup"], security["fsGroupChangePolicy"] = outputGroupID, string(corev1.FSGroupChangeOnRootMismatch)
	}
}

// ensureNestedMap returns the map at fields, and creates each that is missing.
func ensureNestedMap(object map[string]any, fields ...string) map[string]any {
	for _, field := range fields {
		if apiobject.GetNestedMap(object, field) == nil {
			object[field] = map[string]any{}
		}
		object = apiobject.GetNestedMap(object, field)
	}
	return object
}
