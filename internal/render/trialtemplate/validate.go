package trialtemplate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/metrics/collector"
	"github.com/regatta-ml/regatta/internal/metrics/sidecar"
	"github.com/regatta-ml/regatta/search"
)

// maxCheckedPoints bounds the number of trials that checkValues renders.
const maxCheckedPoints = 200

var malformedPlaceholder = regexp.MustCompile(`\$\{\s*(?i:trial_?(?:param|spec))[^{}]*\}`)

// Check returns the problems of an Experiment that can be found without its template's ConfigMap.
func Check(e *v1beta1.Experiment) problem.List {
	problems := e.Validate()
	if len(problems) == 0 {
		checkDirectory(&problems, collectorField, collector.Resolve(e.Spec.MetricsCollectorSpec))
	}
	return problems
}

// CheckTrial returns the problems of a valid Trial's job in this installation. A Trial need not come from an Experiment.
func (c Config) CheckTrial(trial *v1beta1.Trial) (problems problem.List) {
	c.checkCollector(&problems, "spec.metricsCollector", &trial.Spec)
	if err := c.CheckKind(trial.Spec.RunSpec.GroupVersionKind()); err != nil {
		problems.Addf("spec.runSpec.kind", "%v", err)
	} else if err := checkPrimaryContainer(trial.Spec.RunSpec, trial.Spec.PrimaryContainerName); err != nil {
		problems.Addf("spec.primaryContainerName", "%v", err)
	}
	return problems
}

func checkDirectory(problems *problem.List, field string, metrics collector.Spec) {
	if metrics.Directory == "/" {
		problems.Addf(field+".source.fileSystemPath.path", "an empty volume is mounted at the directory, so it cannot be /; use a subdirectory")
	}
}

// checkCollector adds the reasons why a trial's collector does not suit its job or its cluster.
func (c Config) checkCollector(problems *problem.List, field string, trial *v1beta1.TrialSpec) {
	metrics, job := collector.ResolveForTrial(trial), trial.RunSpec
	checkDirectory(problems, field, metrics)
	if metrics.ReadsHostPath() && !c.RunsLocally {
		problems.Addf(field+".source.fileSystemPath.inPlace",
			"only a local process can be read in place; remove inPlace and give an absolute path, or use the output directory")
	}
	kind := metrics.Collector.Kind
	needsContainer := metrics.HasSidecar() || kind == v1beta1.CustomCollector
	if !needsContainer || len(findPodTemplates(job.Object)) > 0 {
		return
	}
	scrapesUnderTekton := metrics.SidecarMode == sidecar.ModePrometheus && isTekton(job)
	if len(findWorkflowSteps(trial)) == 0 || !metrics.HasSidecar() || scrapesUnderTekton {
		problems.Addf(field+".collector.kind", "the %s collector needs a container beside %q, and this %s has no pod template or inline step "+
			"that can take one; use StdOut or Push", kind, trial.PrimaryContainerName, job.GetKind())
	}
}

// checkPrimaryContainer returns an error if job has pod templates and none has a container of that name.
func checkPrimaryContainer(job *unstructured.Unstructured, name string) error {
	var names []string
	for _, template := range findPodTemplates(job.Object) {
		for _, container := range getContainers(template) {
			names = append(names, fmt.Sprint(container["name"]))
		}
	}
	if len(names) == 0 || slices.Contains(names, name) {
		return nil
	}
	slices.Sort(names)
	return fmt.Errorf("the job has no container %q; use one of %s", name, strings.Join(slices.Compact(names), ", "))
}

func (t *Template) checkJob(problems *problem.List) {
	e, spec := t.experiment, t.experiment.Spec.TrialTemplate
	if t.job.GetName() != "" || t.job.GetNamespace() != "" {
		problems.Addf(t.Field("metadata"), "a job takes its Trial's name and namespace; remove name and namespace")
	}
	t.config.checkCollector(problems, collectorField, t.getCollectorSpec())
	if isTekton(t.job) && collector.Resolve(e.Spec.MetricsCollectorSpec).HasSidecar() && e.Spec.EarlyStopping != nil {
		t.Warnings.Addf("spec.earlyStopping", "under Tekton, files are read only after the primary step has ended, so no trial is stopped early")
	}
	spec.DefaultFor(t.Kind().GroupKind())
	if spec.SuccessCondition == "" || spec.FailureCondition == "" {
		problems.Addf(templateField, "a %s has no default conditions; give successCondition and failureCondition", t.job.GetKind())
	}
	if err := checkPrimaryContainer(t.job, spec.PrimaryContainerName); err != nil {
		problems.Addf(templateField+".primaryContainerName", "%v", err)
	}
	templates := findPodTemplates(t.job.Object)
	if t.Kind() != batchJobKind || len(templates) != 1 {
		return
	}
	podLabels, _, _ := unstructured.NestedStringMap(templates[0], "metadata", "labels")
	for key, value := range spec.PrimaryPodLabels {
		if !strings.Contains(key, "kubernetes.io/") && cmp.Or(podLabels[key], e.Labels[key]) != value {
			problems.Addf(templateField+".primaryPodLabels", "no pod has the label %s=%s; add it to the pod template, or remove it here", key, value)
		}
	}
}

