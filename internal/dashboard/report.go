package dashboard

import (
	"context"
	"encoding/json"
	"io"
	"path"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/inspect/results"
	"github.com/regatta-ml/regatta/internal/workload"
)

// A report has a page for at most maxReportPages of its workload's trials or pods. Its table lists them all.
const maxReportPages, maxReportLogLines, maxConcurrentReads = 200, 200, 8

// WriteReport writes a self-contained HTML file with the views of one workload. Unless withLogs is true, the views are redacted.
func (s Server) WriteReport(ctx context.Context, out io.Writer, object client.Object, withLogs bool) error {
	children, err := s.selectChildren(ctx, object)
	if err != nil {
		return err
	}
	builder := &reportBuilder{Server: s, withLogs: withLogs, redactor: newRedactor(object), views: map[string]json.RawMessage{}}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentReads)
	group.Go(func() error { return builder.addViews(ctx, object, "", "why", "events", "curves", "importance") })
	for _, child := range children {
		group.Go(func() error { return builder.addViews(ctx, child, "", "why", "events", "log") })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	label := "Report of " + s.Now().UTC().Format("2 January 2006, 15:04 MST")
	return writePage(out, pageData{Label: label, HomePath: getViewPath(object, ""), Views: builder.views})
}

func getViewPath(object client.Object, viewName string) string {
	return path.Join(object.GetNamespace(), strings.ToLower(workload.GetKind(object).Kind), object.GetName(), viewName)
}

// selectChildren returns the trials or pods that get a page in a workload's report.
func (s Server) selectChildren(ctx context.Context, object client.Object) (children []client.Object, err error) {
	experiment, isExperiment := object.(*v1beta1.Experiment)
	if !isExperiment {
		pods, err := s.Cluster.ListPods(ctx, object)
		var otherPods []client.Object
		for i := range pods {
			if pods[i].Status.Phase == corev1.PodFailed {
				children = append(children, &pods[i])
			} else {
				otherPods = append(otherPods, &pods[i])
			}
		}
		return append(children, otherPods...)[:min(len(pods), maxReportPages)], err
	}
	trials, err := results.ListTrials(ctx, &s.Cluster.Client, experiment)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, trial := range selectTrials(experiment, trials, maxReportPages) {
		names = append(names, trial.Name)
	}
	trials, err = s.Cluster.GetTrials(ctx, experiment, names)
	for _, trial := range trials {
		children = append(children, trial)
	}
	return children, err
}

type reportBuilder struct {
	Server
	withLogs bool
	redactor redactor

	mu    sync.Mutex
	views map[string]json.RawMessage
}

// addViews stores the named views of an object. Only the detail view is required, because the others can fail for
// reasons such as a node that is down. The page reports a view that was left out.
func (b *reportBuilder) addViews(ctx context.Context, object client.Object, viewNames ...string) error {
	for _, viewName := range viewNames {
		quotesOutput := viewName == "log" || viewName == "why"
		if quotesOutput && !b.withLogs { // The redactor would drop the view, so it is not read.
			continue
		}
		view, err := b.getView(ctx, object, viewName, workload.LogOptions{TailLines: maxReportLogLines})
		isRequired := viewName == "" || ctx.Err() != nil
		if err != nil && isRequired {
			return err
		} else if err != nil {
			continue
		}
		if !b.withLogs {
			redacted, isAllowed := b.redactor.redactView(view)
			if !isAllowed {
				continue
			}
			view = redacted
		}
		data, err := json.Marshal(view)
		if err != nil {
			return err
		}
		b.mu.Lock()
		b.views[getViewPath(object, viewName)] = data
		b.mu.Unlock()
	}
	return nil
}
