package parse

import (
	"bytes"
	"math"
	"regexp"
	"strconv"
	"strings"
)

const (
	unicodeMinus = "−"
	// maxValueLength bounds a value, which may be any text if a filter captures it.
	maxValueLength = 2048
)

// wrapper matches what frameworks print around a scalar, up to the number.
var wrapper = regexp.MustCompile(
	`^(?i:(?:[a-z]+\.)*(?:tensor|(?:device)?array|b?float\d*|u?int\d*)\(|<tf\.Tensor: shape=\(\), dtype=\w+, numpy=)`)

// findNumberStart returns the offset of the number at offset start, inside any quotes or wrapper such as tensor([0.31]).
func findNumberStart(text []byte, start int) (int, bool) {
	if scanNumber(text, start) > start {
		return start, true
	}
	start = skip(text, start, isQuote)
	if isLetter(at(text, start)) || at(text, start) == '<' {
		start += len(wrapper.Find(text[start:min(len(text), start+80)]))
	}
	isList := at(text, start) == '['
	start = skip(text, start, func(c byte) bool { return c == '[' || c == ' ' })
	end := scanNumber(text, start)
	isVector := isList && at(text, skip(text, end, isBlank)) != ']'
	return start, end > start && !isVector
}

// scanNumber returns the end of the decimal number, nan or inf at offset start, or start if there is none.
func scanNumber(text []byte, start int) int {
	first := start
	if c := at(text, start); c == '-' || c == '+' {
		first++
	} else if c == unicodeMinus[0] && hasPrefixAt(text, start, unicodeMinus) {
		first += len(unicodeMinus)
	}
	end := skip(text, first, isDigit)
	if at(text, end) == '.' && (end > first || isDigit(at(text, end+1))) {
		end = skip(text, end+1, isDigit)
	}
	if end == first {
		return max(start, scanNonFinite(text, first))
	}
	if c := at(text, end) | 0x20; c == 'e' || c == 'd' { // Fortran marks a double's exponent with D
		exponent := end + 1
		if c := at(text, exponent); c == '-' || c == '+' {
			exponent++
		}
		if isDigit(at(text, exponent)) {
			end = skip(text, exponent, isDigit)
		}
	}
	return end
}

// scanNonFinite returns the end of nan, inf or infinity at offset start, or 0.
func scanNonFinite(text []byte, start int) int {
	if c := at(text, start) | 0x20; c != 'n' && c != 'i' {
		return 0
	}
	word := getLowerWord(text, start)
	if word != "nan" && word != "inf" && word != "infinity" {
		return 0
	}
	return start + len(word)
}

// normalizeNumber returns what scanNumber found in the syntax of strconv.ParseFloat.
func normalizeNumber(number []byte) string {
	text := string(number)
	if number[0] == unicodeMinus[0] {
		text = "-" + text[len(unicodeMinus):]
	}
	if !isDigit(number[len(number)-1]) && strings.EqualFold(text[1:], "nan") {
		return text[1:] // C prints -nan, which ParseFloat rejects
	}
	for i, c := range []byte(text) {
		if c|0x20 == 'd' {
			return text[:i] + "e" + text[i+1:]
		}
	}
	return text
}

