package parse

import (
	"regexp"
	"slices"
	"strings"
)

// maxLookBehind bounds the text before a name that is searched for adjacent qualifiers.
const maxLookBehind = 160

// prefix is what directly precedes a name.
type prefix struct {
	qualifiers []string
	// stopWord is the word before the qualifiers, in lower case, if one space separates them.
	stopWord string
}

// getWordBefore returns the word that ends at offset end, and its start.
func getWordBefore(text []byte, end int) (word string, start int) {
	start = skipBack(text, end, isNameByte)
	if continuesName(text[:start]) {
		return "", start // the end of a word with other letters than ASCII's
	}
	for start < end && isOneOf(text[start], "'-.") {
		start++
	}
	return string(text[start:end]), start
}

// readPrefix reads the words at the end of text, which a name follows. hasLogPrefix means that the line has a timestamp
// or a log level, so that a tag may be the name of a logger.
func readPrefix(text []byte, hasLogPrefix bool) prefix {
	text = text[max(len(text)-maxLookBehind, 0):]
	var p prefix
	end := len(text)
	for len(p.qualifiers) < maxQualifierCount && at(text, end-1) == ' ' {
		word, start := getWordBefore(text, end-1)
		lower := strings.ToLower(word)
		if neutralWords[lower] && !isValueOfKey(text, start) {
			end = start
			continue
		}
		isSentenceEnd := strings.HasSuffix(lower, ".") && !abbreviations[lower]
		isQualifier := isQualifierWord(lower) && !isSentenceEnd
		isParameterValue := isQualifier && isValueOfKey(text, start) && !isSplitWord(lower)
		if !isQualifier || isParameterValue {
			p.stopWord = lower
			break
		}
		p.qualifiers = append(p.qualifiers, word)
		end = start
	}
	slices.Reverse(p.qualifiers)
	p.qualifiers = slices.Concat(readTag(text[:skipBack(text, end, isBlank)], hasLogPrefix), p.qualifiers)
	return p
}

// isValueOfKey reports whether the word at offset start is the value of a parameter, as in "opt=adam" or "model: vgg".
func isValueOfKey(text []byte, start int) bool {
	end := skipBack(text, start, isBlank)
	if at(text, end-1) == '=' {
		return at(text, end-2) != '=' // a row of equals signs is a decoration
	}
	if at(text, end-1) == ':' {
		end--
	}
	key, _ := getWordBefore(text, end)
	return choiceKeys[strings.ToLower(key)]
}

// readTag returns the qualifiers in a tag at the end of text: "[eval]", "Generator:", or a word with an index such as "top 5".
func readTag(text []byte, hasLogPrefix bool) []string {
	closer := at(text, len(text)-1)
	end := len(text)
	if isOneOf(closer, "]):") {
		end--
	}
	word, start := getWordBefore(text, end)
	if word != "" && isDigit(word[0]) && at(text, start-1) == ' ' {
		index, _, _ := strings.Cut(word, "/")
		indexed, _ := getWordBefore(text, start-1)
		if indexWords[strings.ToLower(indexed)] && isInteger(index) {
			return []string{indexed, index}
		}
	}
	lower := strings.ToLower(word)
	if end == len(text) || !isQualifierWord(lower) || counterWords[lower] || isValueOfKey(text, start) {
		return nil
	}
	isLogger := hasLogPrefix && word == lower && findSplit(lower) == ""
	switch opener := at(text, start-1); {
	case isLogger:
		return nil
	case closer == ']' && opener == '[':
		return []string{"[" + word + "]"}
	case closer == ')' && opener == '(', closer == ':' && !isConfigurationWord(lower):
		return []string{word}
	default:
		return nil
	}
}

var (
	// suffixTag matches the "(val)" of "loss (val): 0.3".
	suffixTag = regexp.MustCompile(`^ ?[(\[]([A-Za-z%][\w%/-]*)[)\]]`)
	// suffixPhrase matches the "on the test set" of "loss on the test set: 0.3", and captures it.
	suffixPhrase = regexp.MustCompile(`^( (?:on|of|for|over|at|after|in)(?: [\w,/#'-]+){1,8}?)(?: ?[:=]| is\b| was\b)`)
	// counterPhrase matches the phrases that only state when a value was measured.
	counterPhrase = regexp.MustCompile(
		`(?i)^ \w+ (?:(?:epoch|step|iter|iteration|batch|episode|round) #?[\d/]+|\d+ (?:epoch|step|iteration)s?)$`)
)

// readSuffix reads the qualifiers that follow the name that ends at offset end. It returns the offset after them.
func readSuffix(text []byte, end int) (qualifiers []string, next int) {
	rest := text[end:min(len(text), end+maxLookBehind)]
	if isOneOf(at(rest, 0), "([") || isOneOf(at(rest, 1), "([") {
		groups := suffixTag.FindSubmatch(rest)
		if groups == nil {
			return nil, end
		}
		if word := string(groups[1]); isQualifierWord(strings.ToLower(word)) {
			qualifiers = []string{word}
		}
		return qualifiers, end + len(groups[0])
	}
	if at(rest, 0) != ' ' || !isLetter(at(rest, 1)) {
		return nil, end
	}
	groups := suffixPhrase.FindSubmatch(rest)
	if groups == nil {
		return nil, end
	}
	if counterPhrase.Match(groups[1]) {
		return nil, end + len(groups[1])
	}
	words := strings.Fields(string(groups[1]))
	if index := slices.IndexFunc(words, func(word string) bool { return isSplitWord(strings.ToLower(word)) }); index >= 0 {
		return words[index : index+1], end + len(groups[1])
	}
	return nil, end
}
