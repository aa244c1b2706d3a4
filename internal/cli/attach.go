package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/cli/progress"
	"github.com/regatta-ml/regatta/internal/workload"
)

// sessionPollInterval is how often regatta attach checks that something still runs a local workload.
const sessionPollInterval = 500 * time.Millisecond

// errNoSession ends the watch of a workload that nothing runs.
var errNoSession = errors.New("no session runs the workload")

func (a *app) newAttachCommand() *cobra.Command {
	var output format
	cmd := a.newObjectCommand(&cobra.Command{
		Use:   "attach [NAME]",
		Short: "Watch an Experiment or a job that is running, and print its result",
		Long: `Attach shows the progress of a workload, or of the newest one, and then prints its result, with the exit status
of regatta run. It starts and stops nothing, so Ctrl-C only stops watching. If nothing is running the workload,
attach prints the results so far and exits with status 1.`,
		Example: `  regatta attach
  regatta attach tune
  regatta attach --context prod pytorchjob/bert`,
	}, workload.ListKinds(workload.RoleWorkload), func(ctx context.Context, c *cluster, object client.Object) error {
		return a.attachToWorkload(ctx, c, object, output)
	})
	output.addFlags(cmd, "the final object")
	return cmd
}

func (a *app) attachToWorkload(ctx context.Context, c *cluster, object client.Object, output format) error {
	if workload.GetStatus(object).IsDone {
		return a.printResults(ctx, c, []client.Object{object}, output)
	}
	watchCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	printer, interrupted := &workload.Printer{Printf: a.console.Printf}, make(chan client.Object, 1)
	root := object // A session runs a trial's job as a part of its Experiment.
	if c.IsLocal {
		marked, err := c.checkSession(ctx, object, printer)
		if err == nil {
			root, err = c.GetRoot(ctx, object)
		}
		if err != nil {
			return err
		}
		if workload.IsInterrupted(marked) {
			return a.reportInterruption(marked, root, output)
		}
		go func() {
			interrupted <- c.waitForInterruption(watchCtx, object, printer)
			cancel(errNoSession)
		}()
	}
	a.console.Printf("Watching %s. Ctrl-C only stops watching.", workload.GetTitle(object))
	final, err := progress.WatchUntilDone(watchCtx, &c.Cluster, a.console, object)
	switch {
	case err == nil:
		return a.printResults(ctx, c, []client.Object{final}, output)
	case ctx.Err() != nil:
		a.printInterruptHints(ctx, c, []client.Object{root})
	case errors.Is(context.Cause(watchCtx), errNoSession):
		return a.reportInterruption(<-interrupted, root, output)
	}
	return err
}

// checkSession prints the notes of the session that runs a local workload, and returns the workload marked if there is none.
func (c *cluster) checkSession(ctx context.Context, object client.Object, printer *workload.Printer) (client.Object, error) {
	sessions, err := c.ListSessions(ctx)
	if err != nil {
		return nil, err
	}
	session := sessions.Find(object)
	if session == nil {
		return c.MarkInterruption(ctx, object)
	}
	for _, note := range session.Notes {
		printer.PrintOnce(note, "note: "+note)
	}
	return object, nil
}

// waitForInterruption returns a local workload, marked, once nothing runs it. It returns nil if ctx ends first.
func (c *cluster) waitForInterruption(ctx context.Context, object client.Object, printer *workload.Printer) client.Object {
	for ticks := time.Tick(sessionPollInterval); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
		if marked, err := c.checkSession(ctx, object, printer); err == nil && workload.IsInterrupted(marked) {
			return marked
		}
	}
}

// reportInterruption prints the results so far of a marked workload, and returns an error with the command that resumes root.
func (a *app) reportInterruption(object, root client.Object, output format) error {
	if output == "" {
		if err := a.printText(workload.Adapt(object).Describe()); err != nil {
			return err
		}
	}
	if interruption, _ := workload.GetInterruption(object); interruption.Failure != "" {
		a.console.Printf("It stopped with this error: %s", interruption.Failure)
	}
	return fmt.Errorf("nothing is running %s, so there is nothing to watch; `%s` continues it",
		workload.GetTitle(object), a.formatCommand("resume", root))
}
