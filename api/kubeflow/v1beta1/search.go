package v1beta1

import (
	"fmt"
	"strconv"

	"github.com/regatta-ml/regatta/search"
)

// Space returns the search space of the spec's parameters or nasConfig.
func (s *ExperimentSpec) Space() (*search.Space, error) {
	if s.NasConfig == nil {
		params, err := parametersOf(s.Parameters)
		if err != nil {
			return nil, err
		}
		return search.NewSpace(params...)
	}
	graph := s.NasConfig.GraphConfig
	network := search.Network{InputSizes: ints(graph.InputSizes), OutputSizes: ints(graph.OutputSizes)}
	if graph.NumLayers != nil {
		network.Layers = int(*graph.NumLayers)
	}
	for _, op := range s.NasConfig.Operations {
		params, err := parametersOf(op.Parameters)
		if err != nil {
			return nil, err
		}
		network.Operations = append(network.Operations, search.Operation{Type: op.OperationType, Parameters: params})
	}
	return search.NewNetworkSpace(network)
}

func parametersOf(specs []ParameterSpec) (params []search.Parameter, err error) {
	params = make([]search.Parameter, len(specs))
	for i, spec := range specs {
		if params[i], err = spec.parameter(); err != nil {
			return nil, fmt.Errorf("parameter %q: %w", spec.Name, err)
		}
	}
	return params, nil
}

func ints(sizes []int32) (out []int) {
	for _, size := range sizes {
		out = append(out, int(size))
	}
	return out
}

func settingsOf(list []AlgorithmSetting) map[string]string {
	settings := map[string]string{}
	for _, setting := range list {
		settings[setting.Name] = setting.Value
	}
	return settings
}

// Setting returns one of the algorithm's settings, or "".
func (a *AlgorithmSpec) Setting(name string) string {
	if a == nil {
		return ""
	}
	return settingsOf(a.AlgorithmSettings)[name]
}

// NewStudy opens the search that the spec describes, with the points of its warm start but nothing of
// earlier Experiments. The seed applies unless random_state is set.
func (s *ExperimentSpec) NewStudy(seed uint64) (*search.Study, error) {
	space, err := s.Space()
	if err != nil {
		return nil, err
	}
	opts := search.Options{Seed: &seed}
	if s.Algorithm != nil {
		opts.Algorithm, opts.Settings = s.Algorithm.AlgorithmName, settingsOf(s.Algorithm.AlgorithmSettings)
	}
	for _, objective := range s.Objective.Objectives() {
		opts.Directions = append(opts.Directions, objective.Type.Direction())
	}
	var known []WarmPoint
	for _, point := range s.WarmStart.GetPoints() {
		if len(point.Metrics) == 0 {
			opts.First = append(opts.First, Params(point.ParameterAssignments))
		} else {
			known = append(known, point)
		}
	}
	study, err := search.New(space, opts)
	for i := 0; i < len(known) && err == nil; i++ {
		err = known[i].tell(study, s.Objective)
	}
	return study, err
}

func (p WarmPoint) tell(study *search.Study, objective *ObjectiveSpec) error {
	var results []float64
	for _, o := range objective.Objectives() {
		result, err := strconv.ParseFloat(settingsOf(p.Metrics)[o.ObjectiveMetricName], 64)
		if err != nil {
			return fmt.Errorf("a known point has no number for %s; give one, or no metrics at all", o.ObjectiveMetricName)
		}
		results = append(results, result)
	}
	trial, err := study.Add(search.Trial{Params: Params(p.ParameterAssignments)})
	if err != nil {
		return fmt.Errorf("a known point: %w", err)
	}
	return study.Tell(trial.ID, results...)
}

// NewStopper returns the rule that the spec describes.
func (s *EarlyStoppingSpec) NewStopper(objective *ObjectiveSpec) (*search.Stopper, error) {
	return search.NewStopper(s.AlgorithmName, settingsOf(s.AlgorithmSettings), objective.Type.Direction())
}

// Direction returns the type as the package search has it.
func (t ObjectiveType) Direction() search.Direction {
	if t == ObjectiveTypeMaximize {
		return search.Maximize
	}
	return search.Minimize
}

// Params returns assignments as the package search has them.
func Params(assignments []ParameterAssignment) search.Params {
	params := make(search.Params, len(assignments))
	for i, a := range assignments {
		params[i] = search.Value{Name: a.Name, Text: a.Value}
	}
	return params
}
