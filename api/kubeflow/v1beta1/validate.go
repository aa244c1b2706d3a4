package v1beta1

import (
	"math"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/search"
)

// Limits on an Experiment.
const (
	MaxNameLength         = 40
	MaxParameters         = 1000
	MaxMetrics            = 100
	MaxParallelTrialCount = 10_000
)

// Validate returns what is wrong with the Experiment, apart from the content of its template, which
// may be elsewhere. It does not change the Experiment.
func (e *Experiment) Validate() problem.List {
	var found problem.List
	if e.Spec.DecodeError != "" {
		found.Addf("spec", "%s", e.Spec.DecodeError)
		return found
	}
	e = e.DeepCopy()
	e.Default()
	if len(e.Name) > MaxNameLength || len(validation.IsDNS1123Subdomain(e.Name)) > 0 || e.Name[0] < 'a' {
		found.Addf("metadata.name", "%q is not a usable name; use at most %d lower-case letters, digits and hyphens, starting with a letter",
			e.Name, MaxNameLength)
	}
	s := &e.Spec
	s.validateCounts(&found)
	s.Objective.validate(&found)
	s.validateSearch(&found)
	s.EarlyStopping.validate(&found, s.Objective)
	if s.WarmStart != nil && slices.Contains(s.WarmStart.Experiments, e.Name) {
		found.Addf("spec.warmStart.experiments", "it names this Experiment; name an earlier one")
	}
	s.TrialTemplate.validate(&found)
	s.Outputs.validate(&found)
	s.MetricsCollectorSpec.validate(&found, "spec.metricsCollectorSpec")
	return found
}

// Validate returns what is wrong with the Trial, apart from the content of its job.
func (t *Trial) Validate() problem.List {
	var found problem.List
	s := t.Spec.DeepCopy()
	if s.DecodeError != "" {
		found.Addf("spec", "%s", s.DecodeError)
		return found
	}
	s.Objective.validate(&found)
	s.EarlyStopping.validate(&found, s.Objective)
	s.MetricsCollector.setDefaults()
	s.MetricsCollector.validate(&found, "spec.metricsCollector")
	if s.RunSpec == nil || s.PrimaryContainerName == "" || s.SuccessCondition == "" || s.FailureCondition == "" {
		found.Addf("spec", "a Trial needs runSpec, primaryContainerName, successCondition and failureCondition")
	} else if namespace := s.RunSpec.GetNamespace(); namespace != "" && namespace != t.Namespace {
		found.Addf("spec.runSpec.metadata.namespace", "a job runs in its Trial's namespace; remove it")
	}
	return found
}

func (s *ExperimentSpec) validateCounts(found *problem.List) {
	budget := int32(math.MaxInt32)
	if s.MaxTrialCount != nil {
		if budget = *s.MaxTrialCount; budget < 1 {
			found.Addf("spec.maxTrialCount", "%d would run nothing; use 1 or more, or leave it out for no limit", budget)
			return
		}
	}
	switch parallel := *s.ParallelTrialCount; {
	case parallel < 1 || parallel > MaxParallelTrialCount:
		found.Addf("spec.parallelTrialCount", "%d is out of range; use 1 to %d", parallel, MaxParallelTrialCount)
	case parallel > budget && parallel != DefaultParallelTrialCount: // a stored default looks like a choice
		found.Addf("spec.parallelTrialCount", "%d is above maxTrialCount %d; lower it", parallel, budget)
	}
	// One above maxTrialCount is harmless, and is in Katib's own examples.
	if failed := s.MaxFailedTrialCount; failed != nil && *failed < 0 {
		found.Addf("spec.maxFailedTrialCount", "%d is negative; use 0 or more, or leave it out for no limit", *failed)
	}
	if seconds := s.MaxDurationSeconds; seconds != nil && *seconds < 1 {
		found.Addf("spec.maxDurationSeconds", "%d would run nothing; use 1 or more, or leave it out for no limit", *seconds)
	}
	if seconds := s.MaxTrialDurationSeconds; seconds != nil && *seconds < 1 {
		found.Addf("spec.maxTrialDurationSeconds", "%d would run nothing; use 1 or more, or leave it out for no limit", *seconds)
	}
	if !slices.Contains([]ResumePolicyType{NeverResume, LongRunning, FromVolume}, s.ResumePolicy) {
		found.Addf("spec.resumePolicy", "unknown policy %q; use Never, LongRunning or FromVolume", s.ResumePolicy)
	}
}

