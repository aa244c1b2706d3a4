package tunespec

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/manifest"
	"github.com/regatta-ml/regatta/internal/render/configfile"
	"github.com/regatta-ml/regatta/search"
)

// maxExperimentNameLength leaves room for the suffixes of trials and pods.
const maxExperimentNameLength = 40

var (
	sweepFields = []string{
		"apiVersion", "kind", "program", "command", "method", "metric", "metrics", "run_cap", "name", "early_terminate", "parameters",
		"scheduler", "job", "image_uri",
	}
	// cosmeticSweepFields cannot change the result.
	cosmeticSweepFields = []string{"project", "entity", "description", "controller"}
	sweepAlgorithms     = map[string]string{"bayes": search.DefaultAlgorithm, "random": "random", "grid": "grid"}
)

// sweep converts a W&B sweep file into Options.
type sweep struct {
	*Options
	path   string
	fields configfile.Mapping
	// isFlagSet reports whether a flag of regatta tune was given, and so overrides the file.
	isFlagSet func(name string) bool

	problems problem.List
	notes    []string
}

// LoadSweep fills in from a W&B sweep file what no flag has set. Each note names something that is not done as W&B would do it.
func (o *Options) LoadSweep(filePath string, isFlagSet func(name string) bool) (notes []string, err error) {
	fields, err := readSweepFile(filePath)
	if err != nil {
		return nil, err
	}
	s := &sweep{Options: o, path: filePath, fields: fields, isFlagSet: isFlagSet}
	s.noteIgnoredFields()
	s.readMethod()
	s.readMetrics()
	s.readEarlyTermination()
	parameters := s.readParameters()
	if len(s.problems) == 0 {
		s.setCommandAndParameters(parameters)
	}
	s.readRunCap()
	s.readName()
	var errs []error
	for _, p := range s.problems {
		errs = append(errs, fmt.Errorf("%s: %w", filePath, p))
	}
	return s.notes, errors.Join(errs...)
}

func readSweepFile(filePath string) (configfile.Mapping, error) {
	content, err := readConfigFile(filePath)
	if err != nil {
		return nil, err
	}
	file, err := configfile.Parse(filePath, content)
	if err != nil {
		return nil, err
	}
	if file.HasKey("apiVersion") && file.HasKey("kind") && !file.HasKey("parameters") {
		return nil, fmt.Errorf("%s is a Kubernetes manifest, and not a W&B sweep; use regatta run %[1]s", filePath)
	}
	decoded, err := file.Decode()
	fields, _ := decoded.(configfile.Mapping)
	if err == nil && !fields.Has("parameters") {
		err = fmt.Errorf("%s is not a W&B sweep, since it has no parameters; to tune the values in a program's own file, give it as --config",
			filePath)
	}
	return fields, err
}

func (s *sweep) addNote(field, format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf("%s: %s: %s", s.path, field, fmt.Sprintf(format, args...)))
}

func (s *sweep) noteIgnoredFields() {
	var cosmetic []string
	for _, entry := range s.fields {
		if slices.Contains(cosmeticSweepFields, entry.Key) {
			cosmetic = append(cosmetic, entry.Key)
		}
	}
	if len(cosmetic) > 0 {
		s.addNote(strings.Join(cosmetic, ", "), "ignored, since no W&B server takes part")
	}
	s.noteUnknownFields("", s.fields, slices.Concat(sweepFields, cosmeticSweepFields)...)
	if s.fields.Has("job") {
		s.addNote("job", "ignored, since W&B Launch takes no part; each trial runs the command")
	}
	if s.fields.Has("image_uri") && s.Image == "" {
		s.addNote("image_uri", "ignored; to run in that image, give --image with --runtime container or --context")
	}
}

// noteUnknownFields does not reject them, since W&B only warns too. prefix is the path of fields, with a final dot.
func (s *sweep) noteUnknownFields(prefix string, fields configfile.Mapping, known ...string) {
	for _, entry := range fields {
		if slices.Contains(known, entry.Key) {
			continue
		}
		if closest := manifest.Closest(entry.Key, known); closest != "" {
			s.addNote(prefix+entry.Key, "ignored, as by W&B; did you mean %s?", closest)
		} else {
			s.addNote(prefix+entry.Key, "ignored, as by W&B")
		}
	}
}

