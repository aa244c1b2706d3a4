// Package condition reads and sets conditions as Kubeflow's APIs have them: the one that changed last
// is at the end of the list, where kubectl's columns look.
//
// +kubebuilder:object:generate=true
package condition

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Type names an aspect of an object's state.
type Type string

// Condition is one aspect of an object's state.
type Condition struct {
	Type               Type                   `json:"type"`
	Status             corev1.ConditionStatus `json:"status"`
	Reason             string                 `json:"reason,omitempty"`
	Message            string                 `json:"message,omitempty"`
	LastUpdateTime     metav1.Time            `json:"lastUpdateTime,omitzero"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime,omitzero"`
}

// Like is any type that is defined as a Condition.
//
// +kubebuilder:object:generate=false
type Like interface {
	~struct {
		Type               Type                   `json:"type"`
		Status             corev1.ConditionStatus `json:"status"`
		Reason             string                 `json:"reason,omitempty"`
		Message            string                 `json:"message,omitempty"`
		LastUpdateTime     metav1.Time            `json:"lastUpdateTime,omitzero"`
		LastTransitionTime metav1.Time            `json:"lastTransitionTime,omitzero"`
	}
}

// IsTrue reports whether the condition holds.
func (c Condition) IsTrue() bool { return c.Status == corev1.ConditionTrue }

// Find returns the condition of a type, or the zero Condition.
func Find[C Like](conditions []C, t Type) Condition {
	for _, c := range conditions {
		if Condition(c).Type == t {
			return Condition(c)
		}
	}
	return Condition{}
}

// Last returns the condition that changed last, which is the one that kubectl shows, or the zero Condition.
func Last[C Like](conditions []C) Condition {
	if len(conditions) == 0 {
		return Condition{}
	}
	return Condition(conditions[len(conditions)-1])
}

// IsTrue reports whether the condition of a type holds.
func IsTrue[C Like](conditions []C, t Type) bool {
	return Find(conditions, t).IsTrue()
}

// Set stores a condition and, if that is a change, moves it to the end of the list.
func Set[C Like](conditions *[]C, t Type, holds bool, reason, message string, now time.Time) {
	c := Condition{t, corev1.ConditionFalse, reason, message, metav1.NewTime(now), metav1.NewTime(now)}
	if holds {
		c.Status = corev1.ConditionTrue
	}
	if old := Find(*conditions, t); old.Status == c.Status {
		if old.Reason == reason && old.Message == message {
			return
		}
		c.LastTransitionTime = old.LastTransitionTime
	}
	Remove(conditions, t)
	*conditions = append(*conditions, C(c))
}

// SetFinal turns Running to False, if it is there, and stores the verdict after it.
func SetFinal[C Like](conditions *[]C, t Type, reason, message string, now time.Time) {
	if running := Find(*conditions, "Running"); running.Type != "" {
		Set(conditions, running.Type, false, running.Reason, running.Message, now)
	}
	Set(conditions, t, true, reason, message, now)
}

// Remove drops the condition of a type.
func Remove[C Like](conditions *[]C, t Type) {
	*conditions = slices.DeleteFunc(*conditions, func(c C) bool { return Condition(c).Type == t })
}
