package trainingpod

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
)

// AnnotationAttempt is the job's status.attempt when a pod was created. It is omitted for attempt 0.
const AnnotationAttempt = "regatta.run/attempt"

// maxEnvValueLength is Linux's limit for one environment variable, less a margin for the rest of TF_CONFIG.
const maxEnvValueLength = 128<<10 - 256

// NewPod returns the pod of a replica. gangSize is a result of GetGangSize.
func (j *Job) NewPod(replica Replica, attempt int32, gangSize int) *corev1.Pod {
	template := replica.Template.DeepCopy()
	pod := &corev1.Pod{APIVersion: "v1", Kind: "Pod", ObjectMeta: j.newObjectMeta(j.getPodName(replica)), Spec: template.Spec}
	pod.Labels = labels.Merge(template.Labels, j.newReplicaLabels(replica))
	pod.Annotations, pod.Finalizers = template.Annotations, template.Finalizers
	if replica == j.Leader() {
		pod.Labels[v1.JobRoleLabel] = "master"
	}
	if attempt > 0 {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, AnnotationAttempt, strconv.Itoa(int(attempt)))
	}
	pod.Spec.RestartPolicy = j.GetPodRestartPolicy(replica.Role)
	j.setHostname(pod)
	j.addToGang(replica, pod, gangSize)
	j.configurePod(replica, &pod.Spec)
	if archive := j.RunPolicy.Code; archive != nil {
		MountCode(&pod.Spec, j.MainContainer(&pod.Spec), archive, j.config.Image)
	}
	return pod
}

// GetPodRestartPolicy returns the restartPolicy of a role's pods. It is Never where the controller decides about restarts.
func (j *Job) GetPodRestartPolicy(role *Role) corev1.RestartPolicy {
	restartsAsGroup := role.RestartPolicy == v1.RestartPolicyOnFailure && j.RunPolicy.GroupRestart
	if role.RestartPolicy == v1.RestartPolicyExitCode || restartsAsGroup {
		return corev1.RestartPolicyNever
	}
	return corev1.RestartPolicy(role.RestartPolicy)
}

func (j *Job) getPodName(replica Replica) string {
	return v1.ReplicaName(j.Name, replica.Type, replica.Index)
}

// newObjectMeta returns the metadata of an object that the job owns.
func (j *Job) newObjectMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: name, Namespace: j.Namespace, Labels: j.newJobLabels(),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(j.Object, j.GroupVersionKind())},
	}
}

func (j *Job) newJobLabels() labels.Set {
	return labels.Set{v1.JobNameLabel: j.Name, v1.OperatorNameLabel: j.OperatorName()}
}

func (j *Job) newRoleLabels(replicaType v1.ReplicaType) labels.Set {
	set := j.newJobLabels()
	set[v1.ReplicaTypeLabel] = GetRoleLabel(replicaType)
	return set
}

func (j *Job) newReplicaLabels(replica Replica) labels.Set {
	set := j.newRoleLabels(replica.Type)
	if replica.Type != v1.MPIJobReplicaTypeLauncher {
		set[v1.ReplicaIndexLabel] = strconv.Itoa(replica.Index)
	}
	return set
}
