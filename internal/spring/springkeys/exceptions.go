package springkeys

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/resilience"
)

// An exception reports whether a Go error is what Java would throw as one class.
type exception func(error) bool

// An exceptionList is one of Resilience4j's lists of classes.
type exceptionList struct {
	known []exception
	// unknown means that it also names a class that has no meaning here.
	unknown bool
}

// exceptions reads a list. The classes that it does not know stay unread, so that
// they are reported.
func (e entry) exceptions(property string) (list exceptionList) {
	for _, key := range e.keys(property) {
		classes, found := List(e.r, Text, key)
		items, _ := e.r.snapshot.List(key)
		for i, class := range classes {
			if match := exceptionFor(strings.TrimSpace(class)); match != nil {
				list.known = append(list.known, match)
				continue
			}
			list.unknown = true
			e.r.unmark(items[i])
			if whole, ok := e.r.snapshot.Lookup(key); ok {
				e.r.unmark(whole)
			}
		}
		if found {
			break
		}
	}
	return list
}

func (l exceptionList) names(err error) bool {
	return slices.ContainsFunc(l.known, func(match exception) bool { return match(err) })
}

// selects is names for a list of failures. An empty list stands for the usual ones, and
// so does an unknown class, since an error decoder may throw it for any of them.
func (l exceptionList) selects(err error) bool {
	return l.names(err) || (l.unknown || len(l.known) == 0) && !isCallersFault(err) && !isClientStatus(err)
}

// classifier returns a breaker's Classify, or nil if the lists change nothing.
func classifier(record, ignore exceptionList) func(error, resilience.Outcome) resilience.Outcome {
	if len(record.known)+len(ignore.known) == 0 {
		return nil
	}
	return func(err error, o resilience.Outcome) resilience.Outcome {
		switch {
		case isCallersFault(err), ignore.names(err):
			return resilience.Invalid
		case len(record.known) == 0:
			return o
		case record.selects(err):
			return resilience.Failure
		}
		return resilience.Success
	}
}

// retriable returns a retry's On, or nil if the lists change nothing.
func retriable(retry, ignore exceptionList) func(error) bool {
	if len(retry.known)+len(ignore.known) == 0 {
		return nil
	}
	return func(err error) bool { return !isCallersFault(err) && !ignore.names(err) && retry.selects(err) }
}

// isCallersFault reports whether err is a bad request that no service has answered.
func isCallersFault(err error) bool {
	marked, ok := errors.AsType[interface {
		error
		BadRequest() bool
	}](err)
	return ok && marked.BadRequest() && !isClientStatus(err)
}

// exceptionFor returns nil for a class that it does not know.
func exceptionFor(class string) exception {
	class = strings.ReplaceAll(class, "$", ".") // Spring takes either before a nested class
	if match := exceptionClasses[class]; match != nil {
		return match
	}
	// The nested classes are named after statuses.
	dot := max(strings.LastIndexByte(class, '.'), 0)
	if !slices.Contains([]string{feignException, webClientException, restClient + "HttpClientErrorException", restClient + "HttpServerErrorException"}, class[:dot]) {
		return nil
	}
	for status := http.StatusBadRequest; status <= http.StatusGatewayTimeout; status++ {
		if text := strings.ReplaceAll(http.StatusText(status), " ", ""); text != "" && text == class[dot+1:] {
			return statusIn(status, status)
		}
	}
	return nil
}

const (
	feignException     = "feign.FeignException"
	restClient         = "org.springframework.web.client."
	webClient          = "org.springframework.web.reactive.function.client."
	webClientException = webClient + "WebClientResponseException"
)

var (
	isClientStatus = statusIn(400, 499)
	isServerStatus = statusIn(500, 599)
	isErrorStatus  = statusIn(300, 599)
)

var exceptionClasses = map[string]exception{
	"java.lang.Throwable":        anyError,
	"java.lang.Exception":        anyError,
	"java.lang.RuntimeException": func(err error) bool { return !isTimeLimit(err) },

	"java.util.concurrent.TimeoutException": isTimeLimit,
	"java.io.IOException":                   isIOError,
	"java.net.SocketException":              func(err error) bool { return isIOError(err) && !isSocketTimeout(err) },
	"java.net.SocketTimeoutException":       isSocketTimeout,
	"java.net.ConnectException":             func(err error) bool { return errors.Is(err, syscall.ECONNREFUSED) },
	"java.net.UnknownHostException":         is[*net.DNSError],

	feignException:                           isHTTPError,
	feignException + ".FeignClientException": isClientStatus,
	feignException + ".FeignServerException": isServerStatus,
	"feign.RetryableException":               isIOError,

	restClient + "RestClientException":         isHTTPError,
	restClient + "RestClientResponseException": isErrorStatus,
	restClient + "HttpStatusCodeException":     isErrorStatus,
	restClient + "HttpClientErrorException":    isClientStatus,
	restClient + "HttpServerErrorException":    isServerStatus,
	restClient + "ResourceAccessException":     isIOError,

	restClient + "HttpClientErrorException.UnprocessableContent": statusIn(422, 422),
	webClientException + ".UnprocessableContent":                 statusIn(422, 422),

	webClient + "WebClientException":                         isHTTPError,
	webClientException:                                       isErrorStatus,
	webClient + "WebClientRequestException":                  isIOError,
	"org.springframework.web.server.ResponseStatusException": isErrorStatus,

	"io.github.resilience4j.bulkhead.BulkheadFullException": func(err error) bool {
		return errors.Is(err, resilience.ErrRejected) && !errors.Is(err, resilience.ErrRateLimited)
	},
	"io.github.resilience4j.ratelimiter.RequestNotPermitted":          func(err error) bool { return errors.Is(err, resilience.ErrRateLimited) },
	"io.github.resilience4j.circuitbreaker.CallNotPermittedException": func(err error) bool { return errors.Is(err, resilience.ErrOpen) },
}

func anyError(error) bool { return true }

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func statusIn(least, most int) exception {
	return func(err error) bool {
		// Its StatusCode is for passing a failure on, and is never zero.
		if failed, ok := errors.AsType[*client.Error](err); ok {
			err = failed.Err
		}
		answer, ok := errors.AsType[interface {
			error
			StatusCode() int
		}](err)
		return ok && answer.StatusCode() >= least && answer.StatusCode() <= most
	}
}

func isHTTPError(err error) bool {
	return isErrorStatus(err) || isIOError(err) || errors.Is(err, outbound.ErrDecoding)
}

func isSocketTimeout(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Timeout() || errors.Is(err, outbound.ErrReadTimeout) || errors.Is(err, outbound.ErrConnectTimeout)
}

func isTimeLimit(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) && !isSocketTimeout(err)
}

func isIOError(err error) bool {
	return isSocketTimeout(err) || is[*net.OpError](err) || is[*net.DNSError](err) || is[syscall.Errno](err) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}
