package search

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/stat/distuv"
)

// maxExact is the largest count or whole number that a float64 coordinate holds exactly.
const maxExact = 1 << 53

// axis is the one model of a parameter that every algorithm shares. Its coordinate is the value
// itself for a continuous parameter and the index of a level for any other. Algorithms work on the
// unit interval, where the log scale has been taken out and each level owns a cell.
type axis struct {
	Parameter
	levels    uint64  // 0 if continuous
	unordered bool    // the levels have no notion of nearness
	decimals  int     // digits after the point that a stepped value needs
	lo, hi    float64 // what 0 and 1 stand for, after any logarithm

	parent   int       // the axis of its condition, or -1
	when     []float64 // that one's coordinates at which it counts
	children []int
	branches []float64 // its own coordinates at which any child counts, sorted
	points   uint64    // of it and its children together; 0 if too many to count
}

func newAxis(p Parameter) (axis, error) {
	if p.Name == "" {
		return axis{}, errors.New("it has no name")
	}
	switch p.Distribution {
	case "", Uniform, LogUniform, Normal, LogNormal:
	default:
		return axis{}, fmt.Errorf("unknown distribution %q; use uniform, logUniform, normal or logNormal", p.Distribution)
	}
	switch p.Type {
	case Double, Int:
		if err := checkRange(p); err != nil {
			return axis{}, err
		}
		return rangeAxis(p)
	case Discrete, Categorical:
		return listAxis(p)
	}
	return axis{}, fmt.Errorf("unknown type %q; use double, int, discrete or categorical", p.Type)
}

func checkRange(p Parameter) error {
	for _, x := range []float64{p.Min, p.Max, p.Step, p.Max - p.Min} {
		if !finite(x) {
			return errors.New("min, max and step must be finite")
		}
	}
	if p.Type == Int {
		for _, x := range []float64{p.Min, p.Max, p.Step} {
			if x != math.Trunc(x) {
				return fmt.Errorf("%v is not a whole number; use one, or the type double", x)
			}
			if math.Abs(x) >= maxExact {
				return fmt.Errorf("%v is too large for an int; stay below 2^53", x)
			}
		}
	}
	switch {
	case len(p.List) > 0:
		return errors.New("a range takes no list; remove it, or use the type discrete or categorical")
	case p.Min > p.Max:
		return fmt.Errorf("min %v is above max %v; swap them", p.Min, p.Max)
	case p.Step < 0:
		return fmt.Errorf("step %v is negative; use a positive step", p.Step)
	case p.logScaled() && p.Min <= 0:
		return fmt.Errorf("min %v cannot be log-scaled; use a positive min", p.Min)
	}
	return nil
}

func rangeAxis(p Parameter) (axis, error) {
	switch {
	case p.Min == p.Max:
		p.Step = max(1, math.Abs(p.Min)) // any step that rounding cannot swallow leaves one level
	case p.Step == 0 && p.Type == Int:
		p.Step = 1
	}
	a := axis{Parameter: p, lo: p.Min, hi: p.Max}
	if p.Step > 0 {
		// In decimal arithmetic, so that 0.1 to 0.7 by 0.1 includes 0.7.
		span := new(big.Rat).Sub(decimal(p.Max), decimal(p.Min))
		span.Quo(span, decimal(p.Step))
		steps := new(big.Int).Quo(span.Num(), span.Denom())
		if steps.Cmp(big.NewInt(maxExact)) >= 0 || p.Min+p.Step == p.Min || p.Max-p.Step == p.Max {
			return axis{}, fmt.Errorf("step %v is too fine for the range; use a larger one", p.Step)
		}
		a.levels = steps.Uint64() + 1
		minDigits, _ := decimal(p.Min).FloatPrec()
		stepDigits, _ := decimal(p.Step).FloatPrec()
		a.decimals = max(minDigits, stepDigits)
		a.lo, a.hi = p.Min-p.Step/2, a.value(float64(a.levels-1))+p.Step/2
		if p.logScaled() {
			a.lo = max(a.lo, p.Min/2)
		}
	}
	if p.logScaled() {
		a.lo, a.hi = math.Log(a.lo), math.Log(a.hi)
	}
	return a, nil
}

func listAxis(p Parameter) (axis, error) {
	if len(p.List) == 0 {
		return axis{}, errors.New("the list is empty; give it at least one value")
	}
	if p.Min != 0 || p.Max != 0 || p.Step != 0 {
		return axis{}, errors.New("a list takes no min, max or step; remove them, or use the type int or double")
	}
	numbers := make(map[string]float64, len(p.List))
	a := axis{Name: p.Name, Type: p.Type, Step: 1, unordered: p.Type == Categorical}
	for _, entry := range p.List {
		if _, repeated := numbers[entry]; repeated {
			continue
		}
		x, err := strconv.ParseFloat(entry, 64)
		a.unordered = a.unordered || err != nil
		a.List, numbers[entry] = append(a.List, entry), x
	}
	if !a.unordered {
		slices.SortStableFunc(a.List, func(x, y string) int { return cmp.Compare(numbers[x], numbers[y]) })
	}
	a.levels = uint64(len(a.List))
	a.lo, a.hi = -0.5, float64(a.levels)-0.5
	return a, nil
}

