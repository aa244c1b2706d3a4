package configfile

import (
	"strings"
	"testing"
)

// render sets each KEY=VALUE, where a value's | separates the choices of a list. It returns the new text, or else the error's.
func render(name, content string, assignments ...string) string {
	file, err := Parse(name, content)
	if err != nil {
		return err.Error()
	}
	for _, assignment := range assignments {
		key, text, _ := strings.Cut(assignment, "=")
		value := Value{Text: text}
		if choices := strings.Split(text, "|"); len(choices) > 1 {
			value = Value{Text: choices[0], Choices: choices}
		}
		if err := file.Set(key, value); err != nil {
			return err.Error()
		}
	}
	text, err := file.Format()
	if err != nil {
		return err.Error()
	}
	return text
}

type renderCase struct{ content, assignments, expected string }

func checkRenderCases(t *testing.T, name string, cases map[string]renderCase) {
	t.Helper()
	for title, c := range cases {
		if actual := render(name, c.content, strings.Fields(c.assignments)...); actual != c.expected {
			t.Errorf("%s: expected\n%s\nactual\n%s", title, c.expected, actual)
		}
	}
}

func TestYAMLChangesOnlyTheValue(t *testing.T) {
	const others = "# é\nbig: 123456789012345678901234567890\nday: 2024-01-01\nmode: 0755\nword: no\nref: !ref <lr>\n" +
		"home: $(HOME)/${a.b}\ntext: >\n  folded\n\n    more\n"
	checkRenderCases(t, "c.yaml", map[string]renderCase{
		"other values":     {others + "lr: 0.1  # rate\n", "lr=1e-05", others + "lr: 1.0e-05  # rate\n"},
		"nested":           {"a:\n  b: {é: 1, c: 2}\n", "a.b.c=3", "a:\n  b: {é: 1, c: 3}\n"},
		"list index":       {"l:\n- {u: 1}\n- u: 2\n", "l.1.u=8 l.0.u=4", "l:\n- {u: 4}\n- u: 8\n"},
		"key with dots":    {"a.b:\n  c.d: 1\n", "a.b.c.d=2", "a.b:\n  c.d: 2\n"},
		"empty value":      {"a:\nb:  # none\nc: {d, e: }\n", "a=1 b=2 c.d=3 c.e=4", "a: 1\nb: 2  # none\nc: {d: 3, e: 4 }\n"},
		"quoted":           {"a: 'it''s' # x\nb: \"q\\\"\n  r\"\n", "a=x b=y", "a: x # x\nb: \"y\"\n"},
		"multi-line plain": {"a: one\n  two\nb: 1\n", "a=x", "a: x\nb: 1\n"},
		"block scalar":     {"a: |- # x\n  one\n  # two\nb: 1\n", "a=x", "a: x\nb: 1\n"},
		"block sequence":   {"a:\n- 1\n- 2\nb: 1\n", "a=[3]", "a:\n  [3]\nb: 1\n"},
		"flow sequence":    {"a: [\n  1, # ]\n]\nb: 1\n", "a=[]", "a: []\nb: 1\n"},
		"tuple":            {"a: !!python/tuple\n- 1\n- 2\n", "a=[3,4]", "a: !!python/tuple [3, 4]\n"},
		"item of a tuple":  {"a: !!python/tuple [0.9, 0.99]\n", "a.1=0.5", "a: !!python/tuple [0.9, 0.5]\n"},
		"tagged reference": {"a: !ref <b>\n", "a=0.5", "a: 0.5\n"},
		"tagged include":   {"a: !include x.yaml\n", "a=y.yaml", "a: !include y.yaml\n"},
		"documents":        {"a: 1\n---\nb: 2\n---\na: 3\n", "a=5 b=6", "a: 5\n---\nb: 6\n---\na: 5\n"},
		"directive":        {"%YAML 1.2\n---\na: 1\n", "a=2", "%YAML 1.2\n---\na: 2\n"},
		"CRLF and BOM":     {"\ufeffa: 1\r\nb: 2\r\n", "b=3", "a: 1\r\nb: 3\r\n"},
		"duplicate key":    {"a: 1\na: 2\n", "a=3", "a: 1\na: 3\n"},
	})
}

