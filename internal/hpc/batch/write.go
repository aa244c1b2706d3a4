package batch

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/regatta-ml/regatta/internal/text/shell"
)

// exportsMark comes before the one command that sets the variables which no directive can hold.
const exportsMark = "# The template's variables.\n"

// writer collects a script's directives, and the commands that do what those cannot.
type writer struct {
	Job
	dialect    *Dialect
	directives strings.Builder
	commands   []string
	err        error
}

// Write returns a job as a script that its scheduler takes.
func (d *Dialect) Write(j Job) (string, error) {
	w := &writer{Job: j, dialect: d}
	if d.write(w); len(w.commands) > 0 && !j.IsShell() {
		w.refuse("its variables or paths need commands of a shell, and its script is for %s; have a shell start that", strings.Join(j.Interpreter(), " "))
	}
	first, body := "#!"+plainShell, j.Command+"\n"
	if strings.HasPrefix(j.Command, "#!") {
		first, body, _ = strings.Cut(j.Command, "\n")
	}
	var script strings.Builder
	script.WriteString(first + "\n" + w.directives.String())
	for _, command := range w.commands {
		script.WriteString(command + "\n")
	}
	atTop := len(w.commands) == 0
	for line := range strings.Lines(body) {
		if atTop = atTop && isComment(line); atTop && directive.MatchString(line) { // to the template it is a comment
			script.WriteString("#")
		}
		script.WriteString(line)
	}
	return script.String(), w.err
}

func (w *writer) refuse(format string, args ...any) {
	w.err = cmp.Or(w.err, fmt.Errorf(format, args...))
}

var inDirective = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// option adds a directive, unless its value is empty.
func (w *writer) option(lead, value string) {
	if value == "" {
		return
	} else if strings.ContainsAny(value, "\n\r") {
		w.refuse("%s %s cannot hold the line break in %q", w.dialect.prefix, strings.Trim(lead, "= "), value)
	}
	if strings.ContainsFunc(value, func(c rune) bool { return c <= ' ' || c > '~' || strings.ContainsRune(`"'\#`, c) }) {
		value = `"` + inDirective.Replace(value) + `"`
	}
	fmt.Fprintf(&w.directives, "%s %s%s\n", w.dialect.prefix, lead, value)
}

func (w *writer) count(lead string, n int64) {
	if n > 0 {
		w.option(lead, fmt.Sprint(n))
	}
}

// variables uses a directive if that can hold the values.
func (w *writer) variables(lead, first string, fitting *regexp.Regexp) {
	if len(w.Variables) == 0 {
		return
	} else if allMatch(w.Variables, fitting) {
		w.option(lead, first+joined(w.Variables, "%s=%s"))
		return
	}
	command := exportsMark + "export"
	for _, v := range w.Variables {
		command += " " + v.Name + "=" + quote(v.Value)
	}
	w.commands = append(w.commands, command)
}

// quote keeps a carriage return away from a line's end, where sbatch refuses it and we would drop it.
func quote(text string) string { return strings.ReplaceAll(shell.Quote(text), "\r\n", "\r''\n") }

func (w *writer) enter() {
	if w.Dir != "" {
		w.commands = append(w.commands, "cd -- "+quote(w.Dir)+" || exit")
	}
}

func (w *writer) redirect(operator string, path Path) {
	w.commands = append(w.commands, "exec "+operator+path.Word(quote))
}

// takeExports returns a script without the command that variables wrote, and keeps its variables.
func (r *reader) takeExports(script string) string {
	first, rest, _ := strings.Cut(script, "\n")
	rest, marked := strings.CutPrefix(rest, exportsMark)
	if !marked {
		return script
	}
	for statement, err := range syntax.NewParser().StmtsSeq(strings.NewReader(rest)) {
		if err != nil {
			break
		}
		after := strings.TrimPrefix(rest[statement.End().Offset():], "\n")
		if all, ok := literalExports(statement); ok && !isComment(comments.ReplaceAllString(after, "")) {
			r.Variables = append(r.Variables, all...)
			return first + "\n" + after
		}
		break
	}
	return script
}

// literalExports reports false for a command that somebody has edited to do more.
func literalExports(statement *syntax.Stmt) (all []Variable, ok bool) {
	command, ok := statement.Cmd.(*syntax.DeclClause)
	for node := range syntax.Preorder(statement) {
		switch n := node.(type) {
		case *syntax.Assign:
			value, err := expand.Literal(nil, cmp.Or(n.Value, &syntax.Word{}))
			if ok = ok && err == nil && !n.Naked && !n.Append && n.Name != nil; ok {
				all = append(all, Variable{n.Name.Value, value})
			}
		case *syntax.Stmt, *syntax.DeclClause, *syntax.Word, *syntax.Lit, *syntax.SglQuoted:
		default:
			ok = false
		}
	}
	return all, ok && command.Variant.Value == "export"
}
