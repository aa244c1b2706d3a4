// Package batch gives a JobTemplate's fields their meaning, and translates them to and from the scripts of Slurm and PBS.
package batch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/text/indexset"
)

// Template is a job as E-HPC writes it.
type Template = ehpc.JobTemplateSpecResource

const (
	// maxText keeps a command or a variable below what Linux takes as one argument.
	maxText     = 100 << 10
	maxNodes    = 5000
	maxCount    = 20_000 // of tasks, threads or GPUs
	maxPriority = 9
)

// Job is a template that has been understood. A zero field was not set.
type Job struct {
	Name, Command string
	Array         indexset.Set
	Limit         int // on the elements that run at once
	Seconds       int64
	// Tasks, GPUs and memory are for each node, and threads for each task.
	Nodes, Tasks, Threads, GPUs int64
	KiB                         int64
	Priority                    *int64
	ReRunable                   *bool
	Queue, Dir, User            string
	Stdout, Stderr              Path
	Variables                   []Variable
}

// Parse returns the job that a template describes. The problems' fields are the template's own names.
func Parse(t Template) (j Job, found problem.List) {
	j.Priority, j.ReRunable = t.Priority, t.ReRunable
	keep := func(into *string) func(string) error { return func(text string) error { *into = text; return nil } }
	for _, field := range []struct {
		name  string
		text  *string
		parse func(string) error
	}{
		{"jobTemplateName", t.JobTemplateName, keep(&j.Name)}, {"commandLine", t.CommandLine, keep(&j.Command)},
		{"queue", t.Queue, keep(&j.Queue)}, {"packagePath", t.PackagePath, keep(&j.Dir)}, {"runasUser", t.RunasUser, keep(&j.User)},
		{"arrayRequest", t.ArrayRequest, func(text string) (err error) { j.Array, j.Limit, err = parseArray(text); return err }},
		{"clockTime", t.ClockTime, func(text string) (err error) { j.Seconds, err = parseClock(text); return err }},
		{"mem", t.Mem, func(text string) (err error) { j.KiB, err = parseMemory(text, ""); return err }},
		{"stdoutRedirectPath", t.StdoutRedirectPath, func(text string) (err error) { j.Stdout, err = parsePath(text); return err }},
		{"stderrRedirectPath", t.StderrRedirectPath, func(text string) (err error) { j.Stderr, err = parsePath(text); return err }},
		{"variables", t.Variables, func(text string) (err error) { j.Variables, err = parseVariables(text); return err }},
	} {
		if text := ptr.Deref(field.text, ""); text != "" {
			if err := checkText(text); err != nil {
				found.Addf(field.name, "%v", err)
			} else if err := field.parse(text); err != nil {
				found.Addf(field.name, "%v", err)
			}
		}
	}
	if strings.TrimSpace(ptr.Deref(t.CommandLine, "")) == "" {
		found.Addf("commandLine", "missing; give the command or script to run")
	}
	count := func(name string, n *int64, most int64) int64 {
		if n != nil && (*n < 0 || *n > most) {
			found.Addf(name, "%d is out of range; use at most %d", *n, most)
		}
		return ptr.Deref(n, 0)
	}
	j.Nodes, j.Tasks, j.Threads, j.GPUs = count("node", t.Node, maxNodes), count("task", t.Task, maxCount), count("thread", t.Thread, maxCount), count("gpu", t.Gpu, maxCount)
	count("priority", t.Priority, maxPriority)
	return j, found
}

func checkText(text string) error {
	switch {
	case len(text) > maxText:
		return fmt.Errorf("it is longer than %d KiB; put it in a file", maxText>>10)
	case strings.Contains(text, "\x00"):
		return errors.New("it has a NUL character, which no program can be given")
	}
	return nil
}

// Template is the reverse of Parse.
func (j Job) Template() Template {
	t := Template{
		JobTemplateName: unlessZero(j.Name), CommandLine: unlessZero(j.Command), ArrayRequest: unlessZero(j.array()),
		Node: unlessZero(j.Nodes), Task: unlessZero(j.Tasks), Thread: unlessZero(j.Threads), Gpu: unlessZero(j.GPUs),
		Priority: j.Priority, ReRunable: j.ReRunable, Queue: unlessZero(j.Queue), PackagePath: unlessZero(j.Dir), RunasUser: unlessZero(j.User),
		StdoutRedirectPath: unlessZero(j.Stdout.String()), StderrRedirectPath: unlessZero(j.Stderr.String()),
		ClockTime: unlessZero(j.clock()), Mem: unlessZero(j.memory("B")), Variables: unlessZero(formatVariables(j.Variables)),
	}
	if t.Node == nil && j.Tasks+j.Threads+j.GPUs+j.KiB > 0 { // or E-HPC would ignore those
		t.Node = new(int64(1))
	}
	return t
}

func unlessZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

// Override returns a template with the fields that another sets, and with the variables of both.
func Override(base Template, with *Template) Template {
	merged := *base.DeepCopy()
	fields, _ := json.Marshal(with) // they are plain data
	_ = json.Unmarshal(fields, &merged)
	if with != nil && with.Variables != nil && base.Variables != nil {
		first, firstErr := parseVariables(*base.Variables)
		more, moreErr := parseVariables(*with.Variables)
		if firstErr == nil && moreErr == nil {
			merged.Variables = new(formatVariables(slices.Concat(first, more)))
		} else if firstErr != nil { // Parse says what is wrong
			merged.Variables = base.Variables
		}
	}
	merged.ID = ""
	return merged
}

// Elements returns the array, or the one element of a job that is none.
func (j Job) Elements() indexset.Set {
	if j.Array == nil {
		return indexset.Set{0}
	}
	return j.Array
}

func parseArray(text string) (set indexset.Set, limit int, err error) {
	list, most, limited := strings.Cut(text, "%")
	if limit, err = strconv.Atoi(strings.TrimSpace(most)); limited && (err != nil || limit < 0) {
		return nil, 0, fmt.Errorf("%.40q is not how many may run at once; write it as 1-100%%10", most)
	}
	if set, err = indexset.Parse(list); err == nil && len(set) == 0 {
		err = errors.New("it has no elements; write it as FIRST-LAST:STEP")
	}
	return set, limit, err
}

func (j Job) array() string {
	if j.Limit > 0 {
		return fmt.Sprint(j.Array, "%", j.Limit)
	}
	return j.Array.String()
}

var clockTime = regexp.MustCompile(`^\d{1,9}(:\d{1,9}){0,2}$`)

// parseClock reads a time as E-HPC and PBS do, for which a bare number is seconds.
func parseClock(text string) (seconds int64, err error) {
	if text = strings.TrimSpace(text); !clockTime.MatchString(text) {
		return 0, fmt.Errorf("%.40q is not a time; write it as hh:mm:ss", text)
	}
	for part := range strings.SplitSeq(text, ":") {
		n, _ := strconv.ParseInt(part, 10, 64)
		seconds = seconds*60 + n
	}
	return seconds, checkSeconds(seconds)
}

func checkSeconds(seconds int64) error {
	if seconds > 10*365*24*3600 {
		return errors.New("it is more than ten years; leave it out to have no limit")
	}
	return nil
}

// clock means the same to E-HPC, Slurm and PBS.
func (j Job) clock() string {
	if j.Seconds == 0 {
		return ""
	}
	return fmt.Sprintf("%02d:%02d:%02d", j.Seconds/3600, j.Seconds/60%60, j.Seconds%60)
}

var memorySize = regexp.MustCompile(`^(\d{1,9})\s*(?:([KMGT])B?)?$`)

const memoryUnits = "KMGT"

// parseMemory returns KiB. A bare number has some unit, or is refused.
func parseMemory(text, bare string) (int64, error) {
	m := memorySize.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if m == nil || m[2]+bare == "" {
		return 0, fmt.Errorf("%.40q is not an amount of memory; write a whole number with a unit, such as 4GB or 1500MB", text)
	}
	n, _ := strconv.ParseInt(m[1], 10, 64)
	if kib := n << (10 * strings.Index(memoryUnits, cmp.Or(m[2], bare))); 0 < kib && kib < 1e9<<10 {
		return kib, nil
	}
	return 0, fmt.Errorf("memory %q is out of range; specify a positive size such as 4G, or omit it", text)
}

// memory uses the largest unit that loses nothing, up to G, since E-HPC has no T.
func (j Job) memory(suffix string) string {
	if j.KiB == 0 {
		return ""
	}
	n, unit := j.KiB, 0
	for ; n%1024 == 0 && unit < 2; unit++ {
		n /= 1024
	}
	return fmt.Sprint(n, memoryUnits[unit:unit+1], suffix)
}

// Interpreter returns the words of the command's #! line as Linux divides it, or sh if it has none.
func (j Job) Interpreter() []string {
	line, _, _ := strings.Cut(j.Command, "\n")
	line, isScript := strings.CutPrefix(line, "#!")
	if words := strings.Fields(line); isScript && len(words) > 0 {
		if rest := strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(line), words[0])); rest != "" {
			return []string{words[0], rest}
		}
		return words
	}
	return []string{plainShell}
}

const plainShell = "/bin/sh"

var shellLine = regexp.MustCompile(`^(\S*/env |\S*/)(ba|da|a|k|z)?sh( -[a-z]+| --login)?$`)

// IsShell reports whether the command is for a shell of the Bourne kind.
func (j Job) IsShell() bool { return shellLine.MatchString(strings.Join(j.Interpreter(), " ")) }
