package trialtemplate

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

const (
	outputReferenceEdit = "{name: x, reference: p}, {name: out, reference: '${trialSpec.OutputDir}'}"
	pbtSpec             = `algorithm: {algorithmName: pbt, algorithmSettings: [{name: n_population, value: "5"},
    {name: truncation_threshold, value: "0.2"}%s]}`
)

// renderOutputTrial returns the template of validExperiment with one more field in its spec and with edits, and a trial of it.
func renderOutputTrial(t *testing.T, isLocal bool, specField string, edits ...string) (*Template, *v1beta1.Trial) {
	t.Helper()
	template, problems := parseTemplate(t, append(edits, "spec:\n  objective", "spec:\n  "+specField+"\n  objective")...)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	template.config.RunsLocally, template.config.Image, template.config.Program = isLocal, "operator:1", "operator"
	trial, err := template.RenderTrial([]v1beta1.ParameterAssignment{{Name: "p", Value: "2"}})
	if err != nil {
		t.Fatal(err)
	}
	return template, trial
}

func expectJSONFragments(t *testing.T, value any, fragments ...string) {
	t.Helper()
	text, _ := json.Marshal(value)
	for _, fragment := range fragments {
		if absent, isNegated := strings.CutPrefix(fragment, "!"); strings.Contains(string(text), absent) == isNegated {
			t.Errorf("%s does not satisfy %s", text, fragment)
		}
	}
}

func TestOnAClusterOnlyAnExperimentThatAsksGetsAClaim(t *testing.T) {
	checkpoint := fmt.Sprintf(pbtSpec, ", {name: suggestion_trial_dir, value: /ckpt/}")
	for _, c := range []struct {
		isLocal   bool
		specField string
		edits     []string
		expected  string
	}{
		{false, "", nil, "none"},
		{true, "", nil, "e-outputs /regatta/output [ReadWriteOnce] 20Gi"},
		{false, "outputs: {}", nil, "e-outputs /regatta/output [ReadWriteOnce] 20Gi"},
		{false, "outputs: {claimName: data}", nil, "data /regatta/output [ReadWriteOnce] 20Gi"},
		{false, "outputs: {size: 1Ti, accessMode: ReadWriteMany}", nil, "e-outputs /regatta/output [ReadWriteMany] 1Ti"},
		{false, "outputs: {}", []string{"{template:", "{parallelism: 2, template:"}, "e-outputs /regatta/output [ReadWriteMany] 20Gi"},
		{false, "", []string{"[t,", "[t, $(REGATTA_OUTPUT_DIR),"}, "e-outputs /regatta/output [ReadWriteOnce] 20Gi"},
		{
			false, "", []string{"{name: x, reference: p}", outputReferenceEdit, "[t,", "[t, '${trialParameters.out}',"},
			"e-outputs /regatta/output [ReadWriteOnce] 20Gi",
		},
		{false, fmt.Sprintf(pbtSpec, ""), nil, "e-outputs /regatta/output [ReadWriteOnce] 20Gi"},
		{false, checkpoint, nil, "e-pbt /ckpt [ReadWriteMany] 5Gi"},
	} {
		template, trial := renderOutputTrial(t, c.isLocal, c.specField, c.edits...)
		actual := "none"
		if output := trial.Spec.Output; output != nil {
			claim := template.NewOutputClaim().Spec
			actual = fmt.Sprint(output.ClaimName, " ", output.MountPath, " ", claim.AccessModes, " ", claim.Resources.Requests.Storage())
			expectJSONFragments(t, trial.Spec.RunSpec, `"subPath":"e/`+trial.Name+`"`, `"claimName":"`+output.ClaimName+`"`,
				`{"name":"REGATTA_OUTPUT_DIR","value":"`+output.MountPath+`"}`)
		}
		if actual != c.expected {
			t.Errorf("%q with the edits %q gives %s; expected %s", c.specField, c.edits, actual, c.expected)
		}
	}
}

func TestInvalidOutputsAreRejected(t *testing.T) {
	for fields, fragment := range map[string]string{
		"keepBest: 0": "use 1 or more", "claimName: ../x": "not the name", "size: 0": "not positive",
		"accessMode: ReadOnlyMany": "not supported", "claimName: c, size: 1Gi": "describe a new claim",
	} {
		_, problems := parseTemplate(t, "spec:\n  objective", "spec:\n  outputs: {"+fields+"}\n  objective")
		if !strings.Contains(problems.String(), fragment) {
			t.Errorf("%s gives %q; expected %q", fields, problems, fragment)
		}
	}
}

