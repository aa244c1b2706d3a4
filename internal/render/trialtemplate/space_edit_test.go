package trialtemplate

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

var shortPlaceholder = regexp.MustCompile(`\{(\w+)(?::([\w-]+))?\}`)

// newCommandExperiment takes items separated by |, in the notation of regatta tune. An item $NAME=VALUE is a variable.
func newCommandExperiment(command string) *v1beta1.Experiment {
	e, template := &v1beta1.Experiment{}, &v1beta1.TrialTemplate{PrimaryContainerName: "main", LiteralCommand: true}
	converted := shortPlaceholder.ReplaceAllStringFunc(command, func(match string) string {
		groups := shortPlaceholder.FindStringSubmatch(match)
		name, switchText := groups[1], groups[2]
		if findParameter(e.Spec.Parameters, name) == nil {
			space := v1beta1.FeasibleSpace{List: []string{"1", "0"}}
			e.Spec.Parameters = append(e.Spec.Parameters, v1beta1.ParameterSpec{Name: name, ParameterType: "discrete", FeasibleSpace: space})
			template.TrialParameters = append(template.TrialParameters, v1beta1.TrialParameterSpec{Name: name, Reference: name, Switch: switchText})
		}
		return "${trialParameters." + name + "}"
	})
	container := map[string]any{"name": "main"}
	for item := range strings.SplitSeq(converted, "|") {
		if name, value, isVariable := strings.Cut(item, "="); isVariable && strings.HasPrefix(name, "$") {
			appendItem(container, "env", map[string]any{"name": name[1:], "value": value})
		} else {
			items, _ := container["command"].([]any)
			container["command"] = append(items, item)
		}
	}
	podSpec := map[string]any{"containers": []any{container}}
	jobSpec := map[string]any{"template": map[string]any{"spec": podSpec}}
	template.TrialSpec = &unstructured.Unstructured{Object: map[string]any{"spec": jobSpec}}
	e.Spec.TrialTemplate = template
	return e
}

// describeAlignment returns the resulting command with the values that were inferred, or "rejected".
func describeAlignment(stored, desired *v1beta1.Experiment) string {
	earlierValues, err := AlignSpaces(stored, desired)
	if err != nil || !equality.Semantic.DeepEqual(stored.Spec, desired.Spec) {
		return "rejected"
	}
	result := FormatTemplateCommand(stored.Spec.TrialTemplate)
	for _, value := range earlierValues {
		result += fmt.Sprintf("; %s was %s", value.Name, value.Value)
	}
	for _, parameter := range stored.Spec.Parameters {
		if list := parameter.FeasibleSpace.List; len(list) == 1 {
			result += fmt.Sprintf("; %s is %s", parameter.Name, list[0])
		}
	}
	return result
}

func TestAlignSpaces(t *testing.T) {
	for _, c := range [][3]string{
		{"t|{x}|--wd|0.01", "t|{x}|--wd|{wd}", "t {x} --wd {wd}; wd was 0.01"},
		{"t|{x}|--wd=-1", "t|{x}|--wd={wd}", "t {x} --wd={wd}; wd was -1"},
		{"t|{x}|--epochs|5", "t|--wd|{wd}|{x}|--epochs|5", "t --wd {wd} {x} --epochs 5"},
		{"t|{x}", "t|{x}|opt.wd={wd}|--set|a={a}|--b {b}", "t {x} opt.wd={wd} --set a={a} '--b {b}'"},
		{"t|{x}", "env|WD={wd}|t|{x}", "env WD={wd} t {x}"},
		{"t|{x}", "t|{x}|$WD={wd}", "WD={wd} t {x}"},
		{"t|{x}|$A=1|$WD=2", "t|{x}|$B={b}|$A=1|$WD={wd}", "B={b} WD={wd} t {x}; wd was 2"},
		{"t|{x}", "t|{x}|{ema:--ema}", "t {x} {ema:--ema}; ema was 0"},
		{"t|{x}|--ema", "t|{x}|{ema:--ema}", "t {x} {ema:--ema}; ema was 1"},
		{"t|{x}|1|2", "t|{x}|{a}|{a}", "t {x} {a} {a}"},
		{`sh|-c|t {x} --n "a"; u`, "sh|-c|t {x} --wd {wd} --n {n}; u", "sh -c 't {x} --wd {wd} --n {n}; u'; n was a"},
		{"t|{x}|--wd|{wd}", "t|{x}|--wd|0.01", "t {x} --wd {wd}; wd is 0.01"},
		{"t|{x}|{ema:--ema}", "t|{x}", "t {x} {ema:--ema}; ema is 0"},
		{"t|{x}|--wd|{wd}", "t|{x}|--wd|0.01|--y|{y}", "t {x} --wd {wd} --y {y}; wd is 0.01"},
		{"t|{x}|--wd|{wd}", "t|{x}", "rejected"},
		{"t|--lr|{x}", "t|--lr|{y}", "rejected"},
		{"t|{x}|--epochs|5", "t|{x}|--epochs|9|--wd|{wd}", "rejected"},
		{"t|{x}", "t|{x}|--augment|--wd={wd}", "rejected"},
		{"t|{x}", "t|{x}|--augment|wd={wd}", "rejected"},
		{"t|{x}", "t|{x}|--augment|{ema:--ema}", "rejected"},
		{"t|{x}|--augment", "t|{x}|{wd}", "rejected"},
		{"sh|-c|t {x} --wd 1 --augment", "sh|-c|t {x} --wd {wd}", "rejected"},
		{"sh|-c|t {x} --wd {wd}", "sh|-c|t {x} --wd $WD", "rejected"},
		{"t|{x}|$A=1", "t|{x}|$A=2|$WD={wd}", "rejected"},
	} {
		if actual := describeAlignment(newCommandExperiment(c[0]), newCommandExperiment(c[1])); actual != c[2] {
			t.Errorf("%s to %s gives %q; expected %q", c[0], c[1], actual, c[2])
		}
	}
}

