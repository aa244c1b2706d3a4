//go:build integration

package main

// A scenario is a small workload with a known outcome. It is played once for each fault schedule, in a
// namespace of its own and with an operator of its own. docs/faults.md describes the suite.

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/test/faults"
)

type scenario struct {
	name, manifest string
	// lists has the kinds of all that it leads to, its own first. watched has the resources that its controllers watch.
	lists   []client.ObjectList
	watched []string
	// undecodable has manifests, of that name, which the API server takes and Go's types do not.
	undecodable []string

	prepare func(*world)
	// step is the user's part, and program that of a running pod. Both are called after each change.
	step    func(*world)
	program func(*world, *corev1.Pod) (code int32, exits bool)
	prints  func(*world, *corev1.Pod) string

	// outcome sums up a run whose owner exists. It must come to want, unless a race says otherwise.
	outcome func(*world) string
	want    string
	races   map[faults.Kind]race
	// quick has the schedules that every run of the tests plays.
	quick []faults.Schedule
}

// race is something that a user does at an awkward moment.
type race struct {
	act func(*world)
	// allows matches the outcomes that are right, if who comes first makes a difference.
	allows string
}

func editing(patch string) func(*world) { return func(w *world) { w.edit(patch) } }

// allRaces adds those that any scenario has.
func (s scenario) allRaces() map[faults.Kind]race {
	all := map[faults.Kind]race{
		"delete":   {act: (*world).remove, allows: "deleted"},
		"recreate": {act: func(w *world) { w.resubmit.Store(true); w.remove() }},
	}
	maps.Copy(all, s.races)
	if s.undecodable != nil {
		all["undecodable"] = race{act: func(w *world) {
			for _, manifest := range s.undecodable {
				_, err := w.add(manifest)
				w.tolerate(err)
			}
		}}
	}
	return all
}

var scenarios = slices.Concat(trainingScenarios, tuningScenarios, batchScenarios)

// world is one play of a scenario.
type world struct {
	*platform
	*faults.History
	scenario scenario
	schedule faults.Schedule
	run      *faults.Run
	clock    hastyClock
	account  *tenant
	handled  map[string]bool // the versions of pods that the kubelet has acted on

	submitted atomic.Pointer[unstructured.Unstructured]
	want      atomic.Pointer[regexp.Regexp]
	// What races ask for.
	resubmit, resume, release atomic.Bool
}

// hastyClock jumps whenever it is read, so that what a controller puts off is soon due, though not at once.
type hastyClock struct{ reads atomic.Int64 }

func (c *hastyClock) Now() time.Time {
	return time.Now().Add(time.Duration(c.reads.Add(1)) * 400 * time.Millisecond)
}

func (c *hastyClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

var plays atomic.Int32

// play runs the scenario to its end and checks it. It reports whether the fault struck.
func (s scenario) play(t *testing.T, schedule faults.Schedule) bool {
	u := &user{T: t, namespace: fmt.Sprint("faults-", plays.Add(1))}
	w := &world{platform: u.on(sharedPlane()), scenario: s, schedule: schedule, handled: map[string]bool{}}
	w.History, w.options.Clock = faults.Record(t, w.WithWatch, w.namespace, s.lists...), &w.clock
	if s.prepare != nil {
		s.prepare(w)
	}
	w.must(w.submitOwner())
	w.kinds = []string{w.submitted.Load().GetKind()}

	race, acted := s.allRaces()[schedule.Kind], make(chan struct{})
	subject := faults.Subject{Controller: w.control, Watched: s.watched}
	if w.want.Store(regexp.MustCompile("^" + regexp.QuoteMeta(s.want) + "$")); race.act != nil {
		subject.Acts = map[faults.Kind]func(){schedule.Kind: func() {
			defer close(acted)
			if race.allows != "" {
				w.want.Store(regexp.MustCompile("^(" + race.allows + ")$"))
			}
			race.act(w)
		}}
	}
	w.run = faults.Start(t.Context(), subject, schedule)
	w.stop = w.run.Stop
	defer func() {
		if w.checkInvariants(); t.Failed() {
			errors := matching(strings.Split(w.logged.String(), "\n"), `"error"=`)
			t.Logf("the operator's writes:\n%v\nits last errors:\n%s", w.run, strings.Join(errors[max(len(errors)-3, 0):], "\n"))
		}
	}()

	w.reach()
	struck := w.run.Calm()
	if struck && race.act != nil { // it may have come with the last write, and not show yet
		<-acted
		w.CatchUp(time.After(patience))
		w.reach()
	}
	if w.owner() != nil && !w.run.Rests(w.provoke) {
		t.Error("it goes on writing at rest")
	}
	w.CatchUp(time.After(patience))
	w.reach()
	return struck
}

func (w *world) control(ctx context.Context, wrap transport.WrapperFunc) {
	config := rest.CopyConfig(w.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return wrap(w.serveLogs(next)) })
	w.operate(ctx, config)
}

