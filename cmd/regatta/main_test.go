package main

// These tests drive the program as users do. They are all in this package, and nearly all share one
// cluster, because a test binary that embeds the cluster is slow to link. Most need the build tag integration.

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/scheme"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/cluster"
	"github.com/regatta-ml/regatta/test/compare"
)

// patience bounds every wait. No test depends on how long anything takes.
const patience = 90 * time.Second

// shared is the cluster that tests use unless they need to kill one. It stands in as regatta up does.
var shared struct {
	state     local.State
	config    *rest.Config
	client    client.WithWatch
	clientset kubernetes.Interface
	// provideTraining has it serve PyTorchJob and TFJob, for tests that submit them through the API.
	provideTraining func()
}

// stopPlatform stops the control plane of the operator's tests, if one of them has started it.
var stopPlatform = func() {}

func TestMain(m *testing.M) {
	cluster.Main(os.Args[1:])
	testscript.Main(suite{m}, map[string]func(){"regatta": main, "bare-plane": servePlane, "push": pushLosses, "serve": serveLoss})
}

type suite struct{ *testing.M }

func (s suite) Run() int {
	check(flag.Set("test.parallel", "8")) // the tests mostly wait; -parallel still overrides this
	// Deep, and with a space and a quote, as a project on a laptop may be.
	dir, err := os.MkdirTemp("", "regatta-test")
	check(err)
	defer os.RemoveAll(dir)
	shared.state, err = local.Open(filepath.Join(dir, "it's a project", strings.Repeat("deep", 40)), true)
	check(err)
	check(os.Unsetenv("CUDA_VISIBLE_DEVICES"))
	connection, err := local.Connect(context.Background(), shared.state, func(string) {})
	check(err)
	defer connection.Close()
	check(connection.Serve(nil, true))
	connection.Config.QPS, shared.config = -1, connection.Config
	shared.client, err = client.NewWithWatch(connection.Config, client.Options{Scheme: scheme.New()})
	check(err)
	shared.provideTraining = sync.OnceFunc(func() { check(connection.Provide(context.Background(), "PyTorchJob", "TFJob")) })
	shared.clientset = kubernetes.NewForConfigOrDie(connection.Config)
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	defer func() { stopPlatform() }()
	return s.M.Run()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// user is someone at a prompt, with a directory and a namespace of their own.
type user struct {
	*testing.T
	dir, namespace, state string
	env                   []string
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

func newUser(t *testing.T) *user {
	t.Parallel()
	name := notInNames.ReplaceAllString(strings.ToLower(t.Name()), "-")
	return &user{T: t, dir: t.TempDir(), namespace: fmt.Sprintf("%.40s-%x", name, time.Now().UnixNano()), state: string(shared.state)}
}

// alone gives the user a cluster of their own.
func (u *user) alone() *user {
	u.state = filepath.Join(u.dir, ".regatta")
	return u
}

// output collects what a command prints while tests look at it.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

type command struct {
	*exec.Cmd
	user           *user
	stdout, stderr output
}

func (u *user) start(stdin string, args ...string) *command {
	u.Helper()
	return u.startExactly(stdin, append(args, "-n", u.namespace, "--state", u.state)...)
}

// startExactly adds no flags, for a command whose last arguments are another program's.
func (u *user) startExactly(stdin string, args ...string) *command {
	u.Helper()
	ctx, cancel := context.WithTimeout(u.Context(), patience)
	u.Cleanup(cancel)
	c := &command{Cmd: exec.CommandContext(ctx, "regatta", args...), user: u}
	c.Dir, c.Env, c.Stdin, c.Stdout, c.Stderr = u.dir, append(os.Environ(), u.env...), strings.NewReader(stdin), &c.stdout, &c.stderr
	u.must(c.Start())
	return c
}

// exits waits for the command, which must end with a status.
func (c *command) exits(status int) *command {
	c.user.Helper()
	if err := c.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) || c.ProcessState.ExitCode() != status {
		c.user.Fatalf("%v ended with %v; want status %d\n%s%s", c.Args[1:], c.ProcessState, status, &c.stderr, &c.stdout)
	}
	return c
}

// run runs a manifest to its end and returns the Experiment and its trials.
func (u *user) run(manifest string, status int) (*v1beta1.Experiment, []v1beta1.Trial) {
	u.Helper()
	return u.start(manifest, "run", "-", "-o", "json").result(status)
}

func (c *command) result(status int) (*v1beta1.Experiment, []v1beta1.Trial) {
	u := c.user
	u.Helper()
	var e v1beta1.Experiment
	u.must(json.Unmarshal([]byte(c.exits(status).stdout.String()), &e))
	var trials v1beta1.TrialList
	u.must(json.Unmarshal([]byte(u.start("", "trials", e.Name, "-o", "json").exits(0).stdout.String()), &trials))
	return &e, trials.Items
}

func (u *user) must(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u *user) equal(what string, actual, expected any) {
	u.Helper()
	if diff := compare.Diff(expected, actual); diff != "" {
		u.Errorf("%s differs (-expected +actual):\n%s", what, diff)
	}
}

func (u *user) contains(got fmt.Stringer, wants ...string) {
	u.Helper()
	u.containsText(got.String(), wants...)
}

func (u *user) containsText(got string, wants ...string) {
	u.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			u.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}

func (u *user) await(what string, holds func() bool) {
	u.Helper()
	ctx, cancel := context.WithTimeout(u.Context(), patience)
	defer cancel()
	// Looking less and less often leaves the cores to the cluster.
	pauses := wait.Backoff{Duration: 10 * time.Millisecond, Factor: 1.5, Steps: 10, Cap: 150 * time.Millisecond}
	if pauses.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) { return holds(), nil }) != nil {
		u.Fatalf("it never happened that %s", what)
	}
}

