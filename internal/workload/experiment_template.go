package workload

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/manifest"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

const (
	renderedTrialCount = 2
	configMapField     = "spec.trialTemplate.configMap"
)

func (a experimentAdapter) Validate(context.Context, *Input) problem.List {
	return trialtemplate.Check(a.Object)
}

func (a experimentAdapter) getConfigMapKey() client.ObjectKey {
	reference := a.Object.Spec.TrialTemplate.ConfigMap
	return client.ObjectKey{Namespace: reference.ConfigMapNamespace, Name: reference.ConfigMapName}
}

func (a experimentAdapter) ResolveTemplate(ctx context.Context, in *Input) error {
	if a.Object.Spec.TrialTemplate.ConfigMap == nil {
		return a.setTemplate(ctx, in, nil)
	}
	source := in.findSibling[*corev1.ConfigMap](corev1.SchemeGroupVersion.WithKind("ConfigMap"), a.getConfigMapKey())
	if source == nil {
		in.Unchecked.Addf(configMapField, "the template was not checked; give its ConfigMap too")
		return nil
	}
	return a.setTemplate(ctx, in, source)
}

// setTemplate sets in.Template, and validates the job of a sample trial. source is nil for an inline template.
func (a experimentAdapter) setTemplate(ctx context.Context, in *Input, source *corev1.ConfigMap) error {
	config := trialtemplate.NewDefaultConfig(in.Scheme)
	config.Offline, config.RunsLocally = true, in.IsLocal
	if source != nil && !in.IsLocal { // The operator may be in any namespace.
		config.Namespace = source.Namespace
	}
	template, problems := config.NewTemplate(a.Object, source)
	if len(problems) > 0 {
		return in.Reject(problems)
	}
	jobs, err := template.SampleJobs(1)
	if err != nil {
		return UsageError{err}
	}
	for _, jobProblem := range validateTrialJob(ctx, in.Environment, jobs[0]) {
		problems.Addf(template.Field(jobProblem.Field), "%s", jobProblem.Message)
	}
	problems = append(problems, template.CheckOutputs()...)
	in.Warn(template.Warnings)
	in.Template, in.JobKind = template, template.Kind()
	if trialtemplate.IsThirdPartyKind(in.JobKind) {
		in.Unchecked.Addf(template.Field("kind"),
			"its fields were not checked, and it needs a cluster with regatta install --trial-kind %s", trialtemplate.FormatKind(in.JobKind))
	}
	return in.Reject(problems)
}

// validateTrialJob validates a job with the adapter of its kind.
func validateTrialJob(ctx context.Context, env *Environment, job *unstructured.Unstructured) problem.List {
	if kind := GetKind(job); kind.Role != RoleWorkload || kind.IsBuiltin {
		return env.ValidateBuiltin(ctx, job)
	}
	typed, err := DecodeObject(env.Scheme, job)
	if err != nil {
		return problem.List{{Message: err.Error()}}
	}
	return Adapt(typed).Validate(ctx, &Input{Document: &manifest.Document{Object: job}, Environment: env})
}

func (a experimentAdapter) Render(in *Input) ([]*unstructured.Unstructured, error) {
	if template, isResolved := in.Template.(*trialtemplate.Template); isResolved {
		return template.SampleJobs(renderedTrialCount)
	}
	return a.Defaults.Render(in)
}

// CheckCreate validates a template whose ConfigMap is on the cluster, and checks that the cluster can run its kind
// and hold its output directories.
func (a experimentAdapter) CheckCreate(ctx context.Context, c *Client, in *Input) error {
	if in.Template == nil {
		key, source := a.getConfigMapKey(), &corev1.ConfigMap{}
		switch err := c.Get(ctx, key, source); {
		case apierrors.IsNotFound(err):
			return in.Rejectf(configMapField, "there is no ConfigMap %s in %s; add it to the manifest", key.Name, key.Namespace)
		case err == nil: // The operator may be able to read a ConfigMap that this user cannot.
			if err := a.setTemplate(ctx, in, source); err != nil {
				return err
			}
		}
	}
	if template, isResolved := in.Template.(*trialtemplate.Template); isResolved && c.IsLocal && trialtemplate.IsThirdPartyKind(in.JobKind) {
		return in.Rejectf(template.Field("kind"), "nothing on this machine runs a %s; name a cluster with --context", in.JobKind.Kind)
	}
	return a.checkOutputClaim(ctx, c, in)
}
