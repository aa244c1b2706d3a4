package diagnose

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/kueue"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/workload"
)

const imageFix = "Check the image's name and tag, that it has been pushed, and that imagePullSecrets gives access to its registry."

// isQuotaMessage matches the API server's own text, because a ResourceQuota's denial has no reason of its own.
func isQuotaMessage(message string) bool {
	return strings.Contains(message, "exceeded quota") || strings.Contains(message, "failed quota")
}

func (d *diagnoser) ReportWaiting(object client.Object, reason, cause string) {
	finding := workload.Finding{Reason: "Waiting", Cause: cause, Fix: "Fix the cause above. The job then starts automatically."}
	switch {
	case reason == wellknown.ReasonNoSession && d.ListSessions != nil: // The stored reason may be stale, so checkInterruption decides.
		return
	case reason == wellknown.ReasonNoSession: // The local cluster has been reached through its kubeconfig.
		finding.Reason, finding.Cause = reasonNotAttended, "On this machine, work runs only while a command is connected for it, and none is."
		finding.Fix = "Run regatta resume with its name, without --kubeconfig. What kubectl or an SDK submitted also runs under regatta up."
	case isQuotaMessage(cause):
		finding.Reason = "Quota"
		finding.Fix = "It continues when the quota allows. Ask for less, end other work, or have the quota raised: " +
			"kubectl -n " + object.GetNamespace() + " describe resourcequota"
	case podstatus.IsPullFailure(reason):
		finding.Reason, finding.Fix = "Image", imageFix
	case reason == wellknown.ReasonInsufficientResources:
		finding.Reason, finding.Fix = "NoRoom", "It starts when other work on this machine ends. Smaller requests let more run at once."
	case reason == corev1.PodReasonUnschedulable:
		finding.Reason = "NoRoom"
		finding.Fix = "No node has room for it. Lower its requests, check its nodeSelector and tolerations, " +
			"or wait for other work to end or a node to be added."
	case reason == "CreateContainerConfigError" || reason == "FailedMount":
		finding.Reason = "Missing"
		finding.Fix = "Create the object that the message names in the namespace " + object.GetNamespace() + ", or correct the name."
	}
	if pod, isPod := object.(*corev1.Pod); isPod && finding.Reason == "NoRoom" {
		finding.Cause += describeRequests(pod)
	}
	d.Add(finding)
}

func describeRequests(pod *corev1.Pod) string {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		pairs = append(pairs, fmt.Sprintf("%s=%s", name, new(requests[name])))
	}
	if len(pairs) == 0 {
		return ""
	}
	return "\nIt asks for " + strings.Join(pairs, ", ") + "."
}

func (d *diagnoser) CheckPendingPods(ctx context.Context, pods []corev1.Pod) (isBlocked bool) {
	hasReadEvents := false
	for i := range pods {
		pod := &pods[i]
		if i == 0 && d.checkClaims(ctx, pod) { // A job's pods share their claims.
			return true
		}
		reason, message := podstatus.GetPendingReason(pod)
		if message == "" && pod.Status.Phase == corev1.PodPending && !hasReadEvents { // A failed mount appears only in an event.
			hasReadEvents = true
			// A scheduling failure that still applied would be in a condition.
			if event := d.getLatestWarning(ctx, pod); event.Reason != "FailedScheduling" {
				reason, message = event.Reason, event.Message
			}
		}
		if message != "" {
			isBlocked = true
			d.ReportWaiting(pod, reason, workload.DescribeWaiting(pod.Name, message))
		}
	}
	return isBlocked
}

func (d *diagnoser) CheckPodCreation(ctx context.Context, object client.Object) (isBlocked bool) {
	event := d.getLatestWarning(ctx, object)
	if event.Reason != "FailedCreate" {
		return false
	}
	d.ReportWaiting(object, event.Reason, workload.DescribeWaiting(object.GetName(), event.Message))
	return true
}

func (d *diagnoser) getLatestWarning(ctx context.Context, object client.Object) (latest inspect.Event) {
	events, err := d.ListEvents(ctx, object.GetNamespace(), object.GetName())
	d.RecordError(err)
	for _, event := range events {
		if event.Warning && event.ObjectUID == object.GetUID() {
			latest = event
		}
	}
	return latest
}

func (d *diagnoser) ReportSuspended(ctx context.Context, object client.Object) {
	name, namespace := object.GetName(), object.GetNamespace()
	if !d.IsManagedByKueue(object) {
		d.Add(workload.Finding{Reason: "Suspended", Cause: name + " is suspended.", Fix: "Run `regatta resume " + name + "` to resume it."})
		return
	}
	finding := workload.Finding{
		Reason: "Queued", Cause: name + " " + kueue.DescribeSuspension(kueue.GetQueueName(object)),
		Fix: "It starts when Kueue admits it. kubectl -n " + namespace + " get workloads shows what is ahead. " +
			"If it asks for more than the whole quota, ask for less or use another queue.",
	}
	var kueueWorkloads unstructured.UnstructuredList
	mapping, err := d.RESTMapper().RESTMapping(kueue.WorkloadKind)
	if err == nil {
		kueueWorkloads.SetGroupVersionKind(mapping.GroupVersionKind)
		err = d.List(ctx, &kueueWorkloads, client.InNamespace(namespace), client.MatchingLabels{kueue.LabelJobUID: string(object.GetUID())})
	}
	d.RecordError(err)
	if meta.IsNoMatchError(err) {
		finding.Fix = "The cluster has no Kueue, so nothing will admit it. Install Kueue as docs/queues.md says, or run it without the queue."
	} else if err == nil && len(kueueWorkloads.Items) == 0 {
		finding.Fix = "Kueue has made no Workload for it. Check that Kueue is running, and that its integrations include this kind."
	}
	for _, item := range kueueWorkloads.Items {
		for _, condition := range apiobject.GetNestedMaps(item.Object, "status", "conditions") {
			lacksQuota := condition["type"] == "QuotaReserved" && condition["status"] == "False"
			isEvicted := condition["type"] == "Evicted" && condition["status"] == "True"
			if lacksQuota || isEvicted {
				finding.Cause += fmt.Sprint("\nKueue says: ", condition["message"])
			}
		}
	}
	d.Add(finding)
}
