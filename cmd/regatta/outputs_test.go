//go:build integration

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/regatta-ml/regatta/internal/local"
)

// listOutputDirectories returns the names of the directories of the Experiment e, in the claim that Regatta names.
func (u *user) listOutputDirectories() (names []string) {
	entries, _ := os.ReadDir(local.State(u.state).Path(local.VolumesDir, u.namespace, "e-outputs", "e"))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestOutputDirectoriesFromTuneToDelete(t *testing.T) {
	u := newUser(t)
	u.write("train.sh", `echo "$1" > "$2/model"; echo "$3" > "$REGATTA_OUTPUT_DIR/name"; echo "loss=$1"`)
	tune := func(flags ...string) *command {
		return u.startExactly("", slices.Concat([]string{
			"tune", "-n", u.namespace, "--state", u.state, "--name", "e", "--param", "x=1..3", "--minimize", "loss", "-j", "2",
		}, flags, []string{"--", "sh", "train.sh", "{x}", "{output_dir}", "{trial}"})...).exits(0)
	}
	summary := tune().stdout.String()
	directory := strings.TrimSpace(u.start("", "best", "e", "-o", "dir").exits(0).stdout.String())
	best, all := filepath.Base(directory), u.listOutputDirectories()
	u.containsText(summary, "Best trial: "+best, "Output directory: "+directory)
	u.contains(&u.start("", "get", best).exits(0).stdout, "Output directory: "+directory)
	u.equal("the number of directories", len(all), 3)

	u.start("", "cp", "e").exits(0)
	u.start("", "cp", best+":model", "best.txt").exits(0)
	u.equal("the copies", slices.Concat(u.lines(best+"/name"), u.lines("best.txt")), []string{best, "1"})
	u.contains(&u.start("", "cp", "e:name", "best.txt").exits(2).stderr, "best.txt already exists")
	u.contains(&u.start("", "cp", "e:../x").exits(2).stderr, "not within the output directory")

	script := u.start("", "best", "e", "-o", "command").exits(0).stdout.String()
	rerun := exec.CommandContext(u.Context(), "sh", "-ec", script+"cat e-best.*/model")
	rerun.Dir = u.dir
	printed, err := rerun.CombinedOutput()
	u.equal("the output of the printed command", []any{string(printed), err}, []any{"loss=1\n1\n", nil})
	job := u.start("", "best", "e", "-o", "job").exits(0).stdout.String()
	u.equal("that the job mounts the winner's directory", strings.Contains(job, "subPath: e/"), false)
	u.start(job, "run", "-").exits(0)

	tune("--keep-best", "1")
	u.equal("the directories under --keep-best", u.listOutputDirectories(), []string{best})
	pruned := all[(slices.Index(all, best)+1)%len(all)]
	u.contains(&u.start("", "cp", pruned).exits(1).stderr, "was pruned")

	u.contains(&tune("--replace", "--keep-best", "2").stderr, "experiment/e: removed 3 trials and 1 output directory (13 B)")
	kept := u.listOutputDirectories()
	u.equal("the number of directories after --replace", len(kept), 2)
	u.contains(&u.start("", "delete", kept[0]).exits(0).stderr, "removed 1 output directory (13 B)")
	u.contains(&u.start("", "delete", "e").exits(0).stderr, "removed 2 trials and 1 output directory (13 B)")
	u.equal("the directories after the deletion", len(u.listOutputDirectories()), 0)
}

func TestOutputsOutliveAnExperimentThatKubectlDeletes(t *testing.T) {
	u := newUser(t)
	e, trials := u.run(experiment{script: `echo @ > "$REGATTA_OUTPUT_DIR/model"; echo loss=@`}.String(), 0)
	u.must(shared.client.Delete(u.Context(), e))
	u.start("", "cp", "e", "all").exits(0)
	u.equal("the copy", u.lines("all/"+trials[0].Name+"/model"), []string{"1"})
	u.contains(&u.start("", "delete", "e").exits(0).stderr, "experiment/e: removed 1 output directory (2 B)")
	u.equal("the remaining directories", len(u.listOutputDirectories()), 0)
}

// newOutputHyperband returns a search of two rungs, in which each trial appends its budget to the file history.
func newOutputHyperband(container string) experiment {
	return experiment{
		values: "'1', '2'", container: container, script: `umask 077; echo @/# >> "$REGATTA_OUTPUT_DIR/history"; echo loss=$((@ - 9 * #))`,
		spec: "outputs: {keepBest: 1}, algorithm: {algorithmName: hyperband, algorithmSettings: " +
			"[{name: resource_name, value: y}, {name: r_l, value: 2}, {name: eta, value: 2}]}",
	}
}

const outputBudgetParameter = "parameterType: int, feasibleSpace: {min: 1, max: 2}"

// expectPromotedOutput checks the result of a command that has run newOutputHyperband.
func (u *user) expectPromotedOutput(run *command) {
	u.Helper()
	e, _ := run.result(0)
	u.equal("the remaining directories", u.listOutputDirectories(), []string{e.Status.CurrentOptimalTrial.BestTrialName})
	u.start("", "cp", "e:history").exits(0)
	u.equal("the winner's history", u.lines("history"), []string{"1/1", "1/2"})
	u.equal("the notes", strings.Count(run.stderr.String(), "note:"), 0)
}

func TestAPromotionContinuesFromItsParentsOutput(t *testing.T) {
	u := newUser(t)
	// The node creates the directory for the metrics file, which is in the output directory, before the parent's files are copied.
	search := newOutputHyperband("")
	search.spec, search.script = search.spec+", metricsCollectorSpec: {collector: {kind: File}}", search.script+" > /var/log/katib/metrics.log"
	u.expectPromotedOutput(u.start(search.withParameter(outputBudgetParameter), "run", "-", "-o", "json"))
}
