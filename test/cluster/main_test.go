//go:build cluster

// Package cluster tests the installed operator, under its own rights, on a cluster with a real kubelet. make cluster-test runs it.
package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/test/compare"
)

// patience bounds every wait. No test depends on how long anything takes.
const patience = 3 * time.Minute

const image = "regatta-operator:dev"

// The stages share one installation, which the first makes and the last removes.
func TestCluster(t *testing.T) {
	if !t.Run("takeover", takeOver) {
		return
	}
	t.Run("use", func(t *testing.T) {
		for name, test := range map[string]func(*user){
			"collectors": collectors, "no command": noCommand, "early stopping": earlyStopping, "fast pushes": fastPushes, "intruders": intruders,
			"foreign kind": foreignKind, "checkpoints": checkpoints, "names": names, "mpi": mpiJob, "rights": rights, "batch": batchJobs,
			"causes": causes, "tune": tune, "sent code": checkSentCode, "outputs": checkOutputDirectories, "attempts": testResumedTrials,
			"files": checkConfigFiles,
		} {
			t.Run(name, func(t *testing.T) { t.Parallel(); test(newUser(t)) })
		}
	})
	t.Run("addons", func(t *testing.T) { addons(newUser(t)) })
	t.Run("hpc settings", func(t *testing.T) { hpcSettings(newUser(t)) })
	t.Run("operator deleted", func(t *testing.T) { operatorDeleted(newUser(t)) })
	t.Run("operator stopped", func(t *testing.T) { operatorStopped(newUser(t)) })
	t.Run("confined", func(t *testing.T) { confined(newUser(t)) })
	t.Run("uninstall", func(t *testing.T) { uninstall(newUser(t)) })
	t.Run("kustomize", func(t *testing.T) { kustomize(newUser(t)) })
}

// user is someone at a prompt, with a namespace of their own.
type user struct {
	*testing.T
	namespace string
}

func newUser(t *testing.T) *user {
	u := &user{t, regexp.MustCompile(`[^a-z]+`).ReplaceAllString(t.Name()[strings.Index(t.Name(), "/")+1:], "-")}
	u.kubectl("create", "namespace", u.namespace)
	u.await("pods can be made", func() bool { return u.kubectl("get", "serviceaccounts", "-o", "name") != "" })
	t.Cleanup(func() {
		if t.Failed() {
			state, _ := u.try("", "kubectl", "-n", u.namespace, "get", "experiments,trials,pods")
			log, _ := u.try("", "kubectl", "-n", "kubeflow", "logs", "deployment/regatta-operator", "--tail=5")
			t.Log(state, log)
		}
	})
	return u
}

// try returns a command's output, with its errors if it fails.
func (u *user) try(stdin, program string, args ...string) (string, int) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(u.Context()), patience)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, append([]string{"--kubeconfig", os.Getenv("KUBECONFIG")}, args...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		return fmt.Sprintf("%s%s%v", out, &stderr, err), cmd.ProcessState.ExitCode()
	}
	return strings.TrimSpace(string(out)), 0
}

func (u *user) do(stdin, program string, args ...string) string {
	u.Helper()
	out, status := u.try(stdin, program, args...)
	if status != 0 {
		u.Fatalf("%s %v: %s", program, args, out)
	}
	return out
}

func (u *user) kubectl(args ...string) string {
	u.Helper()
	return u.do("", "kubectl", append([]string{"-n", u.namespace}, args...)...)
}

func (u *user) apply(manifest string) {
	u.Helper()
	u.do("---\n"+manifest, "kubectl", "-n", u.namespace, "apply", "-f", "-")
}

func (u *user) field(object, path string) string {
	u.Helper()
	return u.kubectl("get", object, "-o", "jsonpath={"+path+"}")
}

func (u *user) get(into any, args ...string) {
	u.Helper()
	if err := json.Unmarshal([]byte(u.kubectl(append([]string{"get", "-o", "json"}, args...)...)), into); err != nil {
		u.Fatal(err)
	}
}

