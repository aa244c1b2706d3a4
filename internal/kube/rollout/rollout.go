// Package rollout reports whether the rollout of a Deployment is complete, and what blocks it.
package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/kube/podstatus"
)

// IsComplete reports whether every pod of a Deployment is of its latest template, and available.
func IsComplete(d *appsv1.Deployment) bool {
	s := d.Status
	isUpdated := s.UpdatedReplicas == *d.Spec.Replicas && s.Replicas == s.UpdatedReplicas
	return s.ObservedGeneration >= d.Generation && isUpdated && s.AvailableReplicas == s.Replicas
}

// GetBlockedMessage returns why a Deployment's pods do not run, or "" if they are starting normally.
func GetBlockedMessage(ctx context.Context, apiReader client.Reader, d *appsv1.Deployment) (string, error) {
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure {
			return c.Message, nil
		}
	}
	var pods corev1.PodList
	err := apiReader.List(ctx, &pods, client.InNamespace(d.Namespace), client.MatchingLabels(d.Spec.Selector.MatchLabels))
	for _, pod := range pods.Items {
		image := d.Spec.Template.Spec.Containers[0].Image
		hasCurrentImage := slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Image == image })
		if pod.DeletionTimestamp != nil || !hasCurrentImage {
			continue
		}
		if _, message := podstatus.GetPendingReason(&pod); message != "" {
			return message, nil
		}
		for _, s := range pod.Status.ContainerStatuses {
			if exit := s.LastTerminationState.Terminated; exit != nil && !s.Ready {
				return strings.TrimSuffix(fmt.Sprintf("it exited with code %d: %s", exit.ExitCode, strings.TrimSpace(exit.Message)), ": "), nil
			}
		}
	}
	return "", err
}