func (o *ObjectiveSpec) validate(found *problem.List) {
	const at = "spec.objective"
	if o == nil {
		found.Addf(at, "missing; give its type and objectiveMetricName")
		return
	}
	if o.Type != ObjectiveTypeMinimize && o.Type != ObjectiveTypeMaximize {
		found.Addf(at+".type", "%q is not a direction; use minimize or maximize", o.Type)
	}
	if len(o.AdditionalMetricNames)+len(o.AdditionalObjectives) >= MaxMetrics || len(o.MetricStrategies) > MaxMetrics {
		found.Addf(at, "too many metrics; record at most %d", MaxMetrics)
		return
	}
	if strings.TrimSpace(o.ObjectiveMetricName) == "" {
		found.Addf(at+".objectiveMetricName", "missing; name the metric that trials print, such as loss")
		return
	}
	if err := o.Aggregate.Validate(); err != nil {
		found.Addf(at+".aggregate", "%v", err)
	}
	for i, name := range o.AdditionalMetricNames {
		if name == o.ObjectiveMetricName || strings.TrimSpace(name) == "" {
			found.Addf(problem.Item(at+".additionalMetricNames", i, ""), "%q is empty or is the objective; remove it", name)
		}
	}
	for i, other := range o.AdditionalObjectives {
		item, name := problem.Item(at+".additionalObjectives", i, ""), other.ObjectiveMetricName
		if other.Type != ObjectiveTypeMinimize && other.Type != ObjectiveTypeMaximize {
			found.Addf(item+".type", "%q is not a direction; use minimize or maximize", other.Type)
		}
		if strings.TrimSpace(name) == "" || slices.ContainsFunc(o.Objectives()[:i+1], func(earlier Objective) bool { return earlier.ObjectiveMetricName == name }) {
			found.Addf(item+".objectiveMetricName", "%q is empty or is an objective already; name another metric", name)
		}
	}
	for i, s := range o.MetricStrategies {
		item := problem.Item(at+".metricStrategies", i, s.Name)
		switch {
		case s.Value != ExtractByMin && s.Value != ExtractByMax && s.Value != ExtractByLatest:
			found.Addf(item, "unknown strategy %q; use min, max or latest", s.Value)
		case s.Name == "":
			found.Addf(item, "the name is missing; say which metric it is for")
		case s.Value != o.Strategy(s.Name):
			found.Addf(item, "the metric has another strategy above; keep one")
		}
	}
}

func (s *ExperimentSpec) validateSearch(found *problem.List) {
	before := len(*found)
	switch {
	case (len(s.Parameters) == 0) == (s.NasConfig == nil):
		found.Addf("spec.parameters", "give either parameters to tune or a nasConfig, and not both")
	case s.NasConfig != nil:
		for i, op := range s.NasConfig.Operations {
			validateParameters(found, problem.Item("spec.nasConfig.operations", i, "")+".parameters", op.Parameters)
		}
	default:
		validateParameters(found, "spec.parameters", s.Parameters)
	}
	validateSettings(found, "spec.algorithm", s.Algorithm.AlgorithmSettings)
	if dir := s.Algorithm.Setting(search.CheckpointSetting); dir != "" && (!path.IsAbs(dir) || path.Clean(dir) == "/") {
		found.Addf("spec.algorithm", "the setting %s must be the absolute path of the directory in which a trial keeps its checkpoint", search.CheckpointSetting)
	}
	if len(*found) > before || s.Objective == nil {
		return
	}
	cold := *s
	cold.WarmStart = nil
	if _, err := s.Space(); err != nil && s.NasConfig != nil {
		found.Addf("spec.nasConfig", "%v", err)
	} else if err != nil {
		found.Addf("spec.parameters", "%v", err)
	} else if _, err := cold.NewStudy(0); err != nil {
		found.Addf("spec.algorithm", "%v", err)
	} else if _, err := s.NewStudy(0); err != nil {
		found.Addf("spec.warmStart.points", "%v", err)
	}
}

func validateSettings(found *problem.List, at string, settings []AlgorithmSetting) {
	given := map[string]bool{}
	for i, setting := range settings {
		if given[setting.Name] {
			found.Addf(problem.Item(at+".algorithmSettings", i, setting.Name), "the setting is given twice; keep one")
		}
		given[setting.Name] = true
	}
}

func (s *EarlyStoppingSpec) validate(found *problem.List, objective *ObjectiveSpec) {
	if s == nil || objective == nil {
		return
	}
	validateSettings(found, "spec.earlyStopping", s.AlgorithmSettings)
	if _, err := s.NewStopper(objective); err != nil {
		found.Addf("spec.earlyStopping", "%v", err)
	}
}

func validateParameters(found *problem.List, at string, params []ParameterSpec) {
	if len(params) > MaxParameters {
		found.Addf(at, "there are %d parameters; use at most %d", len(params), MaxParameters)
		return
	}
	names := map[string]bool{}
	for i, p := range params {
		item := problem.Item(at, i, p.Name)
		if _, err := p.parameter(); err != nil {
			found.Addf(item, "%v", err)
		} else if names[p.Name] {
			found.Addf(item, "the name is used twice; rename or remove one")
		}
		names[p.Name] = true
	}
}

