package process

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/regatta-ml/regatta/internal/local/hostproc"
	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
	"github.com/regatta-ml/regatta/internal/local/node/podruntime"
)

const exitCodeNotFound = 127

// watchdogScript leads a container's process group, and kills the group when its standard input closes. The cluster process
// holds the other end, so that happens however the cluster dies. On SIGTERM or SIGHUP it prints its argument, the
// container's ID, and repeats the read that the signal interrupted.
const watchdogScript = `trap '' INT PIPE; trap 'signalled=1; echo "$1"' TERM HUP
while signalled=; read _; [ "$signalled" ]; do :; done; kill -9 0`

// Config is all that is needed to start a container as a process.
type Config struct {
	Argv []string
	Env  map[string]string
	Dir  string

	// wrapper goes before Argv, to apply the submitter's umask, niceness and limits.
	wrapper []string
	// waitsForOutput makes Start return only once the process has printed something or has exited.
	waitsForOutput bool
	// hasImage is true if the container names an image, which may have a command that this machine lacks.
	hasImage bool
}

// Process implements podruntime.Container as a process group.
type Process struct {
	supervisor    *Supervisor
	id            string
	config        Config
	watchdog, cmd *exec.Cmd
	output        *podruntime.Output
	startTime     time.Time

	mu                    sync.Mutex
	hasExited             bool // The main process has exited, and its output and exit status are final.
	isPaused              bool
	stopRequested, killed podruntime.Latch
}

// NewProcess returns a process that has not started.
func (s *Supervisor) NewProcess(config Config) *Process {
	return &Process{supervisor: s, id: s.NewID(), config: config, stopRequested: podruntime.NewLatch(), killed: podruntime.NewLatch()}
}

// GetIDs returns no image ID.
func (p *Process) GetIDs() (containerID, imageID string) { return "process://" + p.id, "" }

// Start starts the watchdog, and then the command in the watchdog's process group.
func (p *Process) Start(_ context.Context, log io.Writer) error {
	p.startTime = time.Now()
	cmd, err := p.newCommand(p.config.Argv)
	if err != nil {
		return err
	}
	output, writer, err := podruntime.NewOutput()
	if err != nil {
		return err
	}
	p.cmd, p.output = cmd, output
	cmd.Stdout, cmd.Stderr = writer, writer
	err = p.startGroup()
	writer.Close()
	if err != nil {
		output.Pipe.Close()
		return err
	}
	go output.CopyTo(log, p)
	if p.config.waitsForOutput {
		<-output.Started.Done
	}
	return nil
}

func (p *Process) startGroup() error {
	p.watchdog = &exec.Cmd{
		Path: "/bin/sh", Args: []string{"sh", "-c", watchdogScript, "sh", p.id}, Env: []string{}, Dir: "/",
		Stdin: p.supervisor.parentDeathPipe, Stdout: p.supervisor.signalReports, SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if err := hostproc.Start(p.watchdog); err != nil {
		return err
	}
	p.supervisor.running.Store(p.id, p)
	err := p.startInGroup(p.cmd)
	if err != nil {
		p.release()
	}
	return err
}

// newCommand returns a command with the container's directory and environment.
func (p *Process) newCommand(argv []string) (*exec.Cmd, error) {
	program, err := podconfig.LookPath(argv[0], p.config.Env["PATH"], p.config.Dir)
	env := append(podconfig.FormatEnv(p.config.Env), envContainerID+"="+p.id)
	if wrapper := p.config.wrapper; len(wrapper) > 0 {
		program, argv = wrapper[0], slices.Concat(wrapper, []string{program}, argv[1:])
	}
	return &exec.Cmd{Path: program, Args: argv, Dir: p.config.Dir, Env: env}, err
}

// Exec starts another command in the process group.
func (p *Process) Exec(_ context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) (*exec.Cmd, error) {
	cmd, err := p.newCommand(argv)
	if err != nil {
		return nil, err
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	cmd.WaitDelay = time.Second // A daemon that the command starts may keep the streams open.
	return cmd, p.startInGroup(cmd)
}

func (p *Process) startInGroup(cmd *exec.Cmd) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopRequested.IsSet() {
		return errors.New("the container has stopped")
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: p.watchdog.Process.Pid}
	return hostproc.StartMarked(cmd, p.supervisor.getMark(p.id))
}

// Stop signals the whole process group.
func (p *Process) Stop(kill bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.killed.IsSet() { // The group's ID may have been reused.
		return false
	}
	isFirstRequest := !p.stopRequested.IsSet()
	p.stopRequested.Set() // This precedes the signal, so that the watchdog's report of it does not count as an external signal.
	if group := -p.watchdog.Process.Pid; kill {
		// This precedes the signal, so that Wait does not count the output that the signal ends as complete.
		p.killed.Set()
		_ = syscall.Kill(group, syscall.SIGKILL) // It fails only if every process has exited.
	} else if isFirstRequest {
		_ = syscall.Kill(group, syscall.SIGTERM)
	}
	return !p.hasExited
}

// Wait waits for the main process and its output, and kills the container's other processes.
func (p *Process) Wait() (exit corev1.ContainerStateTerminated, err error) {
	_ = p.cmd.Wait() // ProcessState has the result.
	exit.ExitCode = podruntime.GetExitCode(p.cmd.ProcessState)
	runTime, wasStopping := time.Since(p.startTime), p.stopRequested.IsSet()
	p.drainOutput()
	if p.killed.IsSet() && !wasStopping && exit.ExitCode == 0 { // The filters were killed with output that may hold the result.
		exit.ExitCode = 128 + int32(syscall.SIGKILL)
	}
	if exit.ExitCode == exitCodeNotFound && p.config.hasImage {
		exit.Message = "exit code 127: command not found; " + podconfig.ImageHint
	}
	p.supervisor.DelayExit(exit.ExitCode, runTime, p.stopRequested)
	p.mu.Lock()
	p.hasExited = true
	p.mu.Unlock()
	p.release()
	return exit, p.output.Finish()
}

// release kills the process group, and has the processes that left it killed soon.
func (p *Process) release() {
	p.Stop(true)
	go p.watchdog.Wait() //nolint:errcheck // It has just been killed.
	p.supervisor.running.Delete(p.id)
	select {
	case p.supervisor.scanRequests <- struct{}{}:
	default:
	}
}

// SetPaused suspends or resumes every process of the container. The watchdog keeps running, so that it can still kill them.
func (p *Process) SetPaused(isPaused bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isPaused == isPaused || p.killed.IsSet() {
		return
	}
	p.isPaused = isPaused
	signal := syscall.SIGCONT
	if isPaused {
		signal = syscall.SIGSTOP
	}
	// Each call fails only if its processes have exited.
	_ = syscall.Kill(-p.watchdog.Process.Pid, signal)
	_ = syscall.Kill(p.watchdog.Process.Pid, syscall.SIGCONT)
	for _, pid := range p.listMembers() {
		_ = syscall.Kill(pid, signal)
	}
}

func (p *Process) getPaused() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.isPaused
}
