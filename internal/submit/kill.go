package submit

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// RequestKill has an unfinished Trial stopped, so that its point does not run again. It updates trial.
func (s *Submitter) RequestKill(ctx context.Context, trial *v1beta1.Trial) error {
	if trial.Finished() {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"kill":true,"killedByUser":true}}`, trial.UID)
	return s.Patch(ctx, trial, client.RawPatch(types.MergePatchType, patch))
}

// WaitForTrial returns a Trial once it has finished.
func (s *Submitter) WaitForTrial(ctx context.Context, trial *v1beta1.Trial) (latest *v1beta1.Trial, err error) {
	err = wait.PollUntilContextCancel(ctx, 2*deletionPollInterval, true, func(ctx context.Context) (bool, error) {
		latest = &v1beta1.Trial{}
		err := s.Get(ctx, client.ObjectKeyFromObject(trial), latest)
		return latest.Finished(), err
	})
	return latest, err
}
