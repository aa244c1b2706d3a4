// Package kueue defines the labels and kinds through which Kueue admits jobs.
package kueue

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// The labels by which Kueue admits a job.
const (
	LabelQueueName = "kueue.x-k8s.io/queue-name"
	LabelPriority  = "kueue.x-k8s.io/priority-class"
)

// LocalQueueKind is the kind that LabelQueueName refers to.
var LocalQueueKind = schema.GroupKind{Group: "kueue.x-k8s.io", Kind: "LocalQueue"}

// WorkloadKind is the kind that Kueue creates for each job that it manages, with the job's UID in LabelJobUID.
var WorkloadKind = schema.GroupKind{Group: LocalQueueKind.Group, Kind: "Workload"}

// LabelJobUID ties a Workload to its job.
const LabelJobUID = "kueue.x-k8s.io/job-uid"

// IsValidName reports whether text can be both the name of a queue or priority class and a label value.
func IsValidName(text string) bool {
	return len(validation.IsDNS1123Subdomain(text))+len(validation.IsValidLabelValue(text)) == 0
}

// NameRule describes the names that IsValidName accepts.
const NameRule = "use up to 63 lower-case letters, digits, hyphens and dots"

// GetQueueName returns the name of an object's LocalQueue, or "".
func GetQueueName(object metav1.Object) string { return object.GetLabels()[LabelQueueName] }

// SplitLabels divides labels into those by which Kueue admits a job, and the rest.
func SplitLabels(all labels.Set) (admission, rest labels.Set) {
	admission, rest = labels.Set{}, labels.Set{}
	for key, value := range all {
		if key == LabelQueueName || key == LabelPriority {
			admission[key] = value
		} else {
			rest[key] = value
		}
	}
	return admission, rest
}

// DescribeSuspension returns the predicate of a sentence that explains why a suspended job has no pods. queueName may be "".
func DescribeSuspension(queueName string) string {
	if queueName != "" {
		return "waits for quota in the queue " + queueName
	}
	return "is suspended"
}
