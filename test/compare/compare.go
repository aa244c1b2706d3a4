// Package compare lets end-to-end tests compare values of different types, and write an expected list as text.
package compare

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-cmp/cmp"
)

// Diff returns the difference between the formatted values, or "" if there is none.
func Diff(expected, actual any) string { return cmp.Diff(Format(expected), Format(actual)) }

// Format is like fmt.Sprint, but quotes each element of a slice, map or struct whose boundaries would be ambiguous.
func Format(value any) string { return formatValue(reflect.ValueOf(value), false) }

func formatValue(value reflect.Value, isElement bool) string {
	var elements []string
	switch {
	case value.Kind() == reflect.Interface && !value.IsNil():
		return formatValue(value.Elem(), isElement)
	case value.Kind() == reflect.Slice || value.Kind() == reflect.Array:
		for _, element := range value.Seq2() {
			elements = append(elements, formatValue(element, true))
		}
		return "[" + strings.Join(elements, " ") + "]"
	case value.Kind() == reflect.Map:
		for key, element := range value.Seq2() {
			elements = append(elements, formatValue(key, true)+":"+formatValue(element, true))
		}
		slices.Sort(elements)
		return "map[" + strings.Join(elements, " ") + "]"
	case value.Kind() == reflect.Struct && !value.Type().Implements(reflect.TypeFor[fmt.Stringer]()):
		for _, field := range value.Fields() {
			elements = append(elements, formatValue(field, true))
		}
		return "{" + strings.Join(elements, " ") + "}"
	case !value.IsValid():
		return "<nil>"
	}
	text := fmt.Sprint(value)
	if isElement && (text == "" || strings.ContainsAny(text, " \n\"[]{}")) {
		return strconv.Quote(text)
	}
	return text
}