func (t *TrialTemplate) validate(found *problem.List) {
	const at = "spec.trialTemplate"
	if t == nil {
		found.Addf(at, "missing; give the job that each trial runs")
		return
	}
	if t.PrimaryContainerName == "" {
		found.Addf(at+".primaryContainerName", "missing; name the container that prints the metrics")
	}
	if (t.TrialSpec == nil) == (t.ConfigMap == nil) {
		found.Addf(at, "give either trialSpec or configMap, and not both")
	}
	if c := t.ConfigMap; c != nil && (c.ConfigMapName == "" || c.ConfigMapNamespace == "" || c.TemplatePath == "") {
		found.Addf(at+".configMap", "incomplete; give configMapName, configMapNamespace and templatePath")
	}
	if len(t.TrialParameters) == 0 && t.Config == nil {
		found.Addf(at+".trialParameters", "missing; give each parameter a name and a reference, and use it as ${trialParameters.NAME}")
	}
	if t.OmitInactive && !t.LiteralCommand {
		found.Addf(at+".omitInactive", "it needs each item of the command to be one argument; set literalCommand: true")
	}
	names, references := map[string]bool{}, map[string]bool{}
	for i, p := range t.TrialParameters {
		item := problem.Item(at+".trialParameters", i, p.Name)
		switch {
		case p.Name == "" || p.Reference == "":
			found.Addf(item, "incomplete; give a name and a reference")
		case strings.ContainsAny(p.Name, "{}"):
			found.Addf(item, "the name holds a brace; remove it")
		case names[p.Name]:
			found.Addf(item, "the name is used twice; rename or remove one")
		case references[p.Reference] && p.Switch == "":
			found.Addf(item, "%q is referred to twice; use one placeholder in both places", p.Reference)
		}
		names[p.Name], references[p.Reference] = true, references[p.Reference] || p.Switch == ""
	}
}

// validate expects the defaults to be set.
func (m *MetricsCollectorSpec) validate(found *problem.List, at string) {
	switch m.Collector.Kind {
	case StdOutCollector, PushCollector:
	case FileCollector:
		p := m.Source.FileSystemPath
		if !p.isLocatable() || p.Kind != FileKind || p.Format != TextFormat && p.Format != JSONFormat {
			found.Addf(at+".source.fileSystemPath", "the File collector needs an absolute path, kind File, and format TEXT or JSON")
		}
		if p.Format == JSONFormat && len(m.Filters()) > 0 {
			found.Addf(at+".source.filter", "a JSON file takes no filter; remove it")
		}
	case TensorFlowEventCollector:
		if p := m.Source.FileSystemPath; !p.isLocatable() || p.Kind != DirectoryKind || p.Format != "" {
			found.Addf(at+".source.fileSystemPath", "the TensorFlowEvent collector needs an absolute path, kind Directory, and no format")
		}
	case PrometheusMetricCollector:
		if get := m.Source.HTTPGet; get.Port.IntValue() <= 0 || !strings.HasPrefix(get.Path, "/") {
			found.Addf(at+".source.httpGet", "the PrometheusMetric collector needs a port number and a path that starts with /")
		} else if get.Host != "" || get.Scheme == corev1.URISchemeHTTPS || len(get.HTTPHeaders) > 0 {
			found.Addf(at+".source.httpGet", "the trial's own pod is asked, in plain HTTP; remove host, scheme and httpHeaders")
		}
	case CustomCollector:
		if c := m.Collector.CustomCollector; c == nil || c.Name == "" {
			found.Addf(at+".collector.customCollector", "missing; give the Custom collector's container, with a name")
		}
		if m.Source != nil && m.Source.FileSystemPath != nil {
			if p := m.Source.FileSystemPath; !path.IsAbs(p.Path) || p.Kind != FileKind && p.Kind != DirectoryKind {
				found.Addf(at+".source.fileSystemPath", "the Custom collector needs an absolute path, and kind File or Directory")
			}
		}
	default:
		found.Addf(at+".collector.kind", "unknown collector %q; use StdOut, File, TensorFlowEvent, PrometheusMetric, Push or Custom", m.Collector.Kind)
	}
	for i, filter := range m.Filters() {
		item := problem.Item(at+".source.filter.metricsFormat", i, "")
		if re, err := regexp.Compile(filter); err != nil {
			found.Addf(item, "%v; use RE2 syntax", err)
		} else if re.NumSubexp() == 0 {
			found.Addf(item, "%q needs a group in round brackets for the objective's value, or two for a metric's name and value", filter)
		}
	}
}
