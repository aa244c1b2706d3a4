package v1beta1

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/regatta-ml/regatta/api/problem"
)

// EnvOutputDirectory is the variable that holds the path of a trial's output directory in its primary container.
const EnvOutputDirectory = "REGATTA_OUTPUT_DIR"

// OutputsSpec configures the output directories of an Experiment's trials.
type OutputsSpec struct {
	// ClaimName names an existing PersistentVolumeClaim. Without it, Regatta creates a claim that is deleted with the Experiment.
	ClaimName string `json:"claimName,omitempty"`
	// KeepBest removes the directories of the ranked and diverged trials, except this many of the best. Unset means that
	// none is removed, apart from those that pbt can no longer continue from.
	// +kubebuilder:validation:Minimum=1
	KeepBest *int32 `json:"keepBest,omitempty"`
	// Size is the storage that the created claim requests. The default is 20Gi.
	Size *resource.Quantity `json:"size,omitempty"`
	// StorageClassName is the class of the created claim. Without it, the cluster's default class applies.
	StorageClassName *string `json:"storageClassName,omitempty"`
	// AccessMode is that of the created claim. Under ReadWriteOnce, the trials that run at the same time share one node.
	// The default is ReadWriteOnce if a trial has one pod, and ReadWriteMany otherwise.
	// +kubebuilder:validation:Enum=ReadWriteOnce;ReadWriteMany
	AccessMode corev1.PersistentVolumeAccessMode `json:"accessMode,omitempty"`
}

// TrialOutput locates a trial's output directory, which all attempts of the trial share.
type TrialOutput struct {
	ClaimName string `json:"claimName"`
	// SubPath is the directory's path within the claim.
	SubPath string `json:"subPath"`
	// MountPath is the directory's path in the primary container.
	MountPath string `json:"mountPath"`
}

// OutputsStatus is the state of the output directories of an Experiment's trials.
type OutputsStatus struct {
	// HelperImage is the operator's image, whose program reads and removes directories in a claim.
	HelperImage string `json:"helperImage,omitempty"`
	// KeepBest is the value of spec.outputs.keepBest that this status reflects.
	KeepBest int32 `json:"keepBest,omitempty"`
	// PrunedIndexes holds the indexes of the trials whose directories are pruned, in the form 1-4,7.
	PrunedIndexes string `json:"prunedIndexes,omitempty"`
	// PendingIndexes holds those of PrunedIndexes whose files may not have been removed yet.
	PendingIndexes string `json:"pendingIndexes,omitempty"`
}

// GetKeepBest returns KeepBest, or 0 if it is unset or s is nil.
func (s *OutputsSpec) GetKeepBest() int32 {
	if s == nil || s.KeepBest == nil {
		return 0
	}
	return *s.KeepBest
}

// GetClaimName returns ClaimName, or "" if s is nil.
func (s *OutputsSpec) GetClaimName() string {
	if s == nil {
		return ""
	}
	return s.ClaimName
}

func (s *OutputsSpec) validate(problems *problem.List) {
	const field = "spec.outputs"
	if s == nil {
		return
	}
	if s.KeepBest != nil && *s.KeepBest < 1 {
		problems.Addf(field+".keepBest", "%d would remove the best trial's files; use 1 or more", *s.KeepBest)
	}
	if messages := validation.IsDNS1123Subdomain(s.ClaimName); s.ClaimName != "" && len(messages) > 0 {
		problems.Addf(field+".claimName", "%q is not the name of a PersistentVolumeClaim: %s", s.ClaimName, strings.Join(messages, "; "))
	}
	if s.Size != nil && s.Size.Sign() <= 0 {
		problems.Addf(field+".size", "%s is not positive; use a size such as 100Gi", s.Size)
	}
	if s.AccessMode != "" && s.AccessMode != corev1.ReadWriteOnce && s.AccessMode != corev1.ReadWriteMany {
		problems.Addf(field+".accessMode", "%q is not supported; use ReadWriteOnce or ReadWriteMany", s.AccessMode)
	}
	describesNewClaim := s.Size != nil || s.StorageClassName != nil || s.AccessMode != ""
	if s.ClaimName != "" && describesNewClaim {
		problems.Addf(field, "size, storageClassName and accessMode describe a new claim; remove them, or claimName %q", s.ClaimName)
	}
}
