// Package lenient decodes specs so that one bad object cannot stop a controller from listing the others.
package lenient

import "k8s.io/apimachinery/pkg/util/json"

// Decode reads what it can, and returns why that was not everything, or "".
func Decode[T any](data []byte, into *T) string {
	if err := json.Unmarshal(data, into); err != nil {
		return err.Error()
	}
	return ""
}
