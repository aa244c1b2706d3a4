package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/text/shell"
	"github.com/regatta-ml/regatta/internal/workload"
)

// reserveInputs keeps local workloads from reading as interrupted between their creation and the start of their session.
func (c *cluster) reserveInputs(ctx context.Context, inputs []*workload.Input) error {
	if !c.IsLocal {
		return nil
	}
	var keys []local.ObjectKey
	for _, in := range inputs {
		if in.IsWorkload() {
			keys = append(keys, inspect.GetObjectKey(in.Object))
		}
	}
	return c.local.Reserve(ctx, keys)
}

// openSession has the local cluster run the pods of objects in this process's context, and records that for regatta resume.
// If another command runs one of them, that one keeps its pods and its record, and this session takes over when it ends.
func (c *cluster) openSession(ctx context.Context, engine *local.Engine, objects []client.Object, servesUnattached bool) error {
	sessions, err := c.ListSessions(ctx)
	if err != nil {
		return err
	}
	var served []metav1.Object
	for _, object := range objects {
		served = append(served, object)
		if _, err := c.State.ReadSessionRecord(object.GetUID()); err != nil || sessions.Find(object) == nil {
			if err := c.writeSessionRecord(object, engine, c.local.IsDetached); err != nil {
				return err
			}
		}
		// This command's context replaces one that an earlier release stored.
		if err := c.State.RemoveContext(object.GetUID()); err != nil {
			return err
		}
		file, err := c.State.OpenSessionFile(ctx, object.GetUID())
		if err != nil {
			return err
		}
		c.sessionFiles = append(c.sessionFiles, file)
	}
	return c.local.ServeWith(ctx, engine, served, servesUnattached)
}

func (c *cluster) writeSessionRecord(object client.Object, engine *local.Engine, isDetached bool) error {
	submitter, err := local.GetDirectoryAndEnvironment()
	if err != nil {
		return err
	}
	record := local.SessionRecord{Dir: submitter.Dir, IsDetached: isDetached}
	if engine != nil {
		record.Engine = engine.Program
	} else {
		record.Requirements = submitter.FindRequirements(workload.ListCommands(object))
	}
	return c.State.WriteSessionRecord(object.GetUID(), record)
}

// closeSessionFiles records the end of this command's session. failure is nil unless the user has to act before the work can continue.
func (c *cluster) closeSessionFiles(failure error) {
	for _, file := range c.sessionFiles {
		_ = file.Close(failure) // The work reads as interrupted without it.
	}
	c.sessionFiles = nil
}

// describeSession returns where a session runs, as the end of a sentence.
func describeSession(session *local.Session) string {
	switch {
	case session.IsDetached:
		return fmt.Sprintf("in the background, in process %d", session.PID)
	case session.IsDefault:
		return "under regatta up"
	}
	return fmt.Sprintf("under another command, process %d", session.PID)
}

// printRunner prints what runs the pods of local workloads that this command is about to watch.
func (a *app) printRunner(ctx context.Context, c *cluster, objects []client.Object, runtime *podRuntime) error {
	sessions, err := c.ListSessions(ctx)
	if err != nil {
		return err
	}
	runsPods := false
	for _, object := range objects {
		if session := sessions.Find(object); session != nil {
			a.console.Printf("%s is already running %s. This command watches it, and takes over if that ends first.",
				workload.GetTitle(object), describeSession(session))
		} else {
			runsPods = true
		}
	}
	if runsPods {
		a.console.Printf("Running on this machine: %s.", runtime)
	}
	return nil
}

// printInterruptHints prints how to continue or watch each unfinished workload, if the user has interrupted the command.
func (a *app) printInterruptHints(ctx context.Context, c *cluster, objects []client.Object) {
	const timeout = 2 * time.Second
	if ctx.Err() == nil || errors.As(context.Cause(ctx), new(sessionError)) {
		return
	}
	var sessions local.Sessions
	if c.IsLocal {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
		defer cancel()
		sessions, _ = c.ListSessions(ctx) // A cluster that has stopped runs nothing.
	}
	for _, object := range objects {
		title, attach := workload.GetTitle(object), a.formatCommand("attach", object)
		switch session := sessions.Find(object); {
		case workload.GetStatus(object).IsDone:
		case !c.IsLocal:
			a.console.Printf("Stopped watching. %s keeps running on the cluster; `%s` watches it again.", title, attach)
		case session != nil:
			a.console.Printf("Stopped watching. %s keeps running %s; `%s` watches it again.", title, describeSession(session), attach)
		default:
			a.console.Printf("Interrupted. Finished work is kept, and `%s` or the same command continues.", a.formatCommand("resume", object))
		}
	}
}

// formatCommand returns the command line that applies a subcommand to an object, with this command's choice of cluster.
func (a *app) formatCommand(subcommand string, object client.Object) string {
	words := []string{"regatta", subcommand, object.GetName()}
	for _, flag := range [][2]string{{"--kubeconfig", a.kubeconfig}, {"--context", a.context}} {
		if flag[1] != "" {
			words = append(words, flag[0], shell.Quote(flag[1]))
		}
	}
	if !a.isRemote() && a.state != cmp.Or(os.Getenv("REGATTA_STATE"), ".regatta") {
		words = append(words, "--state", shell.Quote(a.state))
	}
	needsNamespace := a.namespace != "" || a.isRemote() && object.GetNamespace() != a.getDefaultNamespace()
	if needsNamespace {
		words = append(words, "-n", object.GetNamespace())
	}
	return strings.Join(words, " ")
}

// findDetachedSession returns the session of the background process that runs a workload, or nil.
func findDetachedSession(sessions local.Sessions, object client.Object) *local.Session {
	return slices.DeleteFunc(slices.Clone(sessions), func(session local.Session) bool { return !session.IsDetached }).Find(object)
}
