//go:build integration && laptop && linux

package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/scheme"
	"github.com/regatta-ml/regatta/internal/local"
)

var (
	killSeed  = flag.Uint64("kill-seed", 1, "chooses what is killed, and when")
	killCount = flag.Int("kills", 100, "how many kills the Experiment has to survive")
)

// peek lists the trials if the user's cluster is up, and does not keep it so.
func (u *user) peek() ([]v1beta1.Trial, bool) {
	config, err := clientcmd.BuildConfigFromFlags("", local.State(u.state).Path(local.KubeconfigFile))
	if err != nil {
		return nil, false
	}
	var trials v1beta1.TrialList
	c, err := client.New(config, client.Options{Scheme: scheme.New()})
	if err != nil || c.List(u.Context(), &trials) != nil {
		return nil, false
	}
	return trials.Items, true
}

func TestLaptopRandomKillsLoseNoFinishedTrial(t *testing.T) {
	u := newUser(t).alone()
	random, budget := rand.New(rand.NewPCG(*killSeed, 0)), 3**killCount
	// Each start of a trial has a result of its own. The last ones wait, so that the Experiment outlasts the kills.
	manifest := experiment{
		space: "parameterType: int, feasibleSpace: {min: 1, max: 99999}",
		spec:  fmt.Sprintf("algorithm: {algorithmName: random}, maxTrialCount: %d, parallelTrialCount: 3, maxFailedTrialCount: 0", budget),
		script: fmt.Sprintf(`echo $$$$ >> pids; echo $KATIB_TRIAL_NAME @.$$$$ >> starts; echo loss=@.$$$$; sleep 0.1
test $(cut -d' ' -f1 starts | sort -u | wc -l) -lt %d || test -e go || exec sleep 1000; echo loss=@.$$$$`, budget),
	}.String()

	seen := map[string]string{} // the result of each trial that was seen to have finished
	look := func() bool {
		trials, up := u.peek()
		now := map[string]string{}
		for _, trial := range trials {
			if trial.Finished() {
				now[trial.Name] = fmt.Sprint(trial.UID, " ", trial.State(), " ", metric(trial))
			}
		}
		for name, result := range seen {
			if up && now[name] != result {
				t.Fatalf("%s had finished as %q, and is now %q", name, result, now[name])
			}
		}
		if up {
			seen = now
		}
		return up
	}
	startUp, early := time.Second, *killCount/8
	for i := range *killCount {
		before, began := len(u.lines("starts")), time.Now()
		run := u.start(manifest, "run", "-")
		var cluster int32
		u.await("the cluster is started", func() bool { cluster = clusterOf(run); return cluster != 0 || !running(int32(run.Process.Pid)) })
		switch share := random.Float64(); {
		case i < early: // through the very first start, in which etcd forms and the kinds are installed
			time.Sleep(time.Duration(float64(startUp) * (float64(i) + share) / float64(early)))
		case random.IntN(3) == 0:
			time.Sleep(time.Duration(float64(startUp) * share))
		default:
			u.await("a trial starts", func() bool { return len(u.lines("starts")) > before || !running(int32(run.Process.Pid)) })
			startUp = time.Since(began)
			look()
			time.Sleep(time.Duration(share * float64(400*time.Millisecond)))
		}
		if cluster == 0 || !running(int32(run.Process.Pid)) {
			_ = run.Wait() // it has said why
			log, _ := os.ReadFile(local.State(u.state).Path(local.ClusterLog))
			t.Fatalf("after %d kills, the command ended by itself:\n%s%s%s", i, &run.stderr, &run.stdout, log)
		}
		victims := [][]int{{run.Process.Pid}, {int(cluster)}, {int(cluster), run.Process.Pid}}[random.IntN(3)]
		for _, pid := range victims {
			u.must(syscall.Kill(pid, syscall.SIGKILL))
		}
		_ = run.Wait() // it was killed, or has lost its cluster
		u.await("no process is left", func() bool { return len(u.alive()) == 0 && !running(cluster) })
		u.write("pids", "") // their numbers may be given out again
	}

	u.write("go", "")
	e, trials := u.run(manifest, 0)
	u.equal("the budget", []any{len(trials), e.Status.TrialsSucceeded}, []any{budget, budget})
	last := map[string]string{}
	for _, line := range u.lines("starts") {
		name, result, _ := strings.Cut(line, " ")
		last[name] = result
	}
	u.equal("the trials that ever started", len(last), budget)
	for _, trial := range trials {
		x := last[trial.Name]
		u.equal("the result of "+trial.Name, []any{metric(trial), trial.Status.FailedAttempts}, []any{x + " " + x + " " + x, 0})
		if result, ok := seen[trial.Name]; ok {
			u.equal("what became of "+trial.Name, fmt.Sprint(trial.UID, " ", trial.State(), " ", metric(trial)), result)
		}
	}
	u.equal("that some trials finished between the kills", len(seen) > 0, true)
	t.Logf("%d trials were seen finished between the kills; %d took %d starts", len(seen), budget, len(u.lines("starts")))
}
