//go:build integration

package main

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

// why waits until regatta why gives a cause, and returns all that it says then.
func (u *user) why(name, cause string, flags ...string) (said string) {
	u.Helper()
	defer func() {
		if !strings.Contains(said, cause) {
			u.Log(said)
		}
	}()
	u.await("regatta why says: "+cause, func() bool {
		said = u.start("", append([]string{"why", name}, flags...)...).exits(0).stdout.String()
		return strings.Contains(said, cause)
	})
	if n := strings.Count(said, "\n"); n > 24 {
		u.Errorf("%d lines are more than a screen:\n%s", n, said)
	}
	return said
}

// remote returns the flag that has a command use the platform as it would any cluster.
func (p *platform) remote() string {
	p.write("kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}], users: [{name: u, user: {token: %s}}]}`,
		p.config.Host, base64.StdEncoding.EncodeToString(p.config.CAData), p.config.BearerToken))
	return "--kubeconfig=kubeconfig"
}

func TestWhySomethingHasFailed(t *testing.T) {
	u := newUser(t)
	u.start(strings.Join([]string{
		"", trainingJob{replicas: "Master:1 Worker:2", script: `[ $RANK = 2 ] || exec sleep 1000; seq 100; printf 'bad \033]0;x\007 shape'; exit 3`}.String(),
		experiment{name: "metric", script: "echo step 1; echo val_los=0.@"}.String(),
		experiment{name: "memory", script: "ulimit -v 50000; awk 'BEGIN { for (s = @; ; ) s = s s }'"}.String(),
		experiment{name: "gpu", script: "echo @", container: "resources: {limits: {nvidia.com/gpu: 99}}"}.String(),
		experiment{name: "diverged", script: "echo loss=nan @"}.String(),
	}, "\n---\n"), "run", "-").exits(1)

	said := u.why("j", "j-worker-1 was the first to fail: exit code 3\n  | 94\n")
	u.containsText(said, "  | 100\n  | bad �]0;x� shape\nWhat to do: ")
	u.why("j-master-0", "Stopped, no longer needed")
	u.containsText(u.why("metric", `The metric "loss" was never printed`), "The nearest line was: val_los=0.1")
	u.why("memory", "What to do: It ran out of memory")
	u.why("gpu", "more than the machine has")
	u.why("diverged", "reported loss=nan, which cannot be ranked")
}

func TestWhyNothingIsServingAJob(t *testing.T) {
	p := newPlatform(t)
	p.submit(trainingJob{replicas: "Master:1"})
	p.containsText(p.why("j", "No operator seems to be running", p.remote()), "regatta install")
	p.restart().launch("j-master-0")
	p.why("j", "Nothing is holding it up", p.remote())
}
