package cluster

import (
	"context"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/codeversion"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/operator"
)

// addTrialSources lets the tuning controllers read what only this machine has: the trials' code, and the logs of deleted pods.
func addTrialSources(ctx context.Context, options *operator.TuningOptions, state local.State) {
	reader := &codeversion.Reader{}
	options.ReadCodeVersion = func(spec *v1beta1.CodeSpec) (v1beta1.CodeVersion, error) { return reader.Read(ctx, spec) }
	options.GetClaimPath = func(namespace, claimName string) string { return state.Path(local.VolumesDir, namespace, claimName) }
	options.ListLogFiles = newTrialLogLister(state)
}
