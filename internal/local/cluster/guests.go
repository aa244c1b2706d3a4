package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"k8s.io/klog/v2"

	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/node"
)

// interruptGrace is the most that a pod gets between SIGTERM and SIGKILL when its command is interrupted.
const interruptGrace = 3 * time.Second

// acceptRetryInterval is how long a connection waits while no file descriptor is available for it.
const acceptRetryInterval = 100 * time.Millisecond

// guests counts the commands that use the cluster, and ends the process with the last of them.
type guests struct {
	state    local.State
	sessions sessionTable
	mu       sync.Mutex
	count    int
	node     *node.Node
	kinds    *kinds
}

func (g *guests) serve(ctx context.Context, machine *node.Node, kinds *kinds) error {
	config, err := g.state.TLS()
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	g.mu.Lock()
	g.node, g.kinds = machine, kinds
	err = errors.Join(writeKubeconfig(g.state, kinds.plane.Config), g.state.WriteFile(local.AddressFile, []byte(listener.Addr().String())))
	g.mu.Unlock()
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			go g.host(ctx, tls.Server(conn, config))
		} else if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
			err = nil
			time.Sleep(acceptRetryInterval)
		}
	}
	return err
}

func (g *guests) host(ctx context.Context, conn *tls.Conn) {
	defer conn.Close() // last, so that the command sees the end only when all is done
	greeting, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if conn.HandshakeContext(greeting) != nil {
		return
	}
	g.mu.Lock()
	g.count++
	g.mu.Unlock()
	defer g.leave()

	(&commandConnection{guests: g, conn: conn}).serveRequests(ctx)
}

// shutDown ends the process after a signal. The pods are interrupted as by Ctrl-C, so that no exit is recorded for them.
func (g *guests) shutDown() {
	g.mu.Lock()
	if g.node != nil {
		g.node.Shutdown(interruptGrace)
	}
	g.exit()
}

func (g *guests) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.count--; g.count == 0 {
		g.exit()
	}
}

// exit ends the process. The caller holds g.mu, so nobody is welcomed meanwhile.
func (g *guests) exit() {
	if err := g.unpublish(); err != nil {
		klog.ErrorS(err, "The cluster's address could not be removed")
	}
	if g.node != nil {
		g.node.Close()
		if err := g.kinds.plane.Seal(); err != nil {
			klog.ErrorS(err, "The database's checksum could not be written")
		}
	}
	os.Exit(0)
}

func (g *guests) unpublish() error {
	return errors.Join(os.RemoveAll(local.AddressFile), os.RemoveAll(local.KubeconfigFile), removeMetricsSocket())
}
