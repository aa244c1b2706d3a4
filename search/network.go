package search

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// Network is the space of a neural architecture search: each layer does one operation, and may also
// take the output of any earlier layer.
type Network struct {
	Layers                  int
	InputSizes, OutputSizes []int
	Operations              []Operation
}

// Operation is something that a layer may do. Each combination of its parameters is a variant.
type Operation struct {
	Type       string
	Parameters []Parameter
}

const mostLayers, mostVariants = 64, 10_000

// network gives a trial the two values that Katib's ENAS does. Its axes are, layer by layer, the
// variant and then a bit for each earlier layer.
type network struct {
	Network
	variants []string // each as it stands in nn_config
}

// NewNetworkSpace returns a space whose trials get the values architecture and nn_config, or under
// darts algorithm-settings, search-space and num-layers. Any algorithm with no schedule can search it.
func NewNetworkSpace(spec Network) (*Space, error) {
	if spec.Layers < 1 || spec.Layers > mostLayers {
		return nil, fmt.Errorf("there are %d layers; use 1 to %d", spec.Layers, mostLayers)
	}
	n := &network{Network: spec}
	for _, op := range spec.Operations {
		if err := n.addVariants(op); err != nil {
			return nil, fmt.Errorf("operation %q: %w", op.Type, err)
		}
	}
	if len(n.variants) == 0 {
		return nil, errors.New("there is no operation; give at least one")
	}
	ids := make([]string, len(n.variants))
	for id := range ids {
		ids[id] = strconv.Itoa(id)
	}
	var params []Parameter
	for layer := range spec.Layers {
		params = append(params, Parameter{Name: fmt.Sprint("layer ", layer), Type: Categorical, List: ids})
		for from := range layer {
			params = append(params, Parameter{Name: fmt.Sprint("skip ", from, " to ", layer), Type: Categorical, List: []string{"0", "1"}})
		}
	}
	space, err := NewSpace(params...)
	if err == nil {
		space.network, space.codec = n, n
	}
	return space, err
}

func (n *network) addVariants(op Operation) error {
	if op.Type == "" {
		return errors.New("it has no type")
	}
	combinations := [][]string{nil}
	for _, p := range op.Parameters {
		a, err := newAxis(p)
		switch {
		case err != nil:
			return fmt.Errorf("parameter %q: %w", p.Name, err)
		case a.levels == 0:
			return fmt.Errorf("the double %q cannot be enumerated; give it a step", p.Name)
		case float64(len(n.variants))+float64(len(combinations))*float64(a.levels) > mostVariants:
			return fmt.Errorf("there would be more than %d variants; give fewer values", mostVariants)
		}
		var longer [][]string
		for _, start := range combinations {
			for level := range a.levels {
				text := a.format(float64(level))
				if a.List != nil {
					text = pythonText(text)
				}
				longer = append(longer, append(slices.Clip(start), pythonText(p.Name)+": "+text))
			}
		}
		combinations = longer
	}
	for _, c := range combinations {
		n.variants = append(n.variants, fmt.Sprintf("{'opt_id': %d, 'opt_type': %s, 'opt_params': {%s}}", len(n.variants), pythonText(op.Type), strings.Join(c, ", ")))
	}
	return nil
}

// pythonText is a JSON string in single quotes, which Katib's trial images turn back into double ones.
func pythonText(text string) string {
	quoted, _ := json.Marshal(text) // a string always can be
	return "'" + strings.ReplaceAll(string(quoted[1:len(quoted)-1]), "'", `\u0027`) + "'"
}

func pythonList[T int | float64 | string](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
	}
	return "[" + strings.Join(texts, ", ") + "]"
}

func (*network) names() []string { return []string{"architecture", "nn_config"} }

// layerOf returns a layer's variant and then its bits.
func layerOf(p point, layer int) []float64 { return p[layer*(layer+1)/2:][:layer+1] }

