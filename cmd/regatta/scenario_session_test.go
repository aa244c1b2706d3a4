//go:build integration && scenario && linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/regatta-ml/regatta/internal/local"
)

// blockingScript records its start, and then waits for the file go.
const blockingScript = `echo $PPID >> started; until test -e go; do sleep 0.05; done`

var backgroundPIDPattern = regexp.MustCompile(`kill (\d+)`)

// getBackgroundPID waits for a command with --detach, and returns the process that it names. The test's end stops that process.
func (c *command) getBackgroundPID() int {
	c.user.Helper()
	match := backgroundPIDPattern.FindStringSubmatch(c.exits(0).stderr.String())
	if match == nil {
		c.user.Fatalf("no background process is named in:\n%s", &c.stderr)
	}
	pid, err := strconv.Atoi(match[1])
	c.user.must(err)
	process, err := os.FindProcess(pid)
	c.user.must(err)
	c.user.Cleanup(func() { _ = process.Kill() })
	return pid
}

func (u *user) waitForProcessExit(pid int) {
	u.Helper()
	u.await(fmt.Sprint("process ", pid, " has exited"), func() bool { return !running(int32(pid)) })
}

func (u *user) waitForStartCount(count int) {
	u.Helper()
	u.await(fmt.Sprint(count, " containers have started"), func() bool { return len(u.lines("started")) >= count })
}

func (u *user) readStdout(args ...string) string {
	u.Helper()
	return u.start("", args...).exits(0).stdout.String()
}

func TestScenarioDetachedWorkOutlivesItsTerminalAndLeavesNothing(t *testing.T) {
	u := newUser(t).alone()
	u.env = []string{"WHO=private-value"}
	manifest := experiment{
		values: "'1', '2'", spec: "parallelTrialCount: 1", script: blockingScript + "; printenv WHO >> who; echo loss=@",
	}.String()
	reader, writer, err := os.Pipe()
	u.must(err)
	defer reader.Close()
	detach := u.prepareInShell("exec 7>&3 3>&-; exec", manifest, "run", "-", "--detach")
	detach.ExtraFiles, detach.SysProcAttr = []*os.File{writer}, &syscall.SysProcAttr{Setsid: true}
	u.must(detach.Start())
	u.must(writer.Close())
	pid := detach.getBackgroundPID()
	u.contains(&detach.stderr, "regatta attach e", "regatta suspend e")
	_, err = io.ReadAll(reader) // This returns only if no process has inherited the pipe.
	u.must(err)
	u.equal("the result of killing the caller's process group", syscall.Kill(-detach.Process.Pid, syscall.SIGKILL), syscall.ESRCH)
	u.must(syscall.Kill(pid, syscall.SIGHUP))
	u.waitForStartCount(1)
	u.equal("that it reads as interrupted", strings.Contains(u.readStdout("get"), "Interrupted"), false)

	parentPID, err := strconv.Atoi(u.lines("started")[0])
	u.must(err)
	clusterPID, err := unix.Getsid(parentPID) // The cluster leads the session of its children.
	u.must(err)
	u.equal("the process of the same command", u.start(manifest, "run", "-", "--detach").getBackgroundPID(), pid)
	u.contains(&u.start("", "resume").exits(0).stderr, "is already running in the background")
	for _, args := range [][]string{{"run", "-"}, {"attach"}} {
		watch := u.start(manifest, args...)
		u.await("it shows the progress", func() bool { return strings.Contains(watch.stderr.String(), "1 at a time") })
		u.must(watch.Process.Signal(os.Interrupt))
		u.contains(&watch.exits(130).stderr, "Stopped watching. experiment/e keeps running in the background")
	}

	u.write("go", "")
	u.waitForProcessExit(pid)
	u.waitForProcessExit(clusterPID)
	u.equal("the starts and their environment", []any{len(u.lines("started")), u.lines("who")}, "[2 [private-value private-value]]")
	u.must(filepath.WalkDir(u.state, func(path string, _ os.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); strings.Contains(string(data), "private-value") {
			t.Errorf("%s holds the environment", path)
		}
		return err
	}))
	u.containsText(u.readStdout("attach", "e"), "2 succeeded", "loss=1")
}

