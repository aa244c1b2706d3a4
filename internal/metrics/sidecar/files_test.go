package sidecar

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func writeFile(t *testing.T, name, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}

// writeOldFile writes a file as an earlier trial left it.
func writeOldFile(t *testing.T, name, content string) {
	t.Helper()
	writeFile(t, name, content)
	if err := os.Chtimes(name, time.Time{}, time.Now().Add(-time.Minute)); err != nil {
		t.Fatal(err)
	}
}

func pollOnce(t *testing.T, metrics source, isLast bool) string {
	t.Helper()
	var out bytes.Buffer
	if err := metrics.poll(&out, isLast); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// pollVersions polls once, and again after writing each version of a file. It returns the output of all the polls.
func pollVersions(t *testing.T, metrics source, name string, versions ...string) string {
	t.Helper()
	output := pollOnce(t, metrics, false)
	for i, content := range versions {
		writeFile(t, name, content)
		output += pollOnce(t, metrics, i == len(versions)-1)
	}
	return output
}

func FuzzOutputIsIndependentOfPollTiming(f *testing.F) {
	doubleTensor := encodeField(tensorField, dtypeDouble, encodeField(tensorContentField, encodeFloat64(0)))
	f.Add(encodeScalar("acc", 1)+encodeRecord("acc_top5", doubleTensor), uint16(20))
	f.Add("{\"acc\": 1}\r\nacc=0.12\n{", uint16(18))
	directory := f.TempDir()
	name := filepath.Join(directory, "tfevents")
	f.Fuzz(func(t *testing.T, content string, splitOffset uint16) {
		// ModeEvents is excluded, since it defers a prefix match to the end of a poll.
		for mode, path := range map[string]string{ModeInPlace: directory, ModeText: name, ModeJSON: name} {
			getOutput := func(versions ...string) string {
				defer os.Remove(name)
				return pollVersions(t, newSource(mode, path, []string{"acc"}), name, versions...)
			}
			expected, actual := getOutput(content), getOutput(content[:int(splitOffset)%(len(content)+1)], content)
			if actual != expected {
				t.Errorf("mode %s gave %q in two polls; expected %q", mode, actual, expected)
			}
			if mode == ModeText && actual != content {
				t.Errorf("mode %s gave %q; expected %q", mode, actual, content)
			}
		}
	})
}

func TestInPlaceFileExcludesEarlierContent(t *testing.T) {
	const table = "# version 2\nepoch,top-1,mAP50\n0,0.9,0.8\n"
	for _, c := range []struct {
		name, old string
		versions  []string
		expected  string
	}{
		{"append", "loss=1\n", []string{"loss=1\nloss=2\n", "loss=1\nloss=2\nloss=3"}, "loss=2\nloss=3"},
		{"append to a table", table, []string{table + "0,0.", table + "0,0.5,0.4\n"}, "epoch,top-1,mAP50\n0,0.5,0.4\n"},
		{"append to a partial row", "a,b\n7,0.1", []string{"a,b\n7,0.10,0.5\n"}, "a,b\n0,0.5\n"},
		{"append after a first line with values", "loss 1, acc nan\n", []string{"loss 1, acc nan\nloss 2, acc 3\n"}, "loss 2, acc 3\n"},
		{"append to JSON lines", `{"loss":1}` + "\n", []string{`{"loss":1}` + "\n" + `{"loss":2}`}, `{"loss":2}`},
		{"rewrite with the same size and last line", "loss=1\ndone\n", []string{"loss=2\ndone\n"}, "loss=2\ndone\n"},
		{"rewrite with less", "loss=1\nloss=2\n", []string{"loss=1\n"}, "loss=1\n"},
		{"rewrite identically", "acc=1\n", []string{"acc=1\n"}, "acc=1\n"},
		{"rewrite with a longer number", "loss=0.1", []string{"loss=0.15"}, "loss=0.15"},
		{"truncate and repeat the old lines", "loss=1\n", []string{"", "", "loss=1\nloss=2\n"}, "loss=1\nloss=2\n"},
		{"save the old history with a new line", "loss=1\n", []string{"", "loss=1\nloss=2\n"}, "loss=2\n"},
	} {
		name := filepath.Join(t.TempDir(), "metrics")
		writeOldFile(t, name, c.old)
		if actual := pollVersions(t, newSource(ModeInPlace, name, nil), name, c.versions...); actual != c.expected {
			t.Errorf("%s: got %q, expected %q", c.name, actual, c.expected)
		}
	}
}

func TestInPlaceIgnoresUntouchedAndRenamedFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	writeOldFile(t, "runs/[a]/log.txt", "loss=1\n")
	writeOldFile(t, "runs/[a]2/log.txt", "loss=22\n")
	metrics := newSource(ModeInPlace, "runs/[a]*/log.txt", nil)
	if err := os.Rename("runs/[a]", "runs/[a].old"); err != nil {
		t.Fatal(err)
	}
	writeFile(t, "runs/[a]3/log.txt", "loss=1\n")
	if actual := pollOnce(t, metrics, false) + pollOnce(t, metrics, true); actual != "loss=1\n" {
		t.Errorf("got %q, expected only the new file's line", actual)
	}
}

