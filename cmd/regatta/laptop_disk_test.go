//go:build integration && laptop && linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/regatta-ml/regatta/internal/local"
)

const diskIsFull = "is full; nothing finished is lost, so free some space"

// onSmallDisk moves the user's state to a file system of its own, which is the directory disk.
func (u *user) onSmallDisk() *user {
	u.Helper()
	own, _ := os.Readlink("/proc/self/ns/mnt")
	if parent, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", os.Getppid())); own == parent {
		u.Fatal("this test mounts a file system, so it needs root and a mount namespace of its own; run make laptop-test")
	}
	disk := filepath.Join(u.dir, "disk")
	u.must(errors.Join(os.Mkdir(disk, 0o700), syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=64m")))
	u.Cleanup(func() { u.must(syscall.Unmount(disk, syscall.MNT_DETACH)) })
	u.state = filepath.Join(disk, "state")
	return u
}

// fill takes all of the disk but some bytes.
func (u *user) fill(spare int64) {
	u.Helper()
	file, err := os.Create(filepath.Join(u.dir, "disk", "filler"))
	u.must(err)
	defer file.Close()
	var size int64
	for block := make([]byte, 1<<20); err == nil; {
		var n int
		n, err = file.Write(block)
		size += int64(n)
	}
	u.equal("that the disk is full", errors.Is(err, syscall.ENOSPC), true)
	if spare > 0 {
		u.must(file.Truncate(size - spare))
	}
}

func (u *user) free() { u.must(os.Remove(filepath.Join(u.dir, "disk", "filler"))) }

// finishes runs a manifest whose trials each report their x, and checks that all do.
func (u *user) finishes(manifest string, count int) {
	u.Helper()
	e, trials := u.run(manifest, 0)
	u.equal("the budget", []any{len(trials), e.Status.TrialsSucceeded}, []any{count, count})
	for _, trial := range trials {
		x := valueOf(trial)
		u.equal("the result of "+trial.Name, []any{metric(trial), trial.Status.FailedAttempts}, []any{x + " " + x + " " + x, 0})
	}
}

func TestLaptopADiskThatIsFullAtTheStart(t *testing.T) {
	u := newUser(t).onSmallDisk()
	manifest := experiment{script: "echo @ >> ran; echo loss=@"}.String()
	// Each amount gets further: to the format file, the key, etcd's database and its log.
	for _, spare := range []int64{0, 4 << 10, 16 << 10, 2 << 20} {
		u.fill(spare)
		run := u.start(manifest, "run", "-")
		u.equal("that the command failed", run.Wait() != nil, true)
		u.contains(&run.stderr, diskIsFull)
		u.free()
	}
	u.finishes(manifest, 1)
	u.must(os.Remove(filepath.Join(u.state, local.ClusterLog))) // The next start would truncate it, which can free enough space.
	u.fill(0)
	u.contains(&u.start("", "get").exits(1).stderr, diskIsFull)
	u.free()
	u.finishes(manifest, 1)
	u.equal("what ran", u.lines("ran"), "[1]")
}

func TestLaptopADiskThatFillsUnderATrial(t *testing.T) {
	const wait = `echo @ >> ran; test @ != 3 || until test -e go; do sleep 0.02; done; `
	for name, e := range map[string]experiment{
		// The log's first block has room for a value, but not for the one that replaces it.
		"log": {script: wait + `printf 'loss=-1\r%9000s\r' ''; echo loss=@`},
		"metrics-file": {
			script: wait + `{ printf '%9000s\n' ''; echo loss=@; } >> /var/log/katib/metrics.log 2>/dev/null; true`,
			spec:   "metricsCollectorSpec: {collector: {kind: File}},",
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t).onSmallDisk()
			e.values, e.spec = "'1', '2', '3', '4'", e.spec+" parallelTrialCount: 1"
			run := u.start(e.String(), "run", "-")
			u.await("the trial waits", func() bool { return slices.Contains(u.lines("ran"), "3") })
			u.fill(4 << 10)
			u.write("go", "")
			u.contains(&run.exits(1).stderr, diskIsFull)
			u.free()
			u.finishes(e.String(), 4)
			u.equal("what ran", slices.Sorted(slices.Values(u.lines("ran"))), "[1 2 3 3 4]")
		})
	}
}

func TestLaptopADiskThatFillsUnderEtcd(t *testing.T) {
	u := newUser(t).onSmallDisk()
	manifest := experiment{values: "'1', '2'", script: "echo loss=@"}.String()
	u.finishes(manifest, 2)
	up := u.start("", "up")
	u.await("it is up", func() bool { return up.stdout.String() != "" })
	u.fill(0)
	large := func(i int) string {
		return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}, data: {a: %s}}", i, strings.Repeat("x", 900_000))
	}
	stored := 0
	for ; u.start(large(stored), "run", "-").Wait() == nil; stored++ {
		if stored > 64 {
			t.Fatal("more has been stored than the disk holds")
		}
	}
	u.contains(&up.exits(1).stderr, diskIsFull)
	u.free()
	connection, err := local.Connect(u.Context(), local.State(u.state), func(string) {})
	u.must(err)
	defer connection.Close()
	for i := range stored {
		u.must(kubernetes.NewForConfigOrDie(connection.Config).CoreV1().ConfigMaps(u.namespace).Delete(u.Context(), fmt.Sprint("c", i), metav1.DeleteOptions{}))
	}
	u.contains(&u.start(manifest, "run", "-").exits(0).stderr, "has already finished")
	u.finishes(manifest, 2)
}

func TestLaptopAReadOnlyStateDirectory(t *testing.T) {
	u := newUser(t).onSmallDisk()
	manifest := experiment{script: "echo loss=@"}.String()
	remount := func(flags uintptr) {
		u.await("nothing is open for writing", func() bool { return syscall.Mount("", filepath.Dir(u.state), "", syscall.MS_REMOUNT|flags, "") == nil })
	}
	remount(syscall.MS_RDONLY)
	u.contains(&u.start(manifest, "run", "-").exits(2).stderr, "cannot be created", "read-only", "--state")
	remount(0)
	u.finishes(manifest, 1)
	remount(syscall.MS_RDONLY)
	u.contains(&u.start("", "get").exits(1).stderr, "cannot be written", "read-only", "give --state a copy")
	remount(0)
	u.contains(&u.start("", "best", "e").exits(0).stdout, "loss=1")
}
