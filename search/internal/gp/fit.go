package gp

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/optimize"
	"gonum.org/v1/gonum/stat"
)

// Hyperparameters are logarithms: the five below, then a length for each dimension.
type Hyperparameters []float64

const (
	atJoint = iota
	atAdditive
	atNarrowing
	atNoise
	atWarping
	atLengths
)

const leastNoise = 1e-6

func bounded(x float64) float64 { return math.Exp(min(max(x, -30), 12)) }

func (h Hyperparameters) kernel() kernel {
	k := kernel{
		joint: bounded(h[atJoint]), additive: bounded(h[atAdditive]) / float64(len(h)-atLengths),
		narrowing: bounded(h[atNarrowing]), noise: leastNoise + bounded(h[atNoise]),
	}
	for _, length := range h[atLengths:] {
		k.sharpness = append(k.sharpness, bounded(-2*length))
	}
	return k
}

func (h Hyperparameters) warping() float64 { return bounded(h[atWarping]) }

// prior returns the mean and deviation of each hyperparameter. Lengths grow with the square root of the
// dimension: Hvarfner, Hellsten and Nardi, "Vanilla Bayesian Optimization Performs Great in High Dimensions" (2024).
func (d *Data) prior() (mean, deviation Hyperparameters) {
	mean = Hyperparameters{atJoint: 0, atAdditive: -0.7, atNarrowing: 1.5, atNoise: -8, atWarping: 1}
	deviation = Hyperparameters{atJoint: 1.5, atAdditive: 1.5, atNarrowing: 1, atNoise: 2.5, atWarping: 1.5}
	for _, extent := range d.Extent {
		mean, deviation = append(mean, math.Log(0.3*extent*math.Sqrt(float64(len(d.Extent))))), append(deviation, 1.6)
	}
	return mean, deviation
}

// scaled returns values with their least at 0 and their median at 1.
func scaled(y []float64) []float64 {
	sorted := slices.Sorted(slices.Values(y))
	least, out := sorted[0]/2, make([]float64, len(y)) // halves cannot overflow
	above := slices.IndexFunc(sorted, func(v float64) bool { return v/2 > least })
	for i := 0; i < len(y) && above >= 0; i++ {
		out[i] = min((y[i]/2-least)/(sorted[max(above, len(y)/2)]/2-least), 1e12)
	}
	return out
}

// warp maps scaled values through log(1 + strength*y) and standardizes them. It also returns the
// logarithm of that map's Jacobian, with which the strength can be fitted like any hyperparameter:
// Snelson, Rasmussen and Ghahramani, "Warped Gaussian Processes" (2004).
func warp(y []float64, strength float64) (targets []float64, logJacobian float64) {
	targets = make([]float64, len(y))
	for i, v := range y {
		targets[i] = math.Log1p(strength * v)
		logJacobian -= targets[i]
	}
	mean, deviation := stat.PopMeanStdDev(targets, nil)
	if deviation == 0 {
		return targets, 0
	}
	floats.AddConst(-mean, targets)
	floats.Scale(1/deviation, targets)
	return targets, logJacobian + float64(len(y))*math.Log(strength/deviation)
}

// fitting is the negative log posterior of the hyperparameters, with the memory that it needs.
type fitting struct {
	Data
	mean, deviation Hyperparameters
	y, bowls        []float64
	squares         []float64 // of each pair of points
	pairs           []pair
	rows, inverse   factor // inverse holds the columns of the factor's inverse
}

type pair struct{ joint, slope, additive float64 }

func newFitting(data Data) *fitting {
	n, dims := len(data.X), len(data.Extent)
	f := &fitting{Data: data, y: scaled(data.Y), squares: make([]float64, n*(n-1)/2*dims), pairs: make([]pair, n*(n-1)/2)}
	f.mean, f.deviation = data.prior()
	rest := f.squares
	for i, x := range data.X {
		for _, other := range data.X[:i] {
			data.squares(rest, x, other)
			rest = rest[dims:]
		}
		f.bowls, f.rows, f.inverse = append(f.bowls, data.bowl(x)), append(f.rows, make([]float64, i+1)), append(f.inverse, make([]float64, n))
	}
	return f
}

