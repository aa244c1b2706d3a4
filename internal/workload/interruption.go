package workload

import (
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// annotationInterruption holds an Interruption as JSON. It is set only on a copy that is to be displayed, and is never stored.
const annotationInterruption = "regatta.run/interruption"

// stateSuspended is the State of a suspended workload of any kind.
const stateSuspended = "Suspended"

// Interruption means that no command runs the pods of an unfinished local object.
type Interruption struct {
	// Workload is the name of the object's topmost controller, or its own if it has none.
	Workload string `json:"workload"`
	// Time is when a command last ran the workload. It is zero if that is unknown.
	Time time.Time `json:"time,omitzero"`
	// Failure is the error that ended that command, or is empty.
	Failure string `json:"failure,omitempty"`
}

// SetInterruption makes an object display as interrupted. The object must not be sent to a cluster afterwards.
func SetInterruption(object client.Object, interruption Interruption) {
	text, _ := json.Marshal(interruption)
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{annotationInterruption: string(text)}))
}

// GetInterruption returns what SetInterruption has set.
func GetInterruption(object client.Object) (interruption Interruption, isInterrupted bool) {
	text, isSet := object.GetAnnotations()[annotationInterruption]
	if !isSet {
		return interruption, false
	}
	err := json.Unmarshal([]byte(text), &interruption)
	return interruption, err == nil
}

// IsInterrupted reports whether SetInterruption has been called for an object.
func IsInterrupted(object client.Object) bool {
	_, isInterrupted := GetInterruption(object)
	return isInterrupted
}

// applyInterruption replaces the stored state of an interrupted object, which no controller knows to be out of date.
func applyInterruption(object client.Object, status Status) Status {
	if status.IsDone || !IsInterrupted(object) {
		return status
	}
	status.State, status.Message = string(v1beta1.StateInterrupted), ""
	if status.IsSuspended {
		status.State = stateSuspended
	}
	return status
}

// describeInterruption returns the end of a sentence about an interrupted object, or otherwise fallback.
func describeInterruption(object client.Object, fallback string) string {
	interruption, isInterrupted := GetInterruption(object)
	switch {
	case !isInterrupted:
		return fallback
	case GetStatus(object).IsSuspended:
		return "is suspended; regatta resume " + interruption.Workload + " continues it"
	}
	return "is interrupted; regatta resume " + interruption.Workload + " continues it"
}

// getActiveCounts returns the counts of an object's unfinished parts. All those of an interrupted object are interrupted.
func getActiveCounts(object client.Object, runningCount, pendingCount int32) []labeledCount {
	if IsInterrupted(object) {
		return []labeledCount{{runningCount + pendingCount, "interrupted"}}
	}
	return []labeledCount{{runningCount, "running"}, {pendingCount, "pending"}}
}
