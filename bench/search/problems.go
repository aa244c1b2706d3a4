package main

import (
	"embed"
	"encoding/csv"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/regatta-ml/regatta/search"
)

//go:embed data/*.csv
var data embed.FS

// problem is something to minimize. A loss of NaN is a trial that crashed.
type problem struct {
	name    string
	space   []search.Parameter
	loss    func(search.Params) float64
	optimum float64
	noise   float64 // the deviation of what is added to each result
}

func double(name string, lo, hi float64) search.Parameter {
	return search.Parameter{Name: name, Type: search.Double, Min: lo, Max: hi}
}

func integer(name string, lo, hi float64) search.Parameter {
	return search.Parameter{Name: name, Type: search.Int, Min: lo, Max: hi}
}

func logScaled(p search.Parameter) search.Parameter {
	p.Distribution = search.LogUniform
	return p
}

func categorical(name, entries string) search.Parameter {
	return search.Parameter{Name: name, Type: search.Categorical, List: strings.Fields(entries)}
}

func discrete(name, entries string) search.Parameter {
	return search.Parameter{Name: name, Type: search.Discrete, List: strings.Fields(entries)}
}

func box(dims int, like search.Parameter) (space []search.Parameter) {
	for i := range dims {
		like.Name = fmt.Sprint("x", i)
		space = append(space, like)
	}
	return space
}

// numeric makes a loss of a function of all the parameters as numbers.
func numeric(f func(x []float64) float64) func(search.Params) float64 {
	return func(params search.Params) float64 {
		x := make([]float64, len(params))
		for i, v := range params {
			x[i] = params.Float(v.Name)
		}
		return f(x)
	}
}

