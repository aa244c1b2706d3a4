package controlplane

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
)

const tokenFile = "tokens.csv"

// unusedAPIs have no controller here. Each one costs start-up time and memory.
var unusedAPIs = []string{
	"certificates.k8s.io/v1", "flowcontrol.apiserver.k8s.io/v1",
	"resource.k8s.io/v1", "storage.k8s.io/v1", "storagemigration.k8s.io/v1", "node.k8s.io/v1",
}

// admissionPlugins leaves out those that need a controller that does not run here, or that would
// refuse a pod for naming a service account or a class that exists only on the user's cluster.
var admissionPlugins = []string{"NamespaceAutoProvision", "NamespaceLifecycle", "LimitRanger", shortcutPlugin, protectionPlugin, "ResourceQuota"}

func startAPIServer(ctx context.Context, opts Options, etcd string) (*rest.Config, error) {
	token := rand.Text()
	if err := os.WriteFile(tokenFile, []byte(token+",regatta,regatta,system:masters\n"), 0o600); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}

	s := options.NewServerRunOptions()
	s.SecureServing.Listener = listener
	plugins := s.Admission.GenericAdmission
	plugins.Plugins.Register(shortcutPlugin, func(io.Reader) (admission.Interface, error) {
		return shortcuts{admission.NewHandler(admission.Create), opts.NodeName}, nil
	})
	plugins.Plugins.Register(protectionPlugin, func(io.Reader) (admission.Interface, error) {
		return protection{admission.NewHandler(admission.Delete)}, nil
	})
	plugins.RecommendedPluginOrder = append(slices.Clone(plugins.RecommendedPluginOrder), shortcutPlugin, protectionPlugin)
	s.Admission.PluginNames = admissionPlugins

	flags := pflag.NewFlagSet("kube-apiserver", pflag.ContinueOnError)
	for _, set := range s.Flags().FlagSets {
		flags.AddFlagSet(set)
	}
	if err := errors.Join(flags.Parse(apiServerFlags(opts, etcd)), s.GenericServerRunOptions.ComponentGlobalsRegistry.Set()); err != nil {
		return nil, err
	}
	completed, err := s.Complete(ctx)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(completed.Validate()...); err != nil {
		return nil, err
	}
	go func() { opts.Fatal(fmt.Errorf("the API server has stopped: %w", app.Run(ctx, completed))) }()

	certs, err := certutil.CertsFromFile(opts.IdentityFile)
	if err != nil {
		return nil, err
	}
	authority, err := certutil.EncodeCertificates(certs...)
	return &rest.Config{
		Host:               "https://" + listener.Addr().String(),
		BearerToken:        token,
		CAData:             authority,
		QPS:                -1,
		DisableCompression: true,
		WarningHandler:     rest.NoWarnings{},
	}, err
}

func apiServerFlags(opts Options, etcd string) []string {
	return []string{
		"--etcd-servers=" + etcd,
		"--etcd-count-metric-poll-period=0",
		"--etcd-db-metric-poll-interval=0",
		// It would keep 75 s of every object's versions, decoded: hundreds of MB in a fast search. etcd is as near.
		"--watch-cache=false",
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--runtime-config=" + strings.Join(unusedAPIs, "=false,") + fmt.Sprint("=false,apps/v1=", opts.Deployments),
		"--enable-priority-and-fairness=false",
		"--max-requests-inflight=0",
		"--max-mutating-requests-inflight=0",
		"--allow-privileged=true", // a pod is a process of the user's whatever it asks for

		// The one user owns everything, so being that user is the whole check.
		"--anonymous-auth=false",
		"--token-auth-file=" + tokenFile,
		"--authorization-mode=AlwaysAllow",
		"--tls-cert-file=" + opts.IdentityFile,
		"--tls-private-key-file=" + opts.IdentityFile,
		"--service-account-issuer=https://regatta.invalid",
		"--service-account-key-file=" + opts.IdentityFile,
		"--service-account-signing-key-file=" + opts.IdentityFile,
		"--kubelet-certificate-authority=" + opts.IdentityFile,
		"--kubelet-client-certificate=" + opts.IdentityFile,
		"--kubelet-client-key=" + opts.IdentityFile,
		"--kubelet-preferred-address-types=InternalIP",
	}
}
