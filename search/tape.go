package search

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// tensor is a vector, or a matrix by rows, with the gradient of a loss with respect to it.
type tensor struct{ value, grad []float64 }

func zeros(n int) tensor { return tensor{make([]float64, n), make([]float64, n)} }

// part returns the i-th stretch of some length, sharing its memory.
func (t tensor) part(i, length int) tensor {
	return tensor{t.value[i*length:][:length], t.grad[i*length:][:length]}
}

// tape records operations on tensors, so that gradients can be passed back through them.
type tape []func()

func (t *tape) backward() {
	for _, step := range slices.Backward(*t) {
		step()
	}
}

// times multiplies a matrix by a vector.
func (t *tape) times(matrix, x tensor) tensor {
	out := zeros(len(matrix.value) / len(x.value))
	for i := range out.value {
		out.value[i] = floats.Dot(matrix.part(i, len(x.value)).value, x.value)
	}
	*t = append(*t, func() {
		for i, g := range out.grad {
			row := matrix.part(i, len(x.value))
			floats.AddScaled(row.grad, g, x.value)
			floats.AddScaled(x.grad, g, row.value)
		}
	})
	return out
}

// sum adds up at least one vector, and scales the result.
func (t *tape) sum(scale float64, xs ...tensor) tensor {
	out := zeros(len(xs[0].value))
	for _, x := range xs {
		floats.AddScaled(out.value, scale, x.value)
	}
	*t = append(*t, func() {
		for _, x := range xs {
			floats.AddScaled(x.grad, scale, out.grad)
		}
	})
	return out
}

func (t *tape) product(a, b tensor) tensor {
	out := zeros(len(a.value))
	floats.MulTo(out.value, a.value, b.value)
	*t = append(*t, func() {
		for i, g := range out.grad {
			a.grad[i] += g * b.value[i]
			b.grad[i] += g * a.value[i]
		}
	})
	return out
}

// each applies a function, which also returns its slope, to every element.
func (t *tape) each(f func(float64) (y, slope float64), x tensor) tensor {
	out, slopes := zeros(len(x.value)), make([]float64, len(x.value))
	for i, v := range x.value {
		out.value[i], slopes[i] = f(v)
	}
	*t = append(*t, func() {
		for i, g := range out.grad {
			x.grad[i] += g * slopes[i]
		}
	})
	return out
}

func tanh(x float64) (y, slope float64) {
	y = math.Tanh(x)
	return y, 1 - y*y
}

func sigmoid(x float64) (y, slope float64) {
	y = 1 / (1 + math.Exp(-x))
	return y, y * (1 - y)
}
