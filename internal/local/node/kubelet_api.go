package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	utilexec "k8s.io/utils/exec"

	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
	"github.com/regatta-ml/regatta/internal/local/node/podruntime"
	"github.com/regatta-ml/regatta/internal/local/podlog"
)

// A request for the log of a container that is about to start polls for it.
const openLogTimeout, openLogInterval = time.Second, 10 * time.Millisecond

// newKubeletHandler serves the part of the kubelet's API that the API server calls for pods/log and pods/exec.
func (n *Node) newKubeletHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", n.serveLog)
	mux.HandleFunc("/exec/{namespace}/{pod}/{container}", n.serveExec)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "the local node serves only logs and exec", http.StatusNotImplemented)
	})
	return mux
}

// findContainer returns the latest run of the container in a request's path, and its pod's log directory. pod is nil if there
// is no such container, and logDir is "" until the pod's root owner is known.
func (n *Node) findContainer(r *http.Request) (pod *corev1.Pod, run containerRun, logDir string) {
	name := r.PathValue("container")
	pod, err := n.Informers.Core().V1().Pods().Lister().Pods(r.PathValue("namespace")).Get(r.PathValue("pod"))
	if err != nil || !slices.ContainsFunc(podconfig.GetContainers(pod), func(c corev1.Container) bool { return c.Name == name }) {
		return nil, run, ""
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if w := n.workers[pod.UID]; w != nil {
		run, logDir = w.latestRuns[name], w.root.podLogDir
	}
	return pod, run, logDir
}

// serveLog relies on the API server to have validated the query.
func (n *Node) serveLog(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	getNumber := func(name string) *int64 {
		if number, err := strconv.ParseInt(query.Get(name), 10, 64); err == nil {
			return &number
		}
		return nil
	}
	isPrevious := query.Get("previous") == "true"
	file, writer, err := n.openLog(r, isPrevious)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	defer file.Close()

	opts := podlog.Options{Timestamps: query.Get("timestamps") == "true", TailLines: getNumber("tailLines")}
	if since, err := time.Parse(time.RFC3339, query.Get("sinceTime")); err == nil {
		opts.Since = since
	} else if seconds := getNumber("sinceSeconds"); seconds != nil {
		opts.Since = time.Now().Add(-time.Duration(*seconds) * time.Second)
	}
	if query.Get("follow") == "true" && !isPrevious {
		opts.Follow, opts.Idle = writer, func() { _ = http.NewResponseController(w).Flush() } // A broken stream fails the next write.
	}
	out := io.Writer(w)
	if limit := getNumber("limitBytes"); limit != nil {
		out = &limitedWriter{w, *limit}
	}
	w.Header().Set("Content-Type", "text/plain")
	if err := podlog.Copy(r.Context(), out, file, opts); err != nil && !errors.Is(err, errLimitReached) {
		panic(http.ErrAbortHandler) // Otherwise the client would treat the stream as complete.
	}
}

// openLog returns the requested log, with its writer if the container has run since the node started.
func (n *Node) openLog(r *http.Request, isPrevious bool) (*os.File, *podlog.Writer, error) {
	podName, name := r.PathValue("pod"), r.PathValue("container")
	for deadline := time.Now().Add(openLogTimeout); ; time.Sleep(openLogInterval) {
		pod, run, logDir := n.findContainer(r)
		if logDir != "" {
			if file, err := os.Open(podlog.Path(logDir, name, isPrevious)); err == nil {
				return file, run.log, nil
			} else if isPrevious {
				return nil, nil, fmt.Errorf("container %q in pod %q has no previous run", name, podName)
			}
		}
		isTerminating := pod != nil && pod.DeletionTimestamp != nil // Its owners, which determine logDir, may have gone.
		if isTerminating || r.Context().Err() != nil || time.Now().After(deadline) {
			return nil, nil, fmt.Errorf("container %q in pod %q has not started", name, podName)
		}
	}
}

var errLimitReached = errors.New("limitBytes has been reached")

type limitedWriter struct {
	io.Writer
	remaining int64
}

func (w *limitedWriter) Write(data []byte) (int, error) {
	count, err := w.Writer.Write(data[:min(int64(len(data)), w.remaining)])
	w.remaining -= int64(count)
	if err == nil && w.remaining == 0 {
		err = errLimitReached
	}
	return count, err
}

// serveExec runs another command in a container, for an MPI launcher or kubectl exec.
func (n *Node) serveExec(w http.ResponseWriter, r *http.Request) {
	_, run, _ := n.findContainer(r)
	argv := r.URL.Query()["command"]
	switch streams, err := remotecommand.NewOptions(r); {
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	case run.container == nil || len(argv) == 0:
		http.Error(w, "the container is not running, or no command was given", http.StatusBadRequest)
	case streams.TTY:
		http.Error(w, "the local node cannot allocate a terminal; omit -t", http.StatusBadRequest)
	default:
		const noIdleTimeout = 0 // An MPI daemon sends nothing for as long as its job runs.
		remotecommand.ServeExec(w, r, executor{run.container}, r.PathValue("pod"), "", r.PathValue("container"), argv, streams, noIdleTimeout,
			remotecommand.DefaultStreamCreationTimeout, remotecommand.SupportedStreamingProtocols)
	}
}

type executor struct{ podruntime.Container }

// ExecInContainer runs a command that ends, at the latest, with the container.
func (e executor) ExecInContainer(ctx context.Context, _, _, _ string, argv []string, stdin io.Reader, stdout, stderr io.WriteCloser,
	_ bool, _ <-chan remotecommand.TerminalSize, _ time.Duration) error {
	cmd, err := e.Exec(context.WithoutCancel(ctx), argv, stdin, stdout, stderr)
	if err != nil {
		return err
	}
	_ = cmd.Wait() // ProcessState has the result.
	if code := podruntime.GetExitCode(cmd.ProcessState); code != 0 {
		return utilexec.CodeExitError{Err: errors.New(cmd.ProcessState.String()), Code: int(code)}
	}
	return nil
}
