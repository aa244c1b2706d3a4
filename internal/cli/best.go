package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/inspect/results"
	"github.com/regatta-ml/regatta/internal/outputdir"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
	"github.com/regatta-ml/regatta/internal/submit"
	"github.com/regatta-ml/regatta/internal/text/sanitize"
	"github.com/regatta-ml/regatta/internal/text/shell"
	"github.com/regatta-ml/regatta/internal/workload"
)

func (a *app) newBestCommand() *cobra.Command {
	var output format
	cmd := a.newExperimentCommand(&cobra.Command{
		Use:   "best [NAME]",
		Short: "Print an Experiment's best trial so far or, with several objectives, its Pareto set",
		Long: `Best prints the best trial of an Experiment, or of the newest one. With -o it prints the arguments that gave the
program the trial's values, or the whole command, both quoted for a shell; the trial's job, as a manifest that runs by
itself; the path of its output directory; its copy of the --config file; or status.currentOptimalTrial.
The command and the job write to a new output directory.`,
		Example: `  regatta best tune
  regatta best tune -o flags | xargs python train.py --epochs 100
  regatta best tune -o command > train-best.sh
  regatta best tune -o job | regatta run -
  regatta best tune -o dir | xargs ls
  regatta best tune -o config > best.yaml
  regatta best tune -o json`,
	}, func(ctx context.Context, c *cluster, e *v1beta1.Experiment) error {
		return a.printBest(ctx, c, e, output)
	})
	output.addFlags(cmd, "the best trial", "flags", "command", "job", "dir", "config")
	return cmd
}

func (a *app) printBest(ctx context.Context, c *cluster, e *v1beta1.Experiment, output format) error {
	best := e.Status.CurrentOptimalTrial
	a.printResultWarning(ctx, c, e)
	switch {
	case best.BestTrialName == "":
		return newNoResultError(e)
	case output == "flags":
		return a.printBestArguments(ctx, c, e)
	case output == "command":
		return a.printBestCommand(ctx, c, e)
	case output == "job":
		return a.printBestJob(ctx, c, e)
	case output == "dir":
		return a.printBestDirectory(ctx, c, e)
	case output == "config":
		return a.printBestConfig(ctx, c, e)
	case output != "":
		return encode(a.Out, output, best)
	case len(e.Status.ParetoTrialList) > 0:
		trials, err := results.GetParetoTrials(ctx, c, e)
		if err != nil {
			return err
		}
		ranked := *e
		ranked.Spec.Code = nil // No trial of the set is outdated, though an inherited one may have other code.
		return a.printTable(formatTrialRows(results.NewTable(&ranked, trials, time.Now())))
	default:
		return a.printText(workload.DescribeBestTrial(e) + a.describeOutput(ctx, c, e))
	}
}

func newNoResultError(e *v1beta1.Experiment) error {
	return fmt.Errorf("no trial of %s has a result; regatta why %[1]s says why", e.Name)
}

func (a *app) printBestDirectory(ctx context.Context, c *cluster, e *v1beta1.Experiment) error {
	found, err := c.findOutput(ctx, e)
	if err != nil {
		return err
	}
	if !c.IsLocal {
		return fmt.Errorf("the output directory of %s is on the cluster, at %s in the claim %s; %s copies it to this machine",
			found.Trial.Name, found.Output.SubPath, found.Output.ClaimName, a.formatCopyCommand(e.Name))
	}
	directory := c.getLocalOutputPath(found)
	if _, err := os.Stat(directory); err != nil {
		return fmt.Errorf("the output directory of %s is missing: %w", found.Trial.Name, err)
	}
	if !outputdir.HasFiles(directory) {
		a.console.Printf("warning: the directory is empty; have the program write its files to {output_dir}, or $%s", v1beta1.EnvOutputDirectory)
	}
	return a.printText(directory + "\n")
}

func (a *app) printBestConfig(ctx context.Context, c *cluster, e *v1beta1.Experiment) error {
	trial, err := a.getBestTrial(ctx, c, e)
	if err != nil {
		return err
	}
	name, content := trialtemplate.GetTrialConfig(trial)
	if name == "" {
		return fmt.Errorf("%s has no configuration file, which --config gives a search; use -o flags or -o json", e.Name)
	}
	// A carriage return before a line feed has no effect on a terminal.
	if text := strings.ReplaceAll(content, "\r\n", "\n"); sanitize.ReplaceControlCharacters(text) != text {
		return fmt.Errorf("%s holds a control character, which cannot be printed as it is; use -o job", name)
	}
	_, err = io.WriteString(a.Out, content)
	return err
}

func (a *app) printBestJob(ctx context.Context, c *cluster, e *v1beta1.Experiment) error {
	trial, err := a.getTrialToRerun(ctx, c, e)
	if err != nil {
		return err
	}
	name := e.Name + "-best"
	if output := trial.Spec.Output; output != nil { // A job that found the files of an earlier one would resume from them.
		trialtemplate.MoveOutput(trial, name+"-"+rand.String(5))
		location := output.SubPath + " in the claim " + output.ClaimName
		if c.IsLocal {
			location = shortenPath(c.getLocalOutputPath(submit.TrialOutput{Trial: trial, Output: output}))
		}
		a.console.Printf("note: the job's output directory is %s", location)
	}
	return encode(a.Out, "yaml", trialtemplate.NewStandaloneJob(trial, name).Object)
}

