//go:build integration

package main

// A platform is a control plane with no node and an operator that a test can restart. The test plays
// the kubelet, so it decides when a pod runs, how it ends and how long it takes to go.

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/api/condition"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/scheme"
	"github.com/regatta-ml/regatta/internal/operator"
)

var (
	allKinds    = []string{v1.TFJobKind, v1.PyTorchJobKind, v1.XGBoostJobKind, v1.PaddleJobKind, v1.JAXJobKind, v1.MPIJobKind}
	sharedPlane = sync.OnceValue(func() (config *rest.Config) {
		config, stopPlatform = startPlane(append(allKinds, "JobTemplate", "JobRun", "Experiment", "Trial", "Suggestion", "TrialCurve",
			"scheduling.volcano.sh/v1beta1/PodGroup", "scheduling.x-k8s.io/v1alpha1/PodGroup")...)
		return config
	})
	// fullSize makes the tests of size as large as the reports behind them.
	fullSize = false
)

func sized(small, full int) int {
	if fullSize {
		return full
	}
	return small
}

type platform struct {
	*user
	client.WithWatch
	config  *rest.Config
	options operator.Options
	kinds   []string // those that the operator serves; none means all that it can
	stop    func()
	skew    atomic.Int64 // of the operator's clock
	logged  output
	// intercept, if set, sees each of the operator's requests first.
	intercept func(*http.Request)

	mu       sync.Mutex
	requests []string
}

func newPlatform(t *testing.T) *platform {
	p := newUser(t).on(sharedPlane())
	p.kinds = append(slices.Clip(allKinds), "JobTemplate")
	return p
}

func (u *user) on(config *rest.Config) *platform {
	p := &platform{user: u, config: config, options: operator.NewDefaultOptions(), stop: func() {}}
	p.options.Namespaces, p.options.Clock = []string{u.namespace}, p
	// The operators share HTTP/2 connections, on which the server refuses a stream when too many are open. They try again; a test does not.
	own := rest.CopyConfig(config)
	own.NextProtos = []string{"http/1.1"}
	var err error
	p.WithWatch, err = client.NewWithWatch(own, client.Options{Scheme: scheme.New()})
	u.must(err)
	u.must(p.Create(u.Context(), &corev1.Namespace{Name: u.namespace}))
	u.Cleanup(func() { p.stop() })
	return p
}

func (p *platform) Now() time.Time                  { return time.Now().Add(time.Duration(p.skew.Load())) }
func (p *platform) Since(t time.Time) time.Duration { return p.Now().Sub(t) }

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

// restart replaces the operator, if there is one, with one that knows nothing.
func (p *platform) restart() *platform {
	p.Helper()
	p.stop()
	config := rest.CopyConfig(p.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if p.intercept != nil {
				p.intercept(r)
			}
			p.mu.Lock()
			p.requests = append(p.requests, r.Method+" "+r.URL.RequestURI())
			p.mu.Unlock()
			return next.RoundTrip(r)
		})
	})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { p.operate(ctx, config) })
	p.stop = func() {
		cancel()
		running.Wait()
	}
	return p
}

// operate runs an operator until ctx ends.
func (p *platform) operate(ctx context.Context, config *rest.Config) {
	ctx = log.IntoContext(ctx, funcr.New(func(_, line string) { fmt.Fprintln(&p.logged, line) }, funcr.Options{}))
	controllers, err := operator.New(ctx, config, p.options)
	for _, kind := range p.kinds {
		if err == nil {
			err = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) { return controllers.SetupControllers(ctx, kind) == nil, nil })
		}
	}
	if err == nil && p.kinds == nil {
		err = controllers.Run(ctx)
	} else if err == nil {
		err = controllers.Start(ctx)
	}
	if ctx.Err() == nil {
		p.Errorf("the operator has ended by itself: %v", err)
	}
}

// takeRequests returns the operator's requests since the last call that are, or are not, writes.
func (p *platform) takeRequests(writes bool) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	taken := slices.DeleteFunc(p.requests, func(r string) bool { return strings.HasPrefix(r, "GET ") == writes })
	p.requests = nil
	return taken
}

func (p *platform) add(manifest string) (*unstructured.Unstructured, error) {
	p.Helper()
	object := &unstructured.Unstructured{}
	p.must(yaml.Unmarshal([]byte(manifest), &object.Object))
	object.SetNamespace(p.namespace)
	return object, p.Create(p.Context(), object, client.FieldValidation(metav1.FieldValidationStrict))
}

func (p *platform) submit(j trainingJob) v1.Job {
	p.Helper()
	object, err := p.add(j.String())
	p.must(err)
	job, _ := apiobject.New(p.Scheme(), object.GroupVersionKind()).(v1.Job)
	p.must(p.Get(p.Context(), client.ObjectKeyFromObject(object), job))
	return job
}

func (p *platform) patch(object client.Object, patch string) error {
	data, err := yaml.YAMLToJSON([]byte(patch))
	p.must(err)
	return p.Patch(p.Context(), object, client.RawPatch(types.MergePatchType, data))
}

func (p *platform) status(job v1.Job) *v1.JobStatus {
	p.Helper()
	*job.Parts().Status = v1.JobStatus{}
	p.must(p.Get(p.Context(), client.ObjectKeyFromObject(job), job))
	return job.Parts().Status
}

// awaitCondition returns a condition once it holds, which it must before the job ends.
func (p *platform) awaitCondition(job v1.Job, t v1.JobConditionType) condition.Condition {
	p.Helper()
	p.await(job.GetName()+" is "+string(t), func() bool { s := p.status(job); return s.Is(t) || s.Finished() })
	conditions := job.Parts().Status.Conditions
	if !condition.IsTrue(conditions, t) {
		p.Fatalf("%s has ended and is not %s: %v", job.GetName(), t, conditions)
	}
	return condition.Find(conditions, t)
}

