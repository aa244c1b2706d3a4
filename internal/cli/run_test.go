package cli

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/regatta-ml/regatta/api/problem"
)

// TestRunDecidesBeforeAnyCluster has no case that starts or contacts a cluster: each is a dry run or is rejected.
func TestRunDecidesBeforeAnyCluster(t *testing.T) {
	t.Chdir(t.TempDir())
	const job = "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {containers: [{name: c, command: [x]}]}}}}"
	errs := []error{os.MkdirAll("src", 0o755), os.MkdirAll("large", 0o755)}
	for name, text := range map[string]string{
		"job.yaml": job, "sweep.sh": "#!/bin/sh\n#SBATCH --nodes=1\necho", "top.py": "", "large/model.pt": "",
		"src/.gitignore": "private.py", "src/private.py": "", "src/train.py": "import private", "src/.env": "",
	} {
		errs = append(errs, os.WriteFile(name, []byte(text), 0o644))
	}
	if err := errors.Join(append(errs, os.Truncate("large/model.pt", 1<<35))...); err != nil {
		t.Fatal(err)
	}
	const inImage = "--runtime container --image i "
	for _, test := range []struct {
		args     string
		status   int
		fragment string
	}{
		{"--dry-run -- job.yaml", 0, "name: j\n"},
		{"--dry-run -- sweep.sh", 0, "kind: JobRun"},
		{"--dry-run --code src job.yaml", 0, "workingDir: src"},
		{"--dry-run --name mine --nodes 2 -- python top.py", 0, "kind: PyTorchJob\nmetadata:"},
		{"--dry-run " + inImage + "-- python top.py", 0, "--code . sends this one"},
		{"--dry-run " + inImage + "--code src -- python train.py", 0, "refers to private.py, which --code does not send: it is ignored"},
		{"--dry-run " + inImage + "--code src -- python train.py", 0, "virtual environments: .env."},
		{"--nodes 2 job.yaml", 2, "--nodes applies to a command"},
		{"--nodes 0 -- x", 2, "from 1 to 10000"},
		{"job.yaml -- python top.py", 2, "either files or a command"},
		{"sh top.py", 2, "put -- before it"},
		{"--runtime container -- x", 2, "--image is required"},
		{"--code top.py -- x", 2, "not a directory"},
		{"--runtime container --code src job.yaml", 2, "not to a Job"},
		{inImage + "--code src -- python private.py", 2, "runs private.py, which --code does not send: it is ignored"},
		{inImage + "--code src -- python ../top.py", 2, "it is outside"},
		{inImage + "--code src -- python src/train.py", 2, "which has no src/train.py"},
		{inImage + "--code . -- python top.py", 2, "32 GiB  large/model.pt"},
	} {
		var output strings.Builder
		acceptAll := func(context.Context, *unstructured.Unstructured) problem.List { return nil }
		status := Run(t.Context(), Environment{Out: &output, Err: &output, Validate: acceptAll}, strings.Fields("run "+test.args))
		if status != test.status || !strings.Contains(output.String(), test.fragment) {
			t.Errorf("run %s: the status is %d, expected %d and %q in:\n%s", test.args, status, test.status, test.fragment, &output)
		}
	}
	if pathExists(".regatta") {
		t.Error("a state directory was created")
	}
}
