package sidecar

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/regatta-ml/regatta/internal/metrics/parse"
)

// parseOutput returns the values that the controller reads from a sidecar's output, or "ambiguous".
func parseOutput(t *testing.T, name, output string) string {
	t.Helper()
	format, err := parse.NewFormat([]string{name}, nil)
	if err != nil {
		t.Fatal(err)
	}
	var stream strings.Builder
	for line := range strings.Lines(output) {
		stream.WriteString("2027-01-01T00:00:00Z " + line)
	}
	log := parse.NewLog(format)
	if err := log.Read(strings.NewReader(stream.String()), true, func() {}); err != nil {
		t.Fatal(err)
	}
	if log.GetSummary().Metrics[0].Ambiguous {
		return "ambiguous"
	}
	var values []string
	for _, point := range log.GetObjectiveCurve() {
		values = append(values, point.Value)
	}
	return strings.Join(values, " ")
}

func TestParserSelectsTheRightEventSeries(t *testing.T) {
	// Each series is DIRECTORY:TAG. The one at index i has the values i and i+0.5.
	for _, c := range []struct{ mode, name, series, expected string }{
		{ModeInPlace, "loss", "run:train/loss run:val/loss", "1 1.5"},
		{ModeInPlace, "loss", "run:train/loss run:eval/loss run:train/lr", "1 1.5"},
		{ModeInPlace, "Loss", "run:Loss/train run:Loss/val", "1 1.5"},
		{ModeInPlace, "Loss/train", "run:Loss/train run:Loss/val", "0 0.5"},
		{ModeInPlace, "Loss", "run/Loss_train:Loss run/Loss_test:Loss", "1 1.5"},
		{ModeInPlace, "epoch_loss", "train:epoch_loss validation:epoch_loss", "1 1.5"},
		{ModeInPlace, "train/epoch_loss", "train:epoch_loss validation:epoch_loss", "0 0.5"},
		{ModeInPlace, "val_loss", "version_3:train_loss version_3:val_loss version_3:hp_metric", "1 1.5"},
		{ModeInPlace, "loss", "run:loss_scale", ""},
		{ModeInPlace, "loss", "run:val/loss run:test/loss", "ambiguous"},
		{ModeInPlace, "metrics/mAP50(B)", "train2:metrics/mAP50(B) train2:metrics/mAP50-95(B)", "0 0.5"},
		{ModeEvents, "accuracy", "run:accuracy_1", "0 0.5"},
		{ModeEvents, "accuracy", "train:accuracy_1 test:accuracy_1", "1 1.5"},
		{ModeEvents, "test/accuracy", "train:accuracy_1 test:accuracy_1", "1 1.5"},
		{ModeEvents, "acc", "run:acc_top5 run:acc", "1 1.5"},
		{ModeEvents, "acc", "test:acc_top5 test:acc", "1 1.5"},
		{ModeEvents, "acc", "run:acc_top5 run:acc_top1", "ambiguous"},
	} {
		root := t.TempDir()
		metrics := newSource(c.mode, root, []string{c.name})
		contents := map[string]string{}
		for index, series := range strings.Fields(c.series) {
			directory, tag, _ := strings.Cut(series, ":")
			contents[directory] += encodeScalar(tag, float32(index)) + encodeScalar(tag, float32(index)+0.5)
		}
		for directory, content := range contents {
			writeFile(t, filepath.Join(root, directory, "tfevents"), content)
		}
		output := pollOnce(t, metrics, true)
		if actual := parseOutput(t, c.name, output); actual != c.expected {
			t.Errorf("%s in %s: got %q, expected %q, from:\n%s", c.name, c.series, actual, c.expected, output)
		}
	}
}

func TestParserReadsOnlyTheTrialsPartOfAFile(t *testing.T) {
	for _, c := range []struct{ old, appended, expected string }{
		{"epoch,loss\r\n0,0.1\r\n", "0,0.7\r\n1,0.6\r\n", "0.7 0.6"},
		{"epoch,loss\n0,0.1\n", "epoch,loss\n0,0.7\n", "0.7"},
		{"loss\n0.1\n", "0.7\n0.6\n", "0.7 0.6"},
		{"epoch\tacc\tloss\n0\t1\t0.1\n", "0\t0.5\t0.7\n", "0.7"},
		{"", "epoch,step,acc,loss\n0,1,0.5,\n0,1,,0.7\n1,2,0.6,\n1,2,,0.6\n", "0.7 0.6"},
		{`{"loss": 0.1}` + "\n", `{"loss": 0.7, "epoch": 1}` + "\n", "0.7"},
		{"", "{\n  \"epochs\": 3,\n  \"loss\": 0.7\n}", "0.7"},
	} {
		name := filepath.Join(t.TempDir(), "loss=5", "metrics")
		writeOldFile(t, name, c.old)
		output := formatBanner(name) + pollVersions(t, newSource(ModeInPlace, name, nil), name, c.old+c.appended)
		if actual := parseOutput(t, "loss", output); actual != c.expected {
			t.Errorf("%q after %q: got %q, expected %q", c.appended, c.old, actual, c.expected)
		}
	}
}
