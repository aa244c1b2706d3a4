// Package reconcileerror defines the errors that a controller reports in an object's status. It retries any other with backoff.
package reconcileerror

import (
	"errors"
	"time"

	"github.com/regatta-ml/regatta/internal/kube/createerror"
)

// BlockedRetryInterval is how often a blocked object is reconciled, since the cause is not watched.
const BlockedRetryInterval = time.Second

// BlockedError means that an object cannot progress until something outside its spec changes.
type BlockedError struct{ Message string }

func (e BlockedError) Error() string { return e.Message }

// InvalidSpecError means that an object can never run as it is specified.
type InvalidSpecError struct{ Message string }

func (e InvalidSpecError) Error() string { return e.Message }

// IsBlocked reports whether err is a BlockedError.
func IsBlocked(err error) bool { return errors.As(err, new(BlockedError)) }

// IsInvalidSpec reports whether err is an InvalidSpecError.
func IsInvalidSpec(err error) bool { return errors.As(err, new(InvalidSpecError)) }

// IsTransient reports whether err is an error that appears in no status.
func IsTransient(err error) bool { return err != nil && !IsBlocked(err) && !IsInvalidSpec(err) }

// FromCreate converts the error of a create request. A name that is in use blocks, so the caller first checks who owns it.
func FromCreate(err error) error {
	switch createerror.Classify(err) {
	case createerror.Blocked, createerror.AlreadyExists:
		return BlockedError{err.Error()}
	case createerror.Invalid:
		return InvalidSpecError{err.Error()}
	}
	return err
}
