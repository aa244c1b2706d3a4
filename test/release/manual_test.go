//go:build release

// Package release uses Regatta as a newcomer does: from its manual, outside the checkout. make docs-test and make release-test run it.
package release

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"
	"sigs.k8s.io/yaml"
)

const root = "../.."

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// shell runs a script in a directory, with some more variables, and returns its output.
func shell(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func pathWith(dir string) string { return "PATH=" + must(filepath.Abs(dir)) + ":" + os.Getenv("PATH") }

func pages() []string {
	return slices.Concat(must(filepath.Glob(root+"/*.md")), must(filepath.Glob(root+"/docs/*.md")))
}

// blocks returns a page's code in a language.
func blocks(page, language string) (code []string) {
	for _, m := range regexp.MustCompile("(?ms)^ *```"+language+"\n(.*?)^ *```").FindAllStringSubmatch(string(must(os.ReadFile(page))), -1) {
		code = append(code, m[1])
	}
	return code
}

// elsewhere matches a command that needs a cluster, another program or a file of the reader's, or that never ends.
var elsewhere = regexp.MustCompile(`--context|--runtime|sbatch|my\.yaml|python train\.py|pytorch|regatta (up|ui)\b|<\(`)

// commands returns the statements of a page that call regatta, and each such call by itself.
func commands(page string) (statements, calls []string) {
	for _, code := range blocks(page, "sh") {
		code = strings.ReplaceAll(code, "go run ./cmd/regatta", "regatta") // It has been built already.
		for _, statement := range must(syntax.NewParser().Parse(strings.NewReader(code), page)).Stmts {
			before := len(calls)
			for node := range syntax.Preorder(statement) {
				if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 && call.Args[0].Lit() == "regatta" {
					calls = append(calls, code[call.Pos().Offset():call.End().Offset()])
				}
			}
			if len(calls) > before {
				statements = append(statements, code[statement.Pos().Offset():statement.End().Offset()])
			}
		}
	}
	return statements, calls
}

// follow runs the commands of some pages, in a directory that has the examples, and returns what they printed.
func follow(t *testing.T, dir, programs string, pages ...string) (printed string) {
	t.Helper()
	for _, page := range pages {
		statements, _ := commands(page)
		for _, statement := range slices.DeleteFunc(statements, elsewhere.MatchString) {
			printed += shell(t, dir, statement, pathWith(programs), "REGATTA_STATE=")
		}
	}
	return printed
}

func withExamples(t *testing.T) string {
	dir := t.TempDir()
	if err := os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(root+"/examples")); err != nil {
		t.Fatal(err)
	}
	return dir
}

func contains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}

func followReadme(t *testing.T, dir, programs string) {
	t.Helper()
	contains(t, follow(t, dir, programs, root+"/README.md"), "Trials: 30 succeeded", "Succeeded (best)", "jobrun/sweep has succeeded")
}

func TestManualCommandsRun(t *testing.T) {
	followReadme(t, withExamples(t), root+"/bin")
	first := []string{root + "/docs/tune.md", root + "/docs/results.md"} // The second page reads the search that the first one runs.
	docs := slices.DeleteFunc(pages(), func(page string) bool { return !strings.Contains(page, "/docs/") || slices.Contains(first, page) })
	contains(t, follow(t, withExamples(t), root+"/bin", append(first, docs...)...), "-best has succeeded")
}

// This covers the commands that cannot be run here too.
func TestManualFlagsExist(t *testing.T) {
	for _, page := range pages() {
		_, calls := commands(page)
		for _, call := range calls {
			words := strings.SplitN(call, " ", 3)
			help := shell(t, ".", words[0]+" "+words[1]+" --help "+strings.Join(words[2:], ""), pathWith(root+"/bin"))
			contains(t, help, "Usage:\n  regatta "+words[1])
		}
	}
}

func TestManualManifestsAreValid(t *testing.T) {
	ours, checked := regexp.MustCompile(`\AapiVersion: (kubeflow|ehpc|cache|regatta)`), 0
	for _, page := range pages() {
		for _, code := range blocks(page, "yaml") {
			if _, err := yaml.YAMLToJSON([]byte(code)); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if ours.MatchString(code) {
				shell(t, ".", `regatta validate - <<<"$MANIFEST"`, pathWith(root+"/bin"), "MANIFEST="+code)
				checked++
			}
		}
	}
	if checked < 3 {
		t.Errorf("only %d manifests were found", checked)
	}
}

func TestManualLinksLeadSomewhere(t *testing.T) {
	link, heading, notInAnchors := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	for _, page := range pages() {
		for _, m := range link.FindAllStringSubmatch(string(must(os.ReadFile(page))), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(m[1], filepath.Base(page)))
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if m[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(string(must(os.ReadFile(target))), -1), func(h []string) bool {
				return strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == m[2]
			}) {
				t.Errorf("%s: %s has no heading %s", page, target, m[2])
			}
		}
	}
}
