package tunespec

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/render/configfile"
)

// sweepParameter is an entry under parameters. It has either children, values or a spec.
type sweepParameter struct {
	// key is the entry's own, and name joins it to those of its parents by dots.
	key, name string
	children  []*sweepParameter
	values    []any
	// spec is set for a range and for a --param, and later for each list that is searched.
	spec *v1beta1.ParameterSpec
	// needsQuotes is set if the entries of spec are strings that lack the quotes of Python or JSON.
	needsQuotes bool
	// base is the value in the configuration file, which guides the types of those that replace it.
	base any
}

// listLeaves returns the parameters that have no children, in the order of the file.
func listLeaves(parameters []*sweepParameter) (leaves []*sweepParameter) {
	for _, p := range parameters {
		if p.children == nil {
			leaves = append(leaves, p)
		}
		leaves = append(leaves, listLeaves(p.children)...)
	}
	return leaves
}

// readParameters returns the top-level parameters of the file, followed by those that only --param gives.
func (s *sweep) readParameters() []*sweepParameter {
	parameters := s.readGroup("parameters", "", s.fields.Get("parameters"))
	leaves := listLeaves(parameters)
	for i, spec := range s.Parameters {
		if !slices.ContainsFunc(leaves, func(p *sweepParameter) bool { return p.spec == &s.Parameters[i] }) {
			parameters = append(parameters, newFlagParameter(spec.Name, spec.Name, &s.Parameters[i]))
		}
	}
	return parameters
}

func (s *sweep) readGroup(field, namePrefix string, value any) (parameters []*sweepParameter) {
	group, _ := value.(configfile.Mapping)
	if len(group) == 0 {
		s.problems.Addf(field, "it must map each name to its values, as in lr: {min: 0.001, max: 0.1}")
	}
	for _, entry := range group {
		p, entryField := &sweepParameter{key: entry.Key, name: namePrefix + entry.Key}, field+"."+entry.Key
		fields, isMapping := entry.Value.(configfile.Mapping)
		switch override := s.findParameter(p.name); {
		case override != nil:
			p = newFlagParameter(p.key, p.name, override)
		case entry.Key == "" || strings.ContainsAny(entry.Key, "{}"+switchSeparator):
			s.problems.Addf(entryField, "a name cannot be empty, or contain a brace or a colon; rename it")
		case !isMapping:
			s.problems.Addf(entryField, "write a constant as {value: 1}, a list as {values: [1, 2]}, and a range as {min: 1, max: 2}")
		case fields.Has("parameters"):
			p.children = s.readGroup(entryField+".parameters", p.name+".", fields.Get("parameters"))
		case fields.Has("value") || fields.Has("values"):
			p.values = s.readValues(entryField, fields)
		default:
			p.spec = s.readRange(entryField, fields)
			p.spec.Name = p.name
		}
		parameters = append(parameters, p)
	}
	return parameters
}

func newFlagParameter(key, name string, spec *v1beta1.ParameterSpec) *sweepParameter {
	p := &sweepParameter{key: key, name: name, spec: spec}
	for _, text := range spec.FeasibleSpace.List {
		p.values = append(p.values, parseListEntry(text, nil, spec.FeasibleSpace.List))
	}
	return p
}

