package main

import (
	"fmt"
	"math"

	"github.com/regatta-ml/regatta/search"
)

// further has what the core suite lacks: noise, crashes, rotation, an optimum on the boundary, and many categories.
var further = []problem{
	{name: "styblinski5", space: box(5, double("", -5, 5)), optimum: -39.16616570377142 * 5, loss: numeric(func(x []float64) (loss float64) {
		for _, v := range x {
			loss += (square(v*v) - 16*v*v + 5*v) / 2
		}
		return loss
	})},
	{name: "rotated8", space: box(8, double("", -5, 5)), loss: numeric(func(x []float64) (loss float64) {
		var sum float64 // Schwefel's problem 1.2
		for i, best := range []float64{2.1, -3.2, 0.7, 3.6, -1.4, -2.5, 1.8, -0.9} {
			sum += x[i] - best
			loss += square(sum)
		}
		return loss
	})},
	{name: "goldstein2", space: box(2, double("", -2, 2)), optimum: 3, loss: numeric(func(x []float64) float64 {
		a, b := x[0], x[1]
		return (1 + square(a+b+1)*(19-14*a+3*a*a-14*b+6*a*b+3*b*b)) * (30 + square(2*a-3*b)*(18-32*a+12*a*a+48*b-36*a*b+27*b*b))
	})},
	{name: "rastrigin3", space: box(3, double("", -3, 3)), loss: numeric(func(x []float64) (loss float64) {
		for i, best := range []float64{1.3, -0.6, -1.8} {
			loss += square(x[i]-best) + 3*(1-math.Cos(2*math.Pi*(x[i]-best)))
		}
		return loss
	})},
	{name: "edge10", space: box(10, double("", 0, 1)), loss: numeric(func(x []float64) float64 {
		return math.Sqrt(0.01+(1-x[0])*(1+x[1])+0.5*x[2]+0.3*(1-x[3])+4*square(x[4]-0.3-0.4*x[5]*x[0])+square(x[5]-0.8)+0.2*math.Abs(x[6]-0.15)) - 0.1
	})},
	{name: "categories8", loss: categories, space: append(box(6, categorical("", "a b c d")), double("u", 0, 1), double("v", 0, 1))},
	{name: "noisy_hartmann3of6", space: box(6, double("", 0, 1)), optimum: -3.86278, noise: 0.1, loss: numeric(func(x []float64) float64 {
		return wells(x, [4][]float64{{3, 10, 30}, {0.1, 10, 35}, {3, 10, 30}, {0.1, 10, 35}},
			[4][]float64{{0.3689, 0.1170, 0.2673}, {0.4699, 0.4387, 0.7470}, {0.1091, 0.8732, 0.5547}, {0.0381, 0.5743, 0.8828}})
	})},
	{name: "noisy_cliff6", loss: cliff, noise: 0.01, space: []search.Parameter{
		logScaled(double("lr", 1e-4, 10)), double("momentum", 0, 0.99), logScaled(integer("batch", 8, 512)), integer("depth", 1, 12),
		logScaled(double("decay", 1e-6, 1)), categorical("norm", "none batch layer"),
	}},
}

func categories(p search.Params) (loss float64) {
	miss := func(i int) float64 { return float64((int(p.Text(fmt.Sprint("x", i%6))[0]-'a') + 3*i + 1) % 4) }
	for i := range 6 {
		loss += miss(i) * (0.3 + 0.1*float64(i)) * (1 + math.Sin(miss(i+1)*float64(i+2))/2) / 4
	}
	return loss + 2*square(p.Float("u")-0.2-0.2*miss(0)) + square(p.Float("v")-0.7)
}

// cliff is a made-up network that does best just short of the rate at which it diverges.
func cliff(p search.Params) float64 {
	rate := math.Log10(p.Float("lr")/(1-p.Float("momentum"))) - 0.5*math.Log10(p.Float("batch")/64)
	norm := map[string][2]float64{"none": {-0.5, 0.08}, "batch": {0.5, 0}, "layer": {0, 0.03}}[p.Text("norm")]
	if rate > norm[0]+0.4 {
		return math.NaN()
	}
	return norm[1] + math.Tanh(0.15*square(rate-norm[0])) + 0.1*square(p.Float("momentum")-0.85) + 0.004*square(p.Float("depth")-8) +
		0.02*square(max(math.Log10(p.Float("decay"))+3, 0)) + 0.03*square(math.Log10(p.Float("batch")/32))
}
