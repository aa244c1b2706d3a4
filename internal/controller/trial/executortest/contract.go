// Package executortest tests that an implementation of trial.Executor keeps the interface's contract.
package executortest

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/controller/trial"
	"github.com/regatta-ml/regatta/internal/metrics/observation"
)

// Backend simulates the system on which an Executor runs one Trial, whose objective is loss.
type Backend interface {
	// RunProgram starts the program of the existing workload, and has it print output.
	RunProgram(output string)
	// EndProgram makes it exit, after an eviction if isEvicted is true. The workload then ends without a retry.
	EndProgram(exitCode int32, isEvicted bool)
	// CountWrites returns the number of write requests that the Executor has sent.
	CountWrites() int
}

type fixture struct {
	*testing.T
	Backend
	executor trial.Executor
	trial    *v1beta1.Trial
	options  *trial.MetricsOptions
}

// TestContract runs each case in a synctest bubble, with an Executor from setup and a Trial that has not started.
func TestContract(t *testing.T, setup func(*testing.T) (trial.Executor, Backend, *v1beta1.Trial)) {
	for name, test := range map[string]func(*fixture){
		"success": testSuccess, "failure": testFailure, "disruption": testDisruption, "stop": testStop,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := &fixture{T: t}
				f.executor, f.Backend, f.trial = setup(t)
				f.resetOptions()
				f.expectPhase(trial.PhaseNotStarted)
				f.checkError(f.executor.Start(t.Context(), f.trial))
				id := f.expectPhase(trial.PhaseRunning).ID
				f.checkError(f.executor.Start(t.Context(), f.trial))
				f.expect("Start is idempotent", id != "" && f.expectPhase(trial.PhaseRunning).ID == id)
				f.RunProgram("loss=2\nloss=1\n")
				f.expect("metrics are read while the program runs", f.expectAttempt(trial.PhaseRunning).IsActive)
				test(f)
			})
		})
	}
}

func testSuccess(f *fixture) {
	f.EndProgram(0, false)
	attempt := f.expectAttempt(trial.PhaseSucceeded)
	f.expect("the attempt is complete", attempt.IsRead && attempt.HasEnded && !attempt.IsAborted)
	f.trial.Status.Pods = []string{attempt.Name}
	logs, err := f.executor.ReadLogs(f.Context(), f.trial)
	f.expect("ReadLogs returns the curve", err == nil && len(logs) == 1 && len(logs[0].GetObjectiveCurve()) == 2)
	f.resetOptions()
	f.expect("new options start a new log", f.expectAttempt(trial.PhaseSucceeded).Log.Log != attempt.Log.Log)
	f.checkError(f.executor.Cleanup(f.Context(), f.trial))
	f.expectPhase(trial.PhaseNotStarted)
}

func testFailure(f *fixture) {
	f.EndProgram(3, false)
	execution := f.expectPhase(trial.PhaseFailed)
	count, failure := execution.CountFailures()
	f.expect("the failure is the program's", count == 1 && failure.ExitCode == 3 && !execution.IsDisrupted)
	f.trial.Spec.RetainRun = true
	f.checkError(f.executor.Cleanup(f.Context(), f.trial))
	f.expectPhase(trial.PhaseFailed)
}

func testDisruption(f *fixture) {
	f.EndProgram(143, true)
	execution := f.expectPhase(trial.PhaseFailed)
	count, _ := execution.CountFailures()
	f.expect("an eviction is no failure", count == 0 && execution.IsDisrupted && execution.Attempts[0].IsInterrupted)
	f.checkError(f.executor.Delete(f.Context(), f.trial))
	f.expectPhase(trial.PhaseNotStarted)
	f.checkError(f.executor.Start(f.Context(), f.trial))
	next := f.expectPhase(trial.PhaseRunning)
	f.expect("the next workload is new", next.ID != execution.ID && !next.Attempts[0].IsCurrent)
}

func testStop(f *fixture) {
	f.trial.Spec.Kill = true
	f.expectPhase(trial.PhaseRunning)
	_, err := f.executor.Stop(f.Context(), f.trial)
	f.checkError(err)
	attempt := f.expectAttempt(trial.PhaseNotStarted)
	f.expect("the attempt has been interrupted", attempt.IsInterrupted && attempt.IsRead && !attempt.IsActive)
}

func (f *fixture) resetOptions() {
	format, err := observation.NewFormat(f.trial)
	f.checkError(err)
	f.options = &trial.MetricsOptions{Format: format, Notify: func(bool) {}}
}

// expectPhase calls Observe before and after a delay in which the Executor can read the output.
func (f *fixture) expectPhase(expected trial.Phase) trial.Execution {
	f.Helper()
	writeCount := f.CountWrites()
	_, err := f.executor.Observe(f.Context(), f.trial, f.options)
	f.checkError(err)
	time.Sleep(time.Minute)
	execution, err := f.executor.Observe(f.Context(), f.trial, f.options)
	f.checkError(err)
	f.expect("Observe writes nothing", f.CountWrites() == writeCount)
	if execution.Phase != expected {
		f.Fatalf("the execution is %+v; expected the phase %d", execution, expected)
	}
	return execution
}

func (f *fixture) expectAttempt(expected trial.Phase) trial.Attempt {
	f.Helper()
	attempts := f.expectPhase(expected).Attempts
	f.expect("there is one current attempt", len(attempts) == 1 && attempts[0].IsCurrent)
	f.expect("it has the metrics", observation.HasObjective(attempts[0].Metrics) && attempts[0].Metrics.Metrics[0].Latest.Value == "1")
	return attempts[0]
}

func (f *fixture) expect(property string, holds bool) {
	f.Helper()
	if !holds {
		f.Fatalf("expected that %s", property)
	}
}

func (f *fixture) checkError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}
