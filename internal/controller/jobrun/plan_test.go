package jobrun

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/hpc/batch"
	"github.com/regatta-ml/regatta/internal/render/indexedjob"
	"github.com/regatta-ml/regatta/internal/text/indexset"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line still overrides this.
	m.Run()
}

// planFixture applies plans to a list of Jobs, and simulates the Job controller.
type planFixture struct {
	config    indexedjob.Config
	run       *regatta.JobRun
	jobs      []*batchv1.Job
	runCounts map[int]int // by element
}

func newPlanFixture() *planFixture {
	return &planFixture{run: &regatta.JobRun{Spec: regatta.JobRunSpec{Image: "i"}}, runCounts: map[int]int{}}
}

func (f *planFixture) startRound(t interface{ Fatal(...any) }, template batch.Template, maxBatchSize int32) {
	template.CommandLine = new("x")
	round, problems := f.config.NewRoundStatus(f.run, template)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	round.BatchSize = min(round.BatchSize, maxBatchSize)
	elementCount := cmp.Or(f.run.Status.Elements, int32(len(indexset.ParseOrEmpty(round.Elements))))
	f.run.Status = regatta.JobRunStatus{Round: round, Rerun: f.run.Spec.Rerun, Elements: elementCount}
}

// reconcile applies a plan, and returns how many elements may then be running. A throttled status is not stored.
func (f *planFixture) reconcile(isThrottled bool) (slots int) {
	p := planRound(f.config.ParseRound(f.run, f.run.Status.Round, f.run.Status.Rerun), f.jobs)
	for _, patch := range p.patches {
		patch.job.Spec.Parallelism = &patch.parallelism
	}
	if !isThrottled {
		f.run.Status = p.getStatus(nil, time.Time{})
	}
	f.jobs = slices.DeleteFunc(append(f.jobs, p.jobsToCreate...), func(job *batchv1.Job) bool { return slices.Contains(p.jobsToDelete, job) })
	for _, job := range f.jobs {
		slots += min(int(*job.Spec.Parallelism), int(*job.Spec.Completions-job.Status.Succeeded-job.Status.Failed))
	}
	return slots
}

func finishJob(job *batchv1.Job, conditionType batchv1.JobConditionType, reason string) {
	job.Status.Conditions = []batchv1.JobCondition{{Type: conditionType, Status: corev1.ConditionTrue, Reason: reason}}
}

// finishNextElement runs the next element of a Job, which fails if it is in failing.
func (f *planFixture) finishNextElement(job *batchv1.Job, failing indexset.Set) {
	status, index := &job.Status, int(job.Status.Succeeded+job.Status.Failed)
	if index == int(*job.Spec.Completions) {
		return
	}
	element := indexset.ParseOrEmpty(job.Spec.Template.Annotations["regatta.run/elements"])[index]
	f.runCounts[element]++
	if failing.Has(element) {
		status.Failed++
		status.FailedIndexes = new(append(indexset.ParseOrEmpty(ptr.Deref(status.FailedIndexes, "")), index).String())
	} else {
		status.Succeeded++
		status.CompletedIndexes = append(indexset.ParseOrEmpty(status.CompletedIndexes), index).String()
	}
	switch {
	case index+1 < int(*job.Spec.Completions):
	case status.Failed > 0:
		finishJob(job, batchv1.JobFailed, "")
	default:
		finishJob(job, batchv1.JobComplete, "")
	}
}

func TestEachElementRunsOnceWithinTheLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, limit := newPlanFixture(), rapid.IntRange(1, 6).Draw(t, "limit")
		elements := indexset.New(rapid.SliceOfN(rapid.IntRange(0, 40), 1, 30).Draw(t, "elements"))
		failOnce := slices.DeleteFunc(slices.Clone(elements), func(int) bool { return rapid.Bool().Draw(t, "succeeds") })
		for _, failing := range []indexset.Set{failOnce, nil} {
			f.startRound(t, batch.Template{ArrayRequest: new(fmt.Sprint(elements, "%", limit))}, rapid.Int32Range(1, 8).Draw(t, "batchSize"))
			for step := 0; f.run.Status.Round != nil; step++ {
				remainingCount := len(elements) + len(failOnce)*int(f.run.Spec.Rerun)
				for _, count := range f.runCounts {
					remainingCount -= count
				}
				if slots := f.reconcile(step%3 != 0); slots != min(limit, remainingCount) {
					t.Fatalf("%d elements may run, with %d remaining and a limit of %d", slots, remainingCount, limit)
				}
				for _, job := range f.jobs {
					if rapid.Bool().Draw(t, "finishes") || step > 50 {
						f.finishNextElement(job, failing)
					}
				}
			}
			status := f.run.Status
			if status.FailedElements != failing.String() || int(status.Succeeded) != len(elements)-len(failing) || !f.run.Finished() {
				t.Fatalf("the status is %+v; expected %s to have failed", status, failing)
			}
			if len(failOnce) == 0 {
				break
			}
			f.run.Spec.Rerun++
		}
		for _, element := range elements {
			if expected := map[bool]int{false: 1, true: 2}[failOnce.Has(element)]; f.runCounts[element] != expected {
				t.Fatalf("element %d ran %d times; expected %d", element, f.runCounts[element], expected)
			}
		}
	})
}

func TestTheLargestArrayHasFewJobsAtATimeAndASmallStatus(t *testing.T) {
	f := newPlanFixture()
	f.startRound(t, batch.Template{ArrayRequest: new("3900001-4000000")}, indexset.MaxCount)
	var failedIndexes indexset.Set
	for index := range int(f.run.Status.Round.BatchSize) {
		if index%5 == 0 || index%5 == 2 { // No three are evenly spaced, so their text is as long as it can be.
			failedIndexes = append(failedIndexes, index)
		}
	}
	for f.run.Status.Round != nil {
		f.reconcile(false)
		if len(f.jobs) > 4 {
			t.Fatalf("there are %d Jobs", len(f.jobs))
		}
		if size := len(f.run.Status.FailedElements); size > 400<<10 {
			t.Fatalf("failedElements has %d bytes", size)
		}
		for _, job := range f.jobs {
			job.Status = batchv1.JobStatus{Failed: 1, CompletedIndexes: "1-996:5,3-998:5,4-999:5", FailedIndexes: new(failedIndexes.String())}
		}
	}
	if status := f.run.Status; status.Failed != 40_000 || status.Succeeded != 60_000 {
		t.Errorf("%d elements have failed and %d succeeded", status.Failed, status.Succeeded)
	}
}

func TestDisruptionsOfAMultiNodeElementUseNoRetry(t *testing.T) {
	for reason, expected := range map[string]int{
		batchv1.JobReasonBackoffLimitExceeded: 2, batchv1.JobReasonPodFailurePolicy: 2 + maxDisruptions,
	} {
		f := newPlanFixture()
		f.run.Spec.Retries = new(int32(1))
		f.startRound(t, batch.Template{Node: new(int64(2))}, 1)
		for f.run.Status.Round != nil {
			f.reconcile(false)
			finishJob(f.jobs[len(f.jobs)-1], batchv1.JobFailed, reason)
		}
		if len(f.jobs) != expected || f.run.Status.Failed != 1 {
			t.Errorf("%s: %d Jobs ran, and the status is %+v; expected %d Jobs", reason, len(f.jobs), f.run.Status, expected)
		}
	}
}

func TestAPreemptedElementThatMayNotRequeueFailsAndLeavesItsQueue(t *testing.T) {
	f := newPlanFixture()
	f.startRound(t, batch.Template{Queue: new("q"), ReRunable: new(false), ArrayRequest: new("1-2")}, 1)
	f.reconcile(false)
	if actual := f.run.Status.Conditions[0]; actual.Type != regatta.JobRunWaiting {
		t.Errorf("before admission, the condition is %+v", actual)
	}
	f.jobs[0].Generation = 3
	f.reconcile(false)
	if f.run.Status.FailedElements != "1" || len(f.jobs) != 2 {
		t.Errorf("%d Jobs exist when %q is recorded as failed; expected 2 and 1", len(f.jobs), f.run.Status.FailedElements)
	}
	f.reconcile(false)
	if len(f.jobs) != 1 || indexedjob.GetJobPosition(f.jobs[0]).Batch != 1 {
		t.Errorf("%d Jobs remain; expected only that of batch 1", len(f.jobs))
	}
}
