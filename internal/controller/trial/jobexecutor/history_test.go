package jobexecutor

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	trialcontroller "github.com/regatta-ml/regatta/internal/controller/trial"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

func addOutput(trial *v1beta1.Trial) { trial.Spec.Output = &v1beta1.TrialOutput{MountPath: "/output"} }

// startRun gives the pod's primary container a new run, which prints output.
func (c *fakeCluster) startRun(containerID, output string) {
	pod := c.get(&corev1.Pod{})
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
	pod.Status.ContainerStatuses[0] = corev1.ContainerStatus{Name: "main", ContainerID: containerID, State: running}
	c.logsByContainer["main"] = output
	c.checkError(c.api.Status().Update(c.Context(), pod))
}

// observeAfterDelay returns the execution once the streams of running containers have been opened.
func (c *fakeCluster) observeAfterDelay() trialcontroller.Execution {
	c.observe()
	time.Sleep(trialcontroller.ExitStatusDelay)
	return c.observe()
}

// replaceJob evicts the pod, and starts a new Job whose program prints output.
func (c *fakeCluster) replaceJob(containerID, output string, restartsOperator bool) {
	c.EndProgram(143, true)
	execution := c.observe()
	c.checkError(c.executor.Delete(c.Context(), c.trial))
	if restartsOperator {
		c.restartOperator(execution)
	}
	c.checkError(c.executor.Start(c.Context(), c.trial))
	c.RunProgram("")
	c.startRun(containerID, output)
}

// restartOperator leaves the executor with only what a Store keeps of execution.
func (c *fakeCluster) restartOperator(execution trialcontroller.Execution) {
	var stored regatta.TrialCurves
	writer := interceptor.NewClient(c.api, interceptor.Funcs{
		Patch: func(_ context.Context, _ client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
			data, _ := patch.Data(object)
			return json.Unmarshal(data, &stored)
		},
	})
	logs := []store.Log{execution.Attempts[len(execution.Attempts)-1].Log}
	c.checkError(store.Store{Writer: writer}.SaveLogs(c.Context(), c.trial, logs, execution.Histories...))
	c.executor.Forget(client.ObjectKeyFromObject(c.trial))
	c.options = &trialcontroller.MetricsOptions{
		Format: c.options.Format, Notify: c.options.Notify, Checkpoints: stored.Sources, Histories: stored.Histories,
	}
}

func formatCurve(log store.Log) string {
	var values []string
	for _, point := range log.GetObjectiveCurve() {
		values = append(values, point.Value)
	}
	return strings.Join(values, " ")
}

func (c *fakeCluster) expectCurve(expected string) trialcontroller.Execution {
	c.Helper()
	execution := c.observeAfterDelay()
	if actual := formatCurve(execution.Attempts[len(execution.Attempts)-1].Log); actual != expected {
		c.Errorf("the curve is %q; expected %q", actual, expected)
	}
	return execution
}

func TestACurveContinuesAcrossJobsAndRestartsOfTheOperator(t *testing.T) {
	for _, restartsOperator := range []bool{false, true} {
		testWithRunningPod(t, func(*v1beta1.Trial) {}, func(c *fakeCluster) {
			c.startRun("a", "epoch=1,loss=9 epoch=2,loss=8 epoch=3,loss=0")
			c.replaceJob("b", "epoch=3,loss=7 epoch=4,loss=6", restartsOperator)
			c.expectCurve("9 8 7 6")
			c.replaceJob("c", "starting", restartsOperator)
			c.replaceJob("d", "epoch=5,loss=5", restartsOperator)
			execution := c.expectCurve("9 8 7 6 5")
			if restartsOperator {
				c.restartOperator(execution)
			}
			c.logsByContainer["main"] += " epoch=6,loss=4"
			c.EndProgram(0, false)
			if runs := c.expectCurve("9 8 7 6 5 4").Histories[0].Attempts; len(runs) != 2 || runs[0].JoinedCount != 2 {
				c.Errorf("the history has the runs %+v; expected the first three joined, and the latest", runs)
			}
		})
	}
}

func TestASilentRunKeepsTheResultOnlyWithAnOutputDirectory(t *testing.T) {
	for expected, edit := range map[string]func(*v1beta1.Trial){"9": addOutput, "": func(*v1beta1.Trial) {}} {
		testWithRunningPod(t, edit, func(c *fakeCluster) {
			c.replaceJob("b", "finished", true)
			c.EndProgram(0, false)
			c.expectCurve(expected)
		})
	}
}

func TestEarlierRunsOfALocalPodAreReadFromTheirFiles(t *testing.T) {
	var files []store.LogFile
	for index, values := range []string{"9 5 3", "2.5", "2"} {
		var content strings.Builder
		for value := range strings.FieldsSeq(values) {
			fmt.Fprintf(&content, "202%d-01-01T00:00:00Z loss=%s\n", index, value)
		}
		files = append(files, store.LogFile{Path: filepath.Join(t.TempDir(), "main.log"), HadOutputFiles: index > 0})
		if err := os.WriteFile(files[index].Path, []byte(content.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	testWithRunningPod(t, addOutput, func(c *fakeCluster) {
		c.executor.config.ListLogFiles = func(*v1beta1.Trial, string, string) []store.LogFile { return files }
		c.startRun("c", "loss=2")
		c.expectCurve("9 5 3 2.5 2")
		c.trial.Status.Pods, c.trial.Status.Resumed = []string{"t"}, true
		logs, err := c.executor.ReadLogs(c.Context(), c.trial)
		if err != nil || len(logs) != 1 || formatCurve(logs[0]) != "9 5 3 2.5 2" {
			c.Errorf("ReadLogs returned %v, %v", logs, err)
		}
		files = files[2:]
		if logs, err := c.executor.ReadLogs(c.Context(), c.trial); err != nil || len(logs) > 0 {
			c.Errorf("without the earlier files, ReadLogs returned %v, %v", logs, err)
		}
	})
}

func TestRunIntervalsEndWhenAPodLosesItsRun(t *testing.T) {
	testWithRunningPod(t, func(trial *v1beta1.Trial) { trial.Spec.MaxDurationSeconds = new(int64(100)) }, func(c *fakeCluster) {
		start := time.Now()
		c.observe()
		time.Sleep(10 * time.Second)
		pod := c.get(&corev1.Pod{})
		pod.Status.Phase, pod.Status.ContainerStatuses[0] = corev1.PodPending, corev1.ContainerStatus{Name: "main"}
		c.checkError(c.api.Status().Update(c.Context(), pod))
		c.observe()
		time.Sleep(time.Hour)
		c.startRun("b", "")
		expected := []trialcontroller.RunInterval{{Start: start, End: start.Add(10 * time.Second)}, {Start: time.Now()}}
		if actual := c.observe().RunIntervals; fmt.Sprint(actual) != fmt.Sprint(expected) {
			c.Errorf("the intervals are %v; expected %v", actual, expected)
		}
	})
}
