package logs

import (
	"context"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/regatta-ml/regatta/internal/local/podlog"
	"github.com/regatta-ml/regatta/internal/workload"
)

// printEarlierAttempts prints the runs that precede a source's latest one: those of earlierPods, and then the source's own.
// It prints nothing if only the end of a log or one run of it was asked for.
func (p *printer) printEarlierAttempts(ctx context.Context, source workload.LogSource, earlierPods []string) error {
	if p.TailLines >= 0 || p.Previous || source.WasInCrashLoop {
		return nil
	}
	for _, pod := range append(slices.Clone(earlierPods), source.PodName) {
		if len(p.printedRuns[pod]) > 0 {
			continue
		}
		printRuns := p.printServedRuns
		if p.directory != "" {
			printRuns = p.printStoredRuns
		}
		if err := printRuns(ctx, pod, source); err != nil {
			return err
		}
	}
	return nil
}

func (p *printer) printStoredRuns(ctx context.Context, pod string, source workload.LogSource) error {
	runs := podlog.ListRuns(filepath.Join(p.directory, pod), source.Container)
	if pod == source.PodName {
		runs = runs[:max(len(runs)-1, 0)]
	}
	for _, run := range runs {
		if err := p.printFile(ctx, run.Path, source.Label); err != nil {
			return err
		}
	}
	return nil
}

// printServedRuns prints what a kubelet still has of a pod, which is at most two runs.
func (p *printer) printServedRuns(ctx context.Context, pod string, source workload.LogSource) error {
	for _, isPrevious := range []bool{true, false} {
		if !isPrevious && pod == source.PodName {
			break
		}
		request := &corev1.PodLogOptions{Container: source.Container, Previous: isPrevious}
		stream, err := p.cluster.Core.Pods(p.object.GetNamespace()).GetLogs(pod, request).Stream(ctx)
		if apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) {
			continue
		}
		if err != nil {
			return err
		}
		err = p.copyLines(source.Label, stream)
		stream.Close()
		if err != nil {
			return err
		}
	}
	return nil
}
