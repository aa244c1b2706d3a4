package dashboard

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

func (f *fixture) writeReport(object client.Object, withLogs bool) string {
	f.Helper()
	var page strings.Builder
	if err := f.server.WriteReport(f.Context(), &page, object, withLogs); err != nil {
		f.Fatal(err)
	}
	return page.String()
}

func parsePageData(t *testing.T, page string) (data pageData) {
	t.Helper()
	if err := json.Unmarshal([]byte(getTextBetween(page, `type="application/json">`, "</script>")), &data); err != nil {
		t.Fatal(err)
	}
	return data
}

func TestReportEscapesMarkup(t *testing.T) {
	const markup = `</script><!--<img src=x onerror="alert(1)">`
	job := newJob()
	f := newFixture(t, map[string]string{"train-0": markup + "\n"}, job, newPod("train-0", corev1.PodRunning),
		newEvent("a", "train", markup, createdAt))
	page := f.writeReport(job, true)
	assertEqual(t, "number of closing script tags", 2, strings.Count(page, "</script>"))
	assertEqual(t, "whether the page has the markup unescaped", false, strings.Contains(page, "<img") || strings.Contains(page, "<!--"))

	data := parsePageData(t, page)
	assertEqual(t, "label", "Report of 4 March 2026, 05:07 UTC", data.Label)
	assertEqual(t, "home path", "team/job/train", data.HomePath)
	var log logView
	if err := json.Unmarshal(data.Views["team/pod/train-0/log"], &log); err != nil {
		t.Fatal(err)
	}
	assertEqual(t, "log lines", []string{markup}, log.Lines)
}

func TestReportWithoutLogsQuotesNoJobOutput(t *testing.T) {
	job, pod := newJob(), newPod("train-0", corev1.PodFailed)
	pod.Status.ContainerStatuses[0].State.Terminated = &corev1.ContainerStateTerminated{ExitCode: 3, Message: secret}
	f := newFixture(t, map[string]string{"train-0": secret + "\n"}, job, pod, newEvent("a", "train", secret, createdAt))
	assertContains(t, f.writeReport(job, true), secret)

	page := f.writeReport(job, false)
	assertEqual(t, "whether the report has the secret", false, strings.Contains(page, secret))
	assertContains(t, page, `"result":"exit code 3"`, `"reason":"BackOff"`)
	expected := []string{"team/job/train", "team/job/train/events", "team/pod/train-0", "team/pod/train-0/events"}
	assertEqual(t, "views", expected, slices.Sorted(maps.Keys(parsePageData(t, page).Views)))
}

func TestReportWithoutLogsQuotesNoTrialOutput(t *testing.T) {
	e := newExperiment()
	succeeded, failed := addTrial(e, v1beta1.ConditionSucceeded, "1"), addTrial(e, v1beta1.ConditionFailed, secret)
	failed.Status.LastFailure = &v1beta1.Failure{ExitCode: 1, Message: secret, LastLines: []string{secret}}
	f := newFixture(t, nil, e, succeeded, failed, newCurves(t, succeeded, "loss", "2", "1"), newCurves(t, failed, secret, "1"))
	assertContains(t, f.writeReport(e, true), secret)

	page := f.writeReport(e, false)
	assertEqual(t, "whether the report has the secret", false, strings.Contains(page, secret))
	assertContains(t, page, `"scores":[1]`, `"points":[[1,2],[2,1]]`, `"team/trial/tune-1"`, `"team/experiment/tune/importance"`)
}

func TestReportRequiresOnlyDetailViews(t *testing.T) {
	job := newJob()
	f := newFixture(t, nil, job, newPod("train-0", corev1.PodRunning))
	views := parsePageData(t, f.writeReport(job, true)).Views
	assertEqual(t, "whether the pod has a page", true, views["team/pod/train-0"] != nil)
	assertEqual(t, "whether the unreadable log has a view", false, views["team/pod/train-0/log"] != nil)

	expected := errors.New("connection refused")
	f.failLists[*corev1.PodList](expected)
	if actual := f.server.WriteReport(t.Context(), io.Discard, job, true); !errors.Is(actual, expected) {
		t.Errorf("expected the error %v, actual %v", expected, actual)
	}
}

func TestReportPrefersFailedPods(t *testing.T) {
	job := newJob()
	objects := []client.Object{job, newPod("train-last", corev1.PodFailed)}
	for i := range maxReportPages {
		objects = append(objects, newPod(fmt.Sprintf("train-%03d", i), corev1.PodSucceeded))
	}
	children, err := newFixture(t, nil, objects...).server.selectChildren(t.Context(), job)
	if err != nil {
		t.Fatal(err)
	}
	assertEqual(t, "page count", maxReportPages, len(children))
	assertEqual(t, "first pods", []string{"train-last", "train-000"}, []string{children[0].GetName(), children[1].GetName()})
}
