package ehpcclient

import (
	"fmt"
	"maps"
	"reflect"
	"strings"

	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
)

// Template is a job template in E-HPC.
type Template = ehpc.JobTemplateSpecResource

// listItem is a template in a response. Its other fields have the same names as those of Template.
type listItem struct {
	Template
	Name      *string
	ReRunable any `json:"reRunable"` // E-HPC sends a boolean or a string.
}

func (item listItem) toTemplate() Template {
	template := item.Template
	template.JobTemplateName, template.ReRunable = item.Name, new(strings.EqualFold(fmt.Sprint(item.ReRunable), "true"))
	for _, field := range reflect.ValueOf(&template).Elem().Fields() {
		if isSet(field) && field.Elem().IsZero() {
			field.SetZero()
		}
	}
	return template
}

func isSet(field reflect.Value) bool { return field.Kind() == reflect.Pointer && !field.IsNil() }

// getParameters returns the fields that are set, by their names in E-HPC's API. blanks has the zero value of each.
func getParameters(template Template) (values, blanks map[string]string) {
	values, blanks = map[string]string{}, map[string]string{}
	for field, value := range reflect.ValueOf(template).Fields() {
		if isSet(value) {
			name := strings.TrimPrefix(field.Name, "JobTemplate")
			values[name], blanks[name] = fmt.Sprint(value.Elem()), fmt.Sprint(reflect.Zero(field.Type.Elem()))
		}
	}
	return values, blanks
}

// GetFields returns the non-zero fields of a template other than its ID, since E-HPC treats a zero field as unset.
func GetFields(template *Template) map[string]string {
	if template == nil {
		return nil
	}
	values, blanks := getParameters(*template)
	maps.DeleteFunc(values, func(name, value string) bool { return value == blanks[name] })
	return values
}

// HaveSameFields reports whether both templates exist and are equal to E-HPC, apart from their IDs.
func HaveSameFields(a, b *Template) bool {
	return a != nil && b != nil && maps.Equal(GetFields(a), GetFields(b))
}
