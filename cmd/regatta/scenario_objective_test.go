//go:build integration && scenario

package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/regatta-ml/regatta/internal/metrics/sidecar"
)

func TestScenarioTheValidationLossRanksTrials(t *testing.T) {
	u := newUser(t)
	u.write("a.log", "Epoch 3 | Train loss: 0.4 | Val loss: 0.45\n")
	u.write("b.log", "Epoch 3 | Train loss: 0.01 | Val loss: 0.8\n")
	run := u.startTune("-p run=a,b --minimize loss", "cat", "{run}.log").exits(0)
	u.contains(&run.stderr, `loss is read from "Val loss", and not "Train loss", in this line:`+"\n  | Epoch 3 | Train loss")
	u.contains(&run.stdout, "  loss=0.45\n", "  run=a\n", `Note: loss is read from "Val loss".`)
}

func TestScenarioACorrectedNameTrainsNothingAgain(t *testing.T) {
	for name, c := range map[string]struct {
		output, wrong, right, hint string // Flags are separated by |.
		runCount                   int
	}{
		"missing":   {"error: $1 speed: 3", "--minimize|loss", "--minimize|error", `The output reports "error", "speed"`, 3},
		"ambiguous": {"actor loss: $1, critic loss: 9$1", "--minimize|loss", "--minimize|actor loss", `"actor loss", "critic loss"`, 1},
		"regex":     {"we scored about $1 today", "--minimize|score", `--minimize|score|--metric-regex|about (\d+)`, "--metric-regex", 3},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.write("train.sh", `echo $1 >>ran; echo "`+c.output+`"`)
			tune := func(flags string) *command {
				args := []string{"tune", "-n", u.namespace, "--state", u.state, "-p", "x=1..5"}
				args = append(args, strings.Split(flags, "|")...)
				return u.startExactly("", append(args, "sh", "train.sh", "{x}")...)
			}
			u.contains(&tune(c.wrong).exits(1).stdout, c.hint)
			u.equal("the runs before the search stopped", len(u.lines("ran")), c.runCount)
			u.contains(&tune(c.right).exits(0).stdout, "Trials: 5 succeeded\n", "=1\nParameters:\n  x=1\n")
			u.equal("the runs", u.listSortedRuns(), "[1 2 3 4 5]")
		})
	}
}

func TestScenarioANameInAFileIsCorrectedWithoutTraining(t *testing.T) {
	encodeEvent := func(scalar float32) string {
		value := binary.LittleEndian.AppendUint32([]byte("\x0a\x05error\x15"), math.Float32bits(scalar))
		return string(sidecar.FrameRecord(fmt.Appendf(nil, "\x2a%c\x0a%c%s", len(value)+2, len(value), value)))
	}
	for file, contents := range map[string][2]string{
		"history.csv":         {"epoch,error\n1,9\n2,1\n", "epoch,error\n1,5\n2,2\n"},
		"events.out.tfevents": {encodeEvent(9) + encodeEvent(1), encodeEvent(5) + encodeEvent(2)},
	} {
		t.Run(file, func(t *testing.T) {
			u := newUser(t)
			u.write("1.in", contents[0])
			u.write("2.in", contents[1])
			tune := func(name string) *command {
				return u.startTune("-p x=1,2 --metrics-from "+file+" --minimize "+name, "sh", "-c", "echo {x} >>ran; cp {x}.in "+file)
			}
			u.contains(&tune("loss").exits(1).stdout, `"error"`)
			u.contains(&tune("error").exits(0).stdout, "  error=1\n", "  x=1\n")
			u.equal("the runs", u.listSortedRuns(), "[1 2]")
		})
	}
}

func TestScenarioOneLuckyBatchDoesNotDecide(t *testing.T) {
	u := newUser(t)
	u.write("train.sh", `echo $1 >>ran; i=0
while [ $i -lt 300 ]; do
	i=$((i + 1))
	if [ $1 = 7 -a $i = 170 ]; then echo loss=0.01; else echo loss=0.$1$((i * i % 7)); fi
done
echo loss=0.$((10 - $1))`)
	for _, step := range [][2]string{{"auto", "4"}, {"best", "7"}, {"mean:20", "4"}, {"last", "7"}} {
		run := u.startTune("-p x=4,7 --minimize loss --aggregate "+step[0], "sh", "train.sh", "{x}").exits(0)
		u.contains(&run.stdout, "  x="+step[1]+"\n")
	}
	u.equal("the runs", u.listSortedRuns(), "[4 7]")
}

func TestScenarioADivergedTrialIsPrunedAndNeverWins(t *testing.T) {
	u := newUser(t)
	u.write("train.sh", `if [ $1 = stable ]; then echo loss=0.9; echo loss=0.5; exit; fi
echo loss=0.001; echo loss=nan; echo loss=nan; sleep 1000`)
	run := u.startTune("-p k=stable,diverges --early-stop asha --minimize loss", "sh", "train.sh", "{k}").exits(0)
	u.contains(&run.stdout, "1 stopped early; not ranked: 1 diverged", "  k=stable\n")
	u.equal("the trials", u.listTrialRows(), "[Diverged,0.001,diverges Succeeded,0.5,stable]")
}
