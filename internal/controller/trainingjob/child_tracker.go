package trainingjob

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/regatta-ml/regatta/internal/kube/expectations"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
)

// expectationTimeout is how long a write counts as done without appearing in a watch.
const expectationTimeout = 5 * time.Minute

// A debounce delay collects a job's events before it is reconciled.
const (
	noEnqueue     time.Duration = 0
	shortDebounce               = 10 * time.Millisecond
	// longDebounce suits a pod that has only appeared or started, which seldom requires an action.
	longDebounce = 200 * time.Millisecond
	// The delay grows with the number of pods, as the duration of a reconcile does.
	debouncePerPod, maxExtraDebounce = 50 * time.Microsecond, 100 * time.Millisecond
)

type workQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// childTracker indexes pods and child resources by the job that their labels name. Unlike a cache, it holds a placeholder for
// each expected creation, so that nothing is created twice, and it keeps a deleted pod until the job's status accounts for it.
type childTracker struct {
	mu   sync.Mutex
	jobs map[jobKey]*jobChildren
	// queues is keyed by operator name.
	queues map[string]workQueue
}

type jobKey struct {
	operatorName string
	types.NamespacedName
}

// jobChildren holds the children of one job. A placeholder has an empty uid, and an entry in creations.
type jobChildren struct {
	pods        map[string]*podSummary
	deletedPods []*podSummary
	resources   map[trainingpod.ChildKey]childResourceSummary
	creations   expectations.Set[trainingpod.ChildKey]
}

// childResourceSummary is all that the controller keeps of a child resource. Only a PodGroup has a phase.
type childResourceSummary struct {
	uid, ownerUID types.UID
	digest, phase string
}

// childSnapshot is a copy of a job's children at one time.
type childSnapshot struct {
	// pods starts with the deleted pods, of which there are deletedPodCount.
	pods            []*podSummary
	deletedPodCount int
	resources       map[trainingpod.ChildKey]childResourceSummary
	hasExpectations bool
}

func newChildTracker() *childTracker {
	return &childTracker{jobs: map[jobKey]*jobChildren{}, queues: map[string]workQueue{}}
}

// newSource returns the source that enqueues the jobs of one kind when their children change.
func (t *childTracker) newSource(operatorName string) source.Func {
	return func(_ context.Context, queue workQueue) error {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.queues[operatorName] = queue
		return nil
	}
}

// updateChildren calls mutate under the lock, and enqueues the job after the debounce delay that mutate returns.
func (t *childTracker) updateChildren(key jobKey, mutate func(*jobChildren) time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	children := t.jobs[key]
	if children == nil {
		children = &jobChildren{pods: map[string]*podSummary{}, resources: map[trainingpod.ChildKey]childResourceSummary{}}
		children.creations.Timeout = expectationTimeout
		t.jobs[key] = children
	}
	delay := mutate(children)
	switch queue := t.queues[key.operatorName]; {
	case queue == nil: // No controller runs for this kind, so nothing consumes deletedPods.
		children.deletedPods = nil
	case delay != noEnqueue:
		delay += min(time.Duration(len(children.pods))*debouncePerPod, maxExtraDebounce)
		queue.AddAfter(reconcile.Request{NamespacedName: key.NamespacedName}, delay)
	}
	if len(children.pods)+len(children.deletedPods)+len(children.resources) == 0 {
		delete(t.jobs, key)
	}
}

func (t *childTracker) observePod(key jobKey, observed *podSummary, isDeleted bool) {
	t.updateChildren(key, func(children *jobChildren) time.Duration {
		previous := children.pods[observed.name]
		pod := observed.mergePreviousState(previous, isDeleted)
		if isDeleted {
			children.deletedPods = append(children.deletedPods, pod)
			if previous != nil && previous.uid == pod.uid {
				delete(children.pods, pod.name)
			}
			return shortDebounce
		}
		children.pods[pod.name] = pod
		children.creations.Remove(pod.getKey())
		switch {
		case previous != nil && *previous == *pod:
			return noEnqueue
		case pod.HasEnded || pod.restartCount > 0 || pod.isDisrupted():
			return shortDebounce
		}
		return longDebounce
	})
}

