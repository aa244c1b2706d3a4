package process

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	gopsprocess "github.com/shirou/gopsutil/v4/process"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == CleanupCommand { // A supervisor's cleanup process runs this after a crash of the tests.
		KillAll(os.Args[2])
		return
	}
	os.Exit(m.Run())
}

func checkNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}

// scriptRun is a shell script that runs as a container.
type scriptRun struct {
	*Process
	t   *testing.T
	dir string
	log bytes.Buffer
}

func startScript(t *testing.T, script string) *scriptRun {
	t.Helper()
	s, err := NewSupervisor()
	checkNoError(t, err)
	t.Cleanup(s.Close)
	run := &scriptRun{t: t, dir: t.TempDir()}
	config := Config{Argv: []string{"sh", "-c", script}, Env: map[string]string{"PATH": os.Getenv("PATH")}, Dir: run.dir}
	run.Process = s.NewProcess(config)
	checkNoError(t, run.Start(t.Context(), &run.log))
	return run
}

// waitForPID returns the number that the script writes to the file pid.
func (r *scriptRun) waitForPID() (pid int) {
	waitUntil(r.t, "the script has written a pid", func() bool {
		text, _ := os.ReadFile(filepath.Join(r.dir, "pid"))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid != 0
	})
	return pid
}

func hasStatus(pid int, expected string) bool {
	status, _ := (&gopsprocess.Process{Pid: int32(pid)}).Status()
	return slices.Contains(status, expected)
}

func hasExited(pid int) bool {
	return syscall.Kill(pid, 0) != nil || hasStatus(pid, gopsprocess.Zombie)
}

func requireSetsid(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("setsid"); err != nil || runtime.GOOS != "linux" {
		t.Skip("the test needs Linux and setsid")
	}
}

func TestOutputInAFilterIsStoredAfterTheMainProcessExits(t *testing.T) {
	// The filter prints nothing until its input ends, and a background process keeps that input open.
	const filter = `mkfifo fifo; { : > ready; sort; } < fifo & exec > fifo; until test -e ready; do sleep 0.01; done; `
	for name, background := range map[string]string{"alone": "", "with a background process": "sleep 1000 &"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if background != "" && runtime.GOOS != "linux" {
				t.Skip("only Linux can distinguish a filter from another process")
			}
			run := startScript(t, filter+background+" echo b; echo a")
			exit, err := run.Wait()
			if err != nil || exit.ExitCode != 0 || run.log.String() != "a\nb\n" {
				t.Errorf("got exit code %d, %v and the log %q", exit.ExitCode, err, &run.log)
			}
		})
	}
}

func TestKillingAFilterIsNotASuccess(t *testing.T) {
	t.Parallel()
	run := startScript(t, `mkfifo fifo; { cat; echo $$ > pid; while echo more; do sleep 0.05; done; } < fifo & exec > fifo`)
	codes := make(chan int32)
	go func() {
		exit, _ := run.Wait()
		codes <- exit.ExitCode
	}()
	run.waitForPID()
	waitUntil(t, "the filter has printed several lines", func() bool { return run.output.ByteCount.Load() > 20 })
	run.Stop(true)
	if code := <-codes; code != 137 {
		t.Errorf("got exit code %d; expected 137", code)
	}
}

func TestDaemonWithoutEnvironmentOrProcessGroupIsKilled(t *testing.T) {
	t.Parallel()
	requireSetsid(t)
	run := startScript(t, `setsid env -i sh -c 'echo $$ > pid; exec sleep 1000' > /dev/null 2>&1 & until test -s pid; do sleep 0.01; done`)
	pid := run.waitForPID()
	_, err := run.Wait()
	checkNoError(t, err)
	waitUntil(t, "the daemon has exited", func() bool { return hasExited(pid) })
}

func TestPauseReachesAProcessOutsideTheGroup(t *testing.T) {
	t.Parallel()
	requireSetsid(t)
	run := startScript(t, `setsid sh -c 'echo $$ > pid; exec sleep 1000' & wait`)
	pids := []int{run.waitForPID(), run.cmd.Process.Pid}
	for _, isPaused := range []bool{true, false} {
		run.SetPaused(isPaused)
		waitUntil(t, "both processes have the expected status", func() bool {
			return hasStatus(pids[0], gopsprocess.Stop) == isPaused && hasStatus(pids[1], gopsprocess.Stop) == isPaused
		})
	}
}

func TestWatchdogReportsAnExternalSignalAndSurvivesIt(t *testing.T) {
	t.Parallel()
	run := startScript(t, `trap '' TERM; echo $$ > pid; exec sleep 1000`)
	pid, watchdogPID := run.waitForPID(), run.watchdog.Process.Pid
	waitUntil(t, "the watchdog waits for input", func() bool { return hasStatus(watchdogPID, gopsprocess.Sleep) })
	checkNoError(t, syscall.Kill(-watchdogPID, syscall.SIGTERM))
	waitUntil(t, "the signal is recorded", func() bool { return run.supervisor.lastExternalSignal.Load() != nil })
	if hasExited(pid) || hasExited(watchdogPID) {
		t.Error("the signal ended the watchdog or the container")
	}
}
