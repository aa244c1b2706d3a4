//go:build integration

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
)

func jobTemplate(resource string) string {
	return "{apiVersion: ehpc.alicloud.kubeform.com/v1alpha1, kind: JobTemplate, metadata: {name: t}, spec: {resource: {jobTemplateName: t, " + resource + "}}}\n"
}

func jobRun(spec string) string {
	return "---\n{apiVersion: regatta.run/v1alpha1, kind: JobRun, metadata: {name: r}, spec: {templateRef: {name: t}, " + spec + "}}\n"
}

// counts returns the numbers of elements that have succeeded and failed, and which have failed.
func (c *command) counts(status int) string {
	c.user.Helper()
	var run regatta.JobRun
	c.user.must(json.Unmarshal([]byte(c.exits(status).stdout.String()), &run))
	return fmt.Sprint(run.Status.Succeeded, run.Status.Failed, " ", run.Status.FailedElements)
}

func (u *user) batch(text string, more ...string) *command {
	return u.start(text, append([]string{"run", "-", "-o", "json"}, more...)...)
}

func TestAnArrayKeepsItsLimitAndOnlyItsFailedElementsRunAgain(t *testing.T) {
	u := newUser(t)
	const script = `#!/bin/sh
#SBATCH --array=2-11:3,20%1 -J sweep
mkdir alone || echo overlap >> ran
echo $SLURM_ARRAY_TASK_ID >> ran; echo "out $PBS_ARRAY_INDEX"; echo "err $EHPC_ARRAY_TASK_ID" >&2
sleep 1000 &
rmdir alone; `
	first := u.batch(script + "case $SLURM_ARRAY_TASK_ID in 5|20) exit 3; esac")
	u.equal("the first run", first.counts(1), "3 2 5,20")
	u.contains(&first.stderr, "element 5 failed: exit code 3", "| err 5", "Failed: 5,20")
	u.contains(&u.batch(script+"true").exits(2).stderr, "--replace")
	u.equal("the rerun", u.batch(script+"true", "--rerun-failed").counts(0), "5 0 ")
	u.equal("what ran", u.lines("ran"), "[2 5 8 11 20 5 20]")
	outputs, _ := filepath.Glob(filepath.Join(u.dir, "slurm-*_20.out"))
	u.equal("an output file", u.lines(filepath.Base(outputs[0])), `["out 20" "err 20"]`)
	u.equal("the times that the logs have it", strings.Count(u.start("", "logs", "stdin").exits(0).stdout.String(), "[element 20] out 20"), 1)
}

func TestTextStaysTextInAJobRun(t *testing.T) {
	u := newUser(t)
	const odd = "it's \"$(HOME)\" $$ $HOME `id` \\\n #*"
	variables, _ := json.Marshal([]map[string]string{{"Name": "ODD", "Value": odd}, {"Name": "index", "Value": "mine"}})
	u.must(os.Mkdir(filepath.Join(u.dir, odd), 0o700))
	u.equal("the run", u.batch(jobTemplate(fmt.Sprintf(`arrayRequest: '1-2', variables: %q, packagePath: %q, stdoutRedirectPath: %[2]q, stderrRedirectPath: e/%%03a,
  commandLine: 'printf %%s "$ODD $index $more"; printf %%s "$$" | tr -d 0-9 >&2; printf ! >&2; echo kept > /data/$SLURM_ARRAY_TASK_ID'`, variables, odd))+
		jobRun("overrides: {variables: '[{Name:more,Value:a b}]'}, volumes: [{name: d, hostPath: {path: da ta}}], volumeMounts: [{name: d, mountPath: /data}]")).counts(0), "2 0 ")
	for file, want := range map[string]string{odd + "/" + odd + ".2": odd + " mine a b", odd + "/e/002": "!", "da ta/1": "kept\n"} {
		got, _ := os.ReadFile(filepath.Join(u.dir, file))
		u.equal(file, string(got), want)
	}
}

