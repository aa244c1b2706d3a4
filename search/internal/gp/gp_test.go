package gp

import (
	"math"
	"math/rand/v2"
	"testing"
)

func truth(x []float64) float64 { return math.Sin(5*x[0]) + x[0]*x[1] + x[2] }

func sample(n int) (data Data) {
	random := rand.New(rand.NewPCG(1, 2))
	data.Unordered, data.Extent = []bool{false, false, true, false}, []float64{1, 1, 1, 1}
	for range n {
		x := []float64{random.Float64(), random.Float64(), float64(random.IntN(2)), random.Float64()}
		data.X, data.Y = append(data.X, x), append(data.Y, truth(x))
	}
	return data
}

func TestTheGradientMatchesFiniteDifferences(t *testing.T) {
	f := newFitting(sample(20))
	h := Hyperparameters{0.3, -0.4, 0.8, -4, 0.5, -1, 0.2, -0.3, 1}
	grad, unused := make([]float64, len(h)), make([]float64, len(h))
	f.evaluate(h, grad)
	for i, at := range h {
		h[i] = at + 1e-5
		above := f.evaluate(h, unused)
		h[i] = at - 1e-5
		below := f.evaluate(h, unused)
		if h[i] = at; math.Abs(grad[i]-(above-below)/2e-5) > 1e-3 {
			t.Errorf("the gradient of hyperparameter %d is %v; want %v", i, grad[i], (above-below)/2e-5)
		}
	}
}

func TestAModelRanksNewPointsAndFindsTheIdleDimension(t *testing.T) {
	data := sample(40)
	model, fresh := New(data, Fit(data, 40)), sample(80).X[40:]
	for i, x := range fresh[1:] {
		a, _ := model.Predict(x)
		b, _ := model.Predict(fresh[i])
		if gap := truth(x) - truth(fresh[i]); math.Abs(gap) > 0.1 && (gap > 0) != (a > b) {
			t.Errorf("%v and %v are ranked the wrong way round", x, fresh[i])
		}
	}
	if s := model.Sharpness(); s[3] > s[0]/100 {
		t.Errorf("the sharpnesses are %v", s)
	}
	far := []float64{1, 1, 0, 1}
	mean, deviation := model.Predict(far)
	model.Believe(far)
	if after, left := model.Predict(far); math.Abs(after-mean) > 1e-9 || left > deviation/2 {
		t.Errorf("believing %v ± %v made it %v ± %v", mean, deviation, after, left)
	}
}

func TestLogEI(t *testing.T) {
	if got := math.Exp(LogEI(0, 0, 2)); math.Abs(got-2/math.Sqrt(2*math.Pi)) > 1e-12 {
		t.Errorf("at the best value, the improvement is %v", got)
	}
	if before, after := LogEI(0, 20-1e-9, 1), LogEI(0, 20+1e-9, 1); math.Abs(before-after) > 1e-3 || !(LogEI(0, 1e6, 1) > LogEI(0, 1e6+1, 1)) {
		t.Errorf("the tail goes from %v to %v", before, after)
	}
}
