package batch

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Dialect is a scheduler's way of writing directives.
type Dialect struct {
	// Name is that of its command.
	Name   string
	prefix string
	// options has each under every spelling.
	options map[string]option
	// finish works out what rests on several directives.
	finish func(*reader) error
	// outputs returns where the scheduler itself would put the streams that have no path.
	outputs func(*Script) (stdout, stderr string)
	write   func(*writer)
}

type option struct {
	bare  bool // it takes no value
	apply func(r *reader, value string) error
}

// Dialects lists them, in the order in which a script that has both is read.
var Dialects = []*Dialect{&slurm, &pbs}

// Script is a batch script that has been understood.
type Script struct {
	// Job has the command without its directives.
	Job
	Warnings []string

	dialect *Dialect
	whole   string
	joined  bool // standard error goes where the output does
}

// reader holds what is known of a script so far.
type reader struct {
	Script
	shell string
	// These are for the whole job, or for each CPU, until finish has divided them.
	allTasks, allGPUs, allKiB, kibPerCPU, cpus int64
}

var (
	directive = regexp.MustCompile(`^#(SBATCH|PBS)([\s\pZ-]|$)`)
	comments  = regexp.MustCompile(`^(\s*#.*)*`)
)

// IsScript reports whether a file is a script, and no manifest.
func IsScript(text []byte) bool {
	for line := range strings.Lines(string(text)) {
		if directive.MatchString(line) || strings.HasPrefix(line, "#!") {
			return true
		} else if !isComment(line) {
			break
		}
	}
	return false
}

func isComment(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#'
}

// ReadScript reads the directives at the top of a script. The error has each fault, with its file and line.
func ReadScript(file string, text []byte) (*Script, error) {
	r := &reader{whole: strings.ReplaceAll(string(text), "\r\n", "\n"), dialect: &slurm}
	if !strings.Contains(r.whole, "\n") {
		r.whole = strings.ReplaceAll(r.whole, "\r", "\n")
	}
	if err := checkText(r.whole); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	} else if !utf8.ValidString(r.whole) {
		return nil, fmt.Errorf("%s: it is not UTF-8, so it cannot be stored unchanged; save it as that", file)
	}
	if top := "\n" + comments.FindString(r.whole); !strings.Contains(top, "\n"+slurm.prefix) && strings.Contains(top, "\n"+pbs.prefix) {
		r.dialect = &pbs
	}
	var faults []error
	var command strings.Builder
	number, last, atTop := 0, 1, true
	for line := range strings.Lines(r.whole) {
		number, atTop = number+1, atTop && isComment(line)
		warn := func(why string) { r.Warnings = append(r.Warnings, fmt.Sprintf("%s:%d: %s", file, number, why)) }
		switch rest, ours := strings.CutPrefix(line, r.dialect.prefix); {
		case atTop && line[0] != '#' && directive.MatchString(strings.TrimSpace(line)):
			warn("a directive that is indented has no effect; remove the space before it")
		case !directive.MatchString(line):
		case !atTop:
			warn("a directive after the first command has no effect; move it up")
		case !ours:
			warn("this is not read, since the script has #SBATCH lines too")
		default:
			if err := r.directive(strings.TrimSpace(rest)); err != nil {
				faults = append(faults, fmt.Errorf("%s:%d: %w", file, number, err))
			}
			last = number
			continue
		}
		command.WriteString(line)
	}
	if atTop {
		faults = append(faults, fmt.Errorf("%s: it has no command to run", file))
	} else if err := r.dialect.finish(r); err != nil && len(faults) == 0 {
		faults = append(faults, fmt.Errorf("%s:%d: %w", file, last, err))
	}
	r.Name = cmp.Or(r.Name, filepath.Base(file))
	r.Command, r.whole = r.withShell(r.takeExports(command.String())), r.withShell(r.whole)
	if plain, ok := strings.CutPrefix(r.Command, "#!"+plainShell+"\n"); ok && !strings.HasPrefix(plain, "#!") {
		r.Command = strings.TrimSuffix(plain, "\n")
	}
	if _, found := Parse(r.Template()); len(found) > 0 && len(faults) == 0 {
		faults = append(faults, fmt.Errorf("%s:%d: %w", file, last, found[0]))
	}
	return &r.Script, errors.Join(faults...)
}

