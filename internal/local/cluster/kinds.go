package cluster

import (
	"context"
	"slices"
	"strings"
	"sync"

	"k8s.io/klog/v2"

	"github.com/regatta-ml/regatta/deploy"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/controlplane"
	"github.com/regatta-ml/regatta/internal/operator"
)

// kinds serves the kinds of job once they are asked for. Their definitions are large, so each costs the API
// server time and memory that a run should not spend on kinds that it does not use.
type kinds struct {
	plane       *controlplane.ControlPlane
	controllers *operator.Operator

	mu     sync.Mutex
	served map[string]bool
}

// onDemandKindOf returns the kind that a CRD defines, or "" if that is always served.
func onDemandKindOf(crd deploy.CRD) string {
	for _, kind := range local.OnDemand() {
		if crd.Name == strings.ToLower(kind.Kind)+"s."+kind.Group {
			return kind.Kind
		}
	}
	return ""
}

func (k *kinds) provide(ctx context.Context, names []string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	missing := slices.DeleteFunc(deploy.CRDs(), func(crd deploy.CRD) bool {
		return !slices.Contains(names, onDemandKindOf(crd)) || k.served[crd.Name]
	})
	if len(missing) == 0 {
		return nil
	}
	if err := k.plane.Install(ctx, missing); err != nil {
		return err
	}
	for _, crd := range missing {
		if err := k.controllers.SetupControllers(ctx, onDemandKindOf(crd)); err != nil {
			return err
		}
		k.served[crd.Name] = true
	}
	return nil
}

// resume serves the kinds that earlier commands asked for, whose jobs may be waiting.
func (k *kinds) resume(ctx context.Context) {
	for _, crd := range deploy.CRDs() {
		if kind := onDemandKindOf(crd); kind != "" && k.plane.Installed(ctx, crd) {
			if err := k.provide(ctx, []string{kind}); err != nil {
				klog.ErrorS(err, "A kind could not be served", "kind", kind)
			}
		}
	}
}