// lines returns the lines of a file in the user's directory, if it is there.
func (u *user) lines(name string) []string {
	text, _ := os.ReadFile(filepath.Join(u.dir, name))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func (u *user) write(name, text string) {
	u.Helper()
	u.must(os.WriteFile(filepath.Join(u.dir, name), []byte(text), 0o700))
}

func (u *user) list(into client.ObjectList) {
	u.Helper()
	u.must(shared.client.List(u.Context(), into, client.InNamespace(u.namespace)))
}

// experiment describes a manifest with one parameter, x, which @ stands for in the script or command.
type experiment struct {
	name      string
	values    string   // x's list
	space     string   // or its whole definition
	script    string   // for sh -c
	command   []string // or this
	objective string
	// More fields, as YAML in flow style.
	spec, template, job, pod, container string
	otherContainer                      string
}

func (e experiment) String() string {
	or := func(text, fallback string) string {
		if text == "" {
			return fallback
		}
		return text
	}
	if e.command == nil {
		e.command = []string{"sh", "-c", e.script}
	}
	command, _ := json.Marshal(e.command)
	withDefault := func(fields, name, value string) string {
		if strings.Contains(fields, name+":") {
			return fields
		}
		return name + ": " + value + ", " + fields
	}
	return fmt.Sprintf(`{apiVersion: kubeflow.org/v1beta1, kind: Experiment, metadata: {name: %s, labels: {team: a}}, spec: {
  objective: {%s},
  parameters: [{name: x, %s}],
  trialTemplate: {primaryContainerName: main, trialParameters: [{name: x, reference: x}], trialSpec: {
    apiVersion: batch/v1, kind: Job, spec: {
      template: {spec: {containers: [{name: main, image: none, command: %s, %s}, %s], %s}},
      %s}},
    %s},
  %s}}
`, or(e.name, "e"), withDefault(withDefault(e.objective, "objectiveMetricName", "loss"), "type", "minimize"),
		or(e.space, "parameterType: categorical, feasibleSpace: {list: ["+or(e.values, "'1'")+"]}"),
		strings.ReplaceAll(string(command), "@", "${trialParameters.x}"), e.container, e.otherContainer,
		withDefault(e.pod, "restartPolicy", "Never"), withDefault(e.job, "backoffLimit", "0"), e.template,
		withDefault(e.spec, "algorithm", "{algorithmName: grid}"))
}

func valueOf(trial v1beta1.Trial) string { return trial.Spec.ParameterAssignments[0].Value }

// byValue returns the trial that had a value.
func (u *user) byValue(trials []v1beta1.Trial, value string) v1beta1.Trial {
	u.Helper()
	for _, trial := range trials {
		if valueOf(trial) == value {
			return trial
		}
	}
	u.Fatalf("no trial had x=%s", value)
	return v1beta1.Trial{}
}

// metric returns the first metric's min, max and latest.
func metric(trial v1beta1.Trial) string {
	if trial.Status.Observation == nil {
		return "none"
	}
	m := trial.Status.Observation.Metrics[0]
	return m.Min + " " + m.Max + " " + m.Latest
}

func reason(e *v1beta1.Experiment) string { return condition.Last(e.Status.Conditions).Reason }

func message(trial v1beta1.Trial) string {
	return condition.Last(trial.Status.Conditions).Message
}

func TestCommands(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			examples, err := filepath.Abs("../../examples")
			env.Setenv("EXAMPLES", examples)
			env.Setenv("SHARED", string(shared.state))
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// status N ARG... runs regatta, which must exit with N.
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				exitCode, err := 0, ts.Exec("regatta", args[1:]...)
				if exit, ok := errors.AsType[*exec.ExitError](err); ok {
					exitCode = exit.ExitCode()
				} else if err != nil {
					ts.Fatalf("regatta did not run: %v", err)
				}
				if fmt.Sprint(exitCode) != args[0] {
					ts.Fatalf("the exit status is %d; expected %s", exitCode, args[0])
				}
			},
		},
	})
}
