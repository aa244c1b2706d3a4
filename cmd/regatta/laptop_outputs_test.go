//go:build integration && laptop && linux

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/regatta-ml/regatta/internal/local"
)

func TestLaptopRandomKillsLoseNoOutput(t *testing.T) {
	u := newUser(t).alone()
	random, trialCount := rand.New(rand.NewPCG(*killSeed, 1)), 3**killCount
	// Each attempt adds to the directory, and reports a value of its own. The last trials wait, so that the Experiment outlasts the kills.
	manifest := experiment{
		space: "parameterType: int, feasibleSpace: {min: 1, max: 99999}",
		spec:  fmt.Sprintf("algorithm: {algorithmName: random}, maxTrialCount: %d, parallelTrialCount: 3, maxFailedTrialCount: 0", trialCount),
		script: fmt.Sprintf(`echo $$$$ >> pids; echo $$$$ >> "$REGATTA_OUTPUT_DIR/attempts"; echo $KATIB_TRIAL_NAME $$$$ >> starts; sleep 0.1
test $(cut -d' ' -f1 starts | sort -u | wc -l) -lt %d || test -e go || exec sleep 1000
echo @.$$$$ > "$REGATTA_OUTPUT_DIR/model"; echo loss=@.$$$$`, trialCount),
	}.String()

	startupDuration := time.Second
	for range *killCount {
		startCount, startedAt := len(u.lines("starts")), time.Now()
		run := u.start(manifest, "run", "-")
		var clusterPID int32
		u.await("the cluster is started", func() bool { clusterPID = clusterOf(run); return clusterPID != 0 })
		maxDelay := startupDuration
		if random.IntN(3) > 0 {
			u.await("a trial starts", func() bool { return len(u.lines("starts")) > startCount })
			startupDuration, maxDelay = time.Since(startedAt), 400*time.Millisecond
		}
		time.Sleep(time.Duration(random.Int64N(int64(maxDelay)))) // This chooses the moment of the kill.
		for _, pid := range [][]int{{run.Process.Pid}, {int(clusterPID)}, {int(clusterPID), run.Process.Pid}}[random.IntN(3)] {
			u.must(syscall.Kill(pid, syscall.SIGKILL))
		}
		_ = run.Wait() // It was killed, or has lost its cluster.
		u.await("no process is left", func() bool { return len(u.alive()) == 0 && !running(clusterPID) })
		u.write("pids", "") // Their numbers may be reused.
	}

	u.write("go", "")
	_, trials := u.run(manifest, 0)
	u.equal("the numbers of trials and directories", []int{len(trials), len(u.listOutputDirectories())}, []int{trialCount, trialCount})
	readOutput := func(trialName, fileName string) string {
		content, err := os.ReadFile(filepath.Join(u.state, local.VolumesDir, u.namespace, "e-outputs", "e", trialName, fileName))
		u.must(err)
		return string(content)
	}
	for _, trial := range trials {
		u.equal("the model of "+trial.Name, readOutput(trial.Name, "model"), trial.Status.Observation.Metrics[0].Latest+"\n")
	}
	starts := u.lines("starts")
	for _, start := range starts {
		trialName, pid, _ := strings.Cut(start, " ")
		u.containsText("\n"+readOutput(trialName, "attempts"), "\n"+pid+"\n")
	}
	u.equal("that some attempts were interrupted", len(starts) > trialCount, true)
	t.Logf("%d trials took %d attempts", trialCount, len(starts))
}
