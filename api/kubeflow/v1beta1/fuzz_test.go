package v1beta1

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/regatta-ml/regatta/search"
)

func FuzzAnySpecDecodesAndKeepsItsMeaning(f *testing.F) {
	f.Add(`{"objective":{"type":"minimize","objectiveMetricName":"loss"},"algorithm":{"algorithmName":"tpe","algorithmSettings":[{"name":"gamma","value":0.3}]},
"parameters":[{"name":"a","parameterType":"categorical","feasibleSpace":{"distribution":["x",1]}},
{"name":"b","parameterType":"int","feasibleSpace":{"min":1,"max":"9"},"when":{"parameter":"a","values":[1]}}],
"earlyStopping":{"algorithmName":"medianstop"},"metricsCollectorSpec":{"collector":{"kind":"File"}},"trialTemplate":{"trialSpec":{"kind":"Job"}},
"warmStart":{"points":[{"parameterAssignments":[{"name":"a","value":"x"}],"metrics":[{"name":"loss","value":1}]}]}}`)
	f.Add(`{"objective":{},"algorithm":{"algorithmName":"enas"},"nasConfig":{"graphConfig":{"numLayers":2,"inputSizes":[3],"outputSizes":[1]},
"operations":[{"operationType":"c","parameters":[{"name":"k","parameterType":"int","feasibleSpace":{"min":1,"max":3}}]}]}}`)
	f.Add(`{"maxTrialCount":"many"}`)
	f.Fuzz(func(t *testing.T, spec string) {
		if !json.Valid([]byte(spec)) {
			return
		}
		var e, again Experiment
		if err := json.Unmarshal([]byte(`{"metadata":{"name":"e"},"spec":`+spec+`}`), &e); err != nil {
			t.Fatalf("it would fail every list that holds it: %v", err)
		}
		found := e.Validate()
		if e.Spec.DecodeError != "" {
			return
		}
		stored, err := json.Marshal(e)
		if err = errors.Join(err, json.Unmarshal(stored, &again)); err != nil {
			t.Fatal(err)
		}
		searched := func(s ExperimentSpec) []any {
			return []any{s.Objective, s.Parameters, s.NasConfig, s.Algorithm, s.EarlyStopping, s.WarmStart}
		}
		if diff := cmp.Diff(searched(e.Spec), searched(again.Spec), cmpopts.EquateEmpty()); diff != "" || len(again.Validate()) != len(found) {
			t.Errorf("%v became %v in %s\n%s", found, again.Validate(), stored, diff)
		}
	})
}

func FuzzAnAcceptedSearchStaysInItsSpace(f *testing.F) {
	for i := range search.Algorithms() {
		f.Add(uint8(i), uint8(i), "1", "100", "", "random_state=1")
	}
	f.Add(uint8(11), uint8(0), "-0.5", "1e3", "0.1", "n_startup_trials=1 gamma=0.5 n_EI_candidates=3")
	f.Add(uint8(1), uint8(2), "1e-5", "0.1", "", "n_initial_points=1")
	f.Add(uint8(2), uint8(0), "0", "1", "", "sigma=0.1")
	f.Add(uint8(6), uint8(1), "0", "9", "3", "resource_name=y r_l=9 eta=3")
	f.Add(uint8(8), uint8(0), "0", "1", "", "suggestion_trial_dir=/c n_population=5 truncation_threshold=0.2")
	f.Fuzz(func(t *testing.T, algorithm, shape uint8, lo, hi, step, settings string) {
		x := ParameterSpec{
			Name: "x", ParameterType: []ParameterType{ParameterTypeDouble, ParameterTypeInt}[shape%2],
			FeasibleSpace: FeasibleSpace{Min: lo, Max: hi, Step: step, Distribution: []Distribution{DistributionUniform, DistributionLogUniform, DistributionNormal, DistributionLogNormal}[shape/2%4]},
		}
		spec := ExperimentSpec{
			Objective:  &ObjectiveSpec{},
			Algorithm:  &AlgorithmSpec{AlgorithmName: search.Algorithms()[int(algorithm)%len(search.Algorithms())]},
			Parameters: []ParameterSpec{x, {Name: "y", ParameterType: ParameterTypeInt, FeasibleSpace: FeasibleSpace{Min: "1", Max: "9"}}},
		}
		for setting := range strings.FieldsSeq(settings) {
			name, value, _ := strings.Cut(setting, "=")
			spec.Algorithm.AlgorithmSettings = append(spec.Algorithm.AlgorithmSettings, AlgorithmSetting{name, value})
		}
		study, err := spec.NewStudy(1)
		if err != nil || spec.Algorithm.Setting("resource_name") == "x" { // a resource follows its schedule
			return
		}
		restarted, _ := spec.NewStudy(1)
		least, _ := strconv.ParseFloat(strings.TrimSpace(lo), 64)
		most, _ := strconv.ParseFloat(strings.TrimSpace(hi), 64)
		for i := range 12 {
			trial, err := study.Ask()
			if err != nil {
				return
			}
			if value := trial.Params.Float("x"); !(least <= value && value <= most) {
				t.Fatalf("%+v gave %v", x, trial.Params)
			}
			if _, err := restarted.Add(trial); errors.Join(err, study.Tell(trial.ID, float64(i%5))) != nil {
				t.Fatalf("%+v gave %v, which a restart refuses: %v", x, trial.Params, err)
			}
		}
	})
}
