package trialtemplate

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/outputdir"
)

const (
	// OutputContainer is the name of the container of a pod that reads or removes output directories.
	OutputContainer = "outputs"
	// readerIdleTimeout is how long a reader's pod outlives a client that was killed.
	readerIdleTimeout = "5m"
)

// NewReaderPod returns a pod that mounts output read-only at its mountPath, and waits for commands. The first item of its
// container's command is the program that has outputdir's subcommands.
func (c Config) NewReaderPod(trial *v1beta1.Trial, output *v1beta1.TrialOutput) (*corev1.PodTemplateSpec, error) {
	mount := map[string]any{"mountPath": output.MountPath, "subPath": output.SubPath, "readOnly": true}
	return c.newOutputPod(trial, output.ClaimName, mount, []any{outputdir.WaitCommand, readerIdleTimeout})
}

// NewRemovalPod returns a pod that removes subPaths from a claim, as the user of trial.
func (c Config) NewRemovalPod(trial *v1beta1.Trial, claimName string, subPaths []string) (*corev1.PodTemplateSpec, error) {
	arguments := []any{outputdir.RemoveCommand, claimMountPath}
	for _, subPath := range subPaths {
		arguments = append(arguments, subPath)
	}
	return c.newOutputPod(trial, claimName, map[string]any{"mountPath": claimMountPath}, arguments)
}

// newOutputPod takes from the trial's job what identifies its user, and what admits its pods to the namespace and the nodes.
func (c Config) newOutputPod(
	trial *v1beta1.Trial, claimName string, mount map[string]any, arguments []any,
) (*corev1.PodTemplateSpec, error) {
	var primaries []primaryContainer
	if trial.Spec.RunSpec != nil {
		primaries = findPrimaryContainers(&trial.Spec)
	}
	if len(primaries) == 0 {
		return nil, fmt.Errorf("the job of %s has no container %q", trial.Name, trial.Spec.PrimaryContainerName)
	}
	podSpec := map[string]any{"restartPolicy": "Never", "automountServiceAccountToken": false, "terminationGracePeriodSeconds": int64(1)}
	copyFields(podSpec, primaries[0].podSpec, "securityContext", "serviceAccountName", "imagePullSecrets", "tolerations", "hostUsers")
	model := map[string]any{"resources": map[string]any{
		"requests": map[string]any{"cpu": "10m", "memory": "32Mi"}, "limits": map[string]any{"cpu": "1", "memory": "256Mi"},
	}}
	copyFields(model, primaries[0].container, "image", "imagePullPolicy", "securityContext")
	container := c.newHelperContainer(primaryContainer{podSpec, model}, OutputContainer, arguments...)
	mount["name"] = ensureClaimVolume(podSpec, outputVolume, claimName)
	appendItem(container, "volumeMounts", mount)
	appendItem(podSpec, "containers", container)
	// Kubeflow's namespaces inject a proxy, which would keep the pod from finishing.
	template := map[string]any{"metadata": map[string]any{"labels": map[string]any{"sidecar.istio.io/inject": "false"}}, "spec": podSpec}
	addClaimAffinity(template, claimName)
	pod := &corev1.PodTemplateSpec{}
	return pod, runtime.DefaultUnstructuredConverter.FromUnstructured(template, pod)
}

// RestrictPod changes a pod of NewReaderPod or NewRemovalPod to need neither the trial's image nor more than the restricted
// Pod Security Standard allows. It may then lack access to files that only the trial's user can read.
func (c Config) RestrictPod(pod *corev1.PodSpec) {
	container := &pod.Containers[0]
	pod.InitContainers, container.Image, container.ImagePullPolicy, container.Command[0] = nil, c.Image, "", c.Program
	var userID *int64
	if pod.SecurityContext != nil {
		userID = pod.SecurityContext.RunAsUser
		pod.SecurityContext = &corev1.PodSecurityContext{
			FSGroup: pod.SecurityContext.FSGroup, FSGroupChangePolicy: pod.SecurityContext.FSGroupChangePolicy,
		}
	}
	if container.SecurityContext != nil {
		userID = cmp.Or(container.SecurityContext.RunAsUser, userID)
	}
	container.SecurityContext = &corev1.SecurityContext{
		RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	if userID != nil && *userID != 0 {
		container.SecurityContext.RunAsUser = userID
	}
	pod.ServiceAccountName = ""
}
