package cluster

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/regatta-ml/regatta/internal/local"
)

// socketDirPrefix names the state directory, since a copy of that has a link to a socket that is not its own.
func socketDirPrefix() string {
	return "regatta-metrics-" + strings.ReplaceAll(local.State(".").Inode(), ":", "-") + "-"
}

// listenForMetrics opens the socket on which trials push. A loopback port would be open to every user of the
// machine, and a path in a deep state directory too long to connect to, so that has only a link to it.
func listenForMetrics(ctx context.Context) (net.Listener, error) {
	if err := removeMetricsSocket(); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("/tmp", socketDirPrefix())
	if err != nil {
		return nil, err
	}
	socket := filepath.Join(dir, local.MetricsSocket)
	if err := os.Symlink(socket, local.MetricsSocket); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	return listener, os.Chmod(socket, 0o666) // for any user of a container that has it mounted; its directory keeps others out
}

// removeMetricsSocket also clears up after a cluster that was killed.
func removeMetricsSocket() error {
	if socket, _ := os.Readlink(local.MetricsSocket); strings.HasPrefix(filepath.Base(filepath.Dir(socket)), socketDirPrefix()) {
		_, _ = os.Remove(socket), os.Remove(filepath.Dir(socket)) // they may have gone with the rest of /tmp
	}
	return os.RemoveAll(local.MetricsSocket)
}
