package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/codeversion"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/outputdir"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
	"github.com/regatta-ml/regatta/internal/submit"
	"github.com/regatta-ml/regatta/internal/text/indexset"
	"github.com/regatta-ml/regatta/internal/text/shell"
)

const pruningPollInterval = 20 * time.Millisecond

// addOutputFlags adds the flags that set spec.outputs. *spec stays nil unless one is given.
func addOutputFlags(cmd *cobra.Command, spec **v1beta1.OutputsSpec) {
	ensureSpec := func() *v1beta1.OutputsSpec {
		if *spec == nil {
			*spec = &v1beta1.OutputsSpec{}
		}
		return *spec
	}
	cmd.Flags().Func("keep-best", "keep the output directories of only the `N` best trials (default all)", func(text string) error {
		count, err := strconv.ParseInt(text, 10, 32)
		if err != nil || count < 1 {
			return errors.New("it must be a whole number of 1 or more")
		}
		ensureSpec().KeepBest = new(int32(count))
		return nil
	})
	cmd.Flags().Func("output-claim", "keep the output directories in this existing PersistentVolumeClaim, by `name`", func(name string) error {
		if name == "" {
			return errors.New("give it the name of a claim")
		}
		ensureSpec().ClaimName = name
		return nil
	})
}

// requestOutputs returns spec or, if that is nil and the code of command in directory reads REGATTA_OUTPUT_DIR, an empty spec.
// The operator sees only the command, so it would give such trials no output directory.
func requestOutputs(spec *v1beta1.OutputsSpec, directory string, command []string) *v1beta1.OutputsSpec {
	if spec == nil && codeMentionsOutput(directory, command) {
		return &v1beta1.OutputsSpec{}
	}
	return spec
}

func codeMentionsOutput(directory string, command []string) bool {
	absolute, err := filepath.Abs(directory)
	return err == nil && codeversion.Mentions(absolute, command, v1beta1.EnvOutputDirectory)
}

// findOutput returns the output directory of a Trial, or of an Experiment's best trial. It is an error if that has been pruned.
func (c *cluster) findOutput(ctx context.Context, object client.Object) (found submit.TrialOutput, err error) {
	switch object := object.(type) {
	case *v1beta1.Trial:
		found.Trial = object
	case *v1beta1.Experiment:
		found.Trial, err = c.getWinningTrial(ctx, object)
	default:
		err = fmt.Errorf("%s is neither a trial nor an Experiment", object.GetName())
	}
	if err != nil {
		return found, err
	}
	found.Experiment, err = c.submitter.GetExperiment(ctx, found.Trial)
	if err != nil {
		return found, err
	}
	found.Output = trialtemplate.GetOutput(found.Experiment, found.Trial)
	switch name := found.Trial.Name; {
	case found.Output == nil && c.IsLocal:
		return found, fmt.Errorf("%s has no output directory; it was created by an earlier release, or without an Experiment", name)
	case found.Output == nil:
		return found, fmt.Errorf("%s has no output directory; on a cluster, trials get one if the command has {output_dir}, "+
			"or spec.outputs is set", name)
	case isOutputPruned(found):
		return found, prunedError{name, trialtemplate.IsPBT(found.Experiment)}
	}
	return found, nil
}

// prunedError means that the files of a trial have been removed on purpose.
type prunedError struct {
	trialName string
	isPBT     bool
}

func (e prunedError) Error() string {
	if e.isPBT {
		return "the output directory of " + e.trialName + " was pruned: pbt keeps only those of the best trials and of possible parents"
	}
	return "the output directory of " + e.trialName + " was pruned: it was not among those that --keep-best (spec.outputs.keepBest) keeps"
}

func isOutputPruned(found submit.TrialOutput) bool {
	if found.Experiment == nil || !found.Trial.Finished() {
		return false
	}
	return indexset.ParseOrEmpty(found.Experiment.Status.Outputs.PrunedIndexes).Has(int(found.Trial.Spec.Index))
}

