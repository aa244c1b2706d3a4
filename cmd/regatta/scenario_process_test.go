//go:build integration && scenario && linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/local"
)

// prepareInShell returns a regatta command, not yet started, that runs after the shell commands in setup.
func (u *user) prepareInShell(setup, stdin string, args ...string) *command {
	ctx, cancel := context.WithTimeout(u.Context(), patience)
	u.Cleanup(cancel)
	shellArgs := []string{"-c", setup + ` regatta "$@"`, "sh", "-n", u.namespace, "--state", u.state}
	c := &command{Cmd: exec.CommandContext(ctx, "sh", append(shellArgs, args...)...), user: u}
	c.Dir, c.Env, c.Stdin, c.Stdout, c.Stderr = u.dir, append(os.Environ(), u.env...), strings.NewReader(stdin), &c.stdout, &c.stderr
	return c
}

func (u *user) startInShell(setup, stdin string, args ...string) *command {
	c := u.prepareInShell(setup, stdin, args...)
	u.must(c.Start())
	return c
}

// enterSubdirectory returns the user in a new subdirectory, with the same state directory.
func (u *user) enterSubdirectory(name string) *user {
	entered := *u
	entered.dir = filepath.Join(u.dir, name)
	u.must(os.Mkdir(entered.dir, 0o700))
	return &entered
}

// listProcessTree returns a process and its descendants, parents first.
func listProcessTree(pid int) []int {
	pids := []int{pid}
	children, _ := (&process.Process{Pid: int32(pid)}).Children()
	for _, child := range children {
		pids = append(pids, listProcessTree(int(child.Pid))...)
	}
	return pids
}

func signalProcesses(pids []int, signal syscall.Signal) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // A process may have exited because of an earlier signal.
	}
}

func isStopped(pid int) bool {
	status, _ := (&process.Process{Pid: int32(pid)}).Status()
	return slices.Contains(status, process.Stop)
}

// checkEveryTrialSucceeds runs a manifest whose trials print their x as the loss.
func (u *user) checkEveryTrialSucceeds(manifest string, trialCount int) {
	u.Helper()
	_, trials := u.run(manifest, 0)
	u.equal("the number of trials", len(trials), trialCount)
	for _, trial := range trials {
		x := valueOf(trial)
		u.equal("the result of "+trial.Name,
			[]any{trial.State(), metric(trial), trial.Status.FailedAttempts}, []any{"Succeeded", x + " " + x + " " + x, 0})
	}
}

func TestScenarioTrialsShareTheGPUs(t *testing.T) {
	u := newUser(t)
	u.env = []string{"CUDA_VISIBLE_DEVICES=8,9"} // No other test on the shared cluster may hold these, since trials avoid a held GPU.
	for shareCount, expected := range map[int]string{1: "[8,9 8,9 8,9 8,9]", 4: "[8 8 9 9]"} {
		name := fmt.Sprint("shared", shareCount)
		manifest := experiment{
			name: name, values: "'1', '2', '3', '4'", spec: fmt.Sprint("parallelTrialCount: ", shareCount),
			script: fmt.Sprintf(`echo $CUDA_VISIBLE_DEVICES >> %s; until test $(wc -l < %[1]s) -ge %d; do sleep 0.02; done; echo loss=@`,
				name, shareCount),
		}.String()
		u.run(strings.Replace(manifest, "labels:", fmt.Sprintf("annotations: {%s: '%d'}, labels:", wellknown.AnnotationSharedGPUs, shareCount), 1), 0)
		u.equal("the GPUs of "+name, slices.Sorted(slices.Values(u.lines(name))), expected)
	}
}

func TestScenarioGPUJobWhoseFirstPodHasNoGPU(t *testing.T) {
	u := newUser(t)
	u.env = []string{"CUDA_VISIBLE_DEVICES=0,1"}
	const replica = `template: {spec: {containers: [{name: pytorch, image: x, %s command: [sh, -c,
  'echo "gpu:$CUDA_VISIBLE_DEVICES" >> seen; until test $(wc -l < seen) = 3; do sleep 0.02; done']}]}}`
	u.start(fmt.Sprintf(`{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: j}, spec: {pytorchReplicaSpecs: {
  Master: {`+replica+`}, Worker: {replicas: 2, `+replica+`}}}}`, "", "resources: {limits: {nvidia.com/gpu: 1}},"), "run", "-").exits(0)
	u.equal("the GPUs", slices.Sorted(slices.Values(u.lines("seen"))), "[gpu: gpu:0 gpu:1]")
}

func TestScenarioTrialsDoNotWaitForNvidiaSMI(t *testing.T) {
	u := newUser(t)
	u.write("nvidia-smi", "#!/bin/sh\necho $$ > \"${0%/*}/pids\"; exec sleep 1000\n")
	u.env = []string{"PATH=" + u.dir + ":" + os.Getenv("PATH")}
	// The node kills nvidia-smi after a timeout, so a trial that has waited for it fails.
	u.checkEveryTrialSucceeds(experiment{script: `until test -s pids; do sleep 0.02; done; kill $(cat pids) && echo loss=@`}.String(), 1)
}

