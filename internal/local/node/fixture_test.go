package node

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
	"github.com/regatta-ml/regatta/internal/local/node/podruntime"
	"github.com/regatta-ml/regatta/internal/local/node/process"
)

// nodeFixture is a node with 4 CPUs, a fake API and a fake runtime, on the clock of a synctest bubble.
// Each of its methods returns once the node is idle.
type nodeFixture struct {
	*testing.T
	node      *Node
	startTime time.Time

	mu          sync.Mutex
	pods        map[string]*corev1.Pod
	containers  map[string]*fakeContainer // the latest run, by container name
	events      []string
	replies     []local.Reply
	updateCount int
	// hostErr, prepareErr and startErr are returned by the runtime. fetchImages replaces its method of that name.
	hostErr, prepareErr, startErr error
	fetchImages                   func(ctx context.Context, onPull func(string)) *podruntime.SetupError
}

func runNodeTest(t *testing.T, test func(f *nodeFixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		state, err := local.Open(t.TempDir(), true)
		if err != nil {
			t.Fatal(err)
		}
		f := &nodeFixture{T: t, startTime: time.Now(), pods: map[string]*corev1.Pod{}, containers: map[string]*fakeContainer{}}
		api := fakeClient{f: f}
		f.node = newNode(Options{
			State: state, Client: api, Informers: informers.NewSharedInformerFactory(api, 0),
			Owners: apiobject.OwnerResolver{APIReader: fakeOwnerReader{}}, Fatal: func(err error) { t.Error(err) },
		}, corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")})
		f.node.supervisor = &process.Supervisor{} // With no IDPrefix, it kills no process.
		f.node.newRuntime = func(_ *podWorker, pod *podconfig.Pod) podruntime.Runtime { return fakeRuntime{f, pod} }
		defer f.close()
		test(f)
	})
}

func (f *nodeFixture) close() {
	for _, session := range slices.Clone(f.node.sessions) {
		session.Detach(0)
	}
	synctest.Wait()
	f.mu.Lock()
	for name, pod := range f.pods {
		delete(f.pods, name)
		f.node.dispatchPod(f.Context(), pod, true)
	}
	f.mu.Unlock()
	f.advance(2 * arrayStatusDelay)
	f.checkEqual("the number of remaining workers", len(f.node.workers), 0)
}

// attach starts a default session whose submitter may use the GPUs in visibleDevices.
func (f *nodeFixture) attach(visibleDevices string) *Session {
	host := local.Host{StandIn: true, Dir: []byte(f.TempDir()), Env: [][]byte{[]byte(podconfig.EnvVisibleDevices + "=" + visibleDevices)}}
	session := f.node.Attach(f.Context(), host, func(reply local.Reply) { f.withLock(func() { f.replies = append(f.replies, reply) }) })
	synctest.Wait()
	return session
}

func (f *nodeFixture) withLock(action func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	action()
}

// createPod creates a pod from the YAML fields of its metadata and its spec.
func (f *nodeFixture) createPod(name, metadata, spec string) {
	f.Helper()
	pod := &corev1.Pod{}
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, "{metadata: {%s}, spec: {%s}}", metadata, spec), pod); err != nil {
		f.Fatal(err)
	}
	pod.Namespace, pod.Name, pod.UID, pod.Generation, pod.Spec.NodeName = "default", name, types.UID(name), 1, Name
	f.withLock(func() { f.storePodLocked(pod) })
	synctest.Wait()
}

func (f *nodeFixture) updatePod(name string, mutate func(*corev1.Pod)) {
	f.withLock(func() {
		pod := f.pods[name].DeepCopy()
		mutate(pod)
		f.storePodLocked(pod)
	})
	synctest.Wait()
}

func (f *nodeFixture) storePodLocked(pod *corev1.Pod) {
	f.pods[pod.Name] = pod
	f.node.dispatchPod(f.Context(), pod, false)
}

func (f *nodeFixture) deletePod(name string, gracePeriodSeconds int64) {
	f.updatePod(name, func(pod *corev1.Pod) {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.Now()), &gracePeriodSeconds
	})
}

func (f *nodeFixture) advance(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

// exit makes the latest run of a container exit.
func (f *nodeFixture) exit(name string, exitCode int32) {
	f.withLock(func() { f.containers[name].exitLocked(exitCode) })
	synctest.Wait()
}

func (f *nodeFixture) recordEventLocked(event string) {
	f.events = append(f.events, fmt.Sprintf("%v %s", time.Since(f.startTime), event))
}

func (f *nodeFixture) checkEqual(description string, actual, expected any) {
	f.Helper()
	if actual != expected {
		f.Errorf("%s: got %v; expected %v", description, actual, expected)
	}
}

// checkEvents checks the calls of the runtime since the last check, each with its time.
func (f *nodeFixture) checkEvents(expected ...string) {
	f.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.events, expected) {
		f.Errorf("got the events %q; expected %q", f.events, expected)
	}
	f.events = nil
}

