// Package logs prints and follows the logs of any object: from the API while its pods exist, and afterwards from the files
// of the local cluster.
package logs

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/text/sanitize"
	"github.com/regatta-ml/regatta/internal/workload"
)

// Reader reads the logs of one cluster.
type Reader struct{ *inspect.Cluster }

// Print writes an object's logs to out, and returns whether it found any. With opts.Follow, it returns once the object is done.
// A caller that learns of that first can close done, which saves a poll interval.
func (r Reader) Print(
	ctx context.Context, out io.Writer, object client.Object, opts workload.LogOptions, done <-chan struct{},
) (isFound bool, _ error) {
	group, ctx := errgroup.WithContext(ctx)
	p := &printer{
		LogOptions: opts, out: out, cluster: r.Cluster, object: object, directory: r.getDirectory(object), streams: group,
		deletedPods: map[string]bool{}, printedRuns: map[string][]string{}, hasEarlierAttempts: map[string]bool{},
	}
	group.Go(func() error {
		if workload.GetKind(object).HasTrials && opts.Follow {
			return newTrialFollower(r.Cluster, object, p.printSource).followTrials(ctx, done)
		}
		return p.pollSources(ctx, done)
	})
	err := group.Wait()
	return p.isFound.Load(), err
}

// printer prints each run of each container of one object once.
type printer struct {
	workload.LogOptions
	cluster *inspect.Cluster
	object  client.Object
	// directory holds the stored logs of the object's pods. It is empty if there are none.
	directory string
	// streams runs a goroutine for each running container.
	streams     *errgroup.Group
	deletedPods map[string]bool
	// printedRuns holds container IDs by pod name.
	printedRuns map[string][]string
	// hasEarlierAttempts holds the pods whose earlier attempts have been printed.
	hasEarlierAttempts map[string]bool
	isFound            atomic.Bool

	mu  sync.Mutex
	out io.Writer
}