func TestInPlaceDirectoryGivesOnlyNewEvents(t *testing.T) {
	t.Chdir(t.TempDir())
	writeOldFile(t, "scratch/version_0/events.out.tfevents.1", encodeScalar("loss", 1))
	writeOldFile(t, "scratch/version_1/events.out.tfevents.2", encodeScalar("loss", 2))
	if err := os.Symlink("scratch", "logs"); err != nil {
		t.Fatal(err)
	}
	metrics := newSource(ModeInPlace, "logs", []string{"loss"})
	writeFile(t, "logs/version_1/events.out.tfevents.2", encodeScalar("loss", 2)+encodeScalar("loss", 3))
	writeFile(t, "logs/version_2/events.out.tfevents.3", encodeScalar("loss", 4))
	writeFile(t, "logs/version_2/metrics.csv", "loss\n4\n")
	if actual := pollOnce(t, metrics, true); actual != "[0] loss=3\n[0] loss=4\n" {
		t.Errorf("got %q, expected the values 3 and 4", actual)
	}

	metrics = newSource(ModeInPlace, "logs", []string{"loss"})
	writeFile(t, "logs/version_3/metrics.csv", "loss\n0.5\n")
	if actual := pollOnce(t, metrics, true); actual != "loss\n0.5\n" {
		t.Errorf("got %q, expected the new table, since there are no new events", actual)
	}
}

func TestChecksumMatchesTensorFlow(t *testing.T) {
	// These are the first bytes of an event file whose first record has 24 bytes.
	const expected = "\x18\x00\x00\x00\x00\x00\x00\x00\xa3\x7f\x4b\x22"
	if actual := frameRecord(make([]byte, 24))[:headerBytes]; actual != expected {
		t.Errorf("got the header %x, expected %x", actual, expected)
	}
}

func TestDamageLosesOnlyTheDamagedRecord(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	directory := t.TempDir()
	name := filepath.Join(directory, "events.out.tfevents.1")
	for range 300 {
		var content, expected strings.Builder
		damagedIndex := random.IntN(4)
		for index := range 5 {
			data := []byte(encodeScalar("loss", float32(index)))
			if index != damagedIndex {
				content.Write(data)
				fmt.Fprintf(&expected, "[0] loss=%d\n", index)
				continue
			}
			if random.IntN(2) == 0 {
				data[random.IntN(len(data))] ^= byte(1 + random.IntN(255))
			} else {
				data = data[:1+random.IntN(len(data)-checksumBytes)]
			}
			content.Write(data)
			expected.WriteString("(damaged records were skipped in events.out.tfevents.1)\n")
		}
		writeFile(t, name, "")
		partial := content.String()[:random.IntN(content.Len())]
		actual := pollVersions(t, newSource(ModeEvents, directory, []string{"loss"}), name, partial, content.String())
		if actual != expected.String() {
			t.Fatalf("%x gave %q, expected %q", content.String(), actual, expected.String())
		}
	}
}

func TestScalarsAfterATruncatedLargeRecordAreRead(t *testing.T) {
	directory := t.TempDir()
	image := frameRecord(make([]byte, 2*maxScalarRecordBytes))
	writeFile(t, filepath.Join(directory, "tfevents"), image+encodeScalar("loss", 1)+image[:100]+encodeScalar("loss", 2))
	const expected = "[0] loss=1\n(damaged records were skipped in tfevents)\n[0] loss=2\n"
	if actual := pollOnce(t, newSource(ModeEvents, directory, []string{"loss"}), true); actual != expected {
		t.Errorf("got %q, expected %q", actual, expected)
	}
}

func FuzzAppendingNeverRepeatsAnEarlierValue(f *testing.F) {
	f.Add("epoch,loss\n0,0.5\n", "0,0.7\n")
	f.Add("loss=0.5\n", "loss=0.7")
	name := filepath.Join(f.TempDir(), "metrics")
	f.Fuzz(func(t *testing.T, old, appended string) {
		if appended == "" {
			return
		}
		writeOldFile(t, name, old+"\n")
		actual := pollVersions(t, newSource(ModeInPlace, name, nil), name, old+"\n"+appended)
		header, hasAppended := strings.CutSuffix(actual, appended)
		if !hasAppended || numericToken.MatchString(strings.TrimSpace(header)) {
			t.Errorf("appending %q to %q gave %q", appended, old, actual)
		}
	})
}

func TestDistinctEventSeriesGetDistinctLabels(t *testing.T) {
	directory := t.TempDir()
	metrics := newSource(ModeInPlace, directory, []string{"loss"})
	for name, tags := range map[string][]string{"1": {"loss/val", "lr", "lr", "loss_scale"}, "2/train": {"loss"}, "2/validation": {"loss"}} {
		var content string
		for _, tag := range tags {
			content += encodeScalar(tag, 1)
		}
		writeFile(t, filepath.Join(directory, name, "tfevents"), content)
	}
	const expected = "[0] val/loss=1\n[0] loss/val=1\n[0] lr=1\n[0] lr=1\n[0] loss_scale=1\n[0] train/loss=1\n[0] validation/loss=1\n"
	if actual := pollOnce(t, metrics, true); actual != expected {
		t.Errorf("got %q, expected %q", actual, expected)
	}
}
