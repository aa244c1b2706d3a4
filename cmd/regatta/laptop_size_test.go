//go:build integration && laptop && linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// counter counts the bytes x, and keeps the rest.
type counter struct {
	xs   int
	rest strings.Builder
}

func (c *counter) Write(p []byte) (int, error) {
	rest := strings.ReplaceAll(string(p), "x", "")
	c.xs += len(p) - len(rest)
	c.rest.WriteString(rest)
	return len(p), nil
}

// unhurried returns a command that has not been started, and that may take as long as the test does.
func (u *user) unhurried(stdin, program string, args ...string) *command {
	c := &command{Cmd: exec.CommandContext(u.Context(), program, append(args, "-n", u.namespace, "--state", u.state)...), user: u}
	c.Dir, c.Stdin, c.Stdout, c.Stderr = u.dir, strings.NewReader(stdin), &c.stdout, &c.stderr
	return c
}

func TestLaptopAMillionMetricLinesAllCount(t *testing.T) {
	u := newUser(t)
	_, trials := u.run(experiment{script: `: @; seq 500000 | sed s/^/loss=/; echo loss=-7; seq 499999 | sed s/^/loss=/`}.String(), 0)
	u.equal("the result", metric(trials[0]), "-7 500000 499999")
	u.equal("the lines", strings.Count(u.start("", "logs", "e").exits(0).stdout.String(), "\n"), 1_000_000)
}

func TestLaptopALineOf200MBIsReadAndPrintedWhole(t *testing.T) {
	u := newUser(t)
	const half = `head -c 100000000 /dev/zero | tr '\0' x; `
	_, trials := u.run(experiment{script: `echo first; ` + half + `printf ' loss=@ '; ` + half + `printf ' loss=2'`}.String(), 0)
	u.equal("the result", metric(trials[0]), "1 2 2")
	for tail, want := range map[string]string{"-1": "first\n loss=1  loss=2", "1": " loss=1  loss=2"} {
		var got counter
		logs := u.unhurried("", "regatta", "logs", trials[0].Name, "--tail", tail)
		logs.Stdout = &got
		u.must(logs.Run())
		u.equal("the log with --tail "+tail, []any{got.xs, got.rest.String()}, []any{200_000_000, want})
	}
}

func TestLaptopAThousandStreamsAtOnce(t *testing.T) {
	u := newUser(t).alone()
	// Opening the pipe waits, at no cost, until the test does so too.
	u.must(exec.CommandContext(u.Context(), "mkfifo", u.dir+"/gate").Run())
	const count = 1000
	run := u.unhurried(experiment{
		space: fmt.Sprintf("parameterType: int, feasibleSpace: {min: 1, max: %d}", count), spec: fmt.Sprint("parallelTrialCount: ", count),
		script: `echo loss=@; : < gate; echo loss=-@`,
	}.String(), "regatta", "run", "-", "-o", "json")
	u.must(run.Start())
	for read := 0; read < count; {
		u.await("another trial's first line is read", func() bool {
			time.Sleep(3 * time.Second) // a list of them all is costly
			trials, _ := u.peek()
			before := read
			read = len(slices.DeleteFunc(trials, func(trial v1beta1.Trial) bool { return trial.Status.Observation == nil }))
			return read > before
		})
	}
	gate, err := os.OpenFile(u.dir+"/gate", os.O_RDWR, 0)
	u.must(err)
	defer gate.Close()
	_, trials := run.result(0)
	u.equal("the trials", len(trials), count)
	for _, trial := range trials {
		x := valueOf(trial)
		u.equal("the result of "+trial.Name, metric(trial), "-"+x+" "+x+" -"+x)
	}
}
