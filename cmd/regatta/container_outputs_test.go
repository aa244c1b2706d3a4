//go:build integration && container

package main

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

func checkOutputsInImages(u engineUser) {
	manifest := newOutputHyperband("securityContext: {runAsUser: 1000}").withParameter(outputBudgetParameter)
	u.expectPromotedOutput(u.runInImages(bytes.NewBufferString(manifest), "-o", "json"))
}

// checkOutputsOfRoot has a user who is not root copy and delete the files that a container wrote as root with the mode 0600.
func checkOutputsOfRoot(u engineUser) {
	home := filepath.Join(u.home, "outputs")
	program, err := exec.LookPath("regatta")
	u.must(errors.Join(err, os.Mkdir(home, 0o700), os.Chown(home, nobody, nobody)))
	u.call("install", "-m", "755", program, home)
	const script = "./regatta run - --runtime container; ./regatta cp e:history; ./regatta delete e; cat history"
	cmd := exec.CommandContext(u.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = home, append(os.Environ(), "HOME="+home, "TMPDIR=/tmp", u.env[0])
	manifest := newOutputHyperband("").withParameter(outputBudgetParameter)
	cmd.Stdin = strings.NewReader(strings.ReplaceAll(manifest, "image: none", "image: "+testImage))
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	output, err := cmd.CombinedOutput()
	u.equal("the error", err, nil)
	u.containsText(string(output), "and 1 output directory", "1/1\n1/2\n")
}