func (n *network) params(p point, _ Lineage) Params {
	var layers, used []string
	for layer := range n.Layers {
		choices := layerOf(p, layer)
		layers = append(layers, pythonList(choices))
		if entry := fmt.Sprintf("'%v': %s", choices[0], n.variants[int(choices[0])]); !slices.Contains(used, entry) {
			used = append(used, entry)
		}
	}
	return Params{{"architecture", pythonList(layers)}, {"nn_config", fmt.Sprintf("{'num_layers': %d, 'input_sizes': %s, 'output_sizes': %s, 'embedding': {%s}}",
		n.Layers, pythonList(n.InputSizes), pythonList(n.OutputSizes), strings.Join(used, ", "))}}
}

func (n *network) point(params Params) (p point, err error) {
	var layers [][]int
	text := params.Text("architecture")
	fits := json.Unmarshal([]byte(text), &layers) == nil && len(layers) == n.Layers
	for layer, choices := range layers {
		fits = fits && len(choices) == layer+1 && slices.Min(choices) >= 0 && choices[0] < len(n.variants) && (layer == 0 || slices.Max(choices[1:]) <= 1)
		for _, choice := range choices {
			p = append(p, float64(choice))
		}
	}
	if !fits {
		return nil, fmt.Errorf("%.200q is not an architecture of this space", text)
	}
	return p, nil
}

// darts hands every trial the whole space. The search of Liu, Simonyan and Yang, "DARTS" (2019), is gradient
// descent, and so happens inside the trial.
type darts struct{ values Params }

var dartsDefaults = Params{
	{"num_epochs", "50"}, {"w_lr", "0.025"}, {"w_lr_min", "0.001"}, {"w_momentum", "0.9"}, {"w_weight_decay", "0.0003"}, {"w_grad_clip", "5.0"},
	{"alpha_lr", "0.0003"}, {"alpha_weight_decay", "0.001"}, {"batch_size", "128"}, {"num_workers", "4"}, {"init_channels", "16"},
	{"print_step", "50"}, {"num_nodes", "4"}, {"stem_multiplier", "3"},
}

func (s *settings) needNetwork() *network {
	if s.space.network == nil {
		s.refuse("%s searches architectures; give a nasConfig in place of parameters", s.name)
	}
	return s.space.network
}

func newDARTS(set *settings) algorithm {
	var options, operations []string
	for _, v := range dartsDefaults {
		options = append(options, pythonText(v.Name)+": "+set.parsed(v.Name, v.Text, "a number, 0 or more, or None", func(text string) (string, bool) {
			if text == "None" {
				return "null", true
			}
			x, err := strconv.ParseFloat(text, 64)
			return pythonText(text), err == nil && x >= 0 && finite(x)
		}))
	}
	set.ignore("random_state", "the trial does its own search")
	n := set.needNetwork()
	if n == nil {
		return nil
	}
	for _, op := range n.Operations {
		if op.Type == "skip_connection" {
			operations = append(operations, pythonText(op.Type))
			continue
		} else if len(op.Parameters) == 0 || len(op.Parameters[0].List) == 0 {
			set.refuse("darts needs the operation %q to list its filter sizes as its first parameter", op.Type)
			return nil
		}
		for _, size := range op.Parameters[0].List {
			operations = append(operations, pythonText(op.Type+"_"+size+"x"+size))
		}
	}
	d := darts{Params{{"algorithm-settings", "{" + strings.Join(options, ", ") + "}"}, {"search-space", pythonList(operations)}, {"num-layers", strconv.Itoa(n.Layers)}}}
	set.space = &Space{codec: d}
	return d
}

func (darts) next(*history, *rand.Rand) (point, Lineage, error) { return point{}, Lineage{}, nil }
func (darts) names() []string                                   { return []string{"algorithm-settings", "search-space", "num-layers"} }
func (d darts) params(point, Lineage) Params                    { return slices.Clone(d.values) }
func (darts) point(Params) (point, error)                       { return point{}, nil }
