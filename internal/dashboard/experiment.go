package dashboard

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/inspect/results"
	"github.com/regatta-ml/regatta/internal/workload"
	"github.com/regatta-ml/regatta/search"
)

type experimentView struct {
	*results.Table
	Objectives []objectiveView `json:"objectives"`
	// Spaces has an entry for each parameter in the Experiment's spec.
	Spaces    []spaceView `json:"spaces"`
	Algorithm string      `json:"algorithm"`
	Budget    *int32      `json:"budget"`
	Notes     []string    `json:"notes"`
	// InheritedBest is the best result if that comes from the warm start, and so is not among the rows.
	InheritedBest *results.Row `json:"inheritedBest,omitempty"`
	// Network is the architecture of the best trial in a neural architecture search.
	Network []results.Layer `json:"network,omitempty"`
}

type objectiveView struct {
	Name     string `json:"name"`
	Maximize bool   `json:"maximize"`
}

// spaceView is the feasible space of a parameter: a list or a range.
type spaceView struct {
	Name        string   `json:"name"`
	List        []string `json:"list,omitempty"`
	Min         string   `json:"min"`
	Max         string   `json:"max"`
	IsLogScaled bool     `json:"log"`
	IsInteger   bool     `json:"whole"`
}

func (s Server) getExperimentView(ctx context.Context, e *v1beta1.Experiment) (*experimentView, error) {
	trials, err := results.ListTrials(ctx, &s.Cluster.Client, e)
	if err != nil {
		return nil, err
	}
	best := e.Status.CurrentOptimalTrial
	view := &experimentView{
		Table: results.NewTable(e, trials, s.Now()), Objectives: []objectiveView{}, Spaces: []spaceView{}, Algorithm: search.DefaultAlgorithm,
		Budget: e.Spec.MaxTrialCount, Notes: emptyIfNil(workload.GetBoundaryWarnings(e)),
		Network: results.ParseArchitecture(best.ParameterAssignments),
	}
	if best.Inherited {
		trial := &v1beta1.Trial{Name: best.BestTrialName}
		trial.Spec.ParameterAssignments, trial.Status.Observation = best.ParameterAssignments, &best.Observation
		values := results.NewTable(e, []*v1beta1.Trial{trial}, s.Now()).Rows[0].Values
		view.InheritedBest = &results.Row{Name: best.BestTrialName, Values: values}
	}
	if e.Spec.Algorithm != nil {
		view.Algorithm = cmp.Or(e.Spec.Algorithm.AlgorithmName, view.Algorithm)
	}
	if e.Spec.Objective != nil {
		for _, o := range e.Spec.Objective.Objectives() {
			view.Objectives = append(view.Objectives, objectiveView{o.ObjectiveMetricName, o.Type == v1beta1.ObjectiveTypeMaximize})
		}
	}
	for _, p := range e.Spec.Parameters {
		view.Spaces = append(view.Spaces, spaceView{
			Name: p.Name, List: p.FeasibleSpace.List, Min: p.FeasibleSpace.Min, Max: p.FeasibleSpace.Max,
			IsLogScaled: workload.IsLogScaled(p), IsInteger: p.ParameterType == v1beta1.ParameterTypeInt,
		})
	}
	return view, nil
}

// selectTrials returns at most limit trials, in their original order. Up to a quarter are unfinished, up to an eighth
// are the earliest that finished without a score, up to an eighth are the newest, and the rest are the best.
func selectTrials(e *v1beta1.Experiment, trials []*v1beta1.Trial, limit int) []*v1beta1.Trial {
	if len(trials) <= limit {
		return trials
	}
	var unfinished, unscored []*v1beta1.Trial
	losses := map[*v1beta1.Trial]float64{}
	for _, trial := range trials {
		losses[trial] = math.Inf(1)
		switch scores := trial.Scores(); {
		case scores != nil:
			losses[trial] = e.Spec.Objective.Type.Direction().Loss(scores[0])
		case trial.Finished():
			unscored = append(unscored, trial)
		default:
			unfinished = append(unfinished, trial)
		}
	}
	selected := sets.New(unfinished[:min(len(unfinished), limit/4)]...)
	selected.Insert(unscored[:min(len(unscored), limit/8)]...)
	selected.Insert(trials[len(trials)-limit/8:]...)
	byLoss := slices.SortedStableFunc(slices.Values(trials), func(a, b *v1beta1.Trial) int { return cmp.Compare(losses[a], losses[b]) })
	for i := 0; selected.Len() < limit; i++ {
		selected.Insert(byLoss[i])
	}
	return slices.DeleteFunc(slices.Clone(trials), func(trial *v1beta1.Trial) bool { return !selected.Has(trial) })
}

