package tunespec

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

func TestMetricsPathSelectsCollector(t *testing.T) {
	for _, c := range []struct {
		path      string
		parallel  int32
		usesImage bool
		expected  string
	}{
		{"metrics.csv", 1, false, "File metrics.csv true"},
		{"lightning_logs", 1, false, "File lightning_logs true"},
		{"runs/", 1, false, "TensorFlowEvent runs/ true"},
		{"runs/{lr}_${depth}/{{raw}}.txt", 4, false, "File runs/${trialParameters.lr}_${trialParameters.depth}/{raw}.txt true"},
		{"/output/metrics.jsonl", 4, true, "File /output/metrics.jsonl false"},
		{"/output/lr0.1", 4, true, "TensorFlowEvent /output/lr0.1 false"},
		{"{output_dir}", 4, true, "File ${trialParameters.output_dir} true"},
		{"{output_dir}/*/{trial}.csv", 4, false, "File ${trialParameters.output_dir}/*/${trialParameters.trial}.csv true"},
		{"runs/{trial}", 4, false, "File runs/${trialParameters.trial} true"},
		{"{output_dir}/../metrics.csv", 1, false, "must start with it and stay inside it"},
		{"runs/{output_dir}", 1, false, "must start with it and stay inside it"},
		{"{config}", 1, false, "is the trial's configuration file"},
		{"", 1, false, "--metrics-from is empty"},
		{"runs/{rate}.csv", 1, false, "there is no --param rate"},
		{"metrics.csv", 2, false, "use -j 1, or have the command write to a path that contains {lr} and {depth}"},
		{"runs/{lr}/log.txt", 2, false, "a path that contains {depth}"},
		{"runs/{lr}{depth}", 2, false, "put a separator"},
		{"runs/{lr}_{depth}*", 2, false, "put a separator"},
		{"metrics.csv", 1, true, "the path must be absolute"},
		{"/metrics.csv", 1, true, "an empty volume would hide /;"},
		{"/output/*/metrics.csv", 1, true, "cannot contain *"},
	} {
		spec, err := getMetricsCollector(c.path, []string{"lr", "depth"}, c.parallel, c.usesImage, "output_dir", "trial", "config")
		actual := fmt.Sprint(err)
		if err == nil {
			actual = fmt.Sprintf("%s %s %t", spec.Collector.Kind, spec.Source.FileSystemPath.Path, spec.Source.FileSystemPath.InPlace)
		}
		if !strings.Contains(actual, c.expected) {
			t.Errorf("%q with parallel=%d, usesImage=%t: got %q, expected %q", c.path, c.parallel, c.usesImage, actual, c.expected)
		}
	}
}

func TestOnlyTheOuterGroupsOfAMetricRegexCapture(t *testing.T) {
	for text, expected := range map[string]string{
		`is (\S+)`: "[1.5e3]", `is (\d+(\.\d+)?(e\d|E\d)?)`: "[1.5e3]", `((top|low)1) is (\S+)`: "[top1 1.5e3]", `is \S+`: "", `is (`: "",
	} {
		var actual string
		if filter, err := ParseMetricRegex(text); err == nil {
			actual = fmt.Sprint(regexp.MustCompile(filter).FindStringSubmatch("top1 is 1.5e3")[1:])
		}
		if actual != expected {
			t.Errorf("%s captures %s; expected %s", text, actual, expected)
		}
	}
}
