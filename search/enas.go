package search

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// enas is the controller of Pham, Guan, Zoph, Le and Dean, "Efficient Neural Architecture Search via
// Parameter Sharing" (2018): an LSTM that chooses each layer's operation and, by attention, its skip
// connections. REINFORCE trains it on the results of the architectures that were tried.
type enas struct{ replay[*controller] }

type controllerSettings struct {
	*network
	hidden, trainSteps int
	// These four are 0 where they are turned off.
	temperature, tanhConstant, entropyWeight, skipWeight float64
	baselineDecay, learningRate, skipTarget              float64
}

// controller is the network with its optimizer's state.
type controller struct {
	*controllerSettings
	weights, moment, variance []float64
	steps                     int
	rewardSum, rewardWeight   float64 // their ratio is the moving baseline
	worst                     float64
}

const mostWeights = 2_000_000

func newENAS(set *settings) algorithm {
	set.oneObjective()
	optional := func(name string, fallback float64) float64 {
		if set.given[name] == "None" {
			set.known = append(set.known, name)
			return 0
		}
		return set.within(name, fallback, 0, 1e6)
	}
	s := &controllerSettings{
		network: set.needNetwork(), hidden: set.count("controller_hidden_size", 64, 1, 512), trainSteps: set.count("controller_train_steps", 50, 1, 10_000),
		temperature: optional("controller_temperature", 5), tanhConstant: optional("controller_tanh_const", 2.25),
		entropyWeight: optional("controller_entropy_weight", 1e-5), skipWeight: optional("controller_skip_weight", 0.8),
		baselineDecay: set.within("controller_baseline_decay", 0.999, 0, 1), learningRate: set.within("controller_learning_rate", 5e-5, 0, 1),
		skipTarget: min(max(set.within("controller_skip_target", 0.4, 0, 1), 1e-6), 1-1e-6),
	}
	set.count("controller_log_every_steps", 10, 1, math.MaxInt32)
	set.ignore("controller_log_every_steps", "the controller keeps no log")
	if s.network == nil {
		return nil
	}
	n, rng := (10*s.hidden+2*len(s.variants)+2)*s.hidden, newRand(set.seed, 0)
	if n > mostWeights {
		set.refuse("the controller would have %d weights, and may have %d; lower controller_hidden_size, or give fewer operations", n, mostWeights)
		return nil
	}
	c := &controller{controllerSettings: s, weights: make([]float64, n), moment: make([]float64, n), variance: make([]float64, n), worst: math.Inf(1)}
	for i := range c.weights {
		c.weights[i] = 0.2*rng.Float64() - 0.1
	}
	return sampling{&enas{replay[*controller]{settled: c}}}
}

func (e *enas) suggest(h *history, rng *rand.Rand) point {
	c, unused := e.state(h), make([]float64, len(e.settled.weights))
	for range 20 {
		p := make(point, len(h.space.axes))
		if c.unroll(p, rng, 0, unused); h.unseen(p) {
			return p
		}
	}
	return nil
}

// pass is one run of the controller over an architecture.
type pass struct {
	tape
	*controller
	rng             *rand.Rand // nil if the architecture is given
	advantage, loss float64
}

// unroll draws an architecture into p or, with no rng, goes over the one that is there. It returns
// the loss for an advantage, and a tape that adds that loss's gradient to grad.
func (c *controller) unroll(p point, rng *rand.Rand, advantage float64, grad []float64) (float64, tape) {
	t, size := &pass{controller: c, rng: rng, advantage: advantage}, c.hidden
	rest := tensor{c.weights, grad}
	take := func(rows int) tensor {
		taken := rest.part(0, rows*size)
		rest = tensor{rest.value[rows*size:], rest.grad[rows*size:]}
		return taken
	}
	fromInput, fromState, keyOf, queryOf := take(4*size), take(4*size), take(size), take(size)
	embeddings, chooser, start, attention := take(len(c.variants)), take(len(c.variants)), take(1), take(1)

	cell, state := zeros(size), zeros(size)
	step := func(input tensor) {
		gates := t.sum(1, t.times(fromInput, input), t.times(fromState, state))
		gate := func(i int) tensor { return t.each(sigmoid, gates.part(i, size)) }
		cell = t.sum(1, t.product(gate(0), t.each(tanh, gates.part(3, size))), t.product(gate(1), cell))
		state = t.product(gate(2), t.each(tanh, cell))
	}
	var anchors, keys []tensor
	for layer, input := 0, start; layer < c.Layers; layer++ {
		choices := layerOf(p, layer)
		step(input)
		t.choose(t.times(chooser, state), &choices[0], nil)
		step(embeddings.part(int(choices[0]), size))

		inputs, query := []tensor{start}, t.times(queryOf, state)
		for from, key := range keys {
			score := t.times(attention, t.each(tanh, t.sum(1, key, query)))
			t.choose(t.times(tensor{[]float64{-1, 1}, make([]float64, 2)}, score), &choices[1+from], []float64{1 - c.skipTarget, c.skipTarget})
			if choices[1+from] == 1 {
				inputs = append(inputs, anchors[from])
			}
		}
		input = t.sum(1/float64(len(inputs)), inputs...)
		anchors, keys = append(anchors, state), append(keys, t.times(keyOf, state))
	}
	return t.loss, t.tape
}