func (p Parameter) logScaled() bool {
	return p.Distribution == LogUniform || p.Distribution == LogNormal
}

func (p Parameter) centred() bool { return p.Distribution == Normal || p.Distribution == LogNormal }

// value returns the number at a coordinate, give or take rounding; for a list, that is its index.
func (a *axis) value(x float64) float64 {
	if a.levels == 0 {
		return x
	}
	return a.Min + x*a.Step
}

// unit places a coordinate on the unit interval.
func (a *axis) unit(x float64) float64 {
	v := a.value(x)
	if a.logScaled() {
		v = math.Log(v)
	}
	return (v - a.lo) / (a.hi - a.lo)
}

// fromUnit returns the coordinate nearest to a place on the unit interval.
func (a *axis) fromUnit(u float64) float64 {
	if a.levels == 0 && u <= 0 { // a logarithm would not give a bound back exactly
		return a.Min
	} else if a.levels == 0 && u >= 1 {
		return a.Max
	}
	v := a.lo + u*(a.hi-a.lo)
	if a.logScaled() {
		v = math.Exp(v)
	}
	if a.levels == 0 {
		return min(max(v, a.Min), a.Max)
	}
	return min(max(math.Round((v-a.Min)/a.Step), 0), float64(a.levels-1))
}

// bell is the prior of the normal distributions on the unit interval.
var bell = distuv.Normal{Mu: 0.5, Sigma: 1.0 / 6}

// quantile returns the coordinate below which a share of the declared distribution lies.
func (a *axis) quantile(share float64) float64 {
	if tail := bell.CDF(0); a.centred() {
		share = bell.Quantile(tail + share*(1-2*tail))
	}
	return a.fromUnit(share)
}

// prior returns the declared distribution's density at a place on the unit interval.
func (a *axis) prior(u float64) float64 {
	if a.centred() {
		return bell.Prob(u)
	}
	return 1
}

func (a *axis) format(x float64) string {
	switch {
	case a.List != nil:
		return a.List[int(x)]
	case a.Type == Int:
		return strconv.FormatInt(int64(a.Min)+int64(x)*int64(a.Step), 10)
	case a.levels > 0:
		x, _ = strconv.ParseFloat(strconv.FormatFloat(a.value(x), 'f', a.decimals, 64), 64)
	}
	return pythonFloat(x)
}

// parse returns the coordinate of a value, or false if the parameter cannot take it.
func (a *axis) parse(text string) (float64, bool) {
	if a.List != nil {
		i := slices.Index(a.List, text)
		if x, err := strconv.ParseFloat(text, 64); i < 0 && err == nil && !a.unordered { // 0.10 is 0.1
			i = slices.IndexFunc(a.List, func(entry string) bool { y, _ := strconv.ParseFloat(entry, 64); return x == y })
		}
		return float64(i), i >= 0
	}
	v, err := strconv.ParseFloat(text, 64)
	if err != nil || !(a.Min <= v && v <= a.Max) {
		return 0, false
	}
	if a.levels == 0 {
		return v, true
	}
	x := math.Round((v - a.Min) / a.Step)
	onStep, _ := strconv.ParseFloat(a.format(x), 64)
	return x, math.Abs(onStep-v) <= 1e-9*a.Step
}

// pythonFloat prints x as Python's repr does, which is what scripts written for Katib receive.
func pythonFloat(x float64) string {
	if x == 0 {
		return "0.0"
	}
	if abs := math.Abs(x); abs < 1e-4 || abs >= 1e16 {
		return strconv.FormatFloat(x, 'e', -1, 64)
	}
	text := strconv.FormatFloat(x, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

// decimal returns the number that someone who typed x meant: 0.1, not its nearest float.
func decimal(x float64) *big.Rat {
	r, _ := new(big.Rat).SetString(strconv.FormatFloat(x, 'g', -1, 64))
	return r
}

// truncatedNormal draws from a normal distribution cut to the unit interval, which must hold mu.
func truncatedNormal(mu, sigma float64, rng *rand.Rand) float64 {
	for {
		if u := mu + sigma*rng.NormFloat64(); 0 <= u && u <= 1 {
			return u
		}
	}
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// otherLevel returns any level but one.
func (a *axis) otherLevel(x float64, rng *rand.Rand) float64 {
	return float64((uint64(x) + 1 + rng.Uint64N(a.levels-1)) % a.levels)
}
