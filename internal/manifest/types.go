package manifest

import (
	"maps"
	"reflect"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
)

var (
	unstructuredType = reflect.TypeFor[unstructured.Unstructured]()
	quantityType     = reflect.TypeFor[resource.Quantity]()
	intOrStringType  = reflect.TypeFor[intstr.IntOrString]()
	stringType       = reflect.TypeFor[string]()

	// standIns gives the types whose JSON is not what their Go type suggests.
	standIns = map[reflect.Type]reflect.Type{
		reflect.TypeFor[[]byte]():               stringType,
		reflect.TypeFor[metav1.Time]():          stringType,
		reflect.TypeFor[metav1.MicroTime]():     stringType,
		reflect.TypeFor[metav1.Duration]():      stringType,
		reflect.TypeFor[metav1.FieldsV1]():      nil,
		reflect.TypeFor[runtime.RawExtension](): nil,
	}
)

// ValueFor returns text as the JSON value that a field of some kind of object wants: a number or a
// boolean where the field is one, and otherwise the text. The path has "" for each list index.
func ValueFor(scheme *runtime.Scheme, gvk schema.GroupVersionKind, path []string, text string) (any, error) {
	t := scheme.AllKnownTypes()[gvk]
	for _, name := range path {
		if t = deref(t); name == "" {
			t = elem(t)
		} else {
			t, _ = member(t, name)
		}
	}
	if t = deref(t); t == nil {
		switch t = stringType; path[len(path)-1] {
		case "replicas", "minReplicas", "maxReplicas", "parallelism", "completions", "numNodes", "backoffLimit":
			t = reflect.TypeFor[int32]()
		}
	}
	return scalar(&yaml.Node{Kind: yaml.ScalarNode, Value: text}, t, strings.Join(path, "."))
}

func deref(t reflect.Type) reflect.Type {
	for t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if standIn, ok := standIns[t]; ok {
		return standIn
	}
	return t
}

// shapeOf returns the kind of node that a type is written as, or 0 if any will do.
func shapeOf(t reflect.Type) yaml.Kind {
	switch {
	case t == nil:
		return 0
	case t == quantityType || t == intOrStringType:
		return yaml.ScalarNode
	case t.Kind() == reflect.Struct || t.Kind() == reflect.Map:
		return yaml.MappingNode
	case t.Kind() == reflect.Slice:
		return yaml.SequenceNode
	}
	return yaml.ScalarNode
}

func elem(t reflect.Type) reflect.Type {
	if shapeOf(t) != yaml.SequenceNode {
		return nil
	}
	return t.Elem()
}

// member returns the type of a struct's field or a map's entry, or false if the struct has no such field.
func member(t reflect.Type, name string) (reflect.Type, bool) {
	switch {
	case shapeOf(t) != yaml.MappingNode:
		return nil, true
	case t.Kind() == reflect.Map:
		return t.Elem(), true
	}
	field, ok := fieldsOf(t)[name]
	return field, ok
}

type fields = map[string]reflect.Type

var fieldCache sync.Map // reflect.Type to fields

// fieldsOf returns a struct's fields by their JSON names.
func fieldsOf(t reflect.Type) fields {
	cached, _ := fieldCache.Load(t)
	if known, ok := cached.(fields); ok {
		return known
	}
	all := fields{}
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "" && field.Anonymous:
			maps.Copy(all, fieldsOf(deref(field.Type)))
		case name != "" && name != "-":
			all[name] = field.Type
		}
	}
	fieldCache.Store(t, all)
	return all
}
