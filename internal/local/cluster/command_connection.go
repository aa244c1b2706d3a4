package cluster

import (
	"context"
	"encoding/json"
	"net"
	"time"

	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/node"
)

// commandConnection is the cluster's end of one command's connection.
type commandConnection struct {
	guests *guests
	conn   net.Conn
	// entry is the command's row in guests.sessions, whose lock guards it.
	entry *local.Session
	// session is nil unless the command runs pods.
	session *node.Session
}

// serveRequests returns once the command has left and its pods have stopped.
func (c *commandConnection) serveRequests(ctx context.Context) {
	table := &c.guests.sessions
	c.entry = table.addEntry()
	defer table.removeEntry(c.entry)
	c.sendReply(local.Reply{
		Inode: local.State(".").Inode(), Version: local.GetVersion(), Note: c.guests.kinds.plane.RecoveryNote,
		DetachedPIDs: table.listDetachedPIDs(),
	})
	for requests := json.NewDecoder(c.conn); ; {
		var request local.Request
		if requests.Decode(&request) != nil {
			c.endSession(0)
			return
		}
		if request.Leave {
			c.endSession(interruptGrace)
			return
		}
		if request.Serve != nil && request.Serve.Version != local.GetVersion() {
			err := &local.VersionError{
				State: c.guests.state, Cluster: local.GetVersion(), Command: request.Serve.Version, DetachedPIDs: table.listDetachedPIDs(),
			}
			c.sendReply(local.Reply{Note: err.Error()}) // Every version of the command prints a note.
			c.endSession(0)
			return
		}
		response := c.handleRequest(ctx, request)
		if request.ID != 0 {
			c.sendReply(response)
		}
	}
}

func (c *commandConnection) handleRequest(ctx context.Context, request local.Request) local.Reply {
	table, response := &c.guests.sessions, local.Reply{ID: request.ID}
	switch {
	case request.Serve != nil && c.session == nil:
		host := *request.Serve
		table.withLock(func() {
			*c.entry = local.Session{PID: host.PID, IsDetached: host.IsDetached, Objects: host.Objects, IsDefault: host.StandIn}
		})
		c.session = c.guests.node.Attach(ctx, host, c.sendNodeReply)
	case request.Stopped != nil && c.session != nil:
		c.session.SetStopped(*request.Stopped)
	case request.EndSession:
		c.endSession(interruptGrace)
	case request.Reserve != nil:
		table.withLock(func() { c.entry.Reserved = request.Reserve })
	case request.ListSessions:
		response.Sessions = table.listOthers(c.entry)
	case len(request.Provide) > 0:
		if err := c.guests.kinds.provide(ctx, request.Provide); err != nil {
			response.Error = err.Error()
		}
	}
	return response
}

// endSession returns once the command's pods have stopped. Its work counts as interrupted from the start of the call.
func (c *commandConnection) endSession(gracePeriod time.Duration) {
	c.guests.sessions.withLock(func() { *c.entry = local.Session{} })
	if c.session != nil {
		c.session.Detach(gracePeriod)
		c.session = nil
	}
}

// sendNodeReply also keeps a note for regatta attach, since a background process has nowhere to print it.
func (c *commandConnection) sendNodeReply(reply local.Reply) {
	const maxNoteCount = 20
	c.guests.sessions.withLock(func() {
		if reply.Note != "" && c.entry.IsDetached && len(c.entry.Notes) < maxNoteCount {
			c.entry.Notes = append(c.entry.Notes, reply.Note)
		}
	})
	c.sendReply(reply)
}

func (c *commandConnection) sendReply(reply local.Reply) {
	line, _ := json.Marshal(reply)
	_, _ = c.conn.Write(append(line, '\n')) // The next read shows that the command has gone.
}
