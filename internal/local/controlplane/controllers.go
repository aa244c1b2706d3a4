package controlplane

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	batchinformers "k8s.io/client-go/informers/batch/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/restmapper"
	"k8s.io/controller-manager/pkg/informerfactory"
	"k8s.io/kubernetes/pkg/controller/garbagecollector"
	"k8s.io/kubernetes/pkg/controller/job"
	"k8s.io/kubernetes/pkg/controller/namespace"
	"k8s.io/kubernetes/pkg/controller/ttlafterfinished"
)

const workers = 16

// StartControllers starts Kubernetes' Job, TTL, namespace and garbage controllers.
func (c *ControlPlane) StartControllers(ctx context.Context) error {
	// The stock second and ten seconds protect a shared cluster. Here they would make a typo take ten minutes to fail.
	job.SyncJobBatchPeriod = 100 * time.Millisecond
	job.DefaultJobPodFailureBackOff, job.MaxJobPodFailureBackOff = 10*time.Millisecond, 10*time.Second
	job.DefaultJobApiBackOff = 20 * time.Millisecond

	client := quietClient{c.Client}
	metadataClient, err := metadata.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	var jobInformer batchinformers.JobInformer = c.Informers.Batch().V1().Jobs()
	if c.GetJobDeadline != nil {
		jobInformer = deadlineInformer{jobInformer, c.GetJobDeadline}
	}
	jobs, err := job.NewController(ctx, client, c.Informers.Core().V1().Pods(), jobInformer, nil, nil)
	if err != nil {
		return err
	}
	expiry := ttlafterfinished.New(ctx, c.Informers.Batch().V1().Jobs(), client)
	namespaces := namespace.NewNamespaceController(ctx, c.Client, metadataClient, client.Discovery().ServerPreferredNamespacedResources,
		c.Informers.Core().V1().Namespaces(), 5*time.Minute, corev1.FinalizerKubernetes)

	started := make(chan struct{})
	close(started)
	garbage, err := garbagecollector.NewGarbageCollector(ctx, client, metadataClient,
		restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery())),
		garbagecollector.DefaultIgnoredResources(),
		informerfactory.NewInformerFactory(c.Informers, metadatainformer.NewSharedInformerFactory(metadataClient, 0)), started)
	if err != nil {
		return err
	}

	c.Informers.Start(ctx.Done())
	go jobs.Run(ctx, workers)
	go expiry.Run(ctx, 1)
	go namespaces.Run(ctx, 2)
	go garbage.Run(ctx, workers, 30*time.Second)
	select {
	case <-c.newKinds: // it is about to look anyway
	default:
	}
	go func() {
		for {
			syncing, stop := context.WithCancel(ctx)
			go garbage.Sync(syncing, discovery.NewDiscoveryClient(client.Discovery().RESTClient()), 10*time.Second)
			<-c.newKinds
			stop()
		}
	}()
	return nil
}

// rediscover has the garbage collector look for new kinds now.
func (c *ControlPlane) rediscover() {
	select {
	case c.newKinds <- struct{}{}:
	default:
	}
}

// quietClient drops Normal events. Each is a write, and says only what the object's status does.
type quietClient struct{ kubernetes.Interface }

type quietCore struct{ corev1client.CoreV1Interface }

type quietEvents struct{ corev1client.EventInterface }

func (c quietClient) CoreV1() corev1client.CoreV1Interface { return &quietCore{c.Interface.CoreV1()} }

func (c quietCore) Events(namespace string) corev1client.EventInterface {
	return quietEvents{c.CoreV1Interface.Events(namespace)}
}

func (e quietEvents) CreateWithEventNamespace(event *corev1.Event) (*corev1.Event, error) {
	if event.Type == corev1.EventTypeNormal {
		return event, nil
	}
	return e.CreateWithEventNamespaceWithContext(context.Background(), event)
}

func (e quietEvents) PatchWithEventNamespace(event *corev1.Event, patch []byte) (*corev1.Event, error) {
	if event.Type == corev1.EventTypeNormal {
		return event, nil
	}
	return e.PatchWithEventNamespaceWithContext(context.Background(), event, patch)
}