func (w *world) submitOwner() error {
	object, err := w.add(w.scenario.manifest)
	if err == nil {
		w.submitted.Store(object)
	}
	return err
}

// owner returns what was last submitted, if the watch has it.
func (w *world) owner() client.Object { return w.Latest[w.submitted.Load().GetUID()] }

func (w *world) edit(patch string) { w.tolerate(w.patch(w.submitted.Load().DeepCopy(), patch)) }

func (w *world) remove() { w.tolerate(w.Delete(w.Context(), w.submitted.Load())) }

// tolerate fails the test unless an error only means that someone else came first.
func (w *world) tolerate(err error) {
	if w.Helper(); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		w.Error(err)
	}
}

// reach plays the kubelet and the user until the outcome is as wanted.
func (w *world) reach() {
	w.Helper()
	for deadline := time.After(patience); ; {
		if w.resubmit.Load() && w.owner() == nil {
			err := w.submitOwner()
			w.must(client.IgnoreAlreadyExists(err))
			w.resubmit.Store(err != nil)
		}
		if w.scenario.step != nil && w.owner() != nil {
			w.scenario.step(w)
		}
		w.playKubelet()
		if got := w.outcome(); w.want.Load().MatchString(got) {
			return
		} else if !w.Advance(deadline) {
			w.Fatalf("the outcome is\n%s; want\n%s", got, w.want.Load())
		}
	}
}

func (w *world) outcome() string {
	outcome := "deleted"
	if owner := w.owner(); owner != nil && owner.GetDeletionTimestamp() == nil {
		outcome = w.scenario.outcome(w)
	} else if uid := w.submitted.Load().GetUID(); !slices.ContainsFunc(w.Changes, func(c faults.Change) bool { return c.GetUID() == uid }) {
		outcome = "unseen"
	}
	if left := w.leftovers(); len(left) > 0 {
		return fmt.Sprint(outcome, ", leaving ", left)
	}
	return outcome
}

// provoke has the owner looked at again. Each pass reads the clock or the API.
func (w *world) provoke() {
	passes := func() int64 { reads, _ := w.run.Requests(); return int64(reads) + w.clock.reads.Load() }
	before := passes()
	for _, object := range w.Latest {
		if _, judged := verdict(object); judged && object != w.owner() {
			w.tolerate(w.patch(object.DeepCopyObject().(client.Object), fmt.Sprintf("metadata: {annotations: {provoked: '%d'}}", before)))
		}
	}
	w.edit(fmt.Sprintf("metadata: {annotations: {provoked: '%d'}}", before))
	w.await("it looks again", func() bool { return passes() > before })
}

// suspending returns a race's act, given a patch with a verb for the value.
func suspending(patch string) func(*world) {
	return func(w *world) { w.resume.Store(true); w.edit(fmt.Sprintf(patch, true)) }
}

// resumeOnce undoes that: at once in every other schedule, and otherwise when the controller has answered.
func (w *world) resumeOnce(patch string, suspended, answered bool) {
	if suspended && (answered || w.schedule.N%2 == 0) && w.resume.Swap(false) {
		w.edit(fmt.Sprintf(patch, false))
	}
}

// TestSomeFaults is the share of make fault-test that every run of the tests has.
func TestSomeFaults(t *testing.T) {
	t.Parallel()
	for _, s := range scenarios {
		for _, schedule := range s.quick {
			t.Run(s.name+"/"+schedule.String(), func(t *testing.T) {
				t.Parallel()
				s.play(t, schedule)
			})
		}
	}
}
