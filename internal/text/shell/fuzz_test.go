package shell

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// isValidArgument reports whether text can be passed to a program, and contains no marks.
func isValidArgument(text string) bool {
	return len(text) < 1000 && !strings.ContainsFunc(text, func(r rune) bool { return r == 0 || r >= firstMark })
}

// runWithEmptyPath runs a shell that can find no program, so that a quoting bug does no harm.
func runWithEmptyPath(t *testing.T, dir string, argv ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func FuzzShReceivesValueUnchanged(f *testing.F) {
	// Each script prints <@V>.
	scripts := []string{
		`printf '<%s>' @V`, `printf %s '<@V>'`, `printf %s "<@V>"`, `printf %s "$(printf '<%s>' "@V")"`, `a=@V; printf '<%s>' "$a"`,
		"printf %s \"`printf '<%s>' @V`\"",
		"read_all() { IFS= read -r a; printf %s \"$a\"; }; read_all <<EOF\n<@V>\nEOF",
		"read_all() { IFS= read -r a; printf %s \"$a\"; }; read_all <<'EOF'\n<@V>\nEOF",
	}
	for i := range scripts {
		f.Add(uint8(i), `it's $a; b`)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, scriptIndex uint8, value string) {
		argv, err := buildCommand(value, "sh", "-c", scripts[int(scriptIndex)%len(scripts)])
		if err != nil || !isValidArgument(value) {
			return
		}
		if actual, err := runWithEmptyPath(t, dir, argv...); err != nil || actual != "<"+value+">" {
			t.Errorf("%q printed %q: %v", argv, actual, err)
		}
	})
}

func FuzzStaticFieldsMatchSh(f *testing.F) {
	f.Add(`--a="b \" c" 'd e'f\ g ""`)
	f.Add(`$"" $'a'`)
	f.Add("a\rb")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		fields, isStatic := splitStaticFields(text, false)
		_, _ = buildCommand("a b", strings.Split(text, "\x00")...) // BuildCommand may reject any items, but must not panic.
		if !isStatic || !isValidArgument(text) {
			return
		}
		actual, err := runWithEmptyPath(t, dir, "sh", "-c", `printf '%s\0' x `+strings.TrimSpace(text))
		if expected := strings.Join(slices.Concat([]string{"x"}, fields, []string{""}), "\x00"); err != nil || actual != expected {
			t.Errorf("%q: sh split it into %q, and splitStaticFields into %q: %v", text, actual, expected, err)
		}
	})
}
