// Package problem describes what is wrong with an object, in words meant for the person who wrote it.
package problem

import (
	"fmt"
	"strings"
)

// Problem is one fault in an object.
type Problem struct {
	// Field is a path such as spec.parameters[1]. A name may follow in brackets: spec.parameters[1] (lr).
	Field string
	// Message says what is wrong and, after a semicolon, what to do.
	Message string
}

func (p Problem) Error() string {
	if p.Field == "" {
		return p.Message
	}
	return p.Field + ": " + p.Message
}

// List is all the faults found in an object.
type List []Problem

// Addf appends a problem.
func (l *List) Addf(field, format string, args ...any) {
	*l = append(*l, Problem{field, fmt.Sprintf(format, args...)})
}

// String returns the problems, one a line.
func (l List) String() string {
	lines := make([]string, len(l))
	for i, p := range l {
		lines[i] = p.Error()
	}
	return strings.Join(lines, "\n")
}

// Item returns the field of a list's i-th item, with the item's name if it has one.
func Item(list string, i int, name string) string {
	if name == "" {
		return fmt.Sprintf("%s[%d]", list, i)
	}
	return fmt.Sprintf("%s[%d] (%s)", list, i, name)
}
