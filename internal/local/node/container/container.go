package container

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/regatta-ml/regatta/internal/local/hostproc"
	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
	"github.com/regatta-ml/regatta/internal/local/node/podruntime"
)

const (
	// watchdogScript removes a container when its standard input closes. The cluster process holds the other end, so that
	// happens however the cluster dies.
	watchdogScript = `read _; exec "$@"`

	minStartPollInterval = 100 * time.Millisecond
	// killTimeout keeps an engine that hangs from blocking the pod indefinitely.
	killTimeout = 10 * time.Second
)

// engineContainer implements podruntime.Container.
type engineContainer struct {
	*config
	engine            *Engine
	name              string
	watchdog          *exec.Cmd
	parentDeathWriter *os.File  // Closing it makes the watchdog remove the container.
	client            *exec.Cmd // It is attached to the container's output.
	output            *podruntime.Output
	state             engineState

	clientExited, stopRequested podruntime.Latch
	terminateOnce, killOnce     sync.Once
	hasExited                   atomic.Bool
	isPaused                    bool
}

// engineState is the state of a container as the engine's inspect command prints it.
type engineState struct {
	Status    string
	ExitCode  int32
	OOMKilled bool
	StartedAt time.Time
}

func (s engineState) isExited() bool { return s.Status == "exited" || s.Status == "stopped" }

func (e *Engine) newContainer(config *config) *engineContainer {
	return &engineContainer{config: config, engine: e, name: namePrefix + e.Supervisor.NewID(), stopRequested: podruntime.NewLatch()}
}

func (c *engineContainer) GetIDs() (containerID, imageID string) {
	return "container://" + c.name, c.image.ID
}

func (c *engineContainer) Start(ctx context.Context, log io.Writer) error {
	// The watchdog starts first, so that there is no moment at which a kill of the cluster would leave the container behind.
	if err := c.startWatchdog(); err != nil {
		return err
	}
	err := c.create(ctx)
	if err == nil {
		err = c.startAttached(ctx)
	}
	if err == nil {
		go c.output.CopyTo(log, c)
		return nil
	}
	c.remove()
	// Kubernetes and Docker create a missing working directory. Podman does not, and cannot be queried for it beforehand.
	if !c.lacksWorkingDir && strings.Contains(err.Error(), fmt.Sprintf("workdir %q does not exist", c.getWorkingDir())) {
		c.lacksWorkingDir, c.name = true, c.name+"-again"
		return c.Start(ctx, log)
	}
	return err
}

