package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/bench/internal/meter"
)

const patience = 10 * time.Minute

func (l load) job(name string) *unstructured.Unstructured {
	specs, container, lead := "tfReplicaSpecs", "tensorflow", "Chief"
	if l.kind == "PyTorchJob" {
		specs, container, lead = "pytorchReplicaSpecs", "pytorch", "Master"
	}
	role := func(name string, n int) string {
		return fmt.Sprintf("%s: {replicas: %d, restartPolicy: Never, template: {spec: {containers: [{name: %s, image: 'train:1', command: [train]}]}}},", name, n, container)
	}
	roles := role(lead, 1)
	if l.replicas > 1 {
		roles += role("Worker", l.replicas-1)
	}
	job := &unstructured.Unstructured{}
	_ = yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: kubeflow.org/v1, kind: %s, metadata: {name: %s, namespace: %s}, spec: {%s: {%s}}}",
		l.kind, name, namespace, specs, roles), job) // it is written here
	return job
}

func list(of *unstructured.Unstructured) client.ObjectList {
	all := &unstructured.UnstructuredList{}
	all.SetGroupVersionKind(of.GroupVersionKind())
	return all
}

// follow sends a kind's changes until ctx ends. A busy API server closes watches, so it resumes at once.
func (p *plane) follow(ctx context.Context, kind client.ObjectList) <-chan watch.Event {
	events := make(chan watch.Event, 50_000)
	go func() {
		defer close(events)
		for version := "0"; ; {
			changes, err := p.custom.Watch(ctx, kind, &client.ListOptions{Namespace: namespace, Raw: &metav1.ListOptions{ResourceVersion: version}})
			if err != nil {
				return
			}
			for event := range changes.ResultChan() {
				object, ok := event.Object.(client.Object)
				if !ok {
					return
				}
				version = object.GetResourceVersion()
				events <- event
			}
		}
	}()
	return events
}

func (p *plane) measure(ctx context.Context, l load) (r result, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	jobs, pods := p.follow(ctx, list(l.job("any"))), p.follow(ctx, &corev1.PodList{})
	writesBefore, errWrites := p.writes(ctx)
	cpuBefore, _, errUsage := p.usage()

	began := time.Now()
	var group errgroup.Group
	group.Go(func() error {
		return meter.Each(l.jobs, func(i int) error { return p.custom.Create(ctx, l.job(fmt.Sprint("job-", i))) })
	})
	group.Go(func() error {
		err := p.playKubelet(ctx, pods, l)
		if r.created = time.Since(began); err != nil {
			cancel()
		}
		return err
	})
	group.Go(func() error {
		defer func() { r.succeeded = time.Since(began) }()
		return awaitSuccesses(jobs, l.jobs)
	})
	if err := errors.Join(errWrites, errUsage, group.Wait()); err != nil {
		return r, err
	}
	r.cpu, r.peakMiB, errUsage = p.usage()
	time.Sleep(2 * time.Second) // for trailing events and endpoints
	writes, errWrites := p.writes(ctx)
	r.cpu, r.writesPerPod = r.cpu-cpuBefore, (writes-writesBefore-float64(l.jobs))/float64(l.jobs*l.replicas)
	return r, errors.Join(errWrites, errUsage)
}

// Two states of a container.
const started, exited = `{"running":{}}`, `{"running":null,"terminated":{"exitCode":0}}`

func (p *plane) setStatus(ctx context.Context, pod *corev1.Pod, phase corev1.PodPhase, state string) {
	patch := fmt.Appendf(nil, `{"status":{"phase":%q,"containerStatuses":[{"name":%q,"image":"train:1","containerID":"sim://%s","state":%s}]}}`,
		phase, pod.Spec.Containers[0].Name, pod.UID, state)
	_, _ = p.core.CoreV1().Pods(namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status") // a failure shows as a job that never ends
}

// playKubelet returns once every pod exists, and goes on with them in the background.
func (p *plane) playKubelet(ctx context.Context, pods <-chan watch.Event, l load) error {
	slots := make(chan struct{}, 16)
	set := func(pod *corev1.Pod, phase corev1.PodPhase, state string) {
		slots <- struct{}{}
		defer func() { <-slots }()
		p.setStatus(ctx, pod, phase, state)
	}
	running := make(chan *corev1.Pod, l.jobs*l.replicas)
	go func() {
		gangs := map[string][]*corev1.Pod{}
		for range cap(running) {
			pod := <-running
			job := pod.Labels["training.kubeflow.org/job-name"]
			if gangs[job] = append(gangs[job], pod); len(gangs[job]) == l.replicas {
				for _, pod := range gangs[job] {
					go set(pod, corev1.PodSucceeded, exited)
				}
			}
		}
	}()
	return awaitPods(pods, func(pod *corev1.Pod, n int) bool {
		go func() {
			set(pod, corev1.PodRunning, started)
			running <- pod
		}()
		return n == cap(running)
	})
}

// awaitPods calls enough with each new pod and their number, until that returns true.
func awaitPods(pods <-chan watch.Event, enough func(pod *corev1.Pod, n int) bool) error {
	n := 0
	for event := range pods {
		if pod, ok := event.Object.(*corev1.Pod); ok && event.Type == watch.Added {
			if n++; enough(pod, n) {
				return nil
			}
		}
	}
	return fmt.Errorf("the watch ended after %d pods", n)
}

func awaitSuccesses(jobs <-chan watch.Event, n int) error {
	succeeded := map[string]bool{}
	for event := range jobs {
		if job, ok := event.Object.(*unstructured.Unstructured); ok {
			conditions, _, _ := unstructured.NestedSlice(job.Object, "status", "conditions")
			for _, c := range conditions {
				if c, _ := c.(map[string]any); c["type"] == "Succeeded" && c["status"] == "True" {
					succeeded[job.GetName()] = true
				}
			}
		}
		if len(succeeded) == n {
			return nil
		}
	}
	return fmt.Errorf("the watch ended after %d of %d jobs had succeeded", len(succeeded), n)
}

// measureQueueing returns how long a one-pod job waits for its pod, once a job of 2,000 has 100 of its own.
func (p *plane) measureQueueing(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	pods := p.follow(ctx, &corev1.PodList{})
	err := p.custom.Create(ctx, load{"PyTorchJob", 1, 2000}.job("large"))
	if err == nil {
		err = awaitPods(pods, func(_ *corev1.Pod, n int) bool { return n == 100 })
	}
	began := time.Now()
	if err == nil {
		err = p.custom.Create(ctx, load{"PyTorchJob", 1, 1}.job("small"))
	}
	if err == nil {
		err = awaitPods(pods, func(pod *corev1.Pod, _ int) bool { return pod.Name == "small-master-0" })
	}
	return time.Since(began), err
}

// measureBystanders returns by how many MiB objects that belong to no job make the operator grow.
func (p *plane) measureBystanders(ctx context.Context) (int, error) {
	_, before, errBefore := p.usage()
	meta := metav1.ObjectMeta{Namespace: namespace, GenerateName: "unrelated-"}
	err := errors.Join(
		meter.AddBystanders(ctx, p.core, namespace),
		meter.Each(700, func(int) error {
			return p.custom.Create(ctx, &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"text": strings.Repeat("x", 200_000)}})
		}))
	time.Sleep(2 * time.Second) // for the operator's watches to catch up
	_, after, errAfter := p.usage()
	return after - before, errors.Join(errBefore, err, errAfter)
}
