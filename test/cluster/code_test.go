//go:build cluster

package cluster

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// sentScript fails unless it has its archive without the ignored file, a writable directory and enough shared memory.
const sentScript = `#!/bin/sh
set -e
test ! -e private; echo "$1" > lib/written; head -c 70000000 /dev/zero > /dev/shm/batch
if [ "$RANK" = 0 ]; then echo "master got $(nc -l -p "$MASTER_PORT" < /dev/null)"; fi
if [ "$RANK" = 1 ]; then until echo "$TOKEN $TEXT $(id -u)" | nc "$MASTER_ADDR" "$MASTER_PORT"; do sleep 1; done; fi
echo "loss=$(cat lib/written)$(cat lib/suffix.sh)"
`

// checkSentCode runs a script that the image lacks, in a namespace with the restricted Pod Security Standard.
func checkSentCode(u *user) {
	u.kubectl("label", "namespace", u.namespace, "pod-security.kubernetes.io/enforce=restricted")
	directory := u.TempDir()
	writeFile := func(name, content string) {
		path := filepath.Join(directory, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			u.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
			u.Fatal(err)
		}
	}
	for name, content := range map[string]string{"train.sh": sentScript, "lib/suffix.sh": "", "private": "", ".gitignore": "private"} {
		writeFile(name, content)
	}
	getArguments := func(subcommand, flags string) []string {
		common := []string{subcommand, "-n", u.namespace, "--image", "busybox:local", "--code", directory, "--run-as", "1234"}
		return slices.Concat(common, strings.Fields(flags))
	}
	tune := getArguments("tune", "--name sent -p x=1,2 --minimize loss --trials 2 -j 2 -- ./train.sh {x}")
	u.contains(u.do("", "regatta", tune...), "Trials: 2 succeeded")
	writeFile("README.md", "text")
	u.contains(u.do("", "regatta", tune...), "Trials: 2 succeeded\n")
	writeFile("lib/suffix.sh", "0")
	u.contains(u.do("", "regatta", tune...), "2 outdated by a change to the code")
	u.equal("the best value", u.field("experiment/sent", ".status.currentOptimalTrial.observation.metrics[0].min"), "10")
	u.run(text(u.do("", "regatta", "best", "-n", u.namespace, "sent", "-o", "job")))
	u.contains(u.do("", "regatta", "logs", "-n", u.namespace, "sent-best"), "loss=10")

	nodes := getArguments("run", "--name nodes --nodes 2 --secret TOKEN=hub/token --env TEXT=$(HOME) -- ./train.sh 3")
	output, status := u.try("", "regatta", nodes...)
	u.equal("the exit status with no Secret", status, 2)
	u.contains(output, "there is no Secret hub")
	u.kubectl("create", "secret", "generic", "hub", "--from-literal=token=abc")
	u.do("", "regatta", nodes...)
	u.contains(u.do("", "regatta", "logs", "-n", u.namespace, "nodes"), "master got abc $(HOME) 1234", "worker-0] loss=30")

	u.do("", "regatta", "delete", "-n", u.namespace, "sent", "sent-best", "nodes")
	u.await("only the user's Secret remains", func() bool { return u.kubectl("get", "secrets", "-o", "name") == "secret/hub" })
}
