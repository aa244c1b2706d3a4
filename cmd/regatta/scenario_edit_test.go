//go:build integration && scenario

package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"mvdan.cc/sh/v3/shell"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

func TestScenarioEditedSearchContinuesWithItsTrials(t *testing.T) {
	u := newUser(t)
	u.write("train.sh", "echo $1,$2 >>ran; echo loss=$((20 - $1 + $2))\n")
	const common = " --minimize loss --algorithm grid -j 2 "
	first := u.startTune("-p x=1..3 --start x=1"+common+"--trials 3", "sh", "train.sh", "{x}", "0").exits(0)
	u.contains(&first.stdout, "Gain: 2 (10.5%) over the start point", "--param x=1..6", "--trials 13")

	_, advice, _ := strings.Cut(first.stdout.String(), "\n  regatta ")
	arguments, err := shell.Fields(advice, nil)
	u.must(err)
	widened := u.startExactly("", arguments...).exits(0)
	u.contains(&widened.stderr, "x=1..6 (was 1..3); 3 trials carry over")
	u.equal("the runs", u.listSortedRuns(), "[1,0 2,0 3,0 4,0 5,0 6,0]")

	name := u.listExperiments()[0].Name
	narrowed := u.startTune("-p x=4..5 -p y=0,1 --name "+name+common+"--trials 20", "sh", "train.sh", "{x}", "{y}").exits(0)
	u.contains(&narrowed.stderr, "y=0,1 (new; earlier trials ran with 0); 6 trials carry over, 4 of them outside")
	u.contains(&narrowed.stdout, "x=6 is outside its current range")
	u.equal("the new runs", slices.Sorted(slices.Values(u.lines("ran")[6:])), "[4,1 5,1]")
	u.contains(&u.start("", "best", "-o", "flags").exits(0).stdout, "6 0")
	u.contains(&u.start("", "get", name).exits(0).stdout, "Command: sh train.sh {x} {y}\nRanges:\n  x=4..5\n  y=0,1\n")

	u.startTune("-p x=4..5 --name "+name+common+"--trials 20", "sh", "train.sh", "{x}", "2").exits(0)
	u.equal("the runs with a fixed value", slices.Sorted(slices.Values(u.lines("ran")[8:])), "[4,2 5,2]")
	u.equal("the Experiments", len(u.listExperiments()), 1)
}

func TestScenarioKilledAndFailedTrialsRunAgainOnlyOnRequest(t *testing.T) {
	u := newUser(t)
	u.write("train.sh", "echo $1 >>ran; echo loss=$1\nif test -e broken; then case $1 in 2) exit 3;; 3) exec sleep 600;; esac; fi\n")
	u.write("broken", "")
	startSearch := func(budget string) *command {
		return u.startTune("--name s -p x=1..4 --minimize loss --algorithm grid -j 4 --trials "+budget, "sh", "train.sh", "{x}")
	}
	search := startSearch("4")
	u.await("all trials to start", func() bool { return len(u.lines("ran")) == 4 })
	var trials v1beta1.TrialList
	u.list(&trials)
	killedName := u.byValue(trials.Items, "3").Name
	u.contains(&u.start("", "kill", killedName).exits(0).stdout, killedName+" killed")
	u.contains(&search.exits(0).stdout, "2 succeeded, 1 failed, 1 killed")

	u.must(os.Remove(filepath.Join(u.dir, "broken")))
	startSearch("5").exits(0)
	u.equal("the runs under a higher budget", len(u.lines("ran")), 4)
	u.contains(&u.start("", "retry", "s").exits(0).stdout, "3 succeeded")
	u.contains(&u.start("", "retry", killedName).exits(0).stdout, "4 succeeded")
	u.equal("the points that ran again", u.lines("ran")[4:], "[2 3]")
}

func TestScenarioServerAcceptsOnlyEditsOfTheSpace(t *testing.T) {
	u := newUser(t)
	u.startTune("--name s -p x=1..4 -p y=1..4 --minimize loss --trials 1", "echo", "loss={x}", "{y}").exits(0)
	e := u.listExperiments()[0]
	formatParameters := func(names ...string) string {
		for i, name := range names {
			names[i] = `{"name": "` + name + `", "parameterType": "int", "feasibleSpace": {"min": 1, "max": 9}}`
		}
		return `"parameters": [` + strings.Join(names, ", ") + "]"
	}
	const (
		rerun    = `"rerun": 1, `
		otherJob = `, "trialTemplate": {"trialSpec": {"spec": {"backoffLimit": 1}}}`
		points   = `"warmStart": {"points": [{"parameterAssignments": [{"name": "x", "value": "1"}, {"name": "y", "value": "1"}]}]}`
	)
	for fields, isAllowed := range map[string]bool{
		formatParameters("x", "y"):                         false,
		rerun + formatParameters("x", "y"):                 true,
		rerun + formatParameters("x"):                      false,
		rerun + formatParameters("x", "y") + otherJob:      false,
		rerun + formatParameters("x", "y", "z") + otherJob: true,
		rerun + formatParameters("x", "y", "z") + `, "trialTemplate": {"primaryContainerName": "other"}`: false,
		points:         false,
		rerun + points: true,
		rerun + `"warmStart": {"experiments": ["other"]}`: false,
	} {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"spec": {`+fields+`}}`))
		err := shared.client.Patch(u.Context(), e.DeepCopy(), patch, client.DryRunAll)
		if isAllowed && err != nil || !isAllowed && !apierrors.IsInvalid(err) {
			t.Errorf("%s gave the error %v; isAllowed is %v", fields, err, isAllowed)
		}
	}
}
