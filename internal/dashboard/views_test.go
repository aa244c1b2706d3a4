package dashboard

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/inspect"
)

func TestWorkloadsAreTopLevelAndNewestFirst(t *testing.T) {
	e, job, ownedJob := newExperiment(), newJob(), newJob()
	job.CreationTimestamp = metav1.NewTime(createdAt.Add(time.Second))
	ownedJob.Name = "owned"
	setOwner(ownedJob, e, v1beta1.TrialKind)
	var actual []string
	for _, view := range newFixture(t, nil, e, job, ownedJob).getView[[]summaryView]("workloads") {
		actual = append(actual, view.Kind+"/"+view.Name)
	}
	assertEqual(t, "workloads", []string{"Job/train", "Experiment/tune"}, actual)
}

func TestEmptyListsAreNotNull(t *testing.T) {
	e := newExperiment()
	trial := addTrial(e, v1beta1.ConditionRunning, "")
	f := newFixture(t, nil, e, trial)
	for path, expected := range map[string]string{
		"experiment/tune": `"notes":[]`, "experiment/tune/events": "[]", "experiment/tune/curves": "[]",
		"trial/tune-0": `"metrics":[],"curves":[]`, "trial/tune-0/log": `"lines":[]`,
	} {
		assertContains(t, f.sendRequest(http.MethodGet, "/api/team/"+path, nil).Body.String(), expected)
	}
	assertEqual(t, "workloads", []summaryView{}, newFixture(t, nil).getView[[]summaryView]("workloads"))
}

func TestJobAndPodViews(t *testing.T) {
	pod := newPod("train-0", corev1.PodRunning)
	pod.Spec.InitContainers = []corev1.Container{{Name: "setup"}}
	pod.Status.ContainerStatuses[0].RestartCount = 2
	f := newFixture(t, nil, newJob(), pod)
	assertEqual(t, "containers", []string{"main", "setup"}, f.getView[detailView]("team/pod/train-0").Containers)
	assertContains(t, f.sendRequest(http.MethodGet, "/api/team/job/train", nil).Body.String(),
		`"kind":"Pod","name":"train-0"`, `"node":"node-a","restarts":2`, `"done":false`)

	f.failLists[*corev1.PodList](apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("denied")))
	view := f.getView[detailView]("team/job/train")
	assertEqual(t, "name without permission to list pods", "train", view.Name)
	assertEqual(t, "pod count without permission to list pods", 0, len(view.Pods))
}

func TestParentSkipsIntermediateJobs(t *testing.T) {
	for label, expected := range map[string]string{"other": "Job/train", v1beta1.LabelTrial: "Trial/a", regatta.LabelJobRun: "JobRun/a"} {
		pod := newPod("train-0", corev1.PodRunning)
		pod.Labels = map[string]string{label: "a"}
		parent := getParent(pod)
		assertEqual(t, "parent of a pod with the label "+label, expected, parent.Kind+"/"+parent.Name)
	}
	trial := addTrial(newExperiment(), v1beta1.ConditionRunning, "")
	trial.Labels[v1beta1.LabelTrial] = trial.Name
	assertEqual(t, "parent of a trial", "tune", getParent(trial).Name)
	assertEqual(t, "parent of an Experiment", nil, getParent(newExperiment()))
}

func TestEventsOmitThoseOfAnEarlierObject(t *testing.T) {
	f := newFixture(t, nil, newJob(), newEvent("a", "train", "earlier job", createdAt.Add(-time.Second)),
		newEvent("b", "train", "this job", createdAt), newEvent("c", "other", "other job", createdAt))
	var actual []string
	for _, event := range f.getView[[]inspect.Event]("team/job/train/events") {
		actual = append(actual, event.Message)
	}
	assertEqual(t, "messages", []string{"this job"}, actual)
}

