package sidecar

import (
	"path/filepath"
	"testing"
)

func TestEachSidecarOfAPodExcludesOnlyWhatPrecededThePod(t *testing.T) {
	for _, mode := range []string{ModeText, ModeInPlace} {
		name, snapshotPath := filepath.Join(t.TempDir(), "metrics.csv"), filepath.Join(t.TempDir(), "snapshot.json")
		writeOldFile(t, name, "epoch,loss\n1,9\n")
		newSnapshotSource(mode, name, nil, snapshotPath) // This is the postStart hook.
		writeFile(t, name, "epoch,loss\n1,9\n2,8\n")
		if actual := pollOnce(t, newSnapshotSource(mode, name, nil, snapshotPath), true); actual != "epoch,loss\n2,8\n" {
			t.Errorf("in mode %s, a sidecar that started late printed %q", mode, actual)
		}
		if actual := pollOnce(t, newSnapshotSource(mode, name, nil, filepath.Join(name, "unusable")), true); actual != "" {
			t.Errorf("in mode %s, the sidecar of the next pod printed %q", mode, actual)
		}
	}
}
