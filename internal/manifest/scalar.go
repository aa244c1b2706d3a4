package manifest

import (
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
)

var (
	leadingZero = regexp.MustCompile(`^[-+]?0\d`)
	decimal     = regexp.MustCompile(`^-?(0|[1-9]\d*)$`)
	// Kubernetes works out a quantity digit by digit, which for 1e-99999999 takes minutes.
	hugeQuantity = regexp.MustCompile(`[eE][-+]?\d{3}|\d{100}`)
)

// scalar reads a value as the type of its field asks.
func scalar(node *yaml.Node, t reflect.Type, at string) (any, error) {
	text := node.Value
	switch t {
	case nil:
		return untyped(node)
	case quantityType:
		if !IsQuantity(text) {
			return nil, fmt.Errorf("%.40q is not a quantity; write it like 2, 500m or 4Gi", text)
		}
		return text, nil
	case intOrStringType:
		if n, err := strconv.ParseInt(text, 10, 32); err == nil && node.Style == 0 {
			return n, nil
		}
		return text, nil
	}
	switch t.Kind() {
	case reflect.Bool:
		return boolean(text)
	case reflect.Int, reflect.Int32, reflect.Int64:
		return integer(text, t, strings.HasSuffix(at, "Mode") || strings.HasSuffix(at, ".mode"))
	case reflect.Float64:
		x, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
		if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
			return nil, fmt.Errorf("%q is not a number; write it like 0.95 or 1e-5", text)
		}
		return x, nil
	default:
		return text, nil
	}
}

// IsQuantity reports whether a text is a quantity, and one that is quick to parse.
func IsQuantity(text string) bool {
	if hugeQuantity.MatchString(text) {
		return false
	}
	_, err := resource.ParseQuantity(text)
	return err == nil
}

func boolean(text string) (any, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "y":
		return true, nil
	case "false", "no", "off", "n":
		return false, nil
	}
	return nil, fmt.Errorf("%q is not a boolean; write true or false", text)
}

func integer(text string, t reflect.Type, fileMode bool) (any, error) {
	text = strings.TrimSpace(text)
	if leadingZero.MatchString(text) && !fileMode {
		return nil, fmt.Errorf("%s could be octal or decimal; remove the leading zero", text)
	}
	if n, err := strconv.ParseInt(text, 0, t.Bits()); err == nil {
		return n, nil
	}
	x, err := strconv.ParseFloat(text, 64)
	if err != nil || x != math.Trunc(x) {
		return nil, fmt.Errorf("%q is not a whole number; write it like 12", text)
	}
	if math.Abs(x) > math.MaxInt32 {
		return nil, fmt.Errorf("%s is too large; use at most %d", text, math.MaxInt32)
	}
	return int64(x), nil
}

// untyped reads a value in a field whose type is not known. It refuses those whose meaning depends on that.
func untyped(node *yaml.Node) (any, error) {
	text := node.Value
	if node.Style != 0 {
		return text, nil
	}
	if b, err := boolean(text); err == nil {
		if !strings.EqualFold(text, fmt.Sprint(b)) {
			return nil, fmt.Errorf("%s could be text or a boolean; put it in quotes, or write %v", text, b)
		}
		return b, nil
	}
	switch tag := node.ShortTag(); {
	case tag == "!!null":
		return nil, nil //nolint:nilnil // JSON's null
	case tag != "!!int" && tag != "!!float":
		return text, nil
	case decimal.MatchString(text):
		return integer(text, reflect.TypeFor[int64](), false)
	}
	x, err := strconv.ParseFloat(text, 64)
	if err != nil || strconv.FormatFloat(x, 'f', -1, 64) != text {
		return nil, fmt.Errorf("%s would not be stored as written; put it in quotes, or write it as a plain decimal", text)
	}
	return x, nil
}
