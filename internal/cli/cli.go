// Package cli is the regatta command. It is a plain client of the Kubernetes API, on a laptop as on a cluster.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kruntime "k8s.io/apimachinery/pkg/runtime"

	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/cli/progress"
	"github.com/regatta-ml/regatta/internal/kube/scheme"
	"github.com/regatta-ml/regatta/internal/workload"
)

// The exit statuses.
const (
	statusFailed      = 1
	statusUsageError  = 2
	statusInterrupted = 130
	statusBrokenPipe  = 141 // A shell reports this for a process that SIGPIPE has ended.
)

// Environment is what the command gets from the program that it is in.
type Environment struct {
	In       io.Reader
	Out, Err io.Writer
	// Validate returns what an API server would reject in an object of a built-in kind.
	Validate func(context.Context, *unstructured.Unstructured) problem.List
}

type app struct {
	Environment
	scheme  *kruntime.Scheme
	console *progress.Console
	// args is the command line, without the name of the program.
	args []string

	state, kubeconfig, context, namespace string
}

// Run executes a command line and returns its exit status. Cancelling ctx interrupts it.
func Run(ctx context.Context, env Environment, args []string) int {
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	env.Out, env.Err = watchPipe(env.Out, interrupt), watchPipe(env.Err, interrupt)
	a := &app{Environment: env, scheme: scheme.New(), console: progress.NewConsole(env.Err), args: args}
	root, hasParsedArgs := a.newRootCommand(), false
	root.PersistentPreRun = func(*cobra.Command, []string) { hasParsedArgs = true }
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	a.console.ClearLiveText()
	switch {
	case errors.Is(context.Cause(ctx), syscall.EPIPE):
		return statusBrokenPipe
	case err == nil:
		return 0
	case ctx.Err() != nil:
		return statusInterrupted
	case errors.Is(err, errWorkloadFailed):
		return statusFailed
	case !hasParsedArgs:
		a.console.Printf("%v\nSee %s --help.", err, command.CommandPath())
		return statusUsageError
	}
	a.console.Printf("%v", err)
	if errors.As(err, new(workload.UsageError)) {
		return statusUsageError
	}
	return statusFailed
}

// errWorkloadFailed is a workload's failure, which its result has already explained.
var errWorkloadFailed = errors.New("the workload failed")

func (a *app) newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "regatta",
		Short: "Train and tune from Kubernetes manifests, with or without a cluster",
		Long: `Regatta runs Kubeflow's training jobs, Katib Experiments, and Slurm and PBS scripts. Everything happens
on this machine, with its state in ./.regatta, unless --context or --kubeconfig names a cluster.

Exit status: 0 success, 1 the workload failed, 2 the input was refused, 130 interrupted.`,
		Example: `  regatta tune --param lr=log:1e-5..0.1 --minimize loss -- python train.py --lr {lr}
  regatta run manifest.yaml
  regatta ui`,
		Version:       getVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	pflag.CommandLine = pflag.NewFlagSet("", pflag.ContinueOnError) // Cobra would list the global flags of Kubernetes' packages.
	root.SetVersionTemplate("regatta {{.Version}}\n")
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.Err)
	flags := root.PersistentFlags()
	flags.StringVar(&a.state, "state", cmp.Or(os.Getenv("REGATTA_STATE"), ".regatta"), "local state `directory` (also REGATTA_STATE)")
	flags.StringVar(&a.kubeconfig, "kubeconfig", "", "use the cluster in this kubeconfig `file`")
	flags.StringVar(&a.context, "context", "", "use the cluster of this kubeconfig context")
	flags.StringVarP(&a.namespace, "namespace", "n", "", "namespace; without it, local names are looked up in all")
	addGroup := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	addGroup("Run", a.newTuneCommand(), a.newRunCommand(), a.newValidateCommand(), a.newConvertCommand())
	addGroup("Look", a.newGetCommand(), a.newWhyCommand(), a.newLogsCommand(), a.newTrialsCommand(), a.newBestCommand(),
		a.newCopyCommand(), a.newImportanceCommand(), a.newUICommand(), a.newReportCommand())
	addGroup("Control", a.newSuspendCommand(), a.newResumeCommand(), a.newAttachCommand(), a.newKillCommand(), a.newRetryCommand(),
		a.newDeleteCommand())
	addGroup("Clusters", a.newUpCommand(), a.newInstallCommand(), a.newUninstallCommand())
	root.AddCommand(a.newVersionCommand(), a.newBackgroundCommand())
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Example = `  source <(regatta completion bash)
  regatta completion zsh > "${fpath[1]}/_regatta"`
	_ = root.RegisterFlagCompletionFunc("context", func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
		config, _ := a.loadKubeconfig().RawConfig() // A shell cannot show an error.
		return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
	})
	return root
}

func (a *app) newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  regatta version",
		Args:    cobra.NoArgs,
		Run:     func(*cobra.Command, []string) { fmt.Fprintln(a.Out, "regatta", getVersion()) },
	}
}

func getVersion() string {
	version, kubernetes := "(devel)", "unknown"
	if info, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(info.Main.Version, version)
		for _, dep := range info.Deps {
			if dep.Path == "k8s.io/kubernetes" {
				kubernetes = dep.Version
			}
		}
	}
	return fmt.Sprintf("%s (Kubernetes %s, %s, %s/%s)", version, kubernetes, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
