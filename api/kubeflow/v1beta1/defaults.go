package v1beta1

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/regatta-ml/regatta/search"
)

// DefaultParallelTrialCount is how many trials run at once unless the Experiment says otherwise.
const DefaultParallelTrialCount = 3

// The default conditions of a batch/v1 Job.
var (
	JobSuccessCondition = conditionPath("Complete")
	JobFailureCondition = conditionPath("Failed")
)

func conditionPath(conditionType string) string {
	return `status.conditions.#(type=="` + conditionType + `")#|#(status=="True")#`
}

// Default fills in what the Experiment leaves out. The API server stores only the defaults that the
// schema holds, so call this on a copy before acting on a spec.
func (e *Experiment) Default() {
	s := &e.Spec
	s.ParallelTrialCount = cmp.Or(s.ParallelTrialCount, new(int32(DefaultParallelTrialCount)))
	s.ResumePolicy = cmp.Or(s.ResumePolicy, NeverResume)
	s.Algorithm = cmp.Or(s.Algorithm, &AlgorithmSpec{})
	s.Algorithm.AlgorithmName = cmp.Or(s.Algorithm.AlgorithmName, search.DefaultAlgorithm)
	defaultParameters(s.Parameters)
	if s.NasConfig != nil {
		for _, op := range s.NasConfig.Operations {
			defaultParameters(op.Parameters)
		}
	}
	if o := s.Objective; o != nil {
		for _, name := range o.MetricNames() {
			if !slices.ContainsFunc(o.MetricStrategies, func(m MetricStrategy) bool { return m.Name == name }) {
				o.MetricStrategies = append(o.MetricStrategies, MetricStrategy{name, o.Strategy(name)})
			}
		}
	}
	if t := s.TrialTemplate; t != nil && t.TrialSpec != nil {
		t.DefaultFor(t.TrialSpec.GroupVersionKind().GroupKind())
	}
	s.MetricsCollectorSpec = cmp.Or(s.MetricsCollectorSpec, &MetricsCollectorSpec{})
	s.MetricsCollectorSpec.setDefaults()
}

func defaultParameters(params []ParameterSpec) {
	for i := range params {
		space := &params[i].FeasibleSpace
		space.Distribution = cmp.Or(space.Distribution, DistributionUniform)
	}
}

// DefaultFor fills in the conditions and primary pod labels that a kind of job implies, if it is a known one.
func (t *TrialTemplate) DefaultFor(kind schema.GroupKind) {
	var success string
	var labels map[string]string
	switch kind.String() {
	case "Job.batch":
		success = JobSuccessCondition
	case "TFJob.kubeflow.org", "PyTorchJob.kubeflow.org", "XGBoostJob.kubeflow.org", "MPIJob.kubeflow.org", "JAXJob.kubeflow.org", "PaddleJob.kubeflow.org":
		success, labels = conditionPath("Succeeded"), map[string]string{"training.kubeflow.org/job-role": "master"}
	case "TrainJob.trainer.kubeflow.org":
		success, labels = JobSuccessCondition, map[string]string{
			"jobset.sigs.k8s.io/replicatedjob-name":    "node",
			"batch.kubernetes.io/job-completion-index": "0",
		}
	default:
		return
	}
	t.SuccessCondition = cmp.Or(t.SuccessCondition, success)
	t.FailureCondition = cmp.Or(t.FailureCondition, JobFailureCondition)
	// Katib's example of an MPIJob names the launcher by a label that pods have long ceased to have.
	if len(t.PrimaryPodLabels) == 0 || kind.Kind == "MPIJob" && maps.Equal(t.PrimaryPodLabels, map[string]string{"mpi-job-role": "launcher"}) {
		t.PrimaryPodLabels = labels
	}
}

// Defaulted returns a copy of a spec, which may be nil, with what it leaves out filled in.
func (m *MetricsCollectorSpec) Defaulted() *MetricsCollectorSpec {
	m = cmp.Or(m.DeepCopy(), &MetricsCollectorSpec{})
	m.setDefaults()
	return m
}

func (m *MetricsCollectorSpec) setDefaults() {
	m.Collector = cmp.Or(m.Collector, &CollectorSpec{})
	m.Collector.Kind = cmp.Or(m.Collector.Kind, StdOutCollector)
	defaultPath := func(want FileSystemPath) {
		m.Source = cmp.Or(m.Source, &SourceSpec{})
		p := cmp.Or(m.Source.FileSystemPath, &FileSystemPath{})
		p.Path, p.Kind, p.Format = cmp.Or(p.Path, want.Path), cmp.Or(p.Kind, want.Kind), cmp.Or(p.Format, want.Format)
		m.Source.FileSystemPath = p
	}
	switch m.Collector.Kind {
	case FileCollector:
		defaultPath(FileSystemPath{Path: "/var/log/katib/metrics.log", Kind: FileKind, Format: TextFormat})
	case TensorFlowEventCollector:
		defaultPath(FileSystemPath{Path: "/var/log/katib/tfevent/", Kind: DirectoryKind})
	case PrometheusMetricCollector:
		m.Source = cmp.Or(m.Source, &SourceSpec{})
		get := cmp.Or(m.Source.HTTPGet, &corev1.HTTPGetAction{})
		get.Path, get.Port = cmp.Or(get.Path, "/metrics"), cmp.Or(get.Port, intstr.FromInt32(8080))
		m.Source.HTTPGet = get
	}
}
