package configfile

import (
	"encoding/json"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	integerPattern = regexp.MustCompile(`^[-+]?(0|[1-9]\d*)$`)
	floatPattern   = regexp.MustCompile(`^[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?$|^[-+]?\.(inf|Inf|INF)$|^\.(nan|NaN|NAN)$`)
	// looseNumberPattern also matches the spellings that are a number only if the base value is one.
	looseNumberPattern = regexp.MustCompile(`^[-+]?(\d[\d_]*(\.[\d_]*)?([eE][-+]?\d+)?|(?i:inf|infinity|nan))$`)
	boolPattern        = regexp.MustCompile(`^(true|True|TRUE|false|False|FALSE)$`)
	// boolWordPattern matches the booleans of YAML 1.1, which are strings in YAML 1.2.
	boolWordPattern = regexp.MustCompile(`^(yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF)$`)
	truePattern     = regexp.MustCompile(`(?i)^(true|yes|on)$`)
	nullPattern     = regexp.MustCompile(`^(null|Null|NULL|~)$`)
	datePattern     = regexp.MustCompile(`^\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)?)?$`)
	// substitutionPattern matches a string that the reader replaces with a value of any type.
	substitutionPattern = regexp.MustCompile(`\$[{(]|^\?\?\?$`)
)

// Value is a parameter's value. Its type follows from its text, the parameter's other values and the value that it replaces.
type Value struct {
	Text string
	// Choices is the parameter's list, or nil for a range.
	Choices []string
}

// toNode returns the node to write in place of base, which is nil for a new key.
func (v Value) toNode(base *node) *node {
	if base == nil {
		return v.convert(&node{})
	}
	hasCustomTag := base.tag != "" && !strings.HasPrefix(base.tag, "!!")
	guide := base
	if base.kind == kindString && (hasCustomTag || substitutionPattern.MatchString(base.text)) {
		guide = &node{}
	}
	n := v.convert(guide)
	// A tag such as !!python/tuple or !include applies to the new value if that is of the same type.
	hasSameType := n.kind == base.kind && n.kind != kindNull || hasCustomTag && n.isNumber() && base.isNumber()
	if hasSameType && n.tag == "" {
		n.tag = base.tag
	}
	return n
}

func (v Value) convert(base *node) *node {
	text := v.Text
	if n := v.parseCollection(base); n != nil {
		return n
	}
	unquoted, isQuoted := unquote(text)
	switch {
	case isQuoted:
		return newString(unquoted)
	case base.kind == kindString && isMeantAsString(text, base.text):
		return newString(text)
	case base.kind == kindBool && boolWordPattern.MatchString(text):
		// A file that spells a boolean so may be read as YAML 1.2, where the word is a string.
		return &node{kind: kindBool, text: text, isPlain: boolWordPattern.MatchString(base.text)}
	case base.kind == kindBool && (text == "0" || text == "1") && !slices.ContainsFunc(v.Choices, isOtherThanBit):
		return &node{kind: kindBool, text: strconv.FormatBool(text == "1")}
	case base.kind == kindDate && datePattern.MatchString(text):
		return &node{kind: kindDate, text: text}
	case boolPattern.MatchString(text):
		return &node{kind: kindBool, text: text}
	case nullPattern.MatchString(text) || text == "None":
		return &node{}
	case floatPattern.MatchString(text), base.isNumber() && looseNumberPattern.MatchString(text):
		return v.parseNumber(base)
	}
	return newString(text)
}

// unquote returns the content of a string in single quotes, which has no escapes, or of a string of JSON.
func unquote(text string) (content string, isQuoted bool) {
	if len(text) >= 2 && text[0] == '\'' && strings.IndexByte(text[1:], '\'') == len(text)-2 {
		return text[1 : len(text)-1], true
	}
	if !strings.HasPrefix(text, `"`) {
		return "", false
	}
	err := json.Unmarshal([]byte(text), &content)
	return content, err == nil
}

func isOtherThanBit(text string) bool { return text != "0" && text != "1" }

// isMeantAsString reports whether text that could have another type is a string, given the string that it replaces.
// A setting such as auto or sqrt also takes numbers, and one such as "1.10" or "0,1" does not.
func isMeantAsString(text, baseText string) bool {
	switch {
	case floatPattern.MatchString(text):
		return strings.ContainsAny(baseText, "0123456789")
	case boolPattern.MatchString(text):
		return boolPattern.MatchString(baseText)
	case nullPattern.MatchString(text):
		return nullPattern.MatchString(baseText)
	}
	return true
}

