package sdk

import (
	"errors"
	"time"
)

// One of these is the [context.Cause] of Handle's context, if that has ended because its task has.
var (
	// ErrCancelled means that the task was cancelled, or was given to somebody else.
	ErrCancelled = errors.New("the task was cancelled")
	// ErrExpired means that the task's deadline has passed.
	ErrExpired = errors.New("the task has expired")
)

// Permanent marks err as one that another attempt cannot mend: the Handoff is
// dead for this handler at once. The mark survives wrapping with %w, and wins
// over the other marks. Permanent(nil) is nil.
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

// RetryAfter asks that the next attempt come no sooner than d from now. The
// failed attempt still counts. The mark survives wrapping with %w. If err is nil
// or d is not positive, RetryAfter returns err.
func RetryAfter(err error, d time.Duration) error {
	if err == nil || d <= 0 {
		return err
	}
	return &retryError{err, d}
}

// RetryDelay returns the delay that [RetryAfter] put on err, if it did.
func RetryDelay(err error) (time.Duration, bool) {
	if retry, ok := errors.AsType[*retryError](err); ok {
		return retry.delay, true
	}
	return 0, false
}

// NotReady marks err as saying that the plugin can handle nothing for now, and
// has not begun on this Handoff: a login has expired, say. The attempt does not
// count. The handler shows as failing, with err, and pauses before it tries
// again; [RetryAfter] can set the pause. The mark survives wrapping with %w.
// NotReady(nil) is nil.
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
