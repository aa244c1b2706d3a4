package jobrun

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/condition"
	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/hpc/batch"
	"github.com/regatta-ml/regatta/internal/kube/kueue"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/reconcileerror"
	"github.com/regatta-ml/regatta/internal/text/indexset"
)

// startRound returns the status of a JobRun whose next round is due. It stores nothing.
func (r *reconciler) startRound(ctx context.Context, run *regatta.JobRun, now time.Time) (regatta.JobRunStatus, error) {
	status := *run.Status.DeepCopy()
	status.ObservedGeneration = run.Generation
	if status.Elements > 0 && status.Failed == 0 { // A rerun has no failed element to run.
		status.Rerun = run.Spec.Rerun
		return status, nil
	}
	status.CompletionTime = nil
	round, err := r.prepareRound(ctx, run)
	if reconcileerror.IsBlocked(err) {
		setCondition(&status, regatta.JobRunWaiting, err.Error(), now)
		return status, nil
	}

	status.Rerun, status.Conditions, status.StartTime = run.Spec.Rerun, nil, cmp.Or(status.StartTime, &metav1.Time{Time: now})
	if reconcileerror.IsInvalidSpec(err) {
		status.CompletionTime = &metav1.Time{Time: now}
		condition.Set(&status.Conditions, regatta.JobRunFailed, true, regatta.ReasonRefused, podstatus.TruncateMessage(err.Error()), now)
		return status, nil
	} else if err != nil {
		return status, err
	}
	status.Round, status.Elements = round, cmp.Or(status.Elements, int32(len(indexset.ParseOrEmpty(round.Elements))))
	status.Failed, status.FailedElements = 0, ""
	setCondition(&status, regatta.JobRunRunning, "", now)
	return status, nil
}

// prepareRound reads the JobTemplate, and returns a round whose objects the API server accepts.
func (r *reconciler) prepareRound(ctx context.Context, run *regatta.JobRun) (*regatta.Round, error) {
	var template ehpc.JobTemplate
	if ref := run.Spec.TemplateRef; ref != nil {
		err := r.apiReader.Get(ctx, client.ObjectKey{Namespace: run.Namespace, Name: cmp.Or(ref.Name, "-")}, &template)
		if apierrors.IsNotFound(err) {
			return nil, reconcileerror.BlockedError{Message: fmt.Sprintf("JobTemplate %q does not exist", ref.Name)}
		} else if err != nil {
			return nil, err
		}
	}
	round, queueName, err := r.dryRunRound(ctx, run, template.Spec.Resource)
	if err == nil && queueName != "" && ptr.Deref(round.Template.Queue, "") == "" { // Kueue has added the namespace's default queue.
		run = run.DeepCopy()
		metav1.SetMetaDataLabel(&run.ObjectMeta, kueue.LabelQueueName, queueName)
		round, _, err = r.dryRunRound(ctx, run, template.Spec.Resource)
	}
	return round, err
}

// dryRunRound returns the next round, and the queue that its first Job has after admission.
// It also submits a pod, because a Job reports only in events that its pods are rejected.
func (r *reconciler) dryRunRound(ctx context.Context, run *regatta.JobRun, template batch.Template) (*regatta.Round, string, error) {
	status, problems := r.config.NewRoundStatus(run, template)
	if len(problems) > 0 {
		return nil, "", reconcileerror.InvalidSpecError{Message: problems.String()}
	}
	round := r.config.ParseRound(run, status, run.Spec.Rerun)
	if round.IsQueued() {
		if _, err := r.client.RESTMapper().RESTMapping(kueue.LocalQueueKind); meta.IsNoMatchError(err) {
			message := "queue: the cluster has no Kueue; install Kueue, or remove the queue " + round.Queue
			return nil, "", reconcileerror.InvalidSpecError{Message: message}
		}
	}
	job := round.BuildJob(0, 0, 1)
	pod := &corev1.Pod{ObjectMeta: *job.Spec.Template.ObjectMeta.DeepCopy(), Spec: *job.Spec.Template.Spec.DeepCopy()}
	pod.Namespace, pod.Name = job.Namespace, job.Name
	for _, object := range []client.Object{job, pod} {
		if err := r.client.Create(ctx, object, client.DryRunAll); client.IgnoreAlreadyExists(err) != nil {
			return nil, "", reconcileerror.FromCreate(err)
		}
	}
	return status, kueue.GetQueueName(job), nil
}
