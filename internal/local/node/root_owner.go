package node

import (
	"context"
	"path/filepath"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

// rootOwner is the object that a user submitted, and that a pod descends from.
type rootOwner struct {
	uid        types.UID
	isAttached bool
	shareCount int    // the value of wellknown.AnnotationSharedGPUs
	podLogDir  string // the pod's directory within the object's logs
	// submitter is the stored context of a detached object, and submitterErr is why that cannot be loaded.
	submitter    *submitter
	submitterErr error
}

// resolveRootOwner follows an object's controller references. An object with none is its own root owner.
func (n *Node) resolveRootOwner(ctx context.Context, kind string, object metav1.Object) (rootOwner, error) {
	top := object
	if job := n.getJob(object); job != nil { // The cached Job saves a request to the API server.
		kind, top = "Job", job
	}
	for owner, err := range n.Owners.WalkOwners(ctx, top) {
		if err != nil {
			return rootOwner{}, err
		}
		kind, top = owner.Kind, owner.Object
	}
	annotations := top.GetAnnotations()
	root := rootOwner{
		uid:        top.GetUID(),
		isAttached: annotations[wellknown.AnnotationAttached] == "true",
		shareCount: parseCount(annotations[wellknown.AnnotationSharedGPUs]),
		podLogDir:  filepath.Join(n.State.Logs(object.GetNamespace(), kind, top.GetName()), object.GetName()),
	}
	if !root.isAttached && annotations[wellknown.AnnotationStoredContext] == string(root.uid) {
		root.submitter, root.submitterErr = n.loadSubmitter(ctx, root.uid)
	}
	return root, nil
}

func (w *podWorker) refreshRootOwner(ctx context.Context, pod *corev1.Pod) error {
	root, err := w.node.resolveRootOwner(ctx, "Pod", pod)
	if err == nil {
		w.node.mu.Lock()
		defer w.node.mu.Unlock()
		w.root = root
	}
	return err
}

// getJob returns the cached batch Job that controls an object, or nil.
func (n *Node) getJob(object metav1.Object) *batchv1.Job {
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		if job, err := n.jobs.Jobs(object.GetNamespace()).Get(owner.Name); err == nil && job.UID == owner.UID {
			return job
		}
	}
	return nil
}
