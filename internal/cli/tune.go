package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/cli/tunespec"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/workload"
	"github.com/regatta-ml/regatta/search"
)

const (
	defaultTrials = 30
	// maxRecordedArgumentsSize keeps a long command line from exceeding the API server's limit on annotations.
	maxRecordedArgumentsSize = 32 << 10
)

type tuneOptions struct {
	tunespec.Options
	run    runOptions
	files  tuneFiles
	dryRun bool
}

func (a *app) newTuneCommand() *cobra.Command {
	opts := &tuneOptions{}
	cmd := &cobra.Command{
		Use:   "tune --param NAME=VALUES... {--minimize | --maximize} METRIC [flags] -- COMMAND...",
		Short: "Search for a command's best parameters, with no manifest",
		Long: `Tune runs a command once for each trial, with each {NAME} in it filled in. The command only has to print its
metric, as loss=0.5, loss: 0.5, a line of JSON or a table. A trial counts for the best value that it prints or, if
those are many and noisy, for their best stretch.

  layers=1..8          whole numbers        lr=log:1e-5..0.1   on a log scale
  dropout=0.0..0.5     fractions            opt=adam,sgd       a list
  batch=32..256:32     with a step          'wd=0,0.1 if opt=sgd'   only while a condition holds

Besides the parameters, the command can have {output_dir}, a directory for the trial's files; {trial}, its name; and
{ema:--ema}, which is --ema if the parameter ema is true and no argument otherwise. With --config base.yaml,
{config} is a copy of that file with the trial's values. regatta tune sweep.yaml runs a W&B sweep, which flags override.

The same command again continues where it stopped, with any --trials, --timeout, --max-failed or --parallel. After
an edit to the script, earlier trials are kept but no longer ranked, unless --keep-results is given.`,
		Example: `  regatta tune --param lr=log:1e-5..1e-1 --param layers=1..8 --param opt=adam,sgd \
    --minimize loss --trials 50 -- python train.py --lr {lr} --layers {layers} --opt {opt}

  regatta tune --context prod --image registry.example/train:1 --gpus 1 --parallel 8 --timeout 6h \
    --early-stop asha --param lr=log:1e-5..1e-1 --maximize accuracy -- python train.py --lr {lr}`,
		DisableFlagsInUseLine: true,
		Args: func(cmd *cobra.Command, args []string) error {
			command, err := opts.files.parseSweepArguments(cmd, args)
			if err != nil {
				return err
			}
			return opts.complete(cmd, command, a.isRemote())
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return a.runSearch(cmd.Context(), opts) },
	}
	cmd.Flags().SetInterspersed(false) // The arguments after the program's name are the program's, even with no --.
	cmd.Flags().SortFlags = false
	opts.addSearchFlags(cmd)
	opts.files.addFlags(cmd)
	opts.addPodFlags(cmd)
	addOutputFlags(cmd, &opts.Outputs)
	opts.addTrialFlags(cmd)
	opts.run.addFlags(cmd)
	cmd.Flags().BoolVar(&opts.run.RerunFailed, "rerun-failed", false, "run the points of the failed trials again, at no cost to the budgets")
	cmd.MarkFlagsMutuallyExclusive("replace", "rerun-failed")
	return cmd
}

func (o *tuneOptions) addSearchFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.FuncP("param", "p", "a parameter to search, as `NAME=VALUES`", func(text string) error {
		p, err := tunespec.ParseParameter(text)
		o.Parameters = append(o.Parameters, p)
		return err
	})
	for _, direction := range []v1beta1.ObjectiveType{v1beta1.ObjectiveTypeMinimize, v1beta1.ObjectiveTypeMaximize} {
		flags.Func(string(direction), "a `metric` to "+string(direction)+"; several objectives give a Pareto set", func(name string) error {
			if strings.HasPrefix(name, "--") {
				return errors.New("give it the name of a metric")
			}
			o.Objectives = append(o.Objectives, v1beta1.Objective{Type: direction, ObjectiveMetricName: name})
			return nil
		})
	}
	flags.StringSliceVar(&o.Metrics, "metric", nil, "other `metrics` to record, each by its latest value")
	flags.Func("aggregate",
		"the `value` that stands for a trial: best, last, mean:N of the last N, or auto (default auto)", func(text string) error {
			o.Aggregate = v1beta1.Aggregate(text)
			return o.Aggregate.Validate()
		})
	flags.Func("metric-regex",
		"find metrics by this `regex`, whose one group is the objective's value, or two a name and a value", o.addMetricRegex)
	flags.StringVar(&o.MetricsFrom, "metrics-from", "",
		"read metrics from this `path`, a file or a directory of TensorBoard events, and not from the output")
	flags.Int32Var(&o.Trials, "trials", 0, fmt.Sprintf("run `N` trials (default %d, or no limit with --timeout)", defaultTrials))
	flags.Int32VarP(&o.Parallel, "parallel", "j", 1, "run `N` trials at a time")
	flags.DurationVar(&o.Duration, "timeout", 0, "stop the search after this long, such as 90m or 6h")
	flags.Func("goal", "stop the search once a trial reaches this `value`", func(text string) error {
		x, err := strconv.ParseFloat(text, 64)
		o.Goal = &x
		if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
			return errors.New("it is not a number")
		}
		return nil
	})
	flags.Int32Var(&o.MaxFailed, "max-failed", 0, "stop the search after `N` failed trials (default half of --trials and at least 10, or 100)")
	flags.Func("start", "try these `NAME=VALUE,...` first, such as your defaults, and report the gain over them", func(text string) error {
		point, err := tunespec.ParseStartPoint(text)
		o.StartPoints = append(o.StartPoints, point)
		return err
	})
	flags.Func("early-stop",
		"stop poor trials early by this `rule`: asha or medianstop, with settings as in asha:start_step=3", func(text string) (err error) {
			o.EarlyStopping, o.EarlyStoppingSettings, err = tunespec.ParseAlgorithm(text)
			return err
		})
	flags.Func("algorithm",
		"the `name` of a search algorithm, such as grid, with settings as in tpe:gamma=0.2 (default auto)", func(text string) (err error) {
			o.Algorithm, o.AlgorithmSettings, err = tunespec.ParseAlgorithm(text)
			return err
		})
	flags.Func("seed", "seed the search with this `number`", func(text string) error {
		seed, err := strconv.ParseUint(text, 10, 63)
		o.Seed = &seed
		return errors.Unwrap(err)
	})
	completeFlag(cmd, "aggregate", "auto", "best", "last", "mean:5")
	completeFlag(cmd, "early-stop", "asha", "medianstop")
	completeFlag(cmd, "algorithm", search.Algorithms()...)
}

