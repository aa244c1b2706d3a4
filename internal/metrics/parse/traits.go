package parse

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

// lineTraits describes the role of a line among other lines, as far as its shape determines that.
type lineTraits struct {
	indent     int  // after the prefix of a distributed rank and the border of a table
	isEmpty    bool // it has no letters or digits, like a blank line or a rule
	lacksNames bool

	// isDiagnostic is set for the message of a warning or an exception, and for an echoed command.
	isDiagnostic    bool
	isWarning       bool
	isStackFrame    bool
	startsTraceback bool
	isBoxed         bool // it starts like a line of a traceback that rich or IPython has formatted

	isPair        bool // it is one key and its value
	hasSettingKey bool
	heading       *heading // nil unless it opens a section
	showsTraining bool     // it is a bar, counts steps, or is a row of numbers
	startsEpoch   bool
	mayBeHeader   bool // no word of it is a number
	bar           barLayout
	counter       counterLayout
}

// heading is a line that opens a section.
type heading struct {
	qualifiers      string // separated by spaces
	isConfiguration bool
	isKey           bool // a single key, as in YAML, which covers only lines that are indented under it
}

var (
	rankPrefix = regexp.MustCompile(`^\[(?:rank|default)\d+\]: ?`)
	// warningLine matches the message of a Python warning.
	warningLine = regexp.MustCompile(`(?:\d: |[a-z])Warning: `)
	// exceptionLine matches the message of an exception, but not a metric such as "MeanSquaredError: 0.3".
	exceptionLine = regexp.MustCompile(`^[\w.]+(?:Error|Exception|Interrupt): +[^\d\s.+-]`)
	// commandLine matches what a shell traces, and what follows a prompt.
	commandLine   = regexp.MustCompile(`^(?:\++|\$|>>>) [\w./'"\[]`)
	blankPairLine = regexp.MustCompile(`^([A-Za-z_][\w./@-]*)[ \t]+[\d.e+-]+%?$`)
	// splitAnnouncement captures the data split of a line such as "Test" or "Evaluating on the test set...".
	splitAnnouncement = regexp.MustCompile(`^(?:(\w+)|[A-Za-z ]+ on (?:the )?(\w+) (?:set|data|split)\.*)$`)
	numberRow         = regexp.MustCompile(`^(?:[\d.e+-]+\s+){3}`)
	stepWords         = []string{"epoch", "step", "iter", "iteration"}
	pairLine          = regexp.MustCompile(
		`^(?:- |[│├└─ ]+)?["']?([A-Za-z_][\w./@-]*(?: [A-Za-z][\w-]*){0,2})["']? *[:=] *(?:[\[{("'].*|[^\s=:]+)$`)
)

func classifyLine(text []byte, runs digitRuns) lineTraits {
	t := lineTraits{bar: findBarLayout(text, runs), counter: findCounterLayout(text, runs)}
	if t.counter.epoch != noOffset && t.counter.step == noOffset && t.bar.hasBatchCounter && !t.bar.isBar {
		t.counter.step = t.bar.counter
	}
	if at(text, 0) == '[' {
		text = text[len(rankPrefix.Find(text)):]
	}
	border := getBorderLength(text, 0)
	t.indent = skip(text, border, isBlank) - border
	body := bytes.TrimRight(text[border+t.indent:], " \t")
	t.isEmpty = !slices.ContainsFunc(body, isWord)
	t.isBoxed = at(text, 0) >= 0x80 || hasPrefixAt(text, 0, "--") || hasPrefixAt(body, 0, "Cell In") || hasPrefixAt(body, 0, "File ")
	if t.isEmpty {
		return t
	}
	t.classifyDiagnostic(body)
	t.startsEpoch = getLowerWord(body, 0) == "epoch"
	if t.isDiagnostic || len(body) > maxShapeLength {
		return t
	}
	_, countsSteps := findNumberAfter(body[:min(len(body), 2*maxWordLength)], stepWords)
	t.showsTraining = t.bar.isBar || countsSteps || isDigit(body[0]) && numberRow.Match(body)
	t.mayBeHeader = !hasNumberWord(getTableText(text, t.bar.isBar))
	if len(body) > maxLineLength || t.bar.isBar {
		return t
	}
	t.heading = readHeading(body, border > 0)
	if key := findPairKey(body); t.heading == nil && key != "" && !counterWords[key] {
		t.isPair, t.hasSettingKey = true, settingKeys[key] || key == "learning_rate"
	}
	return t
}

