package configfile

import (
	"errors"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	// yamlLineBreaks are those by which the parser counts lines.
	yamlLineBreaks = "\r\n\u0085\u2028\u2029"
	yamlSpace      = " \t" + yamlLineBreaks
)

var (
	yamlLineBreakPattern = regexp.MustCompile("\r\n|[" + yamlLineBreaks + "]")
	// yamlVersionPattern matches a directive that the parser rejects, although it reads the syntax of that version.
	yamlVersionPattern = regexp.MustCompile(`(?m)^%YAML 1\.2`)
	quotedPattern      = regexp.MustCompile(`^(?s:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')`)
	tagPattern         = regexp.MustCompile(`^!(?:<[^>]*>|[^` + yamlSpace + `]*)`)
	// fillerPattern matches what can stand between two tokens of YAML or TOML, apart from indicators.
	fillerPattern = regexp.MustCompile(`^(?:[,` + yamlSpace + `]|#[^\r\n]*)*`)
)

// yamlParser adds the offsets of each node's bytes to the tree of the YAML library, which has only its line and column.
type yamlParser struct {
	content     string
	lineOffsets []int
	nodes       map[*yaml.Node]*node
	anchors     map[string]*node
	// endsInBlockScalar is set if the latest scalar was a literal or folded one.
	endsInBlockScalar bool
	// line, column and offset are the latest position that getOffset has converted.
	line, column, offset int
}

func parseYAML(content string) (roots []*node, err error) {
	p := &yamlParser{content: content, lineOffsets: []int{0}, nodes: map[*yaml.Node]*node{}}
	for _, match := range yamlLineBreakPattern.FindAllStringIndex(content, -1) {
		p.lineOffsets = append(p.lineOffsets, match[1])
	}
	decoder := yaml.NewDecoder(strings.NewReader(yamlVersionPattern.ReplaceAllString(content, "%YAML 1.1")))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, newSyntaxError("YAML", strings.TrimPrefix(err.Error(), "yaml: "), content)
		}
		p.anchors = map[string]*node{}
		roots = append(roots, p.convert(document.Content[0]))
	}
}

// getOffset continues from its latest result, so that a file of one long line takes linear time.
func (p *yamlParser) getOffset(source *yaml.Node) int {
	if source.Line > len(p.lineOffsets) {
		return len(p.content)
	}
	if source.Line != p.line || source.Column < p.column {
		p.line, p.column, p.offset = source.Line, 1, p.lineOffsets[source.Line-1]
	}
	for ; p.column < source.Column; p.column++ {
		_, size := utf8.DecodeRuneInString(p.content[p.offset:])
		p.offset += size
	}
	return p.offset
}

func (p *yamlParser) convert(source *yaml.Node) *node {
	start := p.getOffset(source)
	n := &node{anchor: source.Anchor, span: &span{start: start, end: start}}
	p.nodes[source] = n
	if earlier := p.anchors[n.anchor]; earlier != nil { // Its name no longer refers to it, so a copy must spell it out.
		earlier.isShadowed = true
	}
	if n.anchor != "" {
		p.anchors[n.anchor] = n
	}
	bodyStart := p.skipProperties(source, n)
	p.endsInBlockScalar = source.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0
	switch source.Kind {
	case yaml.AliasNode:
		n.kind, n.target, n.span.end = kindReference, p.nodes[source.Alias], min(start+1+len(source.Value), len(p.content))
	case yaml.ScalarNode:
		p.convertScalar(source, n, bodyStart)
	default:
		p.convertCollection(source, n, bodyStart)
	}
	return n
}

// skipProperties reads the tag of n, extends its span over its tag and anchor, and returns the offset of what follows them.
func (p *yamlParser) skipProperties(source *yaml.Node, n *node) int {
	offset := n.span.start
	hasAnchor := n.anchor != ""
	// The library drops the non-specific tag, a lone !, from a scalar.
	hasTag := source.Style&yaml.TaggedStyle != 0 || source.Kind == yaml.ScalarNode && source.Value != ""
	for {
		switch rest := p.content[offset:]; {
		case hasAnchor && strings.HasPrefix(rest, "&"+n.anchor):
			n.span.end, hasAnchor = offset+1+len(n.anchor), false
		case hasTag && strings.HasPrefix(rest, "!"):
			n.tag, hasTag = tagPattern.FindString(rest), false
			n.span.end = offset + len(n.tag)
		default:
			return offset
		}
		offset = skipFiller(p.content, n.span.end)
	}
}

