package trialtemplate

import (
	"encoding/json"
	"strings"
	"testing"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

func TestTrialRunsItsOwnArchive(t *testing.T) {
	template, problems := parseTemplate(t, "spec: {template: {spec: {containers: [{name: main,", "spec: {backoffLimit: 0, template: {spec: {"+
		"initContainers: [{name: own}], containers: [{name: main, workingDir: src, securityContext: {runAsUser: 7, privileged: true},")
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	trial, err := template.NewTrial(1, template.samplePoints(1)[0])
	if err != nil {
		t.Fatal(err)
	}
	trial.Spec.Code = &v1beta1.CodeVersion{Archive: &v1.CodeArchive{Secrets: []string{"first", "second"}}}
	config := template.config
	config.Image = "operator:1"
	rendered, _ := json.Marshal(config.RenderJob(trial))
	standalone, _ := json.Marshal(NewStandaloneJob(trial, "best"))
	for job, fragments := range map[string][]string{
		string(rendered): {
			`"workingDir":"/regatta-code/src"`, `{"emptyDir":{},"name":"regatta-code"}`,
			`"initContainers":[{"command":["regatta-operator","unpack-code","/regatta-code-parts","/regatta-code"],"image":"operator:1"`,
			`{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true,"runAsUser":7}`,
			`{"items":[{"key":"archive","path":"1"}],"name":"second"}`,
		},
		string(standalone): {
			`"kind":"PyTorchJob"`, `"runPolicy":{"code":{"secrets":["first","second"]}}`, `"name":"pytorch"`,
			`{"Worker":{"replicas":1,"restartPolicy":"Never"`, `"initContainers":[{"name":"own"}]`,
		},
	} {
		for _, fragment := range fragments {
			if !strings.Contains(job, fragment) {
				t.Errorf("%s lacks %s", job, fragment)
			}
		}
	}
}
