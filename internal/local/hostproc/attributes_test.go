package hostproc

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func getAttributes(t *testing.T) Attributes {
	t.Helper()
	attributes, err := GetAttributes(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return attributes
}

func runWrapped(t *testing.T, wrapper Wrapper, env []string, argv ...string) string {
	t.Helper()
	argv = slices.Concat(wrapper.Prefix, argv)
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Env = env
	output, err := ReadOutput(cmd)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(strings.Fields(string(output)), " ")
}

func TestEqualAttributesNeedNoWrapper(t *testing.T) {
	inherited := getAttributes(t)
	wrapper, err := NewWrapper(t.Context(), inherited, inherited)
	if err != nil || len(wrapper.Prefix) > 0 || len(wrapper.Shortfalls) > 0 {
		t.Errorf("got %+v, %v; expected an empty wrapper", wrapper, err)
	}
}

func TestWrapperAppliesUmaskLimitsAndNiceness(t *testing.T) {
	inherited := getAttributes(t)
	requested := Attributes{Umask: "0057", Niceness: 19, Limits: maps.Clone(inherited.Limits)}
	requested.Limits["n"] = Limit{Soft: "100", Hard: "200"}
	requested.Limits["s"] = Limit{Soft: "1024", Hard: inherited.Limits["s"].Hard}
	wrapper, err := NewWrapper(t.Context(), inherited, requested)
	if err != nil || len(wrapper.Shortfalls) > 0 {
		t.Fatalf("got %+v, %v", wrapper, err)
	}
	actual := runWrapped(t, wrapper, nil, "/bin/sh", "-c", `umask; ulimit -Sn; ulimit -Hn; ulimit -Ss; echo "$0"`, "a  b")
	if expected := "0057 100 200 1024 a b"; actual != expected {
		t.Errorf("got %q; expected %q", actual, expected)
	}
	if runtime.GOOS == "linux" {
		if niceness := runWrapped(t, wrapper, nil, findNiceProgram()); niceness != "19" {
			t.Errorf("got niceness %s; expected 19", niceness)
		}
	}
	if _, err := os.Stat("/bin/bash"); err == nil {
		const function = "BASH_FUNC_module%%=() { :; }"
		env := runWrapped(t, wrapper, []string{function, "a.b=c"}, "/usr/bin/env")
		if !strings.Contains(env, function) || !strings.Contains(env, "a.b=c") {
			t.Errorf("the wrapper removed a variable: %s", env)
		}
	}
}

func TestLimitThatCannotBeRaisedIsReducedAndReported(t *testing.T) {
	inherited := getAttributes(t)
	hard := inherited.Limits["n"].Hard
	if hard == "unlimited" {
		t.Skip("the limit on open files has no maximum here")
	}
	const aboveKernelMaximum = "8000000000" // Not even root may exceed fs.nr_open.
	requested := Attributes{Umask: inherited.Umask, Niceness: inherited.Niceness, Limits: map[string]Limit{
		"n": {Soft: aboveKernelMaximum, Hard: aboveKernelMaximum},
	}}
	wrapper, err := NewWrapper(t.Context(), inherited, requested)
	expected := []string{"ulimit -n " + hard + " instead of " + aboveKernelMaximum}
	if err != nil || !slices.Equal(wrapper.Shortfalls, expected) {
		t.Fatalf("got %q, %v; expected %q", wrapper.Shortfalls, err, expected)
	}
	if actual := runWrapped(t, wrapper, nil, "/bin/sh", "-c", "ulimit -Sn"); actual != hard {
		t.Errorf("got the soft limit %s; expected %s", actual, hard)
	}
}

func TestInvalidAttributesAreRejected(t *testing.T) {
	for _, attributes := range []Attributes{
		{Umask: "022; true"},
		{Umask: "0022", Limits: map[string]Limit{"n": {Soft: "1", Hard: "$(true)"}}},
		{Umask: "0022", Limits: map[string]Limit{"n 1": {Soft: "1"}}},
	} {
		if _, err := NewWrapper(t.Context(), Attributes{}, attributes); err == nil {
			t.Errorf("%+v was accepted", attributes)
		}
	}
}

func TestParseReportReadsEveryKnownOption(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		expected := Attributes{Umask: rapid.StringMatching(`0[0-7]{3}`).Draw(t, "umask"), Limits: map[string]Limit{}}
		report, value := expected.Umask+"\n", rapid.StringMatching(`[0-9]{1,12}|unlimited`)
		for _, option := range []string{"c", "n", "s", "u"} {
			report += "-" + option + "\n"
			if rapid.Bool().Draw(t, "isKnown") {
				limit := Limit{Soft: value.Draw(t, "soft"), Hard: value.Draw(t, "hard")}
				expected.Limits[option] = limit
				report += fmt.Sprintf("%s\n%s\n", limit.Soft, limit.Hard)
			}
		}
		if actual, err := parseReport(report); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Fatalf("got %+v, %v; expected %+v", actual, err, expected)
		}
	})
}

func FuzzParseReport(f *testing.F) {
	f.Add("0022\n-c\n0\nunlimited\n-e\n-n\n1024\n4096\n")
	f.Fuzz(func(t *testing.T, report string) {
		attributes, err := parseReport(report)
		if text := fmt.Sprint(attributes.Umask, attributes.Limits); err == nil && strings.ContainsAny(text, ";$`'\"&|<>\n") {
			t.Errorf("shell syntax was accepted: %s", text)
		}
	})
}
