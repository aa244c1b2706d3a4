package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

const (
	outputPodPollInterval = 250 * time.Millisecond
	// outputPodStartTimeout allows for a node to be added, a volume to be attached and a large image to be pulled.
	outputPodStartTimeout = 10 * time.Minute
	// outputPodDeleteTimeout bounds the request that follows an interruption.
	outputPodDeleteTimeout = 10 * time.Second
)

var (
	errImageUnavailable = errors.New("its image cannot be pulled")
	errClaimHasNoFiles  = errors.New("it does not exist or has no volume, so it holds no files")
)

// outputPod is a short-lived pod that mounts a claim of output directories. It is created with the user's permissions.
type outputPod struct {
	render    trialtemplate.Config
	namespace string
	claimName string
	template  *corev1.PodTemplateSpec
}

// newOutputRenderer returns the settings for the outputPods of e, which is nil for a Trial that has no Experiment.
func (s *Submitter) newOutputRenderer(e *v1beta1.Experiment) (trialtemplate.Config, error) {
	render := trialtemplate.NewDefaultConfig(s.Scheme())
	if e == nil || e.Status.Outputs.HelperImage == "" {
		return render, errors.New("no Experiment records the operator's image in status.outputs.helperImage; check that the operator is running")
	}
	render.Image = e.Status.Outputs.HelperImage
	return render, nil
}

// withOutputPod calls work once the pod has started, and then deletes the pod. If the cluster no longer admits a pod like the
// trial's or lacks its image, a restricted pod replaces it.
func (s *Submitter) withOutputPod(ctx context.Context, spec outputPod, work func(*corev1.Pod) error) error {
	claim := &corev1.PersistentVolumeClaim{}
	err := s.Get(ctx, client.ObjectKey{Namespace: spec.namespace, Name: spec.claimName}, claim)
	switch {
	case apierrors.IsForbidden(err): // A user who can create pods can mount a claim without reading it.
	case client.IgnoreNotFound(err) != nil:
		return err
	case claim.Status.Phase != corev1.ClaimBound:
		return fmt.Errorf("the claim %s: %w", spec.claimName, errClaimHasNoFiles)
	}
	hasStarted, err := s.runOutputPod(ctx, spec, work)
	if !hasStarted && (apierrors.IsForbidden(err) || errors.Is(err, errImageUnavailable)) {
		spec.render.RestrictPod(&spec.template.Spec)
		_, err = s.runOutputPod(ctx, spec, work)
	}
	return err
}

func (s *Submitter) runOutputPod(ctx context.Context, spec outputPod, work func(*corev1.Pod) error) (hasStarted bool, err error) {
	template := spec.template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	// The name is chosen here so that the pod can be deleted even if its creation is interrupted.
	pod.Namespace, pod.Name = spec.namespace, "regatta-outputs-"+rand.String(8)
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), outputPodDeleteTimeout)
		defer cancel()
		deleteErr := s.Client.Delete(ctx, pod)
		if hasStarted && client.IgnoreNotFound(deleteErr) != nil {
			s.report("warning: the pod %s was not deleted: %v", pod.Name, deleteErr)
		}
	}()
	if err := s.Create(ctx, pod); err != nil {
		return false, fmt.Errorf("creating a pod that mounts the claim %s: %w", spec.claimName, err)
	}
	if err := s.waitForOutputPod(ctx, pod); err != nil {
		return false, fmt.Errorf("waiting for the pod %s, which mounts the claim %s: %w", pod.Name, spec.claimName, err)
	}
	return true, work(pod)
}

// waitForOutputPod updates pod until it is no longer pending.
func (s *Submitter) waitForOutputPod(ctx context.Context, pod *corev1.Pod) error {
	var reportedReason, lastMessage string
	err := wait.PollUntilContextTimeout(ctx, outputPodPollInterval, outputPodStartTimeout, true, func(ctx context.Context) (bool, error) {
		if err := s.Get(ctx, client.ObjectKeyFromObject(pod), pod); err != nil {
			return false, err
		}
		reason, message := podstatus.GetPendingReason(pod)
		if podstatus.IsPullFailure(reason) {
			return false, fmt.Errorf("%w: %s", errImageUnavailable, message)
		}
		if message != "" && reason != reportedReason {
			reportedReason = reason
			s.report("waiting for the pod %s: %s", pod.Name, message)
		}
		lastMessage = cmp.Or(message, lastMessage)
		return pod.Status.Phase != corev1.PodPending && pod.Status.Phase != "", nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("it was still pending after %v: %s", outputPodStartTimeout, cmp.Or(lastMessage, "see its events"))
	}
	if err == nil && pod.Status.Phase == corev1.PodFailed {
		return errors.New(getTerminationMessage(pod))
	}
	return err
}

// getTerminationMessage returns what the last container to end has reported, or else the pod's own message.
func getTerminationMessage(pod *corev1.Pod) string {
	for _, status := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		if terminated := status.State.Terminated; terminated != nil && (terminated.Message != "" || terminated.ExitCode != 0) {
			return cmp.Or(strings.TrimSpace(terminated.Message), terminated.Reason)
		}
	}
	return pod.Status.Message
}

func (s *Submitter) report(format string, args ...any) {
	if s.Printf != nil {
		s.Printf(format, args...)
	}
}