func (s *sweep) readValues(field string, fields configfile.Mapping) []any {
	for _, other := range []string{"values", "min", "max"} {
		if fields.Has(other) && (other != "values" || fields.Has("value")) {
			s.problems.Addf(field, "it has more than one of value, values and a range; remove all but one")
			return nil
		}
	}
	s.noteUnknownFields(field+".", fields, "value", "values", "probabilities", "distribution")
	if distribution, _ := fields.Get("distribution").(string); distribution != "" && !isListDistribution(distribution) {
		s.addNote(field+".distribution", "%s is ignored, since the values are listed", distribution)
	}
	if fields.Has("value") {
		return []any{fields.Get("value")}
	}
	values, _ := fields.Get("values").([]any)
	if len(values) == 0 {
		s.problems.Addf(field+".values", "it must be a list of at least one value, as in [16, 32]")
	}
	if fields.Get("probabilities") == nil {
		return values
	}
	probabilities, _ := fields.Get("probabilities").([]any)
	var possible []any
	var weights []float64
	for i := range min(len(values), len(probabilities)) {
		if weight, _ := strconv.ParseFloat(formatPythonString(probabilities[i]), 64); weight > 0 {
			possible, weights = append(possible, values[i]), append(weights, weight)
		}
	}
	if len(probabilities) != len(values) || len(possible) == 0 {
		s.problems.Addf(field+".probabilities", "it must have one number for each of the %d values", len(values))
	} else if slices.Min(weights) != slices.Max(weights) {
		s.addNote(field+".probabilities", "not honoured; each value whose probability is above 0 is equally likely")
	}
	return possible
}

func isListDistribution(name string) bool {
	return name == "constant" || strings.HasPrefix(name, "categorical")
}

// sweepRange is a distribution of W&B before it is quantized.
type sweepRange struct {
	low, high    float64
	distribution v1beta1.Distribution
}

func (r sweepRange) isLogScaled() bool {
	return r.distribution == v1beta1.DistributionLogUniform || r.distribution == v1beta1.DistributionLogNormal
}

func (s *sweep) readRange(field string, fields configfile.Mapping) *v1beta1.ParameterSpec {
	problemCount := len(s.problems)
	name := "uniform"
	if distribution := fields.Get("distribution"); distribution != nil {
		name = formatPythonString(distribution)
	} else if isInteger(fields.Get("min")) && isInteger(fields.Get("max")) {
		name = "int_uniform"
	}
	continuousName, isQuantized := strings.CutPrefix(name, "q_")
	r, knownFields := s.readDistribution(field, continuousName, fields)
	if len(s.problems) > problemCount {
		return &v1beta1.ParameterSpec{}
	}
	spec := &v1beta1.ParameterSpec{ParameterType: v1beta1.ParameterTypeDouble}
	switch {
	case r.low > r.high:
		s.problems.Addf(field, "its lower bound %v is above its upper bound %v; swap min and max", r.low, r.high)
	case isQuantized:
		knownFields = append(knownFields, "q")
		r = s.quantize(field, r, s.getNumber(field, fields, "q", 1), spec)
	case name == "int_uniform":
		spec.ParameterType = v1beta1.ParameterTypeInt
	case s.Algorithm == "grid" && r.low != r.high:
		s.problems.Addf(field, "a grid cannot enumerate the distribution %s; list its values, or use q_uniform or another method", name)
	}
	s.noteUnknownFields(field+".", fields, append(knownFields, "distribution")...)
	spec.FeasibleSpace.Min, spec.FeasibleSpace.Max = formatNumber(r.low), formatNumber(r.high)
	spec.FeasibleSpace.Distribution = r.distribution
	if len(s.problems) == problemCount {
		s.checkRange(field, *spec)
	}
	return spec
}

func (s *sweep) checkRange(field string, spec v1beta1.ParameterSpec) {
	spec.Name = field
	if _, err := (&v1beta1.ExperimentSpec{Parameters: []v1beta1.ParameterSpec{spec}}).Space(); err != nil {
		s.problems.Addf(field, "%v", cmp.Or(errors.Unwrap(err), err)) // The wrapper would only repeat the field.
	}
}