func TestScenarioEveryKindIsInterruptedAndResumed(t *testing.T) {
	command, _ := json.Marshal([]string{"sh", "-c", blockingScript + "; echo loss=1"})
	container := fmt.Sprintf("template: {spec: {restartPolicy: Never, containers: [{name: pytorch, image: none, command: %s}]}}", command)
	for kind, manifest := range map[string]string{
		"experiment": experiment{name: "stdin", script: blockingScript + "; echo loss=@"}.String(),
		"job":        "{apiVersion: batch/v1, kind: Job, metadata: {name: stdin}, spec: {" + container + "}}",
		"pytorchjob": "{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: stdin}, spec: {pytorchReplicaSpecs: {Master: {" +
			container + "}}}}",
		"jobrun": "#!/bin/sh\n#SBATCH -a 1-2%1\n" + blockingScript,
	} {
		t.Run(kind, func(t *testing.T) {
			u := newUser(t)
			elsewhere := u.enterSubdirectory("elsewhere")
			pid := u.start(manifest, "run", "-", "--detach").getBackgroundPID()
			u.waitForStartCount(1)
			watch := u.start("", "attach", "stdin")
			u.await("it is watching", func() bool { return strings.Contains(watch.stderr.String(), "Watching") })
			u.must(syscall.Kill(pid, syscall.SIGKILL))
			u.containsText(u.readStdout("get"), "Interrupted")
			u.contains(&watch.exits(1).stdout, kind+"/stdin is interrupted")
			u.containsText(u.readStdout("why"), "Interrupted", "`regatta resume stdin`")
			u.containsText(u.readStdout("report", "-o", "-"), `"state":"Interrupted"`)
			u.equal("that its stored form mentions it", strings.Contains(u.readStdout("get", "stdin", "-o", "yaml"), "nterruption"), false)

			pid = elsewhere.start("", "resume", "--detach").getBackgroundPID()
			u.waitForStartCount(2)
			u.must(syscall.Kill(pid, syscall.SIGTERM))
			u.waitForProcessExit(pid)
			u.write("go", "")
			u.contains(&elsewhere.start("", "resume", "stdin").exits(0).stdout, "has succeeded")
		})
	}
}

func TestScenarioSuspendAndDeleteEndTheBackgroundProcess(t *testing.T) {
	u := newUser(t)
	pid := u.start("#!/bin/sh\n#SBATCH -J stdin\n"+blockingScript, "run", "-", "--detach").getBackgroundPID()
	u.waitForStartCount(1)
	u.start("", "suspend", "stdin").exits(0)
	u.waitForProcessExit(pid)
	u.containsText(u.readStdout("get"), "Suspended")
	pid = u.start("", "resume", "stdin").getBackgroundPID()
	u.waitForStartCount(2)
	u.start("", "delete", "stdin").exits(0)
	u.waitForProcessExit(pid)

	pid = u.start(experiment{values: "'1', '2'", spec: "parallelTrialCount: 1", script: blockingScript + "; echo loss=@"}.String(),
		"run", "-", "--detach").getBackgroundPID()
	u.waitForStartCount(3)
	u.start("", "suspend", "e").exits(0)
	u.containsText(u.readStdout("resume", "e"), "experiment/e resumed")
	u.start("", "suspend", "e").exits(0)
	u.write("go", "")
	u.waitForProcessExit(pid)
	u.containsText(u.readStdout("get", "e"), "is suspended", "Trials: 1 succeeded\n")
	u.containsText(u.readStdout("resume", "e", "--detach=false"), "Trials: 2 succeeded\n")
}

