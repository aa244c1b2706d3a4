package v1

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/regatta-ml/regatta/api/problem"
)

// MaxReplicas bounds the replicas of one job.
const MaxReplicas = 10_000

// Validate returns what is wrong with a job, apart from what an API server would refuse in its pods.
func Validate(job Job) problem.List {
	var found problem.List
	if why := job.Parts().decodeError; why != "" {
		found.Addf("spec", "%s", why)
		return found
	}
	job = Defaulted(job)
	p := job.Parts()
	p.RunPolicy.validate(&found)
	if len(p.Replicas) == 0 {
		found.Addf(p.Field(""), "missing; give the pods of %s", p.typeNames())
	}
	var total int64
	for _, t := range GetReplicaTypes(p.Replicas) {
		p.validateReplicas(&found, t, p.Replicas[t])
		total += int64(*p.Replicas[t].Replicas)
	}
	if total > MaxReplicas {
		found.Addf(p.Field(""), "there are %d replicas; use at most %d", total, MaxReplicas)
	}
	if len(found) == 0 {
		validateName(&found, job)
		job.validate(&found)
	}
	return found
}

func validateName(found *problem.List, job Job) {
	name, p := job.GetName(), job.Parts()
	if p.PortName == "" { // it has no Services, so the name only has to fit in a label
		if len(validation.IsDNS1123Subdomain(name)) > 0 || len(name) > validation.LabelValueMaxLength {
			found.Addf("metadata.name", "%q is not a usable name; use at most 63 lower-case letters, digits, hyphens and dots", name)
		}
		return
	}
	suffix := "-pods"
	for _, t := range GetReplicaTypes(p.Replicas) {
		if last := ReplicaName("", t, max(int(*p.Replicas[t].Replicas)-1, 0)); len(last) > len(suffix) {
			suffix = last
		}
	}
	if most := validation.DNS1035LabelMaxLength - len(suffix); len(name) > most {
		found.Addf("metadata.name", "it has %d characters, and a host name of 63 must hold it and %s; use at most %d", len(name), suffix, most)
	} else if len(validation.IsDNS1035Label(name)) > 0 {
		found.Addf("metadata.name", "%q is not a usable name; use lower-case letters, digits and hyphens, starting with a letter", name)
	}
}

// ReplicaName returns the name of a replica's pod.
func ReplicaName(job string, t ReplicaType, index int) string {
	if t == MPIJobReplicaTypeLauncher {
		return job + "-launcher"
	}
	return fmt.Sprintf("%s-%s-%d", job, strings.ToLower(string(t)), index)
}

func (p Parts) typeNames() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(p.Types), "[]"), " ", " or ")
}

func (p Parts) validateReplicas(found *problem.List, t ReplicaType, r *ReplicaSpec) {
	at := p.Field(t)
	ownType := p.Kind == TFJobKind && p.canonical(t) == "" && t != MPIJobReplicaTypeLauncher && len(validation.IsDNS1123Label(strings.ToLower(string(t)))) == 0
	if !slices.Contains(p.Types, t) && !ownType {
		found.Addf(at, "unknown or repeated replica type; use %s", p.typeNames())
		return
	}
	atLeast(found, at+".replicas", r.Replicas, 0)
	if !slices.Contains([]RestartPolicy{RestartPolicyAlways, RestartPolicyOnFailure, RestartPolicyNever, RestartPolicyExitCode}, r.RestartPolicy) {
		found.Addf(at+".restartPolicy", "unknown policy %q; use Always, OnFailure, Never or ExitCode", r.RestartPolicy)
	}
	at += ".template.spec.containers"
	if len(r.Template.Spec.Containers) == 0 {
		found.Addf(at, "missing; give the container that trains")
	} else if p.MainContainer(&r.Template.Spec) == nil {
		found.Addf(at, "none is named %s; give that name to the one that trains", p.Container)
	}
	for i, c := range r.Template.Spec.Containers {
		if c.Name == "" || c.Image == "" {
			found.Addf(problem.Item(at, i, c.Name), "incomplete; give a name and an image")
		}
	}
}

// validateSingle checks a type of which there is one replica.
func (p Parts) validateSingle(found *problem.List, t ReplicaType, required bool) {
	if r := p.Replicas[t]; r == nil && required {
		found.Addf(p.Field(t), "missing; this kind needs one")
	} else if r != nil && *r.Replicas != 1 {
		found.Addf(p.Field(t)+".replicas", "it is %d; use 1", *r.Replicas)
	}
}

func (p *RunPolicy) validate(found *problem.List) {
	const at = "spec.runPolicy."
	for _, fault := range ValidateRunPolicy(p) {
		found.Addf(fault.Field, "%s", fault.ErrorBody())
	}
	if c := p.CleanPodPolicy; c != nil && !slices.Contains([]CleanPodPolicy{"", CleanPodPolicyAll, CleanPodPolicyRunning, CleanPodPolicyNone}, *c) {
		found.Addf(at+"cleanPodPolicy", "unknown policy %q; use All, Running or None", *c)
	}
	atLeast(found, at+"ttlSecondsAfterFinished", p.TTLSecondsAfterFinished, 0)
	atLeast(found, at+"activeDeadlineSeconds", p.ActiveDeadlineSeconds, 0)
	atLeast(found, at+"backoffLimit", p.BackoffLimit, 0)
	atLeast(found, at+"forceDeleteAfterSeconds", p.ForceDeleteAfterSeconds, 0)
	*found = append(*found, p.Code.Validate(at+"code")...)
}

func atLeast[N int32 | int64](found *problem.List, at string, n *N, least N) {
	if n != nil && *n < least {
		found.Addf(at, "it is %d; use %d or more", *n, least)
	}
}
