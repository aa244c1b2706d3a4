package workload

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/charmbracelet/x/ansi"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/condition"
	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/api/problem"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/hpc/batch"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/indexedjob"
	"github.com/regatta-ml/regatta/internal/text/indexset"
)

var jobRunKind = Kind{
	GroupVersionKind: regatta.JobRunKind, QueueMode: QueueChildren, Controller: wellknown.OperatorName, NameLabel: regatta.LabelJobRun,
}

type jobRunAdapter struct{ Defaults[*regatta.JobRun] }

func (a jobRunAdapter) GetStatus() Status {
	run, stored := a.Object, a.Object.Status
	status := Status{
		State:    string(cmp.Or(condition.Last(stored.Conditions).Type, "Created")),
		Progress: fmt.Sprintf("%d/%d elements", stored.Succeeded+stored.Failed, stored.Elements),
		IsDone:   run.Finished(), IsSucceeded: run.Finished() && condition.IsTrue(stored.Conditions, regatta.JobRunSucceeded),
		IsUnobserved: len(stored.Conditions) == 0, ContinueHint: replaceHint, IsSuspended: run.Spec.Suspend,
	}
	if stored.Failed > 0 {
		status.Result = fmt.Sprint(stored.Failed, " failed")
		status.RedactedResult = status.Result
	}
	return status
}

func (a jobRunAdapter) Describe() string {
	status, last := a.Object.Status, condition.Last(a.Object.Status.Conditions)
	state := describeConditionType(last.Type)
	switch {
	case last.Type == "":
		state = "has not started"
	case last.Reason == regatta.ReasonRefused:
		state = "was refused: " + last.Message
	case last.Type == regatta.JobRunWaiting:
		state += ": " + last.Message
	}
	report := GetTitle(a.Object) + " " + describeInterruption(a.Object, state) + "\n"
	if status.Elements > 1 {
		report += "Elements: " + formatElementCounts(a.Object) + "\n"
	}
	if status.Elements > 1 && status.Failed > 0 {
		report += fmt.Sprintf("Failed: %s\nregatta retry %s runs those again; after an edit to the script, use regatta run --rerun-failed.\n",
			ansi.Truncate(status.FailedElements, 500, "…"), a.Object.Name)
	}
	return report
}

func formatElementCounts(run *regatta.JobRun) string {
	status := run.Status
	activeCounts := getActiveCounts(run, status.Running, status.Elements-status.Succeeded-status.Failed-status.Running)
	return formatCounts(append([]labeledCount{{status.Succeeded, "succeeded"}, {status.Failed, "failed"}}, activeCounts...))
}

func (a jobRunAdapter) GetPodLabels() client.MatchingLabels {
	return client.MatchingLabels{regatta.LabelJobRunUID: string(a.Object.UID)}
}

// FilterPods keeps the latest pod of each element and node, in index order.
func (jobRunAdapter) FilterPods(pods []corev1.Pod) []corev1.Pod {
	indexes := map[string]indexedjob.PodIndex{}
	for i := range pods {
		indexes[pods[i].Name] = indexedjob.GetPodIndex(&pods[i])
	}
	slices.SortFunc(pods, func(a, b corev1.Pod) int {
		x, y := indexes[a.Name], indexes[b.Name]
		newestFirst := cmp.Or(slices.Compare(y.Attempt[:], x.Attempt[:]), b.CreationTimestamp.Compare(a.CreationTimestamp.Time))
		return cmp.Or(x.Element-y.Element, x.Node-y.Node, newestFirst)
	})
	return slices.CompactFunc(pods, func(a, b corev1.Pod) bool { return indexes[a.Name].String() == indexes[b.Name].String() })
}

func (a jobRunAdapter) GetLogSource(pod *corev1.Pod) LogSource {
	source := a.Defaults.GetLogSource(pod)
	source.Label = indexedjob.GetPodIndex(pod).String()
	return source
}

func matchPhase(phase corev1.PodPhase) client.ListOption {
	return client.MatchingFields{"status.phase": string(phase)}
}

// pendingPodPollInterval is how often a JobRun with no running element is checked for a blocked pod.
const pendingPodPollInterval = 2 * time.Second

// NewTracker streams the logs only of a single element, since those of an array would hide all other output.
func (a jobRunAdapter) NewTracker(c *Client, printer *Printer) Tracker {
	var lastPollAt time.Time
	printWaiting := func(message string) {
		if message != "" {
			printer.PrintOnce(message, DescribeWaiting(GetTitle(a.Object), message))
		}
	}
	return func(ctx context.Context, event Event) (Progress, error) {
		run := event.Workload.(*regatta.JobRun)
		printWaiting(condition.Find(run.Status.Conditions, regatta.JobRunWaiting).Message)
		lastPollAt = cmp.Or(lastPollAt, event.Time)
		if !c.IsLocal && run.Status.Running == 0 && event.Time.Sub(lastPollAt) >= pendingPodPollInterval {
			lastPollAt = event.Time
			pods, _ := c.ListPods(ctx, run, matchPhase(corev1.PodPending), client.Limit(1)) // The result is only a hint.
			for i := range pods {
				_, message := podstatus.GetPendingReason(&pods[i])
				printWaiting(message)
			}
		}
		progress := Progress{IsComplete: run.Finished(), StreamsLogs: run.Status.Elements == 1}
		if run.Status.Elements > 1 {
			progress.View.Summary = fmt.Sprintf("%s: %d elements; %s", run.Name, run.Status.Elements, formatElementCounts(run))
		}
		return progress, nil
	}
}