func TestScenarioResumeChecksTheEnvironmentAndTakesInEdits(t *testing.T) {
	u := newUser(t)
	venv, system := u.enterSubdirectory("venv"), u.enterSubdirectory("system")
	venv.write("interpreter", "#!/bin/sh\nexec sh \"$@\"\n")
	system.write("interpreter", "#!/bin/sh\nexit 1\n")
	const script = "test -e done && { " + blockingScript + "; }; : > done; echo loss=$1 $SCALE\n"
	u.write("train.sh", script)
	setEnvironment := func(programs *user, scale string) {
		u.env = []string{"PATH=" + programs.dir + ":" + os.Getenv("PATH"), "SCALE=" + scale}
	}
	setEnvironment(venv, "a")
	manifest := experiment{values: "'1', '2'", spec: "parallelTrialCount: 1", command: []string{"interpreter", "train.sh", "@"}}
	run := u.start(manifest.String(), "run", "-")
	u.waitForStartCount(1)
	u.must(run.Process.Signal(os.Interrupt))
	u.contains(&run.exits(130).stderr, "`regatta resume e --state ")
	interrupted := u.readStdout("trials", "--where", "state=interrupted", "-o", "csv")
	u.containsText(interrupted, "00002,Interrupted,")

	setEnvironment(system, "a")
	u.contains(&u.start("", "resume").exits(2).stderr, "/venv/interpreter, and is now ", "--force")
	setEnvironment(venv, "")
	u.contains(&u.start("", "resume").exits(2).stderr, "the variable SCALE was set")
	setEnvironment(venv, "b")
	u.contains(&u.start("", "resume").exits(2).stderr, "has another value")
	u.equal("the trial after the refusals", u.readStdout("trials", "--where", "state=interrupted", "-o", "csv"), interrupted)

	setEnvironment(venv, "a")
	u.write("train.sh", script+"# An edit.\n")
	u.write("go", "")
	resume := u.start("", "resume").exits(0)
	u.contains(&resume.stderr, "train.sh, or a file that it uses, has changed")
	u.contains(&resume.stdout, "1 outdated")
}

func TestScenarioWhyExplainsDetachedWorkWhoseDirectoryHasMoved(t *testing.T) {
	u := newUser(t).alone()
	project := u.enterSubdirectory("project")
	manifest := experiment{values: "'1', '2'", spec: "parallelTrialCount: 1", script: blockingScript + "; echo loss=@"}.String()
	pid := project.start(manifest, "run", "-", "--detach").getBackgroundPID()
	project.waitForStartCount(1)
	u.must(os.Rename(project.dir, filepath.Join(u.dir, "moved")))
	u.write("moved/go", "")
	u.waitForProcessExit(pid)
	u.containsText(u.readStdout("why"), "Interrupted", "project has been moved or deleted")
	u.contains(&u.start("", "resume").exits(2).stderr, "--directory")
	u.containsText(u.readStdout("resume", "--directory", "moved"), "Trials: 2 succeeded\n")
	u.start("", "delete", "e").exits(0)
	records, err := os.ReadDir(filepath.Join(u.state, local.SessionsDir))
	u.must(err)
	u.equal("the number of records after the deletion", len(records), 0)
}

func TestScenarioAttachOnAClusterExitsAsRunDoes(t *testing.T) {
	u := newUser(t)
	kubeconfig := shared.state.Path(local.KubeconfigFile)
	job := fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never,
  containers: [{name: main, image: x, workingDir: %q, command: [sh, -c, %q]}]}}}}`,
		u.namespace, u.dir, "echo ready; "+blockingScript+"; exit 3")
	u.contains(&u.start(job, "run", "-", "--detach", "--kubeconfig", kubeconfig).exits(0).stderr, "regatta attach j --kubeconfig")
	startWatch := func() *command {
		watch := u.start("", "attach", "--kubeconfig", kubeconfig)
		u.await("it prints the log", func() bool { return strings.Contains(watch.stderr.String(), "ready") })
		return watch
	}
	watch := startWatch()
	u.must(watch.Process.Signal(os.Interrupt))
	u.contains(&watch.exits(130).stderr, "job/j keeps running on the cluster")
	watch = startWatch()
	u.write("go", "")
	u.contains(&watch.exits(1).stdout, "job/j has failed")
}
