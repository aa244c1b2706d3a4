package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/types"

	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/node/process"
	"github.com/regatta-ml/regatta/internal/local/node/scheduler"
)

// submitter is the context of a connected command, or one that --detach stored, with the GPUs that it may use.
type submitter struct {
	*process.Submitter
	gpus *scheduler.GPUInventory
	// contextFile identifies the version of a stored context.
	contextFile fs.FileInfo
}

func (n *Node) newSubmitter(ctx context.Context, source local.SubmitterContext) *submitter {
	s := &submitter{Submitter: process.NewSubmitter(source, n.attributes)}
	s.gpus = scheduler.DiscoverGPUs(ctx, s.Env, s.Dir, "/dev", func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.scheduleLocked()
	})
	return s
}

const resubmitHint = "run the regatta command that submitted it again, from its directory"

// loadSubmitter returns the stored context of the detached object with a UID.
func (n *Node) loadSubmitter(ctx context.Context, uid types.UID) (*submitter, error) {
	n.storedSubmittersMu.Lock()
	defer n.storedSubmittersMu.Unlock()
	file, err := os.Stat(n.State.GetContextPath(uid))
	if err != nil {
		return nil, errors.New("the environment that --detach stored has been removed, as it is when the work finishes; " + resubmitHint)
	}
	if s := n.storedSubmitters[uid]; s != nil && os.SameFile(s.contextFile, file) && s.contextFile.ModTime().Equal(file.ModTime()) {
		return s, nil
	}
	stored, err := n.State.ReadContext(uid)
	if err != nil {
		return nil, fmt.Errorf("the environment that --detach stored cannot be read: %w; %s", err, resubmitHint)
	}
	// In a copy of a project, the stored working directory is that of the original.
	if statePath, _ := filepath.EvalSymlinks(string(n.State)); statePath != string(stored.StatePath) {
		return nil, fmt.Errorf("the state directory was moved or copied from %s after --detach; %s", stored.StatePath, resubmitHint)
	}
	for other := range n.storedSubmitters {
		if _, err := os.Stat(n.State.GetContextPath(other)); err != nil {
			delete(n.storedSubmitters, other)
		}
	}
	s := n.newSubmitter(context.WithoutCancel(ctx), stored.SubmitterContext)
	s.contextFile, n.storedSubmitters[uid] = file, s
	return s, nil
}
