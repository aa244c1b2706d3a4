package operator

import (
	"context"
	"fmt"
	"net"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/controller/experiment"
	"github.com/regatta-ml/regatta/internal/controller/katibmigration"
	"github.com/regatta-ml/regatta/internal/controller/trial"
	"github.com/regatta-ml/regatta/internal/controller/trial/jobexecutor"
	"github.com/regatta-ml/regatta/internal/metrics/dbmanager"
	"github.com/regatta-ml/regatta/internal/metrics/receiver"
	"github.com/regatta-ml/regatta/internal/metrics/store"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

// TuningOptions configures the controllers of Experiments and Trials.
type TuningOptions struct {
	// Config takes its Scheme, Image and RunsLocally from the operator's other options.
	trialtemplate.Config
	// Metrics, if set, is where the protocol of Katib's DB manager is served.
	Metrics net.Listener
	// ShutdownStarted is closed once this replica is being replaced. From then on it buffers no pushed metrics.
	ShutdownStarted <-chan struct{}
	// KatibDB, if set, is Katib's own DB manager, which has the metrics of the Trials that Katib created until KatibUntil.
	KatibDB    *dbmanager.Client
	KatibUntil time.Time
	// ReadCodeVersion and ListLogFiles are set only for a local cluster. See trial.Config and jobexecutor.Config.
	ReadCodeVersion func(*v1beta1.CodeSpec) (v1beta1.CodeVersion, error)
	ListLogFiles    store.LogFileLister
	// GetClaimPath is set only for a local cluster. See experiment.Config.
	GetClaimPath func(namespace, claimName string) string
}

// setupTuning adds the controllers of Experiments and Trials, and the metrics receiver. Their background work ends with ctx.
func setupTuning(ctx context.Context, mgr manager.Manager, options Options, namespaces map[string]cache.Config) error {
	tuning, render := options.Tuning, options.Tuning.Config
	render.Scheme, render.Image, render.RunsLocally = mgr.GetScheme(), options.Training.Image, options.Training.Loopback
	var katibDB *store.KatibDB
	if tuning.KatibDB != nil {
		katibDB = &store.KatibDB{Client: tuning.KatibDB, Until: tuning.KatibUntil}
	}
	err := experiment.Setup(mgr, experiment.Config{
		Render: render, Clock: options.Clock, RunnableSince: options.Training.RunnableSince, ReadCodeVersion: tuning.ReadCodeVersion,
		GetClaimPath: tuning.GetClaimPath,
	})
	if err != nil {
		return fmt.Errorf("setting up the Experiment controller: %w", err)
	}
	executor, err := jobexecutor.New(ctx, mgr, jobexecutor.Config{
		Render: render, Clock: options.Clock, Namespaces: namespaces, KatibDB: katibDB, ListLogFiles: tuning.ListLogFiles,
	})
	if err == nil {
		err = trial.Setup(mgr, trial.Config{
			Executor: executor, Clock: options.Clock, RunnableSince: options.Training.RunnableSince, ReadCodeVersion: tuning.ReadCodeVersion,
		})
	}
	if err != nil {
		return fmt.Errorf("setting up the Trial controller: %w", err)
	}
	if tuning.Metrics != nil {
		if err := receiver.Setup(ctx, mgr, tuning.Metrics, tuning.ShutdownStarted); err != nil {
			return fmt.Errorf("setting up the metrics receiver: %w", err)
		}
	}
	return katibmigration.Setup(mgr, katibDB)
}
