// Package tunespec builds an Experiment from the command and the flags of regatta tune.
package tunespec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/search"
)

// Options holds the arguments of regatta tune. A zero value leaves the corresponding field of the spec unset.
type Options struct {
	Name       string
	Command    []string
	Parameters []v1beta1.ParameterSpec
	Objectives []v1beta1.Objective
	Metrics    []string
	// StartPoints are tried first.
	StartPoints []v1beta1.WarmPoint
	// Config is the file of which each trial gets a copy, as {config}.
	Config    *v1beta1.ConfigFile
	Outputs   *v1beta1.OutputsSpec
	Goal      *float64
	Aggregate v1beta1.Aggregate
	// MetricRegexes replace the built-in metric parser.
	MetricRegexes []string
	// MetricsFrom is a file or directory to read instead of the program's output.
	MetricsFrom string

	Algorithm, EarlyStopping                 string
	AlgorithmSettings, EarlyStoppingSettings []v1beta1.AlgorithmSetting
	Seed                                     *uint64

	Trials, Parallel, MaxFailed int32
	Duration, TrialTimeout      time.Duration

	PodOptions
	Retain bool
}

// maxInitialTrialsWithoutMetric is more than one because whether a script prints its metric may depend on its parameters.
const maxInitialTrialsWithoutMetric int32 = 3

// NewExperiment returns the Experiment that the options describe. The caller validates it.
func (o Options) NewExperiment() (*v1beta1.Experiment, error) {
	spec, err := o.newIdentifyingSpec()
	if err != nil {
		return nil, err
	}
	identity, err := json.Marshal(spec)

	// The name covers neither the budgets nor the way of reading the objective, which can change while a search continues.
	spec.Objective.Aggregate = cmp.Or(o.Aggregate, v1beta1.AggregateAuto)
	spec.MaxInitialTrialsWithoutMetric = new(maxInitialTrialsWithoutMetric)
	if len(o.MetricRegexes) > 0 {
		spec.MetricsCollectorSpec = cmp.Or(spec.MetricsCollectorSpec, &v1beta1.MetricsCollectorSpec{Source: &v1beta1.SourceSpec{}})
		spec.MetricsCollectorSpec.Source.Filter = &v1beta1.FilterSpec{MetricsFormat: o.MetricRegexes}
	}
	spec.ParallelTrialCount = new(min(o.Parallel, cmp.Or(o.Trials, o.Parallel)))
	if o.Trials > 0 {
		spec.MaxTrialCount = &o.Trials
	}
	if o.MaxFailed > 0 {
		spec.MaxFailedTrialCount = new(min(o.MaxFailed, cmp.Or(o.Trials, o.MaxFailed)))
	}
	if o.Duration > 0 {
		spec.MaxDurationSeconds = new(int64(math.Ceil(o.Duration.Seconds())))
	}
	if o.TrialTimeout > 0 {
		spec.MaxTrialDurationSeconds = new(int64(math.Ceil(o.TrialTimeout.Seconds())))
	}
	if len(o.StartPoints) > 0 {
		if err := o.checkStartPoints(*spec); err != nil {
			return nil, err
		}
		spec.WarmStart = &v1beta1.WarmStart{Points: o.StartPoints}
	}
	spec.Outputs = o.Outputs
	experiment := &v1beta1.Experiment{Name: cmp.Or(o.Name, generateName(getCommandStem(o.Command), identity)), Spec: *spec}
	experiment.SetGroupVersionKind(v1beta1.ExperimentKind)
	return experiment, err
}

// newIdentifyingSpec returns the part of the spec from which a name is generated.
func (o Options) newIdentifyingSpec() (*v1beta1.ExperimentSpec, error) {
	template, metrics, err := o.newTrialTemplate()
	if err != nil {
		return nil, err
	}
	objective := &v1beta1.ObjectiveSpec{
		Type: o.Objectives[0].Type, ObjectiveMetricName: o.Objectives[0].ObjectiveMetricName,
		AdditionalObjectives: o.Objectives[1:], AdditionalMetricNames: o.Metrics, Goal: o.Goal,
	}
	for _, name := range o.Metrics { // By default, an accuracy would be reported at its minimum when a loss is minimized.
		if !slices.ContainsFunc(o.Objectives, func(other v1beta1.Objective) bool { return other.ObjectiveMetricName == name }) {
			objective.MetricStrategies = append(objective.MetricStrategies, v1beta1.MetricStrategy{Name: name, Value: v1beta1.ExtractByLatest})
		}
	}
	spec := &v1beta1.ExperimentSpec{
		Parameters: o.Parameters, TrialTemplate: template, ResumePolicy: v1beta1.LongRunning, Objective: objective,
		MetricsCollectorSpec: metrics,
		Algorithm: &v1beta1.AlgorithmSpec{
			AlgorithmName: cmp.Or(o.Algorithm, search.DefaultAlgorithm), AlgorithmSettings: o.AlgorithmSettings,
		},
	}
	if o.Seed != nil {
		seed := v1beta1.AlgorithmSetting{Name: "random_state", Value: fmt.Sprint(*o.Seed)}
		spec.Algorithm.AlgorithmSettings = append(slices.Clip(o.AlgorithmSettings), seed)
	}
	if o.EarlyStopping != "" {
		spec.EarlyStopping = &v1beta1.EarlyStoppingSpec{AlgorithmName: o.EarlyStopping, AlgorithmSettings: o.EarlyStoppingSettings}
	}
	return spec, nil
}

// newTrialTemplate also returns the metrics collector, whose path shares the template's placeholders.
func (o Options) newTrialTemplate() (template *v1beta1.TrialTemplate, metrics *v1beta1.MetricsCollectorSpec, err error) {
	template = &v1beta1.TrialTemplate{PrimaryContainerName: o.getContainerName(), LiteralCommand: true, Retain: o.Retain, Config: o.Config}
	for i, p := range o.Parameters {
		if o.findParameter(p.Name) != &o.Parameters[i] {
			return nil, nil, fmt.Errorf("--param %s is given twice; remove one", p.Name)
		}
		template.OmitInactive = template.OmitInactive || p.When != nil
	}
	command, err := o.convertCommand()
	if err != nil {
		return nil, nil, err
	}
	job, err := o.newTrialJob(command)
	if err != nil {
		return nil, nil, err
	}
	templateText := fmt.Sprint(job)
	if err := o.checkParametersAreUsed(templateText); err != nil {
		return nil, nil, err
	}
	if o.MetricsFrom != "" {
		names, parameterCount := o.getPlaceholderNames(), len(o.Parameters)
		metrics, err = getMetricsCollector(o.MetricsFrom, names[:parameterCount], o.Parallel, o.UsesImage, names[parameterCount:]...)
		if err != nil {
			return nil, nil, err
		}
		templateText += metrics.Source.FileSystemPath.Path
	}
	template.TrialSpec, template.TrialParameters = &unstructured.Unstructured{Object: job}, o.declareTrialParameters(templateText)
	return template, metrics, nil
}
