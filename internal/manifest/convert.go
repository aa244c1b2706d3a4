package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/api/problem"
)

const (
	maxNodes = 1_000_000 // in one file, once aliases are expanded
	maxDepth = 100
	// Long text counts as several nodes, since an alias repeats it at no cost. So does a long path, which each node under it copies.
	textPerNode, pathPerNode = 32, 256
	// maxProblems bounds those listed for an object. Finding the line of each takes a search.
	maxProblems = 100
)

// converter turns YAML into JSON values, reading each scalar as the Go type of its field asks. A nil
// type means that the field's type is not known.
type converter struct {
	scheme   *runtime.Scheme
	budget   *int // how many more nodes may be visited; negative once a limit is passed
	depth    int
	template bool // placeholders may stand for any scalar
	tolerant bool // a stray field is only worth a warning

	problems, warnings problem.List
}

// document converts a whole object.
func (c *converter) document(node *yaml.Node) *unstructured.Unstructured {
	object := c.object(node, "")
	if *c.budget < 0 {
		c.problems = nil
		c.problems.Addf("", "the file nests deeper than %d levels or expands to more than %d values; simplify it", maxDepth, maxNodes)
		return &unstructured.Unstructured{}
	}
	c.problems, c.warnings = firstOf(c.problems), firstOf(c.warnings)
	return &unstructured.Unstructured{Object: object}
}

func firstOf(problems problem.List) problem.List {
	if more := len(problems) - maxProblems; more > 0 {
		problems = problems[:maxProblems]
		problems.Addf("", "there are %d more; mend these first", more)
	}
	return problems
}

// object converts something that has an apiVersion and a kind.
func (c *converter) object(node *yaml.Node, at string) map[string]any {
	node = resolve(node)
	typeMeta := &yaml.Node{Kind: yaml.MappingNode}
	if node.Kind == yaml.MappingNode {
		typeMeta.Content = (&converter{budget: c.budget}).pairs(node, at)
	}
	apiVersion, kind := child(typeMeta, "apiVersion").Value, child(typeMeta, "kind").Value
	if apiVersion == "" || kind == "" {
		c.problems.Addf(at, "this is not a Kubernetes object; it needs apiVersion and kind")
		return nil
	}
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	tolerant := c.tolerant
	// Katib ignores an unknown field in an Experiment, and in any template but that of a batch Job.
	c.tolerant = gvk == v1beta1.ExperimentKind || c.template && gvk != batchv1.SchemeGroupVersion.WithKind("Job")
	defer func() { c.tolerant = tolerant }()
	if !v1.IsLegacyTFJob(gvk) {
		object, _ := c.value(node, c.scheme.AllKnownTypes()[gvk], at).(map[string]any)
		return object
	}
	object, _ := c.value(node, reflect.TypeFor[legacyTFJob](), at).(map[string]any)
	v1.ConvertLegacyTFJob(&unstructured.Unstructured{Object: object})
	return object
}

// legacyTFJob takes any status, since the old ones had other fields.
type legacyTFJob struct {
	v1.TFJob
	Status runtime.RawExtension `json:"status"`
}

func (c *converter) value(node *yaml.Node, t reflect.Type, at string) any {
	c.depth++
	defer func() { c.depth-- }()
	if *c.budget -= 1 + len(resolve(node).Value)/textPerNode + len(at)/pathPerNode; *c.budget < 0 || c.depth > maxDepth {
		*c.budget = -1
		return nil
	}
	node, t = resolve(node), deref(t)
	switch want := shapeOf(t); {
	case t == unstructuredType:
		template := c.template
		c.template = true
		defer func() { c.template = template }()
		return c.object(node, at)
	case want != 0 && node.Kind != want:
		c.problems.Addf(at, "%s", wrongShape(node, want))
		return nil
	case node.Kind == yaml.MappingNode:
		return c.mapping(node, t, at)
	case node.Kind == yaml.SequenceNode:
		return c.sequence(node, t, at)
	case c.template && strings.Contains(node.Value, "${"):
		return node.Value
	}
	value, err := scalar(node, t, at)
	if err != nil {
		c.problems.Addf(at, "%v", err)
	}
	return value
}