// getWinningTrial returns the Trial that produced an Experiment's best result, which may belong to an Experiment of its warm start.
func (c *cluster) getWinningTrial(ctx context.Context, e *v1beta1.Experiment) (*v1beta1.Trial, error) {
	name := e.Status.CurrentOptimalTrial.BestTrialName
	if name == "" {
		return nil, newNoResultError(e)
	}
	for _, known := range e.GetKnownTrials() {
		if known.Name == name {
			return nil, fmt.Errorf("the best result of %s is %s, which no trial has run, so it has no files", e.Name, name)
		}
	}
	trial := &v1beta1.Trial{}
	err := c.Get(ctx, client.ObjectKey{Namespace: e.Namespace, Name: name}, trial)
	if err != nil && client.IgnoreNotFound(err) == nil {
		return nil, fmt.Errorf("the best trial of %s, %s, has been deleted", e.Name, name)
	}
	return trial, err
}

func (c *cluster) getLocalOutputPath(found submit.TrialOutput) string {
	return c.State.Path(local.VolumesDir, found.Trial.Namespace, found.Output.ClaimName, found.Output.SubPath)
}

// formatCopyCommand returns the command that fetches the output directory of name from the cluster that the flags select.
func (a *app) formatCopyCommand(name string) string {
	words := []string{"regatta", "cp"}
	for _, flag := range [][2]string{{"--kubeconfig", a.kubeconfig}, {"--context", a.context}, {"-n", a.namespace}} {
		if flag[1] != "" {
			words = append(words, flag[0], shell.Quote(flag[1]))
		}
	}
	return strings.Join(append(words, name), " ")
}

// describeOutput returns a line that locates the files of a Trial or of an Experiment's best trial, or "" if there are none.
func (a *app) describeOutput(ctx context.Context, c *cluster, object client.Object) string {
	found, err := c.findOutput(ctx, object)
	switch {
	case errors.As(err, new(prunedError)):
		return "Output directory: pruned\n"
	case err != nil:
		return ""
	case !c.IsLocal:
		return fmt.Sprintf("Output directory: %s in the claim %s; %s fetches it\n",
			found.Output.SubPath, found.Output.ClaimName, a.formatCopyCommand(found.Trial.Name))
	case !outputdir.HasFiles(c.getLocalOutputPath(found)):
		return ""
	}
	return "Output directory: " + shortenPath(c.getLocalOutputPath(found)) + "\n"
}

// shortenPath makes a path that is in the working directory relative.
func shortenPath(path string) string {
	workingDirectory, _ := os.Getwd() // Without it, Rel fails.
	if relative, err := filepath.Rel(workingDirectory, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}

// finishPruning removes the directories that a local Experiment has pruned, since the cluster may end with this command
// before its controller has done so. It may update object.
func (a *app) finishPruning(ctx context.Context, c *cluster, object client.Object) {
	e, isExperiment := object.(*v1beta1.Experiment)
	if !isExperiment || !c.IsLocal {
		return
	}
	if err := c.removePendingOutputs(ctx, e); err != nil && ctx.Err() == nil {
		a.console.Printf("warning: not all pruned output directories of %s were removed: %v", e.Name, err)
	}
}

func (c *cluster) removePendingOutputs(ctx context.Context, e *v1beta1.Experiment) error {
	err := wait.PollUntilContextCancel(ctx, pruningPollInterval, true, func(ctx context.Context) (bool, error) {
		if e.Status.Outputs.KeepBest == e.Spec.Outputs.GetKeepBest() {
			return true, nil
		}
		return false, c.Get(ctx, client.ObjectKeyFromObject(e), e)
	})
	pending := indexset.ParseOrEmpty(e.Status.Outputs.PendingIndexes)
	if err != nil || len(pending) == 0 {
		return err
	}
	trials, err := c.ListTrials(ctx, e)
	subPathsByClaim := map[string][]string{}
	for _, trial := range trials {
		if output := trial.Spec.Output; output != nil && trial.Finished() && pending.Has(int(trial.Spec.Index)) {
			subPathsByClaim[output.ClaimName] = append(subPathsByClaim[output.ClaimName], output.SubPath)
		}
	}
	for claimName, subPaths := range subPathsByClaim {
		_, removeErr := outputdir.Remove(c.State.Path(local.VolumesDir, e.Namespace, claimName), subPaths)
		err = errors.Join(err, removeErr)
	}
	return err
}