func (c *engineContainer) startWatchdog() error {
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reader.Close()
	c.parentDeathWriter, c.watchdog = writer, &exec.Cmd{
		Path: "/bin/sh", Args: slices.Concat([]string{"sh", "-c", watchdogScript, "sh", c.engine.Program}, getRemoveArguments(c.name)),
		Env: podconfig.FormatEnv(c.engine.Env), Dir: "/", Stdin: reader, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err = hostproc.Start(c.watchdog); err != nil {
		writer.Close()
	}
	return err
}

// remove starts the container's removal, which delays the end of the session but not the recording of the exit.
func (c *engineContainer) remove() (removed podruntime.Latch) {
	removed, watchdog, name := podruntime.NewLatch(), c.watchdog, c.name
	c.parentDeathWriter.Close()
	c.engine.Removals.Go(func() {
		defer removed.Set()
		if err := watchdog.Wait(); err != nil {
			klog.ErrorS(err, "Failed to remove a container", "name", name)
		}
	})
	return removed
}

func (c *engineContainer) create(ctx context.Context) error {
	var mountSources []string
	for _, mount := range c.mounts {
		source, err := mount.resolveSource()
		if err != nil {
			return fmt.Errorf("the mount %s: %w", mount.target, err)
		}
		mountSources = append(mountSources, source)
	}
	envFile, inherited, err := splitEnvironment(c.env)
	if err != nil {
		return err
	}
	envPath := filepath.Join(c.scratchDir, "env")
	if err := errors.Join(os.RemoveAll(c.getOOMPath()), podconfig.WriteFile(envPath, []byte(envFile), 0o700, 0o600)); err != nil {
		return err
	}
	defer podconfig.RemoveAll(envPath)
	args := []string{"create", "--name=" + c.name, "--label=" + c.engine.getStateLabel(), "--env-file=" + envPath}
	for name := range inherited {
		args = append(args, "--env="+name)
	}
	_, err = c.engine.runCommand(ctx, append(args, c.getCreateArguments(c.engine.Engine, mountSources)...), func(cmd *exec.Cmd) {
		cmd.Env = append(cmd.Env, podconfig.FormatEnv(inherited)...)
		cmd.Stdin = c.parentDeathWriter // The client never reads it, but keeps the watchdog waiting until the container exists.
	})
	return err
}

// startAttached starts the container. Until that is known to have succeeded, the output may be the engine's error message.
func (c *engineContainer) startAttached(ctx context.Context) error {
	output, writer, err := podruntime.NewOutput()
	if err != nil {
		return err
	}
	c.output, c.client, c.clientExited = output, c.engine.newCommand(ctx, "start", "--attach", c.name), podruntime.NewLatch()
	c.client.Stdout, c.client.Stderr, c.client.Dir = writer, writer, c.scratchDir
	if err = errors.Join(hostproc.Start(c.client), writer.Close()); err != nil {
		output.Pipe.Close()
		return err
	}
	go func() {
		_ = c.client.Wait() // The exit code comes from inspect.
		c.clientExited.Set()
	}()
	deadline := time.Now().Add(engineTimeout)
	for interval, isLastPoll := minStartPollInterval, false; !isLastPoll; interval += interval / 4 {
		isLastPoll = c.clientExited.Wait(interval) || time.Now().After(deadline)
		if err = c.refreshState(ctx); err == nil && c.state.StartedAt.Unix() > 0 {
			return nil
		}
	}
	c.killClient()
	defer output.Pipe.Close()
	_ = output.Pipe.SetReadDeadline(time.Now().Add(time.Second)) // Without a deadline, the read ends when the pipe closes.
	text, _ := io.ReadAll(output.Pipe)
	return c.engine.parseError(string(text), errors.Join(errors.New("the container did not start"), err))
}

func (c *engineContainer) killClient() {
	_ = c.client.Process.Kill() // It fails only if the client has exited.
	<-c.clientExited.Done
}

func (c *engineContainer) refreshState(ctx context.Context) error {
	output, err := c.engine.runCommand(ctx, []string{"container", "inspect", "--format", "{{json .State}}", c.name})
	if err != nil {
		return err
	}
	return json.Unmarshal(output, &c.state)
}

// getOOMPath returns the only evidence of an OOM kill under some versions of Podman: a file in its monitor's working directory.
func (c *engineContainer) getOOMPath() string { return filepath.Join(c.scratchDir, "oom") }

// SetPaused needs no lock, because only the pod's state machine calls it.
func (c *engineContainer) SetPaused(isPaused bool) {
	if c.isPaused == isPaused {
		return
	}
	c.isPaused = isPaused
	command := "unpause"
	if isPaused {
		command = "pause"
	}
	if _, err := c.engine.runCommand(context.Background(), []string{command, c.name}); err != nil && !c.clientExited.IsSet() {
		c.engine.Note(fmt.Sprintf("%v could not %s a container: %v", c.engine.Engine, command, err))
	}
}

func (c *engineContainer) Stop(kill bool) bool {
	wasRunning := !c.hasExited.Load() // This comes first, because the request ends the exit delay, after which Wait sets hasExited.
	c.stopRequested.Set()
	sendSignal := func(signal string) {
		_, _ = c.engine.runCommand(context.Background(), []string{"kill", "--signal=" + signal, c.name}) // It fails after the exit.
	}
	if kill {
		go c.killOnce.Do(func() {
			defer time.AfterFunc(killTimeout, c.killClient).Stop()
			sendSignal("KILL")
			<-c.clientExited.Done
		})
	} else {
		c.terminateOnce.Do(func() { go sendSignal(c.getStopSignal()) })
	}
	return wasRunning
}

func (c *engineContainer) Wait() (exit corev1.ContainerStateTerminated, outputErr error) {
	<-c.clientExited.Done
	c.engine.Supervisor.DelayExit(podruntime.GetExitCode(c.client.ProcessState), time.Since(c.state.StartedAt), c.stopRequested)
	c.hasExited.Store(true)
	outputErr = c.output.Finish()
	var inspectErr error
	if !c.state.isExited() {
		inspectErr = c.refreshState(context.Background())
	}
	removed := c.remove()
	if inspectErr != nil || !c.state.isExited() {
		<-removed.Done // The container may still run, and hold a port or a GPU.
		message := fmt.Sprintf("%v reports no exit status for the container, which may have been removed manually", c.engine.Engine)
		return corev1.ContainerStateTerminated{ExitCode: 137, Reason: "ContainerStatusUnknown", Message: message}, outputErr
	}
	exit.ExitCode = c.state.ExitCode
	_, statErr := os.Stat(c.getOOMPath())
	if isOOMKilled := c.state.OOMKilled || statErr == nil; isOOMKilled && exit.ExitCode != 0 {
		exit.Reason = "OOMKilled"
	}
	return exit, outputErr
}

func (c *engineContainer) Exec(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) (*exec.Cmd, error) {
	args := []string{"exec"}
	if stdin != nil {
		args = append(args, "--interactive")
	}
	cmd := c.engine.newCommand(ctx, slices.Concat(args, []string{c.name}, argv)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	return cmd, hostproc.Start(cmd)
}
