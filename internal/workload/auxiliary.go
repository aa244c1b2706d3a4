package workload

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cachev1 "github.com/regatta-ml/regatta/api/cache/v1"
	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	"github.com/regatta-ml/regatta/api/problem"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/hpc/batch"
)

var jobTemplateKind = Kind{GroupVersionKind: ehpc.JobTemplateKind, Role: RoleAuxiliary}

type jobTemplateAdapter struct{ Defaults[*ehpc.JobTemplate] }

func (a jobTemplateAdapter) GetStatus() Status {
	stored := a.Object.Status
	status := Status{State: string(stored.Phase), Result: stored.ID}
	if stored.Phase == ehpc.PhaseTerminating && meta.IsStatusConditionTrue(stored.Conditions, ehpc.ConditionStalled) {
		status.DeletionBlocker = stored.Conditions[0].Message
	}
	return status
}

func (a jobTemplateAdapter) Describe() string {
	stored := a.Object.Status
	return fmt.Sprintln(GetTitle(a.Object)+":", stored.Phase, stored.ID) + joinMessages(stored.Conditions)
}

// Validate only warns about a synced template that Regatta cannot run, since E-HPC may be able to.
func (a jobTemplateAdapter) Validate(_ context.Context, in *Input) problem.List {
	if problems := a.Object.Validate(); len(problems) > 0 {
		return problems
	}
	_, problems := batch.Parse(a.Object.Spec.Resource)
	problems = PrefixFields("spec.resource.", problems)
	if a.Object.IsSynced() {
		in.Warn(problems)
		return nil
	}
	return problems
}

func (a jobTemplateAdapter) NewWorkload() client.Object {
	run := &regatta.JobRun{Name: a.Object.Name, Namespace: a.Object.Namespace, Labels: a.Object.Labels}
	run.Spec.TemplateRef = &corev1.LocalObjectReference{Name: a.Object.Name}
	return run
}

func (a jobTemplateAdapter) Diagnose(_ context.Context, _ *Client, d Diagnoser) {
	stalled := meta.FindStatusCondition(a.Object.Status.Conditions, ehpc.ConditionStalled)
	if stalled != nil && stalled.Status == metav1.ConditionTrue {
		fix := "Correct the template or its provider's Secret; docs/ehpc.md lists the fields."
		d.Add(Finding{Reason: "Stalled", Cause: stalled.Message, Fix: fix})
	}
}

var kueueOperatorKind = Kind{
	GroupVersionKind: cachev1.KueueOperatorKind, Role: RoleAuxiliary, Controller: cachev1.Program, IsUndeletable: true,
	InstallHint: "a KueueOperator needs a cluster that has had regatta install --addons",
}

type kueueOperatorAdapter struct {
	Defaults[*cachev1.KueueOperator]
}

func (a kueueOperatorAdapter) GetStatus() Status {
	stored := a.Object.Status
	if ready := meta.FindStatusCondition(stored.Conditions, cachev1.ConditionReady); ready != nil {
		return Status{State: ready.Reason, Result: stored.KueueVersion}
	}
	return Status{State: "Created", IsUnobserved: len(stored.Conditions) == 0}
}

func (a kueueOperatorAdapter) Describe() string {
	return fmt.Sprintln(GetTitle(a.Object)+":", a.GetStatus().State) + joinMessages(a.Object.Status.Conditions)
}

func (a kueueOperatorAdapter) Validate(context.Context, *Input) problem.List {
	problems := a.Object.Validate()
	if a.Object.Namespace != cachev1.Namespace {
		problems.Addf("metadata.namespace", "a KueueOperator is ignored in %s; use %s", a.Object.Namespace, cachev1.Namespace)
	}
	return problems
}

func (a kueueOperatorAdapter) Diagnose(_ context.Context, _ *Client, d Diagnoser) {
	ready := meta.FindStatusCondition(a.Object.Status.Conditions, cachev1.ConditionReady)
	if ready != nil && ready.Status != metav1.ConditionTrue {
		fix := "The controller retries automatically, also after an edit; docs/queues.md lists the fields."
		d.Add(Finding{Reason: "NotReady", Cause: ready.Message, Fix: fix})
	}
}

func joinMessages(conditions []metav1.Condition) (text string) {
	for _, condition := range conditions {
		text += condition.Message + "\n"
	}
	return text
}