func TestAlignSpacesReadsTheConfigFile(t *testing.T) {
	newExperiment := func(content string, isSweep bool, names ...string) *v1beta1.Experiment {
		e := newCommandExperiment("t|{x}")
		e.Spec.TrialTemplate.Config = &v1beta1.ConfigFile{Name: "c.json", Content: content, WandB: isSweep}
		for _, name := range names {
			e.Spec.Parameters = append(e.Spec.Parameters, v1beta1.ParameterSpec{Name: name, ParameterType: "int"})
		}
		return e
	}
	const base, otherValue, otherKey = `{"x": 0, "opt": {"wd": 2}}`, `{"x": 5, "opt": {"wd": 7}}`, `{"x": 0, "opt": {"wd": 2}, "z": 1}`
	for _, c := range []struct {
		stored, desired *v1beta1.Experiment
		expected        string
	}{
		{newExperiment(base, false), newExperiment(base, false, "opt.wd"), "t {x}; opt.wd was 2"},
		{newExperiment(base, false, "opt.wd"), newExperiment(base, false), "t {x}; opt.wd is 2"},
		{newExperiment(base, false), newExperiment(otherKey, false, "opt.wd"), "rejected"},
		{newExperiment(base, true), newExperiment(otherValue, true, "opt.wd"), "t {x}; opt.wd was 2"},
		{newExperiment(base, true), newExperiment(otherKey, true, "z"), "t {x}"},
		{newExperiment(base, true), newExperiment(otherValue, true), "rejected"},
	} {
		if actual := describeAlignment(c.stored, c.desired); actual != c.expected {
			t.Errorf("the result is %q; expected %q", actual, c.expected)
		}
	}
}

func TestAlignSpacesFindsAnyReplacedLiteral(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.StringMatching(`[a-z0-9.]{1,4}`), 1, 6).Draw(t, "values")
		replacedIndex, separator := rapid.IntRange(0, len(values)-1).Draw(t, "index"), rapid.SampledFrom([]string{"|", " "}).Draw(t, "separator")
		before, after := []string{"t", "{x}"}, []string{"t", "{x}"}
		for i, value := range values {
			before = append(before, fmt.Sprint("--o", i), value)
			if i == replacedIndex {
				value = "{y}"
			}
			after = append(after, fmt.Sprint("--o", i), value)
		}
		actual := describeAlignment(newCommandExperiment(strings.Join(before, separator)), newCommandExperiment(strings.Join(after, separator)))
		if !strings.HasSuffix(actual, "; y was "+values[replacedIndex]) {
			t.Fatalf("%q to %q gives %q", before, after, actual)
		}
	})
}

func FuzzAlignSpaces(f *testing.F) {
	f.Add("t|{x}|--wd|0.01", "t|{x}|--wd|{wd}|$A={a}")
	f.Fuzz(func(t *testing.T, before, after string) {
		isRejected := describeAlignment(newCommandExperiment(before), newCommandExperiment(after)) == "rejected"
		if hasPlaceholder := shortPlaceholder.MatchString(before + "|" + after); !hasPlaceholder && !strings.Contains(before+after, "$") {
			if isRejected == (before == after) {
				t.Errorf("%q to %q: rejected is %v", before, after, isRejected)
			}
		}
	})
}
