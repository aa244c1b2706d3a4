package submit

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/kube/kueue"
	"github.com/regatta-ml/regatta/internal/workload"
)

// SetQueueLabel puts the workloads among inputs in a LocalQueue. An empty queueName changes nothing.
func SetQueueLabel(inputs []*workload.Input, queueName string) error {
	if queueName == "" {
		return nil
	}
	if !kueue.IsValidName(queueName) {
		return workload.UsageErrorf("--queue: %q cannot be a LocalQueue; %s", queueName, kueue.NameRule)
	}
	for _, in := range inputs {
		if in.IsWorkload() {
			in.Object.SetLabels(labels.Merge(in.Object.GetLabels(), labels.Set{kueue.LabelQueueName: queueName}))
		}
	}
	return nil
}

// checkQueue reports a workload that would run outside its queue, or wait indefinitely. Unless isRequired is true, a
// manifest's own label causes only a warning, since the same file is also run on clusters without Kueue.
func (s *Submitter) checkQueue(ctx context.Context, in *workload.Input, isRequired bool) error {
	queueName := cmp.Or(in.TemplateQueue, kueue.GetQueueName(in.Object))
	isRequired = isRequired || in.TemplateQueue != ""
	if !in.IsWorkload() || queueName == "" {
		return nil
	}
	if s.IsLocal {
		if isRequired {
			in.Printf("note: this machine has no queues, so %s starts when there is room for it.", in.GetTitle())
		}
		return nil
	}
	message, err := s.findQueueProblem(ctx, in, queueName)
	if message == "" {
		return err
	}
	if isRequired {
		return in.Rejectf("", "%s", message)
	}
	in.Warn(problem.List{{Message: message}})
	return nil
}

// findQueueProblem returns why the input's jobs cannot use the queue, or "".
func (s *Submitter) findQueueProblem(ctx context.Context, in *workload.Input, queueName string) (string, error) {
	if kind := workload.LookupKind(cmp.Or(in.JobKind, in.Object.GroupVersionKind())); kind.QueueMode == workload.QueueUnsupported {
		return fmt.Sprintf("Kueue does not manage the %s of %s, so it would not wait in the queue %s",
			kind.Kind, kind.GroupVersion(), queueName), nil
	}
	mapping, err := s.RESTMapper().RESTMapping(kueue.LocalQueueKind)
	if meta.IsNoMatchError(err) {
		return "the cluster has no Kueue, so nothing would wait in the queue " + queueName + "; docs/queues.md says how to install it", nil
	} else if err != nil {
		return "", err
	}
	queue, namespace := &metav1.PartialObjectMetadata{}, in.Object.GetNamespace()
	queue.SetGroupVersionKind(mapping.GroupVersionKind)
	err = s.Get(ctx, client.ObjectKey{Namespace: namespace, Name: queueName}, queue)
	switch {
	case apierrors.IsNotFound(err):
		return fmt.Sprintf("there is no LocalQueue %s in %s, so it would wait until there is; kubectl -n %[2]s get localqueues lists them",
			queueName, namespace), nil
	case apierrors.IsForbidden(err): // Using a queue requires no permission to read it.
		return "", nil
	}
	return "", err
}
