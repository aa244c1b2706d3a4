// Package operator assembles Regatta's controllers, for any cluster that they run against.
package operator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	ehpcv1 "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/controller/jobrun"
	"github.com/regatta-ml/regatta/internal/controller/jobtemplate"
	"github.com/regatta-ml/regatta/internal/controller/trainingjob"
	"github.com/regatta-ml/regatta/internal/controller/trial"
	"github.com/regatta-ml/regatta/internal/controller/trial/jobexecutor"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/managerconfig"
	"github.com/regatta-ml/regatta/internal/kube/scheme"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/indexedjob"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

// Options holds the settings of an installation.
type Options struct {
	// Namespaces limits the controllers. If it is empty, they serve all namespaces.
	Namespaces []string
	Training   trainingjob.Config
	Tuning     TuningOptions
	HPC        indexedjob.Config
	EHPC       jobtemplate.Config
	Clock      clock.PassiveClock

	// ServingOptions has its Lease in Tuning.Namespace.
	managerconfig.ServingOptions
}

// NewDefaultOptions returns the options that suit most clusters.
func NewDefaultOptions() Options {
	return Options{
		Training: trainingjob.Config{ClusterDomain: "cluster.local", Image: wellknown.OperatorName},
		Tuning:   TuningOptions{Config: trialtemplate.NewDefaultConfig(nil)},
		EHPC:     jobtemplate.NewDefaultConfig(), Clock: clock.RealClock{},
	}
}

// Operator is a manager to which each kind's controllers are added once the cluster serves that kind.
type Operator struct {
	manager.Manager
	namespaces []string
	groups     []controllerGroup
	// objectCounts is nil unless metrics are served.
	objectCounts *objectCountCollector
	// isSetupAttempted is true once Run has tried to set up every group.
	isSetupAttempted atomic.Bool
}

// controllerGroup is the controllers that are set up together once the cluster serves kind.
type controllerGroup struct {
	kind schema.GroupVersionKind
	// otherKinds are the custom resources besides kind that setup watches.
	otherKinds []schema.GroupVersionKind
	// prepare, if set, does what can fail for lack of a permission or a connection. It can be called again.
	prepare func(context.Context) error
	// setup must be called at most once, since it leaves controllers and indexes behind when it fails.
	setup          func(context.Context) error
	countedObjects []client.Object
}

func newTuningGroup(setup func(context.Context) error) controllerGroup {
	return controllerGroup{
		kind: v1beta1.ExperimentKind, otherKinds: []schema.GroupVersionKind{v1beta1.TrialKind},
		setup: setup, countedObjects: []client.Object{&v1beta1.Experiment{}, &v1beta1.Trial{}},
	}
}

// New returns an operator that serves no kind yet. Its background work ends with ctx.
func New(ctx context.Context, cluster *rest.Config, options Options) (*Operator, error) {
	o, scheme := &Operator{namespaces: options.Namespaces}, scheme.New()
	cacheOptions := cache.Options{ByObject: jobexecutor.GetCacheOptions(), DefaultTransform: transformForCache}
	if len(o.namespaces) == 0 {
		o.namespaces = []string{metav1.NamespaceAll}
	} else {
		cacheOptions.DefaultNamespaces = map[string]cache.Config{}
		for _, namespace := range o.namespaces {
			cacheOptions.DefaultNamespaces[namespace] = cache.Config{}
		}
	}
	managerOptions := options.NewManagerOptions(wellknown.OperatorName, options.Tuning.Namespace)
	managerOptions.Scheme, managerOptions.Cache, managerOptions.Logger = scheme, cacheOptions, log.FromContext(ctx)
	managerOptions.Client = client.Options{Cache: &client.CacheOptions{Unstructured: true}}
	managerOptions.Controller = config.Controller{ReconciliationTimeout: time.Minute, SkipNameValidation: new(true)}
	var err error
	o.Manager, err = manager.New(cluster, managerOptions)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(o.AddHealthzCheck("ping", healthz.Ping), o.AddReadyzCheck("caches", o.checkReadiness)); err != nil {
		return nil, err
	}
	if options.MetricsAddress != "" {
		o.objectCounts = newObjectCountCollector()
		metrics.Registry.MustRegister(o.objectCounts)
	}
	engine, err := trainingjob.NewEngine(ctx, o.Manager, o.namespaces, options.Training, options.Clock)
	for _, job := range v1.Jobs() {
		setup := func(context.Context) error { return engine.SetupController(job) }
		o.groups = append(o.groups, controllerGroup{
			kind: job.Parts().GroupVersionKind(), prepare: engine.WatchPods, setup: setup, countedObjects: []client.Object{job},
		})
	}
	setup := func(context.Context) error {
		return setupTuning(ctx, o.Manager, options, cacheOptions.DefaultNamespaces)
	}
	o.groups = append(o.groups, newTuningGroup(setup),
		controllerGroup{kind: ehpcv1.JobTemplateKind, setup: func(context.Context) error {
			return jobtemplate.Setup(o.Manager, options.EHPC, options.Clock)
		}},
		controllerGroup{kind: regatta.JobRunKind, setup: func(ctx context.Context) error {
			return jobrun.Setup(ctx, o.Manager, cacheOptions.DefaultNamespaces, options.HPC, options.Clock)
		}})
	return o, err
}

