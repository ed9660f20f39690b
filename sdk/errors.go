package sdk

import (
	"errors"
	"time"
)

// When Handle's context ends because its task has ended, [context.Cause] returns one of these errors.
var (
	// ErrCancelled means that the task was cancelled, or was reassigned to another worker.
	ErrCancelled = errors.New("the task was cancelled")
	// ErrExpired means that the task's deadline has passed.
	ErrExpired = errors.New("the task has expired")
)

// Permanent marks err as a failure that retrying cannot fix. If Handle returns it, the daemon makes no
// more attempts, and marks the Handoff as dead for this handler. The mark survives wrapping with %w, and
// takes precedence over [RetryAfter] and [NotReady]. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &permanentError{err}
}

// IsPermanent reports whether err was marked by [Permanent].
func IsPermanent(err error) bool {
	_, ok := errors.AsType[*permanentError](err)
	return ok
}

// RetryAfter marks err so that the daemon waits at least d, up to a limit of 24 hours, before the next
// attempt. The failed attempt still counts towards max_attempts. The mark survives wrapping with %w. If
// err is nil or d is not positive, RetryAfter returns err unchanged.
func RetryAfter(err error, d time.Duration) error {
	if err == nil || d <= 0 {
		return err
	}
	return &retryError{err, d}
}

// RetryDelay returns the delay that [RetryAfter] put on err, and reports whether there is one.
func RetryDelay(err error) (time.Duration, bool) {
	if retry, ok := errors.AsType[*retryError](err); ok {
		return retry.delay, true
	}
	return 0, false
}

// NotReady marks err to mean that the plugin cannot handle any Handoff at the moment, and has not
// started work on this one. An expired login is an example. The attempt does not count towards
// max_attempts. The daemon shows the handler as failing, with err as the reason, and pauses it before
// trying again. To set the length of the pause, also wrap the error with [RetryAfter].
//
// The mark survives wrapping with %w. NotReady(nil) is nil.
func NotReady(err error) error {
	if err == nil {
		return nil
	}
	return &notReadyError{err}
}

// IsNotReady reports whether err was marked by [NotReady].
func IsNotReady(err error) bool {
	_, ok := errors.AsType[*notReadyError](err)
	return ok
}

type notReadyError struct{ error }

func (e *notReadyError) Unwrap() error { return e.error }

type permanentError struct{ error }

func (e *permanentError) Unwrap() error { return e.error }

type retryError struct {
	error
	delay time.Duration
}

func (e *retryError) Unwrap() error { return e.error }
