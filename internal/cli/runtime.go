package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/workload"
)

const (
	runtimeProcess   = "process"
	runtimeContainer = "container"
)

// podRuntime is how the local node runs containers.
type podRuntime struct {
	name   string
	isSet  func() bool
	engine *local.Engine // The method check sets it if pods use images.
}

func (r *podRuntime) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&r.name, "runtime", runtimeProcess,
		"`how` pods run on this machine: process, or container for their images, through Docker or Podman")
	r.isSet = func() bool { return cmd.Flags().Changed("runtime") }
	completeFlag(cmd, "runtime", runtimeProcess, runtimeContainer)
}

// check rejects, before anything is submitted, a runtime that cannot be used.
func (r *podRuntime) check(ctx context.Context, a *app) error {
	switch {
	case !r.isSet():
		return nil
	case r.name != runtimeProcess && r.name != runtimeContainer:
		return workload.UsageErrorf("--runtime %q is unknown; use %s or %s", r.name, runtimeProcess, runtimeContainer)
	case a.isRemote():
		return workload.UsageErrorf("--runtime is for this machine, and a cluster always uses images; " +
			"leave it out, or leave out --context and --kubeconfig")
	case !r.usesImages():
		return nil
	}
	return r.findEngine(ctx, "")
}

// findEngine sets r.engine. program is the engine that the workload has used before, or is empty.
func (r *podRuntime) findEngine(ctx context.Context, program string) (err error) {
	r.engine, err = local.FindEngineNamed(ctx, program)
	if err != nil && ctx.Err() == nil {
		return workload.UsageErrorf("--runtime container needs Docker or Podman, but %v; install or start one, or name its program in %s",
			err, local.EngineVariable)
	}
	return ctx.Err()
}

// usesImages reports whether containers run in their images.
func (r *podRuntime) usesImages() bool { return r.name == runtimeContainer }

// String describes how commands run, as the end of a sentence.
func (r *podRuntime) String() string {
	if r.engine != nil {
		return "containers run in their images, through " + r.engine.String()
	}
	return "commands run as processes here, and images are not used"
}

// serve opens the session that runs the pods of objects or, with servesUnattached, those that no regatta run has submitted.
func (r *podRuntime) serve(ctx context.Context, a *app, c *cluster, objects []client.Object, servesUnattached bool) error {
	if err := c.openSession(ctx, r.engine, objects, servesUnattached); err != nil {
		return err
	}
	a.forwardJobControl(ctx, c.local)
	return nil
}

// forwardJobControl stops and continues the command's pods with the command, until ctx ends. They are in the cluster's
// session, so the terminal's Ctrl-Z does not reach them.
func (a *app) forwardJobControl(ctx context.Context, connection *local.Connection) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTSTP, syscall.SIGCONT)
	go func() {
		defer signal.Stop(signals)
		for {
			select {
			case received := <-signals:
				isStop := received == syscall.SIGTSTP
				_ = connection.SetStopped(isStop) // A closed connection ends the command by itself.
				if isStop && len(signals) == 0 {
					a.console.ClearLiveText()
					// Once Go handles SIGTSTP, the signal's default action cannot be restored.
					_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
				}
			case <-ctx.Done():
				return
			}
		}
	}()
}
