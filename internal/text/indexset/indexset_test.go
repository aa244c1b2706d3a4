package indexset

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line still overrides this.
	m.Run()
}

func TestParseInvertsString(t *testing.T) {
	if actual := (Set{0, 1, 2, 3, 7, 9, 10, 20, 25, 30}).String(); actual != "0-3,7,9-10,20-30:5" {
		t.Error(actual)
	}
	rapid.Check(t, func(t *rapid.T) {
		expected := New(rapid.SliceOf(rapid.IntRange(0, 30)).Draw(t, "indexes"))
		if actual, err := Parse(expected.String()); !slices.Equal(actual, expected) || err != nil {
			t.Fatalf("%v became %v: %v", []int(expected), []int(actual), err)
		}
	})
}

func TestParse(t *testing.T) {
	for text, expected := range map[string]string{
		" 7 , 1 - 5 : 2 ,3": "[1 3 5 7]", "2-3:99999999999999999999": "[2]", "4000000": "[4000000]",
		"1,": "not a number", "-1": "not a number", "+1": "not a number", "1:2": "not a number", "1-2:": "not a number",
		"1-2-3": "not a number", "1 2": "not a number", "3-1": "is empty", "1-3:0": "is empty",
		"0-100000": "more than 100000 elements", "4000001": "exceeds the maximum", "99999999999999999999": "exceeds the maximum",
	} {
		set, err := Parse(text)
		if actual := fmt.Sprint([]int(set), err); !strings.Contains(actual, expected) {
			t.Errorf("Parse(%q) = %s; expected %s", text, actual, expected)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("1-10:3, 7,99999999999999999999-5")
	f.Add("0-99999")
	f.Fuzz(func(t *testing.T, text string) {
		set, err := Parse(text)
		if err != nil {
			return
		}
		if len(set) > MaxCount || !slices.Equal(ParseOrEmpty(set.String()), set) {
			t.Fatalf("Parse(%q) = %s", text, set)
		}
	})
}
