package parse

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestCommonOutputFormats(t *testing.T) {
	for output, expected := range map[string]string{
		"loss=0.5\n": "0.5",
		"loss = 0.5": "0.5",
		"epoch 3 - loss: 0.5 - val_loss: 0.9\r\n":                                "0.5",
		`{"step": 1, "loss": 0.3}` + "\n" + `{"loss":"0.2"}` + "\n" + `{"loss":`: "0.3 0.2",
		"{'loss': 0.5, 'eval_loss': 0.1, 'train loss': 7}":                       "0.5",
		`{"train": {"loss": 1}, "loss": 2, "val": {"loss": 3}}`:                  "2",
		"loss=tensor(0.31, grad_fn=<NllLossBackward0>)":                          "0.31",
		"loss: tensor([0.31])\n{'loss': np.float64(0.2)}":                        "0.31 0.2",
		"loss=tf.Tensor(0.4, shape=(), dtype=float32)":                           "0.4",
		"loss=<tf.Tensor: shape=(), dtype=float32, numpy=0.4>":                   "0.4",
		"loss=-7.5e-05 loss=888.33 loss=.98 loss=12e2 loss=1.e-5 loss=+3":        "-7.5e-05 888.33 .98 12e2 1.e-5 +3",
		"loss=nan\nloss=-inf\nloss=NaN,\nloss=Infinity":                          "nan -inf NaN Infinity",
		"\x1b[1;32mloss\x1b[0m=\x1b[33m0.5\x1b[0m":                               "0.5",
		"|loss=0.4| INFO:root:loss=0.3 training...loss=0.2 (loss=0.1).":          "0.4 0.3 0.2 0.1",
		"loss=12ms loss=71.5% loss=0.5. loss=1,234.5 step=1,loss=2,x=1":          "12 71.5 0.5 1234.5 2",

		"train/loss=1 my_loss=2 my.loss=3 top-loss=4 --loss=5 loss2=6 loss_d=7 Loss=8 glöss=1 éloss=9": "",
		"loss=mse loss=info loss=nanogpt loss=1.2.3 loss=0,5 loss=3f2a loss=[1, 2] loss==1 loss=":      "",

		// The separator does not decide which values count.
		"loss: 0.1\nloss=0.5\nloss: 0.2\nloss=0.4\n{\"loss\": 0}": "0.1 0.5 0.2 0.4 0",

		// Redraws are not steps.
		"\rloss=0.9\rloss=0.1\rloss=0.7\n\rloss=0.6\rloss=0.5":                    "0.7 0.5",
		"\r 50% loss=0.9\r100% loss=0.8\r      \rdone\n":                          "0.8",
		"\n\rloss=0.9\x1b[A\n\rloss=0.1\x1b[A\n\rloss=0.7\x1b[A\repoch 1\nloss=2": "2",
	} {
		if actual := joinValues(readStream(t, newLog(t, "loss"), addTimestamps(output, 1), true)); actual != expected {
			t.Errorf("%q gave %q; expected %q", output, actual, expected)
		}
	}
}

func TestNameWithSlash(t *testing.T) {
	if actual := joinValues(readStream(t, newLog(t, "val/loss"), addTimestamps("train/loss=1 val/loss=2 loss=3", 1), true)); actual != "2" {
		t.Errorf("got %q; expected 2", actual)
	}
}

func TestFilters(t *testing.T) {
	const katibDefault = `([\w|-]+)\s*=\s*([+-]?\d*(\.\d+)?([Ee][+-]?\d+)?)`
	for _, c := range []struct {
		filters          []string
		output, expected string
	}{
		{[]string{`name: (\w+), value: ((-?\d+)(\.\d+)?)`}, "name: loss, value: -7.5e-05\nloss=1\nname: acc, value: 2", "-7.5e-05"},
		{[]string{katibDefault}, "loss=1.e-5 loss=nan loss=mse val/loss=3", "1.e-5 nan"},
		{[]string{`([\w-]+)=(Genotype.*)`}, "loss=Genotype(a=[1])\r\n", "Genotype(a=[1])"},
		{[]string{`(\w+)=(\d+)`, `(\w+)[=:](\d+)`}, "loss=1\nloss:2", "1 2"},
		{[]string{`error is (\S+)`}, "loss=1\nerror is 0.5,\nerror is 3/4\nerror is 7%\nerror is unknown\nerror is nan", "0.5 0.75 7 nan"},
		{[]string{`error is (\d\.\d)`}, "error is 1.5e-05", "1.5e-05"},
		{[]string{`(\w+)=(\S+)`}, "\rloss=0.9\rloss=0.7\nloss=0.5\n\repoch 1 loss=0.4\repoch 2 loss=0.3", "0.7 0.5 0.4 0.3"},
		{[]string{`val/(\w+) (\S+)`}, "train/loss 1 val/loss 2", "2"},
	} {
		if actual := joinValues(readStream(t, newLog(t, "loss", c.filters...), addTimestamps(c.output, 1), true)); actual != c.expected {
			t.Errorf("%q on %q gave %q; expected %q", c.filters, c.output, actual, c.expected)
		}
	}
}

func TestNearestLine(t *testing.T) {
	for _, c := range [][2]string{
		{"accuracy", "Accuracy: 71.59%"},
		{"accuracy", "acc=0.7"},
		{"Validation-accuracy", "Validation_accuracy=0.7"},
		{"loss", "train/loss=0.1"},
	} {
		output := "loading 3 files\nwatching " + c[0] + "\n" + c[1] + "\nsaved model 1\ndone\n"
		if c[1] == "acc=0.7" || c[0] == "Validation-accuracy" {
			output = strings.Replace(output, "watching "+c[0], "", 1)
		}
		if actual := readStream(t, newLog(t, c[0]), addTimestamps(output, 1), true).GetSummary().NearestLine; actual != c[1] {
			t.Errorf("for %s, actual %q; expected %q", c[0], actual, c[1])
		}
	}
}

func TestLastLines(t *testing.T) {
	var output strings.Builder
	var expected []string
	for i := range 25 {
		fmt.Fprintf(&output, "old\r\x1b[31mline %d\x1b[0m\n\n", i)
		expected = append(expected, fmt.Sprint("line ", i))
	}
	actual := parseOutput(t, MetricSpec{Name: "loss"}, output.String()).GetSummary().LastLines
	if diff := cmp.Diff(expected[15:], actual); diff != "" {
		t.Error(diff)
	}
}

func FuzzAnyOutputGivesOnlyNumbers(f *testing.F) {
	f.Add("loss=tensor([1,234.5])\r\x1b[A{'loss': -.5e")
	f.Fuzz(func(t *testing.T, output string) {
		for _, p := range readStream(t, newLog(t, "loss"), addTimestamps(output, 2), true).GetObjectiveCurve() {
			if _, err := strconv.ParseFloat(p.Value, 64); errors.Is(err, strconv.ErrSyntax) {
				t.Errorf("%q is not a number", p.Value)
			}
		}
	})
}
