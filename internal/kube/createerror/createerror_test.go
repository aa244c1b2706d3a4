package createerror

import (
	"errors"
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestClassify(t *testing.T) {
	pods := schema.GroupResource{Resource: "pods"}
	newInvalid := func(detail string) error {
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, "p", field.ErrorList{field.Required(field.NewPath("spec"), detail)})
	}
	for _, c := range []struct {
		err      error
		expected Class
	}{
		{nil, Transient},
		{errors.New("connection refused"), Transient},
		{apierrors.NewInternalError(errors.New(`failed calling admission webhook "w"`)), Transient},
		{apierrors.NewAlreadyExists(pods, "p"), AlreadyExists},
		{apierrors.NewForbidden(pods, "p", errors.New("exceeded quota")), Blocked},
		{newInvalid("ValidatingAdmissionPolicy 'p' with binding 'b' denied request"), Blocked},
		{apierrors.NewBadRequest(`admission webhook "w" denied the request`), Blocked},
		{fmt.Errorf("creating: %w", newInvalid("image")), Invalid},
		{apierrors.NewBadRequest("cannot be handled as a Pod"), Invalid},
		{apierrors.NewRequestEntityTooLargeError("limit is 3145728"), Invalid},
	} {
		if actual := Classify(c.err); actual != c.expected {
			t.Errorf("Classify(%v) is %d; expected %d", c.err, actual, c.expected)
		}
	}
}
