package jobexecutor

import (
	"context"
	"io"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	trialcontroller "github.com/regatta-ml/regatta/internal/controller/trial"
	"github.com/regatta-ml/regatta/internal/metrics/logstream"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

// logClient opens the logs of pods.
type logClient struct {
	pods    corev1client.PodsGetter
	limiter logstream.OpenLimiter
	// getContext returns the context of the streams, which outlive a reconcile.
	getContext func() context.Context
}

func (c *logClient) open(ctx context.Context, namespace, pod string, options corev1.PodLogOptions) (io.ReadCloser, error) {
	return c.pods.Pods(namespace).GetLogs(pod, &options).Stream(ctx)
}

// containerLogStream follows the log of one run of a container. Its unexported methods accept nil, for a container that has not run.
type containerLogStream struct {
	*logstream.Follower
	pod, container, containerID string
	// isPrevious is true once the container has restarted, and isOpen once a request for the log has succeeded.
	isPrevious, isOpen atomic.Bool
	isStopped          bool
}

func (s *containerLogStream) stop() {
	if s != nil {
		s.Stop()
		s.isStopped = true
	}
}

func (s *containerLogStream) isDone() bool { return s == nil || s.IsDone() }

func (s *containerLogStream) hasContainerID(id string) bool { return s != nil && s.containerID == id }

func (s *containerLogStream) getMetrics() (parse.Summary, store.Log) {
	if s == nil {
		return parse.Summary{}, store.Log{}
	}
	return s.GetSummary(), s.getLog()
}

func (s *containerLogStream) getLog() store.Log {
	return store.Log{Log: s.Log, Pod: s.pod, ContainerID: s.containerID}
}

// findCheckpoint returns the stored curves of a run, which are empty if it has none.
func (m *metricsTracker) findCheckpoint(containerID string) regatta.Source {
	sources := slices.Clip(m.options.Checkpoints)
	for _, stored := range m.options.Histories {
		for _, attempt := range stored.Attempts {
			sources = append(sources, attempt.Source)
		}
	}
	if i := slices.IndexFunc(sources, func(s regatta.Source) bool { return s.ContainerID == containerID }); i >= 0 {
		return sources[i]
	}
	return regatta.Source{}
}

// follow starts stream from its checkpoint or, if it has no usable one, from the start of the log.
func (m *metricsTracker) follow(t *podTracker, stream *containerLogStream, hasEnded bool) *containerLogStream {
	checkpoint := m.findCheckpoint(stream.containerID)
	stream.pod = t.Name
	namespace, notify := t.Namespace, m.options.Notify
	open := m.logs.limiter.Limit(func(ctx context.Context, options corev1.PodLogOptions) (io.ReadCloser, error) {
		options.Container, options.Previous = stream.container, stream.isPrevious.Load()
		reader, err := m.logs.open(ctx, namespace, stream.pod, options)
		if err == nil {
			stream.isOpen.Store(true)
		}
		return reader, err
	})
	delay := trialcontroller.ExitStatusDelay // The log of a short trial then takes one request.
	if m.isEager && !hasEnded {
		delay = 0
	}
	stream.Follower = logstream.Follow(m.logs.getContext(), m.restoreLog(checkpoint), open, delay, func(isComplete bool) {
		wasNotified := m.isNotified.Swap(true)
		if isComplete || !wasNotified {
			notify(isComplete)
		}
	})
	if hasEnded {
		stream.MarkTerminated()
	}
	return stream
}
