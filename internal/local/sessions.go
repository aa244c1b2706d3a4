package local

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

// Session describes a connected command that runs pods, or is about to.
type Session struct {
	// PID is the command's process ID. IsDetached is true if that is a background process, which --detach started.
	PID        int  `json:"pid,omitempty"`
	IsDetached bool `json:"isDetached,omitempty"`
	// Objects lists the workloads that it runs. With IsDefault, it also runs those that are not marked as attached.
	Objects   []types.UID `json:"objects,omitempty"`
	IsDefault bool        `json:"isDefault,omitempty"`
	// Reserved identifies the workloads that it is submitting, which have no UID yet.
	Reserved []ObjectKey `json:"reserved,omitempty"`
	// Notes holds the node's notes about its pods, if it is detached.
	Notes []string `json:"notes,omitempty"`
}

// ObjectKey identifies an object by name.
type ObjectKey struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Sessions is a list of sessions, oldest first.
type Sessions []Session

// Find returns the session that runs the pods of a workload with no controller, or nil. The node makes the same choice.
func (sessions Sessions) Find(workload metav1.Object) *Session {
	index := slices.IndexFunc(sessions, func(s Session) bool { return slices.Contains(s.Objects, workload.GetUID()) })
	if index < 0 && workload.GetAnnotations()[wellknown.AnnotationAttached] != "true" {
		index = slices.IndexFunc(sessions, func(s Session) bool { return s.IsDefault })
	}
	if index < 0 {
		return nil
	}
	return &sessions[index]
}

// IsReserved reports whether a command is submitting the workload with key.
func (sessions Sessions) IsReserved(key ObjectKey) bool {
	return slices.ContainsFunc(sessions, func(s Session) bool { return slices.Contains(s.Reserved, key) })
}

// ListSessions returns the sessions of the other commands. It is safe for concurrent use.
func (c *Connection) ListSessions(ctx context.Context) (Sessions, error) {
	reply, err := c.call(ctx, Request{ListSessions: true})
	return reply.Sessions, err
}

// Reserve records that this command is about to submit and run the workloads with keys.
func (c *Connection) Reserve(ctx context.Context, keys []ObjectKey) error {
	_, err := c.call(ctx, Request{Reserve: keys})
	return err
}

// EndSession stops this command's pods and keeps the connection, so that ServeWith can be called again.
func (c *Connection) EndSession(ctx context.Context) error {
	_, err := c.call(ctx, Request{EndSession: true})
	return err
}
