package trialtemplate

import (
	"crypto/sha256"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/search"
)

// Point distinguishes one Trial of an Experiment from the others.
type Point struct {
	Params search.Params
	// Lineage is nil unless the algorithm has a schedule.
	Lineage *v1beta1.Lineage
}

// NewPoint returns the point of a study's suggestion, without the name of its parent.
func NewPoint(suggested search.Trial) Point {
	point := Point{Params: suggested.Params}
	if lineage := suggested.Lineage; lineage.Round > 0 {
		point.Lineage = &v1beta1.Lineage{Round: int32(lineage.Round), Place: int32(lineage.Place)}
	}
	return point
}

// GetTrialName derives a name from the Experiment's UID and the index alone. A controller with a stale cache
// therefore collides with the existing Trial, and cannot exceed the budget.
func GetTrialName(e *v1beta1.Experiment, index int32) string {
	const letters = "bcdfghjklmnpqrstvwxz"
	sum := sha256.Sum256([]byte(e.UID))
	return fmt.Sprintf("%s-%c%c%c%05d", e.Name, letters[sum[0]%20], letters[sum[1]%20], letters[sum[2]%20], index)
}

// RenderTrial returns a Trial with assignments, which need not be those of an existing Trial.
func (t *Template) RenderTrial(assignments []v1beta1.ParameterAssignment) (*v1beta1.Trial, error) {
	trial, err := t.NewTrial(0, Point{Params: v1beta1.Params(assignments)})
	if err == nil {
		trial.Spec.Code = t.experiment.GetArchivedCode()
	}
	return trial, err
}

// NewTrial returns the Experiment's Trial of an index. An error is a problem.Problem whose field is in the job.
func (t *Template) NewTrial(index int32, point Point) (*v1beta1.Trial, error) {
	e, spec := t.experiment, t.experiment.Spec.TrialTemplate
	name := GetTrialName(e, index)
	r := t.newRenderer(name, point.Params)
	object, err := r.renderObject(t.job.Object, nil, "")
	if err != nil {
		return nil, err
	}
	job := &unstructured.Unstructured{Object: object}
	job.SetName(name)
	job.SetNamespace(e.Namespace)

	metrics := e.Spec.MetricsCollectorSpec.Defaulted().DeepCopy()
	if metrics.Collector.Kind == v1beta1.StdOutCollector { // For that kind, Katib's SDK and UI look for the log in a sidecar.
		metrics.Collector.Kind = ""
	}
	if source := metrics.Source; source != nil && source.FileSystemPath != nil {
		source.FileSystemPath.Path = r.substitute(source.FileSystemPath.Path, identity)
	}
	trial := &v1beta1.Trial{
		Name:            name,
		Namespace:       e.Namespace,
		Labels:          labels.Merge(e.Labels, labels.Set{v1beta1.LabelExperiment: e.Name}),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(e, v1beta1.ExperimentKind)},
		Spec: v1beta1.TrialSpec{
			Index:                index,
			Objective:            e.Spec.Objective,
			EarlyStopping:        e.Spec.EarlyStopping,
			MaxDurationSeconds:   e.Spec.MaxTrialDurationSeconds,
			Lineage:              point.Lineage,
			RunSpec:              job,
			RetainRun:            spec.Retain,
			MetricsCollector:     *metrics,
			PrimaryPodLabels:     spec.PrimaryPodLabels,
			PrimaryContainerName: spec.PrimaryContainerName,
			SuccessCondition:     spec.SuccessCondition,
			FailureCondition:     spec.FailureCondition,
		},
	}
	for _, value := range point.Params {
		assignment := v1beta1.ParameterAssignment{Name: value.Name, Value: value.Text}
		trial.Spec.ParameterAssignments = append(trial.Spec.ParameterAssignments, assignment)
	}
	t.addOutputs(trial)
	if err := t.addConfig(trial, point.Params); err != nil {
		return nil, err
	}
	return trial.DeepCopy(), nil // A client decodes its reply into the Trial, which must not share memory with the template.
}

// GetExperimentRef returns the reference to a Trial's Experiment, or nil.
func GetExperimentRef(trial *v1beta1.Trial) *metav1.OwnerReference {
	if ref := metav1.GetControllerOfNoCopy(trial); ref != nil && ref.Kind == v1beta1.ExperimentKind.Kind {
		return ref
	}
	return nil
}
