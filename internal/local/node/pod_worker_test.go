package node

import (
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

// formatGangMember returns the metadata of a pod of a training job.
func formatGangMember(gangSize int) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: kubeflow.org/v1, kind: MPIJob, name: job, uid: job, controller: true}], "+
		"annotations: {%s: '%d'}", wellknown.AnnotationGangSize, gangSize)
}

func formatSpec(container, resources string) string {
	return fmt.Sprintf("restartPolicy: Never, containers: [{name: %s, resources: {requests: {%s}, limits: {%[2]s}}}]", container, resources)
}

func TestWaitingPodHasTheReasonOfItsDecision(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		f.createPod("first", "", formatSpec("a", "cpu: 3"))
		f.createPod("second", "", formatSpec("b", "cpu: 3"))
		f.advance(time.Second)
		f.checkStatus("first", "Pending a=NoSession")
		f.attach("")
		f.advance(time.Second)
		f.checkStatus("second", "Pending b=InsufficientResources")
		f.exit("a", 0)
		f.checkEvents("1s start a", "2s start b")
		f.createPod("gpu", "", formatSpec("c", "nvidia.com/gpu: 1"))
		f.checkStatus("gpu", "Failed/OutOfnvidia.com/gpu c=ContainerCreating")
	})
}

func TestWaitingPodStartsAsSoonAsItIsAdmitted(t *testing.T) {
	for waitTime := 100 * time.Millisecond; waitTime < 2*time.Second; waitTime += 100 * time.Millisecond {
		runNodeTest(t, func(f *nodeFixture) {
			f.createPod("p", "", singleContainer)
			f.advance(waitTime)
			f.attach("")
			f.checkEvents(fmt.Sprint(waitTime, " start main"))
		})
	}
}

func TestGangWhoseFirstPodHasNoGPUGetsTheSubmittersGPUs(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		f.attach("5,7")
		f.createPod("launcher", formatGangMember(3), formatSpec("launcher", "cpu: 1"))
		f.createPod("worker-0", formatGangMember(3), formatSpec("worker-0", "nvidia.com/gpu: 1"))
		f.checkEvents()
		f.createPod("worker-1", formatGangMember(3), formatSpec("worker-1", "nvidia.com/gpu: 1"))
		actual := map[string][]string{}
		for name, container := range f.containers {
			actual[name] = container.gpus
		}
		f.checkEqual("the GPUs", fmt.Sprint(actual), "map[launcher:[] worker-0:[5] worker-1:[7]]")
	})
}

func TestChangeOfTheGangSizeTriggersScheduling(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		f.attach("")
		f.createPod("p", formatGangMember(2), singleContainer)
		f.checkEvents()
		f.updatePod("p", func(pod *corev1.Pod) { pod.Annotations[wellknown.AnnotationGangSize] = "1" })
		f.checkEvents("0s start main")
	})
}

func TestTrainingPodWithoutAGangSizeStartsAlone(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		f.attach("")
		f.createPod("p", "ownerReferences: [{apiVersion: kubeflow.org/v1, kind: TFJob, name: job, uid: job, controller: true}]", singleContainer)
		f.checkEvents("0s start main")
	})
}

func TestGangOfABatchJobIsItsParallelismUntilAPodEnds(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		storeJob := func(succeeded int32) {
			job := &batchv1.Job{
				Namespace: "default", Name: "job", UID: "job",
				Spec: batchv1.JobSpec{Parallelism: new(int32(2))}, Status: batchv1.JobStatus{Succeeded: succeeded},
			}
			f.checkEqual("the error", f.node.Informers.Batch().V1().Jobs().Informer().GetStore().Add(job), nil)
		}
		storeJob(0)
		f.attach("")
		f.createPod("p", "ownerReferences: [{apiVersion: batch/v1, kind: Job, name: job, uid: job, controller: true}]", singleContainer)
		f.advance(5 * time.Second)
		f.checkStatus("p", "Pending main=Waiting")
		storeJob(1)
		f.advance(2 * rescheduleInterval)
		f.checkStatus("p", "Running main=running")
	})
}

func TestStatusCheckpointPreventsARerun(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		f.attach("")
		f.node.saveStatusCheckpoint(&corev1.Pod{UID: "p"}, corev1.PodStatus{Phase: corev1.PodSucceeded})
		f.createPod("p", "", singleContainer)
		f.checkEvents()
		f.checkStatus("p", "Succeeded")
	})
}

func TestInterruptedDeletionIsCompleted(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		pod := &corev1.Pod{
			Name: "p", UID: "p", DeletionTimestamp: new(metav1.Now()), DeletionGracePeriodSeconds: new(int64(0)),
			Spec: corev1.PodSpec{NodeName: Name}, Status: corev1.PodStatus{Phase: corev1.PodSucceeded},
		}
		f.withLock(func() { f.storePodLocked(pod) })
		f.advance(0)
		f.checkEvents("0s delete p")
	})
}
