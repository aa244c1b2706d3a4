package trainingjob

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/condition"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/statuswriter"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
)

const (
	// initialStatusDelay delays a new job's status, so that Created and Running are often one write.
	initialStatusDelay = 500 * time.Millisecond
	// These intervals throttle informational writes: those that change a condition, and those that change only counts.
	conditionWriteInterval = time.Second
	countWriteInterval     = 3 * time.Second
	// To spare a busy API server, a throttled write also waits latencyFactor times Engine.writeLatency, up to maxLatencyDelay.
	latencyFactor   = 40
	maxLatencyDelay = 5 * time.Second
)

// timedStatusUpdater records the latency of each status write.
type timedStatusUpdater struct{ *Engine }

func (u timedStatusUpdater) Update(ctx context.Context, object client.Object, options ...client.SubResourceUpdateOption) error {
	defer u.recordWriteLatency(time.Now())
	return u.client.Status().Update(ctx, object, options...)
}

// updateStatus writes the planned status if it has changed and is due, and reports whether it did.
func (r *reconciler) updateStatus(ctx context.Context, object v1.Job, state *jobState, plan *plan, now time.Time) (bool, error) {
	previous, lastWriteAt := object.Parts().Status, state.statusWriter.LastWriteAt
	notBefore := lastWriteAt.Add(conditionWriteInterval)
	if lastWriteAt.IsZero() {
		notBefore = state.firstObservedAt.Add(initialStatusDelay)
	} else if slices.Equal(previous.Conditions, plan.status.Conditions) {
		notBefore = lastWriteAt.Add(countWriteInterval)
	}
	result, err := state.statusWriter.Write(ctx, timedStatusUpdater{r.Engine}, statuswriter.Update[v1.Job, v1.JobStatus]{
		Object: object, GetStatus: func(job v1.Job) *v1.JobStatus { return job.Parts().Status }, Status: plan.status,
		NotBefore: notBefore.Add(min(latencyFactor*time.Duration(r.writeLatency.Load()), maxLatencyDelay)), SkipThrottle: plan.skipThrottle,
	}, now)
	if result.RequeueAfter > 0 {
		plan.scheduleRequeue(now.Add(result.RequeueAfter))
	}
	if result.IsWritten {
		r.recordEvents(object, state.job, &plan.status)
	}
	return result.IsWritten, err
}

// recordEvents records an event for each transition from object's status to status. One for each pod would double the writes.
func (r *reconciler) recordEvents(object v1.Job, job *trainingpod.Job, status *v1.JobStatus) {
	record := func(eventType, reason, message string) {
		r.recorder.Eventf(object, nil, eventType, reason, "Run", "%.900s", message)
	}
	previous := object.Parts().Status
	if len(previous.Conditions) == 0 {
		for _, role := range job.Roles {
			template, field, scheduler := &role.Template.Spec, job.Field(role.Type), r.config.GangScheduler
			if template.RestartPolicy != "" && template.RestartPolicy != job.GetPodRestartPolicy(role) {
				record(corev1.EventTypeWarning, "SetPodTemplateRestartPolicy", "The restartPolicy of "+field+" overrides that of its template")
			}
			if template.SchedulerName != "" && scheduler != "" && template.SchedulerName != scheduler {
				record(corev1.EventTypeWarning, "SetPodTemplateSchedulerName",
					field+" sets its own schedulerName, so "+scheduler+" will not schedule it as a gang")
			}
		}
	}
	if first := status.FirstFailure; previous.FirstFailure == nil && first != nil && first.ExitCode != 0 {
		record(corev1.EventTypeWarning, "ExitedWithCode", first.String())
	}
	for _, current := range status.Conditions {
		if before := condition.Find(previous.Conditions, current.Type); before.Status == current.Status && before.Reason == current.Reason {
			continue
		}
		switch current.Type {
		case v1.JobSucceeded, v1.JobSuspended:
			record(corev1.EventTypeNormal, current.Reason, current.Message)
		case v1.JobFailed, v1.JobRestarting, v1.JobWaiting:
			record(corev1.EventTypeWarning, current.Reason, current.Message)
		}
	}
}
