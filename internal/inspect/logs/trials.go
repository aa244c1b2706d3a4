package logs

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/workload"
)

// trialPollInterval is how often the pods of unfinished trials are checked for a new run of their container.
const trialPollInterval = 500 * time.Millisecond

// trialFollower prints the logs of a workload's trials as they appear. It visits a finished trial only once.
type trialFollower struct {
	cluster     *inspect.Cluster
	owner       client.Object
	printSource func(context.Context, workload.LogSource) error

	unfinishedByName map[string]*v1beta1.Trial
	isFinished       map[types.UID]bool
}

func newTrialFollower(c *inspect.Cluster, owner client.Object, printSource func(context.Context, workload.LogSource) error) *trialFollower {
	return &trialFollower{c, owner, printSource, map[string]*v1beta1.Trial{}, map[types.UID]bool{}}
}

// followTrials returns once the owner is done or deleted. Closing done causes an immediate poll.
func (f *trialFollower) followTrials(ctx context.Context, done <-chan struct{}) error {
	watchCtx, cancel := context.WithCancel(ctx) // The log streams use ctx, and must outlive the watch.
	defer cancel()
	isDone := workload.GetStatus(f.owner).IsDone
	err := f.visitAllTrials(ctx) // A list gives the trials in order, which a watch does not.
	if err != nil || isDone {
		return err
	}
	changes := f.cluster.WatchObjects(watchCtx, &v1beta1.Trial{}, workload.MatchDescendants(f.owner))
	ticker := time.NewTicker(trialPollInterval)
	defer ticker.Stop()
	for err == nil && !isDone {
		select {
		case change := <-changes:
			err = f.visitTrial(ctx, change.Object)
			if change.IsDeleted {
				delete(f.unfinishedByName, change.Object.Name)
			}
		case <-done:
			done = nil
			isDone, err = f.pollTrials(ctx)
		case <-ticker.C:
			isDone, err = f.pollTrials(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// pollTrials visits the unfinished trials, and returns whether no more output can appear.
func (f *trialFollower) pollTrials(ctx context.Context) (isDone bool, err error) {
	latest, err := f.cluster.GetObject(ctx, workload.GetKind(f.owner).GroupVersionKind, client.ObjectKeyFromObject(f.owner))
	if err != nil || latest.GetUID() != f.owner.GetUID() {
		return true, client.IgnoreNotFound(err)
	}
	if workload.GetStatus(latest).IsDone {
		return true, f.visitAllTrials(ctx) // The watch may be behind.
	}
	for _, name := range slices.Sorted(maps.Keys(f.unfinishedByName)) {
		if err := f.visitTrial(ctx, f.unfinishedByName[name]); err != nil {
			return false, err
		}
	}
	return false, nil
}

func (f *trialFollower) visitAllTrials(ctx context.Context) error {
	trials, err := f.cluster.ListTrials(ctx, f.owner)
	for i := 0; i < len(trials) && err == nil; i++ {
		err = f.visitTrial(ctx, trials[i])
	}
	return err
}

func (f *trialFollower) visitTrial(ctx context.Context, trial *v1beta1.Trial) error {
	isFullyPrinted := trial.Finished() && f.isFinished[trial.UID]
	if isFullyPrinted || !metav1.IsControlledBy(trial, f.owner) {
		return nil
	}
	f.isFinished[trial.UID], f.unfinishedByName[trial.Name] = trial.Finished(), trial
	if trial.Finished() {
		delete(f.unfinishedByName, trial.Name)
	}
	for _, source := range workload.ListTrialLogSources(trial, trial.Name) {
		if err := f.printSource(ctx, source); err != nil {
			return err
		}
	}
	return nil
}