func TestYAMLAliases(t *testing.T) {
	const base = "d: &d\n  lr: 0.1\n  aug: {p: 0.5, n: &n no}\n  s: ${x}\n"
	checkRenderCases(t, "c.yaml", map[string]renderCase{
		"anchored value": {"a: &x 1\nb: *x\n", "a=2", "a: &x 2\nb: *x\n"},
		"alias":          {"a: &x 1\nb: *x\n", "b=2", "a: &x 1\nb: 2\n"},
		"below an alias": {base + "v: *d\n", "v.aug.p=0.9", base + "v: {lr: 0.1, aug: {p: 0.9, n: *n}, s: \"${x}\"}\n"},
		"merged key":     {base + "v:\n  <<: *d # all\nw: 1\n", "v.lr=0.2", base + "v:\n  <<: *d # all\n  lr: 0.2\nw: 1\n"},
		"below a merge":  {base + "v: {<<: [*d]}\n", "v.aug.p=0.9", base + "v: {<<: [*d], aug: {p: 0.9, n: *n}}\n"},
		"both":           {"a: &a {x: 1, z: 2}\nb: *a\n", "b.x=3 a.z=4", "a: &a {x: 1, z: 4}\nb: {x: 3, z: 4}\n"},
		"reused anchor":  {"a: &a {x: &x 1, z: 2}\nc: &x 5\nb: *a\n", "b.z=3", "a: &a {x: &x 1, z: 2}\nc: &x 5\nb: {x: 1, z: 3}\n"},
		"cycle":          {"a: &a {<<: *a, b: *a, c: 1}\n", "a.c=2", "a: &a {<<: *a, b: *a, c: 2}\n"},
	})
}

func TestAddedKeys(t *testing.T) {
	checkRenderCases(t, "c.yaml", map[string]renderCase{
		"inner first":        {"a:\n  b: 1", "z=1 a.c.d=2 a.c.e=3", "a:\n  b: 1\n  c: {d: 2, e: 3}\nz: 1"},
		"item":               {"- a: 1\n", "0.b=2", "- a: 1\n  b: 2\n"},
		"null parent":        {"a:\n", "a.b=1", "a: {b: 1}\n"},
		"after block scalar": {"a: |+\n  x\n\n", "b=1", "b: 1\na: |+\n  x\n\n"},
	})
	checkRenderCases(t, "c.json", map[string]renderCase{
		"object": {`{"a": {}, "b": 1}`, "a.x=1 a.y=z c=true", `{"a": {"x": 1, "y": "z"}, "b": 1, "c": true}`},
	})
	checkRenderCases(t, "c.toml", map[string]renderCase{
		"root":           {"[a]\nb = 1 # x\n", "z=1 a.c=2", "z = 1\n[a]\nb = 1 # x\nc = 2\n"},
		"dotted table":   {"a.b = 1\n", "a.c=2", "a.b = 1\na.c = 2\n"},
		"implicit table": {"[a.b]\n", "a.d=1", "a.d = 1\n[a.b]\n"},
		"inline table":   {"a = {b = 1}\n", "a.c.d=x", "a = {b = 1, c = {d = \"x\"}}\n"},
	})
}

func TestJSONAndTOMLChangeOnlyTheValue(t *testing.T) {
	checkRenderCases(t, "c.JSON", map[string]renderCase{
		"nested": {
			"\n{\"é\\/\": 1e400, \"l\": [ {\"u\": 1}, -Infinity ],\n \"s\": \"NaN\"}\n", "l.0.u=2 l.1=1e-05 s=\"\\",
			"\n{\"é\\/\": 1e400, \"l\": [ {\"u\": 2}, 1.0e-05 ],\n \"s\": \"\\\"\\\\\"}\n",
		},
		"infinity": {`{"a": 1.0}`, "a=inf", `{"a": Infinity}`},
	})
	checkRenderCases(t, "c.toml", map[string]renderCase{
		"table": {
			"d = 1979-05-27\n[o]\nlr=0.1 # x\n\"a.b\" = 'x'\n", "o.lr=1e-05 o.a.b=y", "d = 1979-05-27\n[o]\nlr=1.0e-05 # x\n\"a.b\" = \"y\"\n",
		},
		"array of tables": {"[[l]]\nu = 1\n[[l]]\n[l.n]\nu = 2\n", "l.0.u=3 l.1.n.u=4", "[[l]]\nu = 3\n[[l]]\n[l.n]\nu = 4\n"},
		"nested arrays": {
			"a = [[1, 2], # ]\n [ ], [{b = true}],]\n", "a.0=[5] a.1=[6] a.2.0.b=false", "a = [[5], # ]\n [6], [{b = false}],]\n",
		},
		"multi-line": {"a = \"\"\"\nx\n\"\"\"\nb = 2024-01-01\n", "a=y b=2025-02-03", "a = \"y\"\nb = 2025-02-03\n"},
	})
}

