//go:build integration

package main

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/shirou/gopsutil/v4/process"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/local"
)

// alive returns those of the processes in the file pids that still run.
func (u *user) alive() (pids []string) {
	for _, line := range u.lines("pids") {
		if pid, _ := strconv.Atoi(line); running(int32(pid)) {
			pids = append(pids, line)
		}
	}
	return pids
}

func running(pid int32) bool {
	status, err := (&process.Process{Pid: pid}).Status()
	return err == nil && !slices.Contains(status, process.Zombie)
}

// clusterOf returns the cluster process that a command has started, or 0.
func clusterOf(c *command) int32 {
	children, _ := (&process.Process{Pid: int32(c.Process.Pid)}).Children()
	if len(children) == 0 {
		return 0
	}
	return children[0].Pid
}

// stubbornChildren starts what is hardest to get rid of: a child that ignores SIGTERM, one with no
// environment and, where the machine has setsid, one in a session of its own.
func stubbornChildren() (script string, processes int) {
	script = `echo $$$$ >> pids; (trap '' TERM; exec sleep 1000) & echo $! >> pids; env -i sleep 1000 & echo $! >> pids; `
	if _, err := exec.LookPath("setsid"); err != nil {
		return script, 3
	}
	return script + `setsid sh -c 'echo $$$$ >> pids; exec sleep 1000' & `, 4
}

func TestAnInterruptedRunLeavesNothingAndResumesExactly(t *testing.T) {
	for name, interrupt := range map[string]func(u *user, run *command, cluster int){
		"ctrl-c": func(u *user, run *command, _ int) {
			u.must(run.Process.Signal(os.Interrupt))
			run.exits(130)
			u.equal("what runs when the command has returned", u.alive(), "[]")
		},
		"kill-command": func(u *user, run *command, _ int) {
			u.must(run.Process.Kill())
			run.exits(-1)
		},
		"kill-cluster": func(u *user, run *command, cluster int) {
			u.must(syscall.Kill(cluster, syscall.SIGKILL))
			u.contains(&run.exits(1).stderr, "the local cluster stopped")
		},
		"kill-both": func(u *user, run *command, cluster int) {
			u.must(run.Process.Signal(syscall.SIGSTOP))
			u.must(syscall.Kill(cluster, syscall.SIGKILL))
			u.must(run.Process.Kill())
			run.exits(-1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t).alone()
			children, each := stubbornChildren()
			// The third and fourth trials hang until the file go is there, and claim success when they are stopped.
			manifest := experiment{
				space: "parameterType: int, feasibleSpace: {min: 1, max: 99}", spec: "algorithm: {}, maxTrialCount: 6, parallelTrialCount: 2, maxFailedTrialCount: 0",
				script: `case $KATIB_TRIAL_NAME in *3|*4) test -e go || { trap 'exit 0' TERM; echo loss=-1; ` + children + ` wait; } ;; esac
echo $KATIB_TRIAL_NAME >> finished; echo loss=@`,
			}.String()
			run := u.start(manifest, "run", "-")
			u.await("two trials hang", func() bool { return len(u.lines("pids")) == 2*each })
			cluster := clusterOf(run)
			interrupt(u, run, int(cluster))
			u.await("no process is left", func() bool { return len(u.alive()) == 0 && !running(cluster) })

			u.contains(&u.start("", "trials", "e").exits(0).stdout, "Succeeded")
			u.equal("the processes that reading started", len(u.lines("pids")), 2*each)

			u.write("go", "")
			e, trials := u.run(manifest, 0)
			u.equal("the trials that ran to their end", slices.Sorted(slices.Values(u.lines("finished"))), e.Status.SucceededTrialList)
			u.equal("the budget", []any{len(trials), e.Status.TrialsSucceeded}, "[6 6]")
			for _, trial := range trials {
				x := valueOf(trial)
				u.equal("the result of "+trial.Name, []any{metric(trial), trial.Status.FailedAttempts}, []any{x + " " + x + " " + x, 0})
			}
		})
	}
}

func TestAContainersChildrenEndWithIt(t *testing.T) {
	u := newUser(t)
	children, each := stubbornChildren()
	u.awaitEnd(u.pod(fmt.Sprintf(`spec: {restartPolicy: Never, containers: [{name: main, image: x, workingDir: DIR, command: [sh, -c, %q]}]}`,
		fmt.Sprintf("%s until test $(wc -l < pids) -eq %d; do sleep 0.02; done", children, each))))
	u.await("no process is left", func() bool { return len(u.alive()) == 0 })
}

