//go:build integration

package main

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/test/faults"
)

// playKubelet takes each pod one step on, if it can go.
func (w *world) playKubelet() {
	for _, pod := range w.Latest.Every[*corev1.Pod]() {
		if !w.handled[pod.ResourceVersion] {
			w.handled[pod.ResourceVersion] = w.tend(pod.DeepCopy())
		}
	}
}

func (w *world) tend(pod *corev1.Pod) (acted bool) {
	exit := func(phase corev1.PodPhase, code int32) {
		setState(pod, phase, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, FinishedAt: metav1.Now()}})
	}
	switch {
	case podstatus.IsTerminal(pod):
		hasGracePeriod := ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0
		if pod.DeletionTimestamp != nil && (hasGracePeriod || len(pod.Finalizers) == 0) { // The second case is an interrupted deletion.
			w.tolerate(w.Delete(w.Context(), pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID}))
		}
		return true
	case pod.DeletionTimestamp != nil || podstatus.IsTerminatedByController(pod):
		exit(corev1.PodFailed, 143)
	case pod.Status.Phase == corev1.PodPending:
		pod.Status.StartTime = new(metav1.Now())
		setState(pod, corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
	default:
		switch code, exits := w.scenario.program(w, pod); {
		case !exits:
			return false
		case code == 0:
			exit(corev1.PodSucceeded, 0)
		default:
			exit(corev1.PodFailed, code)
		}
	}
	pod.Status.ContainerStatuses[0].ContainerID = "test://" + string(pod.UID)
	w.tolerate(w.Status().Update(w.Context(), pod))
	return true
}

// serveLogs answers for the node. A program prints all at once, and a stream ends when it has no more, as any may.
func (w *world) serveLogs(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if path.Base(r.URL.Path) != "log" {
			return next.RoundTrip(r)
		}
		w.Moving.Lock()
		defer w.Moving.Unlock()
		for _, pod := range w.Latest.Every[*corev1.Pod]() {
			if pod.Name == path.Base(path.Dir(r.URL.Path)) {
				var log string
				for i, line := range strings.Fields(w.scenario.prints(w, pod)) {
					log += fmt.Sprintln(pod.CreationTimestamp.Add(time.Duration(i+1)*time.Millisecond).UTC().Format(time.RFC3339Nano), line)
				}
				return faults.Reply(http.StatusOK, "text/plain", log), nil
			}
		}
		return faults.Refusal(http.StatusNotFound, metav1.StatusReasonNotFound), nil
	})
}
