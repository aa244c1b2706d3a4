package batch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Variable is one of a job's environment.
type Variable struct{ Name, Value string }

var (
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	plainValue   = regexp.MustCompile(`^[\w.+/@=-]*$`)
	// E-HPC's documented form has no quotes, so a value reaches up to where the next item begins.
	betweenItems = regexp.MustCompile(`\}\s*,\s*\{`)
	bareList     = regexp.MustCompile(`(?s)^\[\s*\{(.*)\}\s*\]$`)
	bareItem     = regexp.MustCompile(`(?s)^\s*Name\s*:([^,]*),\s*Value\s*:(.*)$`)

	errVariables = errors.New(`it is no list of variables; write it as [{Name:a,Value:1},{Name:b,Value:2}], or as JSON: [{"Name":"a","Value":"any text"}]`)
)

// parseVariables reads either spelling, and skips empty names.
func parseVariables(text string) (all []Variable, err error) {
	if text = strings.TrimSpace(text); json.Valid([]byte(text)) {
		all, err = parseJSONVariables(text)
	} else if text != "" {
		all, err = parseBareVariables(text)
	}
	all = slices.DeleteFunc(all, func(v Variable) bool { return v.Name == "" })
	for _, v := range all {
		if err == nil {
			err = v.check()
		}
	}
	return all, err
}

func (v Variable) check() error {
	if !variableName.MatchString(v.Name) {
		return fmt.Errorf("%.40q cannot be a variable's name; use letters, digits and _", v.Name)
	}
	return checkText(v.Value)
}

func parseJSONVariables(text string) (all []Variable, err error) {
	var items []struct {
		Name  string
		Value json.RawMessage
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	if decoder.DisallowUnknownFields(); decoder.Decode(&items) != nil {
		return nil, errVariables
	}
	for _, item := range items {
		v := Variable{Name: item.Name}
		if json.Unmarshal(item.Value, &v.Value) != nil { // a number stays as it was written
			v.Value = string(item.Value)
		}
		all = append(all, v)
	}
	return all, nil
}

func parseBareVariables(text string) (all []Variable, err error) {
	list := bareList.FindStringSubmatch(text)
	if list == nil {
		return nil, errVariables
	}
	for _, item := range betweenItems.Split(list[1], -1) {
		m := bareItem.FindStringSubmatch(item)
		if m == nil {
			return nil, errVariables
		}
		all = append(all, Variable{strings.TrimSpace(m[1]), strings.TrimSpace(m[2])})
	}
	return all, nil
}

func allMatch(all []Variable, values *regexp.Regexp) bool {
	return !slices.ContainsFunc(all, func(v Variable) bool { return !values.MatchString(v.Value) })
}

// formatVariables uses the documented spelling where that can hold the values.
func formatVariables(all []Variable) string {
	if len(all) == 0 {
		return ""
	} else if allMatch(all, plainValue) {
		return "[" + joined(all, "{Name:%s,Value:%s}") + "]"
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(all) // it is plain data
	return strings.TrimSpace(text.String())
}

func joined(all []Variable, format string) string {
	items := make([]string, len(all))
	for i, v := range all {
		items[i] = fmt.Sprintf(format, v.Name, v.Value)
	}
	return strings.Join(items, ",")
}