func TestLogViewExplainsMissingLines(t *testing.T) {
	e := newExperiment()
	deleted, retained := addTrial(e, v1beta1.ConditionFailed, ""), addTrial(e, v1beta1.ConditionFailed, "")
	deleted.Status.LastFailure = &v1beta1.Failure{LastLines: []string{"last line"}}
	retained.Spec.RetainRun = true
	pod := newPod("short", corev1.PodRunning)
	pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "setup", ContainerID: "setup-id"}}
	logs := map[string]string{"short": "a\nb\n", "short/setup": "c\n", "empty": "", "long": strings.Repeat("x\n", maxLiveLogLines)}
	f := newFixture(t, logs, e, deleted, retained, pod,
		newPod("empty", corev1.PodRunning), newPod("long", corev1.PodRunning), newPod("pending", corev1.PodPending))
	for path, expected := range map[string]logView{
		"pod/short/log":                 {[]string{"a", "b"}, ""},
		"pod/short/log?container=setup": {[]string{"c"}, ""},
		"pod/long/log":                  {slices.Repeat([]string{"x"}, maxLiveLogLines), "Run regatta logs long for the full log"},
		"pod/empty/log":                 {[]string{}, "is empty"},
		"pod/pending/log":               {[]string{}, "has not started"},
		"trial/tune-0/log":              {[]string{"last line"}, "Set trialTemplate.retain"},
		"trial/tune-1/log":              {[]string{}, "There is no log"},
	} {
		actual := f.getView[logView]("team/" + path)
		assertEqual(t, "lines of "+path, expected.Lines, actual.Lines)
		assertEqual(t, "whether "+path+" has a note", expected.Note != "", actual.Note != "")
		assertContains(t, actual.Note, expected.Note)
	}
}

func TestExperimentAndTrialViews(t *testing.T) {
	e := newExperiment()
	best, running := addTrial(e, v1beta1.ConditionSucceeded, "1"), addTrial(e, v1beta1.ConditionRunning, "")
	e.Status.CurrentOptimalTrial.BestTrialName = best.Name
	f := newFixture(t, nil, e, best, running, newCurves(t, best, "loss", "2", "nan", "inf", "1"))
	assertContains(t, f.sendRequest(http.MethodGet, "/api/team/experiment/tune", nil).Body.String(),
		`{"name":"tune-0","state":"Succeeded","mark":"best","scores":[1]`, `{"name":"tune-1","state":"Running"`, `"budget":5`,
		`"objectives":[{"name":"loss","maximize":false}]`, `"spaces":[{"name":"depth","min":"1","max":"9","log":false,"whole":true}]`)

	curves := []curveView{{Trial: "tune-0", Pod: "pod", Metric: "loss", Points: [][2]float64{{1, 2}, {4, 1}}}}
	assertEqual(t, "curves", curves, f.getView[[]curveView]("team/experiment/tune/curves"))
	expected := &trialView{Values: best.Spec.ParameterAssignments, Metrics: best.Status.Observation.Metrics, Curves: curves}
	assertEqual(t, "trial", expected, f.getView[detailView]("team/trial/tune-0").Trial)
	if actual := f.getView[importanceView]("team/experiment/tune/importance"); actual.Shares != nil || actual.Note == "" {
		t.Errorf("importance from one result: expected only a note, actual %+v", actual)
	}
}

func TestLongCurveIsDownsampledAndKeepsItsLastPoint(t *testing.T) {
	e := newExperiment()
	trial := addTrial(e, v1beta1.ConditionSucceeded, "1")
	f := newFixture(t, nil, e, trial, newCurves(t, trial, "loss", slices.Repeat([]string{"1"}, 400)...))
	points := f.getView[[]curveView]("team/experiment/tune/curves")[0].Points
	assertEqual(t, "point count", 201, len(points))
	assertEqual(t, "last points", [][2]float64{{397, 1}, {399, 1}, {400, 1}}, points[len(points)-3:])
}

func TestSelectTrialsMixesUnfinishedFailedNewestAndBest(t *testing.T) {
	e := newExperiment()
	var trials []*v1beta1.Trial
	for _, state := range []v1beta1.ConditionType{v1beta1.ConditionFailed, v1beta1.ConditionRunning} {
		trials = append(trials, addTrial(e, state, ""), addTrial(e, state, ""), addTrial(e, state, ""))
	}
	for _, loss := range []int{9, 4, 1, 8, 3, 2, 7, 99} {
		trials = append(trials, addTrial(e, v1beta1.ConditionSucceeded, strconv.Itoa(loss)))
	}
	var actual []int
	for _, trial := range selectTrials(e, trials, 8) {
		actual = append(actual, slices.Index(trials, trial))
	}
	assertEqual(t, "indexes", []int{0, 3, 4, 7, 8, 10, 11, 13}, actual)
	assertEqual(t, "trial count within the limit", len(trials), len(selectTrials(e, trials, len(trials))))
}