func (o *tuneOptions) addMetricRegex(text string) error {
	filter, err := tunespec.ParseMetricRegex(text)
	o.MetricRegexes = append(o.MetricRegexes, filter)
	return err
}

func (o *tuneOptions) addTrialFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.DurationVar(&o.TrialTimeout, "trial-timeout", 0, "stop each trial after it has run this long, such as 20m")
	flags.BoolVar(&o.Retain, "retain", false, "keep each trial's pod, which on a cluster holds its log (default true there)")
	flags.StringVar(&o.Name, "name", "", "the Experiment's `name` (default the script's, with a digest of the search)")
	flags.BoolVar(&o.dryRun, "dry-run", false, "print the Experiment, and run nothing")
}

// complete checks the flags against one another, and fills in the defaults that depend on others.
func (o *tuneOptions) complete(cmd *cobra.Command, command []string, isRemote bool) error {
	isSet := cmd.Flags().Changed
	for _, f := range []struct {
		name  string
		value int64
	}{
		{"trials", int64(o.Trials)}, {"parallel", int64(o.Parallel)}, {"max-failed", int64(o.MaxFailed)},
		{"timeout", int64(o.Duration)}, {"trial-timeout", int64(o.TrialTimeout)},
	} {
		if isSet(f.name) && f.value <= 0 {
			return fmt.Errorf("--%s must be above 0", f.name)
		}
	}
	o.Command = command
	o.SetTarget(isRemote, o.run.runtime.usesImages())
	if err := o.files.load(cmd, &o.Options); err != nil {
		return err
	}
	isIncomplete := len(o.Parameters) == 0 || len(o.Objectives) == 0
	hasLateDash := cmd.ArgsLenAtDash() < 0 && slices.Contains(command, "--")
	switch {
	case len(o.Command) == 0:
		return errors.New("regatta tune takes a command after --, such as -- python train.py --lr {lr}")
	case hasLateDash && isIncomplete, hasLateDash && !isProgram(command[0]):
		return fmt.Errorf("%q is neither a flag nor after --; put a value with spaces in quotes, and a list in commas", command[0])
	case len(o.Parameters) == 0:
		return errors.New("there is nothing to tune; add a parameter before the command, such as --param lr=log:1e-5..0.1")
	case len(o.Objectives) == 0:
		return errors.New("name the metric that the command prints, with --minimize or --maximize before the command")
	}
	if o.Trials == 0 && !isSet("timeout") {
		o.Trials = defaultTrials
	}
	if !isSet("max-failed") {
		o.MaxFailed = max(cmp.Or(o.Trials, 200)/2, 10)
	}
	if !isSet("retain") {
		o.Retain = isRemote
	}
	if isRemote {
		o.Outputs = requestOutputs(o.Outputs, o.CodeDirectory, command)
	}
	return o.CheckPodFlags()
}

func isProgram(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}

// runSearch builds the Experiment that the flags describe, and runs it as regatta run would.
func (a *app) runSearch(ctx context.Context, opts *tuneOptions) error {
	e, err := opts.NewExperiment()
	if err != nil {
		return workload.UsageError{Err: err}
	}
	e.Namespace = a.namespace
	opts.run.IsFromFlags, opts.run.hasGeneratedName = true, opts.Name == ""
	opts.ShareGPUs(&e.ObjectMeta, *e.Spec.ParallelTrialCount)
	arguments, _ := json.Marshal(a.args) // A list of strings always encodes.
	if len(arguments) <= maxRecordedArgumentsSize && !opts.dryRun {
		metav1.SetMetaDataAnnotation(&e.ObjectMeta, wellknown.AnnotationTuneArguments, string(arguments))
	}
	for _, note := range opts.files.notes {
		a.console.Printf("note: %s", note)
	}
	for _, warning := range opts.GetWarnings() {
		a.console.Printf("warning: %s", warning)
	}
	inputs, err := a.newLoader().LoadObject(ctx, "regatta tune", e)
	if err != nil {
		return err
	}
	return a.runOrPrint(ctx, inputs, opts.PodOptions, opts.run, opts.dryRun)
}
