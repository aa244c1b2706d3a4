//go:build release

package release

import (
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

const module = "github.com/regatta-ml/regatta"

// fromGit returns the variables with which the go command takes the module's URL for this repository.
func fromGit(t *testing.T) (env []string, commit string) {
	return []string{
		"GOPRIVATE=" + module, "GOWORK=off", "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + must(filepath.Abs(root)) + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}, strings.TrimSpace(shell(t, root, "git rev-parse HEAD"))
}

func TestReleaseArchive(t *testing.T) {
	dir, dist := t.TempDir(), must(filepath.Abs(root+"/bin/dist"))
	shell(t, dist, "shasum -a 256 -c SHA256SUMS")
	shell(t, dir, `tar -xzf "$DIST"/*-`+runtime.GOOS+"-"+runtime.GOARCH+".tar.gz --strip-components 1", "DIST="+dist)
	followReadme(t, dir, dir)
}

func TestReleaseGoInstall(t *testing.T) {
	dir := withExamples(t)
	env, commit := fromGit(t)
	shell(t, dir, "go install "+module+"/cmd/regatta@"+commit, append(env, "GOBIN="+dir)...)
	contains(t, shell(t, dir, "./regatta version"), commit[:12])
	followReadme(t, dir, dir)
}

func TestReleaseLibrary(t *testing.T) {
	dir := t.TempDir()
	env, commit := fromGit(t)
	shell(t, root, `cp test/release/testdata/library.go "$DIR"`, "DIR="+dir)
	shell(t, dir, "go mod init example.com/library && go get "+module+"@"+commit+" && go mod tidy", env...)
	contains(t, shell(t, dir, "go run .", env...), "Experiment e may run 100 trials; the search suggests x=")
	compiled := shell(t, dir, "go list -deps .", env...)
	contains(t, compiled, module+"/search\n")
	if heavy := regexp.MustCompile(`(?m)^(k8s.io/(kubernetes|apiserver)|go.etcd.io|helm.sh|` + module + `/internal)/.*`).FindString(compiled); heavy != "" {
		t.Errorf("it compiles %s", heavy)
	}
}
