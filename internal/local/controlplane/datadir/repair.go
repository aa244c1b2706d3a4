// Package datadir checks etcd's data directory before etcd opens it, and repairs it where that is possible.
//
// etcd keeps two copies of recent data: a database with the current state, and a write-ahead log (WAL) of the latest
// changes. Given a damaged file, etcd crashes or silently starts empty. This package rebuilds either from the other.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"
)

// Dir is the path of etcd's data directory.
type Dir string

func (d Dir) getDatabasePath() string { return filepath.Join(string(d), "member", "snap", "db") }
func (d Dir) getWALPath() string      { return filepath.Join(string(d), "member", "wal") }
func (d Dir) getChecksumPath() string { return filepath.Join(string(d), "checksum") }

// DamageError says that the objects in a data directory cannot be recovered. Its files have not been changed.
type DamageError struct{ Cause string }

func (e *DamageError) Error() string { return e.Cause }

// Repair checks a directory that etcd has used, and rebuilds the database or the WAL if one of them is damaged.
// It returns a description of the damage and the repair, or "" if the directory is intact.
func (d Dir) Repair() (string, error) {
	database, databaseErr := d.readDatabase()
	log, logErr := d.readWAL()
	if err := errors.Join(databaseErr, logErr); isAccessError(err) {
		return "", err
	}
	// Both files must reach every index that is known to have been stored.
	seal := d.readSeal()
	if logErr == nil && log.lastIndex < max(database.index, seal.Index) {
		logErr = fmt.Errorf("it ends at entry %d of %d", log.lastIndex, max(database.index, seal.Index))
	}
	if databaseErr == nil && logErr == nil && database.index < log.snapshotIndex {
		databaseErr = fmt.Errorf("it ends at entry %d of %d", database.index, log.lastIndex)
	}
	isSealed := databaseErr == nil && seal.Index != 0 && seal.Index == database.index
	if isSealed {
		databaseErr = d.verifyChecksum(seal)
	}
	if databaseErr == nil && logErr != nil && (database.index < max(seal.Index, 1) || len(database.memberIDs) != 1) {
		databaseErr = errors.New("it lacks the latest entries")
	}

	var note string
	var err error
	switch {
	case databaseErr == nil && logErr == nil:
	case databaseErr == nil:
		note, err = d.repairWAL(database, logErr, isSealed)
	case logErr == nil:
		note, err = d.repairDatabase(databaseErr)
	default:
		err = &DamageError{d.describeDatabase(databaseErr) + ", and " + d.describeWAL(logErr)}
	}
	if err != nil {
		return "", err
	}
	return note, os.RemoveAll(d.getChecksumPath()) // etcd is about to change the database.
}

func (d Dir) describeDatabase(cause error) string {
	return describeDamage("the database "+d.getDatabasePath(), cause)
}

func (d Dir) describeWAL(cause error) string {
	return describeDamage("the write-ahead log "+d.getWALPath(), cause)
}

func describeDamage(subject string, cause error) string {
	if errors.Is(cause, fs.ErrNotExist) {
		return subject + " is missing"
	}
	return fmt.Sprintf("%s is damaged (%.200v)", subject, cause)
}

func (d Dir) repairWAL(database databaseSummary, cause error, isSealed bool) (string, error) {
	backup, err := os.MkdirTemp(string(d), "damaged-")
	if err != nil {
		return "", err
	}
	if err := d.replaceWAL(backup, buildSnapshotWAL(database)); err != nil {
		return "", err
	}
	extent := "which may lack the last changes before the cluster stopped, so the last trials may run again"
	if isSealed {
		extent = "which is complete"
	}
	return fmt.Sprintf("%s; it has been rebuilt from the database, %s%s", d.describeWAL(cause), extent, describeBackup(backup)), nil
}

// repairDatabase removes the database, and the WAL's snapshot records, so that etcd applies every entry again.
func (d Dir) repairDatabase(cause error) (string, error) {
	content, err := d.readWholeWAL()
	if err != nil {
		message := d.describeDatabase(cause) + ", and the write-ahead log no longer holds all changes since the first"
		if errors.Is(cause, errChecksumMismatch) {
			message += fmt.Sprintf(" (delete %s to open the database unchecked, with possibly wrong objects)", d.getChecksumPath())
		}
		return "", &DamageError{message}
	}
	backup, err := os.MkdirTemp(string(d), "damaged-")
	if err != nil {
		return "", err
	}
	if err := d.replaceWAL(backup, content); err != nil {
		return "", err
	}
	if err := moveIfExists(d.getDatabasePath(), backup); err != nil {
		return "", err
	}
	return fmt.Sprintf("%s; it has been rebuilt from the write-ahead log%s", d.describeDatabase(cause), describeBackup(backup)), nil
}

// describeBackup removes the backup directory if nothing was moved there.
func describeBackup(backup string) string {
	if err := os.Remove(backup); err == nil {
		return ""
	}
	return "; the previous files are in " + backup
}

func moveIfExists(path, dir string) error {
	if err := os.Rename(path, filepath.Join(dir, filepath.Base(path))); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// isAccessError reports whether a file could not be examined, which says nothing about its content.
func isAccessError(err error) bool {
	for _, cause := range []error{fs.ErrPermission, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}

// callRecovering turns a panic of read into an error. etcd's libraries panic on damaged data, and reading
// a truncated memory-mapped file is a memory fault.
func callRecovering(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return read()
}
