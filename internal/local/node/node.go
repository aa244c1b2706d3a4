// Package node is a small kubelet. A worker for each pod waits for admission by the scheduler, runs the container state
// machine over a podruntime.Runtime, and writes the pod's status. The node also serves the kubelet's API for logs and exec.
//
// A pod runs only during a session, which is a connected command. The session selects the runtime: process or container.
package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/mem"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	batchlisters "k8s.io/client-go/listers/batch/v1"
	"k8s.io/klog/v2"

	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/hostproc"
	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
	"github.com/regatta-ml/regatta/internal/local/node/podruntime"
	"github.com/regatta-ml/regatta/internal/local/node/process"
	"github.com/regatta-ml/regatta/internal/local/node/scheduler"
)

// Name is the node's name.
const Name = "local"

// Options holds the node's dependencies.
type Options struct {
	State     local.State
	Client    kubernetes.Interface
	Informers informers.SharedInformerFactory
	Owners    apiobject.OwnerResolver
	// TLS protects the endpoint for logs and exec.
	TLS *tls.Config
	// MetricsAddress replaces the address of Katib's DB manager.
	MetricsAddress string
	// Fatal ends the cluster, and does not return.
	Fatal func(error)
}

// Node runs the pods that are bound to it.
type Node struct {
	Options
	host        *podconfig.Host
	jobs        batchlisters.JobLister
	allocatable scheduler.Resources
	ports       scheduler.PortAllocator
	supervisor  *process.Supervisor
	// attributes is what a child of this process inherits.
	attributes hostproc.Attributes
	// newRuntime is newPodRuntime, except in tests.
	newRuntime func(w *podWorker, pod *podconfig.Pod) podruntime.Runtime

	// storedSubmitters caches the contexts of detached objects, so that their GPUs are discovered once.
	storedSubmitters   map[types.UID]*submitter
	storedSubmittersMu sync.Mutex

	mu             sync.Mutex
	workers        map[types.UID]*podWorker
	sessions       []*Session
	podCount       int // the number of pods that the node has seen
	isShuttingDown bool
}

func newNode(opts Options, capacity corev1.ResourceList) *Node {
	n := &Node{
		Options: opts, jobs: opts.Informers.Batch().V1().Jobs().Lister(), workers: map[types.UID]*podWorker{},
		host:        &podconfig.Host{State: opts.State, Client: opts.Client.CoreV1(), Capacity: capacity, MetricsAddress: opts.MetricsAddress},
		allocatable: scheduler.NewResources(capacity), newRuntime: newPodRuntime, storedSubmitters: map[types.UID]*submitter{},
	}
	n.allocatable.Files = local.GetOpenFileLimit() - scheduler.ReservedFiles
	return n
}

// Start registers the node and starts it. It must be called before the Job controller starts.
func Start(ctx context.Context, opts Options) (*Node, error) {
	memory, err := mem.VirtualMemoryWithContext(ctx)
	if err != nil {
		return nil, err
	}
	n := newNode(opts, corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(int64(runtime.NumCPU()), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(memory.Total), resource.BinarySI),
	})
	n.attributes, err = hostproc.GetAttributes(ctx)
	if err != nil {
		return nil, err
	}
	n.supervisor, err = process.NewSupervisor()
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", podconfig.NodeIP+":0")
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: n.newKubeletHandler(), TLSConfig: opts.TLS, ReadHeaderTimeout: time.Minute}
	go func() { klog.ErrorS(server.ServeTLS(listener, "", ""), "The kubelet endpoint has stopped") }()
	address, _ := listener.Addr().(*net.TCPAddr)
	err = errors.Join(n.register(ctx, int32(address.Port)), n.pauseJobDeadlines(ctx), n.recoverPods(ctx))
	if err != nil {
		return nil, fmt.Errorf("starting the node: %w", err)
	}
	_, err = opts.Informers.Core().V1().Pods().TypedInformer().AddTypedEventHandler(coreinformers.PodHandlerFuncs{
		AddFunc: func(pod *corev1.Pod) { n.dispatchPod(ctx, pod, false) },
		UpdateFunc: func(old, pod *corev1.Pod) {
			if old.UID != pod.UID {
				n.dispatchPod(ctx, old, true)
			}
			n.dispatchPod(ctx, pod, false)
		},
		DeleteFunc: func(deleted coreinformers.DeletedPod) { n.dispatchPod(ctx, deleted.OptionalObj, true) },
	})
	return n, err
}

// Close kills every remaining process of every container.
func (n *Node) Close() {
	n.supervisor.Close()
	n.host.Close()
}

// exitIfStateDirUnusable is called before a container's start or exit is recorded. On a full disk, or in a project that has been
// moved, an exit is not the program's result: its output or its files may be truncated, and every later trial would fail too.
// The pod runs again under the next cluster. cause, which may be nil, is an error that may show a full disk.
func (n *Node) exitIfStateDirUnusable(cause error) {
	if err := n.State.Gone(); err != nil {
		n.Fatal(err)
	}
	if err := n.State.Full(cause); err != nil {
		n.Fatal(err)
	}
}

// dispatchPod passes a new version of a pod to its worker, which it starts if there is none.
func (n *Node) dispatchPod(ctx context.Context, pod *corev1.Pod, isGone bool) {
	if pod == nil || pod.Spec.NodeName != Name { // The informer reports nil for a deleted pod that it never held.
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	w := n.workers[pod.UID]
	if w == nil {
		n.podCount++
		w = &podWorker{node: n, sequence: n.podCount, pod: pod, changed: make(chan struct{}, 1), latestRuns: map[string]containerRun{}}
		n.workers[pod.UID] = w
		go w.run(ctx)
	}
	hasNewGangSize := pod.Annotations[wellknown.AnnotationGangSize] != w.pod.Annotations[wellknown.AnnotationGangSize]
	w.pod, w.isGone = pod, isGone
	if hasNewGangSize && w.request != nil && !isGone {
		w.rescheduleLocked()
	}
	w.notify()
}

func (n *Node) register(ctx context.Context, port int32) error {
	nodes := n.Client.CoreV1().Nodes()
	capacity := n.host.Capacity.DeepCopy()
	capacity[corev1.ResourcePods] = resource.MustParse("10000")
	info := corev1.NodeSystemInfo{OperatingSystem: runtime.GOOS, Architecture: runtime.GOARCH, ContainerRuntimeVersion: "process://"}
	node := &corev1.Node{
		Name: Name,
		Status: corev1.NodeStatus{
			Capacity:        capacity,
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: podconfig.NodeIP}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: port}},
			Conditions:      []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			NodeInfo:        info,
		},
	}
	_, err := nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = nodes.Create(ctx, node, metav1.CreateOptions{})
	}
	return err
}

// recoverPods makes the pods that ran when the last cluster was killed Pending, before any command can see them as Running.
// It also deletes the directories of the pods that were deleted while no node ran.
func (n *Node) recoverPods(ctx context.Context) error {
	pods, err := n.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	podExists := map[string]bool{}
	for _, pod := range pods.Items {
		podExists[string(pod.UID)] = true
		if pod.Status.Phase == corev1.PodRunning {
			_ = n.updatePodStatus(ctx, &pod, newPendingStatus(&pod)) // A later update replaces one that fails.
		}
	}
	dirs, _ := os.ReadDir(n.State.Path(local.PodsDir))
	for _, dir := range dirs {
		if !podExists[dir.Name()] {
			podconfig.RemoveAll(n.State.Path(local.PodsDir, dir.Name()))
		}
	}
	return nil
}
