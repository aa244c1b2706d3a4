package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/regatta-ml/regatta/api/problem"
)

// MaxObjectSize is the largest object, as JSON, that is accepted. etcd stores little more.
const MaxObjectSize = 1 << 20

// Document is one object and where it came from.
type Document struct {
	File   string
	Object *unstructured.Unstructured
	// Warnings holds the stray fields that were left out of the object.
	Warnings problem.List
	node     *yaml.Node
}

// Parse returns the objects in the text of a file.
func Parse(scheme *runtime.Scheme, file string, text []byte) ([]*Document, error) {
	nodes, err := split(text)
	if err != nil {
		return nil, syntaxError(file, text, err)
	}
	var docs []*Document
	var faults []error
	budget := maxNodes
	for _, node := range nodes {
		c := converter{scheme: scheme, budget: &budget}
		doc := &Document{File: file, node: node, Object: c.document(node)}
		doc.Warnings = c.warnings
		if encoded, _ := json.Marshal(doc.Object.Object); len(encoded) > MaxObjectSize {
			c.problems.Addf("", "the object is larger than %d MiB; put big files in the image or on a volume", MaxObjectSize>>20)
		}
		if err := doc.Error(c.problems); err != nil {
			faults = append(faults, err)
		} else {
			docs = append(docs, doc)
		}
		if budget < 0 {
			break
		}
	}
	return docs, errors.Join(faults...)
}

// ParseTemplate returns the one object in a template. A value that holds ${ is left as text in any field.
// The warnings name the unknown fields that were left out.
func ParseTemplate(scheme *runtime.Scheme, text []byte) (object *unstructured.Unstructured, problems, warnings problem.List) {
	// Katib fills in a template before it parses it, so its users write [a, ${x}], which is not YAML.
	nodes, err := split(placeholder.ReplaceAll(text, []byte("$$"+openBrace+"${1}"+closeBrace)))
	if err != nil {
		return &unstructured.Unstructured{}, problem.List{{Message: "it is not valid YAML"}}, nil
	}
	if len(nodes) != 1 {
		return &unstructured.Unstructured{}, problem.List{{Message: fmt.Sprintf("it holds %d objects; a template is one", len(nodes))}}, nil
	}
	restoreBraces(nodes[0])
	c := converter{scheme: scheme, budget: new(maxNodes), template: true}
	object = c.document(nodes[0])
	return object, c.problems, c.warnings
}

const openBrace, closeBrace = "\uf8f0", "\uf8f1"

var (
	placeholder = regexp.MustCompile(`\$\{(trialParameters\.[^{}\n]*)\}`)
	braces      = strings.NewReplacer(openBrace, "{", closeBrace, "}")
)

func restoreBraces(node *yaml.Node) {
	node.Value = braces.Replace(node.Value)
	for _, child := range node.Content {
		restoreBraces(child)
	}
}

// requote writes the strings of valid JSON as YAML has them. It lacks \/ and the pair of escapes for an
// emoji, and refuses or folds some characters that JSON leaves bare.
func requote(text []byte) (out []byte) {
	for {
		start := bytes.IndexByte(text, '"')
		if start < 0 {
			return append(out, text...)
		}
		end := start + 1
		for ; text[end] != '"'; end++ {
			if text[end] == '\\' {
				end++
			}
		}
		var value string
		_ = json.Unmarshal(text[start:end+1], &value) // it is valid
		out, text = strconv.AppendQuote(append(out, text[:start]...), value), text[end+1:]
	}
}

// split returns the node of each object in a text, with empty documents skipped and lists opened.
func split(text []byte) ([]*yaml.Node, error) {
	if json.Valid(text) && utf8.Valid(text) {
		text = requote(bytes.TrimSpace(text))
	}
	var nodes []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return nodes, nil
		} else if err != nil {
			return nil, err
		}
		switch root := doc.Content[0]; {
		case isNull(root):
		case root.Kind == yaml.SequenceNode:
			nodes = append(nodes, root.Content...)
		case strings.HasSuffix(child(root, "kind").Value, "List") && child(root, "items").Kind == yaml.SequenceNode:
			nodes = append(nodes, child(root, "items").Content...)
		default:
			nodes = append(nodes, root)
		}
	}
}

var errorLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

func syntaxError(file string, text []byte, err error) error {
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return fmt.Errorf("%s: is not UTF-8 text; save it as UTF-8", file)
	}
	message, fix := errorLine.ReplaceAllString(err.Error(), ""), "check the indentation and quotes there"
	if m := errorLine.FindStringSubmatch(err.Error()); m != nil && m[1] != "" {
		file += ":" + m[1]
	}
	switch {
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")):
		fix = "remove the lines of ``` around it"
	case strings.Contains(message, "expected ','") && placeholder.Match(text):
		fix = "inside [ ] or { }, put quotes around a value that holds ${...}"
	case (strings.Contains(message, "tab") || strings.Contains(message, "cannot start any token")) && bytes.Contains(text, []byte("\t")):
		fix = "indent with spaces, not tabs"
	case bytes.Contains(text, []byte("\u00a0")):
		fix = "the file holds no-break spaces, as text copied from a web page does; replace them with spaces"
	}
	return fmt.Errorf("%s: not valid YAML: %s; %s", file, message, fix)
}

// Error returns problems in the document as one error, a line each, or nil if there are none.
func (d *Document) Error(problems problem.List) error {
	var faults []error
	for _, p := range problems {
		faults = append(faults, errors.New(d.Describe(p)))
	}
	return errors.Join(faults...)
}

var pathStep = regexp.MustCompile(`[^.\[\]]+`)

// Describe returns a problem with the file and line of its field or, if that is missing, of its nearest parent.
func (d *Document) Describe(p problem.Problem) string {
	if d.node == nil { // it was never in a file
		return fmt.Sprintf("%s: %v", d.File, p)
	}
	node, line := d.node, d.node.Line
	field, _, _ := strings.Cut(p.Field, " (")
	for _, step := range pathStep.FindAllString(field, -1) {
		key, value := entry(node, step)
		if i, err := strconv.Atoi(step); err == nil && node.Kind == yaml.SequenceNode && 0 <= i && i < len(node.Content) {
			key, value = node.Content[i], node.Content[i]
		}
		if key == nil {
			break
		}
		node, line = value, key.Line
	}
	return fmt.Sprintf("%s:%d: %v", d.File, line, p)
}

// entry returns a mapping's key and value, or nils.
func entry(node *yaml.Node, name string) (key, value *yaml.Node) {
	for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == name {
			return node.Content[i], resolve(node.Content[i+1])
		}
	}
	return nil, nil
}

// child returns a mapping's value, or an empty node.
func child(node *yaml.Node, name string) *yaml.Node {
	if _, value := entry(node, name); value != nil {
		return value
	}
	return &yaml.Node{}
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
