package jobexecutor

import (
	"context"
	"io"
	"os"

	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/trialpod"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

// fileReload reads a replica's earlier runs from the files of a local node. The operator stops together with that node's pods,
// so its checkpoint lacks the end of an interrupted run, and the API no longer serves that run's log.
type fileReload struct {
	cancel context.CancelFunc
	// result receives the joined runs.
	result chan store.Attempt
	// keptCount is the number of runs at the end of the history that the files do not cover.
	keptCount int
}

func (r *fileReload) stop() {
	if r != nil {
		r.cancel()
	}
}

// updateReload starts a reload whenever the owner of h has a new run or has lost its run, and applies one that has finished.
func (m *metricsTracker) updateReload(h *history) {
	if m.listLogFiles == nil {
		return
	}
	t := h.owner
	containerID, _ := trialpod.GetLatestRun(t.Pod, t.getMetricsContainer())
	_, pendingMessage := podstatus.GetPendingReason(t.Pod)
	mayHaveRun := containerID != "" || len(h.runs) > 0 || pendingMessage != ""
	if isChecked := h.checkedRun != nil && *h.checkedRun == containerID; mayHaveRun && !isChecked {
		h.checkedRun = &containerID
		m.startReload(h, containerID != "")
	}
	if h.reload == nil {
		return
	}
	select {
	case joined := <-h.reload.result:
		h.replaceRuns(len(h.runs)-h.reload.keptCount, joined)
		h.reload = nil
	default:
	}
}

// startReload reads the files of the runs of h, except for the latest if hasLiveRun is true. It needs all of them.
func (m *metricsTracker) startReload(h *history, hasLiveRun bool) {
	h.reload.stop()
	h.reload = nil
	var files []store.LogFile
	for _, pod := range h.podNames {
		files = append(files, m.listLogFiles(m.trial, pod, h.owner.getMetricsContainer())...)
	}
	keptCount := 0
	if hasLiveRun && len(files) > 0 && len(h.runs) > 0 {
		h.runs[len(h.runs)-1].HadOutputFiles = files[len(files)-1].HadOutputFiles
		keptCount, files = 1, files[:len(files)-1]
	}
	hasAllFiles := len(files) > 0 && len(files) >= countRuns(h.runs)-keptCount
	if !hasAllFiles || h.owner.pushingContainer != "" {
		return
	}
	ctx, cancel := context.WithCancel(m.logs.getContext())
	reload, options := &fileReload{cancel: cancel, result: make(chan store.Attempt, 1), keptCount: keptCount}, m.options
	h.reload = reload
	go func() {
		defer cancel()
		joined := readEarlierRuns(ctx, options.Format, getFileOpeners(files))
		if ctx.Err() == nil {
			reload.result <- joined
			options.Notify(true)
		}
	}()
}

// logOpener opens the complete log of one run.
type logOpener struct {
	open           func(context.Context) (io.ReadCloser, error)
	hadOutputFiles bool
}

func getFileOpeners(files []store.LogFile) (openers []logOpener) {
	for _, file := range files {
		open := func(context.Context) (io.ReadCloser, error) { return os.Open(file.Path) }
		openers = append(openers, logOpener{open, file.HadOutputFiles})
	}
	return openers
}

// readRun returns an error if the log cannot be opened. A log that cannot be read to its end has a gap.
func (o logOpener) readRun(ctx context.Context, format *parse.Format) (store.Attempt, error) {
	attempt := store.Attempt{Log: store.Log{Log: parse.NewLog(format)}, HadOutputFiles: o.hadOutputFiles}
	reader, err := o.open(ctx)
	if err != nil {
		attempt.MarkGap()
		return attempt, err
	}
	defer reader.Close()
	defer context.AfterFunc(ctx, func() { reader.Close() })()
	if err := attempt.Read(reader, true, func() {}); err != nil {
		attempt.MarkEnded()
		attempt.MarkGap()
	}
	return attempt, nil
}

// readEarlierRuns joins the logs of at least one run.
func readEarlierRuns(ctx context.Context, format *parse.Format, openers []logOpener) store.Attempt {
	joined, _ := openers[0].readRun(ctx, format) // The log has a gap after an error.
	for _, opener := range openers[1:] {
		later, _ := opener.readRun(ctx, format)
		joined = joinAttempts(joined, later)
	}
	return joined
}
