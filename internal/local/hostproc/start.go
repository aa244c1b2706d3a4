package hostproc

import (
	"bytes"
	"os/exec"
	"sync"
)

// Mark identifies a process and all its descendants. Unlike an environment variable, it survives a change of the process
// title, which overwrites the environment, and env -i. Marks exist only on Linux. The zero Mark means none.
type Mark uint64

// markLock is held for writing while this process has a mark for a child to inherit.
var markLock sync.RWMutex

// Start starts a command with no mark. A program that calls StartMarked must start all its other commands with Start,
// or one could inherit a mark.
func Start(cmd *exec.Cmd) error {
	markLock.RLock()
	defer markLock.RUnlock()
	return cmd.Start()
}

// StartMarked starts a command with a mark, or without one where the system does not permit it.
func StartMarked(cmd *exec.Cmd, mark Mark) error {
	markLock.Lock()
	defer markLock.Unlock()
	restore := setOwnMark(mark)
	defer restore()
	return cmd.Start()
}

// ReadOutput runs a command with no mark and returns its standard output.
func ReadOutput(cmd *exec.Cmd) ([]byte, error) {
	var output bytes.Buffer
	cmd.Stdout = &output
	if err := Start(cmd); err != nil {
		return nil, err
	}
	err := cmd.Wait()
	return output.Bytes(), err
}
