package jobexecutor

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/metrics/collector"
	"github.com/regatta-ml/regatta/internal/metrics/observation"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/sidecar"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

// ReadLogs returns a log for each pod in trial's status, or nothing unless each is available and holds all that the pod reported.
// The log of a pod includes the attempts that it has resumed from.
func (x *Executor) ReadLogs(ctx context.Context, trial *v1beta1.Trial) ([]store.Log, error) {
	metrics, container := collector.Resolve(&trial.Spec.MetricsCollector), trial.Spec.PrimaryContainerName
	if metrics.IsPushed() || metrics.SidecarMode == sidecar.ModePrometheus { // A scraping sidecar prints only the names that it was given.
		return nil, nil
	}
	if metrics.HasSidecar() {
		container = wellknown.MetricsContainer
	}
	format, err := observation.NewFormat(trial, sidecar.OmissionMetric)
	if err != nil {
		return nil, err
	}
	var logs []store.Log
	for _, pod := range trial.Status.Pods {
		openers, err := x.listReplicaRuns(ctx, trial, pod, container)
		if err != nil || len(openers) == 0 {
			return nil, err
		}
		latest, err := openers[len(openers)-1].readRun(ctx, format)
		if errors.Is(err, fs.ErrNotExist) || apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		result := parse.JoinResult{Log: latest.Log.Log}
		if len(openers) > 1 {
			earlier := readEarlierRuns(ctx, format, openers[:len(openers)-1])
			if trial.Status.Resumed && earlier.GetSummary().Gap {
				return nil, ctx.Err()
			}
			result = joinLatestAttempt(earlier, latest, trial.Status.StopReason == "")
		}
		// A kubelet reports a lost log inside the stream, and a damaged file does not parse.
		if latest.GetSummary().Gap || mayLackMetrics(metrics.SidecarMode, result.Log.GetSummary().Metrics) {
			return nil, ctx.Err()
		}
		logs = append(logs, store.Log{Log: result.Log, Pod: pod, IsResumed: result.IsResumed})
	}
	return logs, nil
}

// mayLackMetrics takes metrics that end with sidecar.OmissionMetric. The sidecar labels TensorBoard's tags to suit
// the names that it was given, and omits the other tags beyond a limit.
func mayLackMetrics(sidecarMode string, metrics []parse.Metric) bool {
	if sidecarMode != sidecar.ModeEvents && sidecarMode != sidecar.ModeInPlace {
		return false
	}
	lacksObjective := metrics[0].Latest.Step == 0 && !metrics[0].Ambiguous
	return lacksObjective || metrics[len(metrics)-1].Latest.Step > 0
}

// listReplicaRuns returns the runs of a container in pod and in the pods that it has replaced, oldest first. It returns none
// if the log of pod is gone, or if the trial has resumed and that of any earlier run is.
func (x *Executor) listReplicaRuns(ctx context.Context, trial *v1beta1.Trial, pod, container string) ([]logOpener, error) {
	var openers []logOpener
	for _, name := range append(slices.Clone(trial.Status.EarlierPods[pod]), pod) {
		runs, isComplete, err := x.listPodRuns(ctx, trial, name, container)
		if err != nil || name == pod && len(runs) == 0 || trial.Status.Resumed && !isComplete {
			return nil, err
		}
		openers = append(openers, runs...)
	}
	if isOnlyReplica := len(trial.Status.Pods) == 1; isOnlyReplica && trial.Status.Resumed && len(openers) == 1 {
		return nil, nil
	}
	return openers, nil
}

// listPodRuns returns the runs of a container whose logs may be available, and whether those are all of its runs.
func (x *Executor) listPodRuns(
	ctx context.Context, trial *v1beta1.Trial, podName, container string,
) (openers []logOpener, isComplete bool, err error) {
	if x.config.ListLogFiles != nil {
		openers = getFileOpeners(x.config.ListLogFiles(trial, podName, container))
		return openers, len(openers) > 0, nil
	}
	pod := &corev1.Pod{}
	if err := x.apiReader.Get(ctx, client.ObjectKey{Namespace: trial.Namespace, Name: podName}, pod); err != nil {
		return nil, false, client.IgnoreNotFound(err)
	}
	newOpener := func(isPrevious bool) logOpener {
		open := x.logs.limiter.Limit(func(ctx context.Context, options corev1.PodLogOptions) (io.ReadCloser, error) {
			return x.logs.open(ctx, trial.Namespace, podName, options)
		})
		options := corev1.PodLogOptions{Container: container, Timestamps: true, Previous: isPrevious}
		return logOpener{func(ctx context.Context) (io.ReadCloser, error) { return open(ctx, options) }, trial.Spec.Output != nil}
	}
	restartCount := podstatus.GetContainerStatus(pod, container).RestartCount
	if restartCount > 0 {
		openers = append(openers, newOpener(true))
	}
	return append(openers, newOpener(false)), restartCount <= 1, nil // A kubelet serves only two runs.
}
