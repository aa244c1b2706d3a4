//go:build integration && laptop && linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/regatta-ml/regatta/internal/local"
)

// withClaim has its trials note their x in a claim, and the second hang until the file go is there.
var withClaim = experiment{
	values: "'1', '2'", spec: "parallelTrialCount: 1",
	script:    `echo @ >> pids; test $(wc -l < pids) = 1 || test -e go || exec sleep 1000; echo @ >> /data/xs; echo in $PWD; echo loss=@`,
	container: "volumeMounts: [{name: data, mountPath: /data}]", pod: "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]",
}.String()

// in returns the user in another project directory.
func (u *user) in(dir string) *user {
	there := *u
	there.dir = dir
	return there.alone()
}

func (u *user) claimed() []string {
	return u.lines(filepath.Join(".regatta", local.VolumesDir, u.namespace, "data", "xs"))
}

func (u *user) interrupt(run *command) {
	u.Helper()
	u.must(run.Process.Signal(os.Interrupt))
	run.exits(130)
}

func TestLaptopAMovedProjectCarriesOn(t *testing.T) {
	u := newUser(t)
	old, moved := u.in(filepath.Join(u.dir, "old")), u.in(filepath.Join(u.dir, "it's moved"))
	u.must(os.Mkdir(old.dir, 0o700))
	old.write("array.sh", "#!/bin/sh\n#SBATCH --array=1-2%1\necho >> elements; test $SLURM_ARRAY_TASK_ID = 1 || test -e go || exec sleep 1000\necho in $PWD from $SLURM_SUBMIT_DIR\n")
	run, array := old.start(withClaim, "run", "-"), old.start("", "run", "array.sh")
	u.await("both hang", func() bool {
		elements, _ := os.ReadFile(filepath.Join(old.dir, "elements"))
		return len(old.lines("pids")) == 2 && len(elements) == 2
	})
	u.interrupt(run)
	u.interrupt(array)

	u.must(os.Rename(old.dir, moved.dir))
	moved.write("go", "")
	moved.finishes(withClaim, 2)
	u.equal("the lines in the claim", len(moved.claimed()), 2)
	u.contains(&moved.start("", "logs", "e").exits(0).stdout, "in "+old.dir, "in "+moved.dir)
	moved.start("", "run", "array.sh").exits(0)
	u.contains(&moved.start("", "logs", "array").exits(0).stdout, "in "+old.dir, "in "+moved.dir+" from "+moved.dir)
	_, err := os.Stat(old.dir)
	u.equal("that nothing has come back at the old place", os.IsNotExist(err), true)
}

func TestLaptopAProjectMovedWhileItRunsStops(t *testing.T) {
	u := newUser(t)
	old, moved := u.in(filepath.Join(u.dir, "old")), u.in(filepath.Join(u.dir, "moved"))
	u.must(os.Mkdir(old.dir, 0o700))
	mover := experiment{
		values: "'1', '2', '3'", spec: "parallelTrialCount: 1",
		script: `echo @ >> xs; test $(wc -l < xs) != 2 || mv ../old ../moved; echo loss=@`,
	}.String()
	u.contains(&old.start(mover, "run", "-").exits(1).stderr, "has been moved", "in its new place")
	_, err := os.Stat(old.dir)
	u.equal("that nothing has come back at the old place", os.IsNotExist(err), true)
	moved.finishes(mover, 3)
	u.equal("the runs, with the one that was cut short", len(moved.lines("xs")), 4)
}

func TestLaptopACopyOfARunningProjectIsOnItsOwn(t *testing.T) {
	u := newUser(t)
	original, copied := u.in(filepath.Join(u.dir, "original")), u.in(filepath.Join(u.dir, "copy"))
	u.must(os.Mkdir(original.dir, 0o700))
	run := original.start(withClaim, "run", "-")
	u.await("the second trial is seen to hang", func() bool {
		return len(original.lines("pids")) == 2 && strings.Contains(original.start("", "trials", "e").exits(0).stdout.String(), "Running")
	})
	u.must(exec.CommandContext(u.Context(), "cp", "-a", original.dir, copied.dir).Run())

	copied.write("go", "")
	copied.finishes(withClaim, 2)
	copied.start("", "delete", "e").exits(0)
	u.equal("the lines in each claim", []int{len(original.claimed()), len(copied.claimed())}, "[1 2]")
	_, err := os.Stat(filepath.Join(original.state, local.MetricsSocket))
	u.must(err)
	u.contains(&original.start("", "trials", "e").exits(0).stdout, "Succeeded", "Running")
	u.interrupt(run)
}

func TestLaptopAVeryDeepProject(t *testing.T) {
	u := newUser(t)
	level := strings.Repeat("d", 99) + "/"
	deep := u.in(filepath.Join(u.dir, strings.Repeat(level, 34)))
	u.must(os.MkdirAll(deep.dir, 0o700))
	deep.write("go", "")
	deep.finishes(withClaim, 2)
	u.contains(&deep.start("", "logs", "e").exits(0).stdout, "loss=2")

	deep.state = filepath.Join(deep.dir, strings.Repeat(level, 5))
	u.contains(&deep.start(withClaim, "run", "-").exits(2).stderr, "leaves no room", "--state")
}
