package node

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
)

// annotationDeadline holds a Job's original activeDeadlineSeconds once the node has changed that field.
//
// The Job controller measures the deadline by the wall clock, so a Job that is interrupted overnight would fail as soon as it
// was resumed. It therefore has no deadline while its pods cannot run, and gets the whole of it again when they start afresh.
const annotationDeadline = "regatta.run/active-deadline-seconds"

// findUsableSession returns the session in which an object's pods can start, or nil.
func (n *Node) findUsableSession(ctx context.Context, object metav1.Object) *Session {
	root, err := n.resolveRootOwner(ctx, "", object)
	if err != nil || root.submitterErr != nil {
		return nil
	}
	n.mu.Lock()
	session := n.findSessionLocked(root)
	n.mu.Unlock()
	if session == nil || session.getSubmitter(root).CheckDirectory() != nil {
		return nil
	}
	return session
}

// RunnableSince returns the time from which an object's time limit counts, or false if no command is connected for it.
//
// An Experiment stores the time that it has used, so it gets the end of the latest pause. A training job stores none, so it
// gets its start, postponed by all pauses since. During a pause the result is true, so that the controller keeps its timer.
func (n *Node) RunnableSince(ctx context.Context, object metav1.Object) (time.Time, bool) {
	session := n.findUsableSession(ctx, object)
	if session == nil {
		return time.Time{}, false
	}
	job, isTrainingJob := object.(v1.Job)
	if !isTrainingJob {
		return getLaterTime(session.startTime, session.clock.getLastPauseEnd()), true
	}
	start := getLaterTime(session.startTime, object.GetCreationTimestamp().Time)
	if startTime := job.Parts().Status.StartTime; startTime != nil {
		start = getLaterTime(start, startTime.Time)
	}
	_, paused := session.clock.splitElapsed(start)
	return start.Add(paused), true
}

// GetJobDeadline returns the activeDeadlineSeconds that the Job controller, which reads the wall clock, is to enforce
// for a Job that has a deadline and has started. That is its own plus the pauses, and nil while its pods cannot run.
func (n *Node) GetJobDeadline(ctx context.Context, job *batchv1.Job) *int64 {
	session := n.findUsableSession(ctx, job)
	if session == nil {
		return nil
	}
	_, paused := session.clock.splitElapsed(job.Status.StartTime.Time)
	return new(min(*job.Spec.ActiveDeadlineSeconds, math.MaxInt32) + int64(math.Ceil(paused.Seconds())))
}

func (n *Node) pauseJobDeadlines(ctx context.Context) error {
	jobs, err := n.Client.BatchV1().Jobs("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range jobs.Items {
		n.pauseJobDeadline(ctx, &jobs.Items[i])
	}
	return nil
}

// pauseJobDeadline moves the deadline of an active Job to annotationDeadline. job may be nil.
func (n *Node) pauseJobDeadline(ctx context.Context, job *batchv1.Job) {
	isActive := job != nil && job.Status.StartTime != nil && len(job.Status.Conditions) == 0
	if !isActive || job.Spec.ActiveDeadlineSeconds == nil {
		return
	}
	original, wasPaused := job.Annotations[annotationDeadline]
	if !wasPaused {
		original = strconv.FormatInt(*job.Spec.ActiveDeadlineSeconds, 10)
	}
	n.patchJob(ctx, job, `{"metadata":{"annotations":{%q:%q}},"spec":{"activeDeadlineSeconds":null}}`, annotationDeadline, original)
}

// resumeJobDeadline gives a pod's Job its whole deadline again, if that has been paused.
func (n *Node) resumeJobDeadline(ctx context.Context, pod *corev1.Pod) {
	job := n.getJob(pod)
	if job == nil {
		return
	}
	if job.Spec.ActiveDeadlineSeconds == nil && job.Annotations[annotationDeadline] == "" {
		return
	}
	job, err := n.Client.BatchV1().Jobs(job.Namespace).Get(ctx, job.Name, metav1.GetOptions{}) // The cache may not show the pause yet.
	if err != nil || job.Spec.ActiveDeadlineSeconds != nil || job.Status.StartTime == nil {
		return
	}
	if original, err := strconv.ParseInt(job.Annotations[annotationDeadline], 10, 64); err == nil {
		elapsed := int64(time.Since(job.Status.StartTime.Time) / time.Second)
		n.patchJob(ctx, job, `{"spec":{"activeDeadlineSeconds":%d}}`, elapsed+original+1)
	}
}

func (n *Node) patchJob(ctx context.Context, job *batchv1.Job, format string, args ...any) {
	patch := fmt.Appendf(nil, format, args...)
	if _, err := n.Client.BatchV1().Jobs(job.Namespace).Patch(ctx, job.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		klog.ErrorS(err, "Failed to change a Job's deadline", "job", klog.KObj(job))
	}
}

func getLaterTime(a, b time.Time) time.Time {
	return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare)
}
