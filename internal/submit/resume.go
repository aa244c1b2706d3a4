package submit

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/workload"
)

// Resume prepares a stored local workload to continue in the directory and environment of this process, as submitting it again
// would, and returns its new version.
func (s *Submitter) Resume(
	ctx context.Context, stored client.Object, env *workload.Environment, opts workload.ResumeOptions,
) (client.Object, error) {
	resumed := apiobject.Clone(cmp.Or(opts.Edited, stored))
	if resumer, ok := workload.Adapt(resumed).(workload.Resumer); ok {
		if err := resumer.PrepareResume(ctx, s.Client, env, opts); err != nil {
			return nil, err
		}
	}
	resumed.SetAnnotations(labels.Merge(resumed.GetAnnotations(), labels.Set{wellknown.AnnotationAttached: "true"}))
	if !equality.Semantic.DeepEqual(stored, resumed) {
		if err := s.Patch(ctx, resumed, client.MergeFrom(stored)); err != nil {
			return nil, err
		}
	}
	if !workload.GetStatus(resumed).IsSuspended {
		return resumed, nil
	}
	if err := s.Patch(ctx, resumed, workload.Adapt(resumed).GetSuspendPatch(false)); err != nil {
		return nil, err
	}
	// A response omits a false field, so decoding it into resumed may leave that field true.
	return s.GetObject(ctx, workload.GetKind(resumed).GroupVersionKind, client.ObjectKeyFromObject(resumed))
}