func (a jobRunAdapter) ExplainResult(ctx context.Context, c *Client, logs LogReader) (lines []string, err error) {
	const maxFailures = 3
	lineCount := int64(5)
	if a.Object.Status.Elements == 1 { // Its log has been streamed.
		lineCount = 0
	}
	elements, err := a.listFailedElements(ctx, c, logs, maxFailures, lineCount)
	for _, element := range elements {
		lines = append(lines, describeFailure(element.title, element.failure))
	}
	return lines, err
}

type failedElement struct {
	title   string
	failure *v1beta1.Failure
}

// listFailedElements returns up to maxCount failed elements, each with its last lineCount lines.
func (a jobRunAdapter) listFailedElements(
	ctx context.Context, c *Client, logs LogReader, maxCount int, lineCount int64,
) (elements []failedElement, err error) {
	if a.Object.Status.Failed == 0 {
		return nil, nil
	}
	pods, err := c.ListPods(ctx, a.Object, matchPhase(corev1.PodFailed))
	failedIndexes := indexset.ParseOrEmpty(a.Object.Status.FailedElements)
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !failedIndexes.Has(indexedjob.GetPodIndex(&pod).Element) })
	for _, pod := range pods[:min(len(pods), maxCount)] {
		failure := cmp.Or(podstatus.GetLatestFailure(&pod), &v1beta1.Failure{Pod: pod.Name, Reason: "it was stopped"})
		if pod.Status.Reason == batchv1.JobReasonDeadlineExceeded {
			failure.ExitCode, failure.Reason, failure.Message = 0, pod.Status.Reason, "it ran for longer than its time limit"
		}
		if lineCount > 0 && err == nil {
			failure.LastLines, _, err = logs.ReadTail(ctx, &pod, LogOptions{TailLines: lineCount, OmitLabels: true})
		}
		elements = append(elements, failedElement{cmp.Or(indexedjob.GetPodIndex(&pod).String(), GetTitle(a.Object)), failure})
	}
	return elements, err
}

func (a jobRunAdapter) Diagnose(ctx context.Context, c *Client, d Diagnoser) {
	run := a.Object
	switch last := condition.Last(run.Status.Conditions); {
	case last.Reason == regatta.ReasonRefused:
		d.ReportInvalidSpec(last.Message)
	case run.Spec.Suspend && !run.Finished():
		d.ReportSuspended(ctx, run)
		return
	}
	elements, err := a.listFailedElements(ctx, c, d, 1, FindingLineCount)
	d.RecordError(err)
	if err == nil && len(elements) > 0 {
		finding := d.ClassifyFailure(elements[0].title+" failed", elements[0].failure.Pod, elements[0].failure)
		if run.Status.Elements > 1 {
			finding.Fix += " Then regatta run --rerun-failed runs the failed elements again."
		}
		d.Add(finding)
	}
	if run.Finished() {
		return
	}

	const maxPendingPods = 20
	pods, err := c.ListPods(ctx, run, matchPhase(corev1.PodPending), client.Limit(maxPendingPods))
	d.RecordError(err)
	isExplained := d.CheckPendingPods(ctx, pods)
	var jobs batchv1.JobList
	d.RecordError(c.List(ctx, &jobs, MatchDescendants(run)))
	for i := range jobs.Items {
		isBlocked := checkMissingPods(ctx, d, &jobs.Items[i])
		isExplained = isExplained || isBlocked
	}
	if waiting := condition.Find(run.Status.Conditions, regatta.JobRunWaiting); waiting.IsTrue() && !isExplained {
		d.ReportWaiting(run, waiting.Reason, DescribeWaiting(run.Name, waiting.Message))
	}
}

// findTemplate returns the JobRun's template among its siblings, or nil. A JobRun that names none has an empty one.
func (a jobRunAdapter) findTemplate(in *Input) *ehpc.JobTemplate {
	reference := a.Object.Spec.TemplateRef
	if reference == nil {
		return &ehpc.JobTemplate{}
	}
	return in.findSibling[*ehpc.JobTemplate](ehpc.JobTemplateKind, client.ObjectKey{Namespace: a.Object.Namespace, Name: reference.Name})
}

// ResolveTemplate leaves an implied JobRun to Prepare, so that a template which only E-HPC can run still validates.
func (a jobRunAdapter) ResolveTemplate(ctx context.Context, in *Input) error {
	template := a.findTemplate(in)
	if template == nil || in.IsImplied {
		return nil
	}
	return a.setTemplate(ctx, in, template)
}

