package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// measureFloor runs the Experiment's Jobs with no operator. Each is deleted, and the next created, as soon
// as its container is known to have ended. No log is read and nothing is recorded.
func (c cluster) measureFloor(ctx context.Context, e *v1beta1.Experiment) error {
	text, err := e.Spec.TrialTemplate.TrialSpec.MarshalJSON()
	job, jobs := &batchv1.Job{GenerateName: "floor-"}, c.core.BatchV1().Jobs(namespace)
	if err = errors.Join(err, yaml.Unmarshal([]byte(strings.ReplaceAll(string(text), "${trialParameters.x}", "1")), job)); err != nil {
		return err
	}
	changes, err := c.core.CoreV1().Pods(namespace).Watch(ctx, metav1.ListOptions{LabelSelector: batchv1.JobNameLabel, ResourceVersion: "0"})
	if err != nil {
		return err
	}
	defer changes.Stop()
	var writes errgroup.Group
	began, created, ended := time.Now(), 0, map[string]bool{}
	for total := int(*e.Spec.MaxTrialCount); len(ended) < total; {
		for ; created < min(total, len(ended)+int(*e.Spec.ParallelTrialCount)); created++ {
			writes.Go(func() error { _, err := jobs.Create(ctx, job.DeepCopy(), metav1.CreateOptions{}); return err })
		}
		event := <-changes.ResultChan()
		pod, ok := event.Object.(*corev1.Pod)
		if !ok {
			return fmt.Errorf("the watch of pods has ended: %v", event.Object)
		}
		name := pod.Labels[batchv1.JobNameLabel]
		if !ended[name] && strings.HasPrefix(name, job.GenerateName) && slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Terminated != nil }) {
			ended[name] = true
			writes.Go(func() error {
				return jobs.Delete(ctx, name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
			})
		}
	}
	fmt.Printf("floor: all done after %.1f s\n", time.Since(began).Seconds())
	err = writes.Wait()
	time.Sleep(2 * rest)
	return err
}
