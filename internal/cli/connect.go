package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/submit"
	"github.com/regatta-ml/regatta/internal/workload"
)

// cluster is a command's connection.
type cluster struct {
	inspect.Cluster
	submitter submit.Submitter
	// local is nil unless the cluster is local.
	local *local.Connection
	// sessionFiles holds the records of the workloads whose pods this command runs.
	sessionFiles []*local.SessionFile
}

// installKinds makes the local cluster serve those of kinds that it installs on demand.
func (c *cluster) installKinds(ctx context.Context, kinds ...schema.GroupVersionKind) error {
	var names []string
	for _, kind := range kinds {
		if slices.Contains(local.OnDemand(), kind) {
			names = append(names, kind.Kind)
		}
	}
	if !c.IsLocal || len(names) == 0 {
		return nil
	}
	return c.local.Provide(ctx, names...)
}

// hasNoSession reports whether this command started the local cluster, so that no other command runs pods on it.
func (c *cluster) hasNoSession() bool { return c.IsLocal && c.local.Started }

func (a *app) isRemote() bool { return a.kubeconfig != "" || a.context != "" }

func (a *app) loadKubeconfig() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = a.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: a.context})
}

// getDefaultNamespace returns the namespace of objects that name none.
func (a *app) getDefaultNamespace() string {
	var contextNamespace string
	if a.isRemote() {
		contextNamespace, _, _ = a.loadKubeconfig().Namespace() // Connecting reports an invalid kubeconfig.
	}
	return cmp.Or(a.namespace, contextNamespace, metav1.NamespaceDefault)
}

func (a *app) newLoader() *submit.Loader {
	return &submit.Loader{
		Scheme: a.scheme, IsLocal: !a.isRemote(), ValidateBuiltin: a.Validate, Printf: a.console.Printf,
		DefaultNamespace: a.getDefaultNamespace(), RequiredNamespace: a.namespace,
	}
}

type clusterFunc func(context.Context, *cluster) error

// withCluster calls work with a connection to the cluster that the flags name. canCreateState allows a new state directory.
func (a *app) withCluster(ctx context.Context, canCreateState bool, work clusterFunc) error {
	if !a.isRemote() {
		return a.withLocalCluster(ctx, canCreateState, work)
	}
	config, err := a.loadKubeconfig().ClientConfig()
	if err != nil {
		return workload.UsageError{Err: err}
	}
	return a.withClients(ctx, &cluster{Namespace: a.getDefaultNamespace()}, config, work)
}

func (a *app) openState(canCreate bool) (local.State, error) {
	repair, err := local.RepairFormatFile(a.state)
	if err != nil {
		return "", err
	}
	if repair != "" {
		a.console.Printf("note: %s", repair)
	}
	return local.Open(a.state, canCreate)
}

// sessionError is the node's reason why this command's pods cannot run.
type sessionError struct{ error }

// withLocalCluster gives work a context that also ends if the cluster's process exits or this command's session fails.
func (a *app) withLocalCluster(ctx context.Context, canCreateState bool, work clusterFunc) error {
	state, err := a.openState(canCreateState)
	if err != nil {
		return workload.UsageError{Err: err}
	}
	a.console.SetLiveText("", "starting the local cluster")
	connection, err := local.Connect(ctx, state, func(note string) { a.console.Printf("note: %s", note) })
	a.console.SetLiveText("", "")
	if errors.As(err, new(*local.VersionError)) {
		return workload.UsageError{Err: err}
	} else if err != nil {
		return err
	}
	defer connection.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-connection.Ended():
			cancel(nil)
		case cause := <-connection.Failed():
			cancel(sessionError{cause})
		}
	}()

	c := &cluster{IsLocal: true, Namespace: a.namespace, State: state, ListSessions: connection.ListSessions, local: connection}
	err = a.withClients(ctx, c, connection.Config, work)
	var failure error
	if cause := context.Cause(ctx); err != nil && errors.As(cause, new(sessionError)) {
		failure = cause
	} else if err != nil && !errors.Is(err, errWorkloadFailed) && connection.Died() {
		failure = state.Stopped()
	}
	c.closeSessionFiles(failure)
	if failure != nil {
		return failure
	}
	return err
}

// withClients gives c its clients, and calls work.
func (a *app) withClients(ctx context.Context, c *cluster, config *rest.Config, work clusterFunc) error {
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	c.WithWatch, err = client.NewWithWatch(config, client.Options{Scheme: a.scheme, HTTPClient: httpClient, FieldOwner: "regatta"})
	if err != nil {
		return err
	}
	c.Core, err = corev1client.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return err
	}
	c.submitter = submit.Submitter{
		Client: &c.Client, State: c.State, InstallKinds: c.installKinds, OnDelete: a.showDeletion, Printf: a.console.Printf,
	}
	return work(ctx, c)
}
