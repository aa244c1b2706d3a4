// Package cluster is the process behind a state directory: the control plane, Regatta's controllers
// and the node. It lives for as long as any command is connected to it.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/deploy"
	"github.com/regatta-ml/regatta/internal/codearchive"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/controlplane"
	"github.com/regatta-ml/regatta/internal/local/node"
	"github.com/regatta-ml/regatta/internal/local/node/container"
	"github.com/regatta-ml/regatta/internal/local/node/process"
	"github.com/regatta-ml/regatta/internal/metrics/sidecar"
	"github.com/regatta-ml/regatta/internal/mpi"
	"github.com/regatta-ml/regatta/internal/operator"
	"github.com/regatta-ml/regatta/internal/outputdir"
	"github.com/regatta-ml/regatta/internal/render/indexedjob"
)

// Main takes over the process, and never returns, if its arguments are those of one of the local
// cluster's own processes, or of a helper that runs in a pod.
func Main(args []string) {
	mpi.Main(args)
	outputdir.Main(args)
	sidecar.Main(args)
	codearchive.Main(args)
	switch {
	case len(args) == 1 && args[0] == local.ClusterCommand:
		fatal(serve(context.Background()))
	case len(args) == 2 && args[0] == process.CleanupCommand:
		process.KillAll(args[1])
		os.Exit(0)
	case len(args) > 1 && args[0] == container.FixPermissionsCommand:
		if err := container.FixPermissions(args[1:]); err != nil {
			fatal(err)
		}
		os.Exit(0)
	}
}

func fatal(err error) {
	fmt.Fprintf(os.Stderr, "%s%v\n", local.FatalPrefix, err)
	os.Exit(1)
}

var ballast []byte //nolint:unused // only the garbage collector reads it

// serve returns only if the cluster fails. Otherwise the process exits when the last command leaves.
func serve(ctx context.Context) error {
	const lockDescriptor = 3
	syscall.CloseOnExec(lockDescriptor) // or a container would keep the directory locked
	log.SetLogger(klog.Background())
	// The collector counts this as live, and so runs about half as often. Unlike a higher GOGC, that costs a large heap no more than a small one.
	ballast = make([]byte, 128<<20)
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	state, err := local.Open(dir, false)
	if err != nil {
		return err
	}

	guests := &guests{state: state, count: 1}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // however it ends, the starter has connected or gone
		guests.leave()
	}()
	go func() {
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
		<-signals
		guests.shutDown()
	}()

	// Whoever can read this directory can run commands as the user.
	err = errors.Join(os.Chmod(dir, 0o700), guests.unpublish(), state.WriteFile(".gitignore", []byte("*\n")), writeIdentity(state))
	if err != nil {
		return err
	}
	plane, err := controlplane.Start(ctx, controlplane.Options{
		DataDir: local.EtcdDir, IdentityFile: local.IdentityFile, NodeName: node.Name, Fatal: fatal, MustExist: state.HasWorkloadFiles(),
	})
	if err != nil {
		return err
	}
	machine, kinds, err := start(ctx, state, plane)
	if err != nil {
		return err
	}
	go kinds.resume(ctx)
	return guests.serve(ctx, machine, kinds)
}

// overtime is how long replicas may run on after their job has ended, such as to save a checkpoint.
const overtime = 10 * time.Second

// start puts Regatta on a control plane.
func start(ctx context.Context, state local.State, plane *controlplane.ControlPlane) (*node.Node, *kinds, error) {
	if err := plane.Install(ctx, slices.DeleteFunc(deploy.CRDs(), func(crd deploy.CRD) bool { return onDemandKindOf(crd) != "" })); err != nil {
		return nil, nil, err
	}
	var started atomic.Pointer[node.Node] // the controllers do not wait for it
	options := operator.NewDefaultOptions()
	options.Training.Loopback, options.Training.StopAfter, options.Training.FailUnstartable = true, overtime, true
	options.Training.RunnableSince = func(ctx context.Context, job metav1.Object) (time.Time, bool) {
		if machine := started.Load(); machine != nil {
			return machine.RunnableSince(ctx, job)
		}
		return time.Time{}, false
	}
	addTrialSources(ctx, &options.Tuning, state)
	options.HPC, options.EHPC.Enabled = indexedjob.NewLocalConfig(), true
	options.EHPC.Endpoints = strings.Fields(strings.ReplaceAll(os.Getenv("REGATTA_EHPC_ENDPOINTS"), ",", " "))
	metricsAddress := wellknown.DBManagerAddress
	if listener, err := listenForMetrics(ctx); err != nil {
		klog.ErrorS(err, "Trials cannot push their metrics") // which is no reason to run nothing else
	} else {
		options.Tuning.Metrics, metricsAddress = listener, "unix:"+listener.Addr().String()
	}
	controllers, err := operator.New(ctx, plane.Config, options)
	if err == nil {
		err = controllers.SetupControllers(ctx, v1beta1.ExperimentKind.Kind)
	}
	if err != nil {
		return nil, nil, err
	}
	go func() { fatal(fmt.Errorf("the controllers have stopped: %w", controllers.Start(ctx))) }()

	tls, err := state.TLS()
	if err != nil {
		return nil, nil, err
	}
	cached := append([]schema.GroupVersionKind{v1beta1.ExperimentKind, v1beta1.TrialKind, regatta.JobRunKind}, options.Tuning.Kinds...)
	machine, err := node.Start(ctx, node.Options{
		State: state, Client: plane.Client, Informers: plane.Informers, TLS: tls, MetricsAddress: metricsAddress, Fatal: fatal,
		Owners: apiobject.OwnerResolver{Cache: controllers.GetClient(), CachedKinds: cached, APIReader: controllers.GetAPIReader()},
	})
	if err != nil {
		return nil, nil, err
	}
	started.Store(machine)
	plane.GetJobDeadline = func(job *batchv1.Job) *int64 { return machine.GetJobDeadline(ctx, job) }
	return machine, &kinds{plane: plane, controllers: controllers, served: map[string]bool{}}, plane.StartControllers(ctx)
}
