package tunespec

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// loadConfigFiles writes files to a new working directory, and loads configPath for a command and the parameter o.lr.
func loadConfigFiles(t *testing.T, files map[string]string, configPath string, command ...string) (Options, []string, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, content := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	parameter, err := ParseParameter("o.lr=0.0..1.0")
	if err != nil {
		t.Fatal(err)
	}
	o := Options{
		Command: command, Parameters: []v1beta1.ParameterSpec{parameter}, Parallel: 1,
		Objectives: []v1beta1.Objective{{Type: v1beta1.ObjectiveTypeMinimize, ObjectiveMetricName: "loss"}},
	}
	notes, err := o.LoadConfig(configPath, nil)
	return o, notes, err
}

func TestConfigReplacesItsPathInTheCommand(t *testing.T) {
	files := map[string]string{"my conf/a.yaml": "o: {lr: 1}", "b.yaml": "o: {lr: 1}", "conf/h.yaml": "defaults: [x]\no: {lr: 1}"}
	const hydraOptions = "--config-path|/regatta-config|--config-name|h.yaml|--config-dir|conf"
	for _, c := range []struct{ configPath, command, expected string }{
		{"b.yaml", "t|{config}|b.yaml", "t|{config}|b.yaml"},
		{"b.yaml", "t|--c=./b.yaml|bb.yaml", "t|--c={config}|bb.yaml"},
		{"b.yaml", "t -c 'b.yaml' && u b.yaml", "t -c '{config}' && u {config}"},
		{"my conf/a.yaml", "t|my conf/a.yaml|--c=my conf/a.yaml", "t|{config}|--c={config}"},
		{"conf/h.yaml", "t|-cp|conf|--config-name=h|x=1", "t|" + hydraOptions + "|x=1"},
		{"conf/h.yaml", "t|--config-name|{config}", "t|" + hydraOptions},
		{"b.yaml", "t|${config}|{{config}}", "add {config} where"},
		{"conf/h.yaml", "t", "add --config-name h"},
		{"missing.yaml", "t|{config}", "missing.yaml: no such file"},
	} {
		o, _, err := loadConfigFiles(t, files, c.configPath, strings.Split(c.command, "|")...)
		actual := strings.Join(o.Command, "|")
		if err != nil && !strings.Contains(err.Error(), c.expected) || err == nil && actual != c.expected {
			t.Errorf("%s: expected %s, actual %s with the error %v", c.command, c.expected, actual, err)
		}
	}
}

func TestConfigIsTheSameHoweverItIsSaved(t *testing.T) {
	for name, content := range map[string]string{
		"CRLF": "o:\r\n  lr: 1\r\n", "BOM": "\ufeffo:\n  lr: 1\n",
		"UTF-16": "\xff\xfe" + strings.Join(strings.Split("o:\n  lr: 1\n", ""), "\x00") + "\x00",
	} {
		o, _, err := loadConfigFiles(t, map[string]string{"c.yaml": content}, "c.yaml", "t", "{config}")
		if err != nil || o.Config.Content != "o:\n  lr: 1\n" {
			t.Errorf("%s: the file became %+v, with the error %v", name, o.Config, err)
		}
	}
}

func TestConfigCarriesItsIncludes(t *testing.T) {
	files := map[string]string{
		"conf/run/a.yaml":      "_base_: [../base.yaml]\nm: !include m.yaml\ncredentials: key.json\nlabels: data/labels.json\n",
		"conf/base.yaml":       "_base_: common/opt.yaml\n",
		"conf/common/opt.yaml": "_base_: ../base.yaml\no: {lr: 0.1}\n",
		"conf/run/m.yaml":      "depth: 1\n",
		"conf/run/key.json":    `{"token": "secret"}`,
		"data/labels.json":     "{}",
	}
	o, notes, err := loadConfigFiles(t, files, "conf/run/a.yaml", "t", "{config}")
	if err != nil {
		t.Fatal(err)
	}
	var paths []string
	for _, include := range o.Config.Includes {
		paths = append(paths, include.Path)
	}
	if diff := cmp.Diff([]string{"m.yaml", "../base.yaml", "../common/opt.yaml"}, paths); diff != "" {
		t.Errorf("the includes differ (-expected +actual):\n%s", diff)
	}
	if len(notes) != 1 || !strings.Contains(notes[0], "credentials in a.yaml is key.json") {
		t.Errorf("expected one note about key.json, actual %q", notes)
	}
	command, config := renderFileTrial(t, o, "o.lr=0.5")
	if command[1] != "/regatta-config/_/a.yaml" || config != files["conf/run/a.yaml"]+"o: {lr: 0.5}" {
		t.Errorf("the trial has the command %q and the file\n%s", command, config)
	}
}
