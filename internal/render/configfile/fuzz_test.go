package configfile

import (
	"encoding/json"
	"flag"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line still overrides this.
	m.Run()
}

type codec struct {
	name   string
	encode func(any) ([]byte, error)
	decode func([]byte, any) error
}

var codecs = []codec{
	{"c.yaml", yaml.Marshal, yaml.Unmarshal}, {"c.yaml", json.Marshal, yaml.Unmarshal},
	{"c.json", json.Marshal, json.Unmarshal}, {"c.toml", toml.Marshal, toml.Unmarshal},
}

func generateText() *rapid.Generator[string] {
	return rapid.StringOfN(rapid.RuneFrom([]rune("ab1 é#:,\"\\[]{}&*!|>-\n")), 0, 8, -1)
}

func generateMapping(depth int) *rapid.Generator[map[string]any] {
	values := []*rapid.Generator[any]{generateText().AsAny(), rapid.Bool().AsAny(), rapid.SliceOfN(generateText(), 0, 2).AsAny()}
	if depth > 0 {
		values = append(values, generateMapping(depth-1).AsAny())
	}
	return rapid.MapOfN(rapid.StringMatching(`[a-d]{1,2}`), rapid.OneOf(values...), 1, 4)
}

// An independent decoder must find the new string under the key, and every other value as it was.
func TestSetChangesOneValueForAnotherDecoder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := rapid.SampledFrom(codecs).Draw(t, "codec")
		content, err := c.encode(generateMapping(2).Draw(t, "document"))
		var expected, actual map[string]any
		if err != nil || c.decode(content, &expected) != nil {
			t.Skip("the library cannot read its own output")
		}
		parent, prefix := expected, ""
		var name string
		for {
			name = rapid.SampledFrom(append(slices.Sorted(maps.Keys(parent)), "added")).Draw(t, "key")
			child, isMapping := parent[name].(map[string]any)
			if !isMapping {
				break
			}
			parent, prefix = child, prefix+name+"."
		}
		text := generateText().Draw(t, "value")
		parent[name] = text

		file, err := Parse(c.name, string(content))
		if err != nil {
			t.Fatal(err)
		}
		if err := file.Set(prefix+name, Value{Text: "'" + text + "'"}); err != nil {
			t.Fatal(err)
		}
		written, err := file.Format()
		if err == nil {
			err = c.decode([]byte(written), &actual)
		}
		if diff := cmp.Diff(expected, actual); err != nil || diff != "" {
			t.Fatalf("%s\nbecame\n%s\nwith the error %v and the difference %s", content, written, err, diff)
		}
	})
}

func FuzzSetKeepsOtherValues(f *testing.F) {
	f.Add(uint8(0), "d: &d\n  a: [1, {b: }]\n  t: |\n    x\nv: {<<: *d}\nw: *d\n", "w.a.1.b", "1e-5")
	f.Add(uint8(1), `{"a": [1, {"b": NaN}], "c": "d"}`, "a.1.e", "[1,a]")
	f.Add(uint8(2), "a.b = 1\n[[c]]\nd = [[1], {e = 'f'}]\n", "c.0.d.1.g", "true")
	f.Fuzz(func(t *testing.T, formatIndex uint8, content, key, text string) {
		name := []string{"c.yaml", "c.json", "c.toml"}[formatIndex%3]
		file, err := Parse(name, content)
		if err != nil {
			return
		}
		file.ListRelativePaths()
		if file.Set(key, Value{Text: text}) != nil {
			return
		}
		written, err := file.Format()
		if err != nil {
			return
		}
		reparsed, err := Parse(name, written)
		if err != nil || len(reparsed.roots) != len(file.roots) {
			t.Fatalf("%q became %q, with the error %v", content, written, err)
		}
		// The tree in memory has the intended values.
		for _, other := range file.ListKeys() {
			expected, err := file.locate(other)
			if err != nil || expected[0].base == nil || expected[0].base.isCollection() {
				continue
			}
			actual := reparsed.roots[expected[0].rootIndex].getDescendant(expected[0].path)
			if actual == nil || formatCompact(actual) != formatCompact(expected[0].base) {
				t.Fatalf("%q became %q, in which %s has changed", content, written, other)
			}
		}
	})
}
