package parse

import "bytes"

// separator is what stands between a name and its value.
type separator uint8

const (
	separatorEquals separator = iota
	separatorColon
	separatorBlank // also the border of a table cell
	separatorVerb  // "loss is 0.3"
)

// classifySentence returns the origin of a number whose label follows stopWord. It is false if that is no report at all.
func classifySentence(stopWord string, kind separator, number string) (origin, bool) {
	isLoose := kind >= separatorBlank
	switch {
	case conditionWords[stopWord] && isLoose:
		return originProse, false
	case relationWords[stopWord], isLoose && (isSentenceWord(stopWord) || isVerb(stopWord)):
		return originProse, !isInteger(number) || kind == separatorEquals
	case conditionWords[stopWord], kind == separatorVerb:
		return originProse, true
	default:
		return originOrdinary, true
	}
}

// readSeparator reads what follows the name at text[start:end], and returns the offset of the value.
func readSeparator(text []byte, start, end int) (kind separator, next int, ok bool) {
	isQuoted := isQuote(at(text, end))
	if isQuoted {
		end++
	}
	next = skip(text, end, isBlank)
	afterwards := func(length int) int { return skip(text, next+length, isBlank) }
	switch c := at(text, next); {
	case hasPrefixAt(text, next, "=>"), hasPrefixAt(text, next, "->"), hasPrefixAt(text, next, ":="):
		return separatorColon, afterwards(2), true
	case c == '=':
		return separatorEquals, afterwards(1), true
	case c == ':':
		return separatorColon, afterwards(1), true
	case hasPrefixAt(text, next, "："):
		return separatorColon, afterwards(len("：")), true
	case c == ',' || c == ';':
		isTuple := isQuoted && at(text, start-2) == '('
		isRecord := start <= 1 && len(text) < maxLookBehind && bytes.Count(text, []byte{c}) == 1 && !bytes.ContainsAny(text[next:], " \t")
		return separatorBlank, afterwards(1), isTuple || isRecord
	case getBorderLength(text, next) > 0:
		return separatorBlank, afterwards(getBorderLength(text, next)), true
	case next == end:
		return separatorBlank, next, false
	}
	if verb := getLowerWord(text, next); verb == "is" || verb == "was" || verb == "of" {
		next = afterwards(len(verb))
		if at(text, next) == ':' {
			next = afterwards(1)
		}
		return separatorVerb, next, true
	}
	return separatorBlank, next, true
}

// isSingleValue reports whether the number at offset start is the one value of the name before it.
func isSingleValue(text []byte, start int, kind separator) bool {
	switch kind {
	case separatorEquals:
		return true
	case separatorColon:
		return !startsList(text, start)
	default:
		return isStandaloneValue(text, start)
	}
}

// isStandaloneValue reports whether the number at offset start, which no "=" or ":" ties to a name, is a value.
// It is not in "loss 3 times" and "loss 1: 0.5", or if it is the first of several columns.
func isStandaloneValue(text []byte, start int) bool {
	numberEnd := scanNumber(text, start)
	isCount := isInteger(string(text[start:numberEnd]))
	end := skip(text, numberEnd, func(c byte) bool { return isNameByte(c) || c == '%' })
	next := skip(text, end, isBlank)
	if border := getBorderLength(text, next); border > 0 {
		next = skip(text, next+border, isBlank)
		return !isBareDecimal(text, next)
	}
	switch c := at(text, next); {
	case c == ':' || c == '=':
		isClockTime := isDigit(at(text, next+1)) && next == end
		endsBarTitle := !isCount && at(text, skip(text, skip(text, next+1, isBlank), isDigit)) == '%'
		return isClockTime || endsBarTitle
	case scanNumber(text, next) > next:
		return !isCount && !isBareDecimal(text, next)
	case isLetter(c) && next == end+1:
		return getLowerWord(text, next) != "to" && (!isCount || startsField(text, next))
	default:
		return true
	}
}

// startsList reports whether the number at offset start is the first of several, as in "loss: 0.3, 0.4".
func startsList(text []byte, start int) bool {
	end := scanNumber(text, start)
	next := skip(text, end, func(c byte) bool { return c == ',' || isBlank(c) })
	return isBlank(at(text, next-1)) && isBareDecimal(text, next)
}

// isBareDecimal reports whether a number with a decimal point and without a unit starts at offset start.
func isBareDecimal(text []byte, start int) bool {
	end := scanNumber(text, start)
	hasUnit := isLetter(at(text, end)) || isLetter(at(text, end+1)) || isOneOf(at(text, end), "%/")
	return bytes.IndexByte(text[start:end], '.') >= 0 && !hasUnit
}

// startsField reports whether a key of one or two words and its value start at offset start.
func startsField(text []byte, start int) bool {
	for range 2 {
		if word := getLowerWord(text, start); isSentenceWord(word) || word == "times" || word == "out" {
			return false
		}
		start = skip(text, skip(text, start, isNameByte), isBlank)
		if isOneOf(at(text, start), ":=") || scanNumber(text, start) > start {
			return true
		}
	}
	return false
}
