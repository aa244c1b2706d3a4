package logstream

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/regatta-ml/regatta/internal/metrics/parse"
)

// addTimestamps returns output as the log API serves it, with the same timestamp on every line.
func addTimestamps(output string) string {
	var stream strings.Builder
	for line := range strings.Lines(output) {
		stream.WriteString("2001-09-09T01:46:40.000000005Z " + line)
	}
	return stream.String()
}

// startFollower follows the metric "loss".
func startFollower(t *testing.T, initialDelay time.Duration, open Open) *Follower {
	t.Helper()
	format, err := parse.NewFormat([]string{"loss"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return Follow(t.Context(), parse.NewLog(format), open, initialDelay, func(bool) {})
}

func joinValues(f *Follower) string {
	var values []string
	for _, point := range f.GetObjectiveCurve() {
		values = append(values, point.Value)
	}
	return strings.Join(values, " ")
}

func TestFollowerFinishesOnlyAfterACleanFinalStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream := addTimestamps("loss=1\nloss=2\nloss=3")
		finalStreams := []io.Reader{
			strings.NewReader("unable to retrieve container logs for containerd://1, loss=9"),
			io.MultiReader(strings.NewReader(stream[:len(stream)/2]), iotest.ErrReader(io.ErrUnexpectedEOF)),
			strings.NewReader(stream),
		}
		f := startFollower(t, 0, func(_ context.Context, options corev1.PodLogOptions) (io.ReadCloser, error) {
			if options.Follow {
				return io.NopCloser(strings.NewReader(stream[:len(stream)/2])), nil
			}
			next := finalStreams[0]
			finalStreams = finalStreams[1:]
			return io.NopCloser(next), nil
		})
		time.Sleep(time.Hour)
		if actual := joinValues(f); f.IsDone() || actual != "1" {
			t.Fatalf("while the container runs: done %v, values %q", f.IsDone(), actual)
		}
		f.MarkTerminated()
		<-f.done
		if actual := joinValues(f); actual != "1 2 3" || f.GetSummary().Gap {
			t.Errorf("got the values %q, gap %v; expected 1 2 3 and no gap", actual, f.GetSummary().Gap)
		}
	})
}

func TestFollowerCancelsTheLiveStreamOfATerminatedContainer(t *testing.T) {
	for runDuration, expectedStreamCount := range map[time.Duration]int32{time.Millisecond: 1, time.Hour: 2} {
		synctest.Test(t, func(t *testing.T) {
			var streamCount atomic.Int32
			f := startFollower(t, time.Second, func(ctx context.Context, options corev1.PodLogOptions) (io.ReadCloser, error) {
				streamCount.Add(1)
				if !options.Follow {
					return io.NopCloser(strings.NewReader(addTimestamps("loss=1\n"))), nil
				}
				reader, writer := io.Pipe()
				context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
				return reader, nil
			})
			time.Sleep(runDuration)
			f.MarkTerminated()
			synctest.Wait()
			if !f.IsDone() || joinValues(f) != "1" || streamCount.Load() != expectedStreamCount {
				t.Errorf("after %v: done %v, values %q, %d streams", runDuration, f.IsDone(), joinValues(f), streamCount.Load())
			}
		})
	}
}

func TestFollowerWaitsForEndAfterACleanLiveStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var streamCount atomic.Int32
		f := startFollower(t, 0, func(context.Context, corev1.PodLogOptions) (io.ReadCloser, error) {
			streamCount.Add(1)
			return io.NopCloser(strings.NewReader(addTimestamps("loss=1\n"))), nil
		})
		time.Sleep(3 * time.Second)
		f.MarkTerminated()
		synctest.Wait()
		if !f.IsDone() || streamCount.Load() != 2 {
			t.Errorf("done %v after %d streams; expected to be done after 2", f.IsDone(), streamCount.Load())
		}
	})
}

func TestFollowerBacksOffAndMarksAGapAfterTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var openMilliseconds []int64
		f := startFollower(t, time.Second, func(context.Context, corev1.PodLogOptions) (io.ReadCloser, error) {
			openMilliseconds = append(openMilliseconds, time.Since(start).Milliseconds())
			return nil, errors.New("the node is unreachable")
		})
		f.MarkTerminated()
		<-f.done
		if diff := cmp.Diff([]int64{0, 50, 150, 350, 750, 1550, 3150, 6350, 11350, 16350}, openMilliseconds[:10]); diff != "" {
			t.Error(diff)
		}
		if elapsed := time.Since(start); !f.GetSummary().Gap || elapsed < finalReadTimeout {
			t.Errorf("gap %v after %v; expected a gap after %v", f.GetSummary().Gap, elapsed, finalReadTimeout)
		}
	})
}

func TestDeletedPodLeavesAGapOnlyIfNoLineWasRead(t *testing.T) {
	for liveOutput, expectedGap := range map[string]bool{"": true, "loss=1\n": false} {
		synctest.Test(t, func(t *testing.T) {
			f := startFollower(t, 0, func(_ context.Context, options corev1.PodLogOptions) (io.ReadCloser, error) {
				if !options.Follow {
					return nil, apierrors.NewNotFound(corev1.Resource("pods"), "trial")
				}
				return io.NopCloser(strings.NewReader(addTimestamps(liveOutput))), nil
			})
			synctest.Wait()
			f.MarkTerminated()
			synctest.Wait()
			if !f.IsDone() || f.GetSummary().Gap != expectedGap {
				t.Errorf("after the output %q: done %v, gap %v", liveOutput, f.IsDone(), f.GetSummary().Gap)
			}
		})
	}
}
