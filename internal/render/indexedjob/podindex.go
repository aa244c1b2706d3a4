package indexedjob

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/internal/text/indexset"
)

// annotationPosition holds the JobPosition of a Job and of its pods, as three numbers.
const annotationPosition = "regatta.run/place"

// JobPosition identifies a Job within its JobRun.
type JobPosition struct{ Round, Batch, Attempt int }

// GetJobPosition returns the position that BuildJob stored on a Job or its pods.
func GetJobPosition(object metav1.Object) (position JobPosition) {
	_, _ = fmt.Sscan(object.GetAnnotations()[annotationPosition], &position.Round, &position.Batch, &position.Attempt)
	return position
}

// PodIndex identifies the array element and the node that a pod of a JobRun runs.
type PodIndex struct {
	Element, Node int
	// Attempt orders the pods of one element and node: by round, then by Job, then by the Job's own retries.
	Attempt [3]int

	isArray, isMultiNode bool
}

// GetPodIndex reads the index from a pod's annotations and environment.
func GetPodIndex(pod *corev1.Pod) PodIndex {
	env, position := pod.Spec.Containers[0].Env, GetJobPosition(pod)
	completionIndex, _ := strconv.Atoi(pod.Annotations[batchv1.JobCompletionIndexAnnotation])
	retryCount, _ := strconv.Atoi(pod.Annotations[batchv1.JobIndexFailureCountAnnotation])
	index := PodIndex{
		Attempt:     [3]int{position.Round, position.Attempt, retryCount},
		isArray:     slices.ContainsFunc(env, func(v corev1.EnvVar) bool { return v.Name == envArrayID }),
		isMultiNode: !slices.Contains(env, corev1.EnvVar{Name: envNodeCount, Value: "1"}),
	}
	if index.isMultiNode {
		index.Node, completionIndex = completionIndex, 0
	}
	if elements := indexset.ParseOrEmpty(pod.Annotations[annotationElements]); 0 <= completionIndex && completionIndex < len(elements) {
		index.Element = elements[completionIndex]
	}
	return index
}

// String names the element if the job is an array, and the node if it has several.
func (p PodIndex) String() string {
	var parts []string
	if p.isArray {
		parts = append(parts, fmt.Sprint("element ", p.Element))
	}
	if p.isMultiNode {
		parts = append(parts, fmt.Sprint("node ", p.Node))
	}
	return strings.Join(parts, ", ")
}
