//go:build integration && scenario

package main

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// startTune runs regatta tune with some flags, which are split at spaces, on a command.
func (u *user) startTune(flags string, argv ...string) *command {
	u.Helper()
	global := []string{"tune", "-n", u.namespace, "--state", u.state}
	return u.startExactly("", slices.Concat(global, strings.Fields(flags), []string{"--"}, argv)...)
}

// listTrialRows returns the state, objective and first parameter of each trial of the newest Experiment, sorted.
func (u *user) listTrialRows() []string {
	u.Helper()
	records, err := csv.NewReader(strings.NewReader(u.start("", "trials", "-o", "csv").exits(0).stdout.String())).ReadAll()
	u.must(err)
	var rows []string
	for _, record := range records[1:] {
		rows = append(rows, strings.Join(record[1:4], ","))
	}
	slices.Sort(rows)
	return rows
}

func (u *user) listExperiments() []v1beta1.Experiment {
	u.Helper()
	var list v1beta1.ExperimentList
	u.list(&list)
	return list.Items
}

// listSortedRuns returns the lines that trials have appended to the file ran.
func (u *user) listSortedRuns() []string { return slices.Sorted(slices.Values(u.lines("ran"))) }

func TestScenarioEveryBudgetCanChangeEitherWay(t *testing.T) {
	u := newUser(t)
	tune := func(budgets string, status int) *command {
		return u.startTune("-p x=1..1000 --minimize loss --algorithm random "+budgets, "sh", "-c", "echo {x} >>ran; test ! -e down && echo loss={x}").exits(status)
	}
	for _, step := range []struct {
		budgets  string
		runCount int
	}{{"--trials 2", 2}, {"--trials 4", 4}, {"--trials 2", 4}, {"--trials 4 -j 2", 4}, {"--trials 5 --timeout 1h --max-failed 1", 5}} {
		u.contains(&tune(step.budgets, 0).stdout, "Best trial")
		u.equal("the runs after "+step.budgets, len(u.lines("ran")), step.runCount)
	}

	u.write("down", "")
	failed := tune("--trials 9 --max-failed 2", 1)
	u.contains(&failed.stdout, "Best trial", "regatta retry")
	u.equal("that the advice deletes results", strings.Contains(failed.stdout.String()+failed.stderr.String(), "--replace"), false)
	u.must(os.Remove(filepath.Join(u.dir, "down")))
	u.contains(&tune("--trials 9 --max-failed 5", 0).stdout, "Trials: 7 succeeded, 2 failed")
	u.contains(&tune("--trials 9 --rerun-failed", 0).stdout, "Trials: 9 succeeded, 2 failed")
	ran := u.lines("ran")
	u.equal("the points that ran again", ran[9:], ran[5:7])
	u.equal("the Experiments", len(u.listExperiments()), 1)
}

func TestScenarioATrialThatATimeoutKilledRunsAgain(t *testing.T) {
	u := newUser(t)
	tune := func(timeout string) *command {
		return u.startTune("-p x=1,2,3 --algorithm grid --trials 3 --minimize loss --timeout "+timeout, "sh", "-c", "test -e go || sleep 1000; echo loss={x}")
	}
	u.contains(&tune("2s").exits(1).stdout, "a longer --timeout")
	u.write("go", "")
	tune("1h").exits(0)
	rows := slices.DeleteFunc(u.listTrialRows(), func(row string) bool { return strings.HasPrefix(row, "Killed") })
	u.equal("the trials", rows, "[Succeeded,1,1 Succeeded,2,2 Succeeded,3,3]")
}

func TestScenarioARefusalNamesTheFieldThatDiffers(t *testing.T) {
	u := newUser(t)
	u.startTune("--name s -p x=1..2 --minimize loss", "echo", "loss={x}").exits(0)
	refused := u.startTune("--name s -p x=1..2 --minimize loss", "echo", "loss={x}", "more").exits(2)
	u.contains(&refused.stderr, ".command;", "another --name", "Its command is: echo loss={x}")
}

func TestScenarioRerunFailedTakesAManifest(t *testing.T) {
	u := newUser(t)
	manifest := experiment{values: "'1', '2'", script: "test -e up -o @ = 2 && echo loss=@", spec: "maxTrialCount: 2"}.String()
	u.run(manifest, 0)
	u.write("up", "")
	e, _ := u.start(manifest, "run", "-", "-o", "json", "--rerun-failed").result(0)
	u.equal("the best point", e.Status.CurrentOptimalTrial.ParameterAssignments, "[{x 1}]")
	u.equal("the trials", u.listTrialRows(), "[Failed,,1 Succeeded,1,1 Succeeded,2,2]")
}

func TestScenarioAWidenedSearchRanksWhatItInherits(t *testing.T) {
	u := newUser(t)
	narrow := experiment{name: "narrow", space: "parameterType: int, feasibleSpace: {min: 1, max: 4}", script: "d=@; echo $d >>ran; echo loss=$(((d-3)*(d-3)))"}
	wide := narrow
	wide.name, wide.space, wide.spec = "wide", "parameterType: int, feasibleSpace: {min: 1, max: 8}", "warmStart: {experiments: [narrow]}"
	u.run(narrow.String(), 0)
	u.contains(&u.start(wide.String(), "run", "-").exits(0).stdout, "(from the warm start)", "  loss=0\n", "  x=3\n")
	u.equal("the points", u.listSortedRuns(), "[1 2 3 4 5 6 7 8]")
}

