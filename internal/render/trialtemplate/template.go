// Package trialtemplate validates an Experiment's trial template, renders a Trial from it for each set of parameter values,
// and renders the job that runs a Trial. It has no client.
package trialtemplate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/manifest"
	"github.com/regatta-ml/regatta/search"
)

const templateField, collectorField = "spec.trialTemplate", "spec.metricsCollectorSpec"

// Template renders the Trials of one Experiment.
type Template struct {
	// Notices describes the algorithm settings that have no effect.
	Notices []string
	// Warnings holds what is valid but probably unintended, including Notices.
	Warnings problem.List

	config     Config
	experiment *v1beta1.Experiment // It has its defaults.
	job        *unstructured.Unstructured
	space      *search.Space
}

// NewTemplate returns the template of an Experiment that has passed Check, or its problems.
// source is the ConfigMap that the Experiment names, if it names one.
func (c Config) NewTemplate(e *v1beta1.Experiment, source *corev1.ConfigMap) (*Template, problem.List) {
	t := &Template{config: c, experiment: e.DeepCopy()}
	t.experiment.Default()
	t.space, _ = e.Spec.Space() // Check has validated the space.
	t.Notices = t.newStudy().Notices()
	for _, notice := range t.Notices {
		t.Warnings.Addf("spec.algorithm.algorithmSettings", "%s", notice)
	}
	problems := t.parseJob(source)
	for _, check := range []func(*problem.List){t.checkJob, t.checkReferences, t.checkConfig, t.checkValues} {
		if len(problems) > 0 {
			return nil, problems
		}
		check(&problems)
	}
	return t, problems
}

func (t *Template) parseJob(source *corev1.ConfigMap) (problems problem.List) {
	text, err := t.getJobText(source)
	if err != nil {
		problems.Addf(t.Field(""), "%v", err)
		return problems
	}
	job, jobProblems, warnings := manifest.ParseTemplate(t.config.Scheme, text)
	t.job = job
	for _, p := range warnings {
		t.Warnings.Addf(t.Field(p.Field), "%s", p.Message)
	}
	if err := t.config.CheckKind(t.Kind()); err != nil && !t.Kind().Empty() {
		jobProblems = problem.List{{Field: "kind", Message: err.Error()}}
	}
	for _, p := range jobProblems {
		problems.Addf(t.Field(p.Field), "%s", p.Message)
	}
	return problems
}

func (t *Template) getJobText(source *corev1.ConfigMap) ([]byte, error) {
	spec := t.experiment.Spec.TrialTemplate
	if spec.TrialSpec != nil {
		return spec.TrialSpec.MarshalJSON()
	}
	isShared := source.Namespace == t.config.Namespace && source.Labels[v1beta1.LabelComponent] == v1beta1.ComponentTemplates
	if source.Namespace != t.experiment.Namespace && !isShared {
		return nil, t.config.NewNamespaceError()
	}
	text, ok := source.Data[spec.ConfigMap.TemplatePath]
	if !ok {
		return nil, fmt.Errorf("the ConfigMap has no such key; set templatePath to one of %q", slices.Sorted(maps.Keys(source.Data)))
	}
	return []byte(text), nil
}

// NewNamespaceError returns the error for a template ConfigMap in a namespace that the Experiment may not use.
func (c Config) NewNamespaceError() error {
	return fmt.Errorf("a template must be in the Experiment's namespace, or in %s with the label %s=%s",
		c.Namespace, v1beta1.LabelComponent, v1beta1.ComponentTemplates)
}

// Kind returns the kind of the trials' jobs.
func (t *Template) Kind() schema.GroupVersionKind { return t.job.GroupVersionKind() }

// Field returns the path in the Experiment under which a field of its job is reported.
func (t *Template) Field(jobField string) string {
	if source := t.experiment.Spec.TrialTemplate.ConfigMap; source != nil {
		return fmt.Sprintf("%s.configMap (%s)", templateField, strings.TrimSuffix(source.TemplatePath+": "+jobField, ": "))
	}
	return strings.TrimSuffix(templateField+".trialSpec."+jobField, ".")
}

// SetLabels replaces the Experiment's labels, which each Trial inherits.
func (t *Template) SetLabels(labels map[string]string) { t.experiment.Labels = labels }

// newStudy returns the Experiment's search with no history and a fixed seed.
func (t *Template) newStudy() *search.Study {
	spec := t.experiment.Spec
	spec.WarmStart = nil
	study, _ := spec.NewStudy(0) // Check has validated the algorithm.
	return study
}

// samplePoints returns up to count of the search's first points.
func (t *Template) samplePoints(count int) (points []Point) {
	study := t.newStudy()
	for range count {
		suggested, err := study.Ask()
		if err != nil {
			break
		}
		points = append(points, NewPoint(suggested))
	}
	return points
}

// SampleJobs returns the jobs of up to count trials, as they would be created.
func (t *Template) SampleJobs(count int) ([]*unstructured.Unstructured, error) {
	var jobs []*unstructured.Unstructured
	for i, point := range t.samplePoints(count) {
		trial, err := t.NewTrial(int32(i+1), point)
		if err != nil {
			return nil, err
		}
		job := t.config.RenderJob(trial)
		job.SetOwnerReferences(nil)
		jobs = append(jobs, job)
	}
	return jobs, nil
}
