package faults

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Change is an object as one write has left it.
type Change struct {
	client.Object
	How watch.EventType
}

// Objects is all that there is at one moment.
type Objects map[types.UID]client.Object

func (o Objects) apply(c Change) {
	if o[c.GetUID()] = c.Object; c.How == watch.Deleted {
		delete(o, c.GetUID())
	}
}

// Every returns the objects of a type, by name.
func (o Objects) Every[T client.Object]() (found []T) {
	for _, object := range o {
		if typed, ok := object.(T); ok {
			found = append(found, typed)
		}
	}
	slices.SortFunc(found, func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return found
}

// Undecodable is the name of objects that a History leaves out, since they would break its watches.
const Undecodable = "undecodable"

// History is every change to some kinds, from the test's own watches. It moves on only when the test's goroutine asks.
type History struct {
	Changes []Change
	Latest  Objects
	// Moving is for other goroutines to hold while they read those.
	Moving sync.Mutex

	t         *testing.T
	client    client.WithWatch
	namespace string
	lists     []client.ObjectList
	since     string
	arriving  chan watch.Event
}

// Record begins the history of some kinds in a namespace, where "" means all.
func Record(t *testing.T, c client.WithWatch, namespace string, lists ...client.ObjectList) *History {
	h := &History{Latest: Objects{}, t: t, client: c, namespace: namespace, lists: lists, arriving: make(chan watch.Event)}
	h.since = h.list(lists[0]).GetResourceVersion()
	for _, list := range lists {
		watcher, err := c.Watch(t.Context(), list, h.options(h.since))
		h.must(err)
		go func() {
			defer watcher.Stop()
			for event := range watcher.ResultChan() {
				select {
				case h.arriving <- event:
				case <-t.Context().Done():
					return
				}
			}
		}()
	}
	return h
}

func (h *History) must(err error) {
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *History) options(version string) *client.ListOptions {
	return &client.ListOptions{Namespace: h.namespace, Raw: &metav1.ListOptions{ResourceVersion: version, FieldSelector: "metadata.name!=" + Undecodable}}
}

func (h *History) list(empty client.ObjectList) client.ObjectList {
	list, _ := empty.DeepCopyObject().(client.ObjectList)
	h.must(h.client.List(h.t.Context(), list, h.options("")))
	return list
}

// Advance takes in the next change, and reports whether that came before the deadline.
func (h *History) Advance(deadline <-chan time.Time) bool {
	select {
	case event := <-h.arriving:
		object, ok := event.Object.(client.Object)
		if !ok {
			h.t.Fatalf("a watch has failed: %v", event.Object)
		}
		h.Moving.Lock()
		defer h.Moving.Unlock()
		h.Changes = append(h.Changes, Change{object, event.Type})
		h.Latest.apply(Change{object, event.Type})
		return true
	case <-deadline:
		return false
	}
}

// CatchUp returns once the history has every object as it is stored now, and has seen the others go.
func (h *History) CatchUp(deadline <-chan time.Time) {
	gone := map[types.UID]bool{}
	for uid := range h.Latest {
		gone[uid] = true
	}
	until := func(what string, seen func(Change) bool) {
		for !slices.ContainsFunc(h.Changes, seen) {
			if !h.Advance(deadline) {
				h.t.Fatal("no watch has shown ", what)
			}
		}
	}
	for _, empty := range h.lists {
		h.must(meta.EachListItem(h.list(empty), func(item runtime.Object) error {
			stored, err := meta.Accessor(item)
			if delete(gone, stored.GetUID()); compareVersions(stored.GetResourceVersion(), h.since) > 0 {
				until(stored.GetName(), func(c Change) bool { return c.GetResourceVersion() == stored.GetResourceVersion() })
			}
			return err
		}))
	}
	for uid := range gone {
		until(fmt.Sprint("the end of ", uid), func(c Change) bool { return c.GetUID() == uid && c.How == watch.Deleted })
	}
}

func compareVersions(a, b string) int {
	order, _ := resourceversion.CompareResourceVersion(a, b) // the server has made them
	return order
}

// Replay yields each change, in the order in which they were stored, with the state after it. Across kinds that is the
// order of the resource versions, since the tests' API server has one etcd.
func (h *History) Replay() iter.Seq2[Change, Objects] {
	return func(yield func(Change, Objects) bool) {
		state := Objects{}
		for _, c := range slices.SortedStableFunc(slices.Values(h.Changes), func(a, b Change) int {
			return compareVersions(a.GetResourceVersion(), b.GetResourceVersion())
		}) {
			if state.apply(c); !yield(c, state) {
				return
			}
		}
	}
}
