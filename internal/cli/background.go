package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/workload"
)

const (
	// backgroundCommand is the hidden subcommand of the process that --detach starts. That is an ordinary client with a session,
	// which inherits the submitter's context, so nothing of that has to be stored.
	backgroundCommand = "serve-detached"
	// reportDescriptor is the pipe to which the process writes a backgroundReport.
	reportDescriptor = 3
	// minIdlePollInterval is how often, at most, the process checks whether it is still needed.
	minIdlePollInterval = 500 * time.Millisecond
)

// backgroundRequest is the standard input of the background process, as JSON.
type backgroundRequest struct {
	Objects []corev1.ObjectReference `json:"objects"`
	Engine  *local.Engine            `json:"engine,omitempty"`
}

// backgroundReport means that the background process has opened its session, unless Error is set.
type backgroundReport struct {
	Error string `json:"error,omitempty"`
}

// runInBackground leaves stored workloads running with no command connected, and prints the commands to watch and stop them.
func (a *app) runInBackground(ctx context.Context, c *cluster, objects []client.Object, runtime *podRuntime) error {
	unfinished := a.selectUnfinished(objects)
	if !c.IsLocal {
		for _, object := range unfinished {
			a.console.Printf("`%s` shows the progress of %s.", a.formatCommand("attach", object), workload.GetTitle(object))
		}
		return nil
	}
	sessions, err := c.ListSessions(ctx)
	if err != nil {
		return err
	}
	var unserved []client.Object
	for _, object := range unfinished {
		if session := findDetachedSession(sessions, object); session != nil {
			a.printDetached(object, "is already running "+describeSession(session), session.PID)
		} else if workload.GetStatus(object).IsSuspended {
			a.console.Printf("%s is suspended; `%s` starts it.", workload.GetTitle(object), a.formatCommand("resume", object))
			if err := c.writeSessionRecord(object, runtime.engine, true); err != nil {
				return err
			}
		} else {
			unserved = append(unserved, object)
		}
	}
	if len(unserved) == 0 {
		return nil
	}
	pid, err := startBackgroundProcess(c.State, unserved, runtime.engine)
	if err != nil {
		return fmt.Errorf("starting the background process: %w", err)
	}
	a.console.Printf("Running on this machine: %s.", runtime)
	for _, object := range unserved {
		state := "is running " + describeSession(&local.Session{PID: pid, IsDetached: true})
		if session := sessions.Find(object); session != nil {
			state = fmt.Sprintf("is already running %s. The background process %d takes over if that ends first", describeSession(session), pid)
		}
		a.printDetached(object, state, pid)
	}
	return nil
}

func (a *app) printDetached(object client.Object, state string, pid int) {
	a.console.Printf("%s %s.\n  To watch it:  %s\n  To pause it:  %s\n  To stop it now, as Ctrl-C would:  kill %d",
		workload.GetTitle(object), state, a.formatCommand("attach", object), a.formatCommand("suspend", object), pid)
}

