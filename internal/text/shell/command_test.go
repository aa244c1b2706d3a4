package shell

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// buildCommand returns the argv for items in which @V stands for a value.
func buildCommand(value string, items ...string) ([]string, error) {
	var v Values
	mark := v.Mark(value)
	marked := make([]string, len(items))
	for i, item := range items {
		marked[i] = strings.ReplaceAll(item, "@V", mark)
	}
	return v.BuildCommand(marked)
}

func TestCommandDetectsShellSyntax(t *testing.T) {
	type argv = []string
	sh := func(line string) argv { return argv{"sh", "-c", line} }
	for _, c := range []struct{ items, expected argv }{
		// No shell syntax: every item is one argument.
		{argv{"python", "t.py", "--x=@V"}, argv{"python", "t.py", "--x=a b"}},
		{argv{"python", "-c", "import os; print(os.getcwd(), '$HOME', 2 * 3)"}, nil},
		{argv{"python", "-c", "print(2*3)"}, nil},
		{argv{"t", "two words", "--name=two words", "it's", `{"a": 1}`, `--cfg={"a":1}`, "", "a;b"}, nil},
		{argv{"t", "http://h/?a=1&b=2", "^openib", "[1, 2]", "--layers=[1,2]", "a=b", "#1", "<b>x</b>", ">=1.0"}, nil},
		{argv{"awk", "{ print $1 }"}, nil},
		{argv{"find", ".", "-exec", "rm", "{}", ";"}, nil},
		{argv{"/bin/bash", "-c", "cd /code && python3 t.py"}, nil},
		{argv{"sh", "-c", `echo "$1"`, "_", "@V", "$HOME"}, argv{"sh", "-c", `echo "$1"`, "_", "a b", "$HOME"}},
		{argv{"@V", "x"}, argv{"a b", "x"}},

		// Only quotes and splitting: still no shell.
		{argv{"t", `--architecture="[[1], [2, 0]]"`}, argv{"t", "--architecture=[[1], [2, 0]]"}},
		{argv{"t", `--x="@V"`, `'@V'`}, argv{"t", "--x=a b", "a b"}},
		{argv{"t", "--lr @V", "--a=1 --b=2"}, argv{"t", "--lr", "a b", "--a=1", "--b=2"}},
		{argv{"python t.py --x @V\n"}, argv{"python", "t.py", "--x", "a b"}},
		{argv{"python", "t.py --x 1"}, argv{"python", "t.py", "--x", "1"}},
		{argv{"python", "-c", `"print(1); print(2)"`}, argv{"python", "-c", "print(1); print(2)"}},
		{argv{"/bin/bash", "-c", `"cd x && t @V"`}, argv{"/bin/bash", "-c", "cd x && t 'a b'"}},

		// A shell is needed.
		{argv{"a", "&&", "b", "@V", "|", "tee", "x y"}, sh("a && b 'a b' | tee 'x y'")},
		{argv{"t", "--dir=$HOME/@V"}, sh("exec t --dir=$HOME/'a b'")},
		{argv{"t", "data/*.csv", "~/x", "2>&1"}, sh("exec t data/*.csv ~/x 2>&1")},
		{argv{"A=@V", "B=2", "t", "C=3"}, sh("A='a b' B=2 exec t 'C=3'")},
		{argv{"cd", "/code && t"}, sh("cd /code && t")},
		{argv{"cd /code;", "t", "-c", "print(1)"}, sh("cd /code; t -c 'print(1)'")},
		{argv{"exit", "3"}, sh("exit 3")},
		{argv{"t", "-c", "$CONFIG"}, sh("exec t -c $CONFIG")},
		{argv{"sh", "-c", "python t.py", "--x=@V"}, sh("python t.py --x='a b'")},
		{argv{"bash", "-euo", "pipefail", "-c", "t @V"}, argv{"bash", "-euo", "pipefail", "-c", "t 'a b'"}},
	} {
		if c.expected == nil {
			c.expected = c.items
		}
		actual, err := buildCommand("a b", c.items...)
		if diff := cmp.Diff(c.expected, actual); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", c.items, err, diff)
		}
	}
}

func TestValueIsNeverInterpreted(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "file"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	templates := [][]string{
		{"printf", "<%s>", "@V"},
		{"printf", "<%s>", `"@V"`},
		{"true", "&&", "printf", "<%s>", "@V"},
		{"A=@V", "sh", "-c", `printf '<%s>' "$A"`},
		{"A=1", "sh", "-c", `printf '<%s>' "@V"`},
		{"sh", "-c", `printf '<%s>' @V`},
		{"sh", "-c", `printf '<%s>' '@V'`},
		{"/bin/sh", "-ec", `printf %s "<@V>"`},
		{"env", "sh", "-c", `printf %s "$(printf '<%s>' @V)"`},
	}
	fragments := []string{"a", " ", ";", "'", `"`, `\`, "$HOME", "$(id)", "`id`", "*", "~", "\n", "&&", "#", "é", "A=1", "{a,b}", "!"}
	rapid.Check(t, func(t *rapid.T) {
		value := strings.Join(rapid.SliceOfN(rapid.SampledFrom(fragments), 0, 5).Draw(t, "value"), "")
		argv, err := buildCommand(value, rapid.SampledFrom(templates).Draw(t, "template")...)
		if err != nil {
			t.Fatal(err)
		}
		cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil || string(out) != "<"+value+">" {
			t.Fatalf("%q printed %q: %v", argv, out, err)
		}
	})
}

func TestValueIsEscapedInHeredocs(t *testing.T) {
	for _, script := range []string{"cat <<EOF\n<@V>\nEOF", "cat <<'EOF'\n<@V>\nEOF"} {
		const value = `it's "$HOME" \n` + "`id`"
		argv, err := buildCommand(value, "sh", "-c", script)
		if err != nil {
			t.Fatal(err)
		}
		if out, err := exec.CommandContext(t.Context(), argv[0], argv[1:]...).Output(); err != nil || string(out) != "<"+value+">\n" {
			t.Errorf("%q printed %q: %v", argv, out, err)
		}
	}
}

func TestValueStaysInsideDollarQuotesInAnySh(t *testing.T) {
	argv, err := buildCommand(`'; exit 3 #`, "sh", "-c", `printf %s $'@V'`)
	if err != nil {
		t.Fatal(err)
	}
	if out, err := runWithEmptyPath(t, t.TempDir(), argv...); err != nil || !strings.HasSuffix(out, "; exit 3 #") {
		t.Errorf("%q printed %q: %v", argv, out, err)
	}
}

func TestContextsWithoutSafeQuotingAreRejected(t *testing.T) {
	for _, script := range []string{"echo $((@V))", "cat <<EOF\n@V\nEOF", "# @V", "echo `echo @V`", `echo \@V`, "echo ${A:-@V}", "echo '@V"} {
		if argv, err := buildCommand("x\nEOF\n`id`", "sh", "-c", script); err == nil {
			t.Errorf("%q: expected an error, actual %q", script, argv)
		}
		if _, err := buildCommand("12", "sh", "-c", script); err != nil {
			t.Errorf("%q rejects a number: %v", script, err)
		}
	}
}

func TestArgumentsCannotUseShell(t *testing.T) {
	var v Values
	actual, err := v.BuildArguments([]string{"--lr 0.1", `--x="a b"`, "k=v"})
	if diff := cmp.Diff([]string{"--lr", "0.1", "--x=a b", "k=v"}, actual); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	if _, err := v.BuildArguments([]string{"--dir=$HOME"}); err == nil {
		t.Error("a variable was accepted")
	}
}
