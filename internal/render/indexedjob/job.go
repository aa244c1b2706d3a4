package indexedjob

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"regexp"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/problem"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/hpc/batch"
	"github.com/regatta-ml/regatta/internal/kube/kueue"
	"github.com/regatta-ml/regatta/internal/text/indexset"
)

const (
	// maxBatchSize bounds the finished pods that one Job retains, and the list of elements in each pod.
	maxBatchSize   = 1000
	defaultRetries = 3
	defaultMaxPods = 500
	// maxPodsFactor is the multiple of Config.MaxPods that a JobRun's own parallelism may reach.
	maxPodsFactor = 10
)

// Round is a regatta.Round with its template and elements parsed.
type Round struct {
	batch.Job
	Run *regatta.JobRun
	// Number is 0 for the first round, and otherwise the value of spec.rerun that started the round.
	Number    int
	Elements  indexset.Set
	BatchSize int

	config Config
}

// ResolveTemplate returns a template with a JobRun's overrides and queue label applied.
func ResolveTemplate(run *regatta.JobRun, template batch.Template) batch.Template {
	template = batch.Override(template, run.Spec.Overrides)
	if name := kueue.GetQueueName(run); name != "" {
		template.Queue = &name
	}
	return template
}

// NewRoundStatus returns the next round of a JobRun, which has the failed elements if there are any, and otherwise all of them.
func (c Config) NewRoundStatus(run *regatta.JobRun, template batch.Template) (*regatta.Round, problem.List) {
	template = ResolveTemplate(run, template)
	job, problems := batch.Parse(template)
	problems = append(problems, c.Check(run, job)...)
	if len(problems) > 0 {
		return nil, problems
	}
	status := &regatta.Round{Template: template, Elements: cmp.Or(run.Status.FailedElements, job.Elements().String()), BatchSize: maxBatchSize}
	// The nodes of an element fail and restart together, and Kueue admits a Job only as a whole.
	if job.Nodes > 1 || (Round{Job: job, config: c}).IsQueued() {
		status.BatchSize = 1
	}
	return status, nil
}

// ParseRound parses a result of NewRoundStatus, which has validated the template.
func (c Config) ParseRound(run *regatta.JobRun, status *regatta.Round, number int32) Round {
	job, _ := batch.Parse(status.Template)
	job.Nodes, job.Tasks = max(job.Nodes, 1), max(job.Tasks, 1)
	elements := indexset.ParseOrEmpty(status.Elements)
	return Round{Job: job, Run: run, Number: int(number), Elements: elements, BatchSize: max(int(status.BatchSize), 1), config: c}
}

// CountBatches returns the number of batches in the round.
func (r Round) CountBatches() int { return (len(r.Elements) + r.BatchSize - 1) / r.BatchSize }

// GetBatch returns the elements of a batch.
func (r Round) GetBatch(index int) indexset.Set {
	return r.Elements[index*r.BatchSize : min((index+1)*r.BatchSize, len(r.Elements))]
}

// IsQueued reports whether Kueue admits the round's Jobs.
func (r Round) IsQueued() bool { return r.Queue != "" && !r.config.Loopback }

// GetParallelism returns how many elements may have pods at once.
func (r Round) GetParallelism() int {
	defaultParallelism := max(cmp.Or(r.config.MaxPods, defaultMaxPods)/int(r.Nodes), 1)
	return min(cmp.Or(int(ptr.Deref(r.Run.Spec.Parallelism, 0)), r.Limit, defaultParallelism), maxPodsFactor*defaultParallelism)
}

// GetMaxRetries returns how often a failed element runs again.
func (r Round) GetMaxRetries() int32 {
	if r.Run.Spec.Retries == nil && ptr.Deref(r.ReRunable, false) {
		return defaultRetries
	}
	return ptr.Deref(r.Run.Spec.Retries, 0)
}

// RequeuesOnDisruption reports whether an evicted or preempted element runs again without using a retry.
func (r Round) RequeuesOnDisruption() bool { return ptr.Deref(r.ReRunable, true) }

// getJobID returns the equivalent of a batch scheduler's job ID. An element's ID is this plus its number.
func (r Round) getJobID() int { return 1e7 + int(crc32.ChecksumIEEE([]byte(r.Run.UID))%5e7) }

