package v1

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Defaulted returns a copy of a job with what it leaves out filled in, apart from CleanPodPolicy.
// Defaults are never stored, because Kueue would take them for an edit.
func Defaulted(job Job) Job {
	job, _ = job.DeepCopyObject().(Job)
	fillIn(job)
	return job
}

// SetDefaults fills in what a job leaves out, as the Training Operator's functions do. That includes
// the CleanPodPolicy None, so a job that is submitted afterwards leaves all its pods running.
func SetDefaults(job Job) {
	fillIn(job)
	policy := job.Parts().RunPolicy
	policy.CleanPodPolicy = cmp.Or(policy.CleanPodPolicy, new(CleanPodPolicyNone))
}

// RegisterDefaults makes SetDefaults a scheme's defaulter for each kind.
func RegisterDefaults(s *runtime.Scheme) error {
	for _, job := range Jobs() {
		s.AddTypeDefaultingFunc(job, func(object any) {
			job, _ := object.(Job)
			SetDefaults(job)
		})
	}
	return nil
}

func fillIn(job Job) {
	job.setDefaults()
	p := job.Parts()
	for t, r := range p.Replicas {
		r = cmp.Or(r, &ReplicaSpec{})
		p.Replicas[t], r.Replicas = r, cmp.Or(r.Replicas, Int32(1))
		if r.RestartPolicy == "" && p.RunPolicy.GroupRestart {
			r.RestartPolicy = RestartPolicyOnFailure
		}
		r.RestartPolicy = cmp.Or(r.RestartPolicy, p.RestartPolicy)
		main := p.MainContainer(&r.Template.Spec)
		if main != nil && p.PortName != "" && !slices.ContainsFunc(main.Ports, func(port corev1.ContainerPort) bool { return port.Name == p.PortName }) {
			main.Ports = append(main.Ports, corev1.ContainerPort{Name: p.PortName, ContainerPort: p.Port})
		}
	}
}

// canonical returns the replica type that a name stands for in any casing, or "".
func (f *Framework) canonical(name ReplicaType) ReplicaType {
	for _, t := range f.Types {
		if strings.EqualFold(string(t), string(name)) {
			return t
		}
	}
	return ""
}

// Int32 returns a pointer to a copy of v.
func Int32(v int32) *int32 { return &v } //nolint:modernize // it is part of the API that this package replaces