func wrongShape(node *yaml.Node, want yaml.Kind) string {
	switch {
	case want == yaml.SequenceNode:
		return "a list is wanted here; write [a, b], or one item a line after -"
	case want == yaml.MappingNode:
		return "fields are wanted here; write each as name: value, indented"
	case node.Kind == yaml.MappingNode:
		return "one value is wanted here; if it holds a colon or braces, put it in quotes"
	}
	return "one value is wanted here; if it is in square brackets, put it in quotes"
}

func (c *converter) sequence(node *yaml.Node, t reflect.Type, at string) []any {
	items := make([]any, 0, len(node.Content))
	for i, item := range node.Content {
		if *c.budget < 0 {
			break
		}
		itemAt := problem.Item(at, i, "")
		if item := resolve(item); isNull(item) && item.Value == "" {
			*c.budget -= len(at) / pathPerNode
			c.problems.Addf(itemAt, `the item is empty; remove it, or write "" for an empty string`)
			continue
		}
		items = append(items, c.value(item, elem(t), itemAt))
	}
	return items
}

func (c *converter) mapping(node *yaml.Node, t reflect.Type, at string) map[string]any {
	out := map[string]any{}
	for pair := range slices.Chunk(c.pairs(node, at), 2) {
		if *c.budget < 0 {
			break
		}
		name, value := pair[0].Value, resolve(pair[1])
		fieldAt := strings.TrimPrefix(at+"."+name, ".")
		fieldType, known := member(t, name)
		switch {
		case !known && c.tolerant:
			c.warnings.Addf(fieldAt, "unknown field, which is ignored%s", didYouMean(name, t))
		case !known:
			c.problems.Addf(fieldAt, "unknown field%s", cmp.Or(didYouMean(name, t), "; remove it, or check its indentation"))
		case !isNull(value) || t != nil && t.Kind() == reflect.Map && fieldType.Kind() == reflect.String:
			out[name] = c.value(value, fieldType, fieldAt)
		}
	}
	return out
}

// pairs returns a mapping's keys and values in turn, with its merge keys (<<) applied.
func (c *converter) pairs(node *yaml.Node, at string) []*yaml.Node {
	var pairs []*yaml.Node
	lines := map[string]int{}
	for queue := []*yaml.Node{node}; len(queue) > 0 && *c.budget >= 0; queue = queue[1:] {
		*c.budget -= len(queue[0].Content) / 2
		for pair := range slices.Chunk(queue[0].Content, 2) {
			key, value := resolve(pair[0]), resolve(pair[1])
			if *c.budget -= len(key.Value)/textPerNode + len(at)/pathPerNode; *c.budget < 0 {
				return nil
			}
			first, repeated := lines[key.Value]
			switch {
			case key.Kind != yaml.ScalarNode:
				c.problems.Addf(at, "a field's name is not text; if this is {{ ... }}, render the template or put it in quotes")
			case key.ShortTag() == "!!merge":
				merged := []*yaml.Node{value}
				if value.Kind == yaml.SequenceNode {
					merged = value.Content
				}
				for _, m := range merged {
					if m = resolve(m); m.Kind == yaml.MappingNode {
						queue = append(queue, m)
					}
				}
			case !repeated:
				pairs, lines[key.Value] = append(pairs, key, value), key.Line
			case queue[0] == node:
				c.problems.Addf(at, "%s is given twice, on lines %d and %d; keep one, or put --- between two objects", key.Value, first, key.Line)
			}
		}
	}
	return pairs
}

func didYouMean(name string, t reflect.Type) string {
	if best := Closest(name, slices.Sorted(maps.Keys(fieldsOf(t)))); best != "" {
		return fmt.Sprintf("; did you mean %s?", best)
	}
	return ""
}

// Closest returns the candidate that a word could be a misspelling of, or "".
func Closest(word string, candidates []string) string {
	best, distance := "", min(len(word)/3+1, 4)
	for _, candidate := range candidates {
		if d := levenshtein.ComputeDistance(strings.ToLower(word[:min(len(word), 100)]), strings.ToLower(candidate)); d < distance {
			best, distance = candidate, d
		}
	}
	return best
}
