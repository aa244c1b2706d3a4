//go:build slurm

// Package slurm compares Regatta with the real Slurm. make slurm-test runs it.
package slurm

import (
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/wait"
)

func run(t *testing.T, dir, stdin string, argv ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Log(argv, &stderr)
	}
	return string(out), err
}

func do(t *testing.T, dir, stdin string, argv ...string) string {
	t.Helper()
	out, err := run(t, dir, stdin, argv...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// jobNumber is all that may differ between the two.
var jobNumber = regexp.MustCompile(`^slurm-\d+`)

// files returns what a text leaves behind in a new directory with some others in it, when it is run.
func files(t *testing.T, text string, dirs []string, start func(dir string)) map[string]string {
	dir, found := t.TempDir(), map[string]string{}
	for _, name := range dirs {
		_ = os.Mkdir(filepath.Join(dir, name), 0o700) // a failure shows in the comparison
	}
	if err := os.WriteFile(filepath.Join(dir, "job.sh"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	start(dir)
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if name := strings.TrimPrefix(path, dir+"/"); err == nil && !entry.IsDir() && name != "job.sh" {
			data, _ := os.ReadFile(path)
			found[jobNumber.ReplaceAllString(name, "slurm-N")] = strings.ReplaceAll(string(data), dir, "DIR")
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func underSlurm(t *testing.T, script string, dirs ...string) map[string]string {
	return files(t, script, dirs, func(dir string) {
		id := strings.TrimSpace(do(t, dir, "", "sbatch", "--parsable", "job.sh"))
		err := wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, time.Minute, false, func(context.Context) (bool, error) {
			return do(t, dir, "", "squeue", "--noheader", "--jobs", id) == "", nil
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}

func underRegatta(t *testing.T, text string, dirs ...string) map[string]string {
	return files(t, text, dirs, func(dir string) { _, _ = run(t, dir, "", "regatta", "run", "--state", t.TempDir(), "job.sh") }) // some fail on purpose
}

func same(t *testing.T, slurm, regatta map[string]string, n int) {
	t.Helper()
	if diff := cmp.Diff(slurm, regatta); diff != "" || len(slurm) != n {
		t.Errorf("Slurm left %d files of %d: %q\n%s", len(slurm), n, slurm, diff)
	}
}

func TestTheSameScriptsGiveTheSameFiles(t *testing.T) {
	example, err := os.ReadFile("../../examples/sweep.sh")
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		script string
		files  int
	}{
		"example": {string(example), 8},
		"variables": {`#!/bin/bash
#SBATCH -J "my job" --array=2-7:2 -c 2 --mem=64 -N1 -n1 -p main
for name in SLURM_ARRAY_TASK_{ID,COUNT,MIN,MAX,STEP} SLURM_{JOB_NAME,JOB_USER,JOB_PARTITION,NNODES,JOB_NUM_NODES,NTASKS,NPROCS,TASKS_PER_NODE,NODEID,PROCID,LOCALID} \
	SLURM_{CPUS_PER_TASK,CPUS_ON_NODE,JOB_CPUS_PER_NODE,MEM_PER_NODE,SUBMIT_DIR,NODELIST,JOB_NODELIST} SLURMD_NODENAME; do echo "$name=${!name}"; done
echo to the same file >&2`, 3},
		"patterns and failures": {`#!/bin/sh -e
#SBATCH --array=0,3,10-11%1 --requeue --chdir=work
#SBATCH --output='a b/%x-%03a-%u-%%.out' --error=%a.err # a comment
echo "$SLURM_ARRAY_TASK_ID" | tee -a ../order
echo "$PWD" >&2
test "$SLURM_ARRAY_TASK_ID" != 3
echo reached`, 9},
		"tasks": {`#!/bin/bash
#SBATCH --array=1-2 --ntasks=2 --output=%a
scontrol show hostnames "$SLURM_JOB_NODELIST"
srun sh -c 'echo $SLURM_PROCID $SLURM_LOCALID of $SLURM_NTASKS' | sort
srun -n 1 echo once`, 2},
		"another interpreter": {`#!/usr/bin/perl -w
#SBATCH -a 5 --export=ALL,A=$HOME,B=2
print "$ENV{SLURM_ARRAY_TASK_ID} $ENV{A} $ENV{B} $$\n" =~ s/\d+$//r;`, 1},
	} {
		t.Run(name, func(t *testing.T) {
			dirs := []string{"work", "work/a b"}
			slurm := underSlurm(t, c.script, dirs...)
			same(t, slurm, underRegatta(t, c.script, dirs...), c.files)
			converted := do(t, "", do(t, "", c.script, "regatta", "convert", "-"), "regatta", "convert", "-")
			if !strings.Contains(c.script, "%x") { // standard input has no name
				same(t, slurm, underSlurm(t, converted, dirs...), c.files)
			}
		})
	}
}

func template(fields map[string]any) string {
	fields["jobTemplateName"] = "t"
	text, _ := json.Marshal(map[string]any{
		"apiVersion": "ehpc.alicloud.kubeform.com/v1alpha1", "kind": "JobTemplate", "metadata": map[string]string{"name": "t"}, "spec": map[string]any{"resource": fields},
	})
	return string(text)
}

func TestTextStaysTextInWhatConvertWrites(t *testing.T) {
	for _, odd := range []string{`it's "$(id)" $HOME, #1`, "two\nlines `id` \\ $x"} {
		variables, _ := json.Marshal([]map[string]string{{"Name": "ODD", "Value": odd}})
		manifest := template(map[string]any{
			"commandLine": `printf %s "$ODD"; printf e >&2`, "arrayRequest": "1-2", "variables": string(variables), "packagePath": odd, "stdoutRedirectPath": odd, "stderrRedirectPath": odd + "%a",
		})
		slurm := underSlurm(t, do(t, "", manifest, "regatta", "convert", "-"), odd)
		delete(slurm, "slurm-N_1.out")
		same(t, slurm, underRegatta(t, manifest, odd), 4)
		if got := slurm[odd+"/"+odd+".2"]; got != odd {
			t.Errorf("%q became %q", odd, got)
		}
	}
}

func TestSbatchTakesTheSameLimits(t *testing.T) {
	for want, fields := range map[string]map[string]any{
		"TimeLimit=00:02:00":    {"clockTime": "120"},
		"TimeLimit=00:05:00":    {"clockTime": "5:00"},
		"TimeLimit=15-00:49:00": {"clockTime": "360:48:50"}, // Slurm rounds up to a minute
		"ArrayTaskId=2,4,6,8%3 NumNodes=2-2 NumTasks=8 CPUs/Task=3 MinMemoryNode=3G TresPerNode=gres:gpu:2 Nice=2 Requeue=0 Partition=large WorkDir=/tmp StdOut=/tmp/o.4294967294": {
			"arrayRequest": "2-9:2%3", "node": 2, "task": 4, "thread": 3, "mem": "3gb", "gpu": 2, "priority": 7, "reRunable": false, "queue": "large", "packagePath": "/tmp", "stdoutRedirectPath": "o",
		},
	} {
		fields["commandLine"] = "true"
		id := strings.TrimSpace(do(t, t.TempDir(), do(t, "", template(fields), "regatta", "convert", "-"), "sbatch", "--parsable", "--hold"))
		job := do(t, "", "", "scontrol", "--oneliner", "show", "job", id)
		for setting := range strings.FieldsSeq(want) {
			if !strings.Contains(strings.ReplaceAll(job, "\n", " "), " "+setting+" ") {
				t.Errorf("%s is missing from %s", setting, job)
			}
		}
		do(t, "", "", "scancel", id)
	}
}
