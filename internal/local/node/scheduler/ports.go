package scheduler

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
)

const (
	// minPort and maxPort are below the ephemeral port ranges of Linux and macOS.
	minPort, maxPort = 20000, 32767
	maxPortAttempts  = 200
)

var portReference = regexp.MustCompile(`\$\(` + wellknown.EnvPortPrefix + `[^)]+\)`)

// PortAllocator gives each port name that a job's pods use a TCP port that no other job has. The zero value is ready to use.
type PortAllocator struct {
	mu sync.Mutex
	// Each reservation binds the UDP port of the same number. That leaves the TCP port free for the replica, which may take a
	// minute to listen, and excludes the nodes of other state directories meanwhile.
	reservations map[portKey]net.PacketConn
}

type portKey struct {
	job       types.UID
	reference string
}

// Expand replaces the port references in the value of a variable by the job's ports.
func (p *PortAllocator) Expand(ctx context.Context, job types.UID, value string) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reservations == nil {
		p.reservations = map[portKey]net.PacketConn{}
	}
	for _, reference := range portReference.FindAllString(value, -1) {
		key := portKey{job, reference}
		if _, found := p.reservations[key]; !found {
			reservation, err := reservePort(ctx)
			if err != nil {
				return "", err
			}
			p.reservations[key] = reservation
		}
		port := strings.TrimPrefix(p.reservations[key].LocalAddr().String(), podconfig.NodeIP+":")
		value = strings.Replace(value, reference, port, 1)
	}
	return value, nil
}

func reservePort(ctx context.Context) (reservation net.PacketConn, err error) {
	var config net.ListenConfig
	for range maxPortAttempts {
		address := net.JoinHostPort(podconfig.NodeIP, strconv.Itoa(minPort+rand.N(maxPort-minPort+1)))
		reservation, err = config.ListenPacket(ctx, "udp", address)
		if err != nil {
			continue
		}
		listener, listenErr := config.Listen(ctx, "tcp", address)
		if listenErr == nil {
			return reservation, listener.Close()
		}
		err = errors.Join(listenErr, reservation.Close())
	}
	return nil, fmt.Errorf("no port from %d to %d is free: %w", minPort, maxPort, err)
}

// Release frees the ports of a job.
func (p *PortAllocator) Release(job types.UID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, reservation := range p.reservations {
		if key.job == job {
			reservation.Close()
			delete(p.reservations, key)
		}
	}
}
