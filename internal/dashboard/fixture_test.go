package dashboard

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/kube/scheme"
)

const testNamespace, testToken = "team", "test-token"

var (
	testScheme = scheme.New()
	createdAt  = time.Date(2026, time.March, 4, 5, 6, 0, 0, time.UTC)
)

// fixture is a Server on a fake client, with a test server for the pod API.
type fixture struct {
	*testing.T
	server Server
}

// newFixture serves objects, and logs by the name of a pod or by POD/CONTAINER. A pod that has no entry in logs returns an error.
func newFixture(t *testing.T, logs map[string]string, objects ...client.Object) *fixture {
	tracker := clienttesting.NewObjectTracker(testScheme, serializer.NewCodecFactory(testScheme).UniversalDecoder())
	getInvolvedName := func(object client.Object) []string { return []string{object.(*corev1.Event).InvolvedObject.Name} }
	fakeClient := fake.NewClientBuilder().WithScheme(testScheme).WithObjectTracker(tracker).WithObjects(objects...).
		WithIndex(&corev1.Event{}, "involvedObject.name", getInvolvedName).Build()

	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/v1/namespaces/{namespace}/pods/{name}/log", func(w http.ResponseWriter, r *http.Request) {
		log, exists := logs[r.PathValue("name")+"/"+r.FormValue("container")]
		if !exists {
			log, exists = logs[r.PathValue("name")]
		}
		if !exists {
			http.Error(w, "the node is unreachable", http.StatusInternalServerError)
		}
		_, _ = io.WriteString(w, log)
	})
	podAPI := httptest.NewServer(mux)
	t.Cleanup(podAPI.Close)
	core := corev1client.NewForConfigOrDie(&rest.Config{Host: podAPI.URL, QPS: -1})
	cluster := &inspect.Cluster{WithWatch: fakeClient, Core: core, Namespace: testNamespace}
	return &fixture{t, Server{Cluster: cluster, Label: "test cluster", Now: func() time.Time { return createdAt.Add(time.Minute) }}}
}

// failLists makes each request for a list of type L return err.
func (f *fixture) failLists[L client.ObjectList](err error) {
	f.server.Cluster.WithWatch = interceptor.NewClient(f.server.Cluster.WithWatch, interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			if _, isMatch := list.(L); isMatch {
				return err
			}
			return c.List(ctx, list, options...)
		},
	})
}

// sendRequest calls the handler directly with a valid token and Host, which headers can override.
func (f *fixture) sendRequest(method, path string, headers map[string]string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(f.Context(), method, path, nil)
	request.Header.Set("Host", "127.0.0.1:7000")
	request.Header.Set("Authorization", "Bearer "+testToken)
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host")
	response := httptest.NewRecorder()
	f.server.NewHandler(testToken).ServeHTTP(response, request)
	return response
}

func (f *fixture) getView[V any](path string) (view V) {
	f.Helper()
	response := f.sendRequest(http.MethodGet, "/api/"+path, nil)
	if err := json.Unmarshal(response.Body.Bytes(), &view); err != nil {
		f.Fatalf("GET %s: status %d, body %q: %v", path, response.Code, response.Body, err)
	}
	return view
}

func assertEqual[T any](t testing.TB, subject string, expected, actual T) {
	t.Helper()
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("%s (-expected +actual):\n%s", subject, diff)
	}
}

func assertContains(t testing.TB, actual string, fragments ...string) {
	t.Helper()
	for _, expected := range fragments {
		if !strings.Contains(actual, expected) {
			t.Errorf("expected %q in %.2000q", expected, actual)
		}
	}
}

func newMetadata(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: testNamespace, Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(createdAt)}
}

func setOwner(object, owner client.Object, ownerKind schema.GroupVersionKind) {
	object.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, ownerKind)})
}

func newExperiment() *v1beta1.Experiment {
	return &v1beta1.Experiment{ObjectMeta: newMetadata("tune"), Spec: v1beta1.ExperimentSpec{
		Objective:     &v1beta1.ObjectiveSpec{Type: v1beta1.ObjectiveTypeMinimize, ObjectiveMetricName: "loss"},
		MaxTrialCount: new(int32(5)),
		Parameters: []v1beta1.ParameterSpec{
			{Name: "depth", ParameterType: v1beta1.ParameterTypeInt, FeasibleSpace: v1beta1.FeasibleSpace{Min: "1", Max: "9"}},
		},
	}}
}

// addTrial returns a new trial in the given state, and lists it in the Experiment's status. loss may be "".
func addTrial(e *v1beta1.Experiment, state v1beta1.ConditionType, loss string) *v1beta1.Trial {
	index := strconv.Itoa(int(e.Status.Trials))
	trial := &v1beta1.Trial{ObjectMeta: newMetadata("tune-" + index)}
	trial.Labels = map[string]string{v1beta1.LabelExperiment: e.Name}
	setOwner(trial, e, v1beta1.ExperimentKind)
	trial.Spec.Objective = e.Spec.Objective
	trial.Spec.ParameterAssignments = []v1beta1.ParameterAssignment{{Name: "depth", Value: index}}
	trial.Status.Conditions = []v1beta1.TrialCondition{{Type: state, Status: corev1.ConditionTrue}}
	if loss != "" {
		trial.Status.Observation = &v1beta1.Observation{Metrics: []v1beta1.Metric{{Name: "loss", Min: loss, Max: loss, Latest: loss}}}
	}
	e.Status.Trials++
	e.Status.SucceededTrialList = append(e.Status.SucceededTrialList, trial.Name)
	return trial
}

func newCurves(t *testing.T, trial *v1beta1.Trial, metricName string, values ...string) *regatta.TrialCurves {
	var points []regatta.Point
	for i, value := range values {
		points = append(points, regatta.Point{Step: int64(i + 1), Time: createdAt, Value: value})
	}
	curve := regatta.Curve{Name: metricName}
	if err := curve.SetPoints(points); err != nil {
		t.Fatal(err)
	}
	curves := &regatta.TrialCurves{ObjectMeta: newMetadata(trial.Name)}
	curves.Sources = []regatta.Source{{Pod: "pod", Curves: []regatta.Curve{curve}}}
	setOwner(curves, trial, v1beta1.TrialKind)
	return curves
}

func newJob() *batchv1.Job {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"job": "train"}}
	return &batchv1.Job{ObjectMeta: newMetadata("train"), Spec: batchv1.JobSpec{Selector: selector}}
}

// newPod returns a pod of the Job that newJob returns. Its container has started unless phase is Pending.
func newPod(name string, phase corev1.PodPhase) *corev1.Pod {
	job := newJob()
	pod := &corev1.Pod{ObjectMeta: newMetadata(name)}
	pod.Labels = job.Spec.Selector.MatchLabels
	setOwner(pod, job, batchv1.SchemeGroupVersion.WithKind("Job"))
	pod.Spec = corev1.PodSpec{NodeName: "node-a", Containers: []corev1.Container{{Name: "main"}}}
	pod.Status.Phase = phase
	if phase != corev1.PodPending {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", ContainerID: "main-id"}}
	}
	return pod
}

func newEvent(name, involvedName, message string, at time.Time) *corev1.Event {
	return &corev1.Event{
		ObjectMeta: newMetadata(name), InvolvedObject: corev1.ObjectReference{Kind: "Job", Name: involvedName},
		Type: corev1.EventTypeWarning, Reason: "BackOff", Message: message, LastTimestamp: metav1.NewTime(at),
	}
}
