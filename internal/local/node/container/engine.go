package container

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/klog/v2"

	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/hostproc"
	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
	"github.com/regatta-ml/regatta/internal/local/node/process"
)

const (
	// engineTimeout bounds each call that should be short. Creating a container may have to copy its image's files.
	engineTimeout = 5 * time.Minute
	// labelState marks a container with the state directory that it belongs to.
	labelState = "run.regatta.state"
	// namePrefix and the node's ID for a container form the engine's name for it.
	namePrefix = "regatta-"
)

// Engine is a session's Docker or Podman. It is called through its command line, so that its contexts and logins apply.
type Engine struct {
	local.Engine
	State local.State
	// Env is the environment of the engine's client.
	Env        map[string]string
	Supervisor *process.Supervisor
	// Note shows a message to the user, once.
	Note func(message string)
	// Removals counts the containers that are being removed in the background.
	Removals *sync.WaitGroup

	pulls sync.Map // of *pullState, by pullKey
}

func (e *Engine) getStateLabel() string {
	sum := sha256.Sum256([]byte(e.State))
	return fmt.Sprintf("%s=%x", labelState, sum[:8])
}

func (e *Engine) newCommand(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, e.Program, args...)
	cmd.Env, cmd.Dir, cmd.WaitDelay = podconfig.FormatEnv(e.Env), string(e.State), time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// runCommand returns the standard output of a command of the engine. Each of options may change the command before it starts.
func (e *Engine) runCommand(ctx context.Context, args []string, options ...func(*exec.Cmd)) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, engineTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := e.newCommand(ctx, args...)
	cmd.Stderr = &stderr
	for _, applyOption := range options {
		applyOption(cmd)
	}
	stdout, err := hostproc.ReadOutput(cmd)
	if err == nil {
		return stdout, nil
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return nil, e.parseError(stderr.String(), err)
}

// parseError returns the cause of a failure from the engine's output, in which warnings and progress come first.
// fallback is the cause if there is no output.
func (e *Engine) parseError(output string, fallback error) error {
	lines := slices.DeleteFunc(strings.Split(output, "\n"), func(line string) bool {
		return strings.TrimSpace(line) == "" || strings.Contains(line, "--help'")
	})
	if len(lines) == 0 {
		return fmt.Errorf("%v failed: %w", e.Engine, fallback)
	}
	first := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "Error") })
	if first < 0 {
		first = len(lines) - 1
	}
	return errors.New(strings.TrimPrefix(strings.Join(lines[first:], " "), "Error: "))
}

// RemoveOrphans removes the containers of earlier clusters whose watchdogs were killed too, as by a power failure.
func (e *Engine) RemoveOrphans(ctx context.Context) {
	output, err := e.runCommand(ctx, []string{"ps", "--all", "--filter", "label=" + e.getStateLabel(), "--format", "{{.Names}}"})
	names := slices.DeleteFunc(strings.Fields(string(output)), func(name string) bool {
		return strings.HasPrefix(name, namePrefix+e.Supervisor.IDPrefix)
	})
	if len(names) > 0 {
		_, err = e.runCommand(ctx, getRemoveArguments(names...))
	}
	if err != nil {
		klog.ErrorS(err, "Failed to remove the containers of an earlier cluster")
	}
}

func getRemoveArguments(names ...string) []string {
	return append([]string{"rm", "--force", "--volumes"}, names...)
}