func TestAnInterruptedRunDoesNotGoOnUnderUpOrSpendItsDeadline(t *testing.T) {
	u := newUser(t)
	manifest := experiment{script: "echo $$$$ >> pids; test -e go || exec sleep 1000; echo loss=@", job: "activeDeadlineSeconds: 500"}.String()
	run := u.start(manifest, "run", "-")
	u.await("it has started", func() bool { return len(u.lines("pids")) == 1 })
	u.must(run.Process.Signal(os.Interrupt))
	run.exits(130)
	trial := u.awaitTrial("it waits", func(trial v1beta1.Trial) bool {
		return condition.Find(trial.Status.Conditions, v1beta1.ConditionRunning).Reason == wellknown.ReasonNoSession
	})
	job, err := shared.clientset.BatchV1().Jobs(u.namespace).Get(u.Context(), trial.Name, metav1.GetOptions{})
	u.must(err)
	u.equal("the paused job", []any{job.Spec.ActiveDeadlineSeconds, len(u.lines("pids"))}, "[<nil> 1]")

	run = u.start(manifest, "run", "-")
	u.await("it has started again", func() bool { return len(u.lines("pids")) == 2 })
	job, err = shared.clientset.BatchV1().Jobs(u.namespace).Get(u.Context(), trial.Name, metav1.GetOptions{})
	u.must(err)
	u.equal("that it has its whole deadline", *job.Spec.ActiveDeadlineSeconds >= 500, true)
	u.start("", "delete", "e").exits(0)
	u.contains(&run.exits(1).stderr, "was deleted")
	u.equal("what runs after the deletion", u.alive(), "[]")
}

func TestTwoRunsAtOnceEachHaveTheirOwnEnvironment(t *testing.T) {
	u := newUser(t).alone()
	var runs []*command
	for _, name := range []string{"a", "b"} {
		u.must(os.Mkdir(filepath.Join(u.dir, name), 0o700))
		// Each waits for the other, so they must overlap.
		u.write(name+"/train", "#!/bin/sh\necho "+name+` "$WHO" "$RANK$MASTER_ADDR$TF_CONFIG$KUBECONFIG" >> seen-`+name+
			"\nuntil test -e seen-a -a -e seen-b; do sleep 0.02; done; echo loss=$1\n")
		in := *u
		in.env = []string{
			"PATH=" + filepath.Join(u.dir, name) + ":" + os.Getenv("PATH"), "WHO=private-" + name,
			"RANK=3", "MASTER_ADDR=x", "TF_CONFIG={}", "KUBECONFIG=/ambient/and/absent",
		}
		runs = append(runs, in.start(experiment{name: name, values: "'1', '2', '3', '4'", command: []string{"train", "@"}}.String(), "run", "-"))
	}
	for i, name := range []string{"a", "b"} {
		runs[i].exits(0)
		u.equal("what "+name+" saw", u.lines("seen-"+name), slices.Repeat([]string{name + " private-" + name + " "}, 4))
	}
	u.must(filepath.WalkDir(u.state, func(path string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte("private-a")) {
			t.Errorf("%s holds a command's environment", path)
		}
		return err
	}))
}

func TestUpRunsWhatAnEarlierReleaseDetached(t *testing.T) {
	u := newUser(t).alone()
	u.env = []string{"WHO=run"}
	manifest := experiment{script: "echo $WHO > who; test -e go || exec sleep 1000; echo loss=@"}.String()
	run := u.start(manifest, "run", "-")
	u.await("it has started", func() bool { return len(u.lines("who")) == 1 })
	u.storeAsEarlierRelease("WHO=submitter")
	u.must(run.Process.Signal(os.Interrupt))
	run.exits(130)
	u.write("go", "")
	u.env = []string{"WHO=up"}
	up := u.start("", "up")
	u.await("it has run in the stored context", func() bool { return slices.Equal(u.lines("who"), []string{"submitter"}) })
	u.await("the stored context has been removed", func() bool {
		entries, _ := os.ReadDir(filepath.Join(u.state, local.ContextsDir))
		return len(entries) == 0
	})
	u.must(up.Process.Signal(os.Interrupt))
	u.contains(&up.exits(130).stdout, "export KUBECONFIG=")
	_, err := os.Stat(filepath.Join(u.state, local.KubeconfigFile))
	u.equal("that the cluster has gone with it", os.IsNotExist(err), true)
}

