package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/charmbracelet/x/ansi"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/workload"
)

const (
	invalidSpecFix = "Correct the manifest, which regatta validate checks, and run it under another name."
	deadlineFix    = "Raise its time limit, activeDeadlineSeconds or a script's --time, or have it do less."
	memoryFix      = "use a smaller batch or model."
)

// outOfMemoryPattern matches what frameworks and runtimes print when an allocation fails.
var outOfMemoryPattern = regexp.MustCompile(
	`(?i)out ?of ?memory|MemoryError|RESOURCE_?EXHAUSTED|bad_alloc|can(no|')t allocate memory|\bOOM when`)

func (d *diagnoser) ReportInvalidSpec(cause string) {
	d.Add(workload.Finding{Reason: "Refused", Cause: cause, Fix: invalidSpecFix})
}

func (d *diagnoser) ReportDeadline(cause string) {
	d.Add(workload.Finding{Reason: "Deadline", Cause: cause, Fix: deadlineFix})
}

func (*diagnoser) ClassifyFailure(subject, logName string, failure *v1beta1.Failure) workload.Finding {
	finding := workload.Finding{Cause: subject + ": " + cmp.Or(failure.Summary(), "it gave no reason")}
	for _, line := range failure.LastLines[max(len(failure.LastLines)-workload.FindingLineCount, 0):] {
		finding.Lines = append(finding.Lines, ansi.Truncate(line, 200, "…"))
	}
	finding.Reason, finding.Fix = getFailureReason(failure, logName)
	return finding
}

func getFailureReason(failure *v1beta1.Failure, logName string) (reason, fix string) {
	isEvicted, isJobRejected := failure.Reason == "Evicted", failure.Reason == "JobRefused"
	switch {
	case failure.Reason == "OOMKilled", isEvicted && strings.Contains(failure.Message, "memory"):
		return "OutOfMemory", "It ran out of memory. Raise the container's resources.limits.memory, and its request, or " + memoryFix
	case outOfMemoryPattern.MatchString(strings.Join(failure.LastLines, "\n")):
		return "OutOfMemory", "It ran out of memory, on a GPU or on the host as its last lines say. Give it more, or " + memoryFix
	case failure.Reason == "DeadlineExceeded":
		return "Deadline", deadlineFix
	case failure.ExitCode == 128+int32(syscall.SIGKILL):
		return "Killed", "It got SIGKILL, which most often means that the machine ran out of memory. Run less at once, or " + memoryFix
	case podstatus.IsPullFailure(failure.Reason):
		return "Image", imageFix
	case isJobRejected && isQuotaMessage(failure.Message):
		return "Quota", "Give each container the requests and limits that the quota asks for."
	case isJobRejected:
		return "Refused", invalidSpecFix
	case isEvicted:
		return "Evicted", "Raise its requests to what it uses, so that the node keeps that much free."
	case strings.HasPrefix(failure.Reason, "OutOf"):
		return "NoRoom", "It asks for more than the machine has. Ask for less, or run it on a cluster that has that."
	case failure.Reason == "CreateContainerConfigError":
		return "Missing", "Create the object that the message names, or correct the name."
	case failure.ExitCode == 0:
		return "NeverStarted", "Its program did not run to completion. Fix the cause above, and run it again."
	case podstatus.IsStartFailure(failure.ExitCode, failure.Reason):
		return "NeverStarted", "Its program never started. Check the command, and that the program is installed where it runs."
	}
	return "Failed", fmt.Sprintf("The program exited with code %d. Run `regatta logs %s` for the full output.", failure.ExitCode, logName)
}

// CheckFailedPods reports only the first failure, since the others are often its consequences.
func (d *diagnoser) CheckFailedPods(ctx context.Context, pods []corev1.Pod) {
	failedPods := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		wasNotNeeded := podstatus.IsTerminatedByController(&pod) && !podstatus.IsTerminatedInCrashLoop(&pod)
		return pod.Status.Phase == corev1.PodSucceeded || wasNotNeeded || podstatus.GetLatestFailure(&pod) == nil
	})
	if len(failedPods) == 0 {
		return
	}
	first := slices.MinFunc(failedPods, func(a, b corev1.Pod) int { return getFailureTime(&a).Compare(getFailureTime(&b)) })
	subject := first.Name + " failed"
	if len(pods) > 1 {
		subject = first.Name + " was the first to fail"
	}
	failure := podstatus.GetLatestFailure(&first)
	failure.LastLines = d.ReadLastLines(ctx, &first, first.Name, failure.Container)
	d.Add(d.ClassifyFailure(subject, first.Name, failure))
}

func getFailureTime(pod *corev1.Pod) time.Time {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if exit := cmp.Or(status.LastTerminationState.Terminated, status.State.Terminated); exit != nil && exit.ExitCode != 0 {
			return exit.FinishedAt.Time
		}
	}
	return pod.CreationTimestamp.Time
}

func (d *diagnoser) ReadLastLines(ctx context.Context, owner client.Object, podName, container string) []string {
	opts := workload.LogOptions{Pod: podName, Container: container, TailLines: workload.FindingLineCount, OmitLabels: true}
	pod := &corev1.Pod{}
	err := d.Get(ctx, client.ObjectKey{Namespace: owner.GetNamespace(), Name: podName}, pod)
	d.RecordError(err)
	if err == nil {
		status := podstatus.GetContainerStatus(pod, container)
		if status.Name == "" || podstatus.GetLatestFailure(pod) == nil { // The pod has been replaced.
			return nil
		}
		exit := status.State.Terminated
		hasSucceededSince := exit != nil && exit.ExitCode == 0
		wasStoppedAfterRestart := exit != nil && podstatus.IsTerminatedByController(pod) && status.LastTerminationState.Terminated != nil
		opts.Previous = status.State.Running != nil || hasSucceededSince || wasStoppedAfterRestart
	}
	lines, _, _ := d.ReadTail(ctx, owner, opts) // The pod's node may be down, and the finding is valid without its lines.
	return lines
}
