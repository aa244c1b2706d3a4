// Package gp is the mathematics of a Gaussian process over the unit cube, after Rasmussen and Williams,
// "Gaussian Processes for Machine Learning" (2006). It knows nothing of studies.
package gp

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Data is what a process is fitted to. Y is to be minimized.
type Data struct {
	X [][]float64
	Y []float64
	// Unordered marks the dimensions along which any two different values are equally far apart.
	Unordered []bool
	// Extent is the width of the region of interest along each dimension.
	Extent []float64
}

// squares puts the squared distance along each dimension into a slice.
func (d *Data) squares(into, a, b []float64) {
	for k, unordered := range d.Unordered {
		gap := a[k] - b[k]
		if into[k] = gap * gap; unordered && gap != 0 {
			into[k] = 0.25
		}
	}
}

// kernel is the sum of three parts. A Matern 5/2 kernel with a length for each dimension can fit anything.
// An additive one (Duvenaud et al., 2011) learns each parameter's own effect from far fewer points. A
// constant and a bowl carry the level, and the tendency of a range's edges to be worse than its middle.
type kernel struct {
	sharpness       []float64 // 1/length²
	joint, additive float64   // variances; the second for each dimension
	narrowing       float64   // of the additive part's squared lengths
	noise           float64
}

const levelVariance, bowlVariance = 1.0, 1.0

// matern returns the Matern 5/2 correlation at a squared distance, and its slope with respect to that.
func matern(square float64) (value, slope float64) {
	r := math.Sqrt(5 * square)
	decay := math.Exp(-r)
	return (1 + r + r*r/3) * decay, -5.0 / 6 * (1 + r) * decay
}

// parts returns the scaled squared distance, and the sum of the additive correlations.
func (k *kernel) parts(squares []float64) (distance, additive float64) {
	for i, sharpness := range k.sharpness[:len(squares)] {
		s := squares[i] * sharpness
		distance += s
		additive += 1 / (1 + s*k.narrowing)
	}
	return distance, additive
}

func (k *kernel) between(squares []float64) float64 {
	distance, additive := k.parts(squares)
	joint, _ := matern(distance)
	return k.joint*joint + k.additive*additive + levelVariance
}

func (k *kernel) own() float64 { return k.joint + k.additive*float64(len(k.sharpness)) + levelVariance }

func (d *Data) bowl(x []float64) (height float64) {
	for k, unordered := range d.Unordered {
		if !unordered {
			height += (2*x[k]-1)*(2*x[k]-1) - 1.0/3
		}
	}
	return height * math.Sqrt(bowlVariance/float64(len(x)))
}

// factor is a Cholesky factor by rows, which can grow by a row at a time.
type factor [][]float64

// solve replaces b with the solution of L x = b, given that b is 0 before an index.
func (l factor) solve(b []float64, from int) {
	for i := from; i < len(l); i++ {
		b[i] = (b[i] - floats.Dot(l[i][from:i], b[from:i])) / l[i][i]
	}
}

// extend takes over a new last row of the covariance matrix.
func (l factor) extend(row []float64) factor {
	n := len(l)
	l.solve(row, 0)
	row[n] = math.Sqrt(max(row[n]-floats.Dot(row[:n], row[:n]), 1e-12))
	return append(l, row)
}

// Model is a process that has seen its data. Its values are warped, and only their order is that of Y.
// It is not safe for concurrent use.
type Model struct {
	Data
	kernel
	bowls    []float64
	factor   factor
	whitened []float64 // the targets, solved by the factor
	best     float64

	row, scratch []float64
}

// New returns the model of some data.
func New(data Data, h Hyperparameters) *Model {
	m := &Model{Data: data, kernel: h.kernel(), scratch: make([]float64, len(data.Extent)), best: math.Inf(1)}
	m.X = nil
	for _, x := range data.X {
		m.add(x)
	}
	m.whitened, _ = warp(scaled(data.Y), h.warping())
	m.factor.solve(m.whitened, 0)
	for _, i := range lowest(data.Y, 8) { // the lowest mean, unlike the lowest value, is not flattered by noise
		mean, _ := m.Predict(data.X[i])
		m.best = min(m.best, mean)
	}
	return m
}

func lowest(y []float64, n int) []int {
	order := make([]int, len(y))
	floats.ArgsortStable(slices.Clone(y), order)
	return order[:min(n, len(y))]
}

// covariances returns those of a point with the known ones, and its own variance.
func (m *Model) covariances(x []float64) (row []float64, own float64) {
	bowl := m.bowl(x)
	m.row = m.row[:0]
	for i, known := range m.X {
		m.squares(m.scratch, x, known)
		m.row = append(m.row, m.between(m.scratch)+bowl*m.bowls[i])
	}
	return m.row, m.own() + bowl*bowl
}

func (m *Model) add(x []float64) {
	row, own := m.covariances(x)
	m.factor = m.factor.extend(append(slices.Clip(row), own+m.noise))
	m.X, m.bowls = append(m.X, x), append(m.bowls, m.bowl(x))
}

// Believe takes a point that is still being evaluated to have the value that is predicted for it: Ginsbourger,
// Le Riche and Carraro, "Kriging is well-suited to parallelize optimization" (2010).
func (m *Model) Believe(x []float64) {
	mean, _ := m.Predict(x)
	m.add(x)
	m.whitened, m.best = append(m.whitened, 0), min(m.best, mean)
}

// Predict returns the mean and standard deviation of the value at a point, without noise.
func (m *Model) Predict(x []float64) (mean, deviation float64) {
	row, own := m.covariances(x)
	m.factor.solve(row, 0)
	return floats.Dot(row, m.whitened), math.Sqrt(max(own-floats.Dot(row, row), 1e-12))
}

// SetBest replaces the value of Best, for a model whose lowest point cannot be evaluated again.
func (m *Model) SetBest(mean float64) { m.best = mean }

// Best returns the lowest mean at a known point.
func (m *Model) Best() float64 { return m.best }

// Sharpness returns, for each dimension, one over the square of its length scale.
func (m *Model) Sharpness() []float64 { return m.sharpness }

// LogEI returns the logarithm of the expected improvement on best, which stays informative where the
// improvement itself rounds to 0: Ament et al., "Unexpected Improvements to Expected Improvement" (2023).
func LogEI(best, mean, deviation float64) float64 {
	z := (best - mean) / deviation
	if z < -20 {
		return math.Log(deviation) - z*z/2 - math.Log(math.Sqrt2*math.SqrtPi*z*z) + math.Log1p(-3/(z*z))
	}
	return math.Log(deviation * (math.Exp(-z*z/2)/(math.Sqrt2*math.SqrtPi) + z*math.Erfc(-z/math.Sqrt2)/2))
}