// parseNumber keeps the type that the text has, except for the 0 of 0,0.1 in place of a float, and the 1e3 of 1e3,1e4 in place of an int.
func (v Value) parseNumber(base *node) *node {
	text := strings.ReplaceAll(v.Text, "_", "")
	if nonFinite := normalizeNonFinite(text); nonFinite != "" {
		return &node{kind: kindFloat, text: nonFinite}
	}
	number, err := strconv.ParseFloat(text, 64)
	if integer, isInteger := new(big.Int).SetString(text, 10); isInteger {
		isAmongFloats := base.kind == kindFloat && slices.ContainsFunc(v.Choices, isFraction)
		if !isAmongFloats || err != nil {
			return &node{kind: kindInt, text: integer.String()}
		}
	}
	if err != nil {
		return newString(v.Text)
	}
	isAmongIntegers := base.kind == kindInt && v.Choices != nil && !slices.ContainsFunc(v.Choices, isFraction)
	if isAmongIntegers && !isFraction(text) {
		return &node{kind: kindInt, text: strconv.FormatFloat(number, 'f', 0, 64)}
	}
	return &node{kind: kindFloat, text: formatFloat(number)}
}

// isFraction reports whether text is a number that has a decimal point or is not whole.
func isFraction(text string) bool {
	number, err := strconv.ParseFloat(text, 64)
	return err == nil && (strings.Contains(text, ".") || number != math.Trunc(number))
}

// normalizeNonFinite returns inf, -inf or nan for any spelling of those, and otherwise "".
func normalizeNonFinite(text string) string {
	switch strings.ToLower(strings.Replace(strings.TrimPrefix(text, "+"), ".", "", 1)) {
	case "inf", "infinity":
		return "inf"
	case "-inf", "-infinity":
		return "-inf"
	case "nan", "-nan":
		return "nan"
	}
	return ""
}

// formatFloat writes a decimal point and a signed exponent, without either of which YAML 1.1 reads a string.
func formatFloat(number float64) string {
	verb := byte('f')
	if magnitude := math.Abs(number); magnitude != 0 && (magnitude < 1e-4 || magnitude >= 1e16) {
		verb = 'e'
	}
	mantissa, exponent, hasExponent := strings.Cut(strconv.FormatFloat(number, verb, -1, 64), "e")
	if !strings.Contains(mantissa, ".") {
		mantissa += ".0"
	}
	if hasExponent {
		return mantissa + "e" + exponent
	}
	return mantissa
}

// parseCollection returns nil unless the text is a list or a mapping. In place of a list, (1,2) and 1,2 are lists too.
func (v Value) parseCollection(base *node) *node {
	text := v.Text
	isBareList := func(text string) bool { return strings.Contains(text, ",") && !strings.ContainsAny(text[:1], "[({'") }
	switch {
	case base.kind == kindString && strings.ContainsAny(base.text, "[{"):
		return nil
	case strings.HasPrefix(text, "["), strings.HasPrefix(text, "{") && (strings.Contains(text, ":") || text == "{}"):
	case base.kind == kindSequence && strings.HasPrefix(text, "(") && strings.HasSuffix(text, ")"):
		text = "[" + text[1:len(text)-1] + "]"
	case base.kind == kindSequence && slices.ContainsFunc(v.Choices, isBareList) && !nullPattern.MatchString(text):
		text = "[" + text + "]"
	default:
		return nil
	}
	roots, err := parseYAML(text)
	if err != nil || len(roots) != 1 || roots[0].span.end != len(text) || roots[0].kind == kindMapping && text[0] != '{' {
		return nil
	}
	return convertItems(roots[0])
}

// convertItems gives the unquoted scalars in a collection the types that they would have alone. It returns nil for YAML that is more
// than data.
func convertItems(parsed *node) *node {
	switch {
	case parsed.kind == kindReference || parsed.tag != "":
		return nil
	case parsed.isPlain && parsed.text == "":
		return &node{}
	case parsed.isPlain:
		return Value{Text: parsed.text}.convert(&node{})
	case !parsed.isCollection():
		return newString(parsed.text)
	}
	converted := &node{kind: parsed.kind}
	for _, e := range parsed.entries {
		item := &entry{value: convertItems(e.value)}
		if e.key != nil {
			item.key = newString(e.key.text)
			if e.key.isPlain && integerPattern.MatchString(e.key.text) {
				item.key.kind = kindInt
			}
		}
		if item.value == nil || e.key != nil && e.key.isCollection() {
			return nil
		}
		converted.entries = append(converted.entries, item)
	}
	return converted
}
