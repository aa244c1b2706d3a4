package batch

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var slurm = Dialect{
	Name: "sbatch", prefix: "#SBATCH", finish: finishSlurm, write: writeSlurm,
	outputs: func(s *Script) (stdout, stderr string) {
		if s.Array != nil {
			return "slurm-%A_%a.out", ""
		}
		return "slurm-%j.out", ""
	},
	options: spellings(map[string]option{
		"-J --job-name":                      texts(func(r *reader) *string { return &r.Name }),
		"-D --chdir":                         texts(func(r *reader) *string { return &r.Dir }),
		"--uid":                              texts(func(r *reader) *string { return &r.User }),
		"-p --partition":                     texts(func(r *reader) *string { return &r.Queue }),
		"-n --ntasks":                        counts(func(r *reader) *int64 { return &r.allTasks }),
		"--ntasks-per-node --tasks-per-node": counts(func(r *reader) *int64 { return &r.Tasks }),
		"-c --cpus-per-task":                 counts(func(r *reader) *int64 { return &r.Threads }),
		"--gpus-per-node":                    counts(func(r *reader) *int64 { return &r.GPUs }),
		"-G --gpus":                          counts(func(r *reader) *int64 { return &r.allGPUs }),
		"-a --array":                         valued((*reader).array),
		"-N --nodes": valued(func(r *reader, value string) (err error) {
			if least, most, _ := strings.Cut(value, "-"); least == most {
				value = least
			}
			r.Nodes, err = parseCount(value)
			return err
		}),
		"--gres": valued(func(r *reader, value string) (err error) {
			if !anyGPU.MatchString(value) {
				return fmt.Errorf("%.40q is not supported; use gpu:N, and choose the type with a JobRun's nodeSelector", value)
			}
			r.GPUs, err = parseCount(cmp.Or(strings.TrimLeft(value, "gpu:"), "1"))
			return err
		}),
		"-t --time":     valued(func(r *reader, value string) (err error) { r.Seconds, err = parseSlurmTime(value); return err }),
		"--mem":         valued(func(r *reader, value string) (err error) { r.KiB, err = parseMemory(value, "M"); return err }),
		"--mem-per-cpu": valued(func(r *reader, value string) (err error) { r.kibPerCPU, err = parseMemory(value, "M"); return err }),
		"-o --output":   valued(func(r *reader, value string) (err error) { r.Stdout, err = parseSlurmPath(value); return err }),
		"-e --error":    valued(func(r *reader, value string) (err error) { r.Stderr, err = parseSlurmPath(value); return err }),
		"--nice": valued(func(r *reader, value string) error {
			nice, err := strconv.ParseUint(value, 10, 8)
			if r.Priority = new(maxPriority - int64(nice)); err != nil || nice > maxPriority {
				return fmt.Errorf("%.40q is not supported; use 0 to %d", value, maxPriority)
			}
			return nil
		}),
		"--requeue":    {true, func(r *reader, _ string) error { r.ReRunable = new(true); return nil }},
		"--no-requeue": {true, func(r *reader, _ string) error { r.ReRunable = new(false); return nil }},
		"--export": valued(func(r *reader, value string) error {
			r.Variables = nil // only the last counts
			return r.export(slices.DeleteFunc(strings.Split(value, ","), func(item string) bool { return strings.EqualFold(item, "ALL") }))
		}),
	}),
}

var (
	exportable = regexp.MustCompile(`^[^,'"\\\r\n]*$`)
	anyGPU     = regexp.MustCompile(`^gpu(:\d+)?$`)
	slurmTime  = regexp.MustCompile(`^(?:(\d{1,5})-)?(\d{1,9}(?::\d{1,9}){0,2})$`)
)

// parseSlurmTime takes a bare number for minutes, and after DAYS- for hours.
func parseSlurmTime(text string) (int64, error) {
	m := slurmTime.FindStringSubmatch(text)
	switch {
	case strings.EqualFold(text, "UNLIMITED") || strings.EqualFold(text, "INFINITE"):
		return 0, nil
	case m == nil:
		return 0, fmt.Errorf("%.40q is not a time; write it as minutes, hh:mm:ss or days-hh:mm:ss", text)
	case m[1] != "":
		m[2] += strings.Repeat(":0", 2-strings.Count(m[2], ":"))
	case !strings.Contains(m[2], ":"):
		m[2] += ":0"
	}
	days, _ := strconv.ParseInt(cmp.Or(m[1], "0"), 10, 64)
	seconds, err := parseClock(m[2])
	seconds += days * 24 * 3600
	return seconds, cmp.Or(err, checkSeconds(seconds))
}

func parseSlurmPath(text string) (Path, error) {
	if strings.Contains(text, `\`) { // which turns Slurm's patterns off, and is dropped
		return Path{}.plus(strings.ReplaceAll(text, `\`, "")), nil
	}
	return parsePath(text)
}

func finishSlurm(r *reader) error {
	if r.Nodes == 0 && r.Tasks > 0 && r.allTasks > r.Tasks {
		r.Nodes = r.allTasks / r.Tasks
	}
	err := cmp.Or(r.share(&r.Tasks, r.allTasks, "tasks"), r.share(&r.GPUs, r.allGPUs, "GPUs"))
	if r.kibPerCPU > 0 && r.KiB > 0 {
		return errors.New("--mem and --mem-per-cpu exclude each other; remove one")
	} else if r.kibPerCPU > 0 {
		r.KiB = r.kibPerCPU * min(max(r.Tasks, 1)*max(r.Threads, 1), maxCount)
	}
	return err
}

func writeSlurm(w *writer) {
	w.option("--job-name=", w.Name)
	w.option("--array=", w.array())
	w.option("--time=", w.clock())
	w.count("--nodes=", w.Nodes)
	w.count("--ntasks-per-node=", w.Tasks)
	w.count("--cpus-per-task=", w.Threads)
	w.option("--mem=", w.memory(""))
	w.count("--gres=gpu:", w.GPUs)
	w.option("--partition=", w.Queue)
	if w.Priority != nil {
		w.option("--nice=", fmt.Sprint(maxPriority-*w.Priority))
	}
	if w.ReRunable != nil {
		w.option("--", map[bool]string{true: "requeue", false: "no-requeue"}[*w.ReRunable])
	}
	w.option("--uid=", w.User)
	w.variables("--export=", "ALL,", exportable)

	// Slurm opens the files relative to a directory that a directive has named, and drops a backslash from their paths.
	stdout, stderr := w.Output(w.Stdout, "o"), w.Output(w.Stderr, "e")
	if strings.ContainsAny(w.Dir+stdout.String()+stderr.String(), "\n\r\\") || strings.Contains(w.Dir, "%") {
		if w.enter(); stdout != nil {
			w.option("--output=", "/dev/null")
			w.redirect(">", stdout)
		}
		if stdout != nil && (stderr == nil || slices.Equal(stdout, stderr)) {
			w.commands = append(w.commands, "exec 2>&1")
		} else if stderr != nil {
			w.redirect("2>", stderr)
		}
		return
	}
	w.option("--chdir=", w.Dir)
	w.option("--output=", stdout.String())
	w.option("--error=", stderr.String())
}