func (p *printer) pollSources(ctx context.Context, done <-chan struct{}) error {
	adapter, minInterval := workload.Adapt(p.object), 100*time.Millisecond
	var pods <-chan inspect.Change[*corev1.Pod] // A poll could miss a failed pod that is replaced at once.
	if p.Follow && workload.GetKind(p.object).Role == workload.RoleWorkload && adapter.GetPodLabels() != nil {
		pods, minInterval = p.cluster.WatchObjects(ctx, &corev1.Pod{}, workload.MatchDescendants(p.object)), time.Second
	}
	for {
		startedAt := time.Now()
		if isComplete, err := p.printCurrentSources(ctx); err != nil || isComplete || !p.Follow {
			return err
		}
		for nextPoll := time.After(max(minInterval, 5*time.Since(startedAt))); nextPoll != nil; {
			select {
			case change := <-pods:
				for _, pod := range adapter.FilterPods([]corev1.Pod{*change.Object}) {
					if err := p.printSource(ctx, adapter.GetLogSource(&pod)); err != nil {
						return err
					}
				}
			case <-done:
				done, nextPoll = nil, nil
			case <-nextPoll:
				nextPoll = nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

// printCurrentSources starts to print the object's current sources, and returns whether no more can appear.
func (p *printer) printCurrentSources(ctx context.Context) (isComplete bool, err error) {
	latest, err := p.cluster.GetObject(ctx, workload.GetKind(p.object).GroupVersionKind, client.ObjectKeyFromObject(p.object))
	isDeleted := apierrors.IsNotFound(err)
	if isDeleted { // With a TTL of 0, a job is deleted before its last output has been printed.
		latest = p.object
	} else if err != nil {
		return true, err
	}
	sources, err := workload.Adapt(latest).ListLogSources(ctx, &p.cluster.Client, isDeleted)
	for i := 0; i < len(sources) && err == nil; i++ {
		err = p.printSource(ctx, sources[i])
	}
	status := workload.GetStatus(latest)
	isTerminated := status.IsDone && !status.HasActivePods
	return isTerminated || isDeleted || workload.GetKind(latest).Role == workload.RoleAuxiliary, err
}

// printSource prints a source's latest run, unless it has been printed. It follows a running container in the background.
func (p *printer) printSource(ctx context.Context, source workload.LogSource) (err error) {
	source.Container = cmp.Or(p.Container, source.Container)
	name, pod, pods := source.PodName, source.Pod, p.cluster.Core.Pods(p.object.GetNamespace())
	if p.deletedPods[name] || cmp.Or(p.Pod, name) != name {
		return nil
	}
	if pod == nil {
		pod, err = pods.Get(ctx, name, metav1.GetOptions{})
	}
	isFirstRun := len(p.printedRuns[name]) == 0
	if isFirstRun && source.IsResumed && !p.hasEarlierAttempts[name] {
		p.hasEarlierAttempts[name] = true
		if err := p.printEarlierAttempts(ctx, source, source.EarlierPods); err != nil {
			return err
		}
	}
	if apierrors.IsNotFound(err) {
		p.deletedPods[name] = true
		if !isFirstRun {
			return nil
		}
		return p.printStoredSource(ctx, source)
	} else if err != nil {
		return err
	}

	status := podstatus.GetContainerStatus(pod, source.Container)
	canUseStoredLog := !p.Follow && p.directory != ""
	hasLog := status.ContainerID != "" || canUseStoredLog
	if status.Name == "" || !hasLog || slices.Contains(p.printedRuns[name], status.ContainerID) {
		return nil
	}
	p.printedRuns[name] = append(p.printedRuns[name], status.ContainerID)
	request := &corev1.PodLogOptions{Container: source.Container, Follow: p.Follow, Previous: p.Previous, TailLines: p.getTailLines()}
	if isFirstRun && hasInterruptedRestart(pod, status) {
		request.Previous, source.WasInCrashLoop = true, true
	}
	printStream := func() error {
		stream, err := pods.GetLogs(name, request).Stream(ctx)
		if apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) {
			return p.printStoredSource(ctx, source)
		} else if err != nil {
			return err
		}
		defer stream.Close()
		return p.copyLines(source.Label, stream)
	}
	if p.Follow && status.State.Running != nil {
		p.streams.Go(printStream)
		return nil
	}
	return printStream()
}

func (p *printer) getTailLines() *int64 {
	if p.TailLines < 0 {
		return nil
	}
	return &p.TailLines
}

// hasInterruptedRestart reports whether a controller has terminated a container that had restarted after a crash.
// The error is then in the log of the previous run.
func hasInterruptedRestart(pod *corev1.Pod, status corev1.ContainerStatus) bool {
	return podstatus.IsTerminatedInCrashLoop(pod) && status.State.Waiting == nil && status.LastTerminationState.Terminated != nil
}

// copyLines prints a log. With a label it writes whole lines, so that several logs can share the output.
func (p *printer) copyLines(label string, log io.Reader) error {
	p.isFound.Store(true)
	out := p.out
	if !p.Raw {
		sanitized := sanitize.NewLogWriter(out)
		defer sanitized.Close()
		out = sanitized
	}
	if label == "" || p.OmitLabels {
		_, err := io.Copy(out, log)
		return err
	}
	lines := bufio.NewReaderSize(log, 64<<10)
	for {
		line, _, err := lines.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		p.mu.Lock()
		_, err = fmt.Fprintf(out, "[%s] %s\n", label, line)
		p.mu.Unlock()
		if err != nil {
			return err
		}
	}
}

// maxTailBytes bounds the result of ReadTail, since a line may have any length.
const maxTailBytes = 512 << 10

// ReadTail returns the end of an object's logs as a terminal would show it, and whether any log exists.
func (r Reader) ReadTail(ctx context.Context, object client.Object, opts workload.LogOptions) (lines []string, isFound bool, err error) {
	var tail tailBuffer
	isFound, err = r.Print(ctx, &tail, object, opts, nil)
	for line := range strings.Lines(strings.ToValidUTF8(string(tail[max(len(tail)-maxTailBytes, 0):]), "")) {
		line = strings.TrimRight(line, "\r\n")
		lines = append(lines, line[strings.LastIndexByte(line, '\r')+1:])
	}
	return lines, isFound, err
}

// tailBuffer is a writer that keeps at least the last maxTailBytes.
type tailBuffer []byte

func (b *tailBuffer) Write(data []byte) (int, error) {
	*b = append(*b, data...)
	if len(*b) > 2*maxTailBytes {
		*b = slices.Delete(*b, 0, len(*b)-maxTailBytes)
	}
	return len(data), nil
}
