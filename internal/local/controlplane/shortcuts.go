package controlplane

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/kubernetes/pkg/apis/core"
)

const shortcutPlugin = "LocalShortcuts"

// shortcuts is an admission plugin that saves work which a cluster of one node and one user does not need.
type shortcuts struct {
	*admission.Handler
	node string
}

func (s shortcuts) Admit(_ context.Context, request admission.Attributes, _ admission.ObjectInterfaces) error {
	// Binding a pod as it is stored saves a scheduler and a write. The node decides when it starts.
	if pod, ok := request.GetObject().(*core.Pod); ok && len(pod.Spec.SchedulingGates) == 0 {
		pod.Spec.NodeName = s.node
	}
	// The server does not track who owns which field of an object that starts with no record of it.
	// That is a large part of each write, and nobody co-owns what a controller makes.
	if object, ok := request.GetObject().(metav1.Object); ok && metav1.GetControllerOfNoCopy(object) != nil {
		object.SetManagedFields(nil)
	}
	return nil
}