// checkStatus compares a pod's phase and reason, and each container's state and restart count.
func (f *nodeFixture) checkStatus(name, expected string) {
	f.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	status := f.pods[name].Status
	parts := []string{strings.TrimSuffix(string(status.Phase)+"/"+status.Reason, "/")}
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		state := "running"
		if waiting := c.State.Waiting; waiting != nil {
			state = waiting.Reason
		} else if exit := c.State.Terminated; exit != nil {
			state = fmt.Sprintf("%s(%d)", exit.Reason, exit.ExitCode)
		}
		parts = append(parts, strings.TrimSuffix(fmt.Sprintf("%s=%s+%d", c.Name, state, c.RestartCount), "+0"))
	}
	f.checkEqual("the status of "+name, strings.Join(parts, " "), expected)
}

type fakeRuntime struct {
	f   *nodeFixture
	pod *podconfig.Pod
}

func (r fakeRuntime) CheckHost() (err error) {
	r.f.withLock(func() { err = r.f.hostErr })
	return err
}

func (r fakeRuntime) FetchImages(ctx context.Context, onPull func(string)) *podruntime.SetupError {
	if r.f.fetchImages == nil {
		return nil
	}
	return r.f.fetchImages(ctx, onPull)
}

func (r fakeRuntime) Prepare(context.Context) (err error) {
	r.f.withLock(func() { err = r.f.prepareErr })
	return err
}

func (r fakeRuntime) Cleanup(context.Context) {}

func (r fakeRuntime) NewContainer(name string) podruntime.Container {
	return &fakeContainer{f: r.f, name: name, gpus: r.pod.GetContainerGPUs(name), exited: podruntime.NewLatch()}
}

// fakeContainer runs until the test makes it exit, or until it is killed. It only records SIGTERM.
type fakeContainer struct {
	podruntime.Container
	f      *nodeFixture
	name   string
	gpus   []string
	exited podruntime.Latch

	exitCode               int32
	isTerminated, isPaused bool
}

func (c *fakeContainer) GetIDs() (containerID, imageID string) { return "fake://" + c.name, "" }

func (c *fakeContainer) Start(context.Context, io.Writer) error {
	c.f.mu.Lock()
	defer c.f.mu.Unlock()
	c.f.containers[c.name] = c
	c.f.recordEventLocked("start " + c.name)
	return c.f.startErr
}

func (c *fakeContainer) exitLocked(exitCode int32) {
	c.exitCode = exitCode
	c.exited.Set()
}

func (c *fakeContainer) Stop(kill bool) bool {
	c.f.mu.Lock()
	defer c.f.mu.Unlock()
	switch {
	case c.exited.IsSet():
		return false
	case kill:
		c.f.recordEventLocked("kill " + c.name)
		c.exitLocked(137)
	case !c.isTerminated:
		c.f.recordEventLocked("terminate " + c.name)
		c.isTerminated = true
	}
	return true
}

func (c *fakeContainer) SetPaused(isPaused bool) {
	if c.isPaused != isPaused {
		c.isPaused = isPaused
		c.f.withLock(func() { c.f.recordEventLocked(fmt.Sprintf("paused=%t %s", isPaused, c.name)) })
	}
}

func (c *fakeContainer) Wait() (corev1.ContainerStateTerminated, error) {
	<-c.exited.Done
	return corev1.ContainerStateTerminated{ExitCode: c.exitCode}, nil
}

// fakeClient, fakeCoreClient and fakePodClient implement only the calls that a pod worker makes.
type (
	fakeClient struct {
		kubernetes.Interface
		f *nodeFixture
	}
	fakeCoreClient struct {
		corev1client.CoreV1Interface
		f *nodeFixture
	}
	fakePodClient struct {
		corev1client.PodInterface
		f *nodeFixture
	}
)

func (c fakeClient) CoreV1() corev1client.CoreV1Interface { return fakeCoreClient{f: c.f} }

func (c fakeCoreClient) Pods(string) corev1client.PodInterface { return fakePodClient{f: c.f} }

func (c fakePodClient) UpdateStatus(_ context.Context, updated *corev1.Pod, _ metav1.UpdateOptions) (*corev1.Pod, error) {
	c.f.mu.Lock()
	defer c.f.mu.Unlock()
	if pod := c.f.pods[updated.Name].DeepCopy(); pod != nil {
		pod.Status = updated.Status
		c.f.updateCount++
		c.f.storePodLocked(pod)
	}
	return updated, nil
}

func (c fakePodClient) Delete(ctx context.Context, name string, _ metav1.DeleteOptions) error {
	c.f.mu.Lock()
	defer c.f.mu.Unlock()
	if pod, found := c.f.pods[name]; found {
		delete(c.f.pods, name)
		c.f.recordEventLocked("delete " + name)
		c.f.node.dispatchPod(ctx, pod, true)
	}
	return nil
}

// fakeOwnerReader finds every owner, with its name as its UID.
type fakeOwnerReader struct{ client.Reader }

func (fakeOwnerReader) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	object.SetName(key.Name)
	object.SetUID(types.UID(key.Name))
	return nil
}
