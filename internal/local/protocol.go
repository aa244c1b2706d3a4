package local

import (
	"crypto/tls"
	"crypto/x509"

	"k8s.io/apimachinery/pkg/types"
)

// ClusterCommand is the argument that makes this program serve the state directory that it is started
// in. It gets the directory's lock as file descriptor 3, and its standard input closes once whoever
// started it has connected or gone.
const ClusterCommand = "serve-local-cluster"

// Request is a line of JSON from a command to the cluster.
type Request struct {
	// ID, unless it is 0, asks for a Reply with the same ID once the request has been handled.
	ID    int64 `json:"id,omitempty"`
	Serve *Host `json:"serve,omitempty"`
	// Provide asks for training kinds to be served. Each is installed only when it is first needed, since that takes a while.
	Provide []string `json:"provide,omitempty"`
	// Stopped, if set, says whether job control has stopped the command. Its pods stop and continue with it.
	Stopped *bool `json:"stopped,omitempty"`
	// Reserve, ListSessions and EndSession are the requests of the methods of Connection with those names.
	Reserve      []ObjectKey `json:"reserve,omitempty"`
	ListSessions bool        `json:"listSessions,omitempty"`
	EndSession   bool        `json:"endSession,omitempty"`
	// Leave asks for the command's pods to be stopped gracefully. A connection that just closes has them killed.
	Leave bool `json:"leave,omitempty"`
}

// Host is where and for whom a command lets pods run. It is never stored.
type Host struct {
	SubmitterContext
	// Version is the command's.
	Version Version `json:"version"`
	// PID and IsDetached are those of the command's Session.
	PID        int  `json:"pid,omitempty"`
	IsDetached bool `json:"isDetached,omitempty"`
	// Objects lists what the command submitted.
	Objects []types.UID `json:"objects,omitempty"`
	// SharedGPUs holds the AnnotationSharedGPUs of each of Objects, because the cluster's cache may not have it yet.
	SharedGPUs map[types.UID]string `json:"sharedGPUs,omitempty"`
	// StandIn takes on everything that is not marked as attached.
	StandIn bool `json:"standIn,omitempty"`
	// Engine, if set, runs containers in their images. Env is then the engine's, and not theirs.
	Engine *Engine `json:"engine,omitempty"`
}

// Reply is a line of JSON from the cluster to a command. The first welcomes it.
type Reply struct {
	// Inode, in the welcome, is that of the state directory that the cluster serves.
	Inode string `json:"inode,omitempty"`
	// Version, in the welcome, is the cluster's.
	Version Version `json:"version,omitzero"`
	// Note is something that the user should hear about their pods or, in the welcome, about the state directory.
	Note string `json:"note,omitempty"`
	// Failure says why the command's pods cannot run until the user acts. The command exits with it.
	Failure string `json:"failure,omitempty"`
	// DetachedPIDs, in the welcome, lists the background processes. A command of any later version reads it.
	DetachedPIDs []int `json:"detachedPIDs,omitempty"`
	// ID is that of the Request that this answers. Error is set if that failed.
	ID    int64  `json:"id,omitempty"`
	Error string `json:"error,omitempty"`
	// Sessions answers ListSessions.
	Sessions Sessions `json:"sessions,omitempty"`
}

// TLS returns the configuration of both ends of a connection that only the directory's owner can make.
func (s State) TLS() (*tls.Config, error) {
	identity, err := tls.LoadX509KeyPair(s.Path(IdentityFile), s.Path(IdentityFile))
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	pool.AddCert(identity.Leaf)
	return &tls.Config{
		Certificates: []tls.Certificate{identity},
		RootCAs:      pool,
		ClientCAs:    pool,
		ClientAuth:   tls.RequireAndVerifyClientCert,
		MinVersion:   tls.VersionTLS13,
	}, nil
}
