//go:build integration && container

package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// checkSentCode runs a script that the image lacks, as another user than the one who unpacks it.
func checkSentCode(u engineUser) {
	const script = `#!/bin/sh
set -e
test ! -e private; echo "$1" > train.sh.out
echo "rank $RANK of $WORLD_SIZE as $(id -u)"; echo "loss=$1`
	u.write("train.sh", script+`"`)
	u.write("private", "")
	u.write(".gitignore", "private")
	flags := strings.Fields("--runtime container --image " + testImage + " --code . --run-as 1234")
	tune := func() *command {
		search := strings.Fields("-p x=1,2 --minimize loss --trials 2 -o json -- ./train.sh {x}")
		return u.startWithCommand("tune", slices.Concat(flags, search)...)
	}
	first, _ := tune().result(0)
	u.equal("the succeeded trials", first.Status.TrialsSucceeded, 2)

	u.write("train.sh", script+`0"`)
	edited, _ := tune().result(0)
	bestLoss := edited.Status.CurrentOptimalTrial.Observation.Metrics[0].Min
	u.equal("the search after an edit", []any{edited.UID, edited.Status.TrialsOutdated, bestLoss}, []any{first.UID, 2, "10"})

	nodes := u.startWithCommand("run", slices.Concat(flags, strings.Fields("--nodes 2 -- ./train.sh 3"))...).exits(0)
	u.contains(&nodes.stderr, "rank 0 of 2 as 1234", "rank 1 of 2 as 1234")
	if _, err := os.Stat(filepath.Join(u.dir, "train.sh.out")); err == nil {
		u.Error("the script has written to the source directory")
	}
}
