package workload

import (
	"context"
	"errors"
	"fmt"
)

// ErrNothingToRetry means that a workload has no failed part that can run again.
var ErrNothingToRetry = errors.New("nothing has failed")

// Retrier is a workload whose failed parts can run again.
type Retrier interface {
	// MarkForRetry edits a copy of the stored object so that the parts that references name, or else all failed ones, run again.
	// It returns a message for the user.
	MarkForRetry(ctx context.Context, c *Client, references []string) (string, error)
}

// MarkForRetry takes no references, since a JobRun runs all of its failed elements again or none.
func (a jobRunAdapter) MarkForRetry(_ context.Context, _ *Client, references []string) (string, error) {
	run := a.Object
	switch {
	case len(references) > 0:
		return "", UsageErrorf("%s runs all of its failed elements again or none; leave out %q", GetTitle(run), references[0])
	case run.Status.Failed == 0:
		return "", ErrNothingToRetry
	}
	run.Spec.Rerun = run.Status.Rerun + 1
	return fmt.Sprintf("Running again the elements of %s that failed: %d. They use the stored script; "+
		"regatta run --rerun-failed FILE takes an edited one.", GetTitle(run), run.Status.Failed), nil
}
