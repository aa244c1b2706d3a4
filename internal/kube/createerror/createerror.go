// Package createerror classifies the API server's answer to a create request by whether a retry can succeed.
package createerror

import (
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Class determines how a caller handles an error.
type Class int

const (
	// Transient is no error, or one that is retried with backoff and appears in no status, such as a timeout.
	Transient Class = iota
	// AlreadyExists means that the name is taken, possibly by an earlier request whose reply was lost.
	AlreadyExists
	// Blocked means that RBAC, a quota or admission denies the object now. The caller reports it and retries.
	Blocked
	// Invalid means that the object can never be created as it is.
	Invalid
)

// Classify returns the class of the error of a create request.
func Classify(err error) Class {
	isRejected := apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
	switch {
	case apierrors.IsAlreadyExists(err):
		return AlreadyExists
	case apierrors.IsForbidden(err), isRejected && isAdmissionDenial(err):
		return Blocked
	case isRejected:
		return Invalid
	}
	return Transient
}

// isAdmissionDenial reads the API server's message, because policies and webhooks use the same status codes as validation.
func isAdmissionDenial(err error) bool {
	return strings.Contains(err.Error(), "AdmissionPolicy") || strings.Contains(err.Error(), "admission webhook")
}