var thousands = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?`)

// parsedValue is the value of a whole token.
type parsedValue struct {
	text string
	end  int
	// mayBeDecimalComma is set for a token such as 1,234, whose text is 1234.
	mayBeDecimalComma bool
}

// parseValue reads the whole token at offset start. It is false if the token continues as something that it
// cannot evaluate, such as 1.2.3, 0,5, 3f2a or an expression. isAssignment means that the token follows "=", as in source code.
func parseValue(text []byte, start int, isAssignment bool) (parsedValue, bool) {
	end := scanNumber(text, start)
	if end == start || end-start > maxValueLength {
		return parsedValue{}, false
	}
	value, ok := parsedValue{text: normalizeNumber(text[start:end]), end: end}, true
	switch next := at(text, end); {
	case end == len(text):
		return value, true
	case next == ',' && isDigit(at(text, end+1)):
		value, ok = parseThousands(text, start)
	case next == ':' && isDigit(at(text, end+1)):
		value, ok = parseClockTime(text, start)
	case isWord(next):
		value, ok = parseSuffix(text, value)
	case at(text, skip(text, end, isBlank)) == '/':
		value, ok = parseFraction(text, value)
	}
	return value, ok && !continuesNumber(text, value.end) && !continuesExpression(text, value, isAssignment)
}

func parseThousands(text []byte, start int) (parsedValue, bool) {
	grouped := string(thousands.Find(text[start:min(len(text), start+maxValueLength)]))
	value := parsedValue{text: strings.ReplaceAll(grouped, ",", ""), end: start + len(grouped)}
	value.mayBeDecimalComma = strings.Count(grouped, ",") == 1 && !strings.Contains(grouped, ".")
	return value, grouped != "" && !isWord(at(text, value.end))
}

// clockTime matches hours, minutes and seconds. With only two fields, the units would be unknown unless the last has a fraction.
var clockTime = regexp.MustCompile(`^(?:\d{1,6}:[0-5]\d:[0-5]\d(?:\.\d+)?|\d{1,6}:[0-5]\d\.\d+)`)

// parseClockTime returns a duration in seconds.
func parseClockTime(text []byte, start int) (parsedValue, bool) {
	token := clockTime.Find(text[start:min(len(text), start+maxWordLength)])
	seconds := 0.0
	for field := range bytes.SplitSeq(token, []byte(":")) {
		number, _ := parseFinite(string(field))
		seconds = 60*seconds + number
	}
	end := start + len(token)
	return parsedValue{text: formatComputed(seconds), end: end}, token != nil && !isWord(at(text, end))
}

var (
	multipliers = map[string]float64{"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
	// valueUnits may follow a number, and are ignored. "m" and "B" are missing, since each has two common meanings.
	valueUnits = newWordSet("s ms us ns sec secs seconds min mins h x f db kb mb gb tb kib mib gib it fps hz px pp w j")
)

// parseSuffix applies the multiplier or skips the unit that follows value.
func parseSuffix(text []byte, value parsedValue) (parsedValue, bool) {
	end := skip(text, value.end, isWord)
	suffix := string(text[value.end:min(end, value.end+maxWordLength)])
	number, isFinite := parseFinite(value.text)
	if !isFinite || strings.HasSuffix(value.text, ".") {
		return value, false
	}
	if multiplier, ok := multipliers[suffix]; ok {
		return parsedValue{text: formatComputed(number * multiplier), end: end}, true
	}
	value.end = end
	isCompoundDuration := suffix == "h" || suffix == "min" // 1h 20min
	return value, valueUnits[strings.ToLower(suffix)] && (!isCompoundDuration || !isDigit(at(text, end+1)))
}

// parseFraction returns the quotient if a count and a total follow each other. Other numbers around a slash are a pair.
func parseFraction(text []byte, value parsedValue) (parsedValue, bool) {
	start := skip(text, skip(text, value.end, isBlank)+1, isBlank)
	end := scanNumber(text, start)
	if end == start {
		return value, true // a rate such as 12/s, a separator, or an expression
	}
	count, isFinite := parseFinite(value.text)
	total, err := strconv.ParseUint(strings.TrimSuffix(string(text[start:end]), "."), 10, 64)
	if !isFinite || count != math.Trunc(count) || err != nil || total == 0 || isWord(at(text, end)) {
		return value, false
	}
	return parsedValue{text: formatComputed(count / float64(total)), end: end}, true
}

// continuesNumber reports whether more digits of the same token follow offset end, as in 1.2.3, 2026-01-09 or 1 234.5.
func continuesNumber(text []byte, end int) bool {
	switch c := at(text, end); {
	case c == ' ':
		if !isDigit(at(text, end+1)) || skip(text, end+1, isDigit) != end+4 {
			return false
		}
		start := skipBack(text, end, isDigit)
		hasFraction := isOneOf(at(text, end+4), ".,") && isDigit(at(text, end+5))
		return at(text, start-1) != '.' && end-start <= 3 && (hasFraction || end+4 == len(text))
	case c >= 0x80:
		for _, groupSeparator := range []string{"\u202f", "\u2009", "’"} {
			if hasPrefixAt(text, end, groupSeparator) && isDigit(at(text, end+len(groupSeparator))) {
				return true
			}
		}
		return false
	default:
		return isDigit(at(text, end+1)) && isOneOf(c, ".,:-/'")
	}
}

// continuesExpression reports whether an operator and an operand follow value.
func continuesExpression(text []byte, value parsedValue, isAssignment bool) bool {
	operatorStart := skip(text, value.end, isBlank)
	operatorEnd := skip(text, operatorStart, func(c byte) bool {
		return c == '*' || c == '/' || c == '+' || c == '-' || c == '^' || c == '>'
	})
	if operatorEnd == operatorStart {
		return continuesWithWordOperator(text, operatorStart, isAssignment)
	}
	operandStart := skip(text, operatorEnd, isBlank)
	operandEnd := scanNumber(text, operandStart)
	hasNumber := operandEnd > operandStart
	switch string(text[operatorStart:operatorEnd]) {
	case "->", "-->":
		return hasNumber // a change from one value to another
	case "+":
		if hasNumber {
			return isAssignment || !isDeviation(value.text, string(text[operandStart:operandEnd]))
		}
	case "-":
		if hasNumber { // in "0.5 - 3s/epoch", the dash separates fields
			return isAssignment && !isLetter(at(text, skip(text, operandEnd, isBlank))) && !isOneOf(at(text, operandEnd), ":/-")
		}
	case "/":
		if operatorStart == value.end && unitWords[getLowerWord(text, operandStart)] {
			return false
		}
	case "*", "**", "^", "//":
	default:
		return false
	}
	return hasNumber || isAssignment && isOperand(text, operandStart)
}

// separatedSuffix matches a part of a number that a space has cut off, as in "1.2 M", "1.5 e-3" and "1 min 30 s".
var separatedSuffix = regexp.MustCompile(`^(?:e[-+]\d|(?:days?|h|hours?|min|minutes?),? \d+ ?[:a-z]|[kMB](?: [a-z]|[,;)]|$)|[mb]illion)`)

// mayBeSuffix is a fast test that excludes the key of the next field, such as "epoch=3".
func mayBeSuffix(text []byte, start int) bool {
	end := skip(text, start, isLetter)
	return end == start+1 || !isOneOf(at(text, end), ":=_") && isOneOf(text[start+1], "aio")
}

func continuesWithWordOperator(text []byte, start int, isAssignment bool) bool {
	switch at(text, start) {
	case 'i':
		return isAssignment && hasPrefixAt(text, start, "if ")
	case 'x':
		return hasPrefixAt(text, start, "x 10")
	case "×"[0]:
		return hasPrefixAt(text, start, "×") && isDigit(at(text, skip(text, start+len("×"), isBlank)))
	case "→"[0]:
		return hasPrefixAt(text, start, "→") && isDigit(at(text, skip(text, start+len("→"), isBlank)))
	case 'e', 'd', 'h', 'm', 'k', 'b', 'M', 'B':
		return mayBeSuffix(text, start) && separatedSuffix.Match(text[start:min(len(text), start+maxWordLength)])
	default:
		return false
	}
}

// isDeviation reports whether "mean + deviation" is the result of a cross-validation, as boosting libraries print it.
func isDeviation(mean, deviation string) bool {
	_, fraction, _ := strings.Cut(deviation, ".")
	meanNumber, _ := parseFinite(mean)
	deviationNumber, _ := parseFinite(deviation)
	return deviationNumber == 0 || len(fraction) >= 3 && deviationNumber < math.Abs(meanNumber)
}

// isOperand reports whether source code starts at offset start, as opposed to the next field or a remark.
func isOperand(text []byte, start int) bool {
	if at(text, start) == '(' {
		return true
	}
	end := skip(text, start, isNameByte)
	next := skip(text, end, isBlank)
	isField := isOneOf(at(text, next), ":=") || next > end && isWord(at(text, next))
	word := getLowerWord(text, start)
	return end > start && !isField && !summaryWords[word] && !proseWords[word] && !isVerb(word)
}

// parseFinite returns the number in text, or false if it is no number, NaN or infinite.
func parseFinite(text string) (float64, bool) {
	x, err := strconv.ParseFloat(text, 64)
	return x, err == nil && !math.IsNaN(x) && !math.IsInf(x, 0)
}

// isInteger reports whether a number is written without a fraction or an exponent.
func isInteger(number string) bool {
	return strings.Trim(strings.TrimSuffix(number, "."), "+-0123456789") == ""
}

// isRound reports whether a number has at most two significant digits, as most settings and few measurements do.
func isRound(number string) bool {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return len(strings.Trim(strings.ReplaceAll(mantissa, ".", ""), "+-0")) <= 2
}