// getNumber returns the finite number under a key of the mapping at field. A missing key has defaultValue, unless that is NaN.
func (s *sweep) getNumber(field string, fields configfile.Mapping, key string, defaultValue float64) float64 {
	field = strings.TrimPrefix(field+"."+key, ".")
	if fields.Get(key) == nil {
		if math.IsNaN(defaultValue) {
			s.problems.Addf(field, "missing; give a number")
		}
		return defaultValue
	}
	text := formatPythonString(fields.Get(key))
	if !isFiniteNumber(text) {
		s.problems.Addf(field, "%.40q is not a number; write it like 32, 0.01 or 1e-5", text)
		return math.NaN()
	}
	number, _ := strconv.ParseFloat(text, 64) // The text has just been checked.
	return number
}

func (s *sweep) readMethod() {
	scheduler, _ := s.fields.Get("scheduler").(configfile.Mapping)
	if scheduler.Has("search_space") {
		s.problems.Addf("scheduler.search_space", "a space that Python code defines cannot be searched; list it under parameters")
	}
	if s.isFlagSet("algorithm") {
		return
	}
	method, _ := s.fields.Get("method").(string)
	s.Algorithm = sweepAlgorithms[method]
	switch {
	case method == "custom":
		s.problems.Addf("method", "a custom scheduler cannot run here; choose a search with --algorithm, such as auto or tpe")
	case s.Algorithm == "" && s.fields.Has("method"):
		s.problems.Addf("method", "%s is unknown; use bayes, random or grid", configfile.FormatJSON(s.fields.Get("method")))
	case s.Algorithm == "":
		s.problems.Addf("method", "missing; use bayes, random or grid")
	}
}

func (s *sweep) readMetrics() {
	s.Aggregate = cmp.Or(s.Aggregate, v1beta1.AggregateLast) // W&B ranks a run by its summary, which holds the latest value.
	field, hasObjectiveFlag := "metrics", len(s.Objectives) > 0
	metrics, _ := s.fields.Get(field).([]any)
	if metric := s.fields.Get("metric"); metric != nil {
		field, metrics = "metric", []any{metric}
	}
	if len(metrics) == 0 && !hasObjectiveFlag {
		s.problems.Addf("metric", "missing; add it, or name the metric that ranks the trials with --minimize or --maximize")
	}
	for i, item := range metrics {
		metric, _ := item.(configfile.Mapping)
		name, _ := metric.Get("name").(string)
		objective := v1beta1.Objective{Type: v1beta1.ObjectiveTypeMinimize, ObjectiveMetricName: name}
		if goal := metric.Get("goal"); goal != nil {
			objective.Type = v1beta1.ObjectiveType(formatPythonString(goal))
		}
		switch {
		case hasObjectiveFlag:
		case name == "":
			s.problems.Addf(field+".name", "missing; write the metric as {name: loss, goal: minimize}")
		case objective.Type != v1beta1.ObjectiveTypeMinimize && objective.Type != v1beta1.ObjectiveTypeMaximize:
			s.problems.Addf(field+".goal", "%q is unknown; use minimize or maximize", objective.Type)
		default:
			s.Objectives = append(s.Objectives, objective)
		}
		s.noteUnknownFields(field+".", metric, "name", "goal", "target", "impute", "impute_while_running")
		if metric.Has("impute") || metric.Has("impute_while_running") {
			s.addNote(field+".impute", "ignored; a failed trial counts as bad, and a running one keeps the next suggestions away from it")
		}
		if metric.Get("target") == nil || s.Goal != nil {
			continue
		}
		if i == 0 && len(s.Objectives) > 0 && s.Objectives[0] == objective {
			s.Goal = new(s.getNumber(field, metric, "target", math.NaN()))
		} else {
			s.addNote(field+".target", "ignored, since only the first objective can end the search; give its value with --goal")
		}
	}
}

