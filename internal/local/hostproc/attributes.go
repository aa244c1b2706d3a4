// Package hostproc starts and finds the processes of local containers. It applies a submitter's umask, niceness and
// resource limits, and marks a process so that its descendants can be identified after they have left its process group.
package hostproc

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// Attributes is what a process inherits from its parent, apart from the working directory and the environment.
// The umask and the limits are in the notation of the shell that reported them, and the same shell applies them.
type Attributes struct {
	Umask    string `json:"umask"`
	Niceness int    `json:"niceness"`
	// Limits is indexed by the option letter of ulimit.
	Limits map[string]Limit `json:"limits"`
}

// Limit is a resource limit. Each value is a decimal number or "unlimited".
type Limit struct {
	Soft string `json:"soft"`
	Hard string `json:"hard"`
}

// reportScript prints the umask, and then each option of ulimit with its two values if the shell knows the option.
// It omits the limit on file locks, which holds the process mark.
const reportScript = `umask
for option in c d e f i l m n p q r s t u v; do
	printf " -%s " $option; ulimit -S -$option && ulimit -H -$option
done 2>/dev/null; exit 0`

var (
	umaskPattern = regexp.MustCompile(`^[0-7]{3,4}$`)
	limitPattern = regexp.MustCompile(`^([a-z]) ([0-9]+|unlimited) ([0-9]+|unlimited)$`)
)

// getShellCommand returns the arguments that run a script. It prefers bash, because dash removes environment variables whose
// names are not identifiers, such as exported functions. With --norc and -p, bash reads no startup file and imports no function.
func getShellCommand(script string) []string {
	if _, err := os.Stat("/bin/bash"); err == nil {
		return []string{"/bin/bash", "--norc", "-p", "-c", script, "sh"}
	}
	return []string{"/bin/sh", "-c", script, "sh"}
}

// GetAttributes returns the attributes that a child of this process inherits. It asks a child, because the Go runtime
// raises this process's own limit on open files, and because the umask cannot be read without being changed.
func GetAttributes(ctx context.Context) (Attributes, error) {
	attributes, err := runReport(ctx, "")
	if err != nil {
		return Attributes{}, err
	}
	attributes.Niceness, err = getNiceness(os.Getpid())
	return attributes, err
}

// runReport returns the umask and the limits that a shell has after it has run the commands in prelude.
func runReport(ctx context.Context, prelude string) (Attributes, error) {
	argv := getShellCommand(prelude + reportScript)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env, cmd.Dir = []string{}, "/"
	report, err := ReadOutput(cmd)
	if err != nil {
		return Attributes{}, fmt.Errorf("reading the umask and the resource limits with %s: %w", argv[0], err)
	}
	return parseReport(string(report))
}

func parseReport(report string) (Attributes, error) {
	sections := strings.Split(strings.Join(strings.Fields(report), " "), " -")
	attributes := Attributes{Umask: sections[0], Limits: map[string]Limit{}}
	for _, section := range sections[1:] {
		if match := limitPattern.FindStringSubmatch(section); match != nil {
			attributes.Limits[match[1]] = Limit{Soft: match[2], Hard: match[3]}
		}
	}
	return attributes, attributes.Validate()
}

// Validate returns an error if a value is not one that a shell reports. Valid values are safe to put in a script unquoted.
func (a Attributes) Validate() error {
	if !umaskPattern.MatchString(a.Umask) {
		return fmt.Errorf("umask %q is not an octal mode", a.Umask)
	}
	for option, limit := range a.Limits {
		fields := []string{option, limit.Soft, limit.Hard}
		match := limitPattern.FindStringSubmatch(strings.Join(fields, " "))
		if match == nil || !slices.Equal(match[1:], fields) {
			return fmt.Errorf("resource limit %q has the invalid values %q and %q", option, limit.Soft, limit.Hard)
		}
	}
	return nil
}

func getNiceness(pid int) (int, error) {
	priority, err := syscall.Getpriority(syscall.PRIO_PROCESS, pid)
	if runtime.GOOS == "linux" { // The system call returns 20 minus the niceness.
		return 20 - priority, err
	}
	return priority, err
}
