package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/bench/internal/meter"
)

// The search that tries the operator's size. Each Experiment has a node of its own.
const experiments, parallel, trialsEach = 120, 30, 60

func reportManyJobs(ctx context.Context, c contender) error {
	l := load{"PyTorchJob", 5000, 2}
	jobs, err := onFreshPlane(ctx, c, func(p *plane) (result, error) { return p.measure(ctx, l) })
	if err != nil {
		return err
	}
	fmt.Printf("%d jobs of %d pods: all pods exist after %.0f s, all jobs succeed after %.0f s; %.2f writes a pod, %.1f s of CPU, %d MiB\n",
		l.jobs, l.replicas, jobs.created.Seconds(), jobs.succeeded.Seconds(), jobs.writesPerPod, jobs.cpu.Seconds(), jobs.peakMiB)
	return nil
}

func reportManySearches(ctx context.Context, c contender) error {
	trials, err := onFreshPlane(ctx, c, func(p *plane) (result, error) { return p.measureSearches(ctx) })
	if err != nil {
		return err
	}
	fmt.Printf("%d Experiments of %d trials, %d at a time: all %d logs are followed after %.0f s, all succeed after %.0f s; %.1f writes a trial, %.1f s of CPU, %d MiB\n",
		experiments, trialsEach, parallel, experiments*parallel, trials.created.Seconds(), trials.succeeded.Seconds(), trials.writesPerPod, trials.cpu.Seconds(), trials.peakMiB)
	return nil
}

func experiment(name string) *unstructured.Unstructured {
	e := &unstructured.Unstructured{}
	_ = yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: kubeflow.org/v1beta1, kind: Experiment, metadata: {name: %s, namespace: %s}, spec: {
  objective: {type: minimize, objectiveMetricName: loss}, algorithm: {algorithmName: tpe}, parallelTrialCount: %d, maxTrialCount: %d, maxFailedTrialCount: 0,
  parameters: [{name: x, parameterType: double, feasibleSpace: {min: "0", max: "1"}}],
  trialTemplate: {primaryContainerName: main, trialParameters: [{name: x, reference: x}], trialSpec: {apiVersion: batch/v1, kind: Job, spec: {template: {spec: {
    nodeName: %[1]s, restartPolicy: Never, containers: [{name: main, image: "train:1", command: [train, "${trialParameters.x}"]}]}}}}}}}`,
		name, namespace, parallel, trialsEach), e) // it is written here
	return e
}

// nodes plays the kubelets of the trials. A trial prints a line, waits until the operator is following as many logs as
// can run at once, prints another and exits.
type nodes struct {
	*plane
	slots    chan struct{}
	pods     sync.Map // by name
	followed atomic.Int64
	full     chan struct{}
}

type simulated struct {
	*corev1.Pod
	followed sync.Once
	endedAt  time.Time
	ended    chan struct{}
}

func (n *nodes) run(ctx context.Context, pod *corev1.Pod) {
	s := &simulated{Pod: pod, ended: make(chan struct{})}
	n.pods.Store(pod.Name, s)
	set := func(phase corev1.PodPhase, state string) {
		n.slots <- struct{}{}
		n.setStatus(ctx, pod, phase, state)
		<-n.slots
	}
	set(corev1.PodRunning, started)
	<-n.full
	s.endedAt = time.Now()
	close(s.ended)
	set(corev1.PodSucceeded, exited)
}

func (n *nodes) serveLog(w http.ResponseWriter, r *http.Request) {
	found, _ := n.pods.Load(r.PathValue("pod"))
	pod, ok := found.(*simulated)
	if !ok {
		http.NotFound(w, r)
		return
	}
	fmt.Fprintf(w, "%s loss=2\n", pod.CreationTimestamp.UTC().Format(time.RFC3339Nano))
	_ = http.NewResponseController(w).Flush() // the operator reads again what has been cut short
	pod.followed.Do(func() {
		if n.followed.Add(1) == experiments*parallel {
			close(n.full)
		}
	})
	select {
	case <-pod.ended:
		fmt.Fprintf(w, "%s loss=%s\n", pod.endedAt.UTC().Format(time.RFC3339Nano), pod.Spec.Containers[0].Command[1])
	case <-r.Context().Done():
	}
}

func (p *plane) measureSearches(ctx context.Context) (r result, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	n, mux := &nodes{plane: p, slots: make(chan struct{}, 16), full: make(chan struct{})}, http.NewServeMux()
	mux.HandleFunc("/containerLogs/{namespace}/{pod}/{container}", n.serveLog)
	kubelet := httptest.NewTLSServer(mux)
	defer kubelet.Close()
	defer kubelet.CloseClientConnections()
	address, _ := kubelet.Listener.Addr().(*net.TCPAddr)

	searches, pods := p.follow(ctx, list(experiment("any"))), p.follow(ctx, &corev1.PodList{})
	go func() {
		_ = awaitPods(pods, func(pod *corev1.Pod, _ int) bool { go n.run(ctx, pod); return false }) // it ends with the run
	}()
	writesBefore, errWrites := p.writes(ctx)
	began := time.Now()
	err = meter.Each(experiments, func(i int) error {
		node := &corev1.Node{Name: fmt.Sprint("search-", i)}
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.IP.String()}}
		node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(address.Port)
		return errors.Join(p.custom.Create(ctx, node), p.custom.Create(ctx, experiment(node.Name)))
	})
	if err = errors.Join(err, errWrites); err != nil {
		return r, err
	}
	select {
	case <-n.full:
		r.created = time.Since(began)
	case <-ctx.Done():
		return r, fmt.Errorf("only %d logs were followed", n.followed.Load())
	}
	if err := awaitSuccesses(searches, experiments); err != nil {
		return r, err
	} else if ran := n.followed.Load(); ran != experiments*trialsEach {
		return r, fmt.Errorf("%d pods ran", ran)
	}
	r.succeeded = time.Since(began)
	writes, errWrites := p.writes(ctx)
	r.writesPerPod = (writes - writesBefore) / (experiments * trialsEach)
	r.cpu, r.peakMiB, err = p.usage()
	return r, errors.Join(err, errWrites)
}
