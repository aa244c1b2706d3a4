package cluster

import (
	"slices"
	"sync"

	"github.com/regatta-ml/regatta/internal/local"
)

// sessionTable holds what each connected command runs, so that other commands can distinguish running from interrupted work.
// Unlike a status that a controller writes, it is right as soon as a command has connected or disconnected.
type sessionTable struct {
	mu sync.Mutex
	// entries is in the order in which the commands connected.
	entries []*local.Session
}

func (t *sessionTable) addEntry() *local.Session {
	t.mu.Lock()
	defer t.mu.Unlock()
	entry := &local.Session{}
	t.entries = append(t.entries, entry)
	return entry
}

func (t *sessionTable) removeEntry(entry *local.Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entries = slices.DeleteFunc(t.entries, func(other *local.Session) bool { return other == entry })
}

func (t *sessionTable) withLock(update func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	update()
}

// listOthers returns a copy of each entry but own. The copies share slices whose elements never change.
func (t *sessionTable) listOthers(own *local.Session) (sessions local.Sessions) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, entry := range t.entries {
		if entry != own {
			sessions = append(sessions, *entry)
		}
	}
	return sessions
}

// listDetachedPIDs returns the IDs of the background processes.
func (t *sessionTable) listDetachedPIDs() (pids []int) {
	for _, session := range t.listOthers(nil) {
		if session.IsDetached {
			pids = append(pids, session.PID)
		}
	}
	return pids
}
