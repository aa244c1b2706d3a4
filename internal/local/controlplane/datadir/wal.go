package datadir

import (
	"errors"
	"io/fs"
	"os"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/pkg/v3/pbutil"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
)

// walSummary holds the index from which etcd replays the WAL, which the database must have reached, and the WAL's last index.
type walSummary struct{ snapshotIndex, lastIndex uint64 }

type walContent struct {
	metadata []byte
	snapshot *walpb.Snapshot // nil if the entries start at index 1
	state    *raftpb.HardState
	entries  []*raftpb.Entry
}

// readWAL reads the WAL as etcd does at its start, without changing it.
func (d Dir) readWAL() (walSummary, error) {
	if _, err := os.ReadDir(d.getWALPath()); err != nil {
		return walSummary{}, err
	}
	if !wal.Exist(d.getWALPath()) {
		return walSummary{}, fs.ErrNotExist
	}
	var summary walSummary
	err := callRecovering(func() error {
		snapshots, err := wal.ValidSnapshotEntries(zap.NewNop(), d.getWALPath())
		if err != nil {
			return err
		}
		if len(snapshots) == 0 {
			return errors.New("it has no snapshot record")
		}
		snapshot := snapshots[len(snapshots)-1]
		content, err := d.readWALFrom(snapshot)
		summary = walSummary{snapshot.GetIndex(), snapshot.GetIndex() + uint64(len(content.entries))}
		return err
	})
	return summary, err
}

func (d Dir) readWALFrom(snapshot *walpb.Snapshot) (walContent, error) {
	log, err := wal.OpenForRead(zap.NewNop(), d.getWALPath(), snapshot)
	if err != nil {
		return walContent{}, err
	}
	defer log.Close()
	var content walContent
	content.metadata, content.state, content.entries, err = log.ReadAll()
	return content, err
}

// readWholeWAL returns every entry since the first, or an error if etcd has already deleted some.
func (d Dir) readWholeWAL() (walContent, error) {
	var content walContent
	err := callRecovering(func() (err error) {
		content, err = d.readWALFrom(&walpb.Snapshot{})
		return err
	})
	if err == nil && uint64(len(content.entries)) < max(content.state.GetCommit(), 1) {
		err = errors.New("the first entries are missing")
	}
	return content, err
}

// buildSnapshotWAL returns a WAL which says that every entry up to the database's last one has been applied.
func buildSnapshotWAL(database databaseSummary) walContent {
	// A single member has no peer that would compare the cluster's id, so the member's id serves as both.
	id := database.memberIDs[0]
	return walContent{
		metadata: pbutil.MustMarshalMessage(&etcdserverpb.Metadata{NodeID: &id, ClusterID: &id}),
		snapshot: &walpb.Snapshot{Index: &database.index, Term: &database.term, ConfState: &raftpb.ConfState{Voters: database.memberIDs}},
		state:    &raftpb.HardState{Term: &database.term, Vote: &id, Commit: &database.index},
	}
}

// replaceWAL writes a new WAL completely before it moves the present one into the directory backup.
func (d Dir) replaceWAL(backup string, content walContent) error {
	rebuilt := d.getWALPath() + ".rebuilt"
	if err := os.RemoveAll(rebuilt); err != nil {
		return err
	}
	if err := writeWAL(rebuilt, content); err != nil {
		return err
	}
	if err := moveIfExists(d.getWALPath(), backup); err != nil {
		return err
	}
	return os.Rename(rebuilt, d.getWALPath())
}

func writeWAL(path string, content walContent) (err error) {
	log, err := wal.Create(zap.NewNop(), path, content.metadata)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	if content.snapshot != nil {
		if err := log.SaveSnapshot(content.snapshot); err != nil {
			return err
		}
	}
	return log.Save(content.state, content.entries)
}
