//go:build integration

package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/regatta-ml/regatta/internal/codearchive"
)

// startWithCommand puts the user's flags before args, which end with another program's arguments.
func (u *user) startWithCommand(subcommand string, args ...string) *command {
	u.Helper()
	return u.startExactly("", slices.Concat([]string{subcommand, "-n", u.namespace, "--state", u.state}, args)...)
}

func TestCommandRunsOnNodesAndAgainAfterAnEdit(t *testing.T) {
	u := newUser(t)
	u.must(os.Mkdir(filepath.Join(u.dir, "data"), 0o755))
	u.write("data/sample", "42")
	u.write("train.sh", `echo "$RANK/$WORLD_SIZE local=$LOCAL_RANK $TEXT $TOKEN $(cat "$1/sample") $2"`)
	u.start("{apiVersion: v1, kind: Secret, metadata: {name: hub}, stringData: {token: abc}}", "run", "-").exits(0)
	args := []string{
		"--nodes", "2", "--env", "TEXT=$(TOKEN)$$", "--secret", "TOKEN=hub/token", "--volume", "data=./data:/data:ro",
		"--", "sh", "train.sh", "/data", "$(RANK)",
	}
	u.contains(&u.startWithCommand("run", args...).exits(0).stderr, "0/2 local=0 $(TOKEN)$$ abc 42 $(RANK)", "1/2 local=0")
	u.write("train.sh", "echo edited; exit 3")
	u.contains(&u.startWithCommand("run", args...).exits(1).stderr, "This is a new run", "] edited")
}

func TestArchiveOfAManifestIsUnpackedAndCollected(t *testing.T) {
	u := newUser(t)
	u.write("train.sh", `#!/bin/sh
echo "$1" > written && echo "loss=$(cat written)"`)
	archive, err := codearchive.Pack(t.Context(), u.dir)
	u.must(err)
	u.must(os.Remove(filepath.Join(u.dir, "train.sh")))
	part := archive.Split()[0]
	u.must(shared.client.Create(t.Context(), &corev1.Secret{
		Namespace: u.namespace, Name: part.SecretName, Data: map[string][]byte{"archive": part.Data},
	}))
	manifest := experiment{values: "'7'", command: []string{"./train.sh", "@"}, spec: "code: {archive: {secrets: [" + part.SecretName + "]}}"}
	_, trials := u.run(manifest.String(), 0)
	u.equal("the metric", metric(trials[0]), "7 7 7")

	best := u.start("", "best", "e", "-o", "job").exits(0).stdout.String()
	u.contains(&u.start(best, "run", "-").exits(0).stderr, "loss=7")
	var secrets corev1.SecretList
	u.list(&secrets)
	u.equal("the number of owners", len(secrets.Items[0].OwnerReferences), 2)
	u.start("", "delete", "e", "e-best").exits(0)
	u.await("the Secret is collected", func() bool {
		u.list(&secrets)
		return len(secrets.Items) == 0
	})
}
