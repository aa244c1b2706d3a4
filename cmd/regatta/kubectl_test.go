//go:build integration && kubectl

package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestKubectlWorksAgainstUp(t *testing.T) {
	u := newUser(t).alone()
	up := u.start("", "up")
	u.await("it is up", func() bool { return strings.Contains(up.stdout.String(), "KUBECONFIG") })
	command := func(args ...string) *exec.Cmd {
		ctx, cancel := context.WithTimeout(u.Context(), patience)
		u.Cleanup(cancel)
		cmd := exec.CommandContext(ctx, "kubectl", append([]string{"-n", "new", "--cache-dir", filepath.Join(u.dir, "cache")}, args...)...)
		cmd.Dir, cmd.Env = u.dir, append(os.Environ(), "KUBECONFIG="+filepath.Join(u.state, "kubeconfig"))
		return cmd
	}
	kubectl := func(args ...string) string {
		t.Helper()
		out, err := command(args...).CombinedOutput()
		if err != nil {
			t.Fatalf("kubectl %v: %v\n%s", args, err, out)
		}
		return string(out)
	}

	u.write("e.yaml", "---\n"+experiment{
		values: "0.5", script: "echo first; until test -e go; do sleep 0.05; done; echo loss=@", spec: "stray: 1", template: "retain: true",
	}.String())
	u.containsText(kubectl("apply", "-f", "e.yaml"), "created")
	u.containsText(kubectl("apply", "-f", "e.yaml"), "experiment.kubeflow.org/e ")
	u.await("the pod runs", func() bool { return strings.Contains(kubectl("get", "pods"), "Running") })

	var log output
	follow := command("logs", "-f", strings.TrimSpace(kubectl("get", "jobs", "-o", "name")))
	follow.Stdout = &log
	u.must(follow.Start())
	u.await("the first line arrives", func() bool { return log.String() == "first\n" })
	u.equal("what exec prints", kubectl("exec", strings.TrimSpace(kubectl("get", "pods", "-o", "name")), "--", "echo", "inside"), "inside\n")
	u.write("go", "")
	u.must(follow.Wait())
	u.equal("the log", log.String(), "first\nloss=0.5\n")

	kubectl("wait", "--for=condition=Succeeded", "experiment/e")
	u.containsText(kubectl("get", "all"), "trial.kubeflow.org/e-", "Succeeded")
	u.containsText(kubectl("explain", "experiment.spec.maxTrialCount"), "how many trials")
	kubectl("delete", "-f", "e.yaml")
	u.await("all has gone", func() bool { return strings.Contains(kubectl("get", "all"), "No resources found") })
	u.write("j.yaml", "---\n"+trainingJob{script: "true"}.String())
	kubectl("apply", "-f", "j.yaml")
	kubectl("wait", "--for=condition=Succeeded", "pytorchjob/j")
	u.containsText(kubectl("get", "pytorchjobs"), "STATE", "Succeeded")
	kubectl("delete", "namespace", "new")
	u.must(up.Process.Signal(os.Interrupt))
	up.exits(130)
}