func skipFiller(content string, offset int) int {
	return offset + len(fillerPattern.FindString(content[offset:]))
}

// getLineEnd returns the offset of the next line break, or of the end of content.
func getLineEnd(content string, offset int) int {
	if length := strings.IndexAny(content[offset:], "\r\n"); length >= 0 {
		return offset + length
	}
	return len(content)
}

func (p *yamlParser) convertScalar(source *yaml.Node, n *node, offset int) {
	n.kind, n.text, n.isPlain = kindString, source.Value, source.Style&^yaml.TaggedStyle == 0
	if n.isPlain && n.tag != "!!str" {
		n.kind = getPlainKind(n.text)
	}
	if n.tag == "!!float" {
		n.kind = kindFloat
	}
	switch {
	case source.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		n.span.end = offset + len(quotedPattern.FindString(p.content[offset:]))
		return
	case p.endsInBlockScalar:
		offset = getLineEnd(p.content, offset)
	case n.text == "":
		if n.span.start == n.span.end {
			n.span.prefix = " "
		}
		return
	}
	// Without quotes there are no escapes, so the source differs from the value only in white space.
	for _, word := range strings.FieldsFunc(n.text, func(r rune) bool { return strings.ContainsRune(yamlSpace, r) }) {
		if index := strings.Index(p.content[offset:], word); index >= 0 {
			offset += index + len(word)
		}
	}
	n.span.end = offset
}

// getPlainKind returns the type that either version of YAML gives to a scalar without quotes.
func getPlainKind(text string) kind {
	digits := strings.ReplaceAll(text, "_", "")
	switch {
	case text == "" || nullPattern.MatchString(text):
		return kindNull
	case boolPattern.MatchString(text) || boolWordPattern.MatchString(text):
		return kindBool
	case text[0] == '_':
		return kindString
	case yamlIntegerPattern.MatchString(digits):
		return kindInt
	case floatPattern.MatchString(digits):
		return kindFloat
	case datePattern.MatchString(text):
		return kindDate
	}
	return kindString
}

var yamlIntegerPattern = regexp.MustCompile(`^[-+]?(\d+|0x[\da-fA-F]+|0o[0-7]+|0b[01]+)$`)

func (p *yamlParser) convertCollection(source *yaml.Node, n *node, bodyStart int) {
	n.kind = kindSequence
	if source.Kind == yaml.MappingNode {
		n.kind = kindMapping
	}
	end := min(bodyStart+1, len(p.content))
	for i := 0; i < len(source.Content); i++ {
		e := &entry{}
		if n.kind == kindMapping {
			e.key = p.convert(source.Content[i])
			i++
		}
		e.value = p.convert(source.Content[i])
		if e.key != nil && e.value.span.start == e.value.span.end {
			e.value.span = p.getEmptyValueSpan(e.key.span.end)
		}
		n.entries, end = append(n.entries, e), e.value.span.end
	}
	n.span.end = end
	if source.Style&yaml.FlowStyle == 0 {
		p.completeBlockCollection(n, bodyStart)
		return
	}
	if n.kind == kindMapping {
		n.insertion = newFlowInsertion(n, end)
	}
	if isBarePair := n.kind == kindMapping && !strings.HasPrefix(p.content[bodyStart:], "{"); !isBarePair {
		n.span.end = min(skipFiller(p.content, end)+1, len(p.content))
	}
}

// getEmptyValueSpan returns the span of the omitted value of a key that ends at keyEnd.
func (p *yamlParser) getEmptyValueSpan(keyEnd int) *span {
	rest := strings.TrimLeft(p.content[keyEnd:], " \t")
	if !strings.HasPrefix(rest, ":") {
		return &span{keyEnd, keyEnd, ": "}
	}
	offset := len(p.content) - len(rest) + 1
	return &span{offset, offset, " "}
}

func (p *yamlParser) completeBlockCollection(n *node, bodyStart int) {
	if n.kind == kindSequence {
		if bodyStart == n.span.start { // Only a block sequence can have the indentation of its key.
			n.span.prefix = "  "
		}
		return
	}
	lineStart := strings.LastIndexAny(p.content[:bodyStart], "\r\n") + 1
	newline := "\n" + strings.Repeat(" ", bodyStart-lineStart)
	n.insertion = &insertion{offset: getLineEnd(p.content, n.span.end), prefix: newline, separator: newline}
	if p.endsInBlockScalar { // The line breaks after it can be a part of its value.
		n.insertion = &insertion{offset: bodyStart, separator: newline, suffix: newline}
	}
}