func (t *childTracker) observeResource(key jobKey, child trainingpod.ChildKey, observed childResourceSummary, isDeleted bool) {
	t.updateChildren(key, func(children *jobChildren) time.Duration {
		previous := children.resources[child]
		if isDeleted {
			if previous.uid == observed.uid {
				delete(children.resources, child)
			}
			return shortDebounce
		}
		children.resources[child] = observed
		children.creations.Remove(child)
		isAsExpected := previous.uid == "" && previous.digest == observed.digest && observed.phase == ""
		if previous == observed || isAsExpected {
			return noEnqueue
		}
		return shortDebounce
	})
}

// getSnapshot returns a job's children, after removing the placeholders that have expired.
func (t *childTracker) getSnapshot(key jobKey, now time.Time) (snapshot childSnapshot) {
	t.updateChildren(key, func(children *jobChildren) time.Duration {
		expired, pendingCount := children.creations.RemoveExpired(now)
		for _, child := range expired {
			children.removePlaceholder(child)
		}
		if pendingCount == 0 {
			children.creations.Clear() // An empty map would keep the memory of its largest size.
		}
		pods := append(make([]*podSummary, 0, len(children.deletedPods)+len(children.pods)), children.deletedPods...)
		snapshot = childSnapshot{
			pods: slices.AppendSeq(pods, maps.Values(children.pods)), deletedPodCount: len(children.deletedPods),
			resources: maps.Clone(children.resources), hasExpectations: pendingCount > 0,
		}
		return noEnqueue
	})
	return snapshot
}

// forgetDeletedPods drops the deleted pods of a snapshot, which the status accounts for, and keeps those deleted since.
func (t *childTracker) forgetDeletedPods(key jobKey, count int) {
	if count == 0 {
		return
	}
	t.updateChildren(key, func(children *jobChildren) time.Duration {
		children.deletedPods = slices.Delete(children.deletedPods, 0, count)
		return noEnqueue
	})
}

// forgetJob drops the placeholders and deleted pods of a job that is deleted or managed elsewhere, since no watch event would.
func (t *childTracker) forgetJob(key jobKey, now time.Time) {
	t.forgetDeletedPods(key, t.getSnapshot(key, now.Add(expectationTimeout)).deletedPodCount)
}

// expectPod adds a placeholder before a pod is created, unless the watch has already delivered a pod of that name.
func (t *childTracker) expectPod(key jobKey, placeholder *podSummary, now time.Time) {
	t.updateChildren(key, func(children *jobChildren) time.Duration {
		if children.pods[placeholder.name] == nil {
			children.pods[placeholder.name] = placeholder
			children.creations.Add(placeholder.getKey(), now)
		}
		return noEnqueue
	})
}

// expectResource is the equivalent of expectPod for a child resource.
func (t *childTracker) expectResource(key jobKey, child trainingpod.ChildKey, placeholder childResourceSummary, now time.Time) {
	t.updateChildren(key, func(children *jobChildren) time.Duration {
		if _, exists := children.resources[child]; !exists {
			children.resources[child] = placeholder
			children.creations.Add(child, now)
		}
		return noEnqueue
	})
}

// cancelExpectation removes the placeholder of a failed creation. It keeps an object that the watch has delivered meanwhile.
func (t *childTracker) cancelExpectation(key jobKey, child trainingpod.ChildKey) {
	t.updateChildren(key, func(children *jobChildren) time.Duration {
		children.creations.Remove(child)
		children.removePlaceholder(child)
		return noEnqueue
	})
}

func (c *jobChildren) removePlaceholder(child trainingpod.ChildKey) {
	if pod := c.pods[child.Name]; child.GroupVersionKind == podKind && pod != nil && pod.uid == "" {
		delete(c.pods, child.Name)
	} else if c.resources[child].uid == "" {
		delete(c.resources, child)
	}
}
