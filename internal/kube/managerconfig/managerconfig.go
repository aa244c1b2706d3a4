// Package managerconfig defines the flags that both controller programs share: kubeconfig, leader election, probes and metrics.
package managerconfig

import (
	"cmp"
	"flag"
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// ServingOptions configures the leader election and the listeners of a manager.
type ServingOptions struct {
	// LeaderElection has one replica run the controllers.
	LeaderElection bool
	// MetricsAddress and ProbeAddress are the addresses of Prometheus metrics and of the probes. An empty one disables its listener.
	MetricsAddress, ProbeAddress string
}

// NewManagerOptions returns the options of a manager that uses the named Lease for leader election.
func (s ServingOptions) NewManagerOptions(lease, namespace string) manager.Options {
	return manager.Options{
		Metrics: server.Options{BindAddress: cmp.Or(s.MetricsAddress, "0")}, HealthProbeBindAddress: s.ProbeAddress,
		LeaderElection: s.LeaderElection, LeaderElectionID: lease, LeaderElectionNamespace: namespace, LeaderElectionReleaseOnCancel: true,
	}
}

// Flags is a program's command line.
type Flags struct {
	*flag.FlagSet
	ServingOptions
	kubeconfig string
}

// NewFlags returns the flags that both controller programs have.
func NewFlags(program string) *Flags {
	f := &Flags{FlagSet: flag.NewFlagSet(program, flag.ExitOnError)}
	f.StringVar(&f.kubeconfig, "kubeconfig", "", "the `file` that names the cluster; without it, the one that this pod is in")
	f.BoolVar(&f.LeaderElection, "leader-elect", false, "run the controllers only while this replica holds the Lease")
	f.StringVar(&f.MetricsAddress, "metrics-bind-address", "", "serve Prometheus metrics at this `address`")
	f.StringVar(&f.ProbeAddress, "health-probe-bind-address", "", "serve /healthz and /readyz at this `address`")
	return f
}

// ParseClusterConfig parses args, and returns the configuration of the cluster that they name.
func (f *Flags) ParseClusterConfig(args []string) (*rest.Config, error) {
	_ = f.Parse(args) // flag.ExitOnError makes Parse exit on an error.
	if f.NArg() > 0 {
		return nil, fmt.Errorf("%s takes only flags, not %q; see --help", f.Name(), f.Arg(0))
	}
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: f.kubeconfig}
	cluster, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("%s is not in a pod; give --kubeconfig", f.Name())
	} else if err != nil {
		return nil, err
	}
	cluster.QPS = -1 // The controllers limit their concurrent requests, and API Priority and Fairness limits the rate.
	return cluster, nil
}
