package main

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/inspect/results"
	"github.com/regatta-ml/regatta/internal/workload"
)

// startDashboard starts regatta ui and returns the URL that it prints.
func (u *user) startDashboard() (*url.URL, *command) {
	ui := u.start("", "ui")
	u.Cleanup(func() { _ = ui.Wait() }) // The test's context has killed the process by then.
	u.await("the dashboard prints its URL", func() bool { return strings.HasSuffix(ui.stdout.String(), "\n") })
	address, err := url.Parse(strings.TrimSpace(ui.stdout.String()))
	u.must(err)
	return address, ui
}

// The tests of internal/dashboard cover the handler. This one covers the commands, on a real trial.
func TestDashboardAndReportShowARealTrial(t *testing.T) {
	u := newUser(t)
	e, trials := u.run(experiment{values: `'</script><b>'`, script: "echo @; echo loss=2; echo loss=1"}.String(), 0)
	address, _ := u.startDashboard()
	u.equal("the host", address.Hostname(), "127.0.0.1")
	for path, expected := range map[string]string{
		"experiment/e":                     `"mark":"best"`,
		"experiment/e/curves":              `"points":[[1,2],[2,1]]`,
		"trial/" + trials[0].Name + "/log": `"\u003c/script\u003e\u003cb\u003e","loss=2"`,
	} {
		request, err := http.NewRequestWithContext(u.Context(), http.MethodGet, address.JoinPath("api", u.namespace, path).String(), nil)
		u.must(err)
		response, err := http.DefaultClient.Do(request)
		u.must(err)
		body, err := io.ReadAll(response.Body)
		u.must(errors.Join(err, response.Body.Close()))
		u.containsText(string(body), expected)
	}

	u.contains(&u.start("", "report", "e", "-o", "-").exits(0).stdout, "loss=2", trials[0].Name+"/log")
	redactedReport := u.start("", "report", "--no-logs", "-o", "-").exits(0).stdout.String()
	u.equal("whether a report with --no-logs quotes the log", strings.Contains(redactedReport, "loss=2"), false)
	previousVersion := e.ResourceVersion
	u.must(shared.client.Get(u.Context(), client.ObjectKeyFromObject(e), e))
	u.equal("the resource version of the Experiment", e.ResourceVersion, previousVersion)
}

func TestTrialPagesMatchTrials(t *testing.T) {
	u := newUser(t)
	e, trials := u.run(experiment{
		space: "parameterType: int, feasibleSpace: {min: 1, max: 103}", spec: "parallelTrialCount: 10", script: "echo loss=@; [ @ != 7 ]",
	}.String(), 0)
	countPages := func() int {
		var list regatta.TrialPageList
		u.list(&list)
		return len(list.Items)
	}
	assertResultsMatch := func(trials []v1beta1.Trial) {
		u.Helper()
		var expected []*v1beta1.Trial
		for i := range trials {
			expected = append(expected, &trials[i])
		}
		actual, err := results.ListTrials(u.Context(), &workload.Client{WithWatch: shared.client}, e)
		u.must(err)
		diff := cmp.Diff(results.NewTable(e, expected, time.Time{}).Rows, results.NewTable(e, actual, time.Time{}).Rows)
		u.equal("the difference between the rows", diff, "")
		u.equal("whether the first trial was read from a TrialPage", actual[0].UID == "", countPages() == 1)
	}
	u.await("a TrialPage exists", func() bool { return countPages() == 1 })
	assertResultsMatch(trials)
	u.must(shared.client.Delete(u.Context(), &trials[0]))
	u.await("the TrialPage is deleted", func() bool { return countPages() == 0 })
	assertResultsMatch(trials[1:])
}