// storeAsEarlierRelease leaves the Experiment e of the user's running cluster as --detach did when it relied on regatta up.
func (u *user) storeAsEarlierRelease(variable string) {
	state := local.State(u.state)
	config, err := clientcmd.BuildConfigFromFlags("", state.Path(local.KubeconfigFile))
	u.must(err)
	c, err := client.New(config, client.Options{Scheme: shared.client.Scheme()})
	u.must(err)
	e := &v1beta1.Experiment{}
	u.must(c.Get(u.Context(), client.ObjectKey{Namespace: u.namespace, Name: "e"}, e))
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"regatta.run/attached":"false","regatta.run/stored-context":%q}}}`, e.UID)
	u.must(c.Patch(u.Context(), e, client.RawPatch(types.MergePatchType, patch)))

	submitter, err := local.GetSubmitterContext(u.Context())
	u.must(err)
	statePath, err := filepath.EvalSymlinks(u.state)
	u.must(err)
	data, err := json.Marshal(map[string]any{
		"dir": []byte(u.dir), "env": append(submitter.Env, []byte(variable)), "attributes": submitter.Attributes, "statePath": []byte(statePath),
		"object": map[string]any{"apiVersion": "kubeflow.org/v1beta1", "kind": "Experiment", "namespace": u.namespace, "name": "e", "uid": e.UID},
	})
	u.must(errors.Join(err, os.MkdirAll(state.Path(local.ContextsDir), 0o700), os.WriteFile(state.GetContextPath(e.UID), data, 0o600)))
}

func TestTheClusterAnswersOnlyItsOwner(t *testing.T) {
	u := newUser(t)
	info, err := os.Stat(string(shared.state))
	u.must(err)
	u.equal("the directory's mode", info.Mode().Perm(), fs.FileMode(0o700))

	config, err := clientcmd.BuildConfigFromFlags("", shared.state.Path(local.KubeconfigFile))
	u.must(err)
	var node corev1.Node
	u.must(shared.client.Get(u.Context(), client.ObjectKey{Name: "local"}, &node))
	address, err := os.ReadFile(shared.state.Path(local.AddressFile))
	u.must(err)
	owner, err := shared.state.TLS()
	u.must(err)
	stranger := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: owner.RootCAs}}}
	for url, want := range map[string]string{
		config.Host + "/api/v1/pods": "401",
		fmt.Sprintf("https://127.0.0.1:%d/containerLogs/a/b/c", node.Status.DaemonEndpoints.KubeletEndpoint.Port): "refused",
		"https://" + string(address): "refused",
	} {
		u.containsText(url, "https://127.0.0.1:")
		request, err := http.NewRequestWithContext(u.Context(), http.MethodGet, url, nil)
		u.must(err)
		u.equal("the answer of "+url, answerTo(stranger, request), want)
	}
}

// answerTo returns a status code, or else whether a server that does not speak HTTP let the client in.
func answerTo(client *http.Client, request *http.Request) string {
	response, err := client.Do(request)
	if err == nil {
		response.Body.Close()
		return strconv.Itoa(response.StatusCode)
	} else if strings.Contains(err.Error(), "malformed") || errors.Is(err, http.ErrSchemeMismatch) {
		return "welcomed"
	}
	return "refused"
}

func TestAnExplicitKubeconfigNamesTheCluster(t *testing.T) {
	u := newUser(t).alone()
	kubeconfig := shared.state.Path(local.KubeconfigFile)
	manifest := "{apiVersion: v1, kind: Namespace, metadata: {name: " + u.namespace + "}}\n---\n" + experiment{script: "echo loss=@"}.String()
	u.contains(&u.start(manifest, "run", "-", "--kubeconfig", kubeconfig).exits(0).stdout, "x=1")
	u.contains(&u.start("", "best", "e", "--kubeconfig", kubeconfig).exits(0).stdout, "loss=1")
	_, err := os.Stat(u.state)
	u.equal("that there is no local state", os.IsNotExist(err), true)
}