func TestAClaimThatThePodHasIsNotAddedAgain(t *testing.T) {
	const volume = "{volumes: [{name: v, persistentVolumeClaim: {claimName: data}}], containers:"
	_, trial := renderOutputTrial(t, false, "outputs: {claimName: data}", "{containers:", volume)
	expectJSONFragments(t, trial.Spec.RunSpec, `"mountPath":"/regatta/output","name":"v"`, "!"+outputVolume)

	_, trial = renderOutputTrial(t, false, "outputs: {}", "{containers:", volume)
	SetFSGroup(trial)
	expectJSONFragments(t, trial.Spec.RunSpec, outputVolume, "!fsGroup")
}

func TestHelpersRunAsTheTrialsUser(t *testing.T) {
	parent := &v1beta1.TrialOutput{ClaimName: "earlier", SubPath: "e/parent"}
	for security, fragments := range map[string][]string{
		"{}":              {`"image":"trainer"`, `"command":["/regatta/bin/operator"`, `"command":["operator","outputs-install"`},
		"{runAsUser: 42}": {`"runAsUser":42`, `"image":"operator:1"`, "!outputs-install"},
	} {
		edits := []string{"name: main, command", "name: main, image: trainer, securityContext: " + security + ", command"}
		template, trial := renderOutputTrial(t, false, "outputs: {}", edits...)
		reader, err := template.config.NewReaderPod(trial, trial.Spec.Output)
		if err != nil {
			t.Fatal(err)
		}
		expectJSONFragments(t, reader, append(fragments, `"readOnly":true,"mountPath":"/regatta/output"`, corev1.LabelHostname)...)
		template.config.RestrictPod(&reader.Spec)
		expectJSONFragments(t, reader, `"runAsNonRoot":true`, `"command":["operator","outputs-wait"`, "!trainer")

		before := trial.DeepCopy()
		template.config.InheritOutput(trial, parent)
		expectJSONFragments(t, trial.Spec.RunSpec, append(fragments, `"claimName":"earlier"`, `"readOnly":true,"subPath":"e/parent"`)...)
		RemoveInheritance(trial)
		if actual, expected := fmt.Sprint(trial.Spec.RunSpec), fmt.Sprint(before.Spec.RunSpec); actual != expected {
			t.Errorf("RemoveInheritance leaves %s; expected %s", actual, expected)
		}
	}
}

func TestAPrintedCommandWritesToANewDirectory(t *testing.T) {
	const script = `[sh, -c, 'cat ${trialParameters.config} > ${trialParameters.out}/${trialParameters.x}; ` +
		`echo /regatta/outputs > "$REGATTA_OUTPUT_DIR/text"']`
	template, trial := renderOutputTrial(t, true, "",
		"{name: x, reference: p}", outputReferenceEdit+", {name: config, reference: '${trialSpec.ConfigPath}'}",
		"primaryContainerName: main", "primaryContainerName: main\n    config: {name: c.yaml, content: \"p: 1\\nq: it's\\n\"}",
		`[t, "${trialParameters.x}"]`, script)
	command, err := template.config.FormatCommand(trial)
	directory := filepath.Join(t.TempDir(), "my project")
	if err != nil || os.Mkdir(directory, 0o700) != nil {
		t.Fatal(err)
	}
	run := exec.CommandContext(t.Context(), "sh", "-ec", command+"\n"+command+"\ncat e-best.*/*")
	run.Dir, run.Env = directory, append(os.Environ(), "TMPDIR="+t.TempDir(), "PWD="+directory)
	output, err := run.CombinedOutput()
	if expected := strings.Repeat("p: 2\nq: it's\n/regatta/outputs\n", 2); string(output) != expected || err != nil {
		t.Errorf("%s\nprinted %q with the error %v; expected %q", command, output, err, expected)
	}
}

func TestAnUnusedOutputDirectoryCanBeRemoved(t *testing.T) {
	_, plain := renderOutputTrial(t, false, "")
	_, trial := renderOutputTrial(t, true, "")
	_, mentioning := renderOutputTrial(t, true, "", "[t,", "[t, $(REGATTA_OUTPUT_DIR),")
	if MentionsOutput(trial) || !MentionsOutput(mentioning) {
		t.Errorf("MentionsOutput returns %t and %t; expected false and true", MentionsOutput(trial), MentionsOutput(mentioning))
	}
	RemoveOutput(trial)
	if actual, expected := fmt.Sprint(trial.Spec.RunSpec), fmt.Sprint(plain.Spec.RunSpec); actual != expected {
		t.Errorf("RemoveOutput leaves %s; expected %s", actual, expected)
	}
}
