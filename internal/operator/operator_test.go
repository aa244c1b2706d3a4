package operator

import (
	"context"
	"errors"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// stubManager serves every kind but missingKind, and runs nothing.
type stubManager struct {
	manager.Manager
	client.Reader
	missingKind schema.GroupVersionKind
}

func (m *stubManager) GetAPIReader() client.Reader { return m }

func (m *stubManager) GetLogger() logr.Logger { return logr.Discard() }

func (m *stubManager) Start(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

func (m *stubManager) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	if list.GetObjectKind().GroupVersionKind() == m.missingKind {
		return &meta.NoKindMatchError{GroupKind: m.missingKind.GroupKind()}
	}
	return nil
}

func newStubOperator(stub *stubManager, setup func(context.Context) error) *Operator {
	return &Operator{Manager: stub, namespaces: []string{""}, groups: []controllerGroup{newTuningGroup(setup)}}
}

func TestSetupWaitsForEveryWatchedKind(t *testing.T) {
	stub, setupCount := &stubManager{missingKind: v1beta1.TrialKind}, 0
	o := newStubOperator(stub, func(context.Context) error {
		setupCount++
		return nil
	})
	if err := o.SetupControllers(t.Context(), "Experiment"); !meta.IsNoMatchError(err) || setupCount != 0 {
		t.Errorf("without the Trial CRD, got the error %v after %d setups", err, setupCount)
	}
	stub.missingKind = schema.GroupVersionKind{}
	if err := o.SetupControllers(t.Context(), "Experiment"); err != nil || setupCount != 1 {
		t.Errorf("with the Trial CRD, got the error %v after %d setups", err, setupCount)
	}
}

func TestSetupErrorEndsRun(t *testing.T) {
	failure := errors.New("indexer conflict")
	o := newStubOperator(&stubManager{}, func(context.Context) error { return failure })
	if err := o.Run(t.Context()); !errors.Is(err, failure) || !errors.Is(err, ErrSetup) {
		t.Errorf("got the error %v, expected that of the setup", err)
	}
}
