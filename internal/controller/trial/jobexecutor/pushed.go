package jobexecutor

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/kube/katib"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/trialpod"
	"github.com/regatta-ml/regatta/internal/metrics/observation"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

const (
	// collectorExitTimeout is how long a pushing collector's container gets to exit after the primary one.
	collectorExitTimeout = time.Minute
	// katibDBTimeout is how long the end of a Trial waits for Katib's database to answer.
	katibDBTimeout = time.Minute
)

// refreshPushed reads the pushed metrics if they may have changed, and reports whether it did. Once a pod has
// ended it bypasses the cache, since a report is stored before its sender can exit.
func (x *Executor) refreshPushed(ctx context.Context, trial *v1beta1.Trial, state *trialState) (isRefreshed bool, err error) {
	m := &state.metrics
	isExpected := m.collector.IsPushed() || slices.ContainsFunc(m.pods, func(t *podTracker) bool { return t.pushingContainer != "" })
	isDue := isExpected && state.latest.result.Phase.HasEnded()
	for _, t := range m.pods {
		lacksObjective := t.isRead && !observation.HasObjective(t.summary)
		mayHavePushed := isExpected || t.isPushed || lacksObjective
		if mayHavePushed && t.outcome.HasEnded {
			isDue = true
		}
	}
	if isExpected && !isDue {
		if err := x.watchKind(ctx, store.CurvesKind, trial.Namespace); err != nil {
			return false, err
		}
		cached := x.newObject(store.CurvesKind)
		if err := x.labelledCache.Get(ctx, client.ObjectKeyFromObject(trial), cached); client.IgnoreNotFound(err) != nil {
			return false, err
		}
		isDue = cached.GetResourceVersion() != m.pushedVersion
		m.pushedVersion = cached.GetResourceVersion()
	}
	if !isDue {
		return false, nil
	}
	curves, err := x.store.GetCurves(ctx, trial)
	if err != nil {
		m.pushedVersion = ""
		return false, err
	}
	m.pushedSources = curves.Pushed
	return true, x.refreshKatibSource(ctx, trial, m)
}

// refreshKatibSource reads what a Trial of Katib's reported before the migration, once its last pod has ended.
func (x *Executor) refreshKatibSource(ctx context.Context, trial *v1beta1.Trial, m *metricsTracker) error {
	hasEnded := len(m.pods) > 0 && m.pods[len(m.pods)-1].outcome.HasEnded
	if x.config.KatibDB == nil || !katib.HasCreated(trial) || !hasEnded {
		return nil
	}
	samples, err := x.config.KatibDB.GetSamples(ctx, trial)
	if err == nil {
		m.katibSource.Curves, err = parse.AppendSamples(regatta.Source{}, trial.Spec.Objective.MetricNames(), samples, 0)
	} else if x.config.Clock.Since(m.pods[len(m.pods)-1].endedAt) > katibDBTimeout {
		log.FromContext(ctx).Error(err, "The Trial finishes without the metrics in Katib's database")
		return nil
	}
	return err
}

func (m *metricsTracker) getPushedSource(pod *corev1.Pod) (source regatta.Source, exists bool) {
	if i := slices.IndexFunc(m.pushedSources, func(s regatta.Source) bool { return s.PodUID == pod.UID }); i >= 0 {
		return m.pushedSources[i], true
	}
	return regatta.Source{}, false
}

// readPushed replaces the metrics that a pod printed with those that it pushed. As under Katib, that also
// applies to a pod that was to print its objective and did not.
func (m *metricsTracker) readPushed(t *podTracker, now time.Time) {
	source, hasPushed := m.getPushedSource(t.Pod)
	isFallback := hasPushed && !observation.HasObjective(t.summary)
	t.isPushed = t.pushingContainer != "" || isFallback
	if !t.isPushed {
		return
	}
	containerID, _ := trialpod.GetLatestRun(t.Pod, t.pushingContainer)
	if t.pushingContainer == t.container && t.hasSucceeded() && source.ContainerID != containerID {
		source = regatta.Source{} // It is from a run that failed.
	}
	t.log = store.Log{Log: m.restoreLog(source)}
	t.summary.Metrics, t.summary.NearestLine, t.summary.Gap = t.log.GetSummary().Metrics, "", source.Gap
	for i, metric := range m.restoreLog(m.katibSource).GetSummary().Metrics {
		if metric.Latest.Step > 0 {
			t.summary.Metrics[i] = metric.Merge(t.summary.Metrics[i])
		}
	}
	if !t.outcome.HasEnded && !m.isRunningAfterJobSuccess(t) {
		return
	}
	hasRunningCollector := t.pushingContainer != "" && podstatus.GetContainerStatus(t.Pod, t.pushingContainer).State.Terminated == nil
	isCollecting := hasRunningCollector && t.isActive() && t.outcome.HasEnded
	elapsed := now.Sub(cmp.Or(t.endedAt, m.jobSucceededAt))
	awaitsCollector, awaitsReceiver := isCollecting && elapsed < collectorExitTimeout, source.Open && elapsed < store.OpenSourceTimeout
	if awaitsCollector || awaitsReceiver {
		t.isRead = false
	} else {
		t.summary.Gap = source.Gap || source.Open || isCollecting
	}
}