// readDistribution also returns the keys that a distribution of that name reads.
func (s *sweep) readDistribution(field, name string, fields configfile.Mapping) (sweepRange, []string) {
	getBounds := func() (float64, float64) {
		return s.getNumber(field, fields, "min", math.NaN()), s.getNumber(field, fields, "max", math.NaN())
	}
	r, knownFields := sweepRange{}, []string{"min", "max"}
	switch name {
	case "uniform", "int_uniform":
		r.low, r.high = getBounds()
	case "log_uniform_values", "inv_log_uniform_values": // If the logarithm of 1/x is uniform, so is that of x.
		r.low, r.high = getBounds()
		r.distribution = v1beta1.DistributionLogUniform
	case "log_uniform", "inv_log_uniform":
		low, high := getBounds()
		if name == "inv_log_uniform" {
			low, high = -high, -low
		}
		r = sweepRange{roundNumber(math.Exp(low)), roundNumber(math.Exp(high)), v1beta1.DistributionLogUniform}
		s.addNote(field, "as in W&B, min and max of %s are exponents of e, so the range is %.6g..%.6g; %[1]s_values takes the values themselves",
			name, r.low, r.high)
	case "normal", "log_normal":
		mu, sigma := s.getNumber(field, fields, "mu", 0), s.getNumber(field, fields, "sigma", 1)
		r, knownFields = sweepRange{mu - 3*sigma, mu + 3*sigma, v1beta1.DistributionNormal}, []string{"mu", "sigma"}
		if name == "log_normal" {
			r = sweepRange{math.Exp(r.low), math.Exp(r.high), v1beta1.DistributionLogNormal}
		}
		r.low, r.high = roundNumber(r.low), roundNumber(r.high)
		s.addNote(field, "%s is truncated at three standard deviations, to %.6g..%.6g", name, r.low, r.high)
	case "beta":
		a, b := s.getNumber(field, fields, "a", 1), s.getNumber(field, fields, "b", 1)
		r, knownFields = sweepRange{low: 0, high: 1}, []string{"a", "b"}
		if a != 1 || b != 1 {
			s.addNote(field, "the shape of beta(%v, %v) is not honoured; the range 0..1 is searched uniformly", a, b)
		}
	default:
		if isListDistribution(name) {
			s.problems.Addf(field, "the distribution %s needs value or values", name)
		} else {
			s.problems.Addf(field+".distribution", "%q is unknown; use uniform, int_uniform, log_uniform_values, normal or another of W&B's", name)
		}
	}
	return r, knownFields
}

// quantize sets the step and the type of spec, and returns the bounds of the values that W&B would give.
func (s *sweep) quantize(field string, r sweepRange, q float64, spec *v1beta1.ParameterSpec) sweepRange {
	if q <= 0 {
		s.problems.Addf(field+".q", "%v must be above 0", q)
		return r
	}
	if s.fields.Get("method") == "grid" && r.distribution == "" && r.low < r.high { // W&B's grid counts from min, and stops before max.
		last := roundNumber(r.low + q*(math.Ceil(roundNumber((r.high-r.low)/q))-1))
		s.addNote(field, "as in W&B, a grid leaves out max, so the last value is %v", last)
		r.high = last
	} else { // W&B rounds each draw to the nearest multiple of q.
		isValidLogRange := r.isLogScaled() && r.low > 0
		r.low, r.high = roundNumber(q*math.Floor(roundNumber(r.low/q)+0.5)), roundNumber(q*math.Ceil(roundNumber(r.high/q)-0.5))
		switch {
		case isValidLogRange && r.high == 0:
			s.problems.Addf(field+".q", "every value would be rounded to 0 with q %v; give a q below the range's lower bound", q)
		case isValidLogRange && r.low == 0:
			r.low = q
			s.addNote(field, "W&B would round some values to 0, which a log scale lacks; the smallest is %v", q)
		}
		r.high = max(r.low, r.high)
	}
	spec.FeasibleSpace.Step = formatNumber(q)
	if q == math.Trunc(q) && r.low == math.Trunc(r.low) {
		spec.ParameterType = v1beta1.ParameterTypeInt
	}
	return r
}

// roundNumber removes the error of floating-point arithmetic, so that 3*0.1 is 0.3.
func roundNumber(number float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(number, 'g', 14, 64), 64)
	return rounded + 0 // The sum of -0 and 0 is 0.
}

func formatNumber(number float64) string { return strings.TrimSuffix(formatPythonString(number), ".0") }
