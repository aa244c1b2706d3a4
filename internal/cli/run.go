package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/regatta-ml/regatta/internal/cli/tunespec"
	"github.com/regatta-ml/regatta/internal/manifest"
	"github.com/regatta-ml/regatta/internal/submit"
	"github.com/regatta-ml/regatta/internal/workload"
)

var batchDirectivePattern = regexp.MustCompile(`(?m)^#(?:SBATCH|PBS)\b`)

// runArguments holds the command line of regatta run.
type runArguments struct {
	run    runOptions
	pod    tunespec.PodOptions
	name   string
	dryRun bool
	// commandFlags holds the flags that apply only to a command.
	commandFlags *pflag.FlagSet
	// isCommand is true if the positional arguments are a command, and false if they are paths.
	isCommand bool
}

func (a *app) newRunCommand() *cobra.Command {
	opts := &runArguments{}
	cmd := &cobra.Command{
		Use:   "run [flags] {FILE... | -- COMMAND...}",
		Short: "Run a command, manifests or batch scripts, show their progress and print the result",
		Long: `Run applies manifests and waits for each Experiment and job in them. Locally, containers run as
processes in this directory and environment, or with --runtime container in their images, and only for
as long as this command does. Running the same manifest again continues where it stopped, or shows
its result if it has finished.

After --, it runs a command with no manifest, and with --nodes on several nodes. The same command again
continues an unfinished run of the same code, and is otherwise a new run.`,
		Example: `  regatta run tune.yaml
  regatta run --replace tune.yaml       # discard the earlier run and start over
  regatta run --context prod --queue gpus tune.yaml
  regatta run --runtime container job.yaml
  regatta run sweep.sh                  # a script with #SBATCH or #PBS lines
  regatta run -o json - < tune.yaml
  regatta run --nodes 3 -- python train.py
  regatta run --context prod --image pytorch/pytorch --code . --nodes 2 --gpus 4 \
    --volume datasets:/data:ro --secret wandb -- python train.py --data /data`,
		DisableFlagsInUseLine: true,
		Args:                  func(cmd *cobra.Command, args []string) error { return opts.complete(cmd, args, a.isRemote()) },
		RunE: func(cmd *cobra.Command, args []string) error {
			if opts.isCommand {
				return a.runCommand(cmd.Context(), args, opts)
			}
			return a.runFiles(cmd.Context(), args, opts)
		},
	}
	cmd.Flags().SortFlags = false
	opts.run.addFlags(cmd)
	cmd.Flags().BoolVar(&opts.run.RerunFailed, "rerun-failed", false,
		"run an Experiment's failed trials or an array's failed elements again, with the script or template as it is now")
	cmd.MarkFlagsMutuallyExclusive("replace", "rerun-failed")
	cmd.Flags().BoolVar(&opts.dryRun, "dry-run", false, "print the manifest, and run nothing")
	addCodeFlags(cmd, &opts.pod, "on a cluster or with --runtime container, run a command, a batch script or a JobTemplate in this `image`")
	opts.commandFlags = newCommandPodFlags(&opts.pod)
	opts.commandFlags.StringVar(&opts.name, "name", "", "the `name` of a command's job (default the script's, with a digest of the job)")
	cmd.Flags().AddFlagSet(opts.commandFlags)
	return cmd
}

// complete decides whether args are a command or paths, and checks the flags against that.
func (o *runArguments) complete(cmd *cobra.Command, args []string, isRemote bool) error {
	o.pod.SetTarget(isRemote, o.run.runtime.usesImages())
	var commandFlag string
	o.commandFlags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			commandFlag = cmp.Or(commandFlag, flag.Name)
		}
	})
	dashIndex := cmd.ArgsLenAtDash()
	hasCommand := dashIndex >= 0 && dashIndex < len(args) && (commandFlag != "" || !isManifestPath(args[dashIndex]))
	o.isCommand = hasCommand
	switch {
	case len(args) == 0:
		return errors.New("regatta run takes one or more files or directories, or - for standard input, or a command after --")
	case hasCommand && dashIndex > 0:
		return fmt.Errorf("%q is neither a flag nor after --; give either files or a command, and put a value with spaces in quotes", args[0])
	case hasCommand && (o.run.RerunFailed || o.run.KeepResults):
		return errors.New("--rerun-failed and --keep-results do not apply to a command, which runs again by itself once it has finished")
	case hasCommand:
		return o.pod.CheckPodFlags()
	case !pathExists(args[0]) && isProgram(args[0]):
		return fmt.Errorf("there is no file %q; to run that program, put -- before it", args[0])
	case commandFlag != "":
		return fmt.Errorf("--%s applies to a command after --; a manifest or a batch script sets that by itself", commandFlag)
	}
	return nil
}

func pathExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// isManifestPath reports whether an argument after -- is a file to load, where -- only ends the flags, and not a program.
func isManifestPath(path string) bool {
	info, err := os.Stat(path)
	isDirectory := err == nil && info.IsDir() && !isProgram(path)
	if path == "-" || isDirectory || slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(path)) {
		return true
	}
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	_, text, err := manifest.ReadText(path, nil)
	return err == nil && batchDirectivePattern.Match(text)
}

func (a *app) runFiles(ctx context.Context, paths []string, opts *runArguments) error {
	loader := a.newLoader()
	if !opts.pod.UsesImage {
		loader.WorkingDirectory = opts.pod.CodeDirectory
	}
	inputs, err := loader.LoadFiles(ctx, paths, a.In)
	if err != nil {
		return err
	}
	if err := submit.SetImage(inputs, opts.pod.Image); err != nil {
		return err
	}
	return a.runOrPrint(ctx, inputs, opts.pod, opts.run, opts.dryRun)
}

func (a *app) runCommand(ctx context.Context, command []string, opts *runArguments) error {
	job, err := opts.pod.NewCommandJob(opts.name, command)
	if err != nil {
		return workload.UsageError{Err: err}
	}
	inputs, err := a.newLoader().LoadObject(ctx, "regatta run", job)
	if err != nil {
		return err
	}
	in := inputs[0]
	in.IsRepeatable, opts.run.IsFromFlags = opts.name == "", true
	if !opts.pod.UsesImage {
		code, err := in.DescribeLocalCode(ctx)
		if err != nil {
			return err
		}
		if code != nil {
			in.CodeDigest = code.Digest
		}
	}
	return a.runOrPrint(ctx, inputs, opts.pod, opts.run, opts.dryRun)
}

// runOrPrint gives inputs the code that pod names, and runs them or, if isDryRun is true, prints their manifest.
func (a *app) runOrPrint(ctx context.Context, inputs []*workload.Input, pod tunespec.PodOptions, opts runOptions, isDryRun bool) error {
	switch {
	case pod.SendsCode():
		if err := a.attachCode(ctx, inputs, pod.CodeDirectory, isDryRun); err != nil {
			return err
		}
	case pod.UsesImage && opts.IsFromFlags:
		inputs[0].NoteLocalScripts()
	}
	if !isDryRun {
		return a.runInputs(ctx, inputs, opts)
	}
	if err := submit.SetQueueLabel(inputs, opts.queue); err != nil {
		return err
	}
	for i, in := range inputs {
		if opts.IsFromFlags {
			in.Object.SetNamespace(a.namespace)
		}
		if i > 0 {
			fmt.Fprintln(a.Out, "---")
		}
		if err := encode(a.Out, cmp.Or(opts.output, "yaml"), in.Object.Object); err != nil {
			return err
		}
	}
	return nil
}