var invalidInHostname = regexp.MustCompile(`^[^a-z]+|\.`)

// getBaseName returns the name of the Service and the prefix of the Jobs' names. It is truncated so that a pod's hostname fits.
func (r Round) getBaseName() string {
	prefix := cmp.Or(invalidInHostname.ReplaceAllString(r.Run.Name, ""), "run")
	return fmt.Sprintf("%.28s-%s", prefix, strconv.FormatInt(int64(r.getJobID()), 36))
}

func (r Round) getSelector() labels.Set {
	return labels.Set{regatta.LabelJobRun: r.Run.Name, regatta.LabelJobRunUID: string(r.Run.UID)}
}

func (r Round) buildObjectMeta(name string) metav1.ObjectMeta {
	_, inherited := kueue.SplitLabels(r.Run.Labels) // BuildJob sets Kueue's labels, and only on a queued Job.
	return metav1.ObjectMeta{
		Name: name, Namespace: r.Run.Namespace, Labels: labels.Merge(inherited, r.getSelector()),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(r.Run, regatta.JobRunKind)},
	}
}

// NeedsService reports whether the nodes of an element reach one another through DNS.
func (r Round) NeedsService() bool { return r.Nodes > 1 && !r.config.Loopback }

// BuildService returns the headless Service that gives the nodes DNS names before they are ready.
func (r Round) BuildService() *corev1.Service {
	return &corev1.Service{
		APIVersion: "v1", Kind: "Service", ObjectMeta: r.buildObjectMeta(r.getBaseName()),
		Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: r.getSelector(), PublishNotReadyAddresses: true},
	}
}

// BuildJob returns the Job of one attempt at a batch, which runs parallelism elements at a time.
func (r Round) BuildJob(batchIndex, attempt, parallelism int) *batchv1.Job {
	name, elements := fmt.Sprint(r.getBaseName(), "-", batchIndex), r.GetBatch(batchIndex)
	if r.Number > 0 {
		name += fmt.Sprint("r", r.Number)
	}
	if attempt > 0 {
		name += fmt.Sprint("a", attempt)
	}
	job := &batchv1.Job{APIVersion: "batch/v1", Kind: "Job", ObjectMeta: r.buildObjectMeta(name), Spec: batchv1.JobSpec{
		CompletionMode: new(batchv1.IndexedCompletion), PodReplacementPolicy: new(batchv1.Failed), Template: r.buildPodTemplate(name, elements),
		Completions: new(int32(len(elements))), Parallelism: new(int32(parallelism)), BackoffLimitPerIndex: new(r.GetMaxRetries()),
	}}
	position := fmt.Sprint(r.Number, batchIndex, attempt)
	job.Annotations, job.Spec.Template.Annotations[annotationPosition] = labels.Set{annotationPosition: position}, position

	disruptionAction := batchv1.PodFailurePolicyActionIgnore
	if r.Nodes > 1 {
		job.Spec.Completions, job.Spec.Parallelism = new(int32(r.Nodes)), new(int32(r.Nodes))
		job.Spec.BackoffLimit, job.Spec.BackoffLimitPerIndex = new(int32(0)), nil
		disruptionAction = batchv1.PodFailurePolicyActionFailJob
	}
	if r.RequeuesOnDisruption() {
		job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
			Action:          disruptionAction,
			OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
		}}}
	}
	if r.IsQueued() {
		job.Labels[kueue.LabelQueueName], job.Spec.Suspend = r.Queue, new(true)
		if class := cmp.Or(r.Run.Labels[kueue.LabelPriority], lookUpEntry(r.config.Priorities, ptr.Deref(r.Priority, 0))); class != "" {
			job.Labels[kueue.LabelPriority] = class
		}
	}
	return job
}

// Preview returns the first Job that a JobRun would create, and its Service if it needs one.
func (c Config) Preview(run *regatta.JobRun, template batch.Template) ([]client.Object, problem.List) {
	status, problems := c.NewRoundStatus(run, template)
	if len(problems) > 0 {
		return nil, problems
	}
	round := c.ParseRound(run, status, 0)
	objects := []client.Object{round.BuildJob(0, 0, min(round.GetParallelism(), len(round.GetBatch(0))))}
	if round.NeedsService() {
		objects = append(objects, round.BuildService())
	}
	return objects, nil
}
