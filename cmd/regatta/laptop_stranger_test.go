//go:build integration && laptop && linux

package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/regatta-ml/regatta/internal/local"
)

const ownerID, strangerID = 61001, 61002

// asUser runs a function on a thread that has only some user's rights, and that ends with it.
func asUser(id uintptr, do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		for _, call := range [][2]uintptr{{syscall.SYS_SETGROUPS, 0}, {syscall.SYS_SETRESGID, id}, {syscall.SYS_SETRESUID, id}} {
			if _, _, errno := syscall.RawSyscall(call[0], call[1], call[1], call[1]); errno != 0 {
				result <- fmt.Errorf("changing the user needs root: %s", errno.Error())
				return
			}
		}
		result <- do()
	}()
	return <-result
}

// startAsOwner runs a manifest as an ordinary user, with no umask, in a project and a state directory that are open to all.
func (u *user) startAsOwner(manifest string) *command {
	program, err := exec.LookPath("regatta")
	u.must(err)
	u.must(errors.Join(
		os.Chmod(filepath.Dir(u.dir), 0o755), os.Chmod(u.dir, 0o777), os.Mkdir(u.state, 0o777), os.Chmod(u.state, 0o777), os.Chown(u.state, ownerID, ownerID),
		exec.CommandContext(u.Context(), "install", "-m", "755", program, u.dir).Run(),
	))
	run := u.unhurried(manifest, "sh", "-c", `umask 0; exec ./regatta "$@"`, "sh", "run", "-")
	run.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: ownerID, Gid: ownerID}}
	u.must(run.Start())
	return run
}

func TestLaptopAnotherUserReachesNothing(t *testing.T) {
	u := newUser(t).alone()
	run := u.startAsOwner(experiment{script: "echo private @; echo $$$$ >> pids; exec sleep 1000"}.String())
	u.await("the trial runs", func() bool { return len(u.lines("pids")) == 1 || !running(int32(run.Process.Pid)) })
	defer u.interrupt(run)

	socket, err := os.Readlink(filepath.Join(u.state, local.MetricsSocket))
	u.must(err)
	var tried []string
	try := func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.Mode()&fs.ModeSymlink != 0 {
			return err
		}
		reach := func() (err error) {
			var c io.Closer
			if info.Mode()&fs.ModeSocket != 0 {
				c, err = new(net.Dialer).DialContext(u.Context(), "unix", path)
			} else {
				c, err = os.Open(path)
			}
			if err == nil {
				c.Close()
			}
			return err
		}
		if owner, stranger := asUser(ownerID, reach), asUser(strangerID, reach); owner != nil || !errors.Is(stranger, fs.ErrPermission) {
			t.Errorf("%s gave its owner %v, and another user %v", path, owner, stranger)
		}
		tried = append(tried, path)
		return nil
	}
	u.must(errors.Join(filepath.Walk(u.state, try), filepath.Walk(filepath.Dir(socket), try)))
	u.containsText(strings.Join(tried, " "), "etcd.sock", local.MetricsSocket, "main.log", local.IdentityFile, local.KubeconfigFile, "snap/db")

	// Asking the process for its ports also finds any that a new version of etcd or Kubernetes opens.
	sockets, err := (&process.Process{Pid: clusterOf(run)}).Connections()
	u.must(err)
	var answers []string
	for _, s := range sockets {
		if s.Status == "LISTEN" {
			u.equal("the address that is listened on", s.Laddr.IP, "127.0.0.1")
			answers = append(answers, u.answersToAStranger(s.Laddr.Port))
		}
	}
	slices.Sort(answers)
	u.equal("the answers of the API, the node and the port for commands", answers, []string{"401 401 401", "refused refused refused", "refused refused refused"})
}

// answersToAStranger asks one of the cluster's ports for objects, for its health and for a log, with no credential.
func (u *user) answersToAStranger(port uint32) string {
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	var answers []string
	for _, path := range []string{"/api/v1/pods", "/healthz", "/containerLogs/default/e/main"} {
		request, err := http.NewRequestWithContext(u.Context(), http.MethodGet, fmt.Sprintf("https://127.0.0.1:%d%s", port, path), nil)
		u.must(err)
		answers = append(answers, answerTo(client, request))
	}
	return strings.Join(answers, " ")
}