// getTrialToRerun returns the best trial without the copy of its parent's files. A local trial, which always has an output
// directory, keeps it only if its program uses it.
func (a *app) getTrialToRerun(ctx context.Context, c *cluster, e *v1beta1.Experiment) (*v1beta1.Trial, error) {
	trial, err := a.getBestTrial(ctx, c, e)
	if err != nil || trial.Spec.Output == nil {
		return trial, err
	}
	trialtemplate.RemoveInheritance(trial)
	if !c.IsLocal || trialtemplate.MentionsOutput(trial) {
		return trial, nil
	}
	found, err := c.findOutput(ctx, e)
	hasWrittenFiles := errors.As(err, new(prunedError)) || err == nil && outputdir.HasFiles(c.getLocalOutputPath(found))
	argv := trialtemplate.NewDefaultConfig(a.scheme).GetArgv(trial)
	if !hasWrittenFiles && (e.Spec.Code == nil || !codeMentionsOutput(e.Spec.Code.Directory, argv)) {
		trialtemplate.RemoveOutput(trial)
	}
	return trial, nil
}

func (a *app) printBestArguments(ctx context.Context, c *cluster, e *v1beta1.Experiment) error {
	template, err := a.loadTemplate(ctx, c, e)
	if err != nil {
		return err
	}
	assignments := e.Status.CurrentOptimalTrial.ParameterAssignments
	arguments, omittedNames, err := template.RenderArguments(assignments)
	if err != nil {
		return err
	}
	if len(omittedNames) > 0 {
		message := fmt.Sprintf("the program does not receive %s as an argument; -o command includes variables, and -o job everything",
			strings.Join(omittedNames, ", "))
		if len(arguments) == 0 {
			return errors.New(message)
		}
		a.console.Printf("warning: %s", message)
	}
	template.LocalizeArguments(arguments)
	for i, argument := range arguments {
		arguments[i] = shell.QuoteArgument(argument)
	}
	return a.printShellText(strings.Join(arguments, " "))
}

func (a *app) printBestCommand(ctx context.Context, c *cluster, e *v1beta1.Experiment) error {
	trial, err := a.getTrialToRerun(ctx, c, e)
	if err != nil {
		return err
	}
	command, err := trialtemplate.NewDefaultConfig(a.scheme).FormatCommand(trial)
	if err != nil {
		return err
	}
	return a.printShellText(command)
}

// printShellText rejects text that a terminal would interpret, since replacing any of it would change the command.
func (a *app) printShellText(text string) error {
	if sanitize.ReplaceControlCharacters(text) != text {
		return errors.New("the best trial's command holds a control character, which cannot be printed as it is; use -o json")
	}
	_, err := fmt.Fprintln(a.Out, text)
	return err
}

// getBestTrial returns the Experiment's own best Trial. If the best values were inherited, or their Trial has been deleted,
// it renders a Trial from this Experiment's template.
func (a *app) getBestTrial(ctx context.Context, c *cluster, e *v1beta1.Experiment) (*v1beta1.Trial, error) {
	best := e.Status.CurrentOptimalTrial
	if !best.Inherited {
		trial := &v1beta1.Trial{}
		err := c.Get(ctx, client.ObjectKey{Namespace: e.Namespace, Name: best.BestTrialName}, trial)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if metav1.IsControlledBy(trial, e) && trial.Spec.RunSpec != nil {
			return trial, nil
		}
	}
	template, err := a.loadTemplate(ctx, c, e)
	if err != nil {
		return nil, err
	}
	return template.RenderTrial(best.ParameterAssignments)
}

// loadTemplate returns the trial template of a stored Experiment.
func (a *app) loadTemplate(ctx context.Context, c *cluster, e *v1beta1.Experiment) (*trialtemplate.Template, error) {
	if problems := trialtemplate.Check(e); len(problems) > 0 {
		return nil, fmt.Errorf("%s: %w", workload.GetTitle(e), problems[0])
	}
	config := trialtemplate.NewDefaultConfig(a.scheme)
	config.Offline, config.RunsLocally = true, c.IsLocal
	var source *corev1.ConfigMap
	if reference := e.Spec.TrialTemplate.ConfigMap; reference != nil {
		source, config.Namespace = &corev1.ConfigMap{}, reference.ConfigMapNamespace
		if err := c.Get(ctx, client.ObjectKey{Namespace: reference.ConfigMapNamespace, Name: reference.ConfigMapName}, source); err != nil {
			return nil, fmt.Errorf("reading the trial template: %w; -o json gives the values without it", err)
		}
	}
	template, problems := config.NewTemplate(e, source)
	if len(problems) > 0 {
		return nil, fmt.Errorf("%s: %w", workload.GetTitle(e), problems[0])
	}
	return template, nil
}
