package parse

import (
	"bytes"
	"strings"
)

// maxBracketDepth bounds the open brackets whose keys are remembered.
const maxBracketDepth = 8

// bracket is an open bracket.
type bracket struct {
	opener     byte
	qualifiers []string // from its key, as in "val": {
	setting    settingEvidence
}

// clauseReader moves forward through a line and keeps the context that the text so far gives a name that follows it.
type clauseReader struct {
	text   []byte
	offset int

	brackets      []bracket
	overflowCount int  // open brackets beyond maxBracketDepth
	quote         byte // that opened the current string inside braces

	split        string // the latest word that names a data split
	keySplit     string // the split in the latest key such as "val_loss"
	setting      settingEvidence
	isCommand    bool
	isRecalled   bool // the line repeats an earlier value
	hasLogPrefix bool

	hasWarningLevel   bool
	sentenceWordCount int
	pairCount         int
	literalCount      int // of True, False and None
	hasSettingKey     bool
	hasCounterKey     bool
	keyedSplit        string // the value of a key such as "phase"
	previousWord      string
}

// advance reads up to offset end.
func (r *clauseReader) advance(end int) {
	for r.offset < end {
		c := r.text[r.offset]
		if !isWord(c) {
			r.readPunctuation(c)
			r.offset++
			continue
		}
		start := r.offset
		r.offset = skip(r.text, start, isNameByte)
		wordEnd := skipBack(r.text, r.offset, func(c byte) bool { return c == '\'' })
		r.offset = wordEnd
		if isDigit(c) {
			r.hasLogPrefix = r.hasLogPrefix || isTimeOfDay(r.text, wordEnd)
		} else if wordEnd-start <= 4*maxWordLength {
			r.readWord(string(r.text[start:wordEnd]), start)
		}
	}
}

func isTimeOfDay(text []byte, hourEnd int) bool {
	return at(text, hourEnd) == ':' && isDigit(at(text, hourEnd+1)) && at(text, skip(text, hourEnd+1, isDigit)) == ':'
}

func (r *clauseReader) readPunctuation(c byte) {
	switch {
	case r.quote != 0:
		switch c {
		case '\\':
			r.offset++
		case r.quote:
			r.quote = 0
			if at(r.text, r.offset+1) != ':' { // the string was a value, as in "params": "depth=3"
				r.setting = settingNone
			}
		}
	case isQuote(c) && len(r.brackets) > 0 && r.brackets[0].opener == '{':
		r.quote = c
	case c == '{' || c == '(' || c == '[':
		r.openBracket(c)
	case c == '}' || c == ')' || c == ']':
		if r.overflowCount > 0 {
			r.overflowCount--
		} else if len(r.brackets) > 0 {
			r.brackets = r.brackets[:len(r.brackets)-1]
		}
	case c == '|' || c == ';' || c == '>':
		r.setting, r.isCommand = settingNone, false
	}
}

func (r *clauseReader) openBracket(opener byte) {
	if len(r.brackets) == maxBracketDepth {
		r.overflowCount++
		return
	}
	before := r.text[max(r.offset-maxLookBehind, 0):r.offset]
	end := skipBack(before, len(before), isBlank)
	hasSeparator := isOneOf(at(before, end-1), ":=")
	if hasSeparator {
		end = skipBack(before, end-1, isBlank)
	}
	key, isQuoted := getKeyBefore(before, end)
	lower := strings.ToLower(key)
	isCall := opener == '(' && end == len(before) && key != ""
	isKeyedValue := hasSeparator || isCall || opener == '{'
	b := bracket{opener: opener}
	switch {
	case isConfigurationWord(lower) && isKeyedValue:
		b.setting, r.setting = settingCertain, settingNone
	case isCall && !isUpper(key[0]) && findSplit(key) == "":
		b.setting = settingStrong // the arguments of a function
	case hasSeparator && isQuoted, hasSeparator && findSplit(key) != "":
		b.qualifiers = getKeyQualifiers(key)
	}
	r.brackets = append(r.brackets, b)
}

// getKeyBefore returns the word or the quoted string that ends at offset end.
func getKeyBefore(text []byte, end int) (key string, isQuoted bool) {
	if quote := at(text, end-1); isQuote(quote) {
		return string(text[bytes.LastIndexByte(text[:end-1], quote)+1 : end-1]), true
	}
	key, _ = getWordBefore(text, end)
	return key, false
}

// getKeyQualifiers returns the words by which the key of a nested object qualifies the names inside it.
func getKeyQualifiers(key string) []string {
	var qualifiers []string
	for word := range strings.FieldsSeq(key) {
		isClassIndex := len(key) <= 3 && isDigit(key[0]) && isInteger(key)
		if isQualifierWord(strings.ToLower(word)) || isClassIndex {
			qualifiers = append(qualifiers, word)
		}
	}
	return qualifiers[:min(len(qualifiers), maxQualifierCount)]
}