// setTemplate sets in.Template, and checks that an API server would accept the first Job.
func (a jobRunAdapter) setTemplate(ctx context.Context, in *Input, template *ehpc.JobTemplate) error {
	in.Template = template
	objects, problems := a.renderFirstJob(template, in.IsLocal)
	if len(a.Object.Name) > validation.LabelValueMaxLength {
		problems.Addf("metadata.name", "it is too long for a label; use at most %d characters", validation.LabelValueMaxLength)
	} else if len(objects) > 0 {
		for _, jobProblem := range in.ValidateBuiltin(ctx, objects[0]) {
			problems.Addf("spec", "its Job would be refused: %v", jobProblem)
		}
	}
	return in.Reject(problems)
}

// renderFirstJob returns the first Job, followed by its Service if it has one.
func (a jobRunAdapter) renderFirstJob(template *ehpc.JobTemplate, isLocal bool) (objects []*unstructured.Unstructured, _ problem.List) {
	run := a.Object.DeepCopy()
	run.UID, run.Spec.Image = "preview", cmp.Or(run.Spec.Image, wellknown.PlaceholderImage)
	rendered, problems := indexedjob.Config{Offline: true, Loopback: isLocal}.Preview(run, template.Spec.Resource)
	for _, object := range rendered {
		objects = append(objects, ToManifest(object))
	}
	return objects, problems
}

func (a jobRunAdapter) Render(in *Input) ([]*unstructured.Unstructured, error) {
	template := a.findTemplate(in)
	if template == nil {
		return a.Defaults.Render(in)
	}
	objects, problems := a.renderFirstJob(template, false)
	in.Warn(problems)
	return objects, nil
}

// SetImage also removes the output files that a script gets only by default. In an image they would be lost with the
// container, whose user may not be able to write them.
func (a jobRunAdapter) SetImage(in *Input, image string) {
	_ = unstructured.SetNestedField(in.Object.Object, image, "spec", "image") // The object has decoded, so spec is a map.
	overrides := a.Object.Spec.Overrides
	if overrides == nil || overrides.CommandLine == nil || !batch.IsScript([]byte(*overrides.CommandLine)) {
		return
	}
	script, err := batch.ReadScript(in.File, []byte(*overrides.CommandLine))
	if err == nil && reflect.DeepEqual(*overrides, script.Runnable(true).Template()) {
		_ = unstructured.SetNestedMap(in.Object.Object, toFields(new(script.Runnable(false).Template())), "spec", "overrides")
	}
}

// Prepare reads a template that the manifest lacks, and makes the checks that depend on the target cluster.
func (a jobRunAdapter) Prepare(ctx context.Context, c *Client, in *Input, _ SubmitOptions) error {
	run, template := a.Object, a.findTemplate(in)
	if template == nil {
		template = &ehpc.JobTemplate{}
		err := c.Get(ctx, client.ObjectKey{Namespace: run.Namespace, Name: cmp.Or(run.Spec.TemplateRef.Name, "-")}, template)
		if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
			return in.Rejectf("spec.templateRef", "there is no JobTemplate %q in %s; add it to the manifest",
				run.Spec.TemplateRef.Name, run.Namespace)
		} else if err != nil {
			return err
		}
	}
	if in.Template == nil {
		if err := a.setTemplate(ctx, in, template); err != nil {
			return err
		}
	}
	job, _ := batch.Parse(indexedjob.ResolveTemplate(run, template.Spec.Resource)) // setTemplate has reported the problems.
	in.TemplateQueue = job.Queue
	in.TemplateSpec = toFields(&ehpc.JobTemplateSpec{Resource: batch.Override(template.Spec.Resource, nil)})
	config := indexedjob.Config{Offline: true}
	if c.IsLocal {
		config = indexedjob.NewLocalConfig()
	}
	return in.Reject(config.Check(run, job))
}

// Merge starts another round, with the submitted spec, if the user asks for it or the JobRun never started.
// A change can reach only elements that run again.
func (a jobRunAdapter) Merge(_ context.Context, _ *Client, in *Input, changedPart string, opts SubmitOptions) error {
	run, desired := a.Object, in.Decode().(*regatta.JobRun)
	conflict := checkUnchanged(in, changedPart, run, desired.Spec.Overrides, run.Spec.Overrides)
	canApplySpec := run.Finished() || conflict == nil
	isRerunDue := opts.RerunFailed && run.Status.Failed > 0 && canApplySpec
	hasNeverStarted := run.Finished() && run.Status.Elements == 0
	if !isRerunDue && !hasNeverStarted {
		return conflict
	}
	run.Spec = desired.Spec
	run.Spec.Rerun = run.Status.Rerun + 1
	metav1.SetMetaDataAnnotation(&run.ObjectMeta, AnnotationDigests, desired.Annotations[AnnotationDigests])
	return nil
}
