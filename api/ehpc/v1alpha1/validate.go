package v1alpha1

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/regatta-ml/regatta/api/problem"
)

// ProtectedMessage is why a JobTemplate with DoNotTerminate cannot be deleted.
const ProtectedMessage = "its terminationPolicy is DoNotTerminate; change that to Delete first"

var remoteName = regexp.MustCompile(`^[A-Za-z][\w-]{1,63}$`)

// IsSynced reports whether the template is also kept in E-HPC.
func (r *JobTemplate) IsSynced() bool { return r.Spec.ProviderRef.Name != "" }

// Validate returns what keeps the template from being stored. Running it may take more.
func (r *JobTemplate) Validate() (found problem.List) {
	s := r.Spec
	if strings.TrimSpace(ptr.Deref(s.Resource.CommandLine, "")) == "" {
		found.Addf("spec.resource.commandLine", "missing; give the command or script to run")
	}
	if name := ptr.Deref(s.Resource.JobTemplateName, ""); name == "" {
		found.Addf("spec.resource.jobTemplateName", "missing; give the template a name")
	} else if r.IsSynced() && !remoteName.MatchString(name) {
		found.Addf("spec.resource.jobTemplateName", "E-HPC refuses %q; use 2 to 64 letters, digits, - and _, with a letter first", name)
	}
	if p := s.UpdatePolicy; p != "" && p != UpdatePolicyDestroy && p != UpdatePolicyDoNotDestroy {
		found.Addf("spec.updatePolicy", "%q is unknown; use Destroy or DoNotDestroy", p)
	}
	if p := s.TerminationPolicy; p != "" && p != TerminationPolicyDelete && p != TerminationPolicyDoNotTerminate {
		found.Addf("spec.terminationPolicy", "%q is unknown; use Delete or DoNotTerminate", p)
	}
	if s.BackendRef != nil && !r.IsSynced() {
		found.Addf("spec.backendRef", "there is no state to keep without a providerRef; add that, or remove this")
	}
	return found
}

// ValidateCreate returns what Validate finds, as an error.
func (r *JobTemplate) ValidateCreate() error {
	if found := r.Validate(); len(found) > 0 {
		return errors.New(found.String())
	}
	return nil
}

// ValidateUpdate also refuses another id under DoNotDestroy.
func (r *JobTemplate) ValidateUpdate(old runtime.Object) error {
	before, ok := old.(*JobTemplate)
	if !ok {
		return fmt.Errorf("a %T is no JobTemplate", old)
	}
	if was, is := before.Spec.Resource.ID, r.Spec.Resource.ID; was != "" && is != "" && was != is && r.Spec.UpdatePolicy == UpdatePolicyDoNotDestroy {
		return problem.Problem{Field: "spec.resource.id", Message: "it cannot change while updatePolicy is DoNotDestroy"}
	}
	return r.ValidateCreate()
}

// ValidateDelete refuses under DoNotTerminate.
func (r *JobTemplate) ValidateDelete() error {
	if r.Spec.TerminationPolicy == TerminationPolicyDoNotTerminate {
		return errors.New(ProtectedMessage)
	}
	return nil
}

// SetupWebhookWithManager serves those three checks from a program of your own. Regatta needs no webhook.
func (r *JobTemplate) SetupWebhookWithManager(mgr manager.Manager) error {
	return builder.WebhookManagedBy(mgr, r).WithValidator(validator{}).Complete()
}

type validator struct{}

func (validator) ValidateCreate(_ context.Context, r *JobTemplate) (admission.Warnings, error) {
	return nil, r.ValidateCreate()
}

func (validator) ValidateUpdate(_ context.Context, old, r *JobTemplate) (admission.Warnings, error) {
	return nil, r.ValidateUpdate(old)
}

func (validator) ValidateDelete(_ context.Context, r *JobTemplate) (admission.Warnings, error) {
	return nil, r.ValidateDelete()
}
