// Package controlplane runs etcd, kube-apiserver and some of Kubernetes' controllers in this process.
//
// It is the only package that imports k8s.io/kubernetes, whose Go API is not promised to stay.
// Those programs keep global state, so a process can start one control plane, and ends it by exiting:
// etcd has synced every write that it acknowledged.
package controlplane

import (
	"context"
	"fmt"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Options says where a control plane keeps things. Its socket and token file go in the working
// directory, which must be private; a relative path keeps the socket's name short at any depth.
type Options struct {
	DataDir string
	// MustExist says that DataDir has held objects, so that its absence is damage and not a first start.
	MustExist bool
	// IdentityFile holds a certificate for 127.0.0.1 and its key. It serves the API, and is shown to and expected of the node.
	IdentityFile string
	// NodeName is where every pod is bound.
	NodeName string
	// Deployments has the API store those, for tests that play their controller.
	Deployments bool
	// Fatal is called if a part stops.
	Fatal func(error)
}

// ControlPlane is a running control plane.
type ControlPlane struct {
	Config *rest.Config
	Client kubernetes.Interface
	// Informers is shared with Kubernetes' controllers.
	Informers informers.SharedInformerFactory
	// RecoveryNote describes the repair that the data directory needed, if any.
	RecoveryNote string
	// GetJobDeadline, if it is set before StartControllers, replaces the activeDeadlineSeconds of each started Job that has one.
	GetJobDeadline func(*batchv1.Job) *int64

	etcd     *embed.Etcd
	newKinds chan struct{}
}

// Start returns once the API server answers.
func Start(ctx context.Context, opts Options) (*ControlPlane, error) {
	recoveryNote, err := prepareDataDir(opts)
	if err != nil {
		return nil, err
	}
	etcd, err := startEtcd(ctx, opts)
	if err != nil {
		return nil, fmt.Errorf("starting etcd: %w", err)
	}
	config, err := startAPIServer(ctx, opts, etcd.Config().ListenClientUrls[0].String())
	if err != nil {
		return nil, fmt.Errorf("starting the API server: %w", err)
	}
	client, err := kubernetes.NewForConfig(withProtobuf(config))
	if err != nil {
		return nil, err
	}
	// /readyz turns true a second later than this.
	err = poll(ctx, func() bool {
		return client.CoreV1().RESTClient().Get().AbsPath("/api/v1/namespaces").MaxRetries(0).Do(ctx).Error() == nil
	})
	return &ControlPlane{
		Config: config, Client: client, Informers: informers.NewSharedInformerFactory(client, 0), RecoveryNote: recoveryNote,
		etcd: etcd, newKinds: make(chan struct{}, 1),
	}, err
}

func withProtobuf(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	return config
}

func poll(ctx context.Context, done func() bool) error {
	return wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return done(), nil })
}
