package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/hostproc"
)

// foreignVariable matches the inherited variables that describe another job or cluster, and would mislead a pod.
var foreignVariable = regexp.MustCompile(`^(MASTER|PET|TORCHELASTIC|SLURM|SLURMD|PBS)_|` +
	`^(RANK|LOCAL_RANK|WORLD_SIZE|LOCAL_WORLD_SIZE|TF_CONFIG|KUBECONFIG|KATIB_TRIAL_NAME)$`)

// Submitter is the context in which a workload's processes run: that of a connected command, or one that --detach stored.
type Submitter struct {
	Dir string
	// DirInfo identifies the directory of a connected command. It is nil for a stored context, which has only the path.
	DirInfo fs.FileInfo
	Env     map[string]string

	inherited, requested hostproc.Attributes
	mu                   sync.Mutex
	wrapper              *hostproc.Wrapper
}

// NewSubmitter returns the submitter with the context source. inherited holds the attributes of this process's children.
func NewSubmitter(source local.SubmitterContext, inherited hostproc.Attributes) *Submitter {
	s := &Submitter{Dir: string(source.Dir), Env: map[string]string{}, inherited: inherited, requested: source.Attributes}
	for _, variable := range source.Env {
		if name, value, _ := strings.Cut(string(variable), "="); !foreignVariable.MatchString(name) {
			s.Env[name] = value
		}
	}
	return s
}

// CheckDirectory returns an error if the working directory is no longer at its path.
func (s *Submitter) CheckDirectory() error {
	info, err := os.Stat(s.Dir)
	isReplaced := err == nil && s.DirInfo != nil && !os.SameFile(info, s.DirInfo)
	switch {
	case errors.Is(err, fs.ErrNotExist), isReplaced:
		return fmt.Errorf("the working directory %s has been moved or deleted; finished work is kept, "+
			"so run the same command in the directory's new location, with the same state directory", s.Dir)
	case err != nil:
		return fmt.Errorf("the working directory cannot be used: %w", err)
	}
	return nil
}

// getWrapper returns the wrapper that gives a process the submitter's attributes instead of the cluster's.
func (s *Submitter) getWrapper(ctx context.Context) (hostproc.Wrapper, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wrapper == nil {
		wrapper, err := hostproc.NewWrapper(ctx, s.inherited, s.requested)
		if err != nil {
			return wrapper, err
		}
		s.wrapper = &wrapper
	}
	return *s.wrapper, nil
}
