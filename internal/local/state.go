// Package local is a command's side of the local cluster: the state directory, and starting and
// joining the process that serves it. That process is in the package cluster.
package local

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// formatVersion is the layout of a state directory. A change needs a migration from every earlier one.
const formatVersion = 1

// What a state directory holds.
const (
	formatFile = "format"
	lockFile   = "lock"

	ClusterLog     = "cluster.log"
	KubeconfigFile = "kubeconfig"   // there only while the cluster is ready
	AddressFile    = "address"      // likewise: where commands connect
	MetricsSocket  = "metrics.sock" // likewise: where the protocol of Katib's DB manager is served
	IdentityFile   = "identity.pem" // the running cluster's certificate and key
	EtcdDir        = "etcd"
	LogsDir        = "logs"
	PodsDir        = "pods"     // what goes with its pod
	VolumesDir     = "volumes"  // persistent volume claims
	ContextsDir    = "contexts" // the SubmitterContext of each unfinished object that an earlier release detached
	SessionsDir    = "sessions" // the SessionRecord of each workload
)

// longestInside is the room kept for a path within the directory, such as a log's.
const longestInside = 512

// ErrNoState is returned for a directory in which nothing has run.
var ErrNoState = errors.New("nothing has been run")

// State is the absolute path of a state directory.
type State string

// Path returns the path of something in the directory.
func (s State) Path(names ...string) string {
	return filepath.Join(string(s), filepath.Join(names...))
}

// Open checks that a directory holds state that this version understands. If create is set, a
// missing or empty directory is made into one.
func Open(dir string, create bool) (State, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if most := unix.PathMax - longestInside; len(abs) > most {
		return "", fmt.Errorf("the state directory's path has %d bytes, which leaves no room for the files in it; give --state one of at most %d", len(abs), most)
	}
	s := State(abs)
	entries, err := os.ReadDir(abs)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the state directory cannot be read: %w; choose another with --state", err)
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == formatFile }) {
		return s, s.checkFormat()
	}
	if !create {
		return "", fmt.Errorf("%w with the state directory %s; start with regatta run, or give --state", ErrNoState, dir)
	}
	// Another command may be writing the format file at this moment.
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return !strings.HasPrefix(e.Name(), formatFile+".") && e.Name() != "lost+found"
	}) {
		return "", fmt.Errorf("%s holds other files, so it cannot be the state directory; give --state an empty or new one", dir)
	}
	if err := s.create(); err != nil {
		return "", cmp.Or(s.Full(err), fmt.Errorf("the state directory cannot be created: %w; choose another with --state", err))
	}
	return s, nil
}

func (s State) create() error {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	return s.WriteFile(formatFile, fmt.Appendln(nil, formatVersion))
}

func (s State) checkFormat() error {
	text, err := os.ReadFile(s.Path(formatFile))
	if err != nil {
		return fmt.Errorf("the state directory cannot be read: %w; choose another with --state", err)
	}
	switch version, err := strconv.Atoi(strings.TrimSpace(string(text))); {
	case err != nil:
		return fmt.Errorf("%s is not a Regatta state directory; choose another with --state", s)
	case version > formatVersion:
		return fmt.Errorf("%s was written by a newer Regatta (format %d, not %d); upgrade, or choose another with --state", s, version, formatVersion)
	}
	return nil
}

// WriteFile replaces a file in the directory in one step.
func (s State) WriteFile(name string, data []byte) error {
	file, err := os.CreateTemp(string(s), name+".")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), s.Path(name))
}

// Logs returns the directory of the logs of all pods that descend from one object.
func (s State) Logs(namespace, kind, name string) string {
	return s.Path(LogsDir, namespace, strings.ToLower(kind), name)
}