// choose makes or reads one choice, and adds to the loss: REINFORCE's term, less the entropy, plus for a
// skip connection its divergence from the target.
func (t *pass) choose(logits tensor, choice *float64, target []float64) {
	if t.temperature > 0 {
		logits = t.sum(1/t.temperature, logits)
	}
	if t.tanhConstant > 0 {
		logits = t.sum(t.tanhConstant, t.each(tanh, logits))
	}
	logOdds := slices.Clone(logits.value)
	floats.AddConst(-floats.LogSumExp(logOdds), logOdds)
	odds := make([]float64, len(logOdds))
	for i, l := range logOdds {
		odds[i] = math.Exp(l)
	}
	if t.rng != nil {
		*choice = float64(pick(odds, t.rng))
	}
	costs, expected := make([]float64, len(logOdds)), 0.0
	for i, l := range logOdds {
		if costs[i] = t.entropyWeight * l; target != nil {
			costs[i] += t.skipWeight / float64(t.Layers-1) * (l - math.Log(target[i]))
		}
		expected += odds[i] * costs[i]
	}
	t.loss += expected - t.advantage*logOdds[int(*choice)]
	for i, chance := range odds {
		logits.grad[i] += chance * (costs[i] - expected + t.advantage)
	}
	logits.grad[int(*choice)] -= t.advantage
}

func (*controller) batchSize() int { return 5 }

// learn takes some steps of Adam, each on one architecture of the batch. A failed one counts as the worst so far.
func (c *controller) learn(h *history, batch []int) *controller {
	next := *c
	rewards := make([]float64, len(batch))
	for i, id := range batch {
		if rewards[i] = min(max(-h.trials[id].loss, -1e100), 1e100); finite(rewards[i]) {
			next.worst = min(next.worst, rewards[i])
			next.rewardSum, next.rewardWeight = c.baselineDecay*next.rewardSum+rewards[i], c.baselineDecay*next.rewardWeight+1
		}
	}
	if next.rewardWeight == 0 {
		return c
	}
	next.weights, next.moment, next.variance = slices.Clone(c.weights), slices.Clone(c.moment), slices.Clone(c.variance)
	grad := make([]float64, len(c.weights))
	for step := range c.trainSteps {
		i := (c.steps + step) % len(batch)
		if !finite(rewards[i]) {
			rewards[i] = next.worst
		}
		clear(grad)
		_, recorded := next.unroll(h.trials[batch[i]].point, nil, rewards[i]-next.rewardSum/next.rewardWeight, grad)
		recorded.backward()
		next.descend(grad)
	}
	return &next
}

func (c *controller) descend(grad []float64) {
	const beta1, beta2 = 0.9, 0.999
	c.steps++
	rate := c.learningRate * math.Sqrt(1-math.Pow(beta2, float64(c.steps))) / (1 - math.Pow(beta1, float64(c.steps)))
	for i, g := range grad {
		c.moment[i] += (1 - beta1) * (g - c.moment[i])
		c.variance[i] += (1 - beta2) * (g*g - c.variance[i])
		c.weights[i] -= rate * c.moment[i] / (math.Sqrt(c.variance[i]) + 1e-8)
	}
}
