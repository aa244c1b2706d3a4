package configfile

import (
	"errors"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// Mapping is a decoded mapping, in the order of the file.
type Mapping []Entry

// Entry is a key of a Mapping with its value.
type Entry struct {
	Key   string
	Value any
}

// Get returns the value of a key, or nil.
func (m Mapping) Get(key string) any {
	if index := m.getIndex(key); index >= 0 {
		return m[index].Value
	}
	return nil
}

// Has reports whether the mapping has a key, whose value may be null.
func (m Mapping) Has(key string) bool { return m.getIndex(key) >= 0 }

func (m Mapping) getIndex(key string) int {
	return slices.IndexFunc(m, func(e Entry) bool { return e.Key == key })
}

// Decode returns the first document that has keys, with the values that have been set. Each value is nil, a bool, a *big.Int, a float64,
// a string, a []any or a Mapping. A number such as 1e3, which has no decimal point and is whole, is a *big.Int.
func (f *File) Decode() (any, error) {
	budget := MaxSize
	value := decode(f.roots[slices.IndexFunc(f.roots, (*node).isCollection)], &budget)
	if budget < 0 {
		return nil, errors.New(f.name + ": its aliases expand to too many values")
	}
	return value, nil
}

func decode(n *node, budget *int) any {
	*budget--
	if *budget < 0 {
		return nil
	}
	n = n.resolve()
	switch n.kind {
	case kindNull:
		return nil
	case kindBool:
		return truePattern.MatchString(n.text)
	case kindInt, kindFloat:
		return decodeNumber(n)
	case kindSequence:
		items := make([]any, len(n.entries))
		for i := 0; i < len(items) && *budget >= 0; i++ {
			items[i] = decode(n.entries[i].value, budget)
		}
		return items
	case kindMapping:
		return decodeMapping(n, budget)
	}
	return n.text
}

func decodeNumber(n *node) any {
	if integer, isValid := new(big.Int).SetString(n.text, 0); isValid && n.kind == kindInt {
		return integer
	}
	text := strings.ReplaceAll(n.text, "_", "")
	if nonFinite := normalizeNonFinite(text); nonFinite != "" {
		text = nonFinite
	}
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || n.kind == kindInt {
		return n.text
	}
	if integer, isValid := new(big.Int).SetString(strconv.FormatFloat(number, 'f', 0, 64), 10); isValid && !isFraction(text) && n.tag == "" {
		return integer
	}
	return number
}

func decodeMapping(n *node, budget *int) Mapping {
	mapping, isDecoded := Mapping{}, map[string]bool{}
	for _, source := range n.listMergeSources() {
		for _, e := range source.entries {
			if key := e.key.resolve().text; !e.isMerge() && !isDecoded[key] && *budget >= 0 {
				mapping, isDecoded[key] = append(mapping, Entry{key, decode(source.getOwnChild(key), budget)}), true
			}
		}
	}
	return mapping
}

// FormatJSON returns a value of the types that Decode gives as one line of JSON.
func FormatJSON(value any) string { return (&writer{format: formatJSON}).formatValue(encode(value)) }

// FormatYAML is like FormatJSON for YAML.
func FormatYAML(value any) string { return (&writer{format: formatYAML}).formatValue(encode(value)) }

func encode(value any) *node {
	n := &node{}
	switch value := value.(type) {
	case bool:
		n.kind, n.text = kindBool, strconv.FormatBool(value)
	case *big.Int:
		n.kind, n.text = kindInt, value.String()
	case float64:
		n.kind, n.text = kindFloat, normalizeNonFinite(strconv.FormatFloat(value, 'g', -1, 64))
		if n.text == "" {
			n.text = formatFloat(value)
		}
	case string:
		return newString(value)
	case []any:
		n.kind = kindSequence
		for _, item := range value {
			n.entries = append(n.entries, &entry{value: encode(item)})
		}
	case Mapping:
		n.kind = kindMapping
		for _, e := range value {
			n.entries = append(n.entries, &entry{key: newString(e.Key), value: encode(e.Value)})
		}
	}
	return n
}
