package batch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// pbs covers both PBS Professional and Torque.
var pbs = Dialect{
	Name: "pbs", prefix: "#PBS", finish: finishPBS, write: writePBS,
	outputs: func(s *Script) (stdout, stderr string) {
		if s.joined {
			return "./", ""
		}
		return "./", "./"
	},
	options: spellings(map[string]option{
		"-N":    texts(func(r *reader) *string { return &r.Name }),
		"-q":    texts(func(r *reader) *string { return &r.Queue }),
		"-u":    texts(func(r *reader) *string { return &r.User }),
		"-d -w": texts(func(r *reader) *string { return &r.Dir }),
		"-S":    texts(func(r *reader) *string { return &r.shell }),
		"-J -t": valued((*reader).array),
		"-l":    valued((*reader).resources),
		"-o":    valued(func(r *reader, value string) (err error) { r.Stdout, err = parsePBSPath(value); return err }),
		"-e":    valued(func(r *reader, value string) (err error) { r.Stderr, err = parsePBSPath(value); return err }),
		"-v":    valued(func(r *reader, value string) error { return r.export(strings.Split(value, ",")) }),
		"-V":    {true, func(*reader, string) error { return nil }}, // a job has the environment of its command, or of its image
		"-j": valued(func(r *reader, value string) error {
			r.joined = value == "oe"
			return oneOf(value, "oe", "n")
		}),
		"-r": valued(func(r *reader, value string) error {
			r.ReRunable = new(value == "y")
			return oneOf(value, "y", "n")
		}),
		"-p": valued(func(r *reader, value string) error {
			priority, err := strconv.ParseUint(strings.TrimPrefix(value, "+"), 10, 8)
			if r.Priority = new(int64(priority)); err != nil || priority > maxPriority {
				return fmt.Errorf("%.40q is not supported; use 0 to %d", value, maxPriority)
			}
			return nil
		}),
	}),
}

func oneOf(value string, known ...string) error {
	if slices.Contains(known, value) {
		return nil
	}
	return fmt.Errorf("%.40q is not supported; use %s", value, strings.Join(known, " or "))
}

const pbsElement = "^array_index^"

func parsePBSPath(text string) (Path, error) {
	if host, _, remote := strings.Cut(text, ":"); remote && !strings.Contains(host, "/") {
		return nil, errors.New("a file on another host is not supported; give a path")
	}
	return parsePath(strings.NewReplacer("%", "%%", pbsElement, "%a", "${PBS_JOBID}", "%j", "$PBS_JOBID", "%j", "${PBS_JOBNAME}", "%x", "$PBS_JOBNAME", "%x").Replace(text))
}

// resources reads a list such as walltime=1:00:00,select=2:ncpus=8. What follows select or nodes is for each node.
func (r *reader) resources(list string) error {
	for item := range strings.SplitSeq(list, ",") {
		parts, counted := []string{item}, map[string]*int64{"ncpus": &r.cpus, "ngpus": &r.allGPUs}
		memory := &r.allKiB
		if strings.HasPrefix(item, "select=") || strings.HasPrefix(item, "nodes=") {
			parts, memory = strings.Split(item, ":"), &r.KiB
			counted = map[string]*int64{
				"select": &r.Nodes, "nodes": &r.Nodes, "ncpus": &r.cpus, "ppn": &r.Tasks, "mpiprocs": &r.Tasks, "ompthreads": &r.Threads, "ngpus": &r.GPUs, "gpus": &r.GPUs,
			}
		}
		for _, part := range parts {
			var err error
			switch name, value, _ := strings.Cut(part, "="); {
			case counted[name] != nil:
				*counted[name], err = parseCount(value)
			case name == "mem":
				*memory, err = parseMemory(value, "")
			case name == "walltime":
				r.Seconds, err = parseClock(value)
			default:
				return fmt.Errorf("the resource %.40q is not supported; remove it", name)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func finishPBS(r *reader) error {
	if r.joined {
		r.Stderr = nil
	} else if r.Stdout != nil && r.Stderr == nil { // where a template would join them
		r.Stderr = Path{}.plus("./")
	}
	if tasks := max(r.Tasks, 1); r.cpus > 0 && (r.cpus%tasks != 0 || r.Threads > 0 && r.Threads*tasks != r.cpus) {
		return fmt.Errorf("ncpus=%d must be mpiprocs times ompthreads", r.cpus)
	} else if r.cpus > tasks {
		r.Threads = r.cpus / tasks
	}
	if nodes := max(r.Nodes, 1); r.allKiB > 0 {
		r.KiB = cmp.Or(r.KiB, (r.allKiB+nodes-1)/nodes)
	}
	return r.share(&r.GPUs, r.allGPUs, "GPUs")
}

func writePBS(w *writer) {
	w.option("-N ", w.Name)
	if runs := slices.Collect(w.Array.Runs()); len(runs) > 1 {
		w.refuse("PBS takes one range as an array, and %s is several", w.Array)
	}
	w.option("-J ", w.array())
	if w.Seconds > 0 {
		w.option("-l ", "walltime="+w.clock())
	}
	if w.Nodes+w.Tasks+w.Threads+w.GPUs+w.KiB > 0 {
		chunk := fmt.Sprintf("select=%d:ncpus=%d", max(w.Nodes, 1), max(w.Tasks, 1)*max(w.Threads, 1))
		for _, part := range []string{fmt.Sprint(":mpiprocs=", w.Tasks), fmt.Sprint(":ompthreads=", w.Threads), fmt.Sprint(":ngpus=", w.GPUs), ":mem=" + strings.ToLower(w.memory("B"))} {
			if !strings.HasSuffix(part, "=0") && !strings.HasSuffix(part, "=") {
				chunk += part
			}
		}
		w.option("-l ", chunk)
	}
	w.option("-q ", w.Queue)
	if w.Priority != nil {
		w.option("-p ", fmt.Sprint(*w.Priority))
	}
	if w.ReRunable != nil {
		w.option("-r ", map[bool]string{true: "y", false: "n"}[*w.ReRunable])
	}
	w.option("-u ", w.User)
	w.variables("-v ", "", plainValue)

	// A job starts in the home directory, and qsub takes paths from where it is called.
	if w.IsShell() || w.Dir != "" {
		w.commands = append(w.commands, `cd "$PBS_O_WORKDIR" || exit`)
	}
	w.enter()
	stdout := w.Output(w.Stdout, "o")
	for i, path := range []Path{stdout, w.Output(w.Stderr, "e")} {
		text, pieces := "", path
		if given := []Path{w.Stdout, w.Stderr}[i]; given.isDirectory() { // PBS names the file
			pieces = given
		}
		for _, part := range pieces {
			if text += part.text; part.letter == "a" && part.width == "" {
				text += pbsElement
			} else if part.letter != "" {
				w.refuse("PBS has nothing like %%%s%s in %s; use only %%a", part.width, part.letter, path)
			}
		}
		if w.Dir != "" && text != "" && text[0] != '/' {
			text = w.Dir + "/" + text
		}
		if i == 1 && w.Stdout != nil && (path == nil || slices.Equal(stdout, path)) {
			w.option("-j ", "oe")
		} else {
			w.option([]string{"-o ", "-e "}[i], text)
		}
	}
}
