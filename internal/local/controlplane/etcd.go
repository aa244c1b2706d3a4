package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/wal"

	"github.com/regatta-ml/regatta/internal/local/controlplane/datadir"
)

const etcdSocket = "etcd.sock"

// getFormingPath names a file that exists from the creation of the data directory until etcd is first ready.
func getFormingPath(opts Options) string { return opts.DataDir + ".forming" }

// prepareDataDir returns a description of the repair that the data directory needed, if any.
func prepareDataDir(opts Options) (string, error) {
	wal.SegmentSizeBytes = 8 << 20 // two are allocated in full
	// A member that is killed while it first forms can never elect itself. It has no data yet, so it starts over.
	if _, err := os.Stat(getFormingPath(opts)); err == nil && !opts.MustExist {
		return "", os.RemoveAll(opts.DataDir)
	}
	if _, err := os.Stat(opts.DataDir); errors.Is(err, fs.ErrNotExist) && !opts.MustExist {
		return "", os.WriteFile(getFormingPath(opts), nil, 0o600)
	}
	note, err := datadir.Dir(opts.DataDir).Repair()
	stateDir, _ := os.Getwd() // It is only for the message.
	if errors.As(err, new(*datadir.DamageError)) {
		return "", fmt.Errorf("the stored objects in %s cannot be recovered: %w. The logs and volumes there are unchanged; "+
			"restore %s from a backup, or move the state directory aside to start with an empty one", stateDir, err, opts.DataDir)
	}
	if err != nil {
		return "", fmt.Errorf("checking the stored objects in %s: %w", stateDir, err)
	}
	if note != "" {
		note = fmt.Sprintf("in %s, %s", stateDir, note)
	}
	return note, nil
}

// Seal commits etcd's database and records its checksum. No write succeeds afterwards, so the process must exit next.
func (c *ControlPlane) Seal() error {
	return datadir.Dir(c.etcd.Config().Dir).Seal(c.etcd.Server.Backend())
}

func startEtcd(ctx context.Context, opts Options) (*embed.Etcd, error) {
	socket := url.URL{Scheme: "unix", Host: etcdSocket}
	config := embed.NewConfig()
	config.Dir = opts.DataDir
	config.ListenClientUrls, config.AdvertiseClientUrls = []url.URL{socket}, []url.URL{{Scheme: "unix", Host: "etcd:0"}}
	config.ListenPeerUrls = nil
	config.EnableGRPCGateway = false
	config.LogLevel = "error"
	config.TickMs, config.ElectionMs = 10, 50 // a lone member has nobody to wait for
	config.QuotaBackendBytes = 8 << 30
	config.SnapshotCount, config.SnapshotCatchUpEntries = 2000, 10 // less to hold in memory and to replay
	config.MaxWalFiles, config.MaxSnapFiles = 2, 2

	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return nil, err
	}
	select {
	case <-etcd.Server.ReadyNotify():
	case <-etcd.Server.StopNotify():
		return nil, errors.New("it stopped at once")
	}
	go func() {
		<-etcd.Server.StopNotify()
		opts.Fatal(errors.New("etcd has stopped"))
	}()
	if err := os.RemoveAll(getFormingPath(opts)); err != nil {
		return nil, err
	}
	return etcd, tidy(ctx, etcd)
}

// tidy frees old revisions. The API server does so only every five minutes, which most runs never see.
func tidy(ctx context.Context, etcd *embed.Etcd) error {
	const worthwhile = 32 << 20
	if db := etcd.Server.Backend(); db.Size()-db.SizeInUse() > max(worthwhile, db.SizeInUse()) {
		if err := etcd.Server.Defragment(); err != nil {
			return err
		}
	}
	kv := etcd.Server.KV()
	if kv.Rev() <= max(kv.FirstRev(), 1) {
		return nil
	}
	_, err := etcd.Server.Compact(ctx, &etcdserverpb.CompactionRequest{Revision: kv.Rev()})
	return err
}
