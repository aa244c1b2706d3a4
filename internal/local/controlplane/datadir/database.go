package datadir

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"strconv"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/schema"
)

// databaseSummary holds the index and the term of the last entry that the database has applied.
type databaseSummary struct {
	index, term uint64
	memberIDs   []uint64
}

// readDatabase visits every page of the database, without changing the file.
func (d Dir) readDatabase() (databaseSummary, error) {
	info, err := os.Stat(d.getDatabasePath())
	if err != nil {
		return databaseSummary{}, err
	}
	if info.Size() == 0 {
		return databaseSummary{}, errors.New("it is empty")
	}
	var summary databaseSummary
	err = callRecovering(func() error {
		db, err := bbolt.Open(d.getDatabasePath(), 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Minute})
		if err != nil {
			return err
		}
		defer db.Close()
		return db.View(func(tx *bbolt.Tx) error {
			if info.Size() < tx.Size() {
				return fmt.Errorf("it has %d bytes of %d", info.Size(), tx.Size())
			}
			return summary.read(tx)
		})
	})
	if err != nil {
		return databaseSummary{}, err
	}
	return summary, nil
}

func (s *databaseSummary) read(tx *bbolt.Tx) error {
	if meta := tx.Bucket(schema.Meta.Name()); meta != nil {
		s.index, s.term = decodeUint64(meta.Get(schema.MetaConsistentIndexKeyName)), decodeUint64(meta.Get(schema.MetaTermKeyName))
	}
	return tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
		isMembers := string(name) == schema.Members.String()
		return bucket.ForEach(func(key, _ []byte) error {
			if !isMembers {
				return nil
			}
			id, err := strconv.ParseUint(string(key), 16, 64)
			s.memberIDs = append(s.memberIDs, id)
			return err
		})
	})
}

func decodeUint64(value []byte) uint64 {
	if len(value) != 8 {
		return 0
	}
	return binary.BigEndian.Uint64(value)
}

// seal describes the database as an orderly exit left it. The database has no checksums of its own for the stored values.
type seal struct {
	Index    uint64 `json:"index"`
	Checksum uint32 `json:"crc32c"`
}

var errChecksumMismatch = errors.New("its checksum has changed since the cluster stopped")

// Seal commits a running etcd's database and records its checksum. It blocks all later writes, so the process must exit next.
func (d Dir) Seal(database backend.Backend) error {
	database.ForceCommit()
	tx := database.BatchTx()
	tx.LockOutsideApply()
	index, _ := schema.UnsafeReadConsistentIndex(tx)
	checksum, err := d.computeChecksum()
	if err != nil {
		return err
	}
	data, err := json.Marshal(seal{Index: index, Checksum: checksum})
	if err != nil {
		return err
	}
	return os.WriteFile(d.getChecksumPath(), data, 0o600)
}

// readSeal returns the zero seal if the last exit was not orderly.
func (d Dir) readSeal() seal {
	var stored seal
	data, _ := os.ReadFile(d.getChecksumPath()) // No data is invalid JSON.
	if err := json.Unmarshal(data, &stored); err != nil {
		return seal{}
	}
	return stored
}

func (d Dir) verifyChecksum(expected seal) error {
	checksum, err := d.computeChecksum()
	if err == nil && checksum != expected.Checksum {
		return errChecksumMismatch
	}
	return err
}

func (d Dir) computeChecksum() (uint32, error) {
	file, err := os.Open(d.getDatabasePath())
	if err != nil {
		return 0, err
	}
	defer file.Close()
	hash := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	_, err = io.Copy(hash, file)
	return hash.Sum32(), err
}
