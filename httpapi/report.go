package httpapi

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	kithttp "github.com/go-kit/kit/transport/http"
)

// statusCallerLeft is nginx's status for a request that its caller abandoned.
// Nobody receives it, but it keeps such requests apart from failures in logs
// and metrics.
const statusCallerLeft = 499

// WriteError answers r with err, and gives err to the [ErrorHook] of r's
// context. Only an [Error] reveals anything to the caller. The outermost error
// in err's chain that has a status decides:
//
//   - An Error made by this service is sent as it is, without its cause.
//   - A 4xx received from another service is passed on with its code, message
//     and details. Any other received status becomes a bare 502, or stays a
//     bare 503 or 504.
//   - Any other go-kit StatusCoder gives its bare status.
//
// Without one, an expired deadline is a bare 504, a body over its limit 413,
// and everything else a bare 500.
func WriteError(w http.ResponseWriter, r *http.Request, err error) {
	public := PublicError(r.Context(), err)
	report(r, public.Status, err)
	public.write(w, r)
}

type statusError interface {
	error
	kithttp.StatusCoder
}

// PublicError returns what [WriteError] would tell the caller about err, for use with
// another protocol. ctx is the request's.
func PublicError(ctx context.Context, err error) *Error {
	coder, ok := errors.AsType[statusError](err)
	if !ok {
		return &Error{Status: impliedStatus(ctx, err)}
	}
	e, isPublic := errors.AsType[*Error](coder)
	if isPublic && e == nil {
		return &Error{Status: http.StatusInternalServerError}
	}
	status := coder.StatusCode()
	// A wrapper that gives another status has overruled the Error inside it.
	isPublic = isPublic && e.Status == status
	switch {
	case !isPublic && callerLeft(ctx, err): // the caller left, and the canceled outgoing call reports 502
		status = statusCallerLeft
	case isPublic && e.received && status/100 != 4:
		if status != http.StatusServiceUnavailable && status != http.StatusGatewayTimeout {
			status = http.StatusBadGateway
		}
	case status < 400 || status > 599:
		status = http.StatusInternalServerError
	case isPublic:
		return e
	}
	return &Error{Status: status}
}

func impliedStatus(ctx context.Context, err error) int {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return http.StatusGatewayTimeout
	case callerLeft(ctx, err):
		return statusCallerLeft
	}
	return http.StatusInternalServerError
}

func callerLeft(ctx context.Context, err error) bool {
	return ctx.Err() != nil && errors.Is(err, context.Canceled)
}

// An ErrorHook is told of each error with which a request is answered: the
// status sent, and the error in full, including what the caller was not shown.
// It runs on the request's goroutine, before the answer is written.
type ErrorHook func(r *http.Request, status int, err error)

type errorHookKey struct{}

// WithErrorHook returns a context in which errors go to hook. Return it from
// an http.Server's BaseContext to cover every request at no cost.
//
// Where no hook is set, errors go to LogErrors(slog.Default()), because the
// cause of a 500 would otherwise be lost.
func WithErrorHook(ctx context.Context, hook ErrorHook) context.Context {
	return context.WithValue(ctx, errorHookKey{}, hook)
}

// LogErrors returns a hook that logs 5xx answers as errors, and the others,
// which the caller caused, at debug level.
func LogErrors(logger *slog.Logger) ErrorHook {
	return func(r *http.Request, status int, err error) {
		level := slog.LevelDebug
		if status >= http.StatusInternalServerError {
			level = slog.LevelError
		}
		// The pattern is preferred to the path, which may hold a secret.
		route := r.Pattern
		if route == "" {
			route = r.Method + " " + r.URL.EscapedPath()
		}
		logger.LogAttrs(r.Context(), level, "request failed",
			slog.String("route", route), slog.Int("status", status), slog.Any("error", err))
	}
}

func report(r *http.Request, status int, err error) {
	hook, _ := r.Context().Value(errorHookKey{}).(ErrorHook)
	if hook == nil {
		hook = LogErrors(slog.Default())
	}
	hook(r, status, err)
}
