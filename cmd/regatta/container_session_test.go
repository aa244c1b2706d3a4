//go:build integration && container

package main

import (
	"os"
	"path/filepath"

	"github.com/regatta-ml/regatta/internal/local"
)

// checkDetachedResume continues interrupted containers in the background, from a shell that names neither the runtime nor the engine.
func checkDetachedResume(u engineUser) {
	_, run, _ := u.hang()
	u.must(run.Process.Signal(os.Interrupt))
	run.exits(130)
	u.write("go", "")
	u.env = []string{local.EngineVariable + "="}
	u.contains(&u.start("", "resume", "--detach").exits(0).stderr, "in their images, through Podman")
	u.contains(&u.start("", "attach").exits(0).stdout, "Trials: 2 succeeded")

	detached := experiment{name: "detached", command: []string{"sh", "-c", "test -n \"$FROM_IMAGE\" && echo loss=@ # " + u.namespace}}
	u.env = []string{local.EngineVariable + "=podman"}
	u.runInImages(detached, "--detach").exits(0)
	u.await("the cluster has exited", func() bool {
		_, err := os.Stat(filepath.Join(u.state, local.AddressFile))
		return os.IsNotExist(err)
	})
	u.contains(&u.start("", "get", "detached").exits(0).stdout, "Trials: 1 succeeded")
	u.equal("the remaining containers", u.containers(), "[]")
}