// readWord takes the word that starts at offset start and ends at r.offset.
func (r *clauseReader) readWord(word string, start int) {
	lower := strings.ToLower(word)
	next := skip(r.text, skip(r.text, r.offset, isQuote), isBlank)
	separator := at(r.text, next)
	valueStart := next
	if separator == ':' || separator == '=' {
		valueStart = skip(r.text, next+1, isBlank)
	}
	number := r.text[valueStart:scanNumber(r.text, valueStart)]
	if valueStart > next {
		r.pairCount++
	}
	if proseWords[lower] {
		r.sentenceWordCount++
	}
	introducesPairs := separator == ':' || at(r.text, skip(r.text, next, isNameByte)) == '='
	switch {
	case lower == "true", lower == "false", lower == "none", lower == "null":
		r.literalCount++
	case lower == "using", lower == "with" && r.previousWord == "starting":
		if introducesPairs {
			r.setting = settingLikely
		}
	case logLevelWords[lower] && len(number) == 0, logLevelWords[lower] && word == strings.ToUpper(word):
		r.hasLogPrefix = true
		r.hasWarningLevel = r.hasWarningLevel || strings.HasPrefix(lower, "warn")
	case counterWords[lower]:
		r.hasCounterKey = true
	case settingKeys[lower]:
		r.hasSettingKey = r.hasSettingKey || valueStart > next
	case recallWords[lower]:
		r.isRecalled = r.isRecalled || len(number) == 0
	case isConfigurationWord(lower):
		hasOwnValue := len(number) > 0 || separator == '='
		isTopLevelOrString := len(r.brackets) == 0 || isQuote(at(r.text, valueStart))
		if introducesPairs && !hasOwnValue && isTopLevelOrString {
			r.setting = settingLikely
		}
	case isCommandStart(lower, r.text[next:min(len(r.text), next+maxLookBehind)]):
		r.isCommand = true
	case isSplitWord(lower) && splitKeys[r.previousWord] && isOneOf(getSeparatorBefore(r.text, start), ":="):
		r.keyedSplit, r.split = word, word
	case r.isSplitSubject(lower, separator, string(number), next):
		r.split = word
	case len(number) > 0 && findSplit(lower) != "":
		r.keySplit = findSplit(lower)
	}
	r.previousWord = lower
}

func getSeparatorBefore(text []byte, start int) byte {
	return at(text, skipBack(text, skipBack(text, start, isQuote), isBlank)-1)
}

// isCommandStart reports whether a word is an interpreter, and arguments starts with an option or a script.
func isCommandStart(lower string, arguments []byte) bool {
	program := strings.TrimRight(lower[strings.LastIndexByte(lower, '/')+1:], "0123456789.")
	if !interpreterWords[program] {
		return false
	}
	first := arguments[:skip(arguments, 0, isNameByte)]
	isOption := at(first, 0) == '-' && len(first) > 1
	return isOption || string(first) == "launch" || bytes.ContainsAny(first, "./") && !isDigit(first[0])
}

// isSplitSubject reports whether a word names the data split of the metrics after it. It does not if it is a key with
// a value of its own, as in "train_loss=0.3", or part of an event, as in "training finished".
func (r *clauseReader) isSplitSubject(lower string, separator byte, number string, next int) bool {
	if separator == '=' || !isPlainWord(lower) || strings.HasSuffix(lower, ".") || findSplit(lower) == "" {
		return false
	}
	isQuotedKey := separator == ':' && isQuote(at(r.text, r.offset))
	isEvent := phaseEventWords[getLowerWord(r.text, next)] || phaseEventWords[r.previousWord] || r.previousWord == "after"
	isEvent = isEvent && !isOneOf(at(r.text, next+len(getLowerWord(r.text, next))), ":=") // In "val time: 3", the word is a key.
	if isQuotedKey || isEvent {
		return false
	}
	if isSplitWord(lower) {
		return isInteger(number) // nothing, or the epoch in "Train: 3"
	}
	isValue := getSeparatorBefore(r.text, r.offset-len(lower)) == '='
	return number == "" && !isValue && isOneOf(separator, "|]") || strings.HasSuffix(lower, "'s") // a logger or a data set
}

// isProseWarning reports whether the text so far is a sentence that was logged as a warning.
// Terse lines are not, since some programs log their metrics at that level to make them visible.
func (r *clauseReader) isProseWarning() bool { return r.hasWarningLevel && r.sentenceWordCount >= 2 }

// getLineSetting returns the evidence that the text so far is a configuration as a whole.
func (r *clauseReader) getLineSetting() settingEvidence {
	const minPairCount, minLiteralCount = 20, 6
	switch {
	case r.pairCount >= minPairCount && r.literalCount >= minLiteralCount:
		return settingStrong
	case r.hasSettingKey && !r.hasCounterKey:
		return settingNearby
	default:
		return settingNone
	}
}

// getSetting returns the evidence that a name at the current offset is a setting.
func (r *clauseReader) getSetting() settingEvidence {
	if r.isCommand {
		return settingCertain
	}
	evidence := r.setting
	for i, b := range r.brackets {
		if b.setting == settingCertain || i == len(r.brackets)-1 {
			evidence = max(evidence, b.setting)
		}
	}
	return evidence
}

// getKeyPath returns the qualifiers of the objects that are open at the current offset.
func (r *clauseReader) getKeyPath() []string {
	var path []string
	for _, b := range r.brackets {
		path = append(path, b.qualifiers...)
	}
	return path
}
