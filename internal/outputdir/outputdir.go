// Package outputdir copies, archives, measures and removes trials' output directories. Its subcommands run in the pods that
// mount a claim, and its functions also serve the local state directory.
package outputdir

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// The subcommands, each with its arguments.
const (
	InstallCommand = "outputs-install" // TARGET copies this program, so that it can run in a trial's image
	InheritCommand = "outputs-inherit" // PARENT DIRECTORY calls Inherit
	ArchiveCommand = "outputs-archive" // DIRECTORY PATH calls WriteArchive for the standard output
	RemoveCommand  = "outputs-remove"  // CLAIM SUBPATH... calls Remove, and leaves its Usage as JSON in the termination message
	WaitCommand    = "outputs-wait"    // TIMEOUT exits once no other process has run in the container for that long
)

const terminationMessagePath = "/dev/termination-log"

// Main takes over the process, and never returns, if its arguments are one of the subcommands.
func Main(args []string) {
	if len(args) < 2 || !strings.HasPrefix(args[0], "outputs-") {
		return
	}
	if err := runCommand(args[0], args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runCommand(command string, args []string) error {
	switch {
	case command == InstallCommand:
		return InstallProgram(args[0])
	case command == InheritCommand && len(args) == 2:
		return Inherit(args[0], args[1])
	case command == ArchiveCommand && len(args) == 2:
		return WriteArchive(os.Stdout, args[0], args[1])
	case command == RemoveCommand:
		return removeAndReport(args[0], args[1:])
	case command == WaitCommand:
		return waitUntilIdle(args[0])
	}
	return fmt.Errorf("%s with %d arguments is not a subcommand of this version", command, len(args))
}

func removeAndReport(claimPath string, subPaths []string) error {
	usage, err := Remove(claimPath, subPaths)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(terminationMessagePath, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(usage), file.Close())
}

// waitUntilIdle keeps a container running while a client executes commands in it, and ends it even if that client is killed.
func waitUntilIdle(timeoutText string) error {
	timeout, err := time.ParseDuration(timeoutText)
	for lastBusyAt := time.Now(); err == nil && time.Since(lastBusyAt) < timeout; time.Sleep(time.Second) {
		var processes []string
		processes, err = filepath.Glob("/proc/[0-9]*")
		if len(processes) > 1 {
			lastBusyAt = time.Now()
		}
	}
	return err
}

// InstallProgram copies the running program to target, which any user can then execute.
func InstallProgram(target string) error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.RemoveAll(target); err != nil {
		return err
	}
	return copyFile(executable, target, 0o555)
}
