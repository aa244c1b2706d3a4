package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/text/shell"
	"github.com/regatta-ml/regatta/internal/workload"
)

type resumeOptions struct {
	workload.ResumeOptions
	output    format
	runtime   podRuntime
	directory string
	// isDetached is the value of --detach, and hasDetachFlag is true if that was given.
	isDetached, hasDetachFlag bool
	// editMessage describes the edit in Edited, and is printed once that is stored.
	editMessage string
}

func (a *app) newResumeCommand() *cobra.Command {
	var opts resumeOptions
	cmd := a.newObjectCommand(&cobra.Command{
		Use:   "resume [NAME]",
		Short: "Continue an interrupted or suspended Experiment or job",
		Long: `Resume continues a workload, or the newest one, as the command that started it would: in that command's directory,
with its runtime, and with any edits to the code. The environment is this shell's, so activate the same virtualenv.
Resume starts nothing if a program or a variable that the workload used is no longer the same.

If a cluster or another command is running the workload, resume only ends its suspension, and returns.`,
		Example: `  regatta resume
  regatta resume tune --detach
  regatta resume tune --state ~/project/.regatta
  regatta resume --context prod pytorchjob/bert`,
		PreRunE: func(cmd *cobra.Command, _ []string) error { return opts.complete(cmd, a) },
	}, workload.ListKinds(workload.RoleWorkload), func(ctx context.Context, c *cluster, object client.Object) error {
		return a.resumeWorkload(ctx, c, object, &opts)
	})
	opts.addFlags(cmd)
	return cmd
}

func (o *resumeOptions) addFlags(cmd *cobra.Command) {
	o.output.addFlags(cmd, "the final object")
	o.runtime.addFlags(cmd)
	flags := cmd.Flags()
	runtimeFlag := flags.Lookup("runtime")
	runtimeFlag.DefValue, runtimeFlag.Usage = "", runtimeFlag.Usage+" (default the original command's)"
	flags.BoolVar(&o.isDetached, "detach", false, "continue in the background, as detached work that was suspended does by default")
	flags.StringVar(&o.directory, "directory", "", "continue in this working `directory` (default the original command's)")
	flags.BoolVar(&o.AcceptsEnvironment, "force", false, "continue although the environment differs from the original command's")
	flags.BoolVar(&o.KeepResults, "keep-results", false, "rank a search's earlier trials although its code has changed since")
}

func (o *resumeOptions) complete(cmd *cobra.Command, a *app) error {
	o.hasDetachFlag = cmd.Flags().Changed("detach")
	if a.isRemote() && o.directory != "" {
		return workload.UsageErrorf("--directory is for this machine; leave it out, or leave out --context and --kubeconfig")
	}
	return o.runtime.check(cmd.Context(), a)
}

func (a *app) resumeWorkload(ctx context.Context, c *cluster, object client.Object, opts *resumeOptions) error {
	if workload.GetStatus(object).IsDone {
		return a.runInForeground(ctx, c, []client.Object{object}, &opts.runtime, opts.output)
	}
	if !c.IsLocal {
		if err := c.submitter.SetSuspended(ctx, object, false); err != nil {
			return err
		}
		return a.printResumed(object, opts.output)
	}
	root, err := c.GetRoot(ctx, object)
	if err != nil {
		return err
	}
	wasSuspended := workload.GetStatus(object).IsSuspended
	session, err := c.resumeInSession(ctx, object, root)
	switch {
	case err != nil:
		return err
	case session != nil && wasSuspended:
		return a.printResumed(object, opts.output)
	case session != nil:
		a.console.Printf("%s is already running %s; `%s` shows its progress.",
			workload.GetTitle(object), describeSession(session), a.formatCommand("attach", object))
		if opts.output != "" {
			return a.printObjects(opts.output, []client.Object{object}, false)
		}
		return nil
	case metav1.GetControllerOf(object) != nil:
		return workload.UsageErrorf("%s belongs to %s; `%s` continues that",
			workload.GetTitle(object), workload.GetTitle(root), a.formatCommand("resume", root))
	}
	return a.continueWorkload(ctx, c, object, opts, wasSuspended)
}

// resumeInSession ends the suspension of an object if a session runs its root, and returns that session or nil.
func (c *cluster) resumeInSession(ctx context.Context, object, root client.Object) (*local.Session, error) {
	sessions, err := c.ListSessions(ctx)
	if err != nil || sessions.Find(root) == nil {
		return nil, err
	}
	if err := c.submitter.SetSuspended(ctx, object, false); err != nil {
		return nil, err
	}
	sessions, err = c.ListSessions(ctx) // A background process may have ended its session before it could see the edit.
	return sessions.Find(root), err
}