func (p *platform) exists(object client.Object, name string) bool {
	p.Helper()
	err := p.Get(p.Context(), client.ObjectKey{Namespace: p.namespace, Name: name}, object)
	p.must(client.IgnoreNotFound(err))
	return err == nil
}

func (p *platform) pods() []corev1.Pod {
	p.Helper()
	var pods corev1.PodList
	p.must(p.List(p.Context(), &pods, client.InNamespace(p.namespace)))
	return pods.Items
}

// awaitPodThat returns a pod once something is true of it.
func (p *platform) awaitPodThat(name, what string, holds func(*corev1.Pod) bool) (pod *corev1.Pod) {
	p.Helper()
	p.await(name+" "+what, func() bool { pod = &corev1.Pod{}; return p.exists(pod, name) && holds(pod) })
	return pod
}

// fresh waits for a pod that has not started.
func (p *platform) fresh(name string) *corev1.Pod {
	p.Helper()
	return p.awaitPodThat(name, "is created", func(pod *corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodPending && pod.DeletionTimestamp == nil
	})
}

func (p *platform) terminating(name string) *corev1.Pod {
	p.Helper()
	return p.awaitPodThat(name, "is deleted", func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

func (p *platform) setStatus(name string, change func(*corev1.Pod)) {
	p.Helper()
	p.must(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pod := &corev1.Pod{}
		if !p.exists(pod, name) {
			return nil
		}
		change(pod)
		return p.Status().Update(p.Context(), pod)
	}))
}

func setState(pod *corev1.Pod, phase corev1.PodPhase, state corev1.ContainerState) {
	pod.Status.Phase, pod.Status.ContainerStatuses = phase, []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: state}}
}

// launch waits for some new pods and runs them.
func (p *platform) launch(names ...string) {
	p.Helper()
	for _, name := range names {
		p.fresh(name)
		p.setStatus(name, func(pod *corev1.Pod) {
			setState(pod, corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
		})
	}
}

func (p *platform) exit(code int32, names ...string) {
	p.Helper()
	phase := corev1.PodSucceeded
	if code != 0 {
		phase = corev1.PodFailed
	}
	for _, name := range names {
		p.setStatus(name, func(pod *corev1.Pod) {
			setState(pod, phase, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, FinishedAt: metav1.Now()}})
		})
	}
}

func (p *platform) evict(name string) {
	p.Helper()
	p.setStatus(name, func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "EvictionByEvictionAPI"}}
	})
	pod := p.awaitPodThat(name, "exists", func(*corev1.Pod) bool { return true })
	p.must(p.Delete(p.Context(), pod, client.GracePeriodSeconds(300)))
}

// reap does what a kubelet does with deleted pods once their processes have been stopped.
func (p *platform) reap(names ...string) {
	p.Helper()
	for _, name := range names {
		pod := p.terminating(name)
		p.exit(143, name)
		_ = p.Delete(p.Context(), pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID}) // the operator may have been first
	}
}

// settle returns once the operator has had every reason to act on what came before: it has seen a
// new job of the kind through to a status that it writes only after a delay.
func (p *platform) settle(kind string) {
	p.Helper()
	job := p.submit(trainingJob{kind: kind, name: fmt.Sprintf("sentinel-%x", time.Now().UnixNano())})
	p.awaitCondition(job, v1.JobCreated)
}

// trainingJob describes a manifest.
type trainingJob struct {
	kind, name string
	replicas   string // such as Master:1 Worker:2
	restart    string
	script     string
	// More fields, as YAML in flow style.
	metadata, spec, policy, pod, container, otherContainer string
}

func (j trainingJob) framework() *v1.Framework {
	return v1.Jobs()[slices.Index(allKinds, cmp.Or(j.kind, v1.PyTorchJobKind))].Parts().Framework
}

// roles returns the replicas, which by default are a lead, if the kind has one, and two workers.
func (j trainingJob) roles() []string {
	lead := ""
	if first := j.framework().Types[0]; first != "Worker" {
		lead = string(first) + ":1 "
	}
	return strings.Fields(cmp.Or(j.replicas, lead+"Worker:2"))
}

func (j trainingJob) podNames() (names []string) {
	for _, role := range j.roles() {
		var count int
		name, number, _ := strings.Cut(role, ":")
		_, _ = fmt.Sscan(number, &count)
		for i := range count {
			names = append(names, v1.ReplicaName(cmp.Or(j.name, "j"), v1.ReplicaType(name), i))
		}
	}
	return names
}

func (j trainingJob) String() string {
	f := j.framework()
	command, _ := json.Marshal([]string{"sh", "-c", j.script})
	var specs []string
	for _, role := range j.roles() {
		name, count, _ := strings.Cut(role, ":")
		specs = append(specs, fmt.Sprintf("%s: {replicas: %s, restartPolicy: %s, template: {spec: {containers: [{name: %s, image: none, command: %s, %s}, %s], %s}}}",
			name, count, cmp.Or(j.restart, "Never"), cmp.Or(f.Container, "mpi"), command, j.container, j.otherContainer, j.pod))
	}
	return fmt.Sprintf("{apiVersion: kubeflow.org/v1, kind: %s, metadata: {name: %s, %s}, spec: {runPolicy: {%s},\n  %s: {%s},\n  %s}}\n",
		f.Kind, cmp.Or(j.name, "j"), j.metadata, j.policy, f.ReplicasField, strings.Join(specs, ",\n    "), j.spec)
}
