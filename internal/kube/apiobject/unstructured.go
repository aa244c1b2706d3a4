package apiobject

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// GetNestedMap returns the map at path without copying it, or nil.
func GetNestedMap(root map[string]any, path ...string) map[string]any {
	field, _, _ := unstructured.NestedFieldNoCopy(root, path...)
	object, _ := field.(map[string]any)
	return object
}

// GetNestedMaps returns the maps in the list at path without copying them.
func GetNestedMaps(root map[string]any, path ...string) []map[string]any {
	field, _, _ := unstructured.NestedFieldNoCopy(root, path...)
	items, _ := field.([]any)
	var objects []map[string]any
	for _, item := range items {
		if object, ok := item.(map[string]any); ok {
			objects = append(objects, object)
		}
	}
	return objects
}