func readTable(name string) [][]string {
	file, err := data.Open("data/" + name + ".csv")
	if err != nil {
		panic(err)
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil {
		panic(err)
	}
	return rows[1:]
}

// numbers returns a table's last column by the others, joined with commas.
func numbers(name string) map[string]float64 {
	cells := map[string]float64{}
	for _, row := range readTable(name) {
		cells[strings.Join(row[:len(row)-1], ",")], _ = strconv.ParseFloat(row[len(row)-1], 64)
	}
	return cells
}

func cellOf(params search.Params) string {
	var key []string
	for _, v := range params {
		key = append(key, v.Text)
	}
	return strings.Join(key, ",")
}

func table(name string) func(search.Params) float64 {
	cells := numbers(name)
	return func(params search.Params) float64 { return cells[cellOf(params)] }
}

func square(x float64) float64 { return x * x }

// core is the suite by which the targets were set.
var core = []problem{
	{name: "branin2", space: []search.Parameter{double("x0", -5, 10), double("x1", 0, 15)}, loss: numeric(branin), optimum: 5 / (4 * math.Pi)},
	{name: "hartmann6", space: box(6, double("", 0, 1)), loss: numeric(hartmann6), optimum: -3.322368011415515},
	{name: "levy_4of16", space: box(16, double("", -10, 10)), loss: numeric(levy)},
	{name: "ackley5", space: box(5, double("", -12, 12)), loss: numeric(ackley)},
	{name: "rosenbrock_log4", space: box(4, logScaled(double("", 1e-5, 1))), loss: numeric(rosenbrock)},
	{name: "mixed_net8", loss: mixedNet, optimum: 0.1, space: []search.Parameter{
		logScaled(double("lr", 1e-5, 1)), logScaled(double("weight_decay", 1e-7, 0.1)), double("dropout", 0, 0.8), integer("layers", 1, 10),
		logScaled(integer("width", 16, 1024)), discrete("batch_size", "16 32 64 128 256 512"),
		categorical("optimizer", "sgd adam rmsprop adagrad"), categorical("activation", "tanh relu gelu"),
	}},
	{name: "svc_digits", loss: table("svc_digits"), optimum: 0.026444, space: []search.Parameter{
		categorical("kernel", "poly rbf sigmoid"), categorical("scaler", "none standard minmax"), discrete("C", "0.01 0.03 0.1 0.3 1 3 10 30 100 300 1000"),
		discrete("gamma", "0.000001 0.000003 0.00001 0.00003 0.0001 0.0003 0.001 0.003 0.01 0.03 0.1 0.3 1"),
	}},
	{name: "boosting_diabetes", loss: table("boosting_diabetes"), optimum: 0.532809, space: []search.Parameter{
		discrete("learning_rate", "0.01 0.02 0.05 0.1 0.2 0.5 1"), integer("max_depth", 1, 4), discrete("min_samples_leaf", "1 5 20 60"),
		discrete("max_features", "1 3 10"), discrete("n_estimators", "10 20 40 80 160"),
	}},
}

func branin(x []float64) float64 {
	return square(x[1]-5.1*square(x[0]/(2*math.Pi))+5*x[0]/math.Pi-6) + 10*(1-1/(8*math.Pi))*math.Cos(x[0]) + 10
}

// wells is the form of Hartmann's functions.
func wells(x []float64, widths, centres [4][]float64) (loss float64) {
	for k, depth := range []float64{1, 1.2, 3, 3.2} {
		var distance float64
		for i, width := range widths[k] {
			distance += width * square(x[i]-centres[k][i])
		}
		loss -= depth * math.Exp(-distance)
	}
	return loss
}

func hartmann6(x []float64) float64 {
	return wells(x, [4][]float64{{10, 3, 17, 3.5, 1.7, 8}, {0.05, 10, 17, 0.1, 8, 14}, {3, 3.5, 1.7, 10, 17, 8}, {17, 8, 0.05, 10, 0.1, 14}},
		[4][]float64{
			{0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886}, {0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991},
			{0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.6650}, {0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381},
		})
}

func levy(x []float64) float64 {
	w := []float64{1 + (x[2]+5.3)/4, 1 + (x[7]-3.9)/4, 1 + (x[8]-6.4)/4, 1 + (x[13]+2.8)/4}
	loss := square(math.Sin(math.Pi*w[0])) + square(w[3]-1)*(1+square(math.Sin(2*math.Pi*w[3])))
	for _, v := range w[:3] {
		loss += square(v-1) * (1 + 10*square(math.Sin(math.Pi*v+1)))
	}
	return loss
}

func ackley(x []float64) float64 {
	var radius, ripple float64
	for i, best := range []float64{4.7, -6.1, 2.6, -3.4, 7.2} {
		radius, ripple = radius+square(x[i]-best)/5, ripple+math.Cos(2*math.Pi*(x[i]-best))/5
	}
	return 20*(1-math.Exp(-0.2*math.Sqrt(radius))) + math.E - math.Exp(ripple)
}

func rosenbrock(x []float64) (loss float64) {
	for i, best := range []float64{-1.1, -3.7, -0.8, -1.6} {
		if x[i] = 1 + math.Log10(x[i]) - best; i > 0 {
			loss += 100*square(x[i]-square(x[i-1])) + square(1-x[i-1])
		}
	}
	return loss
}

// mixedNet is a made-up network: the best lr moves with optimizer and batch, dropout with size.
func mixedNet(p search.Params) float64 {
	optimizer := map[string][2]float64{"sgd": {-1, 0.06}, "adam": {-3.4, 0}, "rmsprop": {-3.9, 0.1}, "adagrad": {-1.9, 0.2}}[p.Text("optimizer")]
	batch, wide, deep := math.Log2(p.Float("batch_size")/32), math.Log2(p.Float("width")/384), p.Float("layers")-3
	miss, steepness := math.Log10(p.Float("lr"))-optimizer[0]-0.15*batch, 0.06
	if miss > 0 {
		steepness = 0.2
	}
	return 0.1 + optimizer[1] + map[string]float64{"tanh": 0.05 + 0.02*p.Float("layers"), "relu": 0.03}[p.Text("activation")] +
		2*math.Tanh(steepness*square(miss)) + 0.015*square(math.Log10(p.Float("weight_decay"))+2.7) +
		1.2*square(p.Float("dropout")-0.17-0.03*wide-0.02*deep) + 0.02*square(wide) + 0.012*square(deep) + 0.008*square(batch)
}
