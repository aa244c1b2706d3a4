package workload

import (
	"reflect"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cachev1 "github.com/regatta-ml/regatta/api/cache/v1"
	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
)

// The order decides which object a shared name refers to: a Trial precedes its Job, and a JobRun its JobTemplate.
func init() {
	Register(ExperimentKind, &v1beta1.Experiment{}, func(e *v1beta1.Experiment) Adapter { return experimentAdapter{Object: e} })
	Register(trialKind, &v1beta1.Trial{}, func(trial *v1beta1.Trial) Adapter { return trialAdapter{Object: trial} })
	Register(jobRunKind, &regatta.JobRun{}, func(run *regatta.JobRun) Adapter { return jobRunAdapter{Object: run} })
	Register(jobKind, &batchv1.Job{}, func(job *batchv1.Job) Adapter { return jobAdapter{Object: job} })
	for _, prototype := range v1.Jobs() {
		Register(newTrainingKind(prototype), prototype, func(job v1.Job) Adapter { return trainingAdapter{Object: job} })
	}
	Register(podKind, &corev1.Pod{}, func(pod *corev1.Pod) Adapter { return podAdapter{Object: pod} })
	Register(jobTemplateKind, &ehpc.JobTemplate{}, func(t *ehpc.JobTemplate) Adapter { return jobTemplateAdapter{Object: t} })
	Register(kueueOperatorKind, &cachev1.KueueOperator{}, func(o *cachev1.KueueOperator) Adapter { return kueueOperatorAdapter{Object: o} })
}

// Role is how the objects of a kind come to exist.
type Role int

const (
	// RoleWorkload is submitted by the user, and runs to an end.
	RoleWorkload Role = iota
	// RoleChild is created by the controller of a workload.
	RoleChild
	// RoleAuxiliary is applied from a manifest, and runs nothing.
	RoleAuxiliary
)

// QueueMode is how Kueue treats an object that has a queue label.
type QueueMode int

const (
	// QueueObject means that Kueue suspends and resumes the object itself.
	QueueObject QueueMode = iota
	// QueueChildren means that the object passes the label to its jobs, and only its user suspends it.
	QueueChildren
	// QueueUnsupported means that Kueue ignores the label.
	QueueUnsupported
)

// Kind holds what is constant about a kind. The zero value of each option suits a simple job.
type Kind struct {
	schema.GroupVersionKind
	Role      Role
	QueueMode QueueMode
	// Controller is the Regatta program that reconciles the kind, if there is one.
	Controller string
	// NameLabel is a label that holds an object's name on all of its descendants, if there is one.
	NameLabel string
	// InstallHint replaces the default message for a cluster that does not serve the kind.
	InstallHint string
	// HasTrials is true if the object's work is done by Trials that it controls.
	HasTrials bool
	// HasEditableSpec is true if Adapter.Merge compares specs field by field, so the spec gets no digest.
	HasEditableSpec bool
	// IsBuiltin is true if every cluster serves the kind.
	IsBuiltin bool
	// IsNumerous is true if a cluster may hold many thousands of objects.
	IsNumerous bool
	// IsUndeletable is true if regatta delete does not accept the kind.
	IsUndeletable bool
}

type registration struct {
	kind  Kind
	adapt func(client.Object) Adapter
}

var (
	registeredKinds []Kind
	// registrations is keyed by Go type, because a client leaves the kind of a typed object empty.
	registrations = map[reflect.Type]registration{}
)

// Register adds the kind whose objects have the type of prototype. Call it only during initialization.
func Register[T client.Object](kind Kind, prototype T, adapt func(T) Adapter) {
	registeredKinds = append(registeredKinds, kind)
	registrations[reflect.TypeOf(prototype)] = registration{kind, func(object client.Object) Adapter { return adapt(object.(T)) }}
}

// Adapt returns the Adapter of a typed object. An object of an unregistered kind, such as a ConfigMap, gets Defaults.
func Adapt(object client.Object) Adapter {
	if registered, ok := registrations[reflect.TypeOf(object)]; ok {
		return registered.adapt(object)
	}
	return Defaults[client.Object]{object}
}

// GetKind returns the kind of a typed object, or of any object whose GroupVersionKind is set.
func GetKind(object client.Object) Kind {
	if registered, ok := registrations[reflect.TypeOf(object)]; ok {
		return registered.kind
	}
	return LookupKind(object.GetObjectKind().GroupVersionKind())
}

// LookupKind returns a registered kind. Any other kind is auxiliary.
func LookupKind(gvk schema.GroupVersionKind) Kind {
	if i := slices.IndexFunc(registeredKinds, func(kind Kind) bool { return kind.GroupVersionKind == gvk }); i >= 0 {
		return registeredKinds[i]
	}
	return Kind{GroupVersionKind: gvk, Role: RoleAuxiliary}
}

// ListKinds returns the registered kinds that have one of roles, or all of them if roles is empty.
func ListKinds(roles ...Role) []Kind {
	return slices.DeleteFunc(slices.Clone(registeredKinds), func(kind Kind) bool {
		return len(roles) > 0 && !slices.Contains(roles, kind.Role)
	})
}

// GetTitle returns an object's kind and name as kubectl prints them, such as job/train.
func GetTitle(object client.Object) string {
	return strings.ToLower(GetKind(object).Kind) + "/" + object.GetName()
}

// FindAncestor returns the first of kinds, other than the object's own, whose NameLabel the object has, and that label's value.
func FindAncestor(object client.Object, kinds []Kind) (kind Kind, name string) {
	for _, kind := range kinds {
		if name := object.GetLabels()[kind.NameLabel]; name != "" && kind != GetKind(object) {
			return kind, name
		}
	}
	return Kind{}, ""
}