// withShell gives a script the shell that a directive names, or if it has no #! line the usual login shell.
func (r *reader) withShell(text string) string {
	switch _, rest, _ := strings.Cut(text, "\n"); {
	case !strings.HasPrefix(text, "#!"):
		return "#!" + cmp.Or(r.shell, "/bin/bash") + "\n" + text
	case r.shell != "":
		return "#!" + r.shell + "\n" + rest
	}
	return text
}

// Runnable returns the job with the script's lines where they were, so that its errors name the right ones. With files,
// it also has the output files that its scheduler would give it.
func (s *Script) Runnable(files bool) Job {
	j := s.Job
	if j.Command = s.whole; files {
		stdout, stderr := s.dialect.outputs(s)
		if j.Stdout == nil {
			j.Stdout, _ = parsePath(stdout) // they are constants
		}
		if j.Stderr == nil {
			j.Stderr, _ = parsePath(stderr)
		}
	}
	return j
}

// directive applies the options on one line, as getopt would read them.
func (r *reader) directive(line string) error {
	words, err := splitWords(line)
	for len(words) > 0 && err == nil {
		name, value, attached := strings.Cut(words[0], "=")
		if !strings.HasPrefix(name, "--") && len(words[0]) > 2 && name != "" && name[0] == '-' {
			name, value, attached = words[0][:2], words[0][2:], true
		}
		o, known := r.dialect.options[name]
		switch words = words[1:]; {
		case !known:
			return fmt.Errorf("%s %.40s is not supported; remove it, or write #%[1]s to keep it as a comment", r.dialect.prefix, name)
		case o.bare && attached:
			return fmt.Errorf("%s takes no value", name)
		case !o.bare && !attached && len(words) > 0:
			value, words = words[0], words[1:]
		}
		if value == "" && !o.bare {
			err = errors.New("it needs a value")
		} else {
			err = o.apply(r, value)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", name, err)
		}
	}
	return err
}

// splitWords follows sbatch, which is no shell: it knows quotes, backslashes and comments, and expands nothing.
func splitWords(line string) (words []string, err error) {
	var word strings.Builder
	var quote rune
	inWord, escaped := false, false
	for _, c := range line + "\n" {
		switch {
		case escaped && c != '\n':
			word.WriteRune(c)
			escaped = false
		case c == '\\':
			inWord, escaped = true, true
		case c == quote:
			quote = 0
		case quote != 0:
			word.WriteRune(c)
		case c == '"' || c == '\'':
			inWord, quote = true, c
		case c == '#' || unicode.IsSpace(c):
			if inWord {
				words = append(words, word.String())
			}
			if word.Reset(); c == '#' {
				return words, nil
			}
			inWord = false
		default:
			word.WriteRune(c)
			inWord = true
		}
	}
	if quote != 0 {
		return nil, errors.New("a quote is not closed")
	}
	return words, nil
}

// spellings gives options under each of the names, separated by spaces, that they are listed with.
func spellings(listed map[string]option) map[string]option {
	all := map[string]option{}
	for names, o := range listed {
		for name := range strings.FieldsSeq(names) {
			all[name] = o
		}
	}
	return all
}

func valued(apply func(r *reader, value string) error) option { return option{apply: apply} }

func texts(field func(*reader) *string) option {
	return valued(func(r *reader, value string) error { *field(r) = value; return nil })
}

func counts(field func(*reader) *int64) option {
	return valued(func(r *reader, value string) (err error) { *field(r), err = parseCount(value); return err })
}

func parseCount(text string) (int64, error) {
	n, err := strconv.ParseUint(text, 10, 24)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("%.40q is not supported; give one number, from 1", text)
	}
	return int64(n), nil
}

func (r *reader) array(value string) (err error) {
	r.Array, r.Limit, err = parseArray(value)
	return err
}

// export reads a list of NAME=VALUE.
func (r *reader) export(list []string) error {
	for _, item := range list {
		name, value, given := strings.Cut(item, "=")
		v := Variable{strings.TrimSpace(name), value}
		if !given {
			return fmt.Errorf("%.40q is not supported, since a job's environment is not stored; give NAME=VALUE", item)
		} else if err := v.check(); err != nil {
			return err
		}
		r.Variables = append(r.Variables, v)
	}
	return nil
}

// share divides something of the whole job among its nodes.
func (r *reader) share(into *int64, all int64, what string) error {
	nodes := max(r.Nodes, 1)
	switch {
	case all == 0:
	case all%nodes != 0 || *into != 0 && *into*nodes != all:
		return fmt.Errorf("%d %s cannot be the same on each of %d nodes, as they must; give them for each node", all, what, nodes)
	default:
		*into = all / nodes
	}
	return nil
}
