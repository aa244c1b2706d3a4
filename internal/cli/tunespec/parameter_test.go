package tunespec

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseParameter(t *testing.T) {
	for text, expected := range map[string]string{
		"lr=log:1e-5..1e-1":  `double 1e-5 1e-1  logUniform []`,
		"n=1..8":             `int 1 8   []`,
		" n = -3 .. 3 ":      `int -3 3   []`,
		"n=log:16..512":      `int 16 512  logUniform []`,
		"n=32..256:32":       `int 32 256 32  []`,
		"p=0..1:0.25":        `double 0 1 0.25  []`,
		"p=0..0.5":           `double 0 0.5   []`,
		"opt=adam, sgd ":     `categorical     ["adam" "sgd"]`,
		"b=0.10,1e3":         `discrete     ["0.10" "1e3"]`,
		"d=../a,../b":        `categorical     ["../a" "../b"]`,
		`h="[64,64]","",a=b`: `categorical     ["[64,64]" "" "a=b"]`,

		"lr":              "the = is missing",
		"1x=a,b":          "must start with a letter",
		"p=0..1":          "0.0..1.0 for every fraction",
		"n=1...8":         "three dots",
		"n=1..":           "must be numbers",
		"n=1..x":          "must be numbers",
		"n=8..1":          "above",
		"lr=log:0..0.1":   "log",
		"lr=uniform:1..5": "the only prefix is log:",
		"lr=0.1-0.5":      "at least two values",
		"lr=":             "at least two values",
		"n=[1,2]":         "in brackets",
		"n=choice(1,2)":   "in brackets",
		"n=1,2,":          "spare comma",
		"p=0,1..0,5":      "mix a list with a range",
		`s=a"b,c`:         "quotes are unbalanced",
	} {
		p, err := ParseParameter(text)
		space := p.FeasibleSpace
		actual := fmt.Sprintf("%s %s %s %s %s %q", p.ParameterType, space.Min, space.Max, space.Step, space.Distribution, space.List)
		if err == nil && actual != expected {
			t.Errorf("%s: expected %s, actual %s", text, expected, actual)
		} else if err != nil && !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: expected %s, actual error %q", text, expected, err)
		}
	}
}

func TestParseCondition(t *testing.T) {
	for text, expected := range map[string]string{
		"m=0.0..0.99 if opt=sgd":         `0.0 [] &{opt [sgd]}`,
		"m=a,b  if  opt == sgd, rmsprop": ` [a b] &{opt [sgd rmsprop]}`,
		`m=a,b if shape="64,64"`:         ` [a b] &{shape [64,64]}`,
		`m="a if b=c","d"`:               ` [a if b=c d] <nil>`,
		"m=1..8 if opt!=adam":            "a condition lists the values for which the parameter counts, as in if opt=a,b",
		"m=1..8 if opt=":                 "a condition lists the values for which the parameter counts, as in if opt=a,b",
	} {
		p, err := ParseParameter(text)
		actual := fmt.Sprint(p.FeasibleSpace.Min, " ", p.FeasibleSpace.List, p.When)
		if err != nil {
			actual = err.Error()
		}
		if actual != expected {
			t.Errorf("%s: expected %s, actual %s", text, expected, actual)
		}
	}
}