// curveView holds the finite points of a curve, each as a step and a value.
type curveView struct {
	Trial  string       `json:"trial"`
	Pod    string       `json:"pod"`
	Metric string       `json:"metric"`
	Points [][2]float64 `json:"points"`
}

// listCurves returns the curves of trials. A trial that printed each metric once has none.
func (s Server) listCurves(ctx context.Context, trials []*v1beta1.Trial, maxPoints int) ([]curveView, error) {
	viewsByTrial, err := workload.MapConcurrently(trials, func(trial *v1beta1.Trial) (views []curveView, _ error) {
		var stored regatta.TrialCurves
		err := s.Cluster.Get(ctx, client.ObjectKeyFromObject(trial), &stored)
		hasOtherOwner := trial.UID != "" && !metav1.IsControlledBy(&stored, trial) // A trial from a page has no UID.
		if err != nil || hasOtherOwner {
			return nil, client.IgnoreNotFound(err)
		}
		for _, source := range stored.Counted(trial.Status.Pods) {
			for _, curve := range source.Curves {
				points, err := curve.Points()
				if err != nil {
					return nil, err
				}
				if sampled := samplePoints(points, maxPoints); len(sampled) > 0 {
					views = append(views, curveView{Trial: trial.Name, Pod: source.Pod, Metric: curve.Name, Points: sampled})
				}
			}
		}
		return views, nil
	})
	return emptyIfNil(slices.Concat(viewsByTrial...)), err
}

// samplePoints downsamples a curve evenly to at most maxPoints points, plus its last point, and keeps the finite ones.
func samplePoints(points []regatta.Point, maxPoints int) (sampled [][2]float64) {
	lastIndex := len(points) - 1
	stride := 1 + lastIndex/maxPoints
	for i, point := range points {
		value, err := strconv.ParseFloat(point.Value, 64)
		isFinite := err == nil && !math.IsNaN(value) && !math.IsInf(value, 0)
		isSampled := i%stride == 0 || i == lastIndex
		if isFinite && isSampled {
			sampled = append(sampled, [2]float64{float64(point.Step), value})
		}
	}
	return sampled
}

func (s Server) listExperimentCurves(ctx context.Context, e *v1beta1.Experiment) ([]curveView, error) {
	const maxTrials, maxPoints = 64, 200
	trials, err := results.ListTrials(ctx, &s.Cluster.Client, e)
	if err != nil {
		return nil, err
	}
	return s.listCurves(ctx, selectTrials(e, trials, maxTrials), maxPoints)
}

type importanceView struct {
	Shares map[string]float64 `json:"shares"`
	// Note explains why Shares is nil.
	Note string `json:"note"`
}

func (s Server) getImportanceView(ctx context.Context, e *v1beta1.Experiment) (view importanceView, err error) {
	trials, err := results.ListTrials(ctx, &s.Cluster.Client, e)
	if err != nil {
		return view, err
	}
	view.Shares, err = results.ComputeImportance(e, trials)
	if err != nil {
		view.Note = err.Error()
	}
	return view, nil
}

type trialView struct {
	Values  []v1beta1.ParameterAssignment `json:"values"`
	Metrics []v1beta1.Metric              `json:"metrics"`
	Curves  []curveView                   `json:"curves"`
	Network []results.Layer               `json:"network,omitempty"`
}

func (s Server) getTrialView(ctx context.Context, trial *v1beta1.Trial) (*trialView, error) {
	curves, err := s.listCurves(ctx, []*v1beta1.Trial{trial}, regatta.MaxPoints)
	values, observation := trial.Spec.ParameterAssignments, cmp.Or(trial.Status.Observation, &v1beta1.Observation{})
	return &trialView{
		Values: emptyIfNil(values), Metrics: emptyIfNil(observation.Metrics), Curves: curves,
		Network: results.ParseArchitecture(values),
	}, err
}