func (a *app) printResumed(object client.Object, output format) error {
	if output != "" {
		return a.printObjects(output, []client.Object{object}, false)
	}
	_, err := fmt.Fprintln(a.Out, workload.GetTitle(object), "resumed")
	return err
}

// continueWorkload runs a local workload that has no session. It changes nothing unless the workload can run here.
func (a *app) continueWorkload(ctx context.Context, c *cluster, object client.Object, opts *resumeOptions, wasSuspended bool) error {
	record := a.loadSessionRecord(c, object)
	if !opts.runtime.isSet() && record.Engine != "" {
		opts.runtime.name = runtimeContainer
		if err := opts.runtime.findEngine(ctx, record.Engine); err != nil {
			return err
		}
	}
	directory, err := filepath.Abs(cmp.Or(opts.directory, c.State.FindDirectory(record)))
	if err != nil {
		return err
	}
	shellDirectory, _ := os.Getwd() // It may have been deleted.
	if err := enterDirectory(directory); err != nil {
		return workload.UsageErrorf("%s cannot continue in its working directory: %w; if that was moved, give its path with --directory",
			workload.GetTitle(object), err)
	}
	opts.UsesImages = opts.runtime.usesImages()
	if !opts.UsesImages && !opts.AcceptsEnvironment {
		submitter, err := local.GetDirectoryAndEnvironment()
		if err != nil {
			return err
		}
		if problems := submitter.ListUnmetRequirements(record.Requirements); len(problems) > 0 {
			return newEnvironmentError(object, problems)
		}
	}
	resumed, err := c.submitter.Resume(ctx, object, &a.newLoader().Environment, opts.ResumeOptions)
	if errors.Is(err, workload.ErrEnvironmentChanged) {
		return newEnvironmentError(object, []string{err.Error()})
	} else if err != nil {
		return err
	}

	a.console.Printf("Resuming %s in %s.", workload.GetTitle(object), shell.Quote(directory))
	if opts.editMessage != "" {
		a.console.Printf("%s", opts.editMessage)
	}
	objects, wasDetached := []client.Object{resumed}, wasSuspended && record.IsDetached
	if opts.isDetached || wasDetached && !opts.hasDetachFlag {
		if err := a.runInBackground(ctx, c, objects, &opts.runtime); err != nil {
			return err
		}
		return a.printResumed(resumed, opts.output)
	}
	if err := a.watchWorkloads(ctx, c, objects, &opts.runtime); err != nil {
		return err
	}
	_ = enterDirectory(shellDirectory) // The result has paths that are relative to the working directory, and is printed in any case.
	return a.printResults(ctx, c, objects, opts.output)
}

func newEnvironmentError(object client.Object, problems []string) error {
	return workload.UsageErrorf("%s was not resumed, because this environment differs from the one that it ran in:\n  %s\n"+
		"Restore that environment, for example by activating its virtualenv, or add --force to continue in this one.",
		workload.GetTitle(object), strings.Join(problems, "\n  "))
}

// loadSessionRecord returns a workload's record. For one that kubectl or an earlier release submitted, it returns what can be inferred.
func (a *app) loadSessionRecord(c *cluster, object client.Object) local.SessionRecord {
	if record, err := c.State.ReadSessionRecord(object.GetUID()); err == nil {
		return record
	}
	if stored, err := c.State.ReadContext(object.GetUID()); err == nil {
		requirements := stored.FindRequirements(workload.ListCommands(object))
		return local.SessionRecord{Dir: stored.Dir, StatePath: stored.StatePath, IsDetached: true, Requirements: requirements}
	}
	a.console.Printf("warning: the command that started %s is not recorded, so this environment cannot be checked against it; "+
		"give --directory or --runtime if the following is wrong", workload.GetTitle(object))
	if e, isExperiment := object.(*v1beta1.Experiment); isExperiment && e.Spec.Code != nil {
		return local.SessionRecord{Dir: []byte(e.Spec.Code.Directory), Requirements: local.Requirements{Scripts: e.Spec.Code.Files}}
	}
	return local.SessionRecord{Dir: []byte(".")}
}

// enterDirectory changes this process's working directory, which the pods of its session inherit.
func enterDirectory(directory string) error {
	if err := os.Chdir(directory); err != nil {
		return err
	}
	return os.Setenv("PWD", directory)
}