func TestTheNodesOfAnElementStartAgainTogether(t *testing.T) {
	u := newUser(t).alone() // it asks for the whole machine
	u.write("task", `#!/bin/sh
echo $SLURM_ARRAY_TASK_ID $SLURM_NODEID $SLURM_PROCID/$SLURM_NTASKS $OMP_NUM_THREADS $SLURM_JOB_NODELIST $(wc -l < $PBS_NODEFILE) >> seen`)
	run := u.batch(jobTemplate(`arrayRequest: '1-2', node: 2, task: 2, thread: 3, reRunable: true, commandLine: 'srun ./task; echo >> done$SLURM_ARRAY_TASK_ID;
  until test $(($(wc -l < done$SLURM_ARRAY_TASK_ID) % 2)) = 0; do sleep 0.02; done; test $SLURM_ARRAY_TASK_ID$SLURM_NODEID != 21'`) + jobRun("retries: 1"))
	u.equal("the run", run.counts(1), "1 1 2")
	seen := u.lines("seen")
	slices.Sort(seen)
	u.equal("the tasks", []any{len(seen), seen[:4]}, `[12 ["1 0 0/4 3 localhost,localhost 4" "1 0 1/4 3 localhost,localhost 4" "1 1 2/4 3 localhost,localhost 4" "1 1 3/4 3 localhost,localhost 4"]]`)
	u.contains(&run.stderr, "element 2, node 1 failed")
}

func TestATimeLimitIsForEachElementAndRetriesAreCounted(t *testing.T) {
	u := newUser(t)
	run := u.batch(jobTemplate(`arrayRequest: '1-3', clockTime: '3', reRunable: true, stdoutRedirectPath: 'o', commandLine: 'echo >> tries$EHPC_ARRAY_TASK_ID;
  case $EHPC_ARRAY_TASK_ID in 1) test -e saved || { trap "touch saved" TERM; sleep 1000 & wait; };; 2) false; esac'`))
	u.equal("the run", run.counts(1), "2 1 2")
	for element, want := range []int{2, 4, 1} {
		text, _ := os.ReadFile(filepath.Join(u.dir, fmt.Sprint("tries", element+1)))
		u.equal(fmt.Sprint("the tries of ", element+1), len(text), want)
	}
}

func TestAnEvictedElementRunsAgainUnlessItMayNot(t *testing.T) {
	for directive, want := range map[string]string{"--requeue": "1 0 ", "--no-requeue": "0 1 0"} {
		t.Run(directive, func(t *testing.T) {
			u := newUser(t)
			run := u.batch("#!/bin/sh\n#SBATCH " + directive + "\ntest -e tried && exit; echo yes > tried; exec sleep 1000")
			u.await("it runs", func() bool { return len(u.lines("tried")) > 0 })
			var pods corev1.PodList
			u.list(&pods)
			u.must(shared.client.SubResource("eviction").Create(u.Context(), &pods.Items[0], &policyv1.Eviction{}))
			u.equal("the run", run.counts(strings.Count(directive, "no-")), want)
		})
	}
}

func TestASuspendedOrInterruptedArrayCarriesOn(t *testing.T) {
	u := newUser(t)
	const script = "#PBS -J 1-3%1 -j oe\necho $PBS_ARRAY_INDEX >> ran; test $PBS_ARRAY_INDEX = 1 -o -e go || exec sleep 1000"
	run := u.batch("#!/bin/sh\n" + script)
	u.await("the second runs", func() bool { return len(u.lines("ran")) == 2 })
	u.start("", "suspend", "stdin").exits(0)
	u.await("it has stopped", func() bool { var pods corev1.PodList; u.list(&pods); return len(pods.Items) == 1 })
	u.start("", "resume", "stdin").exits(0)
	u.await("it runs again", func() bool { return len(u.lines("ran")) == 3 })
	u.must(run.Process.Signal(syscall.SIGINT))
	run.exits(130)
	u.write("go", "")
	u.equal("the run", []any{u.batch("#!/bin/sh\n" + script).counts(0), u.lines("ran")}, `["3 0 " [1 2 2 2 3]]`)
}

func TestAScriptGetsItsToolsAndFilesAndEndsWithoutItsStragglers(t *testing.T) {
	u := newUser(t).alone() // it may ask for the whole machine
	u.must(os.WriteFile(filepath.Join(u.dir, ".profile"), []byte("PATH=/usr/bin:/bin"), 0o600))
	u.env = []string{"HOME=" + u.dir}
	u.write("straggle", "#!/bin/sh\ntrap '' TERM; : > deaf; exec sleep 1000")
	u.batch("#!/bin/sh -l\n#PBS -N j -l nodes=1:ppn=2\necho in | srun cat; echo err >&2; ./straggle & until test -e deaf; do sleep 0.02; done").exits(0)
	for pattern, want := range map[string]string{"j.o*": "[in in]", "j.e*": "[err]"} {
		found, _ := filepath.Glob(filepath.Join(u.dir, pattern))
		u.equal(pattern, u.lines(filepath.Base(strings.Join(found, ""))), want)
	}
	u.contains(&u.batch(jobTemplate("commandLine: x, variables: '[{Name:REGATTA_STDOUT,Value:x}]'")).exits(2).stderr, "REGATTA_STDOUT is a reserved variable")
}
