package results

import (
	"encoding/json"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// architectureParameter is the assignment that describes the network in a trial of an architecture search.
const architectureParameter = "architecture"

// Layer is one layer of a network from an architecture search.
type Layer struct {
	Operation  string            `json:"operation"`
	Parameters map[string]string `json:"parameters"`
	// Skips lists the layer's inputs other than the previous layer: 0 is the network's input, and 1 the output of the first layer.
	Skips []int `json:"skips"`
}

// ParseArchitecture returns the network that a trial's assignments describe, or nil if they describe none.
func ParseArchitecture(assignments []v1beta1.ParameterAssignment) (layers []Layer) {
	params := v1beta1.Params(assignments)
	var choices [][]int
	var config struct {
		Embedding map[int]struct {
			Type       string                     `json:"opt_type"`
			Parameters map[string]json.RawMessage `json:"opt_params"`
		} `json:"embedding"`
	}
	choicesErr := json.Unmarshal([]byte(params.Text(architectureParameter)), &choices)
	configErr := json.Unmarshal([]byte(strings.ReplaceAll(params.Text("nn_config"), "'", `"`)), &config)
	if choicesErr != nil || configErr != nil {
		return nil
	}
	for _, choice := range choices {
		if len(choice) == 0 {
			return nil
		}
		operation := config.Embedding[choice[0]]
		layer := Layer{Operation: operation.Type, Parameters: map[string]string{}, Skips: []int{}}
		for name, value := range operation.Parameters {
			layer.Parameters[name] = strings.Trim(string(value), `"`)
		}
		for inputIndex, isConnected := range choice[1:] {
			if isConnected == 1 {
				layer.Skips = append(layer.Skips, inputIndex)
			}
		}
		layers = append(layers, layer)
	}
	return layers
}