func (f *fitting) factorize(k *kernel) (logDeterminant float64) {
	dims, at := len(f.Extent), 0
	for i, row := range f.rows {
		for j := range i {
			p := &f.pairs[at]
			var distance float64
			distance, p.additive = k.parts(f.squares[at*dims:][:dims])
			p.joint, p.slope = matern(distance)
			row[j] = k.joint*p.joint + k.additive*p.additive + levelVariance + f.bowls[i]*f.bowls[j]
			at++
		}
		row[i] = k.own() + k.noise + f.bowls[i]*f.bowls[i]
		f.rows[:i].extend(row)
		logDeterminant += 2 * math.Log(row[i])
	}
	return logDeterminant
}

// misfit is the part of the loss that depends on the warping. It also returns the whitened targets.
func (f *fitting) misfit(logWarping float64) (float64, []float64) {
	targets, logJacobian := warp(f.y, bounded(logWarping))
	f.rows.solve(targets, 0)
	return floats.Dot(targets, targets)/2 - logJacobian, targets
}

// evaluate returns the loss and sets its gradient.
func (f *fitting) evaluate(h Hyperparameters, grad []float64) float64 {
	const nudge = 1e-5
	k := h.kernel()
	loss := f.factorize(&k) / 2
	misfit, whitened := f.misfit(h[atWarping])
	nudged, _ := f.misfit(h[atWarping] + nudge)
	clear(grad)
	grad[atWarping] = (nudged - misfit) / nudge
	f.addKernelGradient(&k, whitened, grad)
	for i := range h {
		z := (h[i] - f.mean[i]) / f.deviation[i]
		loss, grad[i] = loss+z*z/2, grad[i]+z/f.deviation[i]
	}
	return loss + misfit
}

// addKernelGradient is equation 5.9 of Rasmussen and Williams.
func (f *fitting) addKernelGradient(k *kernel, whitened, grad []float64) {
	dims, at := len(f.Extent), 0
	alpha, lengths := make([]float64, len(f.rows)), grad[atLengths:]
	for i, column := range f.inverse {
		clear(column)
		column[i] = 1
		f.rows.solve(column, i)
		alpha[i] = floats.Dot(column[i:], whitened[i:])
	}
	for i, column := range f.inverse {
		for j := range i {
			p, weight := &f.pairs[at], floats.Dot(column[i:], f.inverse[j][i:])-alpha[i]*alpha[j]
			grad[atJoint] += weight * k.joint * p.joint
			grad[atAdditive] += weight * k.additive * p.additive
			jointSlope, additiveSlope, narrowing := -2*weight*k.joint*p.slope, 2*weight*k.additive*k.narrowing, 0.0
			for dim, square := range f.squares[at*dims:][:dims] {
				s := square * k.sharpness[dim]
				own := 1 / (1 + s*k.narrowing)
				own *= own * additiveSlope * s
				lengths[dim] += jointSlope*s + own
				narrowing += own
			}
			grad[atNarrowing] -= narrowing / 2
			at++
		}
		weight := (floats.Dot(column[i:], column[i:]) - alpha[i]*alpha[i]) / 2
		grad[atJoint] += weight * k.joint
		grad[atAdditive] += weight * k.additive * float64(dims)
		grad[atNoise] += weight * (k.noise - leastNoise)
	}
}

// Fit returns the most probable hyperparameters that L-BFGS finds in a number of evaluations.
func Fit(data Data, evaluations int) Hyperparameters {
	f := newFitting(data)
	best, least := slices.Clone(f.mean), math.Inf(1)
	grad := make([]float64, len(best))
	problem := optimize.Problem{
		Func: func(h []float64) float64 {
			loss := f.evaluate(h, grad)
			if size := loss + floats.Norm(grad, 1); math.IsNaN(size) || math.IsInf(size, 0) { // L-BFGS would panic
				clear(grad)
				return math.MaxFloat64
			} else if loss < least {
				least = loss
				copy(best, h)
			}
			return loss
		},
		Grad: func(into, _ []float64) { copy(into, grad) }, // MoreThuente asks for both at every point
	}
	settings := &optimize.Settings{FuncEvaluations: evaluations, Converger: &optimize.FunctionConverge{Absolute: 0.02, Iterations: 2}}
	// A line search that fails has still left the best point so far.
	_, _ = optimize.Minimize(problem, f.mean, settings, &optimize.LBFGS{Linesearcher: &optimize.MoreThuente{CurvatureFactor: 0.9}})
	return best
}