func TestScenarioWorkRunsInItsSubmittersContext(t *testing.T) {
	u := newUser(t).alone()
	const setup = "umask 077; ulimit -Ss 4096; ulimit -Sn 300; export WHO=private-value; exec nice -n 19"
	submitter, other := u.enterSubdirectory("submitter"), u.enterSubdirectory("other")
	submitter.write("train", "#!/bin/sh\necho $(umask) $(ulimit -Ss) $(ulimit -Sn) $(nice) $WHO >> seen\n"+
		"until test -e go; do sleep 0.02; done; echo loss=$1\n")
	other.write("train", "#!/bin/sh\necho loss=0\n")
	getManifest := func(name string) string { return experiment{name: name, command: []string{"./train", "@"}}.String() }
	up := other.startInShell("umask 000; ulimit -Ss 2048; exec", "", "up")
	u.await("the cluster is up", func() bool { return strings.Contains(up.stdout.String(), "KUBECONFIG") })
	submitter.startInShell(setup, getManifest("detached"), "run", "-", "--detach").exits(0)
	u.await("the detached trial has started", func() bool { return len(submitter.lines("seen")) == 1 })
	u.must(up.Process.Signal(os.Interrupt))
	up.exits(130)
	submitter.write("go", "")
	submitter.startInShell(setup, getManifest("attached"), "run", "-").exits(0)
	u.start("", "attach", "detached").exits(0)
	u.equal("what the trials saw", submitter.lines("seen"), slices.Repeat([]string{"0077 4096 300 19 private-value"}, 2))
	u.await("the cluster has exited", func() bool {
		_, err := os.Stat(filepath.Join(u.state, local.AddressFile))
		return os.IsNotExist(err)
	})
	matches, _ := exec.CommandContext(u.Context(), "grep", "-rl", "private-value", u.state).Output() // It fails if nothing matches.
	u.equal("the files that hold the environment", string(matches), "")
}

func TestScenarioOutputBehindProcessSubstitutionIsComplete(t *testing.T) {
	u := newUser(t)
	// The filter prints only at the end of its input, which a background process keeps open.
	const script = `exec > >(sort -n | tee "own-$1") 2>&1; sleep 1000 & seq 2000; echo "2001 loss=$1"`
	u.write("train", "#!/bin/bash\n"+script+"\n")
	u.checkEveryTrialSucceeds(experiment{values: "'1', '2', '3', '4'", command: []string{"./train", "@"}}.String(), 4)

	u.batch("#!/bin/bash\n#SBATCH -a 1-4 -o out-%a\nset -- $SLURM_ARRAY_TASK_ID\n" + script).exits(0)
	for element := 1; element <= 4; element++ {
		u.equal("the number of lines in an output file", len(u.lines(fmt.Sprint("out-", element))), 2001)
	}
}

func TestScenarioSIGTERMToEveryProcessRecordsNoExit(t *testing.T) {
	for _, order := range []string{"parents-first", "children-first"} {
		t.Run(order, func(t *testing.T) {
			u := newUser(t).alone()
			// A trial exits 0 from its handler, dies of the signal, or exits 0 because its child has died.
			manifest := experiment{values: "'1', '2', '3'", spec: "parallelTrialCount: 3", script: `test -e go && { echo loss=@; exit; }
case @ in 1) trap 'exit 0' TERM;; 3) trap : TERM;; esac; echo loss=900; sleep 1000 & sleep 2; echo @ >> started; wait; true`}.String()
			run := u.start(manifest, "run", "-")
			u.await("the trials have started", func() bool { return len(u.lines("started")) == 3 })
			pids := listProcessTree(run.Process.Pid)
			if order == "children-first" {
				slices.Reverse(pids)
			}
			signalProcesses(pids, syscall.SIGTERM)
			run.exits(130)
			u.write("go", "")
			u.checkEveryTrialSucceeds(manifest, 3)
		})
	}
}