// run runs a manifest to its end, which must be a success.
func (u *user) run(manifest fmt.Stringer) {
	u.Helper()
	u.do(manifest.String(), "regatta", "run", "-n", u.namespace, "-")
}

func (u *user) await(what string, holds func() bool) {
	u.Helper()
	if wait.PollUntilContextTimeout(u.Context(), 500*time.Millisecond, patience, true, func(context.Context) (bool, error) { return holds(), nil }) != nil {
		u.Fatalf("it never happened that %s", what)
	}
}

func (u *user) equal(what string, actual, expected any) {
	u.Helper()
	if diff := compare.Diff(expected, actual); diff != "" {
		u.Errorf("%s differs (-expected +actual):\n%s", what, diff)
	}
}

func (u *user) contains(got string, wants ...string) {
	u.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			u.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}

func (u *user) trials(experiment string) []v1beta1.Trial {
	u.Helper()
	var trials v1beta1.TrialList
	u.get(&trials, "trials", "-l", v1beta1.LabelExperiment+"="+experiment)
	return trials.Items
}

// curve returns the values that are stored for a trial.
func (u *user) curve(trial v1beta1.Trial) (values []string) {
	u.Helper()
	var curves regatta.TrialCurves
	u.get(&curves, "trialcurves", trial.Name)
	samples, err := parse.GetSamples(curves.Counted(trial.Status.Pods))
	if err != nil {
		u.Fatal(err)
	}
	for _, s := range samples {
		values = append(values, s.Value)
	}
	return values
}

// whole checks that some trials of the stand-in have succeeded with each of their points, once and in order.
func (u *user) whole(experiment string, trials, steps int) {
	u.Helper()
	all := u.trials(experiment)
	u.equal("the number of trials of "+experiment, len(all), trials)
	for _, trial := range all {
		var x int
		_, _ = fmt.Sscan(trial.Spec.ParameterAssignments[0].Value, &x)
		var want []int
		for loss := x + steps - 1; loss >= x; loss-- {
			want = append(want, loss)
		}
		u.equal(trial.Name, fmt.Sprint(trial.State(), trial.Status.FailedAttempts, len(trial.Status.Conditions), trial.Status.Observation),
			fmt.Sprintf("Succeeded0 3 &{[{loss %d %d %[1]d   0}]}", x, want[0]))
		u.equal("the curve of "+trial.Name, u.curve(trial), want)
	}
}

type text string

func (t text) String() string { return string(t) }

// experiment describes a grid search over x, which @ stands for.
type experiment struct {
	name, values string
	args         string // of the stand-in
	// More fields, or others, as YAML in flow style.
	spec, algorithm, template, container, job string
}

func (e experiment) String() string {
	args, _ := json.Marshal(strings.Fields(e.args))
	container := cmp.Or(e.container, fmt.Sprintf("image: standin:local, command: [/standin], args: %s", args))
	job := cmp.Or(e.job, "{apiVersion: batch/v1, kind: Job, spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: main, "+container+"}]}}}}")
	space := "parameterType: discrete, feasibleSpace: {list: [" + cmp.Or(e.values, "'10', '20'") + "]}"
	return strings.ReplaceAll(fmt.Sprintf(`{apiVersion: kubeflow.org/v1beta1, kind: Experiment, metadata: {name: %s}, spec: {
  objective: {type: minimize, objectiveMetricName: loss}, algorithm: {%s}, parameters: [{name: x, %s}],
  trialTemplate: {primaryContainerName: main, trialParameters: [{name: x, reference: x}], trialSpec: %s, %s},
  %s}}
`, cmp.Or(e.name, "e"), cmp.Or(e.algorithm, "algorithmName: grid"), space, job, e.template, e.spec), `@`, "${trialParameters.x}")
}

const push = "metricsCollectorSpec: {collector: {kind: Push}}"