// findPairKey returns the key of a line that is one key and its value, in snake case, or "".
func findPairKey(body []byte) string {
	var groups [][]byte
	if separator := bytes.IndexAny(body, ":="); separator < 0 {
		groups = blankPairLine.FindSubmatch(body)
	} else if !hasNumberWord(body[:separator]) {
		groups = pairLine.FindSubmatch(body)
	}
	if groups == nil {
		return ""
	}
	return strings.ReplaceAll(strings.ToLower(string(groups[1])), " ", "_")
}

func (t *lineTraits) classifyDiagnostic(body []byte) {
	t.startsTraceback = containsAny(body, "Traceback (most recent call last)")
	t.isStackFrame = hasPrefixAt(body, 0, `File "`) && containsAny(body, `", line `)
	t.isWarning = containsAny(body, "Warning: ") && warningLine.Match(body)
	isException := containsAny(body, "Error: ", "Exception: ", "Interrupt: ") && exceptionLine.Match(body)
	isCommand := t.indent == 0 && isOneOf(body[0], "+$>") && commandLine.Match(body)
	t.isDiagnostic = t.startsTraceback || t.isStackFrame || t.isWarning || isException || isCommand
}

// hasNumberWord reports whether text has a number that stands by itself, unlike those in "top-5" and "12:00:01".
func hasNumberWord(text []byte) bool {
	for word := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r >= 0x80 || isOneOf(byte(r), " \t,;|\"=") }) {
		if scanNumber(word, 0) == len(word) {
			return true
		}
	}
	return false
}

// readHeading returns the section that a line opens, or nil.
func readHeading(body []byte, isTableRow bool) *heading {
	if isTableRow {
		cell := string(bytes.TrimRight(body, " |│"))
		if !strings.HasSuffix(cell, "/") || !isPlainWord(strings.ToLower(cell[:len(cell)-1])) || strings.Contains(cell, " ") {
			return nil
		}
		return &heading{qualifiers: cell, isKey: true}
	}
	last := body[len(body)-1]
	endsWithWord := isLetter(last) || last == '.'
	if isUpper(body[0]) && endsWithWord {
		groups := splitAnnouncement.FindSubmatch(body)
		if groups != nil && isSplitWord(strings.ToLower(string(groups[1])+string(groups[2]))) {
			return &heading{qualifiers: string(groups[1]) + string(groups[2])}
		}
	}
	isDecorated := isOneOf(last, "*=-#") && at(body, len(body)-2) == last
	hasOpener := isOneOf(last, ":{([") || isDecorated
	if !hasOpener && bytes.IndexByte(body, ' ') >= 0 {
		return nil
	}
	title := strings.Trim(string(body), ` *=-#:{(["'`)
	words := strings.FieldsFunc(title, func(r rune) bool { return r >= 0x80 || !isNameByte(byte(r)) })
	describesResults := slices.ContainsFunc(splitLetters(title), func(word string) bool { return resultWords[word] })
	describesSystem := hasOpener && strings.HasSuffix(strings.ToLower(title), "environment")
	if describesSystem || slices.ContainsFunc(words, func(word string) bool { return isConfigurationWord(strings.ToLower(word)) }) {
		isSentence := !hasOpener && len(words) > 1
		if describesResults || isSentence {
			return nil
		}
		return &heading{isConfiguration: true}
	}
	if !hasOpener || strings.ContainsAny(title, "=") {
		return nil
	}
	for _, word := range slices.Backward(words) {
		lower := strings.ToLower(word)
		if phaseEventWords[lower] {
			break
		}
		if isSplitWord(lower) {
			return &heading{qualifiers: word}
		}
	}
	isKey := (len(words) == 1 || isQuote(body[0])) && !isDecorated && !strings.ContainsAny(title, "0123456789")
	if isKey && !counterWords[strings.ToLower(title)] {
		return &heading{qualifiers: strings.Join(getKeyQualifiers(title), " "), isKey: true}
	}
	return &heading{isKey: true}
}