func TestScenarioHangupAndClosedPipeStopTrialsGracefully(t *testing.T) {
	manifest := experiment{
		values: "'1', '2'", spec: "parallelTrialCount: 2",
		script: `if test @ = 1; then trap 'echo saved > checkpoint; exit' TERM; echo @ > started; sleep 1000 & wait; fi
until test -e go; do sleep 0.02; done; echo loss=@`,
	}.String()
	waitForTrial := func(u *user) { u.await("the trial has started", func() bool { return len(u.lines("started")) == 1 }) }
	t.Run("hangup", func(t *testing.T) {
		u := newUser(t)
		run := u.start(manifest, "run", "-")
		waitForTrial(u)
		signalProcesses([]int{run.Process.Pid, run.Process.Pid}, syscall.SIGHUP)
		run.exits(130)
		u.equal("the checkpoint", u.lines("checkpoint"), "[saved]")
	})
	t.Run("nohup", func(t *testing.T) {
		u := newUser(t)
		script := `echo @ > started; until test -e go; do sleep 0.02; done; echo loss=@`
		run := u.startInShell("exec nohup", experiment{script: script}.String(), "run", "-")
		waitForTrial(u)
		u.must(run.Process.Signal(syscall.SIGHUP))
		u.write("go", "")
		run.exits(0)
	})
	t.Run("closed-pipe", func(t *testing.T) {
		u := newUser(t)
		run := u.prepareInShell("exec", manifest, "run", "-")
		run.Stderr = nil
		stderr, err := run.StderrPipe()
		u.must(err)
		u.must(run.Start())
		_, err = bufio.NewReader(stderr).ReadString('\n')
		u.must(err)
		waitForTrial(u)
		u.must(stderr.Close())
		u.write("go", "") // The command then reports the second trial's result.
		run.exits(141)
		u.equal("the checkpoint", u.lines("checkpoint"), "[saved]")
	})
}

func TestScenarioPausesAreNotChargedToTimeLimits(t *testing.T) {
	const limitSeconds = 20
	for _, pause := range []string{"sleep", "ctrl-z"} {
		t.Run(pause, func(t *testing.T) {
			u := newUser(t).alone()
			const script = `echo $$$$ >> pids; until test -e go; do sleep 0.05; done; sleep 1`
			limit := fmt.Sprint("activeDeadlineSeconds: ", limitSeconds)
			manifest := experiment{script: script + "; echo loss=@", spec: fmt.Sprint("maxDurationSeconds: ", limitSeconds), job: limit, pod: limit}
			trainingJob := fmt.Sprintf(`{apiVersion: %s, kind: PyTorchJob, metadata: {name: j}, spec: {runPolicy: {%s},
  pytorchReplicaSpecs: {Master: {template: {spec: {containers: [{name: pytorch, image: x, command: [sh, -c, %q]}]}}}}}}`,
				v1.SchemeGroupVersion, limit, script)
			run := u.start(manifest.String()+"---\n"+trainingJob, "run", "-")
			u.await("both workloads run", func() bool { return len(u.lines("pids")) == 2 })

			signalled, signal := []int{run.Process.Pid}, syscall.SIGTSTP
			if pause == "sleep" {
				signalled, signal = listProcessTree(run.Process.Pid), syscall.SIGSTOP
			}
			signalProcesses(signalled, signal)
			for _, line := range append(u.lines("pids"), strconv.Itoa(run.Process.Pid)) {
				pid, _ := strconv.Atoi(line)
				// A shell that has called vfork waits for its stopped child.
				u.await("process "+line+" has stopped", func() bool { return slices.ContainsFunc(listProcessTree(pid), isStopped) })
			}
			time.Sleep((limitSeconds + 1) * time.Second) // The pause is the input of this test.
			u.write("go", "")
			signalProcesses(signalled, syscall.SIGCONT)
			u.contains(&run.exits(0).stdout, "loss=1")
			u.equal("the number of starts", len(u.lines("pids")), 2)
		})
	}
}

func TestScenarioMovedWorkingDirectoryFailsNoTrial(t *testing.T) {
	u := newUser(t)
	before := u.enterSubdirectory("before")
	// The second trial renames the directory, and then fails because its old path is gone.
	manifest := experiment{
		values: "'1', '2', '3'", spec: "parallelTrialCount: 1",
		script: `echo @ >> ran; test $(wc -l < ran) != 2 || mv ../before ../after; test -e "$PWD/ran" && echo loss=@`,
	}.String()
	u.contains(&before.start(manifest, "run", "-").exits(1).stderr, "the working directory "+before.dir+" has been moved or deleted")
	u.dir = filepath.Join(u.dir, "after")
	u.checkEveryTrialSucceeds(manifest, 3)
}

func TestScenarioLowOpenFileLimitFailsNoTrial(t *testing.T) {
	u := newUser(t).alone()
	manifest := experiment{
		space: "parameterType: int, feasibleSpace: {min: 1, max: 40}", spec: "parallelTrialCount: 40, maxFailedTrialCount: 0",
		script: "until test -e go; do sleep 0.2; done; echo loss=@",
	}.String()
	u.contains(&u.startInShell("ulimit -n 64; exec", manifest, "run", "-").exits(1).stderr, "open files (ulimit -Hn) is 64")
	run := u.startInShell("ulimit -n 256; exec", manifest, "run", "-")
	u.await("trials wait", func() bool { return strings.Contains(run.stderr.String(), "not enough file descriptors") })
	u.write("go", "")
	run.exits(0)
	u.checkEveryTrialSucceeds(manifest, 40)
}
