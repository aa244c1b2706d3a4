package search

import (
	"encoding/json"
	"maps"
	"math"
	"strings"
	"testing"
)

var smallNetwork = Network{Layers: 4, InputSizes: []int{32, 32, 3}, OutputSizes: []int{10}, Operations: []Operation{
	{"convolution", []Parameter{{Name: "filter_size", Type: Categorical, List: []string{"3", "5"}}, {Name: "stride", Type: Int, Min: 1, Max: 2}}},
	{"skip_connection", nil},
}}

func withSmallController(opts Options) map[string]string {
	settings := map[string]string{}
	if opts.Algorithm == "enas" {
		settings["controller_hidden_size"], settings["controller_train_steps"] = "8", "5"
	}
	maps.Copy(settings, opts.Settings)
	return settings
}

func TestANetworkReachesTheTrialAsItDoesFromKatib(t *testing.T) {
	codec := open(t, Options{Algorithm: "enas"}).history.space.codec
	const architecture = "[[2], [4, 1], [2, 0, 1], [2, 0, 0, 0]]"
	p, err := codec.point(Params{{"architecture", architecture}})
	must(t, err)
	want := "{'num_layers': 4, 'input_sizes': [32, 32, 3], 'output_sizes': [10], 'embedding': {" +
		"'2': {'opt_id': 2, 'opt_type': 'convolution', 'opt_params': {'filter_size': '5', 'stride': 1}}, " +
		"'4': {'opt_id': 4, 'opt_type': 'skip_connection', 'opt_params': {}}}}"
	if got := codec.params(p, Lineage{}); got.Text("architecture") != architecture || got.Text("nn_config") != want {
		t.Errorf("got %v", got)
	}
	for _, bad := range []string{"", "[[], [], [], []]", "[[5], [4, 1], [2, 0, 1], [2, 0, 0, 0]]", "[[2], [4, 2], [2, 0, 1], [2, 0, 0, 0]]"} {
		if _, err := codec.point(Params{{"architecture", bad}}); err == nil {
			t.Errorf("%q was taken", bad)
		}
	}

	trial, err := open(t, Options{Algorithm: "darts", Settings: map[string]string{"num_epochs": "1", "w_grad_clip": "None"}}).Ask()
	must(t, err)
	settings := trial.Params.Text("algorithm-settings")
	if !strings.HasPrefix(settings, "{'num_epochs': '1', 'w_lr': 0.025,") || !strings.Contains(settings, "'w_grad_clip': null") || trial.Params.Text("num-layers") != "4" ||
		!json.Valid([]byte(strings.ReplaceAll(settings, "'", `"`))) || trial.Params.Text("search-space") != "['convolution_3x3', 'convolution_5x5', 'skip_connection']" {
		t.Errorf("darts gave %v", trial.Params)
	}
}

func TestTheControllersGradientMatchesFiniteDifferences(t *testing.T) {
	study := open(t, Options{Algorithm: "enas", Settings: map[string]string{"controller_entropy_weight": "0.3", "controller_temperature": "0.7"}})
	c, random := study.algorithm.(sampling).sampler.(*enas).settled, newRand(1, 1)
	for i := range c.weights {
		c.weights[i] = random.NormFloat64() / 2
	}
	p, grad := point{2, 4, 1, 0, 1, 1, 3, 0, 1, 0}, make([]float64, len(c.weights))
	_, recorded := c.unroll(p, nil, 0.8, grad)
	recorded.backward()
	moving := 0
	for i, weight := range c.weights {
		at := func(w float64) float64 {
			c.weights[i] = w
			loss, _ := c.unroll(p, nil, 0.8, make([]float64, len(grad)))
			c.weights[i] = weight
			return loss
		}
		if want := (at(weight+1e-5) - at(weight-1e-5)) / 2e-5; math.Abs(grad[i]-want) > 1e-7 {
			t.Fatalf("the gradient of weight %d is %v; want %v", i, grad[i], want)
		} else if math.Abs(want) > 1e-5 {
			moving++
		}
	}
	if moving < len(grad)*9/10 {
		t.Errorf("only %d of %d weights have any effect", moving, len(grad))
	}
}

func TestENASLearnsWhichOperationPays(t *testing.T) {
	study := open(t, Options{Algorithm: "enas", Directions: []Direction{Maximize}, Seed: new(uint64(1)), Settings: map[string]string{"controller_learning_rate": "0.02"}})
	reward := func(ps Params) float64 { return float64(strings.Count(ps.Text("architecture"), "[3")) / 4 }
	var late float64
	for _, ps := range drive(t, study, 150, reward)[120:] {
		late += reward(ps) / 30
	}
	if late < 0.5 {
		t.Errorf("the last trials' mean reward is %v, where chance gives 0.2", late)
	}
}