func TestValueTypes(t *testing.T) {
	for _, c := range []struct{ base, value, expected string }{
		{"0.1", "1e-05", "1.0e-05"}, {"1e-3", "1E5", "100000.0"}, {"0.1", "2e+20", "2.0e+20"}, {"0", "0.5", "0.5"}, {"1", "2.0", "2.0"},
		{"0.1", "0|0.1", "0.0"}, {"1.0", "100|200", "100"}, {"10", "1e3|1e4", "1000"}, {"10", "1e3|1e-1", "1000.0"},
		{"1", "1_000", "1000"}, {"1", "010", "10"}, {"1.0", "inf", ".inf"}, {"1", "123456789012345678901", "123456789012345678901"},
		{"a", "no", `"no"`}, {"a", "on", `"on"`}, {"a", "1_000", `"1_000"`}, {"a", "010", `"010"`}, {"a", "1:30", `"1:30"`},
		{"null", "no", `"no"`}, {"null", "010", `"010"`}, {"a", "", `""`}, {"a", "x: y # z", `"x: y # z"`}, {"a", "a\u0085\n", `"a\u0085\n"`},
		{"auto", "32", "32"}, {`"1.9"`, "1.10", `"1.10"`}, {"0,1", "0", `"0"`}, {"${v2}", "1e-05", "1.0e-05"}, {"???", "3", "3"},
		{"1", "'16'", `"16"`}, {"auto", "True", "true"}, {`"true"`, "false", `"false"`},
		{"true", "off", "false"}, {"no", "on", "on"}, {"true", "0|1", "false"}, {"true", "0|2", "0"},
		{"a", "null", "null"}, {"3", "None", "null"}, {"batch", "None", `"None"`}, {"mean", "none", `"none"`},
		{"[1]", "[64,64]", "[64, 64]"}, {"null", "[1e-5,no,'1',None]", `[1.0e-05, "no", "1", null]`}, {"null", "{'a': True}", "{a: true}"},
		{"[1]", "(0.9,0.99)", "[0.9, 0.99]"}, {"[1]", "128|64,64", "[128]"}, {`"[SEP]"`, "[CLS]", `"[CLS]"`},
		{"a", "[a-z]+", `"[a-z]+"`}, {"a", "{name}", `"{name}"`}, {"a", "[a] # b", `"[a] # b"`}, {"a", "[!x 1]", `"[!x 1]"`},
		{"2024-01-01", "2025-01-01", "2025-01-01"}, {"a", "2025-01-01", `"2025-01-01"`}, {"!!float 1", "null", "null"},
	} {
		if actual := render("c.yaml", "k: "+c.base, "k="+c.value); actual != "k: "+c.expected {
			t.Errorf("%q in place of %s: expected %s, actual %s", c.value, c.base, c.expected, actual)
		}
	}
}

func TestErrors(t *testing.T) {
	for _, c := range []struct{ name, content, assignments, expected string }{
		{"c.ini", "a: 1", "", "c.ini: the extension must be"},
		{"c.yaml", "# nothing\n", "", "it has no keys"},
		{"c.yaml", "a: [1\n", "", "not valid YAML: line"},
		{"c.json", "{\n\"a\": 1,\n}", "", "not valid JSON: line 3"},
		{"c.toml", "a = 1\na = 2\n", "", "not valid TOML: line 2"},
		{"c.yaml", "a:\n\tb: 1", "", "indent with spaces"},
		{"c.toml", "a =\u00a01", "", "no-break spaces"},
		{"c.yaml", "a: \xff", "", "not UTF-8"},
		{"c.yaml", "a: " + strings.Repeat("x", MaxSize), "", "the limit is 128 KiB"},
		{"c.yaml", "a.b: 1\na: {b: 2}", "a.b=3", `a.b could be ["a.b"] or ["a" "b"]`},
		{"c.yaml", "a: {b: 2}", "a.b=3 a=4", "a.b and a would set the same value"},
		{"c.yaml", "a: [1, 2]", "a.2=3", `"a" is a list of 2 items`},
		{"c.yaml", "a: 1", "a.b=3", "a has the value 1, and no keys"},
		{"c.yaml", "a: 1", "b..c=3", "an empty part"},
		{"c.yaml", "a: {b: &x 1}\nc: *x", "a=2", "unknown anchor"},
		{"c.yaml", "a: &a {b: *a, c: 1}\nd: *a\ne: &a 1", "d.c=2", "expand to too many values"},
		{"c.toml", "[a]\nb = 1", "a=1", "a is a table"},
		{"c.toml", "a = 1", "a=null", "TOML has no null"},
	} {
		if actual := render(c.name, c.content, strings.Fields(c.assignments)...); !strings.Contains(actual, c.expected) {
			t.Errorf("%.40q with %s: expected an error with %q, actual %q", c.content, c.assignments, c.expected, actual)
		}
	}
}

func TestGetValue(t *testing.T) {
	const content = "d: &d {lr: 1e-3, ema: yes}\nm: {<<: *d, name: 'a b', sizes: [64, 64], seed: }\n"
	for key, expected := range map[string]string{"m.lr": "1e-3", "m.ema": "true", "m.name": "a b", "m.sizes": "[64,64]", "m.seed": "null"} {
		if actual, found := GetValue("c.yaml", content, key); actual != expected || !found {
			t.Errorf("%s: expected %s, actual %q", key, expected, actual)
		}
	}
	if actual, found := GetValue("c.yaml", content, "m.wd"); found {
		t.Errorf("a missing key has the value %q", actual)
	}
}