func (s *sweep) readEarlyTermination() {
	const field = "early_terminate"
	if s.fields.Get(field) == nil || s.isFlagSet("early-stop") {
		return
	}
	rule, _ := s.fields.Get(field).(configfile.Mapping)
	if rule.Get("type") != "hyperband" {
		s.problems.Addf(field+".type", "only hyperband is known; use that, or give --early-stop")
		return
	}
	s.noteUnknownFields(field+".", rule, "type", "min_iter", "max_iter", "s", "eta", "strict")
	eta := s.getNumber(field, rule, "eta", 3)
	factor := max(math.Round(eta), 2)
	if eta <= 1 {
		s.problems.Addf(field+".eta", "%v must be above 1", eta)
		return
	}
	if factor != eta {
		s.addNote(field+".eta", "%v is taken as %v, since asha needs a whole number", eta, factor)
	}
	startStep := s.getFirstBand(field, rule, eta)
	if rule.Get("strict") == true {
		s.addNote(field+".strict", "ignored; asha compares each trial's best value so far, and not its latest")
	}
	s.EarlyStopping = "asha"
	s.EarlyStoppingSettings = []v1beta1.AlgorithmSetting{
		{Name: "start_step", Value: formatNumber(startStep)}, {Name: "reduction_factor", Value: formatNumber(factor)},
	}
}

// getFirstBand returns the first step at which W&B's hyperband compares runs.
func (s *sweep) getFirstBand(field string, rule configfile.Mapping, eta float64) float64 {
	if rule.Get("max_iter") == nil || rule.Get("s") == nil {
		if rule.Get("min_iter") == nil {
			s.problems.Addf(field, "hyperband needs min_iter, or both max_iter and s")
		} else if rule.Get("max_iter") != nil {
			s.addNote(field+".max_iter", "ignored, since there is no s; trials are compared from min_iter on")
		}
		return s.getNumber(field, rule, "min_iter", 1)
	}
	const maxBandCount = 100
	band, bandCount := s.getNumber(field, rule, "max_iter", 1), min(s.getNumber(field, rule, "s", 1), maxBandCount)
	for ; bandCount >= 1 && band >= eta; bandCount-- {
		band /= eta
	}
	band = math.Floor(band)
	s.addNote(field+".max_iter", "trials are compared at step %v and after each further factor of eta, also from max_iter on", band)
	return band
}

func (s *sweep) readRunCap() {
	if s.isFlagSet("trials") {
		return
	}
	if s.fields.Get("run_cap") != nil {
		runCap := s.getNumber("", s.fields, "run_cap", 1)
		if runCap < 1 || runCap > math.MaxInt32 || runCap != math.Trunc(runCap) {
			s.problems.Addf("run_cap", "%v must be a whole number above 0", runCap)
		}
		s.Trials = int32(runCap)
		return
	}
	if s.Algorithm != "grid" {
		if !s.isFlagSet("timeout") {
			s.addNote("run_cap", "missing, so the default of --trials applies, where W&B would never stop")
		}
		return
	}
	if space, err := (&v1beta1.ExperimentSpec{Parameters: s.Parameters}).Space(); err == nil {
		size, isCounted := space.Size()
		s.Trials = math.MaxInt32
		if isCounted && size < math.MaxInt32 {
			s.Trials = int32(size)
		}
	}
}

// readName makes a DNS label of the sweep's display name.
func (s *sweep) readName() {
	if s.Name != "" || s.fields.Get("name") == nil {
		return
	}
	title := norm.NFC.String(formatPythonString(s.fields.Get("name")))
	name := strings.Trim(nonAlphanumericPattern.ReplaceAllString(strings.ToLower(title), "-"), "-")
	if name != "" && name[0] <= '9' {
		name = "sweep-" + name
	}
	hasLostLetters := strings.ContainsFunc(title, func(r rune) bool { return r > unicode.MaxASCII && unicode.IsLetter(r) })
	if len(name) > maxExperimentNameLength || hasLostLetters { // A digest keeps apart the names that differ only in what is left out.
		name = generateName(cmp.Or(strings.TrimRight(name[:min(len(name), maxStemLength)], "-"), "sweep"), []byte(title))
	}
	s.Name = name
}

func isInteger(value any) bool {
	_, ok := value.(*big.Int)
	return ok
}
