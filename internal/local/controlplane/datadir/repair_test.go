package datadir

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/wal"
)

const keyCount = 40

func TestMain(m *testing.M) {
	wal.SegmentSizeBytes = 1 << 20
	os.Exit(m.Run())
}

func checkNoError(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func startEtcd(t *testing.T, dir Dir) *embed.Etcd {
	t.Helper()
	config := embed.NewConfig()
	config.Dir, config.LogLevel, config.ListenPeerUrls = string(dir), "fatal", nil
	config.ListenClientUrls, config.AdvertiseClientUrls = nil, []url.URL{{Scheme: "unix", Host: "etcd:0"}}
	config.TickMs, config.ElectionMs, config.SnapshotCount, config.SnapshotCatchUpEntries = 10, 50, keyCount/3, 1
	etcd, err := embed.StartEtcd(config)
	checkNoError(t, err)
	<-etcd.Server.ReadyNotify()
	return etcd
}

func getValue(index int) string { return fmt.Sprintf("value %d %s", index, strings.Repeat("x", 3000)) }

// createSealedDir returns a copy of a data directory as an orderly exit leaves it. Its WAL has several snapshot records.
func createSealedDir(t *testing.T) Dir {
	t.Helper()
	running := Dir(t.TempDir())
	etcd := startEtcd(t, running)
	defer etcd.Close()
	for i := range keyCount {
		_, err := etcd.Server.Put(t.Context(), &etcdserverpb.PutRequest{Key: fmt.Append(nil, i), Value: []byte(getValue(i))})
		checkNoError(t, err)
	}
	checkNoError(t, running.Seal(etcd.Server.Backend()))
	defer etcd.Server.Backend().BatchTx().Unlock()
	return copyDir(t, running)
}

func copyDir(t *testing.T, dir Dir) Dir {
	t.Helper()
	copied := t.TempDir()
	checkNoError(t, os.CopyFS(copied, os.DirFS(string(dir))))
	return Dir(copied)
}

// checkKeys starts etcd, reads every key and writes another.
func checkKeys(t *testing.T, dir Dir) {
	t.Helper()
	etcd := startEtcd(t, dir)
	defer etcd.Close()
	for i := range keyCount {
		response, err := etcd.Server.Range(t.Context(), &etcdserverpb.RangeRequest{Key: fmt.Append(nil, i)})
		checkNoError(t, err)
		if len(response.GetKvs()) != 1 || string(response.GetKvs()[0].GetValue()) != getValue(i) {
			t.Fatalf("key %d is missing or has another value", i)
		}
	}
	_, err := etcd.Server.Put(t.Context(), &etcdserverpb.PutRequest{Key: []byte("new")})
	checkNoError(t, err)
}

func getSegmentPath(d Dir) string {
	return filepath.Join(d.getWALPath(), "0000000000000000-0000000000000000.wal")
}

func corruptValue(path string) error {
	data, err := os.ReadFile(path)
	return errors.Join(err, os.WriteFile(path, []byte(strings.ReplaceAll(string(data), "value 7 ", "value 8 ")), 0o600))
}

func TestRepairRebuildsOneDamagedFileFromTheOther(t *testing.T) {
	const fromWAL, fromDatabase = "rebuilt from the write-ahead log", "rebuilt from the database, which is complete"
	intact := createSealedDir(t)
	for name, c := range map[string]struct {
		damage       func(Dir) error
		expectedNote string
	}{
		"intact":             {func(Dir) error { return nil }, ""},
		"truncated database": {func(d Dir) error { return os.Truncate(d.getDatabasePath(), 20000) }, fromWAL},
		"empty database":     {func(d Dir) error { return os.Truncate(d.getDatabasePath(), 0) }, fromWAL},
		"missing database":   {func(d Dir) error { return os.Remove(d.getDatabasePath()) }, "db is missing; it has been " + fromWAL},
		"changed value":      {func(d Dir) error { return corruptValue(d.getDatabasePath()) }, fromWAL},
		"truncated WAL":      {func(d Dir) error { return os.Truncate(getSegmentPath(d), 20000) }, fromDatabase},
		"empty WAL":          {func(d Dir) error { return os.Truncate(getSegmentPath(d), 0) }, fromDatabase},
		"missing WAL":        {func(d Dir) error { return os.RemoveAll(d.getWALPath()) }, "wal is missing; it has been " + fromDatabase},
		"changed entry":      {func(d Dir) error { return corruptValue(getSegmentPath(d)) }, fromDatabase},
		"missing WAL after a kill": {
			func(d Dir) error { return errors.Join(os.Remove(getSegmentPath(d)), os.Remove(d.getChecksumPath())) }, "may lack the last changes",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := copyDir(t, intact)
			checkNoError(t, c.damage(dir))
			for _, expectedNote := range []string{c.expectedNote, ""} {
				note, err := dir.Repair()
				checkNoError(t, err)
				if !strings.Contains(note, expectedNote) || expectedNote == "" && note != "" {
					t.Errorf("got the note %q; expected %q", note, expectedNote)
				}
				checkKeys(t, dir)
			}
		})
	}
}

func TestRepairRefusesWhenNeitherFileIsComplete(t *testing.T) {
	intact := createSealedDir(t)
	for name, damageWAL := range map[string]func(Dir) error{
		"missing WAL":   func(d Dir) error { return os.Remove(getSegmentPath(d)) },
		"truncated WAL": func(d Dir) error { return os.Truncate(getSegmentPath(d), 20000) },
		"WAL without its first entries": func(d Dir) error {
			removeErr := os.Remove(getSegmentPath(d))
			_, err := d.Repair()
			return errors.Join(removeErr, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := copyDir(t, intact)
			checkNoError(t, damageWAL(dir), os.Truncate(dir.getDatabasePath(), 20000))
			if note, err := dir.Repair(); !errors.As(err, new(*DamageError)) {
				t.Errorf("got %q, %v; expected a DamageError", note, err)
			}
			if info, err := os.Stat(dir.getDatabasePath()); err != nil || info.Size() != 20000 {
				t.Errorf("the database was changed: %v", err)
			}
		})
	}
}
