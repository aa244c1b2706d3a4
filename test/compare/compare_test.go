package compare

import (
	"testing"
	"time"
)

func TestDiffSeesTheBoundariesOfElements(t *testing.T) {
	type pair struct{ first, second string }
	for _, c := range []struct {
		expected, actual any
		isEqual          bool
	}{
		{[]string{"a b"}, []string{"a", "b"}, false},
		{"[a b]", []string{"a b"}, false},
		{[]string{}, []string{""}, false},
		{pair{"a b", "c"}, pair{"a", "b c"}, false},
		{map[string]string{"a": "1 b:2"}, map[string]int{"a": 1, "b": 2}, false},
		{`["a b" 2 [1s <nil>]]`, []any{"a b", int32(2), []any{time.Second, nil}}, true},
		{"map[a:1 b:2]", map[string]int{"b": 2, "a": 1}, true},
		{2, int32(2), true},
		{nil, error(nil), true},
	} {
		if diff := Diff(c.expected, c.actual); (diff == "") != c.isEqual {
			t.Errorf("Diff(%#v, %#v) is %q", c.expected, c.actual, diff)
		}
	}
}