// checkReadiness keeps the calls of trials away from this replica until its caches can identify the callers.
func (o *Operator) checkReadiness(request *http.Request) error {
	if !o.isSetupAttempted.Load() || !o.GetCache().WaitForCacheSync(request.Context()) {
		return errors.New("the caches have not synced yet")
	}
	return nil
}

func transformForCache(item any) (any, error) {
	if object, ok := item.(client.Object); ok {
		object.SetManagedFields(nil)
	}
	if object, ok := item.(*v1beta1.Trial); ok {
		trial.TransformForCache(object)
	}
	return item, nil
}

// ErrSetup wraps an error after which a kind's controllers may be partly added. It must not be retried.
var ErrSetup = errors.New("the controllers could not be set up")

// SetupControllers adds the controllers of a kind, unless the cluster does not serve or allow all that they watch.
// It may be called again for a kind only after an error other than ErrSetup.
func (o *Operator) SetupControllers(ctx context.Context, kind string) error {
	i := slices.IndexFunc(o.groups, func(group controllerGroup) bool { return group.kind.Kind == kind })
	if i < 0 {
		return fmt.Errorf("there is no controller for the kind %s", kind)
	}
	group := o.groups[i]
	for _, watched := range append([]schema.GroupVersionKind{group.kind}, group.otherKinds...) {
		for _, namespace := range o.namespaces {
			if err := apiobject.CheckListable(ctx, o.GetAPIReader(), watched, namespace); err != nil {
				return err
			}
		}
	}
	if group.prepare != nil {
		if err := group.prepare(ctx); err != nil {
			return err
		}
	}
	err := group.setup(ctx)
	for _, counted := range group.countedObjects {
		if err == nil && o.objectCounts != nil {
			err = o.objectCounts.watchKind(o.Manager, counted)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w: %w", kind, ErrSetup, err)
	}
	return nil
}

// retryInterval is how often the setup of a kind that is not available is retried.
const retryInterval = 10 * time.Second

// Run runs the controllers of every available kind, until ctx ends or a setup fails. For a kind that is not available,
// such as an MPIJob that belongs to another operator, it logs each new error and keeps retrying.
func (o *Operator) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	pending, loggedErrors := slices.Clone(o.groups), map[schema.GroupVersionKind]string{}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		var failed []controllerGroup
		for _, group := range pending {
			err := o.SetupControllers(ctx, group.kind.Kind)
			if err == nil {
				continue
			}
			if errors.Is(err, ErrSetup) || ctx.Err() != nil {
				cancel(err)
				return
			}
			failed = append(failed, group)
			if loggedErrors[group.kind] != err.Error() {
				loggedErrors[group.kind] = err.Error()
				o.GetLogger().Info("Warning: the controller of a kind is not running; install its CRD and grant the permissions for it",
					"kind", group.kind.Kind, "cause", err.Error())
			}
		}
		pending = failed
		o.isSetupAttempted.Store(true)
	}, retryInterval)
	err := o.Start(ctx)
	if cause := context.Cause(ctx); errors.Is(cause, ErrSetup) {
		return cause
	}
	return err
}