func TestScenarioTheWinnerComesFromTheCurrentCode(t *testing.T) {
	u := newUser(t)
	tune := func(flags string) *command {
		return u.startTune("-p x=1..3 --minimize loss --trials 3 "+flags, "sh", "train.sh", "{x}").exits(0)
	}
	u.write("train.sh", `. ./model.sh; echo $1 >>ran; echo loss=$((loss + ${OFFSET:-0}))`)
	u.write("model.sh", `loss=$1`)
	u.contains(&tune("").stdout, "  loss=1\n")
	u.write("plot.sh", "It is not part of the code.")
	u.contains(&tune("").stderr, "already finished")

	u.write("model.sh", `loss=$((20 - $1))`)
	u.contains(&u.start("", "best").exits(0).stderr, "has changed since this result was measured")
	edited := tune("")
	u.contains(&edited.stderr, "train.sh, or a file that it uses, has changed", "--keep-results")
	u.contains(&edited.stdout, "  loss=17\n", "3 outdated")
	u.equal("the trials", u.listTrialRows(), "[Outdated,1,1 Outdated,2,2 Outdated,3,3 Succeeded,17,3 Succeeded,18,2 Succeeded,19,1]")

	u.env = []string{"OFFSET=100"}
	u.contains(&tune("").stdout, "  loss=117\n")
	u.contains(&tune("--keep-results").stdout, "  loss=1\n")
	u.contains(&tune("").stdout, "  loss=1\n")
	u.equal("the runs", len(u.lines("ran")), 9)
}

func TestScenarioAnEditDuringASearchOutdatesEarlierTrials(t *testing.T) {
	u := newUser(t)
	u.write("train.sh", `echo loss=$1; echo $1 >>ran; test $(wc -l <ran) = 1 || until test -e go; do sleep 0.02; done`)
	run := u.startTune("-p x=1..9 --minimize loss --trials 4", "sh", "train.sh", "{x}")
	u.await("the second trial runs", func() bool { return len(u.lines("ran")) == 2 })
	u.write("edited.sh", `echo loss=$((100 + $1))`)
	u.must(os.Rename(filepath.Join(u.dir, "edited.sh"), filepath.Join(u.dir, "train.sh")))
	u.write("go", "")
	u.contains(&run.exits(0).stderr, "The code has changed")
	u.contains(&run.stdout, "  loss=10"+u.listSortedRuns()[0]+"\n", "2 outdated")
}

func TestScenarioAnInterruptedTrialCountsForTheCodeThatItFinishesWith(t *testing.T) {
	u := newUser(t).alone()
	tune := func() *command { return u.startTune("-p x=1,2 --minimize loss", "sh", "train.sh", "{x}") }
	u.write("train.sh", `echo $1 >>ran; sleep 1000`)
	run := tune()
	u.await("a trial runs", func() bool { return len(u.lines("ran")) == 1 })
	u.must(run.Process.Signal(syscall.SIGINT))
	run.exits(130)
	u.write("train.sh", `echo $1 >>ran; echo loss=$1`)
	u.contains(&tune().exits(0).stdout, "Trials: 2 succeeded\n", "  loss=1\n")
}

func TestScenarioSearchesAreToldApartByTheirSpecs(t *testing.T) {
	u := newUser(t)
	flags, argv := "-p x=1..9 --minimize loss --trials ", []string{"sh", "-c", "echo {x} >>ran; echo loss={x}"}
	generated := u.startTune(flags+"1 --dry-run -o json", argv...).exits(0).stdout.String()
	_, name, _ := strings.Cut(generated, `"name": "`)
	name, _, _ = strings.Cut(name, `"`)

	u.startTune("-p x=20..29 --minimize loss --trials 1 --name "+name, argv...).exits(0)
	u.startTune(flags+"1", argv...).exits(0)
	u.equal("the Experiments, where another search has the generated name", len(u.listExperiments()), 2)

	// The first release gave names four digits.
	u.startTune("-p x=30..39 --minimize loss --trials 1 --aggregate best --name sh-0a1b", argv...).exits(0)
	u.contains(&u.startTune("-p x=30..39 --minimize loss --trials 2", argv...).exits(0).stdout, "experiment/sh-0a1b has succeeded")
	u.equal("the runs", len(u.lines("ran")), 4)
}

func TestScenarioADeletedTrialStaysDeleted(t *testing.T) {
	u := newUser(t)
	run := u.startTune("-p x=1..3 --minimize loss --trials 3", "sh", "-c", `echo $KATIB_TRIAL_NAME {x} >>ran; test $(wc -l <ran) != 1 || sleep 1000; echo loss={x}`)
	u.await("a trial runs", func() bool { return len(u.lines("ran")) == 1 })
	name, _, _ := strings.Cut(u.lines("ran")[0], " ")
	u.contains(&u.start("", "delete", "job/"+name).exits(2).stderr, "belongs to trial/"+name)
	u.contains(&u.start("", "delete", name).exits(0).stdout, "trial/"+name+" deleted")
	u.contains(&run.exits(0).stdout, "Trials: 2 succeeded\n")

	best := u.listExperiments()[0].Status.CurrentOptimalTrial.BestTrialName
	u.start("", "delete", best).exits(0)
	e := u.listExperiments()[0]
	u.equal("the result", []any{e.Finished(), e.Status.SucceededTrialList}, fmt.Sprintf("[true [%s]]", e.Status.CurrentOptimalTrial.BestTrialName))
	u.equal("the runs", len(u.lines("ran")), 3)
}