// getUnrenderedSpec returns the fields of a TrialSpec that locate its primary container, with the placeholders still in the job.
func (t *Template) getUnrenderedSpec() *v1beta1.TrialSpec {
	spec := t.experiment.Spec.TrialTemplate
	return &v1beta1.TrialSpec{
		RunSpec: t.job, MetricsCollector: *t.experiment.Spec.MetricsCollectorSpec,
		PrimaryContainerName: spec.PrimaryContainerName, PrimaryPodLabels: spec.PrimaryPodLabels,
	}
}

// checkPlaceholders adds the placeholders that are undeclared or malformed, and returns the names that the job uses.
func (t *Template) checkPlaceholders(problems *problem.List) (isUsed map[string]bool) {
	var names []string
	for _, p := range t.experiment.Spec.TrialTemplate.TrialParameters {
		names = append(names, p.Name)
	}
	isUsed = map[string]bool{}
	walkStrings(t.job.Object, "", func(field, text string) {
		if placeholder.MatchString(field) {
			problems.Addf(t.Field(field), "a placeholder cannot be a field's name; use it in a value")
		}
		for _, match := range placeholder.FindAllStringSubmatch(text, -1) {
			isUsed[match[1]] = true
			if !slices.Contains(names, match[1]) {
				problems.Addf(t.Field(field), "%s is not declared; add it to trialParameters, or use one of %s", match[0], strings.Join(names, ", "))
			}
		}
		if match := malformedPlaceholder.FindString(placeholder.ReplaceAllString(text, "")); match != "" {
			problems.Addf(t.Field(field), "%s would not be filled in; declare it in trialParameters and write ${trialParameters.NAME}", match)
		}
	})
	if source := t.experiment.Spec.MetricsCollectorSpec.Source; source != nil && source.FileSystemPath != nil {
		for _, match := range placeholder.FindAllStringSubmatch(source.FileSystemPath.Path, -1) {
			isUsed[match[1]] = true
			if !slices.Contains(names, match[1]) {
				problems.Addf(collectorField+".source.fileSystemPath.path", "%s is not declared; add it to trialParameters", match[0])
			}
		}
	}
	return isUsed
}

// checkReferences checks the links from placeholders to trial parameters, and from those to the search's parameters.
func (t *Template) checkReferences(problems *problem.List) {
	isUsed := t.checkPlaceholders(problems)
	declared, parameters := t.experiment.Spec.TrialTemplate.TrialParameters, t.newStudy().Names()
	unusedProblems := problems
	if IsThirdPartyKind(t.Kind()) { // Its controller may obtain the values in another way.
		unusedProblems = &t.Warnings
	}
	for i, p := range declared {
		field := problem.Item(templateField+".trialParameters", i, p.Name)
		if specReference.MatchString(p.Reference) {
			if _, err := t.resolveSpecReference(p.Reference, ""); err != nil {
				problems.Addf(field, "%v", err)
			}
		} else if !slices.Contains(parameters, p.Reference) {
			problems.Addf(field, "there is no parameter %q; refer to one of %s", p.Reference, strings.Join(parameters, ", "))
		}
		isSwitchable := func(other v1beta1.ParameterSpec) bool { return other.Name == p.Reference && other.IsBoolean() }
		if p.Switch != "" && !slices.ContainsFunc(t.experiment.Spec.Parameters, isSwitchable) {
			problems.Addf(field+".switch", "%q is not a list of true and false; make it one, or remove the switch", p.Reference)
		}
		if !isUsed[p.Name] {
			unusedProblems.Addf(field, "the template never uses it; write ${trialParameters.%s} there, or remove it", p.Name)
		}
	}
	for i, name := range parameters[:len(t.experiment.Spec.Parameters)] {
		isReferenced := slices.ContainsFunc(declared, func(p v1beta1.TrialParameterSpec) bool { return p.Reference == name })
		isCondition := slices.ContainsFunc(t.experiment.Spec.Parameters, func(p v1beta1.ParameterSpec) bool { return p.DependsOn(name) })
		if !isReferenced && !isCondition && t.experiment.Spec.TrialTemplate.Config == nil {
			t.Warnings.Addf(problem.Item("spec.parameters", i, name), "no trial parameter refers to it, so searching it has no effect")
		}
	}
}

// checkValues renders a trial for each entry of each list, since any entry may not suit the type of its field.
func (t *Template) checkValues(problems *problem.List) {
	points := t.samplePoints(1)
	if len(points) == 0 {
		return
	}
	for _, p := range t.experiment.Spec.Parameters {
		values := p.FeasibleSpace.List
		for _, value := range values[:min(len(values), maxCheckedPoints-len(points))] {
			points = append(points, Point{Params: append(search.Params{{Name: p.Name, Text: value}}, points[0].Params...)})
		}
	}
	for _, point := range points {
		if _, err := t.NewTrial(1, point); err != nil {
			p, _ := errors.AsType[problem.Problem](err)
			problems.Addf(t.Field(p.Field), "%s", p.Message)
			return
		}
	}
}

// walkStrings calls visit for each string in a JSON value, with its field path, in a fixed order.
func walkStrings(node any, field string, visit func(field, text string)) {
	switch node := node.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(node)) {
			walkStrings(node[key], strings.TrimPrefix(field+"."+key, "."), visit)
		}
	case []any:
		for i, item := range node {
			walkStrings(item, problem.Item(field, i, ""), visit)
		}
	case string:
		visit(field, node)
	}
}