// startBackgroundProcess returns once a new process runs the pods of objects. The process has a session of its own, so it has
// no terminal, and it holds none of this command's file descriptors.
func startBackgroundProcess(state local.State, objects []client.Object, engine *local.Engine) (pid int, _ error) {
	request := backgroundRequest{Engine: engine}
	for _, object := range objects {
		reference := corev1.ObjectReference{Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID()}
		reference.SetGroupVersionKind(workload.GetKind(object).GroupVersionKind)
		request.Objects = append(request.Objects, reference)
	}
	input, err := json.Marshal(request)
	if err != nil {
		return 0, err
	}
	program, err := os.Executable()
	if err != nil {
		return 0, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer reader.Close()
	cmd := exec.Command(program, backgroundCommand, "--state", string(state)) //nolint:noctx // It must outlive this command.
	cmd.Stdin, cmd.ExtraFiles, cmd.SysProcAttr = bytes.NewReader(input), []*os.File{writer}, &syscall.SysProcAttr{Setsid: true}
	local.SetCloseOnExec()
	err = cmd.Start()
	writer.Close()
	if err != nil {
		return 0, err
	}
	var report backgroundReport
	if err := json.NewDecoder(reader).Decode(&report); err != nil {
		return 0, fmt.Errorf("it exited before it was ready: %w", errors.Join(err, cmd.Wait()))
	}
	if report.Error != "" {
		return 0, errors.New(report.Error)
	}
	return cmd.Process.Pid, nil
}

func (a *app) newBackgroundCommand() *cobra.Command {
	return &cobra.Command{
		Use:     backgroundCommand,
		Short:   "Run the workloads that --detach names on standard input",
		Example: "  regatta " + backgroundCommand + " --state .regatta < request.json",
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var request backgroundRequest
			if err := json.NewDecoder(a.In).Decode(&request); err != nil {
				return workload.UsageErrorf("only --detach starts %s: %w", backgroundCommand, err)
			}
			signal.Ignore(syscall.SIGHUP)
			local.SetCloseOnExec()
			reports := os.NewFile(reportDescriptor, "report")
			err := a.withCluster(cmd.Context(), false, func(ctx context.Context, c *cluster) error {
				if err := c.serveUntilIdle(ctx, request, func() { sendBackgroundReport(reports, backgroundReport{}) }); err != nil {
					return err
				}
				objects, _, err := c.readWorkloads(ctx, request.Objects)
				for _, object := range objects {
					a.finishPruning(ctx, c, object)
				}
				return err
			})
			if err != nil {
				sendBackgroundReport(reports, backgroundReport{Error: err.Error()})
			}
			return err
		},
	}
}

// sendBackgroundReport closes the pipe, so only its first call has an effect.
func sendBackgroundReport(pipe io.WriteCloser, report backgroundReport) {
	_ = json.NewEncoder(pipe).Encode(report) // The work continues even if the submitter has been killed.
	pipe.Close()
}

// serveUntilIdle runs the pods of the requested workloads until each has finished, been deleted or been suspended.
func (c *cluster) serveUntilIdle(ctx context.Context, request backgroundRequest, onReady func()) error {
	c.local.IsDetached = true
	objects, _, err := c.readWorkloads(ctx, request.Objects)
	for isIdle := false; err == nil && !isIdle; {
		if err := c.openSession(ctx, request.Engine, objects, false); err != nil {
			return err
		}
		onReady()
		if err := c.waitUntilIdle(ctx, request.Objects); err != nil {
			return err
		}
		c.closeSessionFiles(nil)
		if err := c.local.EndSession(ctx); err != nil {
			return err
		}
		// A command that resumes or extends a workload first edits it and then looks for a session. This process first ends its
		// session and then looks for an edit, so at least one of the two runs the workload.
		objects, isIdle, err = c.readWorkloads(ctx, request.Objects)
	}
	return err
}

// waitUntilIdle returns an error only if ctx ends, since a failed read is no reason to stop the work.
func (c *cluster) waitUntilIdle(ctx context.Context, references []corev1.ObjectReference) error {
	for {
		startedAt := time.Now()
		if _, isIdle, err := c.readWorkloads(ctx, references); err == nil && isIdle {
			return nil
		}
		select {
		case <-time.After(min(max(minIdlePollInterval, 50*time.Since(startedAt)), 10*minIdlePollInterval)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// readWorkloads returns those of the referenced workloads that still exist, and whether none of them has a pod to run.
func (c *cluster) readWorkloads(ctx context.Context, references []corev1.ObjectReference) (objects []client.Object, areIdle bool, _ error) {
	areIdle = true
	for _, reference := range references {
		object, err := c.GetObject(ctx, reference.GroupVersionKind(), client.ObjectKey{Namespace: reference.Namespace, Name: reference.Name})
		if apierrors.IsNotFound(err) || err == nil && object.GetUID() != reference.UID {
			continue
		} else if err != nil {
			return nil, false, err
		}
		isIdle, err := c.IsIdle(ctx, object)
		if err != nil {
			return nil, false, err
		}
		objects, areIdle = append(objects, object), areIdle && isIdle
	}
	return objects, areIdle, nil
}
